"""`gradloom train`: trains a document in the terminal."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gradloom.app.cli.failures import Status, UsageError
from gradloom.app.cli.options import AsJson, GraphFile, open_graph, require_other_file
from gradloom.app.cli.output import finding_text, messages, print_json, results, say, warn
from gradloom.app.cli.progress import progress_view
from gradloom.app.cli.reading import reading_data
from gradloom.app.cli.terminal_run import TerminalRun
from gradloom.app.interrupts import hold_interrupts
from gradloom.core.analysis import Profile, analyze_document
from gradloom.core.errors import GradloomError, GraphError
from gradloom.core.graph.document import Document
from gradloom.core.graph.sources import FileData, files_of
from gradloom.core.graph.state import TrainingSettings

if TYPE_CHECKING:
    from gradloom.core.data import Dataset


def train(
    file: GraphFile,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", help="How many more epochs to train.")
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", help="Fixes the starting weights, the split and the shuffle."),
    ] = None,
    device: Annotated[str | None, typer.Option(metavar="D", help="auto, cpu or cuda.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to save the trained document.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Where the graph's data file is now.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Train a graph on its data. Options default to the file's settings."""
    from gradloom.core.exchange.files import NATIVE, detect_format
    from gradloom.core.formats.document_file import require_savable, save_document

    document = open_graph(file)
    settings = _settings(document, seed, epochs=epochs, device=device)
    if data is not None:
        _move_data(document, data)
    if out is not None:
        require_other_file(out, *files_of(document.data_source))
        if detect_format(Path(file)) != NATIVE:
            require_other_file(out, file)
        require_savable(out)
    dataset = _load_data(document)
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


def _settings(document: Document, seed: int | None, **overrides: object) -> TrainingSettings:
    """The seed belongs to the weights, so the document keeps it. The rest is for this run."""
    given: dict[str, Any] = {name: value for name, value in overrides.items() if value is not None}
    try:
        if seed is not None:
            document.reseed(seed)
        return replace(document.training, **given)
    except GradloomError as error:
        raise UsageError(str(error)) from None


def _move_data(document: Document, path: Path) -> None:
    if not isinstance(document.data_source, FileData):
        raise UsageError("--data is for a graph made from a data file. 'gradloom new' makes one.")
    document.data_source = replace(document.data_source, origin=path.absolute())


def _load_data(document: Document) -> "Dataset | None":
    from gradloom.core.data import load_dataset

    if document.data_source is None:
        return None
    with reading_data("Mend the file, or run 'gradloom new' on it with one of these options"):
        dataset = load_dataset(document)
    say(dataset.summary.description)
    for note in dataset.notes:
        warn(note)
    return dataset


def _require_no_errors(document: Document, profiles: dict[int, Profile]) -> None:
    analysis = analyze_document(document, profiles)
    for finding in analysis.findings:
        messages.print(finding_text(finding))
    if analysis.errors:
        codes = ", ".join(dict.fromkeys(finding.code for finding in analysis.errors))
        raise GraphError(f"The graph cannot train until its errors are fixed: {codes}.")
