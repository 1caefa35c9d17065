"""Each kind of log, in its clean form."""

import os

import pytest

from synctop.errors import UserError
from synctop.stream import Kind
from tests.sources.files.reading import T0, Read, saved, smi_log, smi_time

TABLE = """\
time,node,gpu,job,user,model,rack,util_pct,power_w,xid,cpu_pct,fabric_errors
2026-09-21T14:13:20Z,a,,,,,r1,,,,12.5,0
2026-09-21T14:13:20Z,a,0,7,user1,H100,,100,612.3,,,
2026-09-21T14:13:22Z,a,0,7,user1,H100,,,600,,,
2026-09-21T14:13:24Z,a,0,,,H100,,0,70,79,,
2026-09-21T14:13:26Z,a,0,8,user2,,,,,48,,
"""
DMON = """\
#Date       Time        gpu    pwr  gtemp  mtemp     sm    mem   pclk  pviol  tviol     fb  rxpci
#YYYYMMDD   HH:MM:SS    Idx      W      C      C      %      %    MHz      %   bool     MB   MB/s
 20260921   14:13:20      0    630     53      -    100      8   1980     40      1  70000     12
 20260921   14:13:20      1     70     30      -      0      0    345      0      0      0      0
"""
DCGMI = """\
#Entity   GRACT   SMACT   POWER                FBUSD        DVCCTR               PCITX     XIDER
ID                        W
GPU 1     0.960   0.500   121.483              100          64                   2097152   0
GPU 0     N/A     0.000   140737488355328.000  2147483634   9223372036854775794  0         13
GPU-I 7   0.100   0.100   N/A                  5            0                    0         0
GPU 1     1.000   0.250   300.000              200          0                    0         79
GPU 0     0.000   0.000   80.000               0            1                    0         13
"""


def test_the_table_gives_samples_attributes_and_xids(tmp_path):
    read = Read(saved(tmp_path, TABLE))
    assert (read.begin.tick_ms, read.notices) == (2000, [])
    assert read.samples == {
        ("a", "", T0): {"cpu_pct": 12.5, "fabric_errors": 0},
        ("a", "0", T0): {"util_pct": 100, "power_w": 612.3},
        ("a", "0", T0 + 2000): {"power_w": 600},
        ("a", "0", T0 + 4000): {"util_pct": 0, "power_w": 70},
    }
    assert read.changes == [
        (T0, "a", "", {"rack": "r1"}),
        (T0, "a", "0", {"job": "7", "user": "user1", "model": "H100"}),
        (T0 + 4000, "a", "0", {"job": None, "user": None}),
        (T0 + 6000, "a", "0", {"job": "8", "user": "user2"}),
    ]
    assert [(event.time_ms - T0, event.id, event.data["code"]) for event in read.events] == [
        (4000, 1, 79),
        (6000, 1, 48),
    ]


@pytest.mark.parametrize(("metric", "name"), [("power_w", "0"), ("cpu_pct", "")])
def test_a_time_and_one_reading_are_enough(tmp_path, metric, name):
    read = Read(saved(tmp_path, f"time,{metric}\n1790000000,50\n1790000001,60\n", "box.csv"))
    assert read.samples == {("box", name, T0): {metric: 50}, ("box", name, T0 + 1000): {metric: 60}}


def test_host_readings_on_every_gpu_row_count_once(tmp_path):
    read = Read(saved(tmp_path, "time,gpu,util_pct,fabric_errors\n1790000000,0,1,5\n1790000000,1,2,5\n"))
    assert [len(batch.ids) for batch in read.batches if batch.kind is Kind.HOST] == [1]
    assert read.series("fabric_errors", "") == [5]


def test_gpu_readings_on_a_host_row_are_not_given_to_a_gpu(tmp_path):
    read = Read(saved(tmp_path, "time,gpu,util_pct\n1790000000,0,1\n1790000001,,2\n"))
    assert read.series("util_pct") == [1]
    assert "readings of 1 row naming neither" in read.said


def test_nvidia_smi_fields(tmp_path):
    text = (
        "timestamp, index, power.limit [W], enforced.power.limit [W], memory.used [MiB], fan.speed [%], pstate,"
        " clocks_throttle_reasons.active, clocks_throttle_reasons.hw_slowdown, pcie.link.gen.max, driver_version\n"
        "2026/09/21 14:13:20.000, 0, 700.00 W, 500.00 W, 12 MiB, [N/A], P0, 0x0000000000000004, Active, 5, 590.48\n"
        "2026/09/21 14:13:21.000, 0, 700.00 W, [N/A], 1 GiB, [Not Supported], P0, [N/A], Not Active, 5, 590.48\n"
    )
    read = Read(saved(tmp_path, text))
    assert list(read.samples.values()) == [
        {"power_limit_w": 500, "mem_used_mib": 12, "clock_reasons": 12},
        {"power_limit_w": 700, "mem_used_mib": 1024, "clock_reasons": 0},
    ]
    assert [change[3] for change in read.changes] == [{"driver": "590.48"}, {"pcie_gen_max": 5}]
    assert read.notices == [f"{tmp_path}/n1.csv: columns not used: 'pstate'"]


def test_a_lost_gpu_is_marked_until_it_answers(tmp_path):
    rows = ["5", "[GPU is lost]", "[GPU is lost]", "7"]
    text = "timestamp, index, utilization.gpu [%]\n" + "".join(
        f"{1790000000 + n}, 0, {row}\n" for n, row in enumerate(rows)
    )
    read = Read(saved(tmp_path, text))
    assert read.changes == [(T0 + 1000, "n1", "0", {"fault": "lost"}), (T0 + 3000, "n1", "0", {"fault": None})]
    assert read.series("util_pct") == [5, 7]


def test_dmon(tmp_path):
    assert Read(saved(tmp_path, DMON)).samples["n1", "0", T0] == {
        "power_w": 630,
        "temp_c": 53,
        "util_pct": 100,
        "mem_util_pct": 8,
        "sm_clock_mhz": 1980,
        "clock_reasons": 0x24,
        "mem_used_mib": 70000,
        "pcie_rx_mib_s": 12,
    }


@pytest.mark.parametrize("delimiter", [", ", "\t"])
def test_dmon_with_delimiters(tmp_path, delimiter):
    text = "".join(delimiter.join(line.split()) + "\n" for line in DMON.splitlines())
    read = Read(saved(tmp_path, text))
    assert (read.samples, read.notices) == (Read(saved(tmp_path, DMON)).samples, [])


def test_dcgmi_scales_ratios_and_leaves_blank_markers_missing(tmp_path):
    read = Read(saved(tmp_path, DCGMI), interval_s=5)
    first, second = read.times()
    assert (second - first, read.begin.tick_ms, read.gpus) == (5000, 5000, ["n1:0", "n1:1"])
    assert read.samples["n1", "1", first] == {
        "util_pct": 96,
        "sm_active_pct": 50,
        "power_w": 121.5,
        "mem_used_mib": 100,
        "clock_reasons": 64,
        "pcie_tx_mib_s": 2,
    }
    assert read.samples["n1", "0", first] == {"sm_active_pct": 0, "pcie_tx_mib_s": 0}
    assert [(event.time_ms, event.data) for event in read.events] == [
        (first, {"code": 13, "count": 1, "past": True}),
        (second, {"code": 79, "count": 1}),
    ]
    assert "skipped 1 row whose GPU" in read.said
    assert "impossible" not in read.said


def test_a_time_put_before_every_line(tmp_path):
    lines = ["#Entity POWER", "ID W", "GPU 0 70", "GPU 0 80"]
    read = Read(saved(tmp_path, "".join(f"2026-09-21 14:13:2{n} {line}\n" for n, line in enumerate(lines))))
    assert read.samples == {("n1", "0", T0 + 2000): {"power_w": 70}, ("n1", "0", T0 + 3000): {"power_w": 80}}


def test_a_log_with_no_times_ends_when_it_was_written(tmp_path):
    path = saved(tmp_path, "# gpu sm\n" + "0 1\n1 2\n" * 60 + "1 3\n0 4\n1 5\n")
    os.utime(path, (0, T0 / 1000 + 101))
    read = Read(path)
    assert (read.times()[0], read.times()[-1]) == (T0 + 40_000, T0 + 101_000)
    assert [read.samples["n1", gpu, T0 + 101_000]["util_pct"] for gpu in "01"] == [4, 5]
    assert "no times" in read.said
    assert "--interval" in read.said


def test_no_header_needs_columns(tmp_path):
    clean = Read(saved(tmp_path, smi_log())).samples
    path = saved(tmp_path, "starting\n" + smi_log().partition("\n")[2])
    with pytest.raises(UserError, match=r"n1.csv: .*line 1 is 'starting'.*--columns"):
        Read(path)
    with pytest.raises(UserError, match="no line has the 2 cells"):
        Read(path, columns=("timestamp", "power.draw"))
    assert Read(path, columns=("timestamp", "index", "name", "utilization.gpu", "power.draw")).samples == clean


def test_columns_beats_a_header_that_is_half_understood(tmp_path):
    path = saved(tmp_path, "time,gpu,power,x\n1790000000,55,70,1\n")
    read = Read(path, columns=("time", "util_pct", "power_w", "-"))
    assert read.samples == {("n1", "0", T0): {"util_pct": 55, "power_w": 70}}


def test_lists_of_processes_are_not_taken_for_gpus(tmp_path):
    with pytest.raises(UserError, match="lists processes"):
        Read(saved(tmp_path, "# gpu pid type sm mem command\n 0 4242 C 90 10 python\n"))
    sample = "timestamp, index, memory.used [MiB]\n{0}, 0, 900 MiB\ntimestamp, pid, used_memory [MiB]\n{0}, 77, 5 MiB\n"
    read = Read(saved(tmp_path, sample.format(smi_time(T0)) + sample.format(smi_time(T0 + 1000))))
    assert (read.gpus, read.series("mem_used_mib")) == (["n1:0"], [900, 900])


@pytest.mark.parametrize(
    ("period_ms", "tick_ms"),
    [(100, 1000), (1060, 1000), (1500, 1500), (1997, 2000), (30_700, 30_000), (61_000, 60_000)],
)
def test_the_tick_is_the_period_that_was_meant(tmp_path, period_ms, tick_ms):
    rows = "".join(f"{(T0 + n * period_ms + n % 3) / 1000},5\n" for n in range(40) if n != 9)
    assert Read(saved(tmp_path, "time,cpu_pct\n" + rows)).begin.tick_ms == tick_ms


def test_a_slower_node_says_so_and_a_pause_of_all_is_a_gap(tmp_path):
    fast = saved(tmp_path, smi_log([*range(30), *range(9000, 9030)]), "fast.csv")
    read = Read(fast, saved(tmp_path, smi_log(range(0, 30, 5)), "slow.csv"))
    assert read.begin.tick_ms == 1000
    assert [change[1:] for change in read.changes if not change[2]] == [("slow", "", {"interval_s": 5})]
    assert [(event.name, event.data["until_ms"]) for event in read.events] == [("gap", T0 + 9_000_000)]
