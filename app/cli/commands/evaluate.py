"""`gradloom evaluate`: a graph's scores on held-out rows, a labelled file, or folds."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.options import AsJson, Device, Force, GraphFile, open_graph
from gradloom.app.cli.output import plain, print_json, results, warn
from gradloom.app.cli.progress import ProgressView
from gradloom.app.cli.reading import DATA_HELP, fetched, reading_data, with_reading_options
from gradloom.app.cli.threshold_options import (
    Out,
    Positive,
    Precision,
    Recall,
    ThresholdRequest,
    ThresholdText,
)
from gradloom.app.cli.training_setup import settings_for
from gradloom.core.document.document import Document
from gradloom.core.document.sources import Origin, ReadOptions
from gradloom.core.evaluation.reports import Report
from gradloom.core.evaluation.results import Part

if TYPE_CHECKING:
    from gradloom.core.document.state import TrainingSettings


@with_reading_options
def evaluate(
    file: GraphFile,
    data: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help=f"{DATA_HELP} By default, the held-out rows."),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(metavar="K", help="Cross-validate: train K fresh copies. Five is usual."),
    ] = None,
    part: Annotated[
        Part | None,
        typer.Option(metavar="NAME", help="test, validation or training, of the graph's own rows."),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="DATA's right answers, if the graph names none."),
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="How long each fold trains.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Fixes the folds and their shuffles.")
    ] = None,
    recall: Recall = None,
    precision: Precision = None,
    threshold: ThresholdText = None,
    positive: Positive = None,
    out: Out = None,
    device: Device = None,
    force: Force = False,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Score a graph on held-out rows or a labelled file, or by cross-validation."""
    from gradloom.core.evaluation.cross_validation import fold_settings
    from gradloom.core.evaluation.labelled import evaluate_file, evaluate_own
    from gradloom.core.evaluation.report_text import report_text

    if part is not None and (data is not None or folds is not None):
        raise UsageError("--part chooses among the graph's own rows. Leave out DATA and --folds.")
    if folds is None and (epochs is not None or seed is not None):
        raise UsageError("--epochs and --seed are for the models that --folds K trains.")
    if data is None and (reading != ReadOptions() or target is not None):
        raise UsageError("The options on how to read a file are for DATA, and none is given.")
    request = ThresholdRequest(file, recall, precision, threshold, positive, out, force)
    if request.is_made and folds is not None:
        raise UsageError("A threshold is for the trained model, and --folds trains fresh ones.")
    document = open_graph(file)
    saved_settings = document.training
    document.training = settings_for(document, None, device=device)
    with reading_data() as view:
        request.apply(document)
        origin = None if data is None else fetched(data)
        if folds is not None:
            settings = fold_settings(document)
            settings = replace(settings, epochs=epochs or settings.epochs)
            settings = settings if seed is None else replace(settings, seed=seed)
            report = _cross_validated(document, folds, origin, reading, settings, target, view)
        elif origin is None:
            report = evaluate_own(document, part)
        else:
            report = evaluate_file(document, origin, reading, target)
    report = request.with_warnings(report)
    for warning in report.warnings:
        warn(warning)
    document.training = saved_settings
    request.save(document)
    if as_json:
        print_json(report.to_dict() | request.to_dict())
    else:
        results.print(plain(request.preface + report_text(report)))


def _cross_validated(
    document: Document,
    folds: int,
    origin: Origin | None,
    reading: ReadOptions,
    settings: "TrainingSettings",
    target: str | None,
    view: ProgressView,
) -> Report:
    from gradloom.core.evaluation.cross_validation import cross_validate

    for progress in cross_validate(document, folds, origin, reading, settings, target):
        view.show("Fold", progress.text, round(1000 * progress.share), 1000)
    assert progress.report is not None
    return progress.report
