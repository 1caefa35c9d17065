"""What the fuzzers share. They need `pip install atheris`, which is no dependency, and take libFuzzer's flags."""

import gc
import sys
import tempfile
from pathlib import Path
from types import FunctionType

_CAPS = ["-max_total_time=180", "-rss_limit_mb=1024", "-timeout=10", "-max_len=6000"]


def fuzz(name, watched, seeds, check, caps=()):
    """`seeds(folder)` gives inputs to start from, and `check(data, folder)` raises on a finding.

    The search is guided by the branches that it reaches in modules whose names start with one of `watched`.
    """
    try:
        import atheris
    except ImportError:
        sys.exit("fuzzing needs atheris: .venv/bin/pip install atheris")
    for function in _functions_of(watched):
        atheris.instrument_func(function)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (corpus := folder / "corpus").mkdir()
        for number, seed in enumerate(seeds(folder)):
            (corpus / str(number)).write_bytes(seed)
        findings = f"-artifact_prefix={tempfile.gettempdir()}/synctop-{name}-"
        words = [sys.argv[0], *_CAPS, *caps, findings, *sys.argv[1:], str(corpus)]
        atheris.Setup(words, lambda data: check(data, folder))
        atheris.Fuzz()


def _functions_of(watched):
    """Those that are loaded already, so that a fuzzer can import what it needs in the usual way."""
    functions = (each for each in gc.get_objects() if isinstance(each, FunctionType))
    return [function for function in functions if function.__globals__.get("__name__", "").startswith(watched)]
