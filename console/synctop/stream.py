"""The stream: the one ordered sequence that every source emits and every recording stores.

A stream opens with one `Begin`. An entity is described before any batch or event refers to it. Times are Unix
milliseconds on the console's clock. docs/design.md lists the attributes and events that analysis understands.
"""

from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from synctop_agent.metrics import METRICS

MISSING = -(2**31)
MAX_NODES = 4096
MAX_ENTITIES = 32 * MAX_NODES

# Plain msgpack values only, so that a recording can hold them and a later release can add keys.
Attributes = Mapping[str, Any]


class Kind(StrEnum):
    HOST = "host"
    GPU = "gpu"
    MIG = "mig"
    PORT = "port"


class Entity(NamedTuple):
    """`name` is empty for a host, an index for a GPU ("3"), "3/1" for a MIG slice and "mlx5_0/1" for a port."""

    node: str
    kind: Kind = Kind.HOST
    name: str = ""


@dataclass(frozen=True, slots=True)
class Begin:
    tick_ms: int  # the finest interval of any source, and 1,000 at least
    title: str = ""
    simulated: bool = False
    live: bool = False  # sealed by a clock, so silence means that nodes stopped and not that a log did


@dataclass(frozen=True, slots=True)
class Describe:
    """Introduces an entity, or changes the attributes that it names from `time_ms` on. None removes one.

    Ids count up from 0 in the order in which entities are introduced.
    """

    time_ms: int
    id: int
    entity: Entity
    attributes: Attributes = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Batch:
    """Raw samples of one kind of entity. Row i is entity `ids[i]` at `times_ms[i]`, in no particular order."""

    kind: Kind
    times_ms: NDArray[np.int64]
    ids: NDArray[np.int32]
    columns: Mapping[str, NDArray[np.int32]]  # by metric name: the reading times its scale, or MISSING


@dataclass(frozen=True, slots=True)
class Event:
    time_ms: int
    name: str
    id: int | None = None  # the entity concerned, if there is one
    data: Attributes = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Seal:
    """Everything up to `time_ms` has been sent. What comes later with an earlier time is kept, but not analysed."""

    time_ms: int


Item = Begin | Describe | Batch | Event | Seal


class Source(Protocol):
    """Anything that yields a stream, once."""

    def __iter__(self) -> Iterator[Item]: ...

    @property
    def progress(self) -> float | None:
        """The share that has been read, or None for a source with no end."""

    def stop(self) -> None:
        """Makes iteration end soon and release what it holds. Safe from any thread and from a signal handler."""


@contextmanager
def iterating(source: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """A source's items. If they are left before their end, the source lets go of its files and agents at once."""
    items = iter(source)
    try:
        yield items
    finally:
        if isinstance(items, Generator):
            items.close()


def encode_column(name: str, values: NDArray[np.floating[Any]]) -> NDArray[np.int32]:
    """Readings as a batch column. NaN and values outside the metric's range become MISSING."""
    metric = METRICS[name]
    valid = (values >= metric.low) & (values <= metric.high)
    scaled = np.rint(np.where(valid, values, 0).astype(np.float64) * metric.scale)
    return np.where(valid, scaled, MISSING).astype(np.int32)


def decode_column(name: str, column: NDArray[np.int32]) -> NDArray[np.float64]:
    """A batch column as readings, with NaN for what is missing."""
    return np.where(column == MISSING, np.nan, column / METRICS[name].scale)
