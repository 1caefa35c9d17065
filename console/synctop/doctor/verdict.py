"""Judges one node by what has come from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from synctop.doctor.needs import GPU_NEEDS, HOST_NEEDS, REMARKS, TOKENS
from synctop.stream import Entity, Kind
from synctop.text import counted, listed, ranges


class Gap(NamedTuple):
    label: str
    why: str
    cost: str
    mend: str


class Verdict(NamedTuple):
    """Nodes with equal verdicts are shown together."""

    headline: str
    measured: tuple[str, ...] = ()
    gaps: tuple[Gap, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass
class Member:
    entity: Entity
    attributes: dict[str, Any] = field(default_factory=dict)
    metrics: set[str] = field(default_factory=set)

    def shows(self, sign: str) -> bool:
        return sign in self.metrics or self.attributes.get(sign) is not None


def judge(members: list[Member]) -> Verdict:
    host = members[0].attributes
    state = host.get("state")
    if state in ("down", "gone") or not any(member.metrics for member in members):
        why = host.get("out_of_service") or host.get("reason") or "no sample has come yet"
        return Verdict(f"{'not watched' if state == 'gone' else 'NOT REACHED'}: {why}")
    gpus = [member for member in members if member.entity.kind is Kind.GPU]
    health = {name: tuple(value) for name, value in (host.get("collectors") or {}).items()}
    readable = [gpu for gpu in gpus if gpu.metrics]
    needs = [(need, readable) for need in GPU_NEEDS if readable] + [(need, members[:1]) for need in HOST_NEEDS]
    needs += [(TOKENS, members[:1])] if "tokens" in health or "tokens_per_s" in members[0].metrics else []
    measured, gaps = [], [] if readable else [_no_gpus(host, health)]
    for need, of in needs:
        lacking = [member for member in of if not any(map(member.shows, need.signs))]
        measured += [need.label] * (len(lacking) < len(of))
        if lacking:
            where = "" if len(lacking) == len(of) else f" on GPU {_numbers(lacking)}"
            why = health.get(need.collector, ("", ""))[1] if host.get("agent") else ""
            gaps.append(Gap(need.label + where, why, need.cost, need.mend if host.get("agent") else need.exporter_mend))
    gaps += [
        Gap(label, health[name][1], *rest) for name, (label, *rest) in REMARKS.items() if _has_reason(health, name)
    ]
    notes = [note for note in _notes(members, health) if not any(gap.why and gap.why in note for gap in gaps)]
    return Verdict(_headline(host, gpus), tuple(measured), tuple(gaps), tuple(notes))


def _has_reason(health: dict[str, tuple[str, ...]], name: str) -> bool:
    return name in health and bool(health[name][1])


def _no_gpus(host: dict[str, Any], health: dict[str, tuple[str, ...]]) -> Gap:
    cost = "Nothing can be said of training on this node."
    if not host.get("agent"):
        return Gap("GPUs", "", cost, "Add a GPU exporter, such as dcgm-exporter, to the targets.")
    reasons = [health[name] for name in ("nvml", "amdgpu") if _has_reason(health, name)]
    why = "; ".join(reason for _, reason in [pair for pair in reasons if pair[0] == "failed"] or reasons)
    return Gap("GPUs", why, cost, "If the node has GPUs, make nvidia-smi or amd-smi work there for this user.")


def _notes(members: list[Member], health: dict[str, tuple[str, ...]]) -> Iterator[str]:
    host = members[0].attributes
    if host.get("state") == "stale":
        yield f"its values are stale, and are left out: {host.get('reason')}"
    if host.get("partial"):
        yield f"only part of the node is seen: {host['partial']}"
    if host.get("interval_s"):
        yield f"a sample comes only every {host['interval_s']:g} s, so shorter pauses go unseen"
    for name, (status, reason) in health.items():
        if status == "failed" or (name == "nvml" and reason and host.get("driver")):
            yield f"{name}: {reason}"
    for member in members[1:]:
        if fault := member.attributes.get("fault"):
            yield f"GPU {member.entity.name} {'is lost' if fault == 'lost' else 'needs a reset'}"
        if saturated := member.attributes.get("saturated"):
            yield f"port {member.entity.name} has {listed(saturated)} stuck at the maximum: clear its counters"


def _headline(host: dict[str, Any], gpus: list[Member]) -> str:
    models = sorted({gpu.attributes["model"] for gpu in gpus if gpu.attributes.get("model")})
    parts = [counted(len(gpus), "GPU") + (f" ({listed(models)})" if models else "") if gpus else "no GPU"]
    named = (("driver", "driver"), ("agent", "agent"), ("Python", "python"))
    return ", ".join(parts + [f"{label} {host[key]}" for label, key in named if host.get(key)])


def _numbers(gpus: list[Member]) -> str:
    names = [gpu.entity.name for gpu in gpus]
    return ranges([int(name) for name in names]) if all(map(str.isdecimal, names)) else listed(names)
