"""A simulated cluster as dcgm-exporter would show it to Prometheus."""

import time
from collections import defaultdict

from synctop.stream import Batch, Describe, Kind, decode_column
from tests.sources.prometheus.stores import Samples

# What a stock dcgm-exporter gives, with factors from synctop's units.
STOCK = {
    "util_pct": ("DEV_GPU_UTIL", 1),
    "power_w": ("DEV_POWER_USAGE", 1),
    "sm_clock_mhz": ("DEV_SM_CLOCK", 1),
    "temp_c": ("DEV_GPU_TEMP", 1),
    "mem_used_mib": ("DEV_FB_USED", 1),
    "tensor_active_pct": ("PROF_PIPE_TENSOR_ACTIVE", 0.01),
}
ADVISED = STOCK | {
    "sm_active_pct": ("PROF_SM_ACTIVE", 0.01),
    "clock_reasons": ("DEV_CLOCKS_EVENT_REASONS", 1),
    "power_limit_w": ("DEV_ENFORCED_POWER_LIMIT", 1),
}


def hours_ago(hours):
    return int(time.time()) // 3600 * 3600 - hours * 3600


def as_exported(simulation, fields=ADVISED, samples=None, **target_labels):
    samples = Samples() if samples is None else samples
    entities, changes, batches = {}, defaultdict(list), []
    prefix = "".join(target_labels.values())
    for item in simulation:
        if isinstance(item, Describe):
            entities[item.id] = item.entity
            if "allocation" in item.attributes:
                changes[item.id].append((item.time_ms, (item.attributes["allocation"] or {}).get("job")))
        elif isinstance(item, Batch) and item.kind is Kind.GPU:
            batches.append(item)
    for batch in batches:
        columns = {name: decode_column(name, batch.columns[name]).tolist() for name in fields if name in batch.columns}
        for row, (id, time_ms) in enumerate(zip(batch.ids.tolist(), batch.times_ms.tolist(), strict=True)):
            node, _, index = entities[id]
            job = next((job for since_ms, job in reversed(changes[id]) if since_ms <= time_ms), None)
            labels = {"gpu": index, "UUID": f"GPU-{prefix}{node}-{index}", "Hostname": node, "instance": f"{node}:9400"}
            labels |= {"modelName": "NVIDIA H100 80GB HBM3", **({"hpc_job": job} if job else {}), **target_labels}
            for name, values in columns.items():
                if values[row] == values[row]:
                    samples.add(f"DCGM_FI_{fields[name][0]}", time_ms / 1000, values[row] * fields[name][1], **labels)
    return samples
