"""The source that reads logs. It reads them to their ends first, since the earliest row may be the last line."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime

from synctop.errors import UserError
from synctop.sources.files.clock import DAY_MS
from synctop.sources.files.emitter import Emitter
from synctop.sources.files.notes import FileNotes, Notes
from synctop.sources.files.paths import LogFile
from synctop.sources.files.periods import Periods
from synctop.sources.files.reader import LogReader, Origin
from synctop.sources.files.rows import Inventory
from synctop.sources.files.spool import BUCKET_MS, Spool
from synctop.sources.options import ReadOptions
from synctop.stream import Begin, Event, Item, Seal
from synctop.text import counted, listed

_READING_SHARE = 0.6  # of the progress
_GAP_PERIODS = 10


class LogSource:
    def __init__(self, logs: Sequence[LogFile], options: ReadOptions, notice: Callable[[str], None]) -> None:
        self.progress: float | None = 0.0
        self._logs = logs
        self._options = options
        self._notice = notice
        self._stopped = False
        self._notes = Notes()
        self._inventory = Inventory()
        self._bytes = max(1, sum(log.size for log in logs))
        self._bytes_read = 0
        self._rows = 0

    def stop(self) -> None:
        self._stopped = True

    def __iter__(self) -> Iterator[Item]:
        with closing(Spool()) as spool:
            try:
                self._load_all(spool)
            finally:
                self._tell()
            yield from self._stream(spool)

    def _tell(self) -> None:
        for message in self._notes.drain():
            self._notice(message)

    def _load_all(self, spool: Spool) -> None:
        empty = []
        for log in self._logs:
            if not self._stopped and (why := self._load(log, spool)):
                empty.append((log, why))
            self._bytes_read += log.size
        for log, why in empty:
            if len(empty) == len(self._logs) or not (log.in_folder or why == "it is empty"):
                raise UserError(f"{log.name}: {why}")
            self._notes.add(log.name, "left out, as no readings were found")

    def _load(self, log: LogFile, spool: Spool) -> str | None:
        """Why the log gave nothing, if so."""
        notes = FileNotes(log.name, self._notes)
        origin = self._origin(log, notes)
        with log.path.open("rb") as file:
            reader = LogReader(file, log.node, self._options, self._inventory, notes, origin)
            for block in reader.read_to_end():
                if self._stopped:
                    return None
                for rows in block:
                    spool.add(rows)
                    self._rows += len(rows.times_ms)
                self.progress = _READING_SHARE * min(1, (self._bytes_read + file.tell()) / self._bytes)
        return None if reader.owners.has_rows else reader.why_empty()

    def _origin(self, log: LogFile, notes: FileNotes) -> Origin:
        """A log that lacks times or dates is taken to end when the file was last written, which takes a first pass."""
        with log.path.open("rb") as file:
            trial = LogReader(file, log.node, self._options, Inventory(), FileNotes(log.name, Notes()), Origin())
            for block in trial.read_to_end():
                if self._stopped or (block and not trial.clock.lacks_dates and trial.owners.untimed_span_ms is None):
                    break
        written = datetime.fromtimestamp(log.written_s, self._options.zone).replace(tzinfo=UTC).timestamp()
        if trial.clock.lacks_dates:
            notes.assume("the times have no date, so the log is taken to end in the day before the file was written")
        if trial.owners.untimed_span_ms is not None:
            spacing = "" if self._options.interval_s else ", with samples 1 s apart (--interval changes that)"
            notes.assume(f"there are no times, so the log is taken to end when the file was written{spacing}")
        start_ms = round(log.written_s * 1000) - (trial.owners.untimed_span_ms or 0)
        first_day_ms = round(written * 1000) + BUCKET_MS - trial.clock.latest_wall_ms
        return Origin(max(0, start_ms - start_ms % BUCKET_MS), max(0, first_day_ms - first_day_ms % DAY_MS))

    def _stream(self, spool: Spool) -> Iterator[Item]:
        periods = Periods(self._inventory, (bucket for _, bucket in spool if not self._stopped))
        if periods.repeated_rows:
            self._notice(f"kept {counted(periods.repeated_rows, 'row')} with the time of another row of the same GPU")
        tick_ms, by_node_ms = periods.tick_ms, periods.by_node_ms()
        yield Begin(tick_ms, listed([log.title for log in self._logs]))
        emitter = Emitter(self._inventory, {node: ms / 1000 for node, ms in by_node_ms.items() if ms > tick_ms})
        gap_ms = max(BUCKET_MS, _GAP_PERIODS * max([tick_ms, *by_node_ms.values()]))
        latest_ms, sent = None, 0
        for start_ms, bucket in spool:
            if self._stopped:
                return
            first_ms = min(int(rows.times_ms.min()) for rows in bucket)
            if latest_ms is not None and first_ms - latest_ms > gap_ms:
                yield Event(latest_ms + tick_ms, "gap", None, {"until_ms": first_ms, "reason": "the log has no rows"})
            if latest_ms is not None:
                yield Seal(start_ms - 1)
            yield from emitter.items(bucket)
            latest_ms = max(int(rows.times_ms.max()) for rows in bucket)
            sent += sum(len(rows.times_ms) for rows in bucket)
            self.progress = _READING_SHARE + (1 - _READING_SHARE) * sent / self._rows
        if latest_ms is not None:
            yield Seal(end_of_tick(latest_ms, tick_ms))


def end_of_tick(time_ms: int, tick_ms: int) -> int:
    """The seal that completes the tick to which a time belongs."""
    return (time_ms + tick_ms // 2) // tick_ms * tick_ms + tick_ms // 2
