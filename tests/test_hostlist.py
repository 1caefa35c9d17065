import random

import pytest

from synctop.errors import UserError
from synctop.hostlist import compress, expand


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("gpu[001-003,007],login1", "gpu001 gpu002 gpu003 gpu007 login1"),
        ("r[0-1]_b[9-10].site", "r0_b9.site r0_b10.site r1_b9.site r1_b10.site"),
        ("n[098-100]", "n098 n099 n100"),
        ("me@a[1, 3 - 4] b,\n,c", "me@a1 me@a3 me@a4 b c"),
        ("b,a[1-2],b,a1", "b a1 a2"),
        ("10.0.0.[1-2]", "10.0.0.1 10.0.0.2"),
        ("", ""),
    ],
)
def test_expands(text, names):
    assert expand(text) == names.split()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gpu[1-3", "no partner"),
        ("gpu1-3]", "no partner"),
        ("gpu[[1]]", "no partner"),
        ("gpu[]", "a number or a range"),
        ("gpu[a-c]", "a number or a range"),
        ("gpu[١]", "a number or a range"),
        ("gpu[9-2]", "write 2-9"),
        ("gpu[0-999999999999999999]", "limit of 65,536"),
        ("a[1-999]b[1-999]", "limit of 65,536"),
        ("a[1-60000],b[1-60000]", "limit of 65,536"),
        ("a" + "[1]" * 1000, "over 320 characters"),
        ("gpu\x1b1", "control character"),
        pytest.param("a," * 600_000, "1 MiB", id="long"),
        pytest.param("[" * 500_000, "no partner", id="brackets"),
    ],
)
def test_refuses(text, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        expand(text)
    assert len(str(refusal.value)) < 250


@pytest.mark.parametrize(
    "text", ["gpu[001-003,007],login1", "n[8-11]", "n[098-100]", "n,n[1-2]", "r1n[1-2].site,r2n1.site", "head", ""]
)
def test_compresses(text):
    assert compress(reversed(expand(text))) == text


def test_compressing_loses_no_name():
    chance = random.Random(1)
    for _ in range(300):
        names = {
            chance.choice(["a", "a-", "r1n", ""]) + str(chance.randrange(120)).zfill(chance.randrange(4)) + suffix
            for suffix in chance.choices(["", ".x"], k=60)
        }
        assert set(expand(compress(names))) == names
