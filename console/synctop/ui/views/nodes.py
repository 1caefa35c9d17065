"""Every node, with the health of its connection and its collectors."""

from collections import Counter
from functools import partial

from synctop.arrays import Floats
from synctop.health import health_of
from synctop.kinds import SEVERITIES
from synctop.text import DASH, counted, natural_key, percent
from synctop.ui import words
from synctop.ui.canvas import Box, Words
from synctop.ui.parts import members
from synctop.ui.parts.charts import meter
from synctop.ui.parts.incidents import kind_name, mark_of
from synctop.ui.parts.table import Column, draw_table, largest_first, split_for_detail
from synctop.ui.place import Page, Ref
from synctop.ui.scene import Scene
from synctop.ui.theme import Ink
from synctop.ui.views.empty import explain
from synctop.ui.views.node import draw_node

_READINGS = (
    ("CPU", "cpu_pct", 3),
    ("I/O pressure", "psi_io_pct", 7),
    ("Storage in", "storage_read_mib_s", 5),
    ("Fabric out", "fabric_tx_mib_s", 5),
)


def draw(box: Box, scene: Scene, page: Page) -> None:
    subject, nodes = page.place.subject, scene.inventory.nodes
    if subject and subject.name not in scene.node_slots:
        explain(box, f"{subject.name} is not known at this moment", "Esc goes back.")
    elif subject or len(nodes) == 1:
        draw_node(box, scene, scene.node_slots[subject.name] if subject else 0, page)
    else:
        conditions = Counter(scene.conditions[slot] for slot in scene.nodes.tolist())
        notes = [[(f"{count:,} {condition}", Ink.FAINT)] for condition, count in conditions.items()]
        box.heading(f"{counted(len(scene.nodes), 'node')}, troubled ones first", *notes)
        slots = sorted(scene.nodes.tolist(), key=partial(_urgency, scene))
        table = split_for_detail(box, len(slots)) if box.height >= min(len(slots) + 16, 30) else box.top(box.height)
        slot = draw_table(table, page, _columns(scene), slots, lambda slot: Ref("node", nodes[slot].node))
        page.hints = [("Enter", "open"), ("←→", "sort")]
        page.meaning = members.meaning(scene, Ref("node", nodes[slot].node))
        if box.height:
            draw_node(box, scene, slot, None)


def _urgency(scene: Scene, slot: int) -> tuple[int, bool]:
    incident = scene.blamed.get(scene.inventory.nodes[slot].node)
    return -SEVERITIES.index(incident.severity) if incident else 1, scene.conditions[slot] == "up"


def _columns(scene: Scene) -> list[Column[int]]:
    nodes, by_node = scene.inventory.nodes, scene.inventory.gpus_by_node
    text = partial(Column[int], align="left")

    def figure(title: str, metric: str, values: Floats, rank: int) -> Column[int]:
        return Column(
            title, lambda n: words.reading(metric, float(values[n])), lambda n: largest_first(values[n]), rank=rank
        )

    def job(slot: int) -> str:
        return members.job_name(scene, scene.node_job[slot])

    def by_name(slot: int) -> object:
        return natural_key(nodes[slot].node)

    work = scene.node_work
    return [
        text("  Node", lambda n: [mark_of(scene, nodes[n].node), f" {nodes[n].node}"], by_name, most=26),
        text("State", lambda n: members.condition(scene, n)),
        text("Rack", lambda n: nodes[n].text("rack") or DASH, rank=6, most=12),
        text("Job", job, lambda n: natural_key(job(n)), rank=2, most=14),
        Column("GPUs", lambda n: str(by_node.sizes[n]), rank=4),
        figure("Busy", "util_pct", by_node.mean(scene.gpu_reading("util_pct")), 2),
        Column("Working", lambda n: percent(float(work[n])), lambda n: largest_first(-work[n]), rank=1),
        figure("Power", "power_w", by_node.sum(scene.gpu_reading("power_w")), 2),
        figure("Hottest", "temp_c", by_node.max(scene.gpu_reading("temp_c")), 2),
        *(figure(title, metric, scene.host_reading(metric), rank) for title, metric, rank in _READINGS),
        text("Health", lambda n: _health(scene, n), most=48),
        text("", lambda n: meter(float(work[n]), 16), rank=8, chart=True),
    ]


def _health(scene: Scene, slot: int) -> Words:
    node = scene.inventory.nodes[slot]
    if why := members.trouble(node):
        return why, Ink.WAIT
    if incident := scene.blamed.get(node.node):
        return kind_name(incident).lower()
    working = sum(status == "ok" for status, _ in health_of(node.attributes).values())
    return (f"{counted(working, 'collector')} ok" if working else DASH), Ink.FAINT
