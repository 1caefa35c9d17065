"""Reads a stream as a test wants to see it, and checks on the way that it is well formed."""

import math
import subprocess
import time
from collections import defaultdict
from contextlib import closing, contextmanager

from synctop.sources.options import HttpOptions, LiveOptions
from synctop.sources.targets import open_targets
from synctop.stream import Batch, Begin, Describe, Entity, Event, Kind, Seal, decode_column


def gpu(node, index=0):
    return Entity(node, Kind.GPU, str(index))


class Seen:
    def __init__(self, items=()):
        self.items = []
        self.entities = []
        self.attributes = defaultdict(dict)
        self.samples = defaultdict(list)
        self.sealed_ms = 0
        self.late = 0
        self.add(items)

    def add(self, items):
        for item in items:
            self.items.append(item)
            match item:
                case Begin():
                    assert len(self.items) == 1
                    self.begin = item
                case Describe():
                    if item.id == len(self.entities):
                        assert item.entity not in self.entities
                        self.entities.append(item.entity)
                    assert self.entities[item.id] == item.entity
                    merged = self.attributes[item.entity] | dict(item.attributes)
                    self.attributes[item.entity] = {key: value for key, value in merged.items() if value is not None}
                case Batch():
                    self._add_batch(item)
                case Event():
                    self.late += item.time_ms <= self.sealed_ms
                case Seal():
                    assert item.time_ms >= self.sealed_ms
                    self.sealed_ms = item.time_ms

    def _add_batch(self, batch):
        self.late += int((batch.times_ms <= self.sealed_ms).sum())
        for metric, column in batch.columns.items():
            for id, time_ms, value in zip(batch.ids, batch.times_ms, decode_column(metric, column), strict=True):
                assert self.entities[id].kind is batch.kind
                if not math.isnan(value):
                    self.samples[self.entities[id], metric].append((int(time_ms), float(value)))

    @property
    def nodes(self):
        return sorted(entity.node for entity in self.entities if entity.kind is Kind.HOST)

    def values(self, entity, metric):
        return [value for _, value in sorted(self.samples.get((entity, metric), []))]

    def times(self, entity, metric):
        return sorted(time_ms for time_ms, _ in self.samples.get((entity, metric), []))

    def latest(self, entity):
        return {metric: max(samples)[1] for (of, metric), samples in self.samples.items() if of == entity}

    def host(self, node):
        return self.attributes[Entity(node)]

    def changes(self, entity, name):
        described = (item for item in self.items if isinstance(item, Describe) and item.entity == entity)
        return [item.attributes[name] for item in described if name in item.attributes]

    def events(self, name):
        return [item for item in self.items if isinstance(item, Event) and item.name == name]


class Watch(Seen):
    def __init__(self, items):
        super().__init__()
        self._items = items

    def until(self, condition, timeout=60):
        deadline = time.monotonic() + timeout
        for item in self._items:
            self.add([item])
            if isinstance(item, Seal) and condition(self):
                return self
            assert time.monotonic() < deadline, f"still waiting, with {dict(self.attributes)}"
        raise AssertionError("the stream ended")


@contextmanager
def watching(*targets, live=None, http=None):
    with closing(iter(open_targets(targets, live or LiveOptions(), http or HttpOptions()))) as items:
        yield Watch(items)


@contextmanager
def running(*argv, **options):
    """A server, for as long as the block lasts."""
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, argv)), **quiet | options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
