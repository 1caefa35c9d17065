"""What `report`, `compare` and `scaling` share: files in, one page out."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from synctop.cli.options import Inputs
from synctop.cli.output import check_writable, replacing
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

ChosenFormat = Annotated[Format | None, typer.Option("--format", help="By the ending of -o, or else text.")]
Output = Annotated[Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write here, not to stdout.")]
Job = Annotated[str | None, typer.Option("--job", metavar="JOB", help="This job alone.")]
Anonymize = Annotated[bool, typer.Option("--anonymize", help="Give aliases for all names, and shift the times.")]


@dataclass(frozen=True)
class Destination:
    format: Format
    path: Path | None
    force: bool

    @staticmethod
    def checked(format: Format | None, path: Path | None, force: bool, files: list[str]) -> "Destination":
        if path:
            check_writable(path, force, files)
        return Destination(format or _SUFFIXES.get(path.suffix.lower() if path else "", Format.TEXT), path, force)

    def write(self, data: "Data", page: Callable[[], "Page"]) -> None:
        from synctop.reports.document import to_json
        from synctop.reports.formats import rendered

        text = to_json(data) if self.format is Format.JSON else rendered(page(), self.format)
        if self.path:
            with replacing(self.path, self.force) as draft:
                draft.write_text(text, "utf-8")
        else:
            sys.stdout.buffer.write(
                text.encode(sys.stdout.encoding if self.format is Format.TEXT else "utf-8", "replace")
            )
            sys.stdout.buffer.flush()


def read_run(
    inputs: Inputs,
    files: list[str],
    start: str | None,
    end: str | None,
    job: str | None,
    alias: str | None,
    pictures: bool = False,
) -> "Run":
    """With `alias`, the run is anonymized and goes by that name."""
    from synctop.cli.progress import progress_bar
    from synctop.reports.scope import Scope
    from synctop.reports.survey import survey

    scope = Scope(start, end, job, inputs.read.zone)
    source = inputs.open_files(files, start, end)
    name = listed(["stdin" if file == "-" else Path(file).name or file for file in files], 3)
    if files[0].startswith("prometheus+"):
        from synctop.sources.prometheus import parse_range

        # There a clock time counts back from now. The address is no name for a report, as it may hold a password.
        first, last = parse_range(start, end, inputs.read.zone)
        scope, name = Scope(rfc3339(first), rfc3339(last), job), "Prometheus"
    with progress_bar(source, "Analysing"):
        return survey(source, name, inputs.settings, scope, alias, pictures)
