"""Files as a source: recordings and logs, known by their content."""

from collections.abc import Callable
from pathlib import Path

from synctop.sources.files.logs import LogSource
from synctop.sources.files.paths import LogFile
from synctop.sources.options import ReadOptions
from synctop.stream import Source


def open_files(paths: list[Path], options: ReadOptions, notice: Callable[[str], None], follow: bool = False) -> Source:
    logs = [LogFile(p, str(p), p.name.partition(".")[0], p.stat().st_size, p.stat().st_mtime) for p in paths]
    return LogSource(logs, options, notice)
