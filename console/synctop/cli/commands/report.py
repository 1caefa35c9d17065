"""`synctop report`."""

from synctop.cli.options import Files, Inputs, with_inputs
from synctop.cli.reporting import Order, with_order


@with_inputs(files=True)
@with_order
def command(inputs: Inputs, order: Order, files: Files) -> None:
    """Example: synctop report night.synctop --from 02:00 -o night.html"""
    from synctop.reports.document import document
    from synctop.reports.pictures.report import report_pictures
    from synctop.reports.words.report import report_page

    order.check(files)
    run = order.read(inputs, files, "anonymized", order.has_pictures)
    data = document(run, inputs.settings)
    order.write(data, lambda: report_page(data, report_pictures(run) if order.has_pictures else {}))
