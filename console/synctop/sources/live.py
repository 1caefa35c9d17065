"""The source behind every live command: it runs feeds side by side, and seals time by the console's clock."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable

from synctop.sources.builder import StreamBuilder
from synctop.stream import Begin, Item, Seal

SEAL_DELAY_TICKS = 2
_STOP_CHECK_S = 0.1


class Feed(Protocol):
    """One live supplier of samples. It reports a node's trouble in that node's attributes, and carries on."""

    async def run(self, stream: StreamBuilder) -> None:
        """Adds to `stream` until cancelled, and releases its processes and sockets on the way out."""


@runtime_checkable
class LaggingFeed(Feed, Protocol):
    """A feed that reads a store, so that its samples come late and at the store's own pace."""

    tick_ms: int
    complete_ms: int  # it has added everything up to here; seals wait for it


def now_ms() -> int:
    return round(time.time() * 1000)


class LiveSource:
    """Feeds run on the iterating thread, between items, so nothing needs a lock."""

    progress = None

    def __init__(self, feeds: Sequence[Feed], interval_s: float, title: str) -> None:
        self._feeds = feeds
        self._lagging = [feed for feed in feeds if isinstance(feed, LaggingFeed)]
        ticks_ms = [feed.tick_ms for feed in self._lagging] if len(self._lagging) == len(feeds) else []
        self._begin = Begin(max(1000, round(interval_s * 1000), min(ticks_ms, default=0)), title, live=True)
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True

    def __iter__(self) -> Iterator[Item]:
        yield self._begin
        stream = StreamBuilder()
        sealed_ms = 0
        with asyncio.Runner() as runner:
            tasks = [runner.get_loop().create_task(feed.run(stream)) for feed in self._feeds]
            try:
                while not self._stopped:
                    # If this turn is held up, as on a busy machine, what arrives meanwhile may not have been read yet.
                    read_until_ms = now_ms() + 1000
                    runner.get_loop().run_until_complete(self._let_feeds_run(tasks))
                    # The console's own clock may be set back; seals never are.
                    sealed_ms = max(sealed_ms, self._complete_ms(min(now_ms(), read_until_ms)))
                    yield from stream.drain()
                    yield Seal(sealed_ms)
            finally:
                runner.get_loop().run_until_complete(_wind_down(tasks))

    def _complete_ms(self, read_until_ms: int) -> int:
        times_ms = [feed.complete_ms for feed in self._lagging]
        if len(self._lagging) < len(self._feeds) or not times_ms:
            times_ms.append(read_until_ms - SEAL_DELAY_TICKS * self._begin.tick_ms)
        return min(times_ms)

    async def _let_feeds_run(self, tasks: Sequence[asyncio.Task[None]]) -> None:
        """Until the next whole second, and long enough to read what piled up while the consumer was busy."""
        deadline = time.monotonic() + max(1 - time.time() % 1, 0.25)
        while not self._stopped and (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _STOP_CHECK_S))
        for task in tasks:
            if task.done():
                task.result()


async def _wind_down(tasks: Sequence[asyncio.Task[None]]) -> None:
    """Lets each feed end its own tasks. The runner would cancel them all at once, even those that are cleaning up."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
