"""Something's readings over time, against those of its peers."""

import numpy as np

from synctop.arrays import Floats, Ints, mean_along, row_quantiles
from synctop.ui import words
from synctop.ui.canvas import Box
from synctop.ui.parts.axis import Axis
from synctop.ui.parts.charts import Curve, curve_axis, draw_curves
from synctop.ui.scene import Scene
from synctop.ui.theme import Ink
from synctop_agent.metrics import HOST_METRICS

HOST_NAMES = {metric.name for metric in HOST_METRICS}
_MOST_SAMPLED = 64


def draw_against_peers(box: Box, scene: Scene, metric: str, name: str, slots: Ints, peers: Ints, span_s: float) -> None:
    """Slots are of nodes for a host's metric, and otherwise of GPUs. Peers that are among `slots` are left out."""
    axis = curve_axis(box, scene, span_s)
    others = peers[~np.isin(peers, slots)]

    def read() -> tuple[Floats, Floats | None]:
        median = row_quantiles(_sampled(axis, metric, others), 0.5) if len(others) else None
        return mean_along(_sampled(axis, metric, slots), 1), median

    curves = scene.eventually(("peers", metric, slots.tobytes(), others.tobytes(), axis.columns), read)
    if curves is None:
        box.heading(words.capitalised(words.label(metric)), [("reading…", Ink.FAINT)])
        return
    own, median = curves
    draw_curves(box, axis, metric, Curve(name, own), None if median is None else Curve("peers' median", median))


def _sampled(axis: Axis, metric: str, slots: Ints) -> Floats:
    """An even spread of them is enough for a line on a terminal."""
    stride = (len(slots) // _MOST_SAMPLED + 1) | 1  # an even one could pick the same GPU of every node
    chosen = slots[::stride]
    return axis.nodes(metric, chosen) if metric in HOST_NAMES else axis.gpus(metric, chosen)
