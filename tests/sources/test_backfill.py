import asyncio
from contextlib import closing

import pytest

from synctop.recording import RecordingWriter, open_recordings
from synctop.sources.backfill import with_past
from synctop.sources.builder import StreamBuilder
from synctop.sources.live import LiveSource, now_ms
from synctop.stream import Begin, Entity, Event, Seal
from tests.sources.watching import Watch, gpu


class Steady:
    async def run(self, stream):
        while True:
            for node in ("new", "both"):
                stream.describe(now_ms(), Entity(node), {"state": "up"})
                stream.sample(now_ms(), stream.describe(now_ms(), gpu(node)), {"util_pct": 99})
            await asyncio.sleep(0.5)


def watched_after(folder, seconds_ago):
    """The recording has a sample every 5 s."""
    stream, ended_ms = StreamBuilder(), now_ms() - seconds_ago * 1000
    with RecordingWriter(folder / "past.synctop") as writer:
        writer.write(Begin(5000, "old"))
        for time_ms in range(ended_ms - 1_200_000, ended_ms, 5000):
            for node in ("both", "old"):
                stream.sample(time_ms, stream.describe(time_ms, gpu(node)), {"util_pct": 50})
            for item in [*stream.drain(), Event(time_ms, "incident"), Seal(time_ms)]:
                writer.write(item)
    source = with_past(open_recordings([folder], pytest.fail), LiveSource([Steady()], 1, "now"), 602)
    with closing(iter(source)) as items:
        watch = Watch(items).until(lambda seen: seen.values(gpu("new"), "util_pct"))
        source.stop()
        watch.add(items)
    return watch


def test_the_end_of_a_recording_comes_before_the_present(tmp_path):
    watch = watched_after(tmp_path, 100)
    assert (watch.begin, watch.late) == (Begin(1000, "now", live=True), 0)
    values = watch.values(gpu("both"), "util_pct")
    assert (values[0], values[-1], values.count(50)) == (50, 99, pytest.approx(100, abs=1))
    assert watch.changes(Entity("both"), "interval_s") == [5, None]
    assert [watch.host(node)["state"] for node in ("both", "new", "old")] == ["up", "up", "gone"]
    assert (len(watch.events("gap")), watch.events("incident")) == (1, [])


def test_a_recording_that_is_too_old_adds_nothing(tmp_path):
    assert watched_after(tmp_path, 9000).nodes == ["both", "new"]
