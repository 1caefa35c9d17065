"""`synctop compare`."""

from typing import Annotated

import typer

from synctop.cli.options import Inputs, with_inputs
from synctop.cli.output import notice
from synctop.cli.reporting import Order, with_order
from synctop.errors import UserError
from synctop.text import without_secrets


@with_inputs(files=True)
@with_order
def command(
    inputs: Inputs,
    order: Order,
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="A recording, a folder of them, or a log.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The same, from after the change.")],
    fail_on_regression: Annotated[
        bool,
        typer.Option("--fail-on-regression", help="Exit 1 if the outcome got worse, and 2 if that cannot be told."),
    ] = False,
) -> None:
    """Example: synctop compare monday.synctop tuesday.synctop -o change.html"""
    from synctop.reports.compare import comparison
    from synctop.reports.pictures.across_runs import coherence
    from synctop.reports.words.compare import compare_page

    order.check([before, after])
    old, new = order.read(inputs, [before], "run1"), order.read(inputs, [after], "run2")
    data = comparison(old, new, inputs.settings)
    order.write(data, lambda: compare_page(data, coherence(old, new) if order.has_pictures else None))
    if fail_on_regression and data["regressions"]:
        notice(f"worse than before: {', '.join(data['regressions'])}")
        raise typer.Exit(1)
    if fail_on_regression and data["verdict"] == "unknown":
        raise UserError(
            f"{without_secrets(before)} and {without_secrets(after)} hold too little steady work to rule out a "
            "regression"
        )
