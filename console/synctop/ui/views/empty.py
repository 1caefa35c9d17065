"""What a view says when it has nothing to show yet: what is happening, and what to do."""

from collections import Counter, defaultdict

from synctop.health import why_no_gpus
from synctop.hostlist import compress
from synctop.text import counted
from synctop.ui import words
from synctop.ui.canvas import Box
from synctop.ui.parts.members import trouble
from synctop.ui.place import Page
from synctop.ui.scene import Scene
from synctop.ui.theme import LEVELS, Ink
from synctop.ui.views.host import draw_host

_WIDEST = 100


def draw(box: Box, scene: Scene, page: Page) -> bool:
    """Whether it stands in for the view."""
    view, session = page.place.view, scene.session
    if not scene.inventory.nodes or (not session.live and scene.span is None):
        _draw_waiting(box, scene)
    elif view == "Incidents":
        return False
    elif not len(scene.nodes):
        if scene.filter:
            explain(box, f"Nothing matches {scene.filter}", "The filter takes part of a name, or a hostlist.")
        else:
            explain(box, "No node is being watched", "The jobs that were being watched have left their nodes.")
    elif view == "Nodes":
        return False
    elif session.live and "up" not in scene.conditions and not (view != "Overview" and scene.inventory.gpus):
        _draw_unreached(box, scene)
    elif not scene.inventory.gpus:
        _draw_no_gpu(box, scene, view)
    elif scene.diagnosis is None and view != "Overview":
        wait = words.duration(scene.step_s)
        explain(box, "Too little history", f"This view needs {wait} of readings. 4 shows each GPU's readings now.")
    else:
        return False
    return True


def explain(box: Box, title: str, *paragraphs: str, level: str = "unknown") -> Box:
    """Gives the room that is left."""
    box = box.part(x=2, y=box.height // 6, width=min(box.width - 4, _WIDEST))
    box.paragraph(title, Ink.STRONG, (f"{LEVELS[level][0]} ", LEVELS[level][1]))
    box = box.part(x=2)
    for paragraph in paragraphs:
        box.top()
        box.paragraph(paragraph)
    return box


def _draw_waiting(box: Box, scene: Scene) -> None:
    session = scene.session
    if session.live:
        doing = "Simulating the cluster's past" if session.begin.simulated else "Looking for nodes"
        explain(box, f"{doing}…", f"Nothing has come from {session.begin.title or 'the targets'} yet.", level="info")
    else:
        doing = "Analysing up to --from" if session.history.span else "Reading"
        explain(box, f"{doing}…", "The screen fills as soon as there are readings to show.", level="info")


def _draw_unreached(box: Box, scene: Scene) -> None:
    conditions = Counter(scene.conditions)
    if conditions["connecting"]:
        title, level = f"Connecting to {counted(conditions['connecting'], 'node')}…", "info"
        advice = "Each node appears as soon as it answers. Nothing is installed on it."
    else:
        title, level = "No node is reporting", "critical"
        advice = "synctop keeps trying. To see what is in the way, run synctop doctor with the same targets."
    if scene.inventory.gpus:
        advice += " [ goes back to when they last reported."
    box = explain(box, title, advice, level=level)
    by_reason = defaultdict(list)
    for slot in scene.nodes.tolist():
        node = scene.inventory.nodes[slot]
        by_reason[trouble(node) or scene.conditions[slot]].append(node.node)
    for reason, names in by_reason.items():
        box.top()
        box.paragraph(compress(names), Ink.STRONG, most=2)
        box.paragraph(reason, lead="  ", most=3)


def _draw_no_gpu(box: Box, scene: Scene, view: str) -> None:
    slot = next((slot for slot in scene.nodes.tolist() if scene.conditions[slot] == "up"), int(scene.nodes[0]))
    node = scene.inventory.nodes[slot]
    why = next(iter(why_no_gpus(node.attributes)), "")
    place = node.node if len(scene.nodes) == 1 else f"any of {counted(len(scene.nodes), 'node')}"
    title = f"No GPU on {place}" + f": {why}" * bool(why)
    advice = "Try synctop watch 'gpu[001-064]' for a cluster, synctop demo for a tour, or synctop doctor."
    if view != "Overview":
        explain(box, title, "This view is about GPUs. 1 and 4 show the host's readings.", advice, level="info")
        return
    box.paragraph(title, Ink.STRONG, (f"{LEVELS['info'][0]} ", LEVELS["info"][1]), 2)
    box.paragraph(advice, Ink.FAINT, "  ", 2)
    box.top()
    box.heading(f"{node.node}, last {words.span(scene.zoom_s)}", *[["4 lists every node"]] * (len(scene.nodes) > 1))
    draw_host(box, scene, slot)
