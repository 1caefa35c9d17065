import asyncio
from contextlib import closing

from synctop.sources import live
from synctop.stream import Seal

NOW_MS = 1_800_000_000_000


def test_time_in_which_the_console_was_held_up_is_sealed_only_after_another_turn(monkeypatch):
    monkeypatch.setattr(live, "now_ms", lambda: NOW_MS)

    class Stalling:
        async def run(self, stream):
            monkeypatch.setattr(live, "now_ms", lambda: NOW_MS + 10_000)
            await asyncio.Future()

    with closing(iter(live.LiveSource([Stalling()], 1, ""))) as items:
        _, first, second = (next(items) for _ in range(3))
    assert (first, second) == (Seal(NOW_MS - 1000), Seal(NOW_MS + 8000))
