"""`synctop info`."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from synctop.cli.output import result
from synctop.errors import UserError


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A recording, or a folder of them.")],
    format: Annotated[Literal["text", "json"], typer.Option("--format", help="How to print it.")] = "text",
) -> int:
    """Exits 1 if it is damaged.

    Example: synctop info night.synctop
    """
    from synctop.recording.describing import as_json, as_text
    from synctop.recording.reader import list_recordings
    from synctop.recording.summary import summarize

    paths = list_recordings([file])
    if not paths:
        raise UserError(f"{file}: no .synctop files")
    described = []
    for path in paths:
        described.append(as_json(summarize(path)))
        if format == "text":
            result("\n" * (len(described) > 1) + as_text(described[-1]))
    intact = all(entry["intact"] for entry in described)
    if format == "json":
        fields = {"intact": intact, "files": described} if file.is_dir() else described[0]
        result(json.dumps({"schema": 1, **fields}, indent=2, allow_nan=False))
    return 0 if intact else 1
