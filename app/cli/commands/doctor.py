"""`gradloom doctor`: tries cures on copies of a model, and reports the fewest edits that work."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradloom.app.cli.failures import Status, UsageError
from gradloom.app.cli.options import AsJson, Device, Force, GraphFile, MovedData, open_graph
from gradloom.app.cli.output import finding_text, plain, print_json, print_table, results, say
from gradloom.app.cli.progress import ProgressView, progress_view
from gradloom.app.cli.training_setup import load_data, move_data, settings_for
from gradloom.app.system.interrupts import hold_interrupts, interruptible
from gradloom.app.system.text import score_text
from gradloom.core.cures.report import DEFAULT_SECONDS, DoctorProgress, DoctorReport
from gradloom.core.tasks import metric_named

if TYPE_CHECKING:
    from gradloom.core.cures.examination import Examination

_PROGRESS_STEPS = 1000
_MOST_ROWS_LISTED = 20


def doctor(
    file: GraphFile,
    seconds: Annotated[
        float, typer.Option(metavar="N", help="About how long to try cures.")
    ] = DEFAULT_SECONDS,
    device: Device = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save the mended, untrained model.")
    ] = None,
    data: MovedData = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Find out why a model does not learn, by trying cures on copies of it."""
    from gradloom.app.cli.graph_saver import GraphSaver
    from gradloom.core.layout.arrange import place_missing

    if not 0 < seconds < math.inf:
        raise UsageError(f"--seconds must be a number above 0, not {seconds:g}.")
    saver = None if out is None else GraphSaver(out, file, force)
    document = open_graph(file)
    document.require_doctor()
    settings = settings_for(document, None, device=device)
    if data is not None:
        move_data(document, data)
    if saver is not None:
        saver.check_untrained(document)
    dataset = load_data(document)
    with progress_view() as view:
        from gradloom.core.cures.examination import Examination

        examination = Examination(document, dataset or {}, settings, seconds)
        hold_interrupts()
        is_complete = _examine(examination, view)
        report = examination.report()
    if saver is not None:
        if report.cure is not None:
            report.cure.apply_to(document)
            if document.positions:
                place_missing(document)
        saver.save(document)
        saver.report()
    refusal = None if saver is None else saver.error
    if as_json:
        print_json(({"error": refusal} if refusal else {}) | report.to_dict())
    else:
        _print_report(report)
        if report.cure is not None and saver is None:
            say("Nothing was changed. Use --out to save the mended model.")
    if not is_complete:
        say("Interrupted. The report rests on the trials so far.")
        raise typer.Exit(Status.INTERRUPTED)
    if refusal:
        raise typer.Exit(Status.BAD_INPUT)


def _examine(examination: "Examination", view: ProgressView) -> bool:
    """Run the trials, and say whether they came to their end. Interrupts must be held."""
    steps = examination.run()
    try:
        while True:
            with interruptible():
                progress = next(steps, None)
            if progress is None:
                return True
            done = round(_PROGRESS_STEPS * progress.share_done)
            view.show("doctor", _progress_text(progress), done, _PROGRESS_STEPS)
    except KeyboardInterrupt:
        return False


def _progress_text(progress: DoctorProgress) -> str:
    metric = metric_named(progress.metric)
    scores = [t.score for t in progress.trials if t.score is not None and t.state != "failed"]
    if not scores:
        return plain(progress.activity).plain
    best = score_text(progress.metric, min(scores, key=metric.rank))
    return plain(f"Best {metric.label} {best}. {progress.activity}").plain


def _print_report(report: DoctorReport) -> None:
    def show(text: str) -> None:
        results.print(plain(text))

    show(f"Verdict: {report.verdict.message}\n\n{report.summary}")
    for number, (edit, cause) in enumerate(zip(report.edits, report.causes, strict=False), 1):
        show(f"\n{number}. {edit.label}\n   {cause.message} [{cause.code}]")
    for cause in report.causes[len(report.edits) :]:
        results.print()
        results.print(finding_text(cause))
    figures = {
        "before" if report.after else "as it is": report.before.score,
        "after": report.after.score if report.after else None,
        "guessing": report.baseline,
    }
    told = [
        f"{score_text(report.metric, x)} {name}" for name, x in figures.items() if x is not None
    ]
    if told:
        show(
            f"\n{report.part.capitalize()} {metric_named(report.metric).label}: {', '.join(told)}."
        )
    if suspects := report.suspect_rows:
        show("\nSuspect labels, the most suspect first:")
        listed = suspects[:_MOST_ROWS_LISTED]
        rows = [(row.name, row.label, row.predicted, f"{row.confidence:.0%}") for row in listed]
        print_table([("Row", "Label", "Model says", "How sure"), *rows], numeric={3})
        if more := len(suspects) - len(listed):
            show(f"And {more:,} more, which --json lists.")
