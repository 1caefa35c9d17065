"""Whether a screen can be opened at all. It loads nothing heavy, so that a refusal is quick."""

import os

from synctop.errors import UserError


def has_terminal() -> bool:
    return os.isatty(0) and os.isatty(1) and os.isatty(2) and os.environ.get("TERM") != "dumb"


def require_terminal(instead: str) -> None:
    if not has_terminal():
        raise UserError(f"the console needs a terminal (over ssh, add -t). With none, use {instead}")
