"""`gradloom train`: trains a document in the terminal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gradloom.app.cli.failures import Status, UsageError
from gradloom.app.cli.options import AsJson, GraphFile, require_other_file
from gradloom.app.cli.output import finding_text, messages, print_json, results, say, warn
from gradloom.app.cli.progress import ProgressView, progress_view
from gradloom.app.cli.reading import reading_data
from gradloom.core.analysis import Finding, Profile, analyze_document
from gradloom.core.errors import GradloomError, GraphError
from gradloom.core.graph.document import Document
from gradloom.core.graph.sources import FileData
from gradloom.core.graph.state import TrainingSettings
from gradloom.core.training.reports import EpochReport

if TYPE_CHECKING:
    from gradloom.core.data import Dataset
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
    from gradloom.core.formats.document_file import require_savable, save_document
    from gradloom.core.formats.examples import open_document

    document = open_document(file)
    settings = _settings(document, seed, epochs=epochs, device=device)
    if data is not None:
        _move_data(document, data)
    if out is not None:
        require_other_file(out, _data_path(document))
        require_savable(out)
    dataset = _load_data(document)
    _require_no_errors(document, dataset.summary.profiles(document.graph) if dataset else {})
    with progress_view() as view:
        from gradloom.core.training.trainer import Trainer

        run = _Run(Trainer(document, dataset or {}, settings))
        run.finish(view)
    if out is not None:
        document.adopt(run.trainer.learned())
        save_document(document, out)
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


def _data_path(document: Document) -> Path | None:
    source = document.data_source
    return (
        source.origin if isinstance(source, FileData) and isinstance(source.origin, Path) else None
    )


def _move_data(document: Document, path: Path) -> None:
    if not isinstance(document.data_source, FileData):
        raise UsageError("--data is for a graph made from a data file. 'gradloom new' makes one.")
    document.data_source = replace(document.data_source, origin=path.absolute())


def _load_data(document: Document) -> "Dataset | None":
    from gradloom.core.data import load_dataset

    if document.data_source is None:
        return None
    with reading_data():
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


@dataclass
class _Run:
    """One use of a trainer, and how it ended."""

    trainer: "Trainer"
    steps: int = 0
    last_epoch: EpochReport | None = None
    interrupted: bool = False
    failure: GradloomError | None = None
    halt: Finding | None = None
    """Where a step's NaN or infinity began."""
    announced: set[tuple[str, ...]] = field(default_factory=set)

    def finish(self, view: ProgressView) -> None:
        from gradloom.core.training.rewind import NonFiniteError

        trainer, start = self.trainer, self.trainer.progress
        total = (trainer.final_epoch - start.epoch) * trainer.steps_per_epoch
        try:
            while not trainer.finished:
                snapshot = trainer.advance()
                if snapshot.epochs:
                    self.last_epoch = snapshot.epochs[-1]
                scores = self._scores(self.last_epoch)
                text = f"Epoch {snapshot.progress.epoch}/{trainer.final_epoch}{scores}"
                view.show("train", text, snapshot.progress.step - start.step, total)
                self._announce(snapshot.findings)
        except KeyboardInterrupt:
            self.interrupted = True
        except NonFiniteError as error:
            self.halt = error.finding
        except GradloomError as error:
            self.failure = error
        self._announce(trainer.findings)
        self.steps = trainer.progress.step - start.step

    def _announce(self, findings: Sequence[Finding]) -> None:
        """Each once, although its figures move as the run goes on."""
        for finding in findings:
            if (key := (finding.code, *finding.nodes[:1])) not in self.announced:
                self.announced.add(key)
                messages.print(finding_text(finding))

    def to_dict(self) -> dict[str, object]:
        kept = self._kept_epoch
        return {
            "device": self.trainer.device,
            "steps": self.steps,
            "loss": None if self.last_epoch is None else _finite(self.last_epoch.loss),
            "validation": {name: _finite(score) for name, score in self._validation(kept).items()},
            "stopped_early": self._stopped_early,
            "kept_epoch": None if kept is None else kept.epoch,
            "findings": [finding.to_dict() for finding in self.trainer.findings],
            **({} if self.halt is None else {"error": self.halt.message}),
        }

    def summary(self) -> str:
        trained = f"Trained {self.steps:,} steps on {self.trainer.device}"
        if self.halt is not None:
            return f"{trained}, and halted with the last good weights."
        kept, last = self._kept_epoch, self.last_epoch
        if kept is None or last is None or kept.epoch == last.epoch:
            return f"{trained}{self._scores(last)}."
        stop = f" and stopped early after epoch {last.epoch}" if self._stopped_early else ""
        return f"{trained}{stop}. Kept the best epoch, {kept.epoch}{self._scores(kept)}."

    @property
    def _stopped_early(self) -> bool:
        """Patience that runs out on the final epoch cuts nothing short."""
        trainer = self.trainer
        return trainer.stopped_early and trainer.progress.epoch < trainer.final_epoch

    @property
    def _kept_epoch(self) -> EpochReport | None:
        """Only a run that finishes goes back to its best weights."""
        best = self.trainer.best_epoch if self.trainer.finished else None
        return best or self.last_epoch

    def _validation(self, epoch: EpochReport | None) -> dict[str, float]:
        metric = self.trainer.metric
        if metric is None or epoch is None or epoch.validation_score is None:
            return {}
        return {metric: epoch.validation_score}

    def _scores(self, epoch: EpochReport | None) -> str:
        if epoch is None:
            return ""
        scores = (f", validation {name} {x:.4g}" for name, x in self._validation(epoch).items())
        return f": loss {epoch.loss:.4g}{''.join(scores)}"


def _finite(number: float) -> float | None:
    """Strict JSON has no NaN or infinity."""
    return float(number) if math.isfinite(number) else None
