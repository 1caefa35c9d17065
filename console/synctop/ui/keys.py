"""The one table of keys. What they do, the help page, the hints and the command palette all come from it."""

from typing import NamedTuple

from synctop.ui.canvas import Command

VIEWS = ("Overview", "Resonance", "Jobs", "Nodes", "Incidents", "Energy", "Topology")


class Key(NamedTuple):
    names: str  # the characters that they type, or else their names in Textual; with commas between
    shown: str
    text: str
    command: Command


GROUPS = {
    "Views": [Key(str(n), str(n), view, Command("show", view)) for n, view in enumerate(VIEWS, 1)],
    "Move": [
        Key("up,k", "↑ k", "up", Command("move", -1)),
        Key("down,j", "↓ j", "down", Command("move", 1)),
        Key("left,h", "← h", "left", Command("shift", -1)),
        Key("right,l", "→ l", "right", Command("shift", 1)),
        Key("pageup,ctrl+b", "PgUp", "up a page", Command("leap", -1)),
        Key("pagedown,ctrl+f", "PgDn", "down a page", Command("leap", 1)),
        Key("enter", "Enter", "open", Command("open")),
        Key("escape", "Esc", "back", Command("back")),
        Key("/", "/", "filter", Command("ask", "filter")),
        Key("m", "m", "next metric", Command("next_metric")),
        Key("i", "i", "zoom in", Command("zoom", -1)),
        Key("o", "o", "zoom out", Command("zoom", 1)),
    ],
    "Time": [
        Key("space", "Space", "pause or play", Command("toggle")),
        Key("[", "[", "step back", Command("step", -1)),
        Key("]", "]", "step on", Command("step", 1)),
        Key("{", "{", "a minute back", Command("skip", -60)),
        Key("}", "}", "a minute on", Command("skip", 60)),
        Key("+,=", "+", "faster", Command("pace", 2)),
        Key("-", "-", "slower", Command("pace", 0.5)),
        Key("g", "g", "go to a time", Command("ask", "go_to")),
        Key("n", "n", "next incident", Command("seek_incident", 1)),
        Key("p", "p", "previous incident", Command("seek_incident", -1)),
        Key("home,0", "Home", "to the start", Command("to_start")),
        Key("end,G", "End", "the end, or live", Command("to_end")),
    ],
    "Incident": [
        Key("a", "a", "acknowledge", Command("acknowledge")),
        Key("z", "z", "silence", Command("ask", "silence")),
        Key("w", "w", "write a note", Command("ask", "note")),
        Key("c", "c", "copy a summary", Command("copy")),
        Key("u", "u", "mark useful", Command("judge", True)),
        Key("f", "f", "mark false", Command("judge", False)),
    ],
    "Console": [
        Key("s", "s", "save last 15 min", Command("save")),
        Key(":,ctrl+p", ":", "commands", Command("ask", "palette")),
        Key("?", "?", "help", Command("help")),
        Key("q", "q", "quit", Command("quit")),
    ],
}
KEYS = [key for group in GROUPS.values() for key in group]
COMMANDS = {name: key.command for key in KEYS for name in key.names.split(",")}

# What each prompt asks. Its answer becomes the argument of the action of that name.
PROMPTS = {
    "filter": "Filter by node, job, user or rack:",
    "go_to": "Go to (14:32, 5m from the start, -5m from here):",
    "silence": "Silence for (30m, 2h; 0 ends it; Enter for 1h):",
    "note": "Note:",
    "palette": ":",
}


def hint(action: str, argument: object = None) -> tuple[str, str]:
    """The key of a command, and its words."""
    key = next(key for key in KEYS if key.command == (action, argument))
    return key.shown, key.text
