"""Puts the end of some recordings before a live source, so that a late arrival has a past to compare with."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from synctop.recording import cut, merge
from synctop.sources.live import now_ms
from synctop.stream import Begin, Event, Item, Source, iterating

_OF_THE_OLD_SESSION = ("session", "incident")  # analysis makes these anew


def with_past(past: Source, live: Source, history_s: float) -> Source:
    """The last `history_s` of `past`, and then `live`, as one stream. Entities are matched by name."""
    return _Backfilled(past, live, round(history_s * 1000))


class _Backfilled:
    progress = None

    def __init__(self, past: Source, live: Source, history_ms: int) -> None:
        self._past = past
        self._live = live
        self._history_ms = history_ms

    def stop(self) -> None:
        self._past.stop()
        self._live.stop()

    def __iter__(self) -> Iterator[Item]:
        with iterating(self._past) as past, iterating(self._live) as live:
            yield from self._join(past, live)

    def _join(self, past: Iterator[Item], live: Iterator[Item]) -> Iterator[Item]:
        begin = next(live)
        assert isinstance(begin, Begin)
        # The live source is read no further until the past is done, or its connections would time out meanwhile.
        waiting: list[Iterable[Item]] = [chain([begin], live)]
        tail = cut(past, now_ms() - self._history_ms, now_ms())
        for item in merge([[begin], _as_live(tail)], arrivals=lambda idle: [waiting.pop()] if idle and waiting else []):
            yield replace(item, title=begin.title) if isinstance(item, Begin) else item


def _as_live(items: Iterable[Item]) -> Iterator[Item]:
    """When a live stream ends, the merge marks its nodes as gone, so those that are not watched now raise nothing."""
    for item in items:
        if not (isinstance(item, Event) and item.name in _OF_THE_OLD_SESSION):
            yield replace(item, live=True) if isinstance(item, Begin) else item
