"""Settings of the signals job."""

from searchjury_jobs.settings.base import Section


class SignalsSettings(Section):
    """The [signals] section."""
