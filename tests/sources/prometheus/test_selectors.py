import json
import re

import pytest

from synctop.errors import UserError
from synctop.sources.prometheus.selectors import any_of, parse_select


@pytest.mark.parametrize(
    ("text", "matchers"),
    [
        (None, []),
        ("{}", []),
        ("cluster=a", ['cluster="a"']),
        (""" { a = "x,y}" , b!~'c"d', } """, ['a="x,y}"', r'b!~"c\"d"']),
        (r'a=~"gpu\\d+",b=~gpu\d', [r'a=~"gpu\\d+"', r'b=~"gpu\\d"']),
    ],
)
def test_matchers_are_quoted_anew(text, matchers):
    assert parse_select(text) == matchers


@pytest.mark.parametrize(
    "text",
    [
        'a="b"} or up{',
        '{a="b"} or {c="d"}',
        'a="b" or c="d"',
        'a="b"}[1y] #',
        "up",
        'a="b',
        '__name__="up"',
        "a=b\nc=d",
    ],
)
def test_anything_but_matchers_is_refused(text):
    with pytest.raises(UserError, match="--select"):
        parse_select(text)


def test_long_lists_of_odd_values_match_exactly():
    values = {f"10.0.{n}.1:9100" for n in range(1000)} | {'a"|.*', "[::1]:9100", "\\"}
    matchers = list(any_of("instance", values))
    patterns = [re.compile(json.loads(matcher.removeprefix("instance=~"))) for matcher in matchers]
    assert max(map(len, matchers)) < 8000
    assert all(sum(bool(pattern.fullmatch(value)) for pattern in patterns) == 1 for value in values)
    assert not any(pattern.fullmatch("10x0.1.1:9100") for pattern in patterns)
