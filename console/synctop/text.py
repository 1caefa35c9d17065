"""Words for people: names made safe to show, and counts, shares and lists as prose."""

import math
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from re import split

DASH = "-"  # stands for what is not known


def printable(text: str) -> str:
    """`text` with no control or direction characters, so that a name from a node cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join("\ufffd" if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char for char in text)


def without_secrets(target: str) -> str:
    """A target, URL or path with no password and no query, fit for a screen, a log or a recording."""
    scheme, separator, rest = target.partition("://")
    return scheme + separator + rest.rpartition("@")[2].partition("?")[0]


@lru_cache(maxsize=16384)
def natural_key(name: str) -> tuple[tuple[int, int, str], ...]:
    """Sorts gpu2 before gpu10."""
    parts = split(r"([0-9]{1,18})", name)
    return tuple((1, int(part), part) if index % 2 else (0, 0, part) for index, part in enumerate(parts))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], most: int = 4) -> str:
    """For example "a, b and c", or "a, b, c and 9 more"."""
    if len(names) > most:
        return f"{', '.join(names[: most - 1])} and {len(names) - most + 1} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def ranges(numbers: Sequence[int]) -> str:
    """For example "1-3,7"."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])]
    return ",".join(str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def percent(share: float | None) -> str:
    return DASH if share is None or not math.isfinite(share) else f"{round(100 * float(share)):,}%"
