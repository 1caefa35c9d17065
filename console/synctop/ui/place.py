"""Where the user is, and what a view offers there."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from synctop.analysis.results import Incident


class Ref(NamedTuple):
    """Something that the cursor can rest on. It goes by name, so the cursor stays on it when rows change places."""

    kind: Literal["incident", "job", "node", "gpu", "rack", "index", "layer"]
    name: str
    raised: float = 0.0  # tells apart the incidents of one key

    @staticmethod
    def of(incident: Incident) -> "Ref":
        return Ref("incident", incident.key, incident.raised)


@dataclass(frozen=True)
class Place:
    view: str = "Overview"
    subject: Ref | None = None  # opened, to fill the view
    selected: Ref | None = None  # None until the user moves: the cursor then rests on whatever comes first
    lane: int = 0
    row: int = 0
    column: int | None = None  # a table's sort order, or a heatmap's cursor
    metric: int = 0


@dataclass
class Page:
    """A view fills this in as it draws, and keys are then understood by it."""

    place: Place
    lanes: Sequence[Sequence[Ref]] = ()  # left to right; each from the top down
    lane: int = 0
    row: int = 0
    column: int = 0
    columns: int = 0
    meaning: str = ""  # of what is under the cursor
    incident: Incident | None = None  # under the cursor
    hints: list[tuple[str, str]] = field(default_factory=list)

    @property
    def selected(self) -> Ref | None:
        return self.lanes[self.lane][self.row] if self.lanes else None

    def offer(self, *lanes: Sequence[Ref], first: Ref | None = None) -> Ref | None:
        """Puts the cursor on what the user chose or, if that has gone, where it was."""
        self.lanes = [lane for lane in lanes if lane]
        wanted = self.place.selected or first
        if not self.lanes:
            return None
        for number, lane in enumerate(self.lanes):
            if wanted in lane:
                self.lane, self.row = number, lane.index(wanted)
                return wanted
        self.lane = min(self.place.lane, len(self.lanes) - 1)
        self.row = min(self.place.row, len(self.lanes[self.lane]) - 1)
        return self.selected

    def offer_columns(self, count: int, first: int) -> int:
        self.columns = count
        self.column = max(0, min(first if self.place.column is None else self.place.column, count - 1))
        return self.column

    def choose_metric(self, metrics: Sequence[str]) -> str:
        return metrics[self.place.metric % len(metrics)]


def window(count: int, room: int, cursor: int) -> range:
    """The rows to show, so that the cursor is in sight."""
    first = max(0, min(cursor - room // 2, count - room))
    return range(first, min(first + room, count))
