import json
import ssl
import time
from datetime import UTC, datetime

import httpx
import pytest

from synctop.errors import UserError
from synctop.sources.options import HttpOptions, ReadOptions
from synctop.sources.prometheus import api, open_range, pages, parse_range
from synctop.stream import Entity
from synctop.times import rfc3339
from tests.rigs.keys import self_signed
from tests.sources.prometheus.stores import Samples, prometheus, victoria_metrics
from tests.sources.scrapes.serving import listens, serving
from tests.sources.watching import Seen, gpu
from tests.support import free_port

START = int(time.time()) // 60 * 60 - 6 * 3600
OUTAGE = range(1500, 1800)
LONG_START, LONG_S = START - 5 * 3600, 11_500
MIB = 2**20


def a_cluster():
    """Scraped every 15 s and refreshed every 30 s. gpu2 dies at 900 s, and gpu3 is taken away at 600 s."""
    samples = Samples()
    for second in (s for s in range(-600, 2400, 15) if s not in OUTAGE):
        for number, last in ((1, 9999), (2, 900), (3, 600)):
            at, instance = START + second + number * 1.25, f"10.1.0.{number}:9400"
            if number == 1 and second >= 1200:
                instance = "10.1.0.99:9400"
            if number < 3 or second < last:
                samples.add("up", at, int(second < last), instance=instance)
            for index in (0, 1) if second < last else ():
                labels = {"gpu": index, "UUID": f"GPU-{number}-{index}", "Hostname": f"gpu{number}"}
                labels |= {"instance": instance, "cluster": "a", "hpc_job": 7 if second < 300 else 8}
                samples.add("DCGM_FI_DEV_POWER_USAGE", at, 300.5 + second // 30, **labels)
                samples.add("DCGM_FI_DEV_XID_ERRORS", at, 79 * (number == 1 and index and second >= 450), **labels)
        for name in ("gpu1.example", "login1"):
            at, labels = START + second + 7, {"instance": f"10.0.0.{len(name)}:9100", "cluster": "a"}
            samples.add("node_uname_info", at, 1, nodename=name, release="6.1", **labels)
            for device in ("nvme0n1", "dm-0"):
                samples.add("node_disk_written_bytes_total", at, (second + 600) * MIB, device=device, **labels)
            for cpu in (0, 1):
                for mode, share in (("user", 0.25), ("idle", 0.75)):
                    samples.add("node_cpu_seconds_total", at, (second + 600) * share, cpu=cpu, mode=mode, **labels)
        samples.add("tokens_total", START + second, (second + 600) * 1000, node="gpu1")
    for second in range(LONG_S):
        samples.add("DCGM_FI_DEV_POWER_USAGE", LONG_START + second, 100.5 + second % 50, gpu=0, Hostname="quick")
    return samples


@pytest.fixture(scope="module", params=[prometheus, victoria_metrics])
def server(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("store"), a_cluster()) as server:
        yield f"prometheus+http://{server}"


def opened(target, start=START, end=START + 2400, notices=None, interval_s=None, **options):
    notice = pytest.fail if notices is None else notices.append
    return open_range([target], rfc3339(start), rfc3339(end), ReadOptions(interval_s), HttpOptions(**options), notice)


@pytest.fixture(scope="module")
def whole(server):
    return Seen(opened(server))


def test_samples_keep_their_own_times_and_none_is_a_repeat(whole):
    seconds = [s for s in range(-300, 2400, 30) if s not in OUTAGE]
    assert whole.samples[gpu("gpu1"), "power_w"] == [((START + s) * 1000 + 1250, 300.5 + s // 30) for s in seconds]
    assert (whole.begin.tick_ms, whole.host("gpu1")["interval_s"], whole.late) == (15_000, 30, 0)


def test_only_the_node_exporters_of_gpu_nodes_are_read(whole):
    assert whole.nodes == ["gpu1", "gpu2", "gpu3"]
    assert set(whole.values(Entity("gpu1"), "storage_write_mib_s")) == {1}
    assert set(whole.values(Entity("gpu1"), "cpu_pct")) == {25}


def test_jobs_and_xids_come_at_their_times_and_once(whole):
    assert whole.changes(gpu("gpu1"), "job") == ["7", "8"]
    [xid] = whole.events("xid")
    assert (xid.time_ms, whole.entities[xid.id], xid.data["code"]) == (START * 1000 + 451_250, gpu("gpu1", 1), 79)


def test_a_dead_node_is_told_from_one_that_moved_or_left_and_from_an_outage(whole):
    states = [whole.changes(Entity(node), "state") for node in whole.nodes]
    assert (states[0], states[1], states[2][-1]) == (["up"], ["up", "down"], "gone")
    [gap] = whole.events("gap")
    assert (gap.time_ms / 1000 - START, gap.data["until_ms"] / 1000 - START) == pytest.approx((1500, 1800), abs=15)


def test_small_pages_give_the_same_samples(server, whole, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_SAMPLES", 200)
    paged = Seen(opened(server))
    assert paged.samples == whole.samples
    assert paged.attributes == whole.attributes


def test_an_answer_that_is_too_large_is_asked_for_in_parts(server, whole, monkeypatch):
    monkeypatch.setattr(api, "MAX_ANSWER_BYTES", 20_000)
    assert Seen(opened(server)).samples == whole.samples


def test_a_range_of_over_11000_steps(server):
    query = 'max by (Hostname) ({__name__="DCGM_FI_DEV_POWER_USAGE"})'
    source = opened(server, LONG_START, LONG_START + LONG_S - 1, tokens_query=query)
    seen = Seen(source)
    assert len(seen.times(gpu("quick"), "power_w")) == len(seen.times(Entity("quick"), "tokens_per_s")) == LONG_S
    assert source.progress == 1


def test_select_narrows_to_a_node_or_a_job_and_keeps_their_hosts(server):
    seen = Seen(opened(server, end=START + 200, select='{Hostname=~"gpu[12]", hpc_job=7}'))
    assert seen.nodes == ["gpu1", "gpu2"]
    assert seen.values(Entity("gpu1"), "cpu_pct")
    with pytest.raises(UserError, match=r"no samples .* that match --select"):
        opened(server, select=r'cluster="a\"} or {cluster=\"a"')
    with pytest.raises(UserError, match=r"HTTP 4.*regexp"):
        opened(server, select='cluster=~"("')


def test_tokens_come_from_a_query(server):
    seen = Seen(opened(server, end=START + 200, tokens_query="rate(tokens_total[1m])"))
    assert set(seen.values(Entity("gpu1"), "tokens_per_s")) == {1000}
    with pytest.raises(UserError, match="must keep a label"):
        opened(server, tokens_query="sum(tokens_total)")
    with pytest.raises(UserError, match=r"--tokens-query.*HTTP 4"):
        opened(server, tokens_query="rate(")
    notices = []
    stray = 'label_replace(tokens_total, "node", "elsewhere", "node", ".*")'
    list(opened(server, end=START + 200, notices=notices, tokens_query=stray))
    assert ["name none of the nodes" in notice for notice in notices] == [True]


def test_a_range_can_be_stopped_and_its_tick_chosen(server):
    source = opened(server, interval_s=60)
    items = iter(source)
    assert next(items).tick_ms == 60_000
    source.stop()
    assert Seen(items).samples == {}


def test_an_empty_range_and_a_wrong_path_are_explained(server):
    with pytest.raises(UserError, match=f"no samples .* from {rfc3339(START + 6700)}"):
        opened(server, START + 7000, START + 8000)
    with pytest.raises(UserError, match="HTTP 40"):
        opened(f"{server}/nowhere")


def test_a_password_a_private_ca_and_a_low_limit_of_samples(tmp_path):
    certificate = self_signed(tmp_path / "server.crt")
    web = {
        "tls_server_config": {"cert_file": str(certificate), "key_file": str(certificate.with_suffix(".key"))},
        "basic_auth_users": {"user1": "$2b$04$NINVMh/XRfwQco3JIZ0czeOrlDegfAiLqBRUwzgoqcxlWeNN7mXBq"},  # "secret"
    }
    (tmp_path / "web.yml").write_text(json.dumps(web))

    def ready(server):
        options = {"auth": ("user1", "secret"), "verify": ssl.create_default_context(cafile=certificate)}
        port = int(server.partition(":")[2])
        return listens(port) and httpx.get(f"https://{server}/-/ready", trust_env=False, **options).is_success

    flags = [f"--web.config.file={tmp_path / 'web.yml'}", "--query.max-samples=300"]
    with prometheus(tmp_path, a_cluster(), flags=flags, ready=ready) as server:
        seen = Seen(opened(f"prometheus+https://user1:secret@{server}", end=START + 599, ca_file=certificate))
        with pytest.raises(UserError, match=f"^prometheus.https://{server}: HTTP 401"):
            opened(f"prometheus+https://user1:wrong@{server}", ca_file=certificate)
        with pytest.raises(UserError, match="not trusted"):
            opened(f"prometheus+https://user1:secret@{server}")
    assert len(seen.values(gpu("gpu1"), "power_w")) == 30
    assert "secret" not in repr(seen.items)


@pytest.mark.parametrize(
    "body",
    ["<html>", "[" * 100_000, '{"status":"success","data":7}', '{"status":"success","data":[{"a":1}]}'],
    ids=["html", "nested", "number", "label"],
)
def test_an_answer_of_another_form_is_refused(body):
    with serving(lambda _: body) as server, pytest.raises(UserError, match="Prometheus's"):
        opened(f"prometheus+http://{server}")


def test_a_server_that_is_not_there():
    with pytest.raises(UserError, match="connection refused"):
        opened(f"prometheus+http://127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        (None, None, "add --from"),
        ("2h", None, "no start to count from"),
        ("14:00", "30m", "no start to count from"),
        ("2999-01-01T00:00:00Z", None, "in the future"),
        ("2020-01-02T00:00:00Z", "2020-01-01T00:00:00Z", "not after"),
        ("2020-01-01T00:00:00Z", None, "limit is 31 days"),
    ],
)
def test_a_range_that_cannot_be_read_is_refused(start, end, cause):
    with pytest.raises(UserError, match=cause):
        parse_range(start, end)


@pytest.mark.parametrize("minutes_ago", [30, 12 * 60, 23 * 60 + 30])
def test_a_clock_time_is_the_last_one(minutes_ago):
    start = int(time.time()) - minutes_ago * 60
    clocks = [datetime.fromtimestamp(moment, UTC).strftime("%H:%M:%S") for moment in (start, start + 600)]
    assert parse_range(*clocks, UTC) == (start, start + 600)
