import random

import pytest

from synctop.recording import cut
from synctop.stream import Begin, Describe, Entity, Event, Kind, Seal
from tests.recording.streams import (
    START_MS,
    assert_well_formed,
    attributes_by_seal,
    batch,
    events,
    live_stream,
    readings,
    seals,
    steps,
)


@pytest.mark.parametrize("seed", range(20))
def test_a_cut_holds_the_rows_and_events_between_its_ends(seed):
    items, chance = live_stream(seed), random.Random(seed)
    start = START_MS + chance.randrange(40_000)
    end = start + chance.randrange(5000, 15_000)
    part = list(cut(items, start, end))
    assert_well_formed(part)
    assert readings(part) == {key: count for key, count in readings(items).items() if start <= key[1] <= end}
    assert events(part, "xid") == [event for event in events(items, "xid") if start <= event.time_ms <= end]
    assert all(start <= item.time_ms <= end for item in part if hasattr(item, "time_ms"))
    assert seals(part)[-1] == end
    assert len(events(part, "session")) == 1
    for seal in seals(part)[:-4]:
        assert attributes_by_seal(part)[seal] == attributes_by_seal(items)[seal]


def test_no_ends_is_the_whole_stream():
    assert steps(cut(live_stream(), None, None)) == steps(live_stream())


def test_a_cut_restates_running_jobs_and_clips_gaps():
    items = [
        Begin(1000),
        Describe(0, 0, Entity("n"), {"job": "7"}),
        Event(0, "job", None, {"job": "6"}),
        Event(0, "job", None, {"job": "7", "user": "user1"}),
        Event(1, "job", None, {"job": "7", "state": "RUNNING"}),
        Event(5, "gap", None, {"until_ms": 500}),
        Seal(600),
    ]
    assert list(cut(items, 100, 200))[2:] == [
        Event(100, "job", None, {"job": "7", "user": "user1", "state": "RUNNING"}),
        Event(100, "gap", None, {"until_ms": 200}),
        Seal(200),
    ]


def test_a_node_that_appears_after_the_end_is_left_out_unless_a_late_sample_needs_it():
    items = [Begin(1000), Describe(300, 0, Entity("a")), Describe(300, 1, Entity("b"))]
    part = list(cut([*items, batch(Kind.HOST, [150], [0], cpu_pct=[1])], None, 200))
    assert [item for item in part if isinstance(item, Describe)] == [Describe(200, 0, Entity("a"))]


def test_reading_stops_soon_after_the_end():
    items = iter(live_stream(seconds=200))
    list(cut(items, None, START_MS + 10_000))
    assert len(seals(items)) > 100
