"""An incident in few words, on a card, and for a ticket."""

from synctop.analysis.results import Incident
from synctop.hostlist import compress
from synctop.text import counted, listed, printable, ranges
from synctop.times import rfc3339
from synctop.ui import words
from synctop.ui.canvas import Box, Words
from synctop.ui.place import Ref
from synctop.ui.scene import Scene
from synctop.ui.theme import LEVELS, Ink

KINDS = {
    "gpu_fault": ("GPU fault", "The driver reports a hardware error on a GPU, or has lost it."),
    "node_silent": ("Silent node", "A node has stopped reporting, and no scheduler explains it."),
    "fabric_fault": ("Fabric fault", "A network port counts errors, loses its link, or runs slower than its like."),
    "restart_loop": ("Restart loop", "A job keeps crashing and starting again."),
    "hang": ("Hang", "A job's GPUs spin at full utilisation and do no work."),
    "straggler": ("Straggler", "One GPU or node is slow, and the rest of its job waits for it at every step."),
    "storage_wave": ("Storage wave", "One job's bursts of I/O stall other jobs that share its storage."),
    "checkpoint_stall": ("Checkpoint stall", "Saving takes far longer than usual, or too much of a job's time."),
    "data_starvation": ("Data starvation", "A job's GPUs keep waiting for input."),
    "hidden_idle": ("Hidden idle", "GPUs are allocated, so nobody else can have them, and they do nothing."),
    "cooling": ("Cooling", "GPUs grow hotter at the same power. They will throttle if it goes on."),
    "drift": ("Drift", "Something worsens slowly: pace, memory, heat or power."),
    "imbalance": ("Imbalance", "The stages of a job have steadily uneven shares of the work."),
    "power_swing": ("Power swing", "A job's power rises and falls in step, which strains the supply."),
}


def kind_name(incident: Incident) -> str:
    return KINDS[incident.kind][0]


def where(incident: Incident) -> str:
    """For example "gpu017:3", "gpu061:1-7", "gpu[001-004]" or "job 70412"."""
    indices = [label.rpartition(":")[2] for label in incident.gpus]
    if len(incident.nodes) == 1 and indices and all(i.isascii() and i.isdecimal() and len(i) < 9 for i in indices):
        return f"{incident.nodes[0]}:{ranges([int(index) for index in indices])}"
    if 0 < len(incident.gpus) <= 2:
        return listed(incident.gpus)
    return compress(incident.nodes) or (f"job {incident.job}" if incident.job else "the cluster")


def title(incident: Incident) -> str:
    return f"{kind_name(incident)}, {where(incident)}"


def meaning(incident: Incident) -> str:
    return f"{kind_name(incident)}: {KINDS[incident.kind][1]} {incident.summary}. Enter shows the evidence."


def lasted_s(scene: Scene, incident: Incident) -> float:
    return (scene.time if incident.ended is None else incident.ended) - incident.began


def standing(scene: Scene, incident: Incident) -> list[str]:
    """What people have done about it."""
    marks = scene.history.marks(incident.key)
    said = []
    if marks.acknowledged is not None and marks.acknowledged >= incident.began:
        said.append("acknowledged")
    if marks.silenced_until is not None and marks.silenced_until > scene.time + 3 * scene.step_s:
        said.append("silenced")
    if marks.useful is not None:
        said.append("useful" if marks.useful else "false")
    return said + [counted(len(marks.notes), "note")] * bool(marks.notes)


def draw_headline(line: Box, scene: Scene, incident: Incident, selected: bool) -> None:
    line.on_click("select", Ref.of(incident))
    is_open = incident.ended is None
    mark, ink = LEVELS[incident.severity]
    line.left(1, 1).write((mark, ink if is_open else Ink.FAINT))
    age = words.duration(lasted_s(scene, incident))
    facts = standing(scene, incident)[:1]
    facts.append(age if incident.ended is None else f"ended {words.clock(incident.ended, '%H:%M')}")
    if incident.lost_gpu_hours >= 0.05:
        facts.append(words.amount(incident.lost_gpu_hours, "GPU-h") + " lost" * (line.width > 60))
    while facts and line.measure(title(incident), ", ".join(facts)) + 2 > line.width:
        facts.pop()
    line.right(line.measure(", ".join(facts)), 1).write((", ".join(facts), Ink.FAINT))
    line.write((title(incident), Ink.CURSOR if selected else Ink.STRONG if is_open else Ink.TEXT))


def racks(scene: Scene, incident: Incident) -> str:
    nodes = (scene.inventory.nodes[scene.node_slots[name]] for name in incident.nodes if name in scene.node_slots)
    return listed(list(dict.fromkeys(filter(None, (node.text("rack") for node in nodes)))))


def ticket(scene: Scene, incident: Incident) -> str:
    ended = "still open" if incident.ended is None else f"ended {rfc3339(incident.ended)}"
    owner = f" ({incident.user})" if incident.user else ""
    lines = [
        f"{'[simulated] ' * scene.session.begin.simulated}{incident.severity}: {title(incident)}",
        incident.summary,
        f"Began {rfc3339(incident.began)}, raised {rfc3339(incident.raised)}, {ended}",
        *([f"Job: {incident.job}{owner}"] if incident.job else []),
        f"Lost: {incident.lost_gpu_hours:.2f} GPU-hours",
        *([f"Rack: {rack}"] if (rack := racks(scene, incident)) else []),
        "Evidence:",
        *(f"- {line}" for line in incident.evidence),
        f"Advice: {incident.advice}",
        *(f"Note, {rfc3339(time)}, {by}: {text}" for time, by, text in scene.history.marks(incident.key).notes),
    ]
    return "\n".join(map(printable, lines))


def mark_of(scene: Scene, label: str) -> Words:
    """The sign of the worst open incident in which a node or GPU is a culprit."""
    incident = scene.blamed.get(label)
    return LEVELS[incident.severity] if incident else " "
