"""The entry point: it lists the commands, and turns errors into one line and an exit code."""

import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from synctop import __version__
from synctop.cli import commands
from synctop.cli.output import notice
from synctop.errors import UserError

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False)
for found in pkgutil.iter_modules(commands.__path__):
    app.command(found.name.rstrip("_"))(import_module(f"synctop.cli.commands.{found.name}").command)


@app.callback(invoke_without_command=True)
def root(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """top for a GPU training cluster. With no command, it watches this machine."""
    if version:
        print(f"synctop {__version__}")
        raise typer.Exit


def main() -> None:
    # To a monitoring system 2 means critical, so `check` reports bad usage as 3, unknown.
    bad_usage = 3 if sys.argv[1:2] == ["check"] else 2
    try:
        sys.exit(app(prog_name="synctop", standalone_mode=False))
    except UserError as error:
        notice(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        notice(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except typer.Abort:
        sys.exit(130)
    except typer.TyperException as error:
        notice(f"{error.format_message()} See synctop --help.")
    sys.exit(bad_usage)
