"""Settings of the evaluate job."""

from searchjury_jobs.settings.base import Section


class EvaluateSettings(Section):
    """The [evaluate] section."""
