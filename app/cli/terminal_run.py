"""Shows a training run in the terminal: its progress, and its result as text or JSON."""

import math
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from gradloom.app.cli.output import finding_text, messages, say, warn
from gradloom.app.cli.progress import ProgressView
from gradloom.app.system.interrupts import interruptible
from gradloom.core.analysis import Finding
from gradloom.core.base.errors import GradloomError
from gradloom.core.base.formatting import finite_or_none
from gradloom.core.document.document import Document
from gradloom.core.document.headline import Headline
from gradloom.core.tasks import PERPLEXITY, TASKS
from gradloom.core.tasks.formulas import perplexity_of
from gradloom.core.training.reports import EpochReport, RunResult

if TYPE_CHECKING:
    from gradloom.core.data import Dataset
    from gradloom.core.evaluation.results import Baseline
    from gradloom.core.training.trainer import Trainer

CHECKPOINT_SECONDS = 60.0
_QUIET_SECONDS = 10.0
"""A run that ends sooner prints its findings only then, when their causes are known."""


def _key(finding: Finding) -> tuple[str, ...]:
    return finding.code, *finding.nodes[:1]


def _facts(headline: Headline) -> dict[str, object]:
    interval, rare = headline.interval, headline.rare_class
    return {
        "metric": headline.metric,
        "intervals": {} if interval is None else {headline.metric: list(interval)},
        **({} if rare is None else {"rare_class": asdict(rare)}),
    }


class FindingPrinter:
    """Prints each finding once, although its figures move as the run goes on."""

    def __init__(self) -> None:
        self._printed: set[tuple[str, ...]] = set()

    def print(self, findings: Sequence[Finding]) -> None:
        for finding in findings:
            symptoms = tuple(s for s in finding.symptoms if _key(s) not in self._printed)
            if _key(finding) not in self._printed:
                messages.print(finding_text(replace(finding, symptoms=symptoms)))
            elif symptoms:
                lines = "".join(f"\n  {s.message} [{s.code}]" for s in symptoms)
                say(f"The warning above on '{finding.nodes[0]}' explains what followed:{lines}")
            self._printed.update(map(_key, (finding, *symptoms)))


@dataclass
class TerminalRun:
    """A trainer's run as the `train` command reports it."""

    trainer: "Trainer"
    printer: FindingPrinter
    is_language: bool = False
    """Whether to give the validation loss and perplexity, which language models are known by."""
    interrupted: bool = False
    failure: GradloomError | None = None
    baseline: dict[str, "Baseline"] = field(default_factory=dict)
    test: dict[str, float] = field(default_factory=dict)
    _loss_terms: list[Mapping[str, float]] = field(default_factory=list)

    def finish(self, view: ProgressView, checkpoint: Callable[[], object]) -> None:
        """Train to the end, or to an interrupt or a failure. Interrupts must be held."""
        trainer, start = self.trainer, self.trainer.progress
        total = (trainer.final_epoch - start.epoch) * trainer.steps_per_epoch
        snapshots, started = trainer.run(), time.monotonic()
        due = started + CHECKPOINT_SECONDS
        try:
            while not trainer.has_ended:
                with interruptible():
                    snapshot = next(snapshots, None)
                if snapshot is None:
                    break
                self._loss_terms += [epoch.loss_terms for epoch in snapshot.epochs]
                scores = self._scores(trainer.last_epoch)
                text = f"Epoch {snapshot.progress.epoch}/{trainer.final_epoch}{scores}"
                if snapshot.frozen_rows is None:
                    view.show("train", text, snapshot.progress.step - start.step, total)
                else:
                    done, rows = snapshot.frozen_rows
                    text = f"First pass of the frozen layers: row {done:,}/{rows:,}"
                    view.show("frozen", text, done, rows)
                if time.monotonic() >= started + _QUIET_SECONDS and not trainer.has_ended:
                    self.printer.print(snapshot.findings)
                if time.monotonic() >= due and not trainer.finished:
                    checkpoint()
                    due = time.monotonic() + CHECKPOINT_SECONDS
            with interruptible():  # the verdict's trials can take as long as the run did
                trainer.result()
                trainer.final_score()
        except KeyboardInterrupt:
            self.interrupted = True
        except GradloomError as error:
            self.failure = error

    def compare(self, document: Document, dataset: "Dataset") -> None:
        """Find the baseline and the test score, if the graph's output answers the target."""
        from gradloom.core.evaluation.evaluation import baseline, evaluate
        from gradloom.core.evaluation.units import as_used

        split = dataset.split
        for metric in self._metrics if len(split.validation) else ():
            found = baseline(as_used(dataset, document.graph), "validation", metric)
            if found is not None and math.isfinite(found.score):
                self.baseline[metric] = found
        if len(split.test):
            try:
                with interruptible():
                    evaluation = evaluate(document, dataset, "test", with_linear=False)
                scores = evaluation.scores
                names = [evaluation.metric, TASKS[evaluation.task].metric]
                self.test = {n: scores[n].value for n in names if not math.isnan(scores[n].value)}
            except KeyboardInterrupt:
                self.interrupted = True
            except GradloomError as error:
                warn(f"The test rows cannot be scored. {error}")

    def to_dict(self, result: RunResult) -> dict[str, object]:
        kept, last, final = result.kept_epoch, result.last_epoch, result.headline
        return {
            "device": self.trainer.device,
            "steps": result.steps,
            "loss": None if last is None else finite_or_none(last.loss),
            **({"groups": self._group_curves()} if len(self.trainer.groups) > 1 else {}),
            "validation": {n: finite_or_none(x) for n, x in self._validation(kept, final).items()},
            **({} if final is None else _facts(final)),
            "baseline": {
                name: finite_or_none(found.score) for name, found in self.baseline.items()
            },
            "test": {name: finite_or_none(score) for name, score in self.test.items()},
            "stopped_early": result.stopped_early,
            "kept_epoch": None if kept is None else kept.epoch,
            "verdict": result.verdict and result.verdict.kind,
            "summary": result.verdict and result.verdict.message,
            "findings": [finding.to_dict() for finding in result.findings],
            **({} if result.error is None else {"error": result.error.message}),
        }

    def summary(self, result: RunResult, file: str, saved: Path | None, has_doctor: bool) -> str:
        """The figures, then the verdict, and the commands that it calls for."""
        verdict = result.verdict
        lines = [self._figures(result), *([verdict.message] if verdict else [])]
        if has_doctor and verdict is not None and (verdict.is_bad or result.error is not None):
            doctor = f"gradloom doctor {shlex.quote(file)}"
            lines.append(f"To look for the cause and try cures, run: {doctor}")
        if verdict is not None and verdict.offers_threshold:
            model = "MODEL" if saved is None else shlex.quote(str(saved))
            first = "train with --out MODEL and " * (saved is None)
            command = f"gradloom evaluate {model} --recall 0.8 --out {model}"
            lines.append(f"To choose a threshold for 80% recall, {first}run: {command}")
        return "\n".join(lines)

    def _group_curves(self) -> dict[str, list[float | None]]:
        """Each optimizer group's loss in each epoch of this run."""
        return {
            group: [finite_or_none(terms[group]) for terms in self._loss_terms]
            for group in self.trainer.groups
        }

    def _figures(self, result: RunResult) -> str:
        usual = self.baseline.get(self.trainer.headline or "")
        by = f" by {self.trainer.headline}" * (len(self._metrics) > 1)
        beside = [f"Always answering {usual.answer} scores {usual.score:.4g}{by}."] if usual else []
        tested = [f"Test {name}: {score:.4g}." for name, score in self.test.items()]
        return " ".join([self._ending(result), *beside, *tested])

    def _ending(self, result: RunResult) -> str:
        trained = f"Trained {result.steps:,} steps on {self.trainer.device}"
        if result.halt is not None:
            return f"{trained}, and halted with the last good weights."
        if result.has_diverged:
            return f"{trained}, diverged, and went back to the last good weights."
        kept, last = result.kept_epoch, result.last_epoch
        if kept is None or last is None or kept.epoch == last.epoch:
            return f"{trained}{self._scores(last, result.headline)}."
        stop = f" and stopped early after epoch {last.epoch}" if result.stopped_early else ""
        scores = self._scores(kept, result.headline)
        return f"{trained}{stop}. Kept the best epoch, {kept.epoch}{scores}."

    @property
    def _metrics(self) -> list[str]:
        """The headline, and then the loss's own metric if that is another."""
        return list(dict.fromkeys(filter(None, (self.trainer.headline, self.trainer.metric))))

    def _validation(self, epoch: EpochReport | None, final: Headline | None) -> dict[str, float]:
        if epoch is None:
            return {}
        headline = epoch.validation_headline if final is None else final.score
        scores = {self.trainer.headline: headline, self.trainer.metric: epoch.validation_score}
        if self.is_language and (loss := epoch.validation_loss) is not None:
            known = {name: score for name, score in scores.items() if score is not None}
            scores = {"loss": loss, PERPLEXITY.name: perplexity_of(loss), **known}
        return {name: score for name, score in scores.items() if name and score is not None}

    def _scores(self, epoch: EpochReport | None, final: Headline | None = None) -> str:
        if epoch is None:
            return ""
        text = f": loss {epoch.loss:.4g}"
        if len(self.trainer.groups) > 1:
            text += f" ({', '.join(f'{name} {x:.4g}' for name, x in epoch.loss_terms.items())})"
        for place, (name, score) in enumerate(self._validation(epoch, final).items()):
            text += f", {'validation ' * (not place or not self.is_language)}{name} {score:.4g}"
            if final is not None and final.metric == name and final.interval is not None:
                text += " (95% interval {:.3g} to {:.3g})".format(*final.interval)
        return text
