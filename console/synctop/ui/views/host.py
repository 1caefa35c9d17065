"""A host's own readings."""

from collections.abc import Collection

import numpy as np

from synctop.ui import words
from synctop.ui.canvas import Box, Words, labelled
from synctop.ui.parts.charts import Lane, draw_lanes, lane_axis
from synctop.ui.scene import Scene
from synctop.ui.theme import Ink
from synctop_agent.metrics import HOST_METRICS

_LANES = {
    "cpu_pct": Ink.WORK,
    "host_mem_used_mib": Ink.IDLE,
    "storage_read_mib_s": Ink.STORAGE,
    "storage_write_mib_s": Ink.STORAGE,
    "net_rx_mib_s": Ink.FABRIC,
    "net_tx_mib_s": Ink.FABRIC,
    "fabric_rx_mib_s": Ink.FABRIC,
    "psi_cpu_pct": Ink.WAIT,
    "psi_io_pct": Ink.WAIT,
    "host_temp_c": Ink.WAIT,
}
_LEAST_LANE = 2


def host_readings(scene: Scene, slot: int, but: Collection[str] = ()) -> list[list[Words]]:
    names = (metric.name for metric in HOST_METRICS if metric.name not in but)
    return labelled({words.label(name): words.reading(name, float(scene.host_reading(name)[slot])) for name in names})


def draw_host(box: Box, scene: Scene, slot: int) -> None:
    if not host_readings(scene, slot):
        box.write(("Waiting for the first readings…" if scene.session.growing else "No host readings.", Ink.FAINT))
        return
    names = [name for name in _LANES if words.is_known(scene.host_reading(name)[slot])]
    names = names[: max((box.height - 3) // _LEAST_LANE, 1)]
    box.flow(host_readings(scene, slot, but=names), most=2)
    axis, lanes = lane_axis(box, scene, raw=True), []
    for name in names:
        size = np.nan_to_num(scene.host_reading("host_mem_total_mib")[slot]) if name == "host_mem_used_mib" else 0
        values = axis.nodes(name, np.array([slot]))[:, 0]
        lanes.append(Lane(words.capitalised(words.label(name)), name, values, _LANES[name], float(size)))
    draw_lanes(box, axis, lanes)
