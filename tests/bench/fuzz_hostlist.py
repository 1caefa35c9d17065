"""Fuzzes hostlists, agents' addresses and files of hosts: python -m tests.bench.fuzz_hostlist [libFuzzer's flags]

Any input must give a UserError, or names that survive being compressed and are safe in a command. Nothing is contacted.
"""

import shlex
from contextlib import suppress

from synctop.errors import UserError
from synctop.hostlist import compress, expand
from synctop.sources.agents.addresses import parse_targets
from tests.bench.fuzzing import fuzz

SEEDS = [
    "gpu[001-003,007],login1",
    "r[0-1]_b[9-10].site n[098-100] n9,n09,n010,n10",
    "user1@a[1, 3 - 4]",
    "tcp://a[1-2]:9000,b/",
    "tls://[fe80::1%eth0]:9760",
    '# hosts\n[group]\na slots=8\n- "b[1-2]"\nlocal\n',
]


def check(data, folder):
    text = data.decode(errors="surrogateescape")
    with suppress(UserError):
        names = expand(text, 500)
        assert len(set(names)) == len(names) <= 500
        _check_round_trip(names)
    (hosts := folder / "hosts").write_bytes(data)
    for target in (text.lstrip("@"), f"@{hosts}"):  # an input may not choose a file to read
        with suppress(UserError):
            _check_addresses(parse_targets([target], None))


def _check_round_trip(names):
    try:
        assert sorted(expand(compress(names))) == sorted(names)
    except UserError as error:
        raise AssertionError("a compressed list is refused") from error


def _check_addresses(addresses):
    assert len({address.node for address in addresses}) == len(addresses) > 0
    for address in addresses:
        assert address.node and not address.host.startswith("-")
        assert shlex.split(address.host) == [address.host] * bool(address.host)
        assert not set(address.host) & set(";&|$`<>(){}*?!~#")


if __name__ == "__main__":
    fuzz("hostlist", ("synctop.hostlist", "synctop.sources.agents.addresses"), lambda _: map(str.encode, SEEDS), check)
