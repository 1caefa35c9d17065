"""What it costs the console to scrape exporters, and to read a range from a real Prometheus."""

import multiprocessing
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from synctop.simulator.setup import Setup
from synctop.simulator.source import Simulation
from synctop.sources.options import HttpOptions, LiveOptions, ReadOptions
from synctop.sources.prometheus import open_range
from synctop.sources.targets import open_targets
from synctop.stream import Batch
from synctop.times import rfc3339
from tests.sources.prometheus.simulated import ADVISED, as_exported, hours_ago
from tests.sources.prometheus.stores import prometheus
from tests.sources.scrapes.serving import dcgm, serving

NODES = 64


def serve(pipe):
    def page(request):
        fields = {name: 50 + time.time() % 1 for name, _ in ADVISED.values()}
        return "".join(dcgm(host=f"gpu{request.server.server_port}", index=index, **fields) for index in range(8))

    with ExitStack() as stack:
        pipe.send([stack.enter_context(serving(page, poll_s=5)) for _ in range(NODES)])
        time.sleep(3600)


def scraping(seconds=10):
    ours, theirs = multiprocessing.Pipe()
    servers = multiprocessing.Process(target=serve, args=[theirs], daemon=True)
    servers.start()
    source = open_targets([f"http://{server}" for server in ours.recv()], LiveOptions(), HttpOptions())
    marks = [(time.monotonic(), time.process_time())]
    for _ in source:
        if time.monotonic() - marks[-1][0] >= (3 if len(marks) == 1 else seconds):
            marks.append((time.monotonic(), time.process_time()))
            if len(marks) == 3:
                source.stop()
    servers.terminate()
    share = (marks[2][1] - marks[1][1]) / (marks[2][0] - marks[1][0])
    print(f"{NODES} stand-in exporters of 8 GPUs that refresh each second: {share:.0%} of a core")


def reading():
    start = hours_ago(3)
    samples = as_exported(Simulation(Setup("healthy", NODES, interval_s=15, duration_s=3600, start=start)))
    with tempfile.TemporaryDirectory() as folder, prometheus(Path(folder), samples) as server:
        count = sum(map(len, samples.values()))
        samples.clear()
        began, cpu = time.monotonic(), time.process_time()
        source = open_range([f"prometheus+http://{server}"], rfc3339(start), None, ReadOptions(), HttpOptions(), print)
        rows = sum(len(item.ids) for item in source if isinstance(item, Batch))
        took, used = time.monotonic() - began, time.process_time() - cpu
    print(f"an hour of {NODES} simulated nodes from Prometheus, {count:,} samples in {rows:,} rows:", end=" ")
    print(f"{took:.1f} s, of which {used:.1f} s of the console's CPU")


def main():
    scraping()
    reading()


if __name__ == "__main__":
    main()
