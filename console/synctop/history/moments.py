"""The diagnosis and inventory after each step, kept in pages."""

from bisect import bisect_right
from dataclasses import dataclass

from synctop.analysis.results import Diagnosis
from synctop.history.spill import Spill, Stored
from synctop.timeline.inventory import Inventory

# Moments in one page share what has not changed, such as most of the inventory.
_PAGE_MOMENTS = 24


@dataclass(frozen=True, eq=False)
class Moment:
    inventory: Inventory
    diagnosis: Diagnosis


class Moments:
    """One thread appends, and any may read."""

    def __init__(self, keep_s: float | None, spill: Spill) -> None:
        self._keep_s = keep_s
        self._spill = spill
        self._pages: list[tuple[float, list[Moment] | Stored | None]] = []
        self._open: list[Moment] = []

    def append(self, moment: Moment) -> None:
        time = moment.diagnosis.time
        if self._open and len(self._open) < _PAGE_MOMENTS:
            self._open.append(moment)
            return
        pages = self._pages[:-1] + [(start, self._spill.store(self._open)) for start, _ in self._pages[-1:]]
        while self._keep_s is not None and len(pages) > 1 and pages[1][0] < time - self._keep_s:
            del pages[0]
        self._open = [moment]
        self._pages = [*pages, (time, self._open)]

    def at(self, time: float) -> Moment | None:
        """The last one at or before `time`."""
        pages = self._pages
        place = bisect_right(pages, time, key=lambda page: page[0])
        page = pages[place - 1][1] if place else None
        moments: list[Moment] | None = self._spill.load(page) if isinstance(page, Stored) else page
        return next(moment for moment in reversed(moments) if moment.diagnosis.time <= time) if moments else None
