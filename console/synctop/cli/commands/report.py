"""`synctop report`."""

from synctop.cli.options import Files, Force, From, Inputs, To, with_inputs
from synctop.cli.reporting import Anonymize, ChosenFormat, Destination, Format, Job, Output, read_run


@with_inputs(files=True)
def command(
    inputs: Inputs,
    files: Files,
    format: ChosenFormat = None,
    output: Output = None,
    start: From = None,
    end: To = None,
    job: Job = None,
    anonymize: Anonymize = False,
    force: Force = False,
) -> None:
    """Say what was lost, why, and what it cost.

    Example: synctop report night.synctop --from 02:00 -o night.html
    """
    from synctop.reports.document import document
    from synctop.reports.pictures.report import report_pictures
    from synctop.reports.words.report import report_page

    destination = Destination.checked(format, output, force, files)
    drawn = destination.format is Format.HTML
    run = read_run(inputs, files, start, end, job, "anonymized" if anonymize else None, drawn)
    data = document(run, inputs.settings)
    destination.write(data, lambda: report_page(data, report_pictures(run) if drawn else {}))
