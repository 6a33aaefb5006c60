"""Settings of the keywords job."""

from searchjury_jobs.settings.base import Section


class KeywordsSettings(Section):
    """The [keywords] section."""
