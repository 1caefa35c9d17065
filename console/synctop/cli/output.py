"""Where a command's words and files go: results to stdout or a new file, notices to stderr."""

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from synctop.errors import UserError
from synctop.text import printable


def result(text: str, end: str = "\n", encoding: str | None = None) -> None:
    """To stdout, at once. Left to typer, a reader that has gone would give exit code 1, which has its own meanings."""
    if sys.stdout is None:
        raise UserError("standard output is closed")
    try:
        sys.stdout.buffer.write((text + end).encode(encoding or sys.stdout.encoding, "replace"))
        sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try again as it exits
        if isinstance(error, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        raise UserError(f"standard output: {error.strerror}") from None


def notice(message: str) -> None:
    print("synctop:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def explained(error: OSError | UserError) -> str:
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def check_writable(path: Path, force: bool, inputs: Sequence[str] = ()) -> None:
    """Refuses before any work is done, not after."""
    if str(path) == "-":
        raise UserError("-o takes the name of a file, and - is none")
    if path.is_dir():
        raise UserError(f"{path} is a folder: name a file")
    if not path.parent.is_dir():
        raise UserError(f"{path}: the folder {path.parent} does not exist")
    if path.is_file() and any(_holds(Path(word), path) for word in inputs):
        raise UserError(f"{path} is one of the files to be read: give -o another name")
    if path.is_file() and not force:
        raise UserError(f"{path} exists: add --force to overwrite it")
    if (path.is_file() or not path.exists()) and not os.access(path.resolve().parent, os.W_OK):
        raise UserError(f"{path}: its folder cannot be written to")


def _holds(source: Path, path: Path) -> bool:
    if source.is_dir():
        return path.suffix in (".synctop", ".csv", ".gz") and path.resolve().is_relative_to(source.resolve())
    return source.is_file() and path.samefile(source)


@contextmanager
def replacing(path: Path, force: bool) -> Iterator[Path]:
    """A draft that takes the place of `path` once it is whole, so that a failure leaves the old file as it was."""
    check_writable(path, force)
    if path.exists() and not path.is_file():
        yield path  # a pipe or a device, such as /dev/stdout
        return
    path = path.resolve()
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
