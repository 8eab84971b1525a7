"""`gradloom train`: trains a document in the terminal."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gradloom.app.cli.failures import Status
from gradloom.app.cli.options import AsJson, Device, Force, GraphFile, MovedData, open_graph
from gradloom.app.cli.output import finding_text, messages, print_json, results, say, warn
from gradloom.app.cli.progress import progress_view
from gradloom.app.cli.terminal_run import TerminalRun
from gradloom.app.cli.training_setup import load_data, move_data, settings_for
from gradloom.app.system.interrupts import hold_interrupts
from gradloom.core.analysis import DataStats, analyze_document
from gradloom.core.base.errors import FileError, GraphError
from gradloom.core.document.document import Document
from gradloom.core.document.state import Checkpoint

if TYPE_CHECKING:
    from gradloom.app.cli.graph_saver import GraphSaver


def train(
    file: GraphFile,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", help="How many more epochs to train.")
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", help="Fixes the starting weights, the split and the shuffle."),
    ] = None,
    device: Device = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save the trained document.")
    ] = None,
    data: MovedData = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Train a graph on its data. Options default to the file's settings."""
    from gradloom.app.cli.graph_saver import GraphSaver

    saver = None if out is None else GraphSaver(out, file, force)
    document = open_graph(file)
    settings = settings_for(document, seed, epochs=epochs, device=device)
    if data is not None:
        move_data(document, data)
    if saver is not None:
        saver.check(document, will_train=settings.epochs > 0)
    dataset = load_data(document)
    _require_no_errors(document, dataset.summary.profiles(document.graph) if dataset else {})
    with progress_view() as view:
        from gradloom.core.training.recording import Recording
        from gradloom.core.training.trainer import Trainer

        trainer = Trainer(document, dataset or {}, settings)
        run = TerminalRun(trainer, Recording(document, settings, trainer.metric))
        hold_interrupts()
        try:
            run.finish(view, lambda: _checkpoint(document, run, saver))
        finally:  # also when the terminal or the pipe has gone
            _adopt(document, run.learned())
            if saver is not None:
                run.recording.keep(document, run.outcome)
                saver.save(document, has_failed=run.outcome == "halted")
        if dataset is not None and trainer.finished and run.steps:
            run.compare(document, dataset)
    if saver is not None:
        saver.report()
    if run.failure is not None:
        raise run.failure
    refusal = None if saver is None else saver.error
    if as_json:
        print_json(({"error": refusal} if refusal else {}) | run.to_dict())
    else:
        results.print(run.summary(), markup=False, highlight=False)
    if run.divergence is not None:
        raise typer.Exit(Status.FAILED)
    if run.interrupted:
        say("Interrupted." if out else "Interrupted. Use --out to keep what is learned.")
        raise typer.Exit(Status.INTERRUPTED)
    if refusal:
        raise typer.Exit(Status.BAD_INPUT)


def _adopt(document: Document, learned: Checkpoint) -> None:
    """A run that has gained nothing leaves the weights as they are, and so an untrained graph."""
    if learned.progress.step and learned.progress != document.progress:
        document.adopt(learned)


def _checkpoint(document: Document, run: TerminalRun, saver: "GraphSaver | None") -> None:
    """Save the run so far. It goes on, whether or not that works."""
    if saver is None:
        return
    copy, path = document.copy(), saver.path
    _adopt(copy, run.trainer.learned(is_checkpoint=True))
    if copy.progress == document.progress and not saver.has_saved:
        return
    run.recording.keep(copy, "unfinished")
    try:
        saver.save(copy, has_failed=any(f.code == "diverged" for f in run.trainer.findings))
    except FileError as error:
        warn(f"No checkpoint was saved. {error}")
    if saver.path != path:
        warn(str(saver.error))


def _require_no_errors(document: Document, profiles: dict[int, DataStats]) -> None:
    analysis = analyze_document(document, profiles)
    for finding in analysis.findings:
        messages.print(finding_text(finding))
    if analysis.errors:
        codes = ", ".join(dict.fromkeys(finding.code for finding in analysis.errors))
        raise GraphError(f"The graph cannot train until its errors are fixed: {codes}.")
