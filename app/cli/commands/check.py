"""`gradloom check`: says what is wrong with a graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradloom.app.cli.failures import Status, UsageError
from gradloom.app.cli.options import AsJson, Force, GraphFile, open_graph
from gradloom.app.cli.output import finding_text, plain, print_json, results, say
from gradloom.app.cli.progress import progress_view
from gradloom.app.cli.reading import dataset_of
from gradloom.core.analysis import Finding, analyze_document
from gradloom.core.document.document import Document
from gradloom.core.formats.output_file import OutputFile

if TYPE_CHECKING:
    from gradloom.core.cures.checkup import CheckUp
    from gradloom.core.cures.variants import Data


def check(
    file: GraphFile,
    as_json: AsJson = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    inference: Annotated[
        bool, typer.Option("--inference", help="Judge the graph as deployed, not as trained.")
    ] = False,
    run: Annotated[
        bool, typer.Option("--run", help="Also try a copy of the model at other learning rates.")
    ] = False,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="F", help="Fail only on errors and warnings that F lacks."),
    ] = None,
    write_baseline: Annotated[
        Path | None, typer.Option(metavar="F", help="Accept the findings, and list them in F.")
    ] = None,
    force: Force = False,
) -> None:
    """List a graph's problems."""
    from gradloom.core.formats.baseline import baseline_objection, load_baseline, save_baseline

    if run and inference:
        raise UsageError("--run trains the graph, so it does not go with --inference.")
    if baseline and write_baseline:
        raise UsageError("Give either --baseline or --write-baseline.")
    output = None if write_baseline is None else OutputFile(write_baseline, force)
    document = open_graph(file)
    if run:
        document.require_doctor()
    if output is not None:
        output.check(baseline_objection)
    accepted = None if baseline is None else load_baseline(baseline)
    dataset = dataset_of(document, is_required=run or write_baseline is not None)
    input_stats = {} if dataset is None else dataset.summary.input_stats(document.graph)
    analysis = analyze_document(document, input_stats, inference)
    findings, report = list(analysis.findings), None
    if run and analysis.errors:
        say("The check-up cannot run until the errors are fixed.")
    elif run:
        outcome = _check_up(document, dataset or {})
        if isinstance(outcome, Finding):
            findings.insert(0, outcome)
        else:
            report = outcome
    if output is not None:
        accepted = save_baseline(findings, output)
        say(f"Saved '{write_baseline}'.")
    new = [finding for finding in findings if accepted is None or not accepted.covers(finding)]

    if as_json:
        listed = [f.to_dict() | ({"new": f in new} if baseline else {}) for f in findings]
        print_json(
            {"findings": listed} | ({"check_up": report and report.to_dict()} if run else {})
        )
    else:
        _print_findings(new, known=len(findings) - len(new), muted=len(analysis.muted))
        if report is not None:
            _print_check_up(report)
    severities = {finding.severity for finding in new}
    if dataset is None and document.data_source is not None:
        severities.add("warning")
    if "error" in severities or ("warning" in severities and (strict or baseline)):
        raise typer.Exit(Status.FAILED)


def _check_up(document: Document, data: "Data") -> "CheckUp | Finding":
    """The check-up, or a finding if even the first steps are not finite."""
    with progress_view() as view:
        from gradloom.core.cures.checkup import check_up
        from gradloom.core.training.steps.rewind import NonFiniteError

        view.show("check-up", "Running the check-up", 0, 1)
        try:
            return check_up(document, data)
        except NonFiniteError as error:
            return error.finding


def _print_findings(findings: Sequence[Finding], known: int, muted: int) -> None:
    for finding in findings:
        results.print(finding_text(finding))
    if not findings:
        results.print(f"No {'new ' if known else ''}problems found in the graph.")
    counts = {"in the baseline": known, "muted": muted}
    if left_out := [f"{count} {reason}" for reason, count in counts.items() if count]:
        results.print(plain(f"Not shown: {', '.join(left_out)}."))


def _print_check_up(report: "CheckUp") -> None:
    lines = ["", "Learning rate  Loss after a few steps"] if report.rates else []
    for rate, loss in zip(report.rates, report.rate_losses, strict=True):
        mark = "  (suggested)" if rate == report.suggested_rate else ""
        lines.append(f"{rate:>13g}  {'diverged' if loss is None else format(loss, '.4g')}{mark}")
    results.print(plain("\n".join([*lines, "", *report.sentences])))
