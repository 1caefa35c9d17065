"""Small streams, written by hand."""

from synctop.sources.builder import StreamBuilder
from synctop.stream import Begin, Entity, Kind, Seal
from tests.ui.driving import NOW

BUSY = {"util_pct": 100, "sm_active_pct": 90, "power_w": 600, "temp_c": 60, "mem_used_mib": 4e4, "mem_total_mib": 8e4}
RESTING = {**BUSY, "util_pct": 0, "sm_active_pct": 0, "power_w": 70, "mem_used_mib": 0}


class Script:
    """It begins `length_s` before NOW."""

    def __init__(self, length_s=0, title="test"):
        self.stream = StreamBuilder()
        self.time_ms = (NOW - length_s) * 1000
        self.items = [Begin(1000, title, live=True)]

    def node(self, name, **attributes):
        return self.stream.describe(self.time_ms, Entity(name), attributes)

    def gpu(self, node, index=0, **attributes):
        return self.stream.describe(self.time_ms, Entity(node, Kind.GPU, str(index)), attributes)

    def run(self, seconds, readings=None):
        """`readings` are by entity id."""
        for _ in range(seconds):
            for id, values in (readings or {}).items():
                self.stream.sample(self.time_ms, id, values)
            self.items += [*self.stream.drain(), Seal(self.time_ms + 500)]
            self.time_ms += 1000
        return self.items
