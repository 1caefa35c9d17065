"""A grid of cells to draw on. All text passes through here, so none of it can be markup or an escape code."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len, get_character_cell_size

from synctop.text import DASH, printable
from synctop.ui.theme import Ink, Look, Span

Words = str | Span
_LONGEST_TEXT = 4000
_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=(?:°C|k?W|MHz|s|min|h|[GM]iB|GPUs?)\b)")
_GLUE = "\N{NO-BREAK SPACE}"


class Command(NamedTuple):
    """What a key, a click or a prompt asks of the controller."""

    action: str
    argument: Any = None


class Canvas:
    def __init__(self, width: int, height: int, look: Look) -> None:
        self.width, self.height, self.look = width, height, look
        # The cell to the right of a wide character holds "".
        self.glyphs = [[" "] * width for _ in range(height)]
        self.inks = [[Ink.TEXT] * width for _ in range(height)]
        self.buttons: list[tuple[range, range, Command]] = []

    def box(self) -> "Box":
        return Box(self, 0, 0, self.width, self.height)

    def clicked(self, x: int, y: int) -> list[Command]:
        return [command for columns, rows, command in self.buttons if x in columns and y in rows]

    def __str__(self) -> str:
        return "\n".join("".join(row).rstrip() for row in self.glyphs)


class Box:
    """A rectangle that shrinks as parts are taken from it. What does not fit is cut off, so no size is an error."""

    def __init__(self, canvas: Canvas, x: int, y: int, width: int, height: int) -> None:
        self.canvas, self.x, self.y, self.width, self.height = canvas, x, y, width, height

    def part(self, x: int = 0, y: int = 0, width: int | None = None, height: int | None = None) -> "Box":
        x, y = _within(x, self.width), _within(y, self.height)
        width = self.width - x if width is None else _within(width, self.width - x)
        height = self.height - y if height is None else _within(height, self.height - y)
        return Box(self.canvas, self.x + x, self.y + y, width, height)

    def top(self, height: int = 1) -> "Box":
        taken = self.part(height=height)
        self.y, self.height = self.y + taken.height, self.height - taken.height
        return taken

    def bottom(self, height: int = 1) -> "Box":
        taken = self.part(y=self.height - height)
        self.height -= taken.height
        return taken

    def left(self, width: int, gap: int = 0) -> "Box":
        taken, rest = self.part(width=width), self.part(x=width + gap)
        self.x, self.width = rest.x, rest.width
        return taken

    def right(self, width: int, gap: int = 0) -> "Box":
        taken = self.part(x=self.width - width)
        self.width = max(self.width - taken.width - gap, 0)
        return taken

    def columns(self, count: int, gap: int = 2) -> list["Box"]:
        width = max((self.width + gap) // count - gap, 0)
        return [self.part(x=index * (width + gap), width=width) for index in range(count)]

    def rows(self, count: int) -> list["Box"]:
        height = self.height // max(count, 1)
        return [self.part(y=index * height, height=height) for index in range(count)]

    def write(self, *words: Words, align: str = "left") -> int:
        """One line, which ends in "…" if it had to be cut. Gives the width that it took."""
        glyphs, inks = self._cells(words)
        if len(glyphs) > self.width:
            glyphs, inks = glyphs[: self.width], inks[: self.width]
            if glyphs[-1:] == [""]:
                glyphs[-2] = " "
            glyphs[-1:] = self.canvas.look.text("…") * bool(glyphs)
        spare = self.width - len(glyphs)
        self._put({"left": 0, "centre": spare // 2, "right": spare}[align], 0, glyphs, inks)
        return len(glyphs)

    def say(self, *words: Words) -> None:
        """Writes a line, and takes it off the top."""
        self.top().write(*words)

    def paragraph(self, text: str, ink: Ink = Ink.TEXT, lead: Words = "", most: int | None = None) -> None:
        """Takes as many lines off the top as the text needs. They hang from `lead`."""
        indent = self.measure(lead)
        lines = self.wrap(text, indent)
        most = self.height if most is None else min(most, self.height)
        if len(lines) > most > 0:
            lines[most - 1 :] = [" ".join(lines[most - 1 :])]
        for number, line in enumerate(lines[:most]):
            self.say(" " * indent if number else lead, (line, ink))

    def wrap(self, text: str, indent: int = 0) -> list[str]:
        plain = self.canvas.look.text(printable(text[:_LONGEST_TEXT]))
        lines = textwrap.wrap(_BEFORE_A_UNIT.sub(_GLUE, plain), max(self.width - indent, 1), break_on_hyphens=False)
        return [line.replace(_GLUE, " ") for line in lines]

    def flow(self, phrases: Sequence[Sequence[Words]], gap: int = 3, most: int = 1) -> None:
        """Takes up to `most` lines off the top, and fills them with whole phrases for as long as they fit."""
        line = None
        for phrase in phrases:
            width = self.measure(*phrase)
            if line is None or width > line.width:
                if most == 0:
                    return
                line, most = self.top(), most - 1
            line.left(width, gap).write(*phrase)

    def heading(self, title: str, *notes: Sequence[Words]) -> None:
        """Takes a line off the top for a rule with a title and, at its right, the first notes that fit."""
        line = self.top()
        line.write(("─" * line.width, Ink.RULE))
        line.left(line.write((title + " ", Ink.STRONG)), 1)
        words: list[Words] = []
        for note in notes:
            if line.measure(*words, *note) + 2 > line.width:
                break
            words += ["  " if words else " ", *note]
        line.write(*words, align="right")

    def paint(self, glyphs: Sequence[str], inks: Sequence[Ink], y: int = 0) -> None:
        """A row of the console's own glyphs, one a cell."""
        self._put(0, y, self.canvas.look.text("".join(glyphs[: self.width])), inks[: self.width])

    def clear(self) -> None:
        for y in range(self.height):
            self._put(0, y, " " * self.width, [Ink.TEXT] * self.width)

    def highlight(self) -> None:
        for y in range(self.y, self.y + self.height):
            self.canvas.inks[y][self.x : self.x + self.width] = [Ink.CURSOR] * self.width

    def on_click(self, action: str, argument: Any = None) -> None:
        columns, rows = range(self.x, self.x + self.width), range(self.y, self.y + self.height)
        self.canvas.buttons.append((columns, rows, Command(action, argument)))

    def measure(self, *words: Words) -> int:
        return sum(cell_len(self._plain(word)) for word in words)

    def _plain(self, word: Words) -> str:
        return self.canvas.look.text(printable((word if isinstance(word, str) else word[0])[:_LONGEST_TEXT]))

    def _cells(self, words: Sequence[Words]) -> tuple[list[str], list[Ink]]:
        glyphs: list[str] = []
        inks: list[Ink] = []
        for word in words:
            text = self._plain(word)
            glyphs += text if text.isascii() else _spread(text)
            inks += [Ink.TEXT if isinstance(word, str) else word[1]] * (len(glyphs) - len(inks))
        return glyphs, inks

    def _put(self, x: int, y: int, glyphs: Sequence[str], inks: Sequence[Ink]) -> None:
        if 0 <= y < self.height:
            cells = slice(self.x + x, self.x + x + len(glyphs))
            self.canvas.glyphs[self.y + y][cells] = glyphs
            self.canvas.inks[self.y + y][cells] = inks


def labelled(facts: Mapping[str, str]) -> list[list[Words]]:
    """Phrases for `flow`. A fact that is not known is left out."""
    return [[(f"{name} ", Ink.FAINT), fact] for name, fact in facts.items() if fact not in ("", DASH)]


def _within(value: int, most: int) -> int:
    return 0 if value < 0 else most if value > most else value


def _spread(text: str) -> list[str]:
    """Characters with no width of their own are left out: terminals disagree about them."""
    return [cell for char in text for cell in (char, "")[: get_character_cell_size(char)]]
