"""From the FILE words of a command to files, and from a log's name to its node."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class LogFile:
    path: Path
    name: str  # as the user knows it
    node: str  # for rows that name none
    size: int
    written_s: float
    in_folder: bool = False

    @property
    def title(self) -> str:
        return Path(self.name).name
