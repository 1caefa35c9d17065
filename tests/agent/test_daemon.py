"""The daemon as it is run, with real consoles and with clients that misbehave. All of it stays on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from itertools import pairwise

import msgpack
import pytest

from synctop.sources.agents import link
from synctop.sources.options import HttpOptions, LiveOptions
from synctop.stream import Entity
from synctop_agent import wire
from synctop_agent.daemon import access, main, server
from tests.rigs.driver import Driver
from tests.rigs.keys import self_signed
from tests.rigs.nodes import daemon
from tests.rigs.relay import relay
from tests.sources.watching import gpu, watching
from tests.support import program, synctop

NODE = "127.0.0.1"
HOST = Entity(NODE)
TOKEN = "a-token-for-tests-only"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("own", "other"):
        self_signed(folder / f"{name}.pem", [NODE])
    (folder / "token").write_text(TOKEN + "\r\n")
    (folder / "wrong").write_text(TOKEN[:-1] + "x")
    return folder


@pytest.fixture(scope="module")
def guarded(keys):
    """The one-file daemon on Python 3.6, with TLS, a token and GPUs."""
    assert synctop("agent", "-o", keys / "agent.pyz").returncode == 0
    words = ["--interval", "200ms", "--tls-cert", keys / "own.pem", "--tls-key", keys / "own.key"]
    environment = Driver(keys, 2).environment | {"SYNCTOP_TOKEN": TOKEN}
    with daemon(*words, environment=environment, command=(program("python3.6"), "-IS", keys / "agent.pyz")) as process:
        yield process


def console(target, keys, token="token", ca="own.pem"):
    return watching(
        target, live=LiveOptions(agent_token_file=token and keys / token), http=HttpOptions(ca_file=keys / ca)
    )


def more_samples(watch, count=3):
    wanted = len(watch.values(HOST, "cpu_pct")) + count
    return watch.until(lambda seen: len(seen.values(HOST, "cpu_pct")) >= wanted)


def answer(port, request):
    with socket.create_connection((NODE, port), timeout=30) as client, suppress(ConnectionError):
        client.sendall(request)
        with client.makefile("rb") as reply:
            return reply.read()
    return b""


@pytest.mark.parametrize(
    ("scheme", "options", "reason"),
    [
        ("tls", {"token": "wrong"}, "the token is wrong"),
        ("tls", {"token": None}, "it needs a token"),
        ("tls", {"ca": "other.pem"}, "certificate is not trusted"),
        ("tcp", {}, "write tls://"),
    ],
)
def test_a_console_that_may_not_read_gets_a_reason_and_no_data(guarded, keys, scheme, options, reason):
    with console(f"{scheme}://{NODE}:{guarded.port}", keys, **options) as watch:
        watch.until(lambda seen: seen.host(NODE)["state"] != "connecting")
    assert reason in watch.host(NODE)["reason"]
    assert not watch.samples and watch.host(NODE).keys() == {"state", "reason"}


def test_a_flood_of_idle_connections_and_junk_disturbs_no_console_old_or_new(guarded, keys):
    with console(guarded.target, keys) as early, ExitStack() as stack:
        more_samples(early)
        flood = [stack.enter_context(socket.create_connection((NODE, guarded.port), 30)) for _ in range(400)]
        assert wire.PREAMBLE not in answer(guarded.port, b"x" * 2_000_000)
        assert flood[0].recv(1) == b""
        assert len(os.listdir(f"/proc/{guarded.pid}/fd")) < server.MOST_STRANGERS + 20
        with console(guarded.target, keys) as late:
            more_samples(late)
        more_samples(early)
    assert early.changes(HOST, "state") == late.changes(HOST, "state") == ["connecting", "up"]
    assert late.latest(gpu(NODE, 1))["temp_c"] == 60 and late.host(NODE)["python"].startswith("3.6.")


def test_a_client_can_ask_for_nothing_but_samples(keys):
    with daemon("--token-file", keys / "token", "--interval", "200ms") as process:
        for request in (b"GET / HTTP/1.1\r\n\r\n", b"{" * 2_000_000, b"{nope\n", b'{"a":' + b"[" * 1000 + b"\n"):
            assert answer(process.port, request) == b""
        for token in (b"5", b'"\\ud800"', b'""'):
            assert b"refused" in answer(process.port, b'{"token":%s,"run":[],"after":{}}\n' % token)
        with socket.create_connection((NODE, process.port), 30) as client, client.makefile("rb") as reply:
            client.sendall(b'{"token":"%s"}\n' % TOKEN.encode())
            assert reply.read(len(wire.PREAMBLE)) == wire.PREAMBLE
            client.sendall(b"{}\n")
            reply.read()
        with console(process.target, keys) as watch:
            assert more_samples(watch).host(NODE)["state"] == "up"
        with console(f"tls://{NODE}:{process.port}", keys) as watch:
            assert "write tcp://" in watch.until(lambda seen: "reason" in seen.host(NODE)).host(NODE)["reason"]


def test_a_console_that_reads_nothing_is_dropped_and_stalls_no_other(tmp_path):
    small = "from synctop_agent.daemon import main, server as s; s.MOST_UNSENT_BYTES = 12000; s._SEND_BYTES = 1024"
    environment = Driver(tmp_path, 16).environment
    with (
        daemon(
            "--interval", "0.1", environment=environment, command=(sys.executable, "-c", f"{small}; main.main()")
        ) as process,
        closing(socket.socket()) as slow,
        watching(process.target) as watch,
    ):

        def sockets():
            with suppress(OSError):
                return sum("socket" in os.readlink(entry) for entry in os.scandir(f"/proc/{process.pid}/fd"))

        more_samples(watch)
        slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        slow.connect((NODE, process.port))
        slow.sendall(b"{}\n")
        assert slow.recv(1)
        watch.until(lambda _: sockets() == 2)
        assert more_samples(watch).changes(HOST, "state") == ["connecting", "up"]


def test_a_console_that_reconnects_misses_no_sample_and_gets_none_twice(monkeypatch):
    monkeypatch.setattr(link, "RETRY_S", (1.5, 1.5))
    with (
        daemon("--interval", "200ms") as process,
        relay(process.port) as cable,
        watching(process.target) as steady,
        watching(f"tcp://{NODE}:{cable.port}") as cut,
    ):
        more_samples(steady)
        more_samples(cut)
        cable.cut_after(10)
        cut.until(lambda seen: seen.changes(HOST, "state")[2:] == ["down", "up"])
        more_samples(steady)
    times = cut.times(HOST, "cpu_pct")
    assert all(earlier < later for earlier, later in pairwise(times))
    # Each console sets the node's clock for itself, so it is the readings that are compared.
    shared = cut.values(HOST, "cpu_pct")[:-1]
    assert str(shared)[1:-1] in str(steady.values(HOST, "cpu_pct"))


def test_an_oversized_frame_costs_one_connection_which_is_then_retried(monkeypatch):
    monkeypatch.setattr(link, "RETRY_S", (0.05, 0.05))
    with daemon("--interval", "200ms") as process, relay(process.port) as cable:
        cable.answer_next_with(wire.PREAMBLE + b"\x7f\xff\xff\xff")
        with watching(f"tcp://{NODE}:{cable.port}") as watch:
            more_samples(watch)
    assert "over the limit of 1 MiB" in watch.changes(HOST, "reason")[0]


def test_it_reads_under_its_root_with_a_tokens_file_and_ends_on_sigterm(tmp_path):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/meminfo").write_text("MemTotal: 4096 kB\nMemAvailable: 1024 kB\n")
    (tmp_path / "tokens").write_text("tokens_total 5\n")
    with (
        daemon("--root", tmp_path, "--tokens-file", tmp_path / "tokens", "--interval", "0.2") as process,
        watching(process.target) as watch,
    ):
        watch.until(lambda seen: seen.values(HOST, "tokens_per_s"))
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
        watch.until(lambda seen: "is the agent running" in seen.host(NODE).get("reason", ""))
    assert watch.latest(HOST) == {"host_mem_total_mib": 4, "host_mem_used_mib": 3, "tokens_per_s": 0}


@pytest.mark.parametrize(
    ("words", "allowed"),
    [("", False), ("token", False), ("tls", False), ("tls token", True), ("insecure", True)],
)
def test_other_addresses_need_tls_and_a_token_or_insecure(keys, monkeypatch, capsys, words, allowed):
    def no_socket(*_):
        raise OSError(1, "it went on to listen")

    options = {
        "token": [f"--token-file={keys}/token"],
        "tls": [f"--tls-cert={keys}/own.pem", f"--tls-key={keys}/own.key"],
        "insecure": ["--insecure"],
    }
    monkeypatch.setattr(access.socket, "socket", no_socket)
    monkeypatch.setattr(sys, "argv", ["agent", "--listen=:9", *(o for word in words.split() for o in options[word])])
    with pytest.raises(SystemExit, match="2"):
        main.main()
    assert ("went on to listen" if allowed else "open to other machines") in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--listen=a:b:c", "is not HOST:PORT"),
        ("--root={keys}", "has no proc folder"),
        ("--token-file={keys}/none", "none: No such file"),
        ("--token-file={keys}/own.key", "must hold one token"),
        ("--tls-cert={keys}/own.pem --tls-key={keys}/other.key", "must hold a PEM certificate and its key"),
        ("--tls-cert={keys}/none", "none: No such file"),
        ("--listen=127.0.0.1:{port}", "Address already in use"),
        ("-o {keys}/token", "add --force"),
    ],
)
def test_bad_usage_exits_2_with_its_cause(keys, guarded, words, cause):
    result = synctop("agent", *words.format(keys=keys, port=guarded.port).split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1) and cause in result.stderr


def test_the_one_file_daemon_reads_the_environment_as_the_command_does(guarded, keys):
    command = (program("python3.6"), "-IS", keys / "agent.pyz")
    environment = {"SYNCTOP_TOKEN_FILE": str(keys / "token"), "SYNCTOP_INTERVAL": "300ms", "SYNCTOP_NAMES": "Off"}
    with daemon(environment=environment, command=command) as process:
        with watching(process.target) as watch:
            watch.until(lambda seen: "token" in (seen.host(NODE).get("reason") or ""))
        with socket.create_connection((NODE, process.port), timeout=30) as client:
            client.sendall(json.dumps({"token": TOKEN}).encode() + b"\n")
            assert msgpack.packb({"interval_ms": 300})[1:] in client.recv(4096)
    wrong = subprocess.run([*command, "--listen=127.0.0.1:0"], env={"SYNCTOP_NAMES": "maybe"}, capture_output=True)
    assert (wrong.returncode, wrong.stderr) == (2, b"synctop: SYNCTOP_NAMES is 'maybe': write true or false\n")
