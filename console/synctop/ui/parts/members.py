"""Nodes and GPUs in words. Their attributes come from outside, so none is taken to have the right type."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from synctop.analysis.tally import State
from synctop.text import listed
from synctop.timeline.inventory import Member
from synctop.ui import words
from synctop.ui.parts.ledger import SHARES
from synctop.ui.place import Ref
from synctop.ui.scene import Scene
from synctop.ui.theme import Ink, Span
from synctop_agent.metrics import CLOCK_REASONS

_CONDITION_INKS = {"up": Ink.TEXT, "down": Ink.CRITICAL, "stale": Ink.WARNING, "silent": Ink.WARNING}


def condition(scene: Scene, node: int) -> Span:
    word = scene.conditions[node]
    return word, _CONDITION_INKS.get(word, Ink.FAINT)


def failed_collectors(node: Member) -> list[str]:
    return [f"{name}: {reason or status}" for name, status, reason in collectors(node) if status == "failed"]


def collectors(node: Member) -> list[tuple[str, str, str]]:
    """Each one's name, status and reason."""
    table = node.attributes.get("collectors")
    entries = table.items() if isinstance(table, Mapping) else ()
    return [
        (str(name), str(entry[0]), str(entry[1] or ""))
        for name, entry in entries
        if isinstance(entry, list | tuple) and len(entry) >= 2
    ]


def trouble(node: Member) -> str:
    """Why a node tells nothing, or less than it should."""
    reasons = (node.text("out_of_service"), node.text("reason"), *failed_collectors(node), node.text("partial"))
    return "; ".join(filter(None, reasons))


def processes(gpu: Member) -> list[Mapping[str, Any]]:
    found = gpu.attributes.get("processes")
    return [process for process in found if isinstance(process, Mapping)] if isinstance(found, list | tuple) else []


def process_names(gpu: Member) -> str:
    return listed(_distinct(gpu, "name"), 2) or words.DASH


def owner(scene: Scene, slot: int) -> str:
    gpu, job = scene.inventory.gpus[slot], scene.job_at(scene.gpu_job[slot])
    return listed(_distinct(gpu, "user"), 2) or (job and job.user) or gpu.text("user") or words.DASH


def free_memory(scene: Scene, slot: int) -> str:
    if scene.inventory.gpus[slot].attributes.get("shared_memory"):
        return "shared"
    free = scene.gpu_reading("mem_total_mib")[slot] - scene.gpu_reading("mem_used_mib")[slot]
    return words.reading("mem_used_mib", float(free))


def idle_time(scene: Scene, slot: int) -> str:
    idle_s = scene.diagnosis.gpu_idle_s[slot] if scene.diagnosis else np.nan
    return words.duration(idle_s) if idle_s >= 2 * scene.step_s else words.DASH


def clock_reasons(scene: Scene, slot: int) -> str:
    mask = scene.gpu_reading("clock_reasons")[slot]
    if mask != mask:
        return words.DASH
    return ", ".join(reason for bit, reason in CLOCK_REASONS.items() if int(mask) & bit) or "none"


def meaning(scene: Scene, ref: Ref) -> str:
    """Of a node or a GPU."""
    if ref.kind == "gpu" and (slot := scene.gpu_slot(ref.name)) is not None:
        share, job = SHARES[State(scene.gpu_state[slot])], scene.job_at(scene.gpu_job[slot])
        text, work = f"GPU {ref.name} is {share.meaning}.", scene.gpu_work[slot]
    elif (slot := scene.node_slots.get(ref.name)) is not None:
        why, job = trouble(scene.inventory.nodes[slot]), scene.job_at(scene.node_job[slot])
        text, work = f"{ref.name} is {scene.conditions[slot]}{f' ({why})' * bool(why)}.", scene.node_work[slot]
    else:
        return ""
    if job and work == work:
        text += f" It runs job {job.job}, and did useful work for {words.percent(work)} of the last minute,"
        text += f" as measured by {job.basis}."
    if incident := scene.blamed.get(ref.name):
        text += f" {incident.summary}."
    return text


def _distinct(gpu: Member, field: str) -> list[str]:
    return list(dict.fromkeys(str(process[field]) for process in processes(gpu) if process.get(field)))
