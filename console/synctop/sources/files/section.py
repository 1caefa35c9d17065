"""The lines under one header: from their cells to rows of hosts, GPUs and ports."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from synctop.errors import UserError
from synctop.sources.files import cells as cell
from synctop.sources.files.cells import Memo, first_where
from synctop.sources.files.clock import NO_TIME, Clock
from synctop.sources.files.columns import Column, Role
from synctop.sources.files.layout import Layout
from synctop.sources.files.notes import FileNotes, quoted
from synctop.sources.files.owners import Owners
from synctop.sources.files.rows import XID, Description, Parsed, Rows, distinct_rows
from synctop.sources.options import ReadOptions
from synctop.stream import MISSING
from synctop.text import listed

_PLAIN_READING = re.compile(r"\s*-?[0-9]{1,9}(?:[.,][0-9]+)?\s?[A-Za-z%]{0,3}\s*")
_SAMPLED_ROWS = 2000
_WHOLE_NUMBERS = ("pcie_gen_max", "pcie_width_max", "sm_clock_max_mhz", "ecc_uncorrected_total", "last_xid")
_MAY_END = ("job", "user")  # for other attributes, an empty cell says nothing
_FAULTS = {cell.LOST: "lost", cell.NEEDS_RESET: "reset_required"}
_MAX_NAME_CHARS = 256


class Context(NamedTuple):
    """What came before a line."""

    breaks: int = 0  # headers and `date` lines
    date_line: int = 0
    date: str = ""


@dataclass
class Pending:
    """Lines that wait to be read together."""

    cells: list[str] = field(default_factory=list)  # row after row
    lines: list[int] = field(default_factory=list)
    contexts: list[Context] = field(default_factory=list)


class Section:
    def __init__(self, layout: Layout, options: ReadOptions, notes: FileNotes, clock: Clock, owners: Owners) -> None:
        self.layout = layout
        # Tells most samples from headers and messages by one cell.
        self.looks_read = Memo(lambda text: cell.is_absent(text) or bool(_PLAIN_READING.fullmatch(text)))
        self._notes = notes
        self._clock = clock
        self._owners = owners
        self._mark = options.decimal
        self._memos: dict[int, Memo] = {}
        self._metrics = tuple(dict.fromkeys(layout.columns[place].name for place in layout.measured))
        self._dated_by_lines: bool | None = None
        self._had_fault = False
        self._has_read = False
        self._check_header()

    def read(self, pending: Pending, last: bool) -> Iterator[Rows]:
        width = len(self.layout.columns)
        used = [place for place, column in enumerate(self.layout.columns) if column.role is not Role.OTHER]
        texts = {place: pending.cells[place::width] for place in used}
        lines = np.array(pending.lines, np.int64)
        times = self._times(texts, pending, lines)
        good = np.ones(len(lines), bool) if times is None else times != NO_TIME
        values, faults, good = self._values(texts, lines, good)
        parsed = Parsed(
            lines,
            np.array([context.breaks for context in pending.contexts], np.int64),
            np.array([context.date_line for context in pending.contexts], np.int64) * bool(self._dated_by_lines),
            np.zeros(len(lines), np.int64) if times is None else times,
            self._places(texts, good),
            self._descriptions(texts, faults),
            values,
        )
        yield from self._owners.assign(parsed[good], self.layout, self._metrics, last)

    def _check_header(self) -> None:
        columns = self.layout.columns
        for place in self.layout.having(Role.READING):
            if cell.unit_factor(columns[place].name, columns[place].unit) is None:
                raise UserError(
                    f"{self._notes.file}: the column {quoted(columns[place].title)} has a unit that synctop cannot"
                    f" turn into that of {columns[place].name}"
                )
        if unused := [quoted(column.title) for column in columns if column.role is Role.OTHER and column.title]:
            self._notes.assume(f"columns not used: {listed(unused, 6)}")

    def _times(
        self, texts: dict[int, list[str]], pending: Pending, lines: NDArray[np.int64]
    ) -> NDArray[np.int64] | None:
        times = self.layout.having(Role.TIME, "time")[:1]
        dates = self.layout.having(Role.TIME, "date")
        if dates and times and len(lines) and not re.match(r"\s*[0-9]{1,2}:", texts[times[0]][0]):
            dates = []
        if self._dated_by_lines is None and pending.contexts:
            self._dated_by_lines = not (dates or times) and bool(pending.contexts[-1].date)
        if parts := [texts[place] for place in dates + times]:
            cells = parts[0] if len(parts) == 1 else [" ".join(map(str.strip, row)) for row in zip(*parts, strict=True)]
        elif self._dated_by_lines:
            cells = [context.date for context in pending.contexts]
        else:
            return None
        result = self._clock.read(cells, lines)
        self._count(result == NO_TIME, "skipped {} with no readable time", "line", lines, cells)
        return result

    def _values(
        self, texts: dict[int, list[str]], lines: NDArray[np.int64], good: NDArray[np.bool_]
    ) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.bool_]]:
        """The readings, what they say of a lost GPU, and which rows are samples at all."""
        read = self._numbers(texts, lines)
        table = np.array(list(read.values()))
        junk = good & (table == cell.UNREADABLE).any(axis=0) & (table <= cell.UNREADABLE).all(axis=0)
        junk &= (table == cell.UNREADABLE).sum(axis=0) * 2 > len(table)
        self._count(junk, "skipped {} with no readable value", "line", lines, texts[self.layout.measured[0]])
        good = good & ~junk
        values = np.full((len(lines), len(self._metrics)), MISSING, np.int32)
        for place, numbers in read.items():
            column = self.layout.columns[place]
            for code, why in ((cell.UNREADABLE, "unreadable"), (cell.OUT_OF_RANGE, "impossible")):
                message = f"left out {{}} of {quoted(column.title)}"
                self._count(good & (numbers == code), message, f"{why} value", lines, texts[place])
            _fill(values[:, self._metrics.index(column.name)], numbers, column)
        faults = np.where(table <= cell.NEEDS_RESET, table, MISSING).max(axis=0)
        return values, faults, good

    def _numbers(self, texts: dict[int, list[str]], lines: NDArray[np.int64]) -> dict[int, NDArray[np.int64]]:
        measured = self.layout.measured
        if not self._has_read:
            self._has_read = bool(len(lines))
            self._choose_mark({text for place in measured for text in texts[place][:_SAMPLED_ROWS]})
        read = {place: self._memos[place].of(texts[place]) for place in measured}
        for place, numbers in read.items():
            if (unclear := numbers == cell.AMBIGUOUS).any():
                row = first_where(unclear)
                raise UserError(
                    f"{self._notes.file}, line {lines[row]}: {quoted(texts[place][row])} in the column"
                    f" {quoted(self.layout.columns[place].title)} could be a decimal or thousands:"
                    " add --decimal . or --decimal ,"
                )
        return read

    def _choose_mark(self, sample: set[str]) -> None:
        mark = self._mark or cell.decimal_mark(sample)
        if not mark and self.layout.delimiter != ";" and not any("," in text for text in sample):
            mark = "."
        self._memos = {p: Memo(partial(cell.reading, self.layout.columns[p], mark)) for p in self.layout.measured}

    def _places(self, texts: dict[int, list[str]], good: NDArray[np.bool_]) -> NDArray[np.int64]:
        blank = [""] * len(good)
        gpu = self.layout.naming_gpus
        roles = (self.layout.having(Role.NODE), gpu, self.layout.having(Role.PORT))
        spellings, which = distinct_rows([texts[places[0]] if places else blank for places in roles], len(good))
        numbers = np.zeros(len(spellings), np.int64)
        for index in np.unique(which[good]).tolist():
            node, name, port = (cell.text_of(text)[:_MAX_NAME_CHARS] for text in spellings[index])
            numbers[index] = self._owners.place(node, name, port, by_index=bool(self.layout.having(Role.GPU)))
        return numbers[which]

    def _descriptions(self, texts: dict[int, list[str]], faults: NDArray[np.int64]) -> NDArray[np.int64]:
        places = self.layout.having(Role.ATTRIBUTE)[::-1]
        columns: list[Sequence[Any]] = [texts[place] for place in places]
        self._had_fault |= bool((faults != MISSING).any())
        spellings, which = distinct_rows(columns + ([faults.tolist()] if self._had_fault else []), len(faults))
        numbers = [self._owners.description(self._description(places, spelling)) for spelling in spellings]
        return np.array(numbers, np.int64)[which]

    def _description(self, places: list[int], spelling: tuple[Any, ...]) -> Description:
        attributes: dict[str, Any] = {"fault": _FAULTS.get(spelling[-1])} if self._had_fault else {}
        for place, text in zip(places, spelling, strict=False):
            column = self.layout.columns[place]
            if column.name in _WHOLE_NUMBERS:
                if (number := cell.reading(column, ".", text)) >= 0:
                    attributes[column.name] = number
            elif (name := cell.text_of(text)[:_MAX_NAME_CHARS]) or column.name in _MAY_END:
                attributes[column.name] = name or None
        return tuple(sorted(attributes.items()))

    def _count(
        self, mask: NDArray[np.bool_], message: str, noun: str, lines: NDArray[np.int64], texts: list[str]
    ) -> None:
        if mask.any():
            row = first_where(mask)
            self._notes.count(message, noun, int(lines[row]), texts[row], int(mask.sum()))


def _fill(values: NDArray[np.int32], numbers: NDArray[np.int64], column: Column) -> None:
    valid = numbers > (0 if column.name == XID else cell.UNREADABLE)
    if column.role is Role.FLAG:
        values[valid] = np.maximum(values[valid], 0) | numbers[valid]
    else:
        np.copyto(values, numbers, casting="unsafe", where=valid & (values == MISSING))
