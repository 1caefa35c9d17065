"""What `report`, `compare` and `scaling` share: files in, one page out."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from synctop.cli.grouping import with_options
from synctop.cli.options import Force, From, Inputs, To
from synctop.cli.output import check_writable, notice, replacing, result
from synctop.text import listed
from synctop.times import rfc3339

if TYPE_CHECKING:
    from synctop.reports.document import Data
    from synctop.reports.page import Page
    from synctop.reports.survey import Run


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    MD = "md"
    HTML = "html"


_SUFFIXES = {".json": Format.JSON, ".md": Format.MD, ".html": Format.HTML, ".htm": Format.HTML}
_PLAIN_SUFFIXES = ("", ".txt", ".text", ".log", ".out")


@dataclass(frozen=True)
class Order:
    """The options that say what a page is to cover, and where it goes."""

    format: Annotated[Format | None, typer.Option("--format", help="By the ending of -o, or else text.")] = None
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write here, not to stdout.")
    ] = None
    start: From = None
    end: To = None
    job: Annotated[str | None, typer.Option("--job", metavar="JOB", help="This job alone.")] = None
    anonymize: Annotated[bool, typer.Option("--anonymize", help="Give aliases for all names, and shift the times.")] = (
        False
    )
    force: Force = False

    @property
    def has_pictures(self) -> bool:
        return self._format is Format.HTML

    def check(self, files: list[str]) -> None:
        """Refuses before the files are read, not after."""
        if self.output:
            check_writable(self.output, self.force, files)

    def read(self, inputs: Inputs, files: list[str], alias: str, pictures: bool = False) -> "Run":
        """If it is anonymized, the run goes by `alias`."""
        from synctop.cli.progress import progress_bar
        from synctop.reports.scope import Scope
        from synctop.reports.survey import survey

        scope = Scope(self.start, self.end, self.job, inputs.read.zone)
        source = inputs.open_files(files, self.start, self.end)
        name = listed(["stdin" if file == "-" else Path(file).name or file for file in files], 3)
        if files[0].startswith("prometheus+"):
            from synctop.sources.prometheus import parse_range

            # There a clock time counts back from now. The address may hold a password, so it is no name for a report.
            first, last = parse_range(self.start, self.end, inputs.read.zone)
            scope, name = Scope(rfc3339(first), rfc3339(last), self.job), "Prometheus"
        with progress_bar(source, "Analysing"):
            return survey(source, name, inputs.settings, scope, alias if self.anonymize else None, pictures)

    def write(self, data: "Data", page: Callable[[], "Page"]) -> None:
        from synctop.reports.document import to_json
        from synctop.reports.formats import rendered

        text = to_json(data) if self._format is Format.JSON else rendered(page(), self._format)
        if self.output is None:
            result(text, end="", encoding=None if self._format is Format.TEXT else "utf-8")
            return
        with replacing(self.output, self.force) as draft:
            draft.write_text(text, "utf-8")
        if self.format is None and self._suffix not in (*_SUFFIXES, *_PLAIN_SUFFIXES):
            notice(f"{self.output} holds plain text: the other formats end in .json, .md and .html")

    @property
    def _suffix(self) -> str:
        return self.output.suffix.lower() if self.output else ""

    @property
    def _format(self) -> Format:
        return self.format or _SUFFIXES.get(self._suffix, Format.TEXT)


with_order = with_options("order", Order)
