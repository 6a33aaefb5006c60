"""Settings of the people job."""

from searchjury_jobs.settings.base import Section


class PeopleSettings(Section):
    """The [people] section."""
