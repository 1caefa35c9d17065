"""Folds findings so that one fault is one incident, and follows each incident from raised to ended."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np

from synctop.analysis.job import Job, Phase
from synctop.analysis.pauses import PROVISIONAL_S
from synctop.analysis.results import SEVERITIES, Incident, IncidentChange, IncidentKind, Wave
from synctop.analysis.rolling import trim
from synctop.analysis.scene import Finding, Scene
from synctop.analysis.waves import trace
from synctop.arrays import Ints
from synctop.text import natural_key

_MOST_ENDED = 2000
_PRECEDENCE: tuple[IncidentKind, ...] = get_args(IncidentKind)
_SLOWING = {"straggler", "data_starvation", "pace", "imbalance", "power_swing"}
# What each kind accounts for in the jobs that it hits. Drift goes by its cause.
_EXPLAINS: dict[IncidentKind, set[str]] = {
    "gpu_fault": _SLOWING | {"hang", "hidden_idle", "restart_loop"},
    "node_silent": _SLOWING | {"hang", "hidden_idle"},
    "fabric_fault": {"hang", "unknown", "pace", "imbalance", "power_swing"},
    "restart_loop": _SLOWING | {"hidden_idle", "memory"},
    "hang": _SLOWING | {"hidden_idle", "checkpoint_stall"},
    "straggler": _SLOWING - {"straggler"},
    "storage_wave": _SLOWING - {"straggler"},
    "checkpoint_stall": {"hidden_idle", "power_swing", "pace"},
    "data_starvation": {"hidden_idle", "pace", "imbalance", "power_swing"},
}

_Culprit = tuple[tuple[str, ...], tuple[str, ...], str | None]


@dataclass(eq=False)
class _Case:
    incident: Incident
    finding: Finding
    nodes: Ints
    last_found: float
    quiet_s: float = 0.0
    votes: Counter[_Culprit] = field(default_factory=Counter)


class Tracker:
    def __init__(self) -> None:
        self._open: dict[tuple[str, str], _Case] = {}
        self._closed: dict[tuple[str, str], _Case] = {}  # those that may still reopen
        self._booked_until: dict[tuple[str, str], float] = {}
        self._past: deque[Incident] = deque(maxlen=_MOST_ENDED)

    @property
    def open(self) -> list[Incident]:
        """Worst first."""
        incidents = [case.incident for case in self._open.values()]
        return sorted(incidents, key=lambda i: (-SEVERITIES.index(i.severity), -round(i.losing_gpus), i.raised, i.key))

    @property
    def incidents(self) -> list[Incident]:
        cases = [*self._closed.values(), *self._open.values()]
        return sorted([*self._past, *(case.incident for case in cases)], key=lambda i: (i.raised, i.key))

    @property
    def troubled(self) -> set[Job]:
        return {job for case in self._open.values() if case.incident.severity != "info" for job in case.finding.victims}

    def waves(self, time: float) -> Iterator[tuple[Finding, Ints]]:
        """The findings of this step that spread, each with the nodes where it began."""
        for case in self._open.values():
            if case.last_found == time and case.finding.spreading_since is not None:
                yield case.finding, case.nodes

    def update(self, scene: Scene, findings: list[Finding]) -> list[IncidentChange]:
        changes, folded = [], set()
        for finding in sorted(findings, key=lambda finding: _PRECEDENCE.index(finding.kind)):
            identity, nodes = (finding.kind, finding.subject), _culprit_nodes(scene, finding)
            if any(_accounts_for(case, finding, nodes) for case in self._open.values()):
                folded.add(identity)
            elif change := self._note(scene, finding, nodes):
                changes.append(change)
        limits = scene.thresholds.incidents
        for identity, case in list(self._open.items()):
            if case.last_found < scene.time:
                # A pause hides the signs of whatever slows a job's steps.
                hidden = case.finding.kind in ("straggler", "data_starvation", "drift") and _is_paused(case.finding.job)
                case.quiet_s += 0 if hidden and scene.time - case.last_found < PROVISIONAL_S else scene.frame.duration_s
                if identity in folded or case.quiet_s >= max(limits.clear_s, 2 * scene.frame.duration_s):
                    changes.append(self._end(identity))
        for identity, case in list(self._closed.items()):
            if scene.time - case.last_found - case.quiet_s > limits.reopen_s:
                self._past.append(self._closed.pop(identity).incident)
                self._booked_until[identity] = case.last_found
                trim(self._booked_until, _MOST_ENDED)
        return changes

    def end_all(self) -> list[IncidentChange]:
        """The record breaks off here, so nothing is known to last."""
        changes = [self._end(identity) for identity in list(self._open)]
        self._past.extend(case.incident for case in self._closed.values())
        self._closed.clear()
        return changes

    def _end(self, identity: tuple[str, str]) -> IncidentChange:
        case = self._closed[identity] = self._open.pop(identity)
        case.incident = replace(case.incident, ended=case.last_found, losing_gpus=0.0)
        return IncidentChange("ended", case.incident)

    def _note(self, scene: Scene, finding: Finding, nodes: Ints) -> IncidentChange | None:
        identity = (finding.kind, finding.subject)
        # Time that an earlier incident has booked is not booked again.
        finding = replace(finding, began=max(finding.began, self._booked_until.get(identity, finding.began)))
        latest = _incident(scene, finding, nodes)
        case = self._open.get(identity) or self._closed.pop(identity, None)
        if case is None:
            case = self._open[identity] = _Case(latest, finding, nodes, scene.time)
            case.incident = replace(latest, wave=_wave(scene, finding, nodes))
            case.votes[_culprit(latest)] += 1
            return IncidentChange("raised", case.incident)
        before = case.incident
        unbooked_s = scene.time - max(case.last_found, finding.began) if before.ended else scene.frame.duration_s
        case.votes[_culprit(latest)] += 1
        # As a fault fades its signs blur, so the culprit changes only if it grows or is named more often.
        grown = (
            latest.cause == before.cause
            and set(latest.gpus) >= set(before.gpus)
            and set(latest.nodes) >= set(before.nodes)
        )
        believed = grown or case.votes[_culprit(latest)] >= case.votes[_culprit(before)]
        # The words of an incident are those of its height, not of its last moments.
        telling = believed and not (
            _culprit(latest) == _culprit(before) and latest.losing_gpus < 0.7 * case.finding.losing_gpus
        )
        case.incident = replace(
            latest if telling else before,
            key=before.key,
            began=before.began,
            raised=before.raised,
            ended=None,
            severity=max(before.severity, latest.severity, key=SEVERITIES.index),
            lost_gpu_hours=before.lost_gpu_hours + latest.losing_gpus * unbooked_s / 3600,
            losing_gpus=latest.losing_gpus,
            job=before.job or latest.job,
            user=before.user or latest.user,
            wave=before.wave
            if finding.spreading_since == case.finding.spreading_since or finding.kind != "storage_wave"
            else _wave(scene, finding, nodes) or before.wave,
        )
        if believed:
            case.finding, case.nodes = (
                finding if telling else replace(finding, losing_gpus=case.finding.losing_gpus),
                nodes,
            )
        case.last_found, case.quiet_s = scene.time, 0.0
        self._open[identity] = case
        if before.ended is not None:
            return IncidentChange("reopened", case.incident)
        return IncidentChange("escalated", case.incident) if case.incident.severity != before.severity else None


def _is_paused(job: Job | None) -> bool:
    return job is not None and job.phase in (Phase.CHECKPOINT, Phase.STALLED, Phase.ASIDE)


def _culprit(incident: Incident) -> _Culprit:
    return incident.nodes, incident.gpus, incident.cause


def _culprit_nodes(scene: Scene, finding: Finding) -> Ints:
    return np.union1d(finding.nodes, scene.frame.inventory.node_of_gpu[finding.gpus])


def _accounts_for(case: _Case, finding: Finding, nodes: Ints) -> bool:
    cause = case.finding
    if case.incident.severity == "info":
        return False
    if cause.kind == finding.kind:
        return (cause.kind, cause.cause, finding.cause) == ("drift", "power", "thermal") and finding.gpus[
            0
        ] in cause.gpus
    same_place = len(nodes) > 0 and bool(np.isin(nodes, case.nodes).all())
    if finding.kind == "cooling" or (finding.kind == "drift" and finding.cause in ("thermal", "power")):
        return same_place and cause.kind in ("gpu_fault", "straggler", "cooling")
    if cause.kind == "storage_wave" and finding.kind == "checkpoint_stall":
        return finding.job is cause.job or finding.job in cause.victims
    explained = _EXPLAINS.get(cause.kind, set())
    by_cause = finding.kind in ("drift", "straggler") and finding.cause in explained
    return finding.job in cause.victims and (finding.kind in explained or by_cause)


def _wave(scene: Scene, finding: Finding, nodes: Ints) -> Wave | None:
    if finding.spreading_since is None or not finding.victims:
        return None
    source = finding.job.nodes if finding.job and not len(nodes) else nodes
    reached = np.concatenate([job.nodes for job in finding.victims])
    return trace(scene, finding.spreading_since, source, finding.job.name if finding.job else None, reached)


def _incident(scene: Scene, finding: Finding, node_slots: Ints) -> Incident:
    inventory, job = scene.frame.inventory, finding.job
    nodes = tuple(sorted((inventory.nodes[slot].node for slot in node_slots), key=natural_key))
    gpus = tuple(sorted((inventory.gpus[slot].label for slot in finding.gpus), key=natural_key))
    culprit = (gpus or nodes or ("",))[0]
    own = len(finding.gpus) or len(scene.gpus_of(node_slots)) or (len(job.slots) if job else 0)
    place = node_slots if len(node_slots) or job is None else job.nodes
    losing_gpus = finding.losing_gpus if finding.losing_gpus > 0 else 0.0
    return Incident(
        key="/".join(
            [finding.kind, job.name if job else "", culprit, *([finding.cause or ""] * (finding.kind == "drift"))]
        ),
        kind=finding.kind,
        severity=finding.severity,
        cause=finding.cause,
        job=job.name if job else None,
        nodes=nodes,
        gpus=gpus,
        began=finding.began,
        raised=scene.time,
        ended=None,
        lost_gpu_hours=losing_gpus * (scene.time - finding.began) / 3600,
        summary=finding.summary,
        evidence=finding.evidence,
        advice=finding.advice,
        user=job.user if job else None,
        losing_gpus=losing_gpus,
        affected_gpus=max(own, sum(len(victim.slots) for victim in finding.victims)),
        job_nodes=len(job.nodes) if job else 0,
        partition=inventory.nodes[place[0]].text("partition") if len(place) else None,
        metric=finding.metric,
    )
