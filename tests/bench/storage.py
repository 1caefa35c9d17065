"""Taking in and storing samples, beside a real Prometheus that scrapes the same simulated readings in the same run.

Our side is the source and the recorder, with no analysis. Prometheus gets the easy case: plain pages with one label
a series, round times and no queries. Its bytes are those of a compacted block, and not of its write-ahead log.
"""

import argparse
import json
import os
import sys
import tempfile
import threading
import time
from pathlib import Path

import httpx

from synctop.recording import open_recorder, open_recordings
from synctop.settings.loader import default_settings
from synctop.sources.options import HttpOptions, LiveOptions
from synctop.sources.targets import open_targets
from synctop.stream import Batch
from tests.bench.meters import cpu_s, peak_mib
from tests.rigs.fleet import fleet
from tests.sources.prometheus.stores import prometheus

_SETTLING_S = 20
_LEAST_SCRAPED = 0.95


def record(source, path):
    with open_recorder(path, default_settings().recording) as recorder:
        for item in source:
            recorder.write(item)


def child_named(name):
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
    return next(pid for pid in children if Path(f"/proc/{pid}/comm").read_text().strip() == name)


def shares_of_a_core(pids, seconds):
    time.sleep(_SETTLING_S)
    before = [cpu_s([pid]) for pid in pids]
    time.sleep(seconds)
    return [(cpu_s([pid]) - used) / seconds for pid, used in zip(pids, before, strict=True)]


def compacted(server, folder):
    """A snapshot writes what Prometheus holds as a block, just as compaction does."""
    answer = httpx.post(f"http://{server}/api/v1/admin/tsdb/snapshot", trust_env=False, timeout=120)
    blocks = list(Path(folder, "data", "snapshots", answer.json()["data"]["name"]).iterdir())
    samples = sum(json.loads((block / "meta.json").read_text())["stats"]["numSamples"] for block in blocks)
    chunks, index = (sum(p.stat().st_size for b in blocks for p in b.glob(part)) for part in ("chunks/*", "index"))
    return samples, chunks, index


def side_by_side(folder, nodes, seconds):
    path, flags = folder / "ours.synctop", ["--web.enable-admin-api"]
    with fleet(nodes, padded=False) as stand_ins, prometheus(folder, None, stand_ins.exporters, flags) as server:
        source, pid = open_targets([stand_ins.target], LiveOptions(), HttpOptions()), child_named("prometheus")
        recording = threading.Thread(target=record, args=[source, path], daemon=True)
        recording.start()
        our_cpu, their_cpu = shares_of_a_core([os.getpid(), pid], seconds)
        source.stop()
        recording.join()
        our_mib, their_mib = peak_mib(os.getpid()), peak_mib(pid)
        theirs, chunks, index = compacted(server, folder)
    ours = sum(len(item.ids) * len(item.columns) for item in open_recordings([path], print) if isinstance(item, Batch))
    if theirs < _LEAST_SCRAPED * ours:
        sys.exit(f"Prometheus got only {theirs:,} of {ours:,} readings, so the machine is too busy: try fewer --nodes")
    our_bytes, their_bytes = path.stat().st_size / ours, chunks / theirs
    print(f"  synctop:    {our_cpu:.1%} of a core, {our_mib:.0f} MiB, {ours:,} readings of {our_bytes:.2f} bytes")
    print(
        f"  Prometheus: {their_cpu:.1%} of a core, {their_mib:.0f} MiB, {theirs:,} readings of {their_bytes:.2f} bytes"
    )
    print(f"    in its block's chunks alone; the index, left out, would add {index / theirs:.2f} in a block this short")
    print(f"  we take {our_cpu / their_cpu:.2f} of the CPU and {our_bytes / their_bytes:.2f} of the bytes (goals 0.5)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=256)
    parser.add_argument("--seconds", type=int, default=360)
    options = parser.parse_args()
    print(f"{options.nodes:,} stand-in nodes of 8 GPUs, simulated, at 1 s for {options.seconds} s")
    with tempfile.TemporaryDirectory() as folder:
        side_by_side(Path(folder), options.nodes, options.seconds)


if __name__ == "__main__":
    main()
