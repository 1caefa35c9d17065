"""What exists. An entity keeps its slot, which is its column in every array of its kind."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from synctop.arrays import Groups, Ints
from synctop.stream import Attributes, Describe, Entity, Kind


@dataclass(frozen=True, slots=True)
class Member:
    """A host, GPU, MIG slice or port. docs/design.md lists the attributes."""

    node: str
    name: str
    node_slot: int
    attributes: Attributes

    @property
    def label(self) -> str:
        """For example "gpu017", or "gpu017:3" for one of its GPUs."""
        return f"{self.node}:{self.name}" if self.name else self.node


@dataclass(frozen=True, eq=False)
class Inventory:
    """The entities at one moment, each kind in slot order. A change makes a new inventory."""

    nodes: tuple[Member, ...] = ()
    gpus: tuple[Member, ...] = ()
    migs: tuple[Member, ...] = ()
    ports: tuple[Member, ...] = ()
    gpus_by_node: Groups = field(default_factory=lambda: Groups(np.zeros(0, int), 0))

    @property
    def node_of_gpu(self) -> Ints:
        return self.gpus_by_node.labels

    def of_kind(self, kind: Kind) -> tuple[Member, ...]:
        return {Kind.HOST: self.nodes, Kind.GPU: self.gpus, Kind.MIG: self.migs, Kind.PORT: self.ports}[kind]


class Registry:
    """Gives entities their slots, and keeps the current inventory."""

    def __init__(self, host_defaults: Mapping[str, Attributes]) -> None:
        self._host_defaults = host_defaults
        self._members: dict[Kind, list[Member]] = {kind: [] for kind in Kind}
        self._slots: dict[Entity, int] = {}
        self._entities: dict[int, Entity] = {}
        self._slot_by_id: Ints = np.full(64, -1)
        self._inventory = Inventory()
        self._changed = False

    def introduce(self, describe: Describe) -> None:
        """Makes room at once, since batches refer to the id. Attributes wait for their time."""
        if describe.id not in self._entities:
            self._entities[describe.id] = describe.entity
            if describe.id >= len(self._slot_by_id):
                self._slot_by_id = np.concatenate([self._slot_by_id, np.full(describe.id + 1, -1)])
            self._slot_by_id[describe.id] = self._slot(describe.entity)

    def apply(self, describe: Describe) -> None:
        members, slot = self._members[describe.entity.kind], self._slot_by_id[describe.id]
        merged = {**members[slot].attributes, **describe.attributes}
        members[slot] = replace(members[slot], attributes={k: v for k, v in merged.items() if v is not None})
        self._changed = True

    def slots(self, ids: Ints) -> Ints:
        return self._slot_by_id[ids]

    def locate(self, id: int | None) -> tuple[Kind, int] | None:
        entity = None if id is None else self._entities.get(id)
        return None if entity is None else (entity.kind, self._slots[entity])

    def count(self, kind: Kind) -> int:
        return len(self._members[kind])

    @property
    def inventory(self) -> Inventory:
        if self._changed:
            nodes, gpus, migs, ports = (tuple(self._members[k]) for k in (Kind.HOST, Kind.GPU, Kind.MIG, Kind.PORT))
            groups = self._inventory.gpus_by_node
            if (groups.count, len(groups.labels)) != (len(nodes), len(gpus)):
                groups = Groups(np.array([gpu.node_slot for gpu in gpus], int), len(nodes))
            self._inventory, self._changed = Inventory(nodes, gpus, migs, ports, groups), False
        return self._inventory

    def _slot(self, entity: Entity) -> int:
        if entity not in self._slots:
            members = self._members[entity.kind]
            is_host = entity.kind is Kind.HOST
            node_slot = len(members) if is_host else self._slot(Entity(entity.node))
            attributes = self._host_defaults.get(entity.node, {}) if is_host else {}
            self._slots[entity] = len(members)
            members.append(Member(entity.node, entity.name, node_slot, attributes))
            self._changed = True
        return self._slots[entity]
