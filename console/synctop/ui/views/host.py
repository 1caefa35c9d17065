"""A host's own readings."""

import numpy as np

from synctop.ui import words
from synctop.ui.canvas import Box, Words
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


def host_readings(scene: Scene, slot: int) -> list[list[Words]]:
    values = ((metric.name, float(scene.host_reading(metric.name)[slot])) for metric in HOST_METRICS)
    return [
        [(f"{words.label(name)} ", Ink.FAINT), words.reading(name, value)] for name, value in values if value == value
    ]


def draw_host(box: Box, scene: Scene, slot: int) -> None:
    readings = host_readings(scene, slot)
    if not readings:
        box.write(("Waiting for the first readings…" if scene.session.growing else "No host readings.", Ink.FAINT))
        return
    box.flow(readings, most=3)
    axis = lane_axis(box, scene, raw=True)
    names = [name for name in _LANES if words.is_known(scene.host_reading(name)[slot])]
    lanes = []
    for name in names[: max((box.height - 1) // _LEAST_LANE, 1)]:
        size = np.nan_to_num(scene.host_reading("host_mem_total_mib")[slot]) if name == "host_mem_used_mib" else 0
        values = axis.nodes(name, np.array([slot]))[:, 0]
        lanes.append(Lane(words.capitalised(words.label(name)), name, values, _LANES[name], float(size)))
    draw_lanes(box, axis, lanes)
