"""Settings of the feedback job."""

from searchjury_jobs.settings.base import Section


class FeedbackSettings(Section):
    """The [feedback] section."""
