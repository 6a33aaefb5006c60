"""Settings of the report job."""

from searchjury_jobs.settings.base import Section


class ReportSettings(Section):
    """The [report] section."""
