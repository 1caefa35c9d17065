"""Reads files as the commands do, and checks on the way that the stream is well formed."""

from collections import defaultdict
from datetime import UTC, datetime

import numpy as np

from synctop.sources.files import open_files
from synctop.sources.options import ReadOptions
from synctop.stream import Batch, Begin, Describe, Event, Kind, Seal, decode_column

T0 = int(datetime(2026, 9, 21, 14, 13, 20, tzinfo=UTC).timestamp() * 1000)


class Read:
    """`samples` maps (node, name of the GPU or port, time in ms) to readings; a host's name is empty."""

    def __init__(self, *paths, **options):
        self.notices = []
        source = open_files(list(paths), ReadOptions(**{"zone": UTC, **options}), self.notices.append)
        self.items = list(source)
        self.begin = self.items[0]
        self.entities = check_stream(self.items)
        self.events = [item for item in self.items if isinstance(item, Event)]
        self.batches = [item for item in self.items if isinstance(item, Batch)]

    @property
    def said(self):
        return "\n".join(self.notices)

    @property
    def gpus(self):
        return [f"{entity.node}:{entity.name}" for entity in self.entities if entity.kind is Kind.GPU]

    @property
    def samples(self):
        samples = defaultdict(dict)
        for batch in self.batches:
            for name, column in batch.columns.items():
                values = decode_column(name, column).tolist()
                for id, time_ms, value in zip(batch.ids.tolist(), batch.times_ms.tolist(), values, strict=True):
                    if not np.isnan(value):
                        samples[self.entities[id].node, self.entities[id].name, time_ms][name] = value
        return dict(samples)

    @property
    def changes(self):
        described = (item for item in self.items if isinstance(item, Describe) and item.attributes)
        return [(item.time_ms, item.entity.node, item.entity.name, item.attributes) for item in described]

    def series(self, metric, gpu="0"):
        samples = sorted(self.samples.items(), key=lambda item: item[0][2])
        return [readings.get(metric) for (_, name, _), readings in samples if name == gpu]

    def times(self):
        return sorted({time_ms for _, _, time_ms in self.samples})

    def mean(self, metric):
        columns = [decode_column(metric, batch.columns[metric]) for batch in self.batches if metric in batch.columns]
        return np.nanmean(np.concatenate(columns))


def check_stream(items):
    """The entities of a stream in which nothing is late, unsealed or used before it is described."""
    assert isinstance(items[0], Begin)
    assert isinstance(items[-1], Seal)
    entities, sealed_ms = [], -np.inf
    for item in items[1:]:
        if isinstance(item, Seal):
            assert item.time_ms > sealed_ms
            sealed_ms = item.time_ms
        elif isinstance(item, Batch):
            assert sealed_ms < item.times_ms.min() <= item.times_ms.max() <= items[-1].time_ms
            assert {entities[id].kind for id in set(item.ids.tolist())} == {item.kind}
        elif isinstance(item, Describe):
            entities += [item.entity] * (item.id == len(entities))
            assert entities[item.id] == item.entity
    assert len(set(entities)) == len(entities)
    return entities


def saved(folder, content, name="n1.csv"):
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def smi_time(time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC).strftime("%Y/%m/%d %H:%M:%S.%f")[:-3]


def smi_log(seconds=range(20), gpus=2, index=True):
    """Utilisation is the second, and power tells the GPU."""
    lines = ["timestamp, " + "index, " * index + "name, utilization.gpu [%], power.draw [W]"]
    lines += [
        f"{smi_time(T0 + second * 1000 + gpu)}, {f'{gpu}, ' * index}NVIDIA L4, {second % 100} %, {100.5 + gpu:.2f} W"
        for second in seconds
        for gpu in range(gpus)
    ]
    return "\n".join(lines) + "\n"
