"""Typed settings. config/synctop.toml holds every default and says what it means."""

from synctop.settings.loader import load_settings
from synctop.settings.model import Settings

__all__ = ["Settings", "load_settings"]
