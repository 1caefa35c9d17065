"""Lists the commands, and turns errors into one line and an exit code."""

import sys
from typing import Annotated

import typer

from synctop import __version__
from synctop.cli.commands import (
    agent,
    check,
    compare,
    demo,
    doctor,
    export,
    import_,
    info,
    mark,
    record,
    replay,
    report,
    scaling,
    serve,
    silence,
    watch,
)
from synctop.cli.output import explained, notice, result
from synctop.errors import UserError

_COMMANDS = (
    demo,
    watch,
    record,
    replay,
    report,
    compare,
    scaling,
    import_,
    export,
    info,
    check,
    serve,
    silence,
    mark,
    agent,
    doctor,
)
_OWN_OPTIONS = ("--help", "--version", "--install-completion", "--show-completion")

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False)
for module in _COMMANDS:
    app.command(module.__name__.rpartition(".")[2].rstrip("_"))(module.command)


@app.callback(invoke_without_command=True)
def root(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """top for a GPU training cluster. With no command, it watches this machine.

    Example: synctop demo
    """
    if version:
        result(f"synctop {__version__}")
        raise typer.Exit


def _command_first(words: list[str]) -> list[str]:
    """Options may come before the command. With no command, they are those of `watch local`."""
    if words and (not words[0].startswith("--") or words[0] in _OWN_OPTIONS):
        return words
    names = {command.name for command in app.registered_commands}
    place = next((place for place, word in enumerate(words) if word in names), None)
    return ["watch", "local", *words] if place is None else [words[place], *words[:place], *words[place + 1 :]]


def main() -> None:
    words = _command_first(sys.argv[1:])
    # To a monitoring system 2 means critical, so `check` reports bad usage as 3, unknown.
    bad_usage = 3 if words[0] == "check" else 2
    try:
        sys.exit(app(words, prog_name="synctop", standalone_mode=False))
    except (UserError, OSError) as error:
        notice(explained(error))
    except typer.Abort:
        sys.exit(130)
    except typer.TyperException as error:
        notice(f"{error.format_message().rstrip('.')}. See synctop --help.")
    sys.exit(bad_usage)
