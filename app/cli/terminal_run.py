"""Drives a trainer in the terminal, and says how it ended."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gradloom.app.cli.output import finding_text, finite, messages, warn
from gradloom.app.cli.progress import ProgressView
from gradloom.app.system.interrupts import interruptible
from gradloom.core.analysis import Finding
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.document.state import Checkpoint
from gradloom.core.training.reports import EpochReport

if TYPE_CHECKING:
    from gradloom.core.data import Dataset
    from gradloom.core.document.runs import Outcome
    from gradloom.core.evaluation.results import Baseline
    from gradloom.core.training.recording import Recording
    from gradloom.core.training.trainer import Trainer

CHECKPOINT_SECONDS = 60.0


@dataclass
class TerminalRun:
    """One use of a trainer, and how it ended."""

    trainer: "Trainer"
    recording: "Recording"
    steps: int = 0
    last_epoch: EpochReport | None = None
    interrupted: bool = False
    failure: GradloomError | None = None
    has_diverged: bool = False
    """Whether it has gone back to its last good weights, however it ended."""
    halt: Finding | None = None
    """Where a step's NaN or infinity began."""
    announced: set[tuple[str, ...]] = field(default_factory=set)
    baseline: dict[str, "Baseline"] = field(default_factory=dict)
    test: dict[str, float] = field(default_factory=dict)

    def finish(self, view: ProgressView, checkpoint: Callable[[], object]) -> None:
        from gradloom.core.training.rewind import NonFiniteError

        trainer, start = self.trainer, self.trainer.progress
        total = (trainer.final_epoch - start.epoch) * trainer.steps_per_epoch
        due = time.monotonic() + CHECKPOINT_SECONDS
        try:
            while not trainer.finished:
                with interruptible():
                    snapshot = trainer.advance()
                self.recording.add(snapshot)
                if snapshot.epochs:
                    self.last_epoch = snapshot.epochs[-1]
                scores = self._scores(self.last_epoch)
                text = f"Epoch {snapshot.progress.epoch}/{trainer.final_epoch}{scores}"
                view.show("train", text, snapshot.progress.step - start.step, total)
                self._announce(snapshot.findings)
                if time.monotonic() >= due and not trainer.finished:
                    checkpoint()
                    due = time.monotonic() + CHECKPOINT_SECONDS
        except KeyboardInterrupt:
            self.interrupted = True
        except NonFiniteError as error:
            self.halt = error.finding
        except GradloomError as error:
            self.failure = error
        self._announce(trainer.findings)
        self.steps = trainer.progress.step - start.step

    def learned(self) -> Checkpoint:
        """The weights that the run ends with."""
        trainer = self.trainer
        learned = trainer.learned()
        is_set_back = not trainer.finished and learned.progress != trainer.progress
        self.has_diverged = trainer.has_diverged or is_set_back
        return learned

    def compare(self, document: Document, dataset: "Dataset") -> None:
        """A graph whose output is no answer to the target has neither figure."""
        from gradloom.core.evaluation.evaluation import baseline, evaluate
        from gradloom.core.evaluation.units import as_used

        metric, split = self.trainer.metric, dataset.split
        if metric is not None and len(split.validation):
            self.baseline = {
                metric: baseline(as_used(dataset, document.graph), "validation", metric)
            }
        if len(split.test):
            try:
                with interruptible():
                    evaluation = evaluate(document, dataset, "test")
                self.test = {evaluation.metric: evaluation.score}
            except KeyboardInterrupt:
                self.interrupted = True
            except GradloomError as error:
                warn(f"The test rows cannot be scored. {error}")

    @property
    def outcome(self) -> "Outcome":
        if self.halt or self.failure or self.has_diverged:
            return "halted"
        if self._stopped_early:
            return "stopped early"
        return "finished" if self.trainer.finished else "unfinished"

    @property
    def divergence(self) -> Finding | None:
        """Why the run has ended with its last good weights."""
        return self.halt or (self.trainer.findings[0] if self.trainer.has_diverged else None)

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
            "loss": None if self.last_epoch is None else finite(self.last_epoch.loss),
            "validation": {name: finite(score) for name, score in self._validation(kept).items()},
            "baseline": {name: finite(found.score) for name, found in self.baseline.items()},
            "test": {name: finite(score) for name, score in self.test.items()},
            "stopped_early": self._stopped_early,
            "kept_epoch": None if kept is None else kept.epoch,
            "findings": [finding.to_dict() for finding in self.trainer.findings],
            **({} if self.divergence is None else {"error": self.divergence.message}),
        }

    def summary(self) -> str:
        beside = [
            f"Always answering {b.answer} scores {b.score:.4g}." for b in self.baseline.values()
        ]
        tested = [f"Test {name}: {score:.4g}." for name, score in self.test.items()]
        return " ".join([self._ending(), *beside, *tested])

    def _ending(self) -> str:
        trained = f"Trained {self.steps:,} steps on {self.trainer.device}"
        if self.halt is not None:
            return f"{trained}, and halted with the last good weights."
        if self.has_diverged:
            return f"{trained}, diverged, and went back to the last good weights."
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
        if self.has_diverged:
            return None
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
