"""Settings of the aggregate job."""

from searchjury_jobs.settings.base import Section


class AggregateSettings(Section):
    """The [aggregate] section."""
