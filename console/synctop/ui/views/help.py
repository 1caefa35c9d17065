"""What is under the cursor, and the keys."""

from synctop.ui.canvas import Box, Words
from synctop.ui.keys import GROUPS
from synctop.ui.parts.ledger import SHARES
from synctop.ui.place import Page
from synctop.ui.theme import DOWN, FREE, GAP, IDLE, LEVELS, MISSING, STALE, Ink

_COLUMNS = (("Move",), ("Time",), ("Incident", "Console"))
_KEY_LINES = 13
_WIDEST = 110
_SIGNS = {
    ("▇", Ink.WORK): "working",
    ("▅", Ink.SLOW): "slowed",
    ("▂", Ink.WAIT): "waiting",
    IDLE: "idle",
    FREE: "free",
    MISSING: "missing",
    STALE: "stale",
    DOWN: "down",
    GAP: "not recorded",
    **{LEVELS[level]: level for level in ("info", "warning", "critical")},
}
_WORK = (
    "Work is the share of time in which a GPU did useful computing. A GPU that waits for another spins, so its"
    " reported utilisation stays near 100%; SM activity or power gives it away."
)


def draw(box: Box, page: Page) -> None:
    box = box.part(width=_WIDEST)
    roomy = box.height >= 36
    if page.meaning:
        box.heading("Under the cursor")
        box.paragraph(page.meaning, most=max(box.height - _KEY_LINES - 2, 2))
        box.top(roomy)
    for column, groups in zip(box.top(_KEY_LINES).columns(3), _COLUMNS, strict=True):
        for group in groups:
            column.heading(group)
            for key in GROUPS[group]:
                column.say((f"{key.shown:6}", Ink.KEY), key.text)
            column.top()
    box.top(roomy)
    if box.height > 2:
        box.heading("Signs")
    signs: list[list[Words]] = [[sign, f" {name}"] for sign, name in _SIGNS.items()]
    box.flow(signs, gap=2, most=2)
    if box.height > len(SHARES) + 3:
        box.top(roomy)
        box.heading("Where GPU time goes")
        box.paragraph(_WORK)
        for share in SHARES.values():
            box.say((f"{share.name:12}", share.ink), share.meaning)
