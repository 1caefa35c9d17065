import csv
import gzip
import json
from collections import defaultdict
from datetime import datetime

import numpy as np
import pytest

from synctop.recording import RecordingWriter
from synctop.sources.files import open_files
from synctop.sources.files.table import write_table
from synctop.sources.options import ReadOptions
from tests.sources.files.reading import Read
from tests.support import shared

UNNAMED_COLUMNS = "timestamp,utilization.gpu,utilization.memory,memory.used,memory.total,temperature.gpu,power.draw"


def imported(path, recording):
    with RecordingWriter(recording) as writer:
        for item in open_files([path], ReadOptions(), print):
            writer.write(item)
    return recording


def cells_of(path):
    """Read with none of synctop's code."""
    rows = defaultdict(dict)
    with gzip.open(path, "rt") as file:
        for row in csv.DictReader(file):
            time = row.pop("time")
            key = (datetime.fromisoformat(time).timestamp() if "T" in time else float(time), row["node"], row["gpu"])
            rows[key] |= {name: text if text[0].isalpha() else float(text) for name, text in row.items() if text}
    return rows


@pytest.mark.parametrize("folder", ["logs", "training"])
def test_gpu_counts_and_means(folder):
    index = json.loads(shared("real/index.json").read_text())
    paths = sorted(shared(f"real/{folder}").iterdir())
    assert paths
    for path in paths:
        facts = index[f"{folder}/{path.name}"]
        read = Read(path, columns=tuple(UNNAMED_COLUMNS.split(",")) if "no-header" in path.name else None)
        assert len(read.gpus) == facts["gpus"], path
        assert read.mean("util_pct") == pytest.approx(facts["util_mean_pct"], rel=0.001), path
        if "power_mean_w" in facts:
            assert read.mean("power_w") == pytest.approx(facts["power_mean_w"], rel=0.001), path


def test_rank_0_stays_gpu_0_after_the_driver_drops_rows():
    """Near its end this log has sweeps of five rows and of one. After the job, only GPU 0 holds over 100 MiB."""
    read = Read(shared("real/training/h100x8-checkpoint-every-10.csv.gz"))
    ends = [np.array(read.series("mem_used_mib", str(gpu))[-40:]) for gpu in range(8)]
    assert [set((end > 100).tolist()) for end in ends] == [{True}] + [{False}] * 7


@pytest.mark.parametrize("name", ["cases/13-fell-off-bus", "cases/12-restart-loop", "real/training/h100x16-pipeline"])
def test_table_to_recording_to_table_keeps_every_cell(tmp_path, name):
    table = shared(f"{name}.csv.gz")
    recording = imported(table, tmp_path / "run.synctop")
    write_table(open_files([recording], ReadOptions(), print), tmp_path / "again.csv.gz", packed=True)
    assert cells_of(tmp_path / "again.csv.gz") == cells_of(table)


def test_imported_cases_take_half_the_bytes_at_most(tmp_path):
    tables = list(shared("cases").glob("*.csv.gz"))
    recorded = sum(imported(table, tmp_path / "case.synctop").stat().st_size for table in tables)
    assert 0 < recorded <= sum(table.stat().st_size for table in tables) / 2
