"""What one `serve` costs at 1,024 simulated nodes, with recording and a scrape every 30 s.

The simulator's own time is left out, and so is that of ssh clients and of decoding what agents send.
"""

import resource
import tempfile
import time
from pathlib import Path

from synctop.alerts.folder import Folder
from synctop.alerts.nameless import Nameless
from synctop.alerts.service import Service
from synctop.alerts.web import bind, url_of
from synctop.recording import open_recorder
from synctop.settings.loader import default_settings
from synctop.simulator.setup import Setup
from synctop.simulator.source import _Run
from tests.alerts.launcher import soon
from tests.alerts.receivers import get

NODES = 1024
DURATION_S = 600
_SCRAPE_S = 30


class _Cluster:
    """Hands out a second at a time, as a live source does."""

    progress = None

    def __init__(self, url):
        self._url = url
        self.simulating_s = 0
        self.scrapes_s = []
        self.page = ""

    def stop(self):
        pass

    def __iter__(self):
        run = self._apart(lambda: _Run(Setup("thermal", NODES, onset_s=240, start=soon())))
        yield run.begin
        for second in range(1, DURATION_S + 1):
            yield from self._apart(lambda until=second: list(run.advance(until)))
            if second % _SCRAPE_S == 0:
                answer = self._apart(lambda: get(f"{self._url}/metrics"))
                self.scrapes_s.append(answer.elapsed.total_seconds())
                self.page = answer.text

    def _apart(self, work):
        began = time.thread_time()
        result = work()
        self.simulating_s += time.thread_time() - began
        return result


def main():
    settings = default_settings()
    with tempfile.TemporaryDirectory() as name, bind("127.0.0.1:0") as listener:
        folder, cluster, began = Path(name), _Cluster(url_of(listener)), time.process_time()
        with open_recorder(folder, settings.recording, folder=True) as recorder:
            Service(Nameless(cluster), settings, [], Folder(folder), recorder, print).run(listener)
        cpu_s = time.process_time() - began - cluster.simulating_s
        size = sum(path.stat().st_size for path in folder.glob("*.synctop"))
    series = sum(not line.startswith("#") for line in cluster.page.splitlines())
    print(f"serve, {NODES:,} simulated nodes of 8 GPUs at 1 Hz for {DURATION_S} s")
    print(f"  CPU: {100 * cpu_s / DURATION_S:.1f}% of one core")
    print(f"  peak memory, with the simulator's: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MiB")
    print(f"  recording: {size * 86400 / DURATION_S / 2**30:.1f} GiB a day")
    print(f"  /metrics: {series:,} series, slowest scrape {1000 * max(cluster.scrapes_s):.0f} ms")


if __name__ == "__main__":
    main()
