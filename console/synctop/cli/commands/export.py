"""`synctop export`."""

from pathlib import Path
from typing import Annotated

import typer

from synctop.cli.options import Files, Force, From, Inputs, To, with_inputs


@with_inputs(files=True)
def command(
    inputs: Inputs,
    files: Files,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="A table if it ends in .csv or .csv.gz, else a recording."),
    ],
    anonymize: Annotated[bool, typer.Option("--anonymize", help="Replace every name, and shift time.")] = False,
    start: From = None,
    end: To = None,
    force: Force = False,
) -> None:
    """Example: synctop export run.synctop --from 14:00 --to 14:30 --anonymize -o incident.csv.gz"""
    from synctop.cli.convert import convert

    convert(inputs, files, output, (start, end), anonymize, force)
