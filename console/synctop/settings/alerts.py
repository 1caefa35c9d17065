"""Settings for alert delivery."""

from synctop.settings.base import Section


class Alerts(Section):
    pass
