"""Files as a source: recordings and logs, known by their content."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from synctop.errors import UserError
from synctop.recording import is_recording, merge, open_recordings
from synctop.sources.files.logs import LogSource
from synctop.sources.files.paths import LogFile, found_at
from synctop.sources.options import ReadOptions
from synctop.stream import Item, Source
from synctop.text import listed

_LOG_SUFFIXES = (".csv", ".tsv", ".log", ".txt", ".out", ".gz")


def open_files(paths: list[Path], options: ReadOptions, notice: Callable[[str], None], follow: bool = False) -> Source:
    """One stream of all that `paths` hold. A folder that holds recordings stands for those alone."""
    recordings: list[Path] = []
    logs: list[LogFile] = []
    with ExitStack() as copies:
        for path in paths:
            files = list(found_at(path, copies, notice))
            recorded = [file.path for file in files if is_recording(file.path)]
            if not files:
                raise UserError(f"{path}: the folder holds no files that can be read")
            # The folder itself is passed on, so that the files which it gains can be followed.
            recordings += [path] if path.is_dir() and is_recording(path) else recorded
            logs += [] if recorded else files
            if recorded and (
                others := [f.path.name for f in files if f.path not in recorded and f.path.suffix in _LOG_SUFFIXES]
            ):
                notice(f"{path}: the folder holds recordings, so it stands for those alone, without {listed(others)}")
        sources: list[Source] = [open_recordings(recordings, notice, follow)] if recordings else []
        sources += [LogSource(logs, options, notice, follow)] if logs else []
        return _Files(sources, notice, copies.pop_all())


class _Files:
    def __init__(self, sources: Sequence[Source], notice: Callable[[str], None], copies: ExitStack) -> None:
        self._sources = sources
        self._notice = notice
        self._copies = copies

    @property
    def progress(self) -> float | None:
        shares = [share for source in self._sources if (share := source.progress) is not None]
        return sum(shares) / len(shares) if len(shares) == len(self._sources) else None

    def stop(self) -> None:
        for source in self._sources:
            source.stop()

    def __iter__(self) -> Iterator[Item]:
        with self._copies:
            yield from self._sources[0] if len(self._sources) == 1 else merge(self._sources, self._notice)
