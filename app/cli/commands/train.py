"""`gradloom train`: trains a document in the terminal."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradloom.app.cli.failures import Status
from gradloom.app.cli.options import (
    AsJson,
    Device,
    Force,
    GraphFile,
    HeadlineMetric,
    MovedData,
    Noise,
    Rows,
    open_graph,
)
from gradloom.app.cli.output import plain, print_json, results, say, warn
from gradloom.app.cli.progress import progress_view
from gradloom.app.cli.terminal_run import FindingPrinter, TerminalRun
from gradloom.app.cli.training_setup import load_data, move_data, settings_for, vary_data
from gradloom.app.system.interrupts import hold_interrupts
from gradloom.core.analysis import analyze_document
from gradloom.core.base.errors import FileError, GraphError
from gradloom.core.document.document import Document

if TYPE_CHECKING:
    from gradloom.app.cli.graph_saver import GraphSaver
    from gradloom.core.training.trainer import Trainer


def train(
    file: GraphFile,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", help="How many more epochs to train.")
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", help="Fixes the starting weights, the split and the shuffle."),
    ] = None,
    metric: HeadlineMetric = None,
    device: Device = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save the trained document.")
    ] = None,
    data: MovedData = None,
    noise: Noise = None,
    rows: Rows = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train a graph on its data. Options default to the file's settings."""
    from gradloom.app.cli.graph_saver import GraphSaver

    saver = None if out is None else GraphSaver(out, file, force)
    document = open_graph(file)
    settings = settings_for(document, seed, epochs=epochs, device=device, metric=metric)
    document.training = replace(document.training, metric=settings.metric)  # it stays the headline
    if data is not None:
        move_data(document, data)
    vary_data(document, noise, rows)
    if saver is not None:
        saver.check(document, will_train=settings.epochs > 0)
    dataset = load_data(document)
    stats = dataset.summary.input_stats(document.graph) if dataset else {}
    analysis = analyze_document(document, stats)
    printer = FindingPrinter()
    printer.print(analysis.findings)
    if analysis.errors:
        codes = ", ".join(dict.fromkeys(finding.code for finding in analysis.errors))
        raise GraphError(f"The graph cannot train until its errors are fixed: {codes}.")
    with progress_view() as view:
        from gradloom.core.training.trainer import Trainer

        trainer = Trainer(document, dataset or {}, settings, record=saver is not None)
        if trainer.cache_note:
            say(trainer.cache_note)
        run = TerminalRun(trainer, printer, is_language=bool(dataset and dataset.tokens))
        hold_interrupts()
        try:
            run.finish(view, lambda: _save_checkpoint(document, trainer, saver))
        finally:  # also when the terminal or the pipe has gone
            result = trainer.conclude(document)
            if saver is not None:
                saver.save(document, has_failed=result.outcome == "halted")
        printer.print(result.findings)
        if dataset is not None and trainer.finished and result.steps:
            run.compare(document, dataset)
    if saver is not None:
        saver.report()
    if run.failure is not None:
        raise run.failure
    refusal = None if saver is None else saver.error
    if as_json:
        print_json(({"error": refusal} if refusal else {}) | run.to_dict(result))
    else:
        saved = None if saver is None else saver.path
        results.print(plain(run.summary(result, file, saved, document.allows_doctor)))
    if result.error is not None:
        raise typer.Exit(Status.FAILED)
    if run.interrupted:
        say("Interrupted." if out else "Interrupted. Use --out to keep what is learned.")
        raise typer.Exit(Status.INTERRUPTED)
    if refusal:
        raise typer.Exit(Status.BAD_INPUT)


def _save_checkpoint(document: Document, trainer: "Trainer", saver: "GraphSaver | None") -> None:
    """Save the run so far. It goes on, whether or not that works."""
    if saver is None:
        return
    copy, path = trainer.checkpoint(document), saver.path
    if copy.progress == document.progress and not saver.has_saved:
        return
    try:
        saver.save(copy, has_failed=any(f.code == "diverged" for f in trainer.findings))
    except FileError as error:
        warn(f"No checkpoint was saved. {error}")
    if saver.path != path:
        warn(str(saver.error))
