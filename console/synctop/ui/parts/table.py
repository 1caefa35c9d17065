"""A table that drops its least needed columns to fit, and formats only the rows in sight."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from synctop.ui.canvas import Box, Words
from synctop.ui.place import Page, Ref, window
from synctop.ui.theme import Ink

T = TypeVar("T")
_GAP = 2
_BLANK = 100  # added to the rank of a column with nothing in it
_LEAST_DETAIL = 18


@dataclass(frozen=True)
class Column(Generic[T]):
    title: str
    cell: Callable[[T], Words | list[Words]]
    order: Callable[[T], Any] | None = None  # the sort key, if it can be sorted by
    align: str = "right"
    rank: int = 0  # the highest go first when there is no room
    most: int = 24
    chart: bool = False  # charts come last, and the cursor's bar stops short of them


def largest_first(value: float | None) -> float:
    return -value if value is not None and value == value else float("inf")


def draw_table(box: Box, page: Page, columns: Sequence[Column[T]], rows: Sequence[T], ref: Callable[[T], Ref]) -> T:
    """Of one row or more, which come in their usual order. Gives the one under the cursor."""
    sortable = [column for column in columns if column.order]
    chosen = None
    if sortable and (place := page.offer_columns(len(sortable) + 1, 0)):
        chosen = sortable[place - 1]
        assert chosen.order
        rows = sorted(rows, key=chosen.order)
    refs = [ref(row) for row in rows]
    page.offer(refs)
    shown = window(len(rows), box.height - 1, page.row)
    cells = [[_listed(column.cell(rows[index])) for column in columns] for index in shown]
    widths = _widths(box, columns, cells, chosen, whole=len(shown) == len(rows))

    header = box.top()
    for number, width in widths.items():
        column, cell = columns[number], header.left(width, _GAP)
        cell.write(*[("▾", Ink.KEY)] * (column is chosen), (column.title, Ink.FAINT), align=column.align)
        if column.order:
            cell.on_click("set_column", sortable.index(column) + 1)
    for index, row in zip(shown, cells, strict=True):
        line = box.top()
        line.on_click("select", refs[index])
        bar = line.part(width=sum(width + _GAP for number, width in widths.items() if not columns[number].chart) - 1)
        for number, width in widths.items():
            line.left(width, _GAP).write(*row[number], align=columns[number].align)
        if index == page.row:
            bar.highlight()
    return rows[page.row]


def split_for_detail(box: Box, rows: int) -> Box:
    """Takes a table's room off the top. What is left is either enough for the selected row's detail, or nothing."""
    height = min(rows + 1, max(box.height // 3, box.height - 2 * _LEAST_DETAIL))
    if rows + 2 + _LEAST_DETAIL // 2 > box.height and height + _LEAST_DETAIL > box.height:
        return box.top(box.height)
    table = box.top(height if height + _LEAST_DETAIL <= box.height else rows + 1)
    box.top()
    return table


def _listed(cell: Words | list[Words]) -> list[Words]:
    return cell if isinstance(cell, list) else [cell]


def _widths(
    box: Box, columns: Sequence[Column[T]], cells: list[list[list[Words]]], chosen: Column[T] | None, whole: bool
) -> dict[int, int]:
    """By the number of each column that is kept. One with nothing but dashes goes first, or at once."""
    widths, ranks = {}, {}
    for number, column in enumerate(columns):
        widest = max((box.measure(*row[number]) for row in cells), default=0)
        widths[number] = max(box.measure(column.title) + (column is chosen), min(widest, column.most))
        blank = all(row[number] in ([], [""], ["-"]) for row in cells)
        ranks[number] = 0 if column is chosen or not column.rank else column.rank + _BLANK * blank
    for number in sorted(ranks, key=lambda number: (-ranks[number], -number)):
        crowded = sum(widths.values()) + _GAP * (len(widths) - 1) > box.width
        if (ranks[number] and crowded) or (whole and ranks[number] > _BLANK + 1):
            del widths[number]
    return widths
