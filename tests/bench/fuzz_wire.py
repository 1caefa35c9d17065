"""Fuzzes the decoder of what agents send: python -m tests.bench.fuzz_wire [libFuzzer's flags]

Any input must give a WireError or a well-formed stream, which the analysis and a recording both accept.
Random lengths seldom fit their frames, so most inputs are taken as bodies, and framed here.
"""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from synctop.engine import Engine
from synctop.history.history import History
from synctop.recording import RecordingWriter
from synctop.settings.loader import default_settings
from synctop.sources.agents.decoder import Decoder, WireError
from synctop.sources.builder import StreamBuilder
from synctop.sources.options import LiveOptions
from synctop.stream import Begin, Seal
from synctop_agent import wire
from synctop_agent.encoder import Encoder
from synctop_agent.report import HOST, Report, Xid
from tests.bench.fuzzing import fuzz
from tests.recording.streams import assert_well_formed

NOW_MS = 1_800_000_000_000
BETWEEN_CONNECTIONS, BETWEEN_FRAMES = b"\xc1C", b"\xc1F"  # msgpack never uses 0xc1 as a tag
FRAMED, RAW, LINES = range(3)
SETTINGS = default_settings()


def decoded(data):
    """The first byte chooses the form, and whether names are wanted."""
    choice, stream, passed_ms = sum(data[:1]), StreamBuilder(), count(0, 500)
    decoder = Decoder(stream, "a", LiveOptions(names=choice < 128), lambda: (ms := next(passed_ms), NOW_MS + ms))
    for connection in data[1:].split(BETWEEN_CONNECTIONS):
        decoder.restart()
        with suppress(WireError):
            _feed(decoder, choice % 3, connection)
    return [Begin(1000, live=True), *stream.drain(), Seal(NOW_MS + next(passed_ms))]


def _feed(decoder, form, data):
    if form == LINES:
        for line in data.splitlines():
            decoder.feed_line(line)
    elif form == RAW:
        for start in range(0, len(data), 97):
            decoder.feed(data[start : start + 97])
    else:
        decoder.feed(wire.PREAMBLE)
        for body in data.split(BETWEEN_FRAMES):
            decoder.feed(wire.LENGTH.pack(len(body)) + body)


def check(data, _):
    items = decoded(data)
    assert_well_formed(items)
    if len(items) > 2:
        with RecordingWriter(Path(os.devnull), level=1) as writer:
            Engine(items, SETTINGS, [writer.write], history=History(900)).run()


def seeds(_):
    encoder = Encoder(1)
    hello = encoder.hello(NOW_MS).removeprefix(wire.PREAMBLE)
    frames = [hello, *(encoder.sample(NOW_MS + 1000 * second, 3, _report(second)) for second in range(3))]
    again = [hello, encoder.summary(), encoder.sample(NOW_MS + 3000, 3, _report(3))]
    refusal = [wire.frame({"refused": "busy", "retry": True})]
    for connections in ([frames], [frames, again], [refusal]):
        bodies = (BETWEEN_FRAMES.join(frame[wire.LENGTH.size :] for frame in each) for each in connections)
        yield bytes([FRAMED]) + BETWEEN_CONNECTIONS.join(bodies)
    yield bytes([RAW]) + b"Welcome\n" + wire.PREAMBLE + b"".join(frames)
    yield bytes([LINES]) + b"0: Welcome\n" + wire.as_lines(wire.PREAMBLE + b"".join(frames))


def _report(second):
    report, gpu, mig, port = Report({"cpu_pct": 12.5}), ("gpu", "0"), ("mig", "0/1"), ("port", "mlx5_0/1")
    process = {"pid": 7, "name": "python", "user": "user1", "mem_mib": 9, "job": "1", "group": 6}
    report.readings |= {
        gpu: {"util_pct": 90, "power_w": 400 + second, "mem_used_mib": 9, "clock_reasons": 64, "pcie_width": 4},
        mig: {"sm_active_pct": 50},
        port: {"port_errors": second, "port_active": 1},
    }
    report.attributes |= {
        HOST: {"driver": "570", "collectors": {"nvml": ["failed", "why"]}},
        gpu: {"model": "H100", "job": "1", "processes": [process], "remap_failed": second > 1, "pcie_width_max": 16},
        mig: {"state": "gone" if second > 1 else None, "fault": "lost"},
        port: {"link_layer": "InfiniBand", "saturated": ["symbol_error"]},
    }
    report.xids = [Xid("0", 79, 1, 30.0 if second else None)]
    return report


if __name__ == "__main__":
    fuzz("wire", ("synctop.sources",), seeds, check)
