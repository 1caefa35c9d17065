"""The GPU models that can be simulated. Levels are typical of public reports, not a maker's specification."""

from typing import NamedTuple


class GpuModel(NamedTuple):
    name: str
    free_w: float  # no process
    held_w: float  # a process holds memory, and runs nothing
    spin_w: float  # waiting inside a collective
    compute_w: float  # dense training
    limit_w: float
    clock_mhz: int
    idle_clock_mhz: int
    memory_mib: int
    throttle_c: float
    pcie_gen: int
    nvlink: bool
    port_gbit_s: int
    tokens_per_s: float  # of one GPU that never waits


MODELS = {
    "h100": GpuModel("NVIDIA H100 80GB HBM3", 70, 118, 140, 660, 700, 1980, 345, 81559, 87, 5, True, 400, 9000),
    "h100-pcie": GpuModel("NVIDIA H100 PCIe", 48, 66, 74, 330, 350, 1755, 345, 81559, 87, 5, False, 200, 6000),
    "h200": GpuModel("NVIDIA H200", 76, 120, 145, 665, 700, 1980, 345, 143771, 87, 5, True, 400, 10000),
    "b200": GpuModel("NVIDIA B200", 140, 190, 235, 940, 1000, 1965, 120, 183359, 88, 5, True, 400, 19000),
    "a100": GpuModel("NVIDIA A100-SXM4-80GB", 54, 70, 84, 378, 400, 1410, 210, 81920, 85, 4, True, 200, 3800),
    "v100": GpuModel("Tesla V100-SXM2-32GB", 41, 57, 73, 280, 300, 1530, 135, 32768, 83, 3, True, 100, 1400),
    "l40s": GpuModel("NVIDIA L40S", 34, 80, 98, 328, 350, 2520, 210, 46068, 87, 4, False, 200, 3000),
    "t4": GpuModel("Tesla T4", 10, 27, 39, 67, 70, 1590, 300, 15360, 85, 3, False, 100, 450),
}
