"""Settings of the learn job."""

from searchjury_jobs.settings.base import Section


class LearnSettings(Section):
    """The [learn] section."""
