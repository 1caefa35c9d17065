import time
from urllib.parse import parse_qs

import pytest

from synctop.errors import UserError
from synctop.sources.live import now_ms
from synctop.sources.options import HttpOptions, LiveOptions
from synctop.sources.prometheus import feed, pages
from synctop.stream import Entity
from tests.sources.prometheus.stores import Samples, prometheus, victoria_metrics
from tests.sources.scrapes.serving import dcgm, node_exporter, serving
from tests.sources.watching import gpu, watching
from tests.support import get, wait_for

GPU = gpu("gpu1")


def scraped_thrice(server):
    query = {"query": "count_over_time(node_time_seconds[1m]) > 2", "nocache": 1}
    return get(f"http://{server}/api/v1/query", **query).json()["data"]["result"]


@pytest.mark.parametrize("store", [prometheus, victoria_metrics])
def test_a_server_that_scrapes_is_followed(store, tmp_path):
    with (
        serving(lambda _: dcgm(DEV_POWER_USAGE=300 + time.time() % 100)) as gpus,
        node_exporter() as host,
        store(tmp_path, scraping=[gpus, host]) as server,
    ):
        wait_for(lambda: scraped_thrice(server))
        with watching(f"prometheus+http://{server}") as watch:
            began_ms = now_ms()
            watch.until(lambda seen: seen.sealed_ms > began_ms and seen.values(Entity("gpu1"), "cpu_pct"))
            watch.until(lambda seen: len(seen.times(GPU, "power_w")) > 2)  # each target is scraped at its own offset
    assert (watch.nodes, watch.begin.tick_ms, watch.host("gpu1")["state"]) == (["gpu1"], 1000, "up")
    times = watch.times(GPU, "power_w")
    assert len(times) == len(set(times)) > 2


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """An hour of the past, and the minutes to come, which the server gives out as their time arrives."""
    samples, now_s = Samples(), int(time.time())
    for second in range(-3600, 300):
        samples.add("DCGM_FI_DEV_POWER_USAGE", now_s + second, 300.5 + second % 99, gpu=0, Hostname="gpu1", pace="1s")
        if second % 15 == 0:
            samples.add("DCGM_FI_DEV_POWER_USAGE", now_s + second, 300.5 + second % 99, gpu=0, Hostname="gpu2")
    with prometheus(tmp_path_factory.mktemp("store"), samples) as server:
        yield server


def test_history_comes_first_and_seals_wait_for_it(stored, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_SAMPLES", 20)
    options = {"live": LiveOptions(history_s=1800), "http": HttpOptions(select="Hostname=gpu2")}
    began_ms = now_ms()
    with watching(f"prometheus+http://{stored}", **options) as watch:
        watch.until(lambda seen: seen.sealed_ms > began_ms - 20_000)
    assert (watch.begin.tick_ms, watch.late) == (15_000, 0)
    assert len(watch.times(gpu("gpu2"), "power_w")) in (119, 120, 121)


def test_beside_a_quicker_source_the_tick_is_that_ones(stored):
    with (
        serving(lambda _: dcgm(host="gpu3", DEV_GPU_UTIL=1)) as other,
        watching(f"prometheus+http://{stored}", f"http://{other}", http=HttpOptions(select="Hostname=gpu2")) as watch,
    ):
        watch.until(lambda seen: seen.nodes == ["gpu2", "gpu3"])
    assert (watch.begin.tick_ms, watch.host("gpu2")["interval_s"], watch.late) == (1000, 15, 0)


class Gateway:
    """Stands before a server: it asks for a token, and can fail or hide the newest samples."""

    def __init__(self, server):
        self.server, self.failing, self.hidden_s = server, False, 0

    def __call__(self, request):
        if self.failing or request.headers["Authorization"] != "Bearer secret":
            return 502 if self.failing else 401, {}, "<html>"
        form = {name: values[0] for name, values in parse_qs(request.body.decode()).items()}
        if "time" in form:
            form["time"] = f"{min(float(form['time']), time.time() - self.hidden_s):.3f}"
        return get(f"http://{self.server}{request.path}", **form).text


@pytest.fixture
def gated(stored, tmp_path):
    (tmp_path / "token").write_text("secret")
    gateway, http = Gateway(stored), HttpOptions(select="pace=1s", bearer_token_file=tmp_path / "token")
    with serving(gateway) as server, watching(f"prometheus+http://{server}", http=http) as watch:
        yield gateway, watch.until(lambda seen: seen.samples)


def test_an_outage_of_the_server_is_each_nodes_reason_and_time_goes_on(gated, monkeypatch):
    monkeypatch.setattr(feed, "_OUTAGE_MS", 0)
    gateway, watch = gated
    gateway.failing = True
    failed_ms = now_ms()
    watch.until(lambda seen: seen.sealed_ms > failed_ms - 1000)
    assert watch.host("gpu1")["reason"].endswith("HTTP 502 Bad Gateway")
    gateway.failing = False
    watch.until(lambda seen: seen.host("gpu1")["state"] == "up")
    assert len(watch.events("gap")) == 1


def test_samples_that_begin_to_come_late_are_kept_and_then_waited_for(gated):
    gateway, watch = gated
    gateway.hidden_s = 4.5
    watch.until(lambda seen: seen.late)
    watch.until(lambda seen: seen.times(GPU, "power_w")[-1] > seen.sealed_ms - 1000)
    times = watch.times(GPU, "power_w")
    assert times == list(range(times[0], times[-1] + 1, 1000))


def test_what_cannot_be_watched_is_refused_at_once(stored):
    for target, options, cause in [
        (stored, {"http": HttpOptions(select="cluster=none")}, "no samples"),
        (stored, {"live": LiveOptions(history_s=1e7)}, "at most 7d"),
        ("127.0.0.[1-2]:9090", {}, "several servers"),
    ]:
        with pytest.raises(UserError, match=cause), watching(f"prometheus+http://{target}", **options):
            pass
