"""synctop: `top` for a GPU training cluster. The commands are the interface; every module here is private."""

from synctop_agent import __version__

__all__ = ["__version__"]
