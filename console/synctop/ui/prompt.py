"""A question on the bottom line, and the command palette, which is one with a list of answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from synctop.ui.canvas import Box, Command
from synctop.ui.keys import GROUPS, PROMPTS
from synctop.ui.place import Ref
from synctop.ui.scene import Scene
from synctop.ui.theme import Ink

_LONGEST_ANSWER = 500
_MOST_CHOICES = 10


class Choice(NamedTuple):
    text: str
    key: str
    command: Command


@dataclass
class Prompt:
    name: str
    text: str = ""
    choice: int = 0

    def edit(self, key: str, typed: str) -> None:
        if key in ("up", "down"):
            self.choice += 1 if key == "down" else -1
            return
        shortened = {"backspace": self.text[:-1], "ctrl+u": "", "ctrl+w": self.text.rstrip().rpartition(" ")[0]}
        text = shortened.get(key, self.text + "".join(char for char in typed if char.isprintable()))
        self.text, self.choice = text[:_LONGEST_ANSWER], 0

    def choices(self, scene: Scene) -> list[Choice]:
        wanted = self.text.casefold().split()
        offered = _everything(scene) if self.name == "palette" else ()
        matching = (each for each in offered if all(word in each.text.casefold() for word in wanted))
        return list(islice(matching, _MOST_CHOICES))

    def answer(self, scene: Scene) -> Command | None:
        if self.name != "palette":
            return Command(self.name, self.text)
        choices = self.choices(scene)
        return choices[self.choice % len(choices)].command if choices else None

    def draw(self, box: Box, scene: Scene) -> None:
        """Over the bottom of the box."""
        line = box.bottom()
        line.clear()
        line.left(line.write((PROMPTS[self.name], Ink.KEY)), 1)
        text = self.text
        while text and line.measure(text) >= line.width:
            text = text[1:]
        line.write(text, (" ", Ink.CURSOR))
        if self.name == "palette":
            self._draw_choices(box, self.choices(scene))

    def _draw_choices(self, box: Box, choices: list[Choice]) -> None:
        box = box.bottom(len(choices) + 1)
        box.clear()
        box.heading("Commands, jobs and nodes" if choices else "Nothing matches")
        for number, choice in enumerate(choices):
            line = box.top().part(width=48)
            line.on_click("choose", number)
            line.write((f"{choice.key:6}", Ink.KEY), choice.text)
            if number == self.choice % len(choices):
                line.highlight()


def _everything(scene: Scene) -> Iterator[Choice]:
    for group, keys in GROUPS.items():
        for key in keys:
            if key.command.action not in ("move", "shift", "leap") and key.command.argument != "palette":
                yield Choice(f"{group}: {key.text}", key.shown, key.command)
    for job in scene.all_jobs:
        yield Choice(f"Job: {job.job} {job.user or ''}", "", Command("visit", Ref("job", job.job)))
    for node in scene.inventory.nodes:
        yield Choice(f"Node: {node.node}", "", Command("visit", Ref("node", node.node)))
