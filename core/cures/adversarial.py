"""The doctor's visit to a GAN, whose trials are scored by how like the data their samples are.

A run that was cut short says little about a GAN, so other settings are only tried once the user's
own have been seen to fail.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from gradloom.core.analysis import Finding, Fix
from gradloom.core.analysis.fixes import ResetWeights, SetTraining
from gradloom.core.base.errors import GradloomError, GraphError
from gradloom.core.base.optimizers import Adam, Optimizer
from gradloom.core.cures import tuning
from gradloom.core.cures.report import DoctorProgress, DoctorReport, TrialReport
from gradloom.core.cures.variants import Data, Edit, Recipe, Variant, Variants
from gradloom.core.document.curves import Series
from gradloom.core.document.document import Document
from gradloom.core.document.state import Group
from gradloom.core.training.diagnosis.adversarial import COLLAPSED, ONE_OPTIMIZER, WON
from gradloom.core.training.diagnosis.judge import Judgement
from gradloom.core.training.diagnosis.rates import is_unusually_high, is_unusually_low
from gradloom.core.training.trainer import Trainer
from gradloom.core.training.verdict import Verdict

METRIC = "distance"

_OPTIMIZERS = Adam(1e-3, beta1=0.5), Adam(2e-4, beta1=0.5)
_FIRST_SHARE, _LAST_SHARE = 0.45, 0.92
"""Of the time: what the model as it is may take, and when all trials end."""
_FIRST_SCORED, _GROWTH = 50, 1.6
_ENOUGH_STEPS = 5000


@dataclass(eq=False)
class _Trial:
    variant: Variant
    number: int
    curve: Series = field(default_factory=Series)
    judgement: Judgement | None = None
    is_whole: bool = False
    has_failed: bool = False

    @property
    def has_learned(self) -> bool:
        return self.judgement is not None and self.judgement.verdict.kind == "learned"

    @property
    def causes(self) -> list[Finding]:
        return [edit.cause for edit in self.variant.edits]

    def report(self) -> TrialReport:
        labels = tuple(cause.fix.label for cause in self.causes if cause.fix)
        if self.judgement is None:
            return TrialReport(self.number, labels, self.curve, "running")
        return TrialReport(self.number, labels, self.curve, "failed" if self.has_failed else "done")


class GanExamination:
    """The doctor's trials of a GAN, which `Examination` hands over to it."""

    def __init__(self, document: Document, start: Variant, data: Data, seconds: float) -> None:
        """`start` is the `document` untrained."""
        self._document, self._start, self._data = document, start, data
        self._started, self._seconds = time.monotonic(), seconds
        self._trials = [_Trial(start, 0)]
        self._present: Judgement | None = None
        self._steps_per_epoch = 1

    def progress(self, activity: str, share: float) -> DoctorProgress:
        trials = tuple(trial.report() for trial in self._trials)
        return DoctorProgress(activity, share, METRIC, 1.0, trials)

    def work(self) -> Iterator[str]:
        own, settings = self._trials[0], self._document.training
        errors = [finding for finding in self._start.findings if finding.severity == "error"]
        if errors:
            own.judgement = Judgement(Verdict("did not learn", errors[0].message), errors)
            own.has_failed = True
        else:
            if self._document.progress.step:
                self._present = Trainer(self._document, self._data, settings, judged=False).judge()
            yield from self._train(own, _FIRST_SHARE * self._seconds)
        if self._judgement.verdict.kind == "learned" or own.has_learned:
            return
        fixed = Variants(self._start).build(Recipe(settings.optimizer))
        if fixed is None:
            raise GraphError(errors[0].message, errors[0].nodes)
        for finding in own.judgement.findings if own.judgement else ():
            if finding.code == ONE_OPTIMIZER and finding.fix:
                fixed = fixed.after(Edit(replace(finding, symptoms=()), True)) or fixed
        candidates = [fixed] * bool(fixed.edits) + list(self._retuned(fixed))
        for place, variant in enumerate(candidates):
            left = self._started + _LAST_SHARE * self._seconds - time.monotonic()
            if left <= 0:
                return
            self._trials.append(trial := _Trial(variant, len(self._trials)))
            yield from self._train(trial, left / min(len(candidates) - place, 2))
            if trial.has_learned:
                return

    def _retuned(self, fixed: Variant) -> Iterator[Variant]:
        """The variants with other settings that the user's own run gives cause for."""
        own, settings = self._trials[0], self._document.training
        name = fixed.document.graph.losses()[0].name
        is_odd = any(not tuning.has_usual_rate(o) for o in self._optimizers)
        if not (own.is_whole or own.has_failed or is_odd or self._judgement.verdict.is_bad):
            return
        if self._judgement.verdict.is_bad and not (is_odd or self._judgement.findings):
            return  # it ended on a swing of the contest
        steps = settings.epochs * self._steps_per_epoch if own.is_whole else _ENOUGH_STEPS
        longer: list[Finding] = []
        if steps < _ENOUGH_STEPS:
            epochs = -(-_ENOUGH_STEPS // self._steps_per_epoch)
            longer = [tuning.epochs_cause(name, settings.epochs, epochs, self._steps_per_epoch)]
            if settings.schedule is not None:
                fix = SetTraining({"epochs": epochs, "schedule": None})
                label = f"Train for {epochs:,} epochs, at a steady rate"
                longer = [replace(longer[0], fix=Fix(label, (fix,)))]
        recipes = [longer] * bool(longer and not is_odd)
        for optimizer in _OPTIMIZERS:
            if set(self._optimizers) != {optimizer}:
                cause = self._optimizer_cause(name, optimizer)
                recipes += [[cause]] * (is_odd or not longer) + [[cause, *longer]] * bool(longer)
        for causes in recipes:
            variant = fixed
            for cause in causes:
                variant = variant.after(Edit(cause, False)) or variant
            yield variant

    @property
    def _optimizers(self) -> list[Optimizer]:
        groups = self._document.graph.groups() or [""]
        return list(map(self._document.training.optimizer_of, groups))

    def _optimizer_cause(self, node: str, optimizer: Adam) -> Finding:
        groups = tuple(Group(group.name) for group in self._document.training.groups)
        label = f"Train both networks with Adam, a learning rate of {optimizer.lr:g} and beta1 0.5"
        fix = Fix(label, (SetTraining({"optimizer": optimizer, "groups": groups}),))
        for is_odd, way in ((is_unusually_high, "high"), (is_unusually_low, "low")):
            if odd := next(filter(is_odd, self._optimizers), None):
                message = f"The learning rate of {odd.lr:g} is too {way} for {odd.name}."
                faults = tuple(f for f in self._judgement.findings if f.confidence == "observed")
                code = f"rate-too-{way}"
                return Finding(code, "warning", [node], message, fix, "observed", symptoms=faults)
        if fault := next((f for f in self._judgement.findings if f.code in (WON, COLLAPSED)), None):
            return replace(fault, fix=fix)
        message = "With these optimizers the two networks do not settle."
        return Finding("weak-optimizer", "warning", [node], message, fix, "observed")

    def _train(self, trial: _Trial, seconds: float) -> Iterator[str]:
        activity = " + ".join(trial.report().edits) or "Training your model as it is"
        yield activity
        try:
            trainer = trial.variant.trainer()
            self._steps_per_epoch, due = trainer.steps_per_epoch, _FIRST_SCORED
            deadline = time.monotonic() + seconds
            for snapshot in trainer.run():
                if time.monotonic() > deadline:
                    break
                if snapshot.progress.step >= due and not trainer.finished:
                    due = round(_GROWTH * snapshot.progress.step)
                    _score(trial, trainer)
                yield activity
            _score(trial, trainer)
            trial.is_whole, trial.judgement = trainer.finished, trainer.judge()
            trial.has_failed = trainer.has_ended and not trainer.finished
        except GradloomError as error:
            if not trial.number:
                raise
            trial.judgement = Judgement(Verdict("did not learn", str(error)), [])
            trial.has_failed = True

    @property
    def _judgement(self) -> Judgement:
        """On the model as it is: its trained weights, or else its trial."""
        own = self._trials[0]
        if self._present is not None and self._present.verdict.kind != "too short":
            named = {finding.code for finding in self._present.findings}
            more = own.judgement.findings if own.judgement and self._present.verdict.is_bad else []
            findings = self._present.findings + [f for f in more if f.code not in named]
            return self._present._replace(findings=findings)
        if own.judgement is None:
            return Judgement(Verdict("too short", "The first trial had not ended."), [])
        is_cut = not (own.is_whole or own.has_failed or own.has_learned)
        if is_cut and all(f.code in ("not-learning", COLLAPSED) for f in own.judgement.findings):
            message = "The time ran out before its run had ended, and a GAN can settle late."
            return Judgement(Verdict("too short", message), [])
        return own.judgement

    def report(self) -> DoctorReport:
        own, *others = self._trials
        judgement = self._judgement
        certain = [t for t in others[:1] if all(edit.is_certain for edit in t.variant.edits)]
        best = next((t for t in others if t.has_learned), None) or next(iter(certain), None)
        causes = best.causes if best else []
        edits = tuple(cause.fix for cause in causes if cause.fix)
        named = {f.code for cause in causes for f in (cause, *cause.symptoms)}
        causes += [
            f for f in judgement.findings if f.code not in named and not (best and f.symptoms)
        ]
        steps = (ResetWeights(),) * bool(self._document.progress.step)
        cure = Fix("Apply the Doctor's Cure", (*steps, *(s for e in edits for s in e.steps)))
        return DoctorReport(
            judgement.verdict,
            self._summary(best),
            tuple(causes),
            edits,
            cure if edits else None,
            METRIC,
            "training",
            1.0,
            own.report(),
            best.report() if best else None,
            tuple(trial.report() for trial in self._trials),
            (),
        )

    def _summary(self, best: _Trial | None) -> str:
        scale = "A distance of 0 means samples just like the data, and 1 always the mean row."
        verdict = self._judgement.verdict
        if best is not None and best.has_learned:
            return f"With these edits a copy made samples like the data. {scale}"
        if best is not None:
            return f"The graph has faults to mend, but a mended copy had not yet learned. {scale}"
        if verdict.kind == "learned":
            return f"The GAN is sound, and needs no edit. {scale}"
        if self._trials[0].has_learned:
            return f"A copy learned with the same settings. Train on, or reset and train. {scale}"
        if not verdict.is_bad:
            return f"No fault was found so far. Train it, or give the doctor more time. {scale}"
        return f"No edit that was tried cured it in this time. {scale}"


def _score(trial: _Trial, trainer: Trainer) -> None:
    epochs = trainer.progress.step / trainer.steps_per_epoch
    is_new = not len(trial.curve) or epochs > trial.curve.steps[-1]
    if is_new and (found := trainer.likeness()) is not None:
        trial.curve = trial.curve.extended(np.array([epochs]), [found.distance])
