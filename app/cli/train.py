"""`gradloom train`: trains a document in the terminal."""

from pathlib import Path
from typing import Annotated

import typer

from gradloom.app.cli.failures import Status
from gradloom.app.cli.options import AsJson, Device, GraphFile, MovedData, open_graph
from gradloom.app.cli.output import finding_text, messages, print_json, results, say
from gradloom.app.cli.progress import progress_view
from gradloom.app.cli.terminal_run import TerminalRun
from gradloom.app.cli.training_setup import load_data, move_data, require_safe_out, settings_for
from gradloom.app.system.interrupts import hold_interrupts
from gradloom.core.analysis import Profile, analyze_document
from gradloom.core.errors import GraphError
from gradloom.core.graph.document import Document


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
    as_json: AsJson = False,
) -> None:
    """Train a graph on its data. Options default to the file's settings."""
    from gradloom.core.formats.document_file import save_document

    document = open_graph(file)
    settings = settings_for(document, seed, epochs=epochs, device=device)
    if data is not None:
        move_data(document, data)
    if out is not None:
        require_safe_out(out, file, document)
    dataset = load_data(document)
    _require_no_errors(document, dataset.summary.profiles(document.graph) if dataset else {})
    with progress_view() as view:
        from gradloom.core.training.recording import Recording
        from gradloom.core.training.trainer import Trainer

        trainer = Trainer(document, dataset or {}, settings)
        run = TerminalRun(trainer, Recording(document, settings, trainer.metric))
        hold_interrupts()
        try:
            run.finish(view)
        finally:  # also when the terminal or the pipe has gone
            document.adopt(trainer.learned())
            if out is not None:
                run.recording.keep(document, run.outcome)
                save_document(document, out)
        if dataset is not None and trainer.finished and run.steps:
            run.compare(document, dataset)
    if out is not None:
        say(f"Saved '{out}'.")
    if run.failure is not None:
        raise run.failure
    if as_json:
        print_json(run.to_dict())
    else:
        results.print(run.summary(), markup=False, highlight=False)
    if run.halt is not None:
        raise typer.Exit(Status.FAILED)
    if run.interrupted:
        say("Interrupted." if out else "Interrupted. Use --out to keep what is learned.")
        raise typer.Exit(Status.INTERRUPTED)


def _require_no_errors(document: Document, profiles: dict[int, Profile]) -> None:
    analysis = analyze_document(document, profiles)
    for finding in analysis.findings:
        messages.print(finding_text(finding))
    if analysis.errors:
        codes = ", ".join(dict.fromkeys(finding.code for finding in analysis.errors))
        raise GraphError(f"The graph cannot train until its errors are fixed: {codes}.")
