"""The part of synctop that runs on nodes. It only reads, and needs nothing newer than Python 3.6."""

__version__ = "0.1.0"
