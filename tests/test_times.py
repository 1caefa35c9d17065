from datetime import UTC, datetime

import pytest

from synctop.errors import UserError
from synctop.times import parse_duration, parse_moment, parse_zone

START = datetime(2026, 9, 21, 23, 13, 20, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("30s", 30), ("5M", 300), ("1h30m", 5400), ("250ms", 0.25), ("1.5h", 5400)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "-5", "5x", "nan", "m", "1790000000", "1.2.3", "1 2"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(UserError):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "after_s"),
    [
        ("2m", 120),
        ("23:15", 100),
        ("23:00", -800),
        ("0:13:20", 3600),
        ("2026-09-21T23:14:20Z", 60),
        ("2026-09-22 08:14:20+09:00", 60),
    ],
)
def test_moments(text, after_s):
    assert parse_moment(text, START, UTC) == START + after_s


def test_zones():
    assert (
        parse_moment("08:14:20", START, parse_zone("Asia/Tokyo"))
        == parse_moment("08:14:20", START, parse_zone("+09:00"))
        == START + 60
    )
    with pytest.raises(UserError, match="not a time zone"):
        parse_zone("Mars/Olympus")
