import os
import platform
import time

import pytest

from synctop.errors import UserError
from synctop.sources import exporters
from synctop.sources.options import HttpOptions, LiveOptions
from synctop.sources.targets import open_targets
from synctop.stream import Entity
from tests.sources.scrapes.serving import dcgm, line, node_exporter, serving
from tests.sources.watching import gpu, watching

QUICK = LiveOptions(interval_s=0.2)


def busy(host):
    return dcgm(host=host, DEV_GPU_UTIL=99, DEV_POWER_USAGE=300 + time.time() % 100)


def test_a_real_node_exporter_merges_with_the_gpus_at_its_address():
    with (
        node_exporter() as host,
        serving(lambda request: busy("gpu1") if request.path == "/metrics" else "") as gpus,
        watching(f"http://{host}/metrics", f"http://{gpus}", live=QUICK) as watch,
    ):
        watch.until(lambda seen: seen.values(Entity("gpu1"), "cpu_pct"))
    assert watch.nodes == ["gpu1"]
    assert watch.latest(gpu("gpu1"))["util_pct"] == 99
    assert watch.host("gpu1")["kernel"] == platform.release()
    assert watch.host("gpu1")["collectors"] == {"dcgm-exporter": ["ok", ""], "node_exporter": ["ok", ""]}
    memory_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**20
    assert watch.latest(Entity("gpu1"))["host_mem_total_mib"] == pytest.approx(memory_mib, rel=0.01)


def test_nodes_behind_tunnels_or_on_one_page_go_by_their_labels():
    with (
        serving(lambda _: busy("gpu1") + busy("gpu2")) as first,
        serving(lambda _: busy("gpu3")) as second,
        watching(f"http://{first}", f"http://{second}") as watch,
    ):
        watch.until(lambda seen: len(seen.nodes) == 3)
    assert watch.nodes == ["gpu1", "gpu2", "gpu3"]


def test_a_node_that_was_typed_by_name_keeps_it(monkeypatch):
    monkeypatch.setattr(exporters, "is_address", lambda _: False)
    with serving(lambda _: busy("some-pod")) as server, watching(f"http://{server}") as watch:
        watch.until(lambda seen: seen.samples)
    assert watch.changes(Entity("127.0.0.1"), "state") == ["connecting", "up"]


def test_an_exporter_that_fails_gives_a_reason_with_no_secret_and_comes_back(monkeypatch):
    monkeypatch.setattr(exporters, "_RETRY_S", 0)
    answers = [(401, {}, "secret")]
    with (
        serving(lambda _: answers[-1] or busy("gpu1")) as server,
        watching(f"http://user1:secret@{server}/metrics?key=secret", live=QUICK) as watch,
    ):
        watch.until(lambda seen: "HTTP 401" in seen.host("127.0.0.1").get("reason", ""))
        answers.append(None)
        watch.until(lambda seen: seen.host("gpu1").get("state") == "up")
        answers.append("<html>")
        watch.until(lambda seen: seen.host("gpu1")["state"] == "down")
    assert watch.host("127.0.0.1") == {"state": "gone"}
    assert watch.host("gpu1")["reason"].startswith(f"{server}: the page has no readings")
    assert "secret" not in repr(watch.items)


def test_host_readings_go_on_when_the_gpu_exporter_fails():
    failing = []
    with (
        serving(lambda _: (500, {}, "") if failing else busy("gpu1")) as gpus,
        serving(lambda _: line("node_pressure_io_waiting_seconds_total", time.monotonic() / 9)) as host,
        watching(f"http://{gpus}", f"http://{host}", live=QUICK) as watch,
    ):
        watch.until(lambda seen: seen.samples)
        failing.append(True)
        watch.until(lambda seen: seen.host("gpu1")["collectors"]["dcgm-exporter"][0] == "failed")
        before = len(watch.values(Entity("gpu1"), "psi_io_pct"))
        watch.until(lambda seen: len(seen.values(Entity("gpu1"), "psi_io_pct")) > before)
    assert watch.host("gpu1")["state"] == "up"


@pytest.mark.parametrize(
    ("live", "http", "option"),
    [
        (LiveOptions(), HttpOptions(select="a=b"), "--select"),
        (LiveOptions(), HttpOptions(job_label="a b"), "--job-label"),
        (LiveOptions(history_s=60), HttpOptions(), "--history"),
        (LiveOptions(srun=True), HttpOptions(), "--srun"),
    ],
)
def test_an_option_that_could_do_nothing_is_refused(live, http, option):
    with pytest.raises(UserError, match=option):
        open_targets(["http://127.0.0.1:9400"], live, http)


def test_many_exporters_are_scraped_less_often_and_say_so(monkeypatch):
    monkeypatch.setattr(exporters, "_SCRAPES_A_SECOND", 1)
    with (
        serving(lambda request: busy(request.path[1:])) as server,
        watching(*(f"http://{server}/{n}" for n in "ab")) as watch,
    ):
        watch.until(lambda seen: seen.samples)
    assert [watch.changes(Entity(node), "interval_s") for node in "ab"] == [[2], [2]]
