"""Colours and glyphs, and what becomes of them on a poorer terminal.

Text and background stay the terminal's own, and every colour is a mid-tone, so one palette serves dark and light
terminals. Good and bad are blue and orange, which every common kind of colour blindness tells apart.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import NamedTuple


class Ink(IntEnum):
    TEXT = auto()
    STRONG = auto()
    FAINT = auto()
    RULE = auto()
    KEY = auto()
    CURSOR = auto()
    WORK = auto()
    SLOW = auto()
    WAIT = auto()
    CULPRIT = auto()
    STORAGE = auto()
    FABRIC = auto()
    IDLE = auto()
    CAPPED = auto()
    WARNING = auto()
    CRITICAL = auto()
    BADGE = auto()
    ALARM = auto()
    IDLE_CELL = auto()


class Pen(NamedTuple):
    of_256: int | None
    of_16: int | None
    attributes: str = ""


PENS = {
    Ink.TEXT: Pen(None, None),
    Ink.STRONG: Pen(None, None, "bold"),
    Ink.FAINT: Pen(244, None),
    Ink.RULE: Pen(242, None),
    Ink.KEY: Pen(32, 6, "bold"),
    Ink.CURSOR: Pen(None, None, "reverse"),
    Ink.WORK: Pen(67, 6),
    Ink.SLOW: Pen(179, 3),
    Ink.WAIT: Pen(166, 3),
    Ink.CULPRIT: Pen(197, 1),
    Ink.STORAGE: Pen(72, 2),
    Ink.FABRIC: Pen(104, 4),
    Ink.IDLE: Pen(134, 5),
    Ink.CAPPED: Pen(95, 1),
    Ink.WARNING: Pen(166, 3, "bold"),
    Ink.CRITICAL: Pen(197, 1, "bold"),
    Ink.BADGE: Pen(32, 6, "bold reverse"),
    Ink.ALARM: Pen(197, 1, "bold reverse"),
    Ink.IDLE_CELL: Pen(134, 5, "bold reverse"),
}

Span = tuple[str, Ink]

LEVELS: Mapping[str, Span] = {
    "fine": ("✓", Ink.KEY),
    "unknown": ("?", Ink.STRONG),
    "info": ("●", Ink.KEY),
    "warning": ("▲", Ink.WARNING),
    "critical": ("■", Ink.CRITICAL),
}

# Why a cell of a chart has no bar.
NOTHING: Span = (" ", Ink.TEXT)
MISSING: Span = ("-", Ink.FAINT)
GAP: Span = ("╱", Ink.FAINT)
STALE: Span = ("~", Ink.FAINT)
DOWN: Span = ("×", Ink.CULPRIT)
FREE: Span = ("·", Ink.FAINT)
IDLE: Span = ("∘", Ink.IDLE)

BLOCKS = " ▁▂▃▄▅▆▇█"
BRAILLE = 0x2800

_ONE_FOR_ONE = str.maketrans(
    "▁▂▃▄▅▆▇█░▒▓─━│╱×·∘✓●▲■◆▶‖…←→↑↓▴▾└╭╮╰╯–—‘’“”µ≈\N{NO-BREAK SPACE}",
    "_,:=+*##:=*-=|/x.o+*!X@>=~<>^v^v|++++--''\"\"u~ ",
)
_SPELLED_OUT = str.maketrans({"°": "", "≥": ">=", "≤": "<=", "±": "+/-"})
_MONOCHROME_TERMINALS = ("vt", "dumb")


@dataclass(frozen=True)
class Look:
    colours: int = 256  # or 16, or 0
    ascii: bool = False

    @staticmethod
    def detect(environment: Mapping[str, str]) -> "Look":
        terminal = environment.get("TERM", "")
        ancient = terminal.startswith(_MONOCHROME_TERMINALS) and not terminal.startswith("vte")
        rich = any(word in terminal for word in ("256", "kitty", "direct")) or bool(environment.get("COLORTERM"))
        colours = 0 if ancient or environment.get("NO_COLOR") else 256 if rich else 16
        return Look(colours, ancient or not _speaks_utf8(environment))

    def style(self, ink: Ink) -> str:
        """In Rich's notation."""
        pen = PENS[ink]
        colour = {256: pen.of_256, 16: pen.of_16}.get(self.colours)
        if colour is None:
            return pen.attributes or ("none" if pen.of_256 is None or pen.of_16 else "dim")
        return f"{pen.attributes} color({colour})"

    def text(self, text: str) -> str:
        if not self.ascii or text.isascii():
            return text
        return text.translate(_SPELLED_OUT).translate(_ONE_FOR_ONE).encode("ascii", "replace").decode()


def _speaks_utf8(environment: Mapping[str, str]) -> bool:
    """With no locale at all, as in a container, the terminal at the other end almost surely does."""
    # Python itself sets LC_CTYPE to C.UTF-8 when it finds LANG=C, so that value says nothing.
    own_choice = environment.get("LC_CTYPE", "").replace("C.UTF-8", "")
    locale = environment.get("LC_ALL") or own_choice or environment.get("LANG")
    return not locale or "utf8" in locale.lower().replace("-", "")
