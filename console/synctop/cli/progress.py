"""A progress bar for commands that read files to their end."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from synctop.stream import Source

_REFRESH_S = 0.1


@contextmanager
def progress_bar(source: "Source", doing: str) -> Iterator[None]:
    """On stderr, if that is a terminal. Notices appear above it."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    done = threading.Event()
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=1)

        def keep_up() -> None:
            while not done.wait(_REFRESH_S):
                bar.update(task, completed=source.progress or 0)

        # A source that sorts its logs yields nothing for a while, so the reading thread cannot move the bar.
        thread = threading.Thread(target=keep_up, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
