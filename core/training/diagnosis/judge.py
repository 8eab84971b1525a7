"""Gives the verdict on a run, with the findings that explain it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from gradloom.core.analysis import Finding, split_muted, training_warnings
from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.base.dtypes import Array
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import required_value
from gradloom.core.engine.plan.faults import KernelFaultError
from gradloom.core.graph.keys import LeafKey
from gradloom.core.training.batches import Batches
from gradloom.core.training.diagnosis.assessment import Assessment, Assessor
from gradloom.core.training.diagnosis.causes import (
    HAZARDS,
    LEAKS,
    SCALES,
    explains,
    gathered,
    may_be_a_symptom,
)
from gradloom.core.training.diagnosis.divergence import DIVERGED
from gradloom.core.training.diagnosis.grading import Grades
from gradloom.core.training.diagnosis.missed_classes import MISSED_CLASS, missed_classes
from gradloom.core.training.diagnosis.rates import (
    RateTrials,
    affordable_steps,
    is_unusually_high,
    is_unusually_low,
    rate_finding,
    usual_rate,
)
from gradloom.core.training.steps.stepper import Stepper
from gradloom.core.training.verdict import FEWEST_STEPS, Verdict, VerdictKind

ASK_THE_DOCTOR = " Run the doctor, which tries cures on copies and tests the data."

# Scoring a row costs about a third of training on it, so these shares cost about 1% of a run.
_SHARE_OF_TRAINED, _SHARE_OF_VALIDATED = 0.03, 0.15
_FEWEST_ROWS, _MOST_TRAINING_ROWS, _MOST_VALIDATION_ROWS = 128, 1024, 4096
_FREE_SECONDS = 0.002
_FIRST_ROWS, _FIRST_ANSWERS = 16, 1 << 18
"""Where rows are dear or have many answers, a sample within these bounds is tried first."""
_BARELY_MOVED = 0.02
"""Of the weights' size."""
_USED_UP = 0.1
"""With less than this left of the rate by a schedule or a warm-up, the rate is not at fault."""
_FAILED_UNITS = ("dead-units", "saturated-units")


class Judgement(NamedTuple):
    verdict: Verdict
    findings: list[Finding]
    """A halt comes first."""
    validation: Assessment | None = None


def too_short(steps: int, figures: str) -> Verdict:
    subject = f"{steps} step{'s are' if steps > 1 else ' is'}"
    return Verdict("too short", f"{subject} too few to judge by: {figures}.")


@dataclass(frozen=True, eq=False)
class Judge:
    """A run as it stands, to be judged once."""

    document: Document
    """As the run found it, with the run's settings."""
    stepper: Stepper
    assessor: Assessor
    batches: Batches
    observed: Sequence[Finding]
    """What was found while training, a halt first."""
    context: Callable[[], AnalysisContext]
    kept: Mapping[LeafKey, Array]
    """The weights to judge, where they are not the present ones."""
    steps_before: int
    steps_done: int
    steps_planned: int
    swing: str | None
    """A clause on how the loss rose or bounced, if it did."""
    headline: str | None = None
    """A metric to word the verdict by, in the place of plain accuracy or RMSE."""

    def judgement(self, tries_rates: bool) -> Judgement:
        if not self._steps and self._halt is None:
            return Judgement(Verdict("too short", "The model has not trained yet."), [])
        try:
            with self.stepper.holding(self.kept):
                grades = self._grades()
                return self._judged(grades, tries_rates)._replace(validation=grades.validation)
        except KernelFaultError as fault:  # in a row that training had not come to
            verdict = Verdict("did not learn", f"The model cannot be scored. {fault}")
            return Judgement(verdict, list(self.observed))

    @property
    def _steps(self) -> int:
        return self.steps_before + self.steps_done

    @cached_property
    def _halt(self) -> Finding | None:
        return next((finding for finding in self.observed if finding.severity == "error"), None)

    @cached_property
    def _codes(self) -> set[str]:
        return {finding.code for finding in self.observed}

    @property
    def _has_blown_up(self) -> bool:
        return self._halt is not None or DIVERGED in self._codes

    @property
    def _loss_name(self) -> str:
        return self.document.graph.losses()[0].name

    def _grades(self) -> Grades:
        batches, size = self.batches, self.batches.batch_size
        free, trained = _FREE_SECONDS / self.stepper.costs.row, self.steps_done * size
        fewest = max(_FEWEST_ROWS, size, free)
        epochs = self.steps_done / batches.steps_per_epoch
        validated = _SHARE_OF_VALIDATED * epochs * len(batches.validation_rows)
        most = int(min(max(fewest, validated), _MOST_VALIDATION_ROWS))
        # A small sample would hold few rows of a rare class, and differ from the run's own score.
        validation = self.assessor.assess(
            "validation", None if self.headline else most, self.headline
        )

        def graded(rows: int) -> Grades:
            training = self.assessor.assess("training", rows, self.headline)
            assert training is not None
            return Grades(training, validation)

        rows = int(min(max(fewest, _SHARE_OF_TRAINED * trained), _MOST_TRAINING_ROWS))
        if self.headline:
            as_many = len(batches.validation_rows) or _MOST_TRAINING_ROWS
            return graded(max(rows, min(as_many, _MOST_VALIDATION_ROWS)))
        tables = self.stepper.answer_tables
        width = tables.predictions.type.size / (tables.steps * size) if tables else 1
        first = min(max(free, _SHARE_OF_TRAINED * trained), _FIRST_ANSWERS / max(width, 1))
        first = math.ceil(max(first, _FIRST_ROWS) / size) * size
        if 2 * first <= rows and not (grades := graded(first)).is_in_doubt:
            return grades
        return graded(rows)

    def _judged(self, grades: Grades, tries_rates: bool) -> Judgement:
        is_weak = grades.failure is not None or grades.is_little
        if is_weak and self._steps < FEWEST_STEPS and not self._has_blown_up:
            return Judgement(too_short(self._steps, grades.figures()), list(self.observed))
        observed, missed = self._with_overfitting(grades), self._missed_classes(grades)
        causes = self._static_causes(grades, observed + missed)
        rate = self._rate(grades, causes) if tries_rates and self.steps_done else None
        causes += split_muted(self.document, [rate] if rate else [])[0]
        halt = [self._halt] if self._halt else []
        if self._halt and rate in causes and rate is not None:
            halt = [replace(self._halt, message=f"{self._halt.message} {rate.message}")]
        kind = self._kind(grades, causes, observed + missed)
        failure = [self._not_learning(grades)] if grades.failure and not halt else []
        found = gathered(causes + observed + split_muted(self.document, failure)[0] + missed)
        if not self._is_poor(grades):  # a static warning then has a place only beside a symptom
            found = [
                f for f in found if f.symptoms or f.code in LEAKS or f.confidence == "observed"
            ]
        has_threshold = self.document.threshold is not None
        return Judgement(
            grades.verdict(kind, self._note(grades, kind), has_threshold), halt + found
        )

    def _is_poor(self, grades: Grades) -> bool:
        return not grades.is_good or grades.failure is not None or self._halt is not None

    def _kind(self, grades: Grades, causes: list[Finding], observed: list[Finding]) -> VerdictKind:
        if grades.failure is not None:
            return "did not learn"
        if grades.may_rest_on_leak and any(cause.code in LEAKS for cause in causes):
            return "too good to trust"
        is_hampered = causes or any(
            (f.code, f.severity) == (MISSED_CLASS, "warning") for f in observed
        )
        if grades.is_little or (is_hampered and not grades.is_good):
            return "learned little"
        return "overfits" if any(f.code == "overfitting" for f in observed) else "learned"

    def _note(self, grades: Grades, kind: VerdictKind) -> str:
        if self._has_blown_up:
            ending = "halted" if self._halt else "diverged"
            return f"Training {ending}, and these are the scores of its last good weights."
        is_unchecked = grades.validation is None and len(self.batches.training_rows) > 1
        return "No rows were held out to check that." * (is_unchecked and kind == "learned")

    def _with_overfitting(self, grades: Grades) -> list[Finding]:
        """What was observed, with overfitting judged by the scores of the weights that are kept."""
        found = [finding for finding in self.observed if finding is not self._halt]
        if grades.generalizes:  # only its confidence has grown
            return [finding for finding in found if finding.code != "overfitting"]
        is_handled = self.document.training.patience is not None or self._has_blown_up
        if "overfitting" in self._codes or is_handled or grades.failure or not grades.has_wide_gap:
            return found
        message = (
            f"The model is memorising its rows: {grades.figures()}. Stop early, add Dropout or "
            "weight decay, or train on more data."
        )
        gap = Finding("overfitting", "warning", [self._loss_name], message, confidence="observed")
        return found + split_muted(self.document, [gap])[0]

    def _missed_classes(self, grades: Grades) -> list[Finding]:
        compared = self.stepper.comparison
        if compared is None or self._has_blown_up:
            return []
        found = missed_classes(grades, self.assessor, self.document.graph.nodes[compared.loss])
        return split_muted(self.document, found)[0]

    def _static_causes(self, grades: Grades, observed: list[Finding]) -> list[Finding]:
        """The analysis's warnings that bear on how the run went."""
        is_poor = self._is_poor(grades)
        of_faults = is_poor or any(map(may_be_a_symptom, observed))
        if not (of_faults or grades.may_rest_on_leak):
            return []

        def bears(warning: Finding) -> bool:
            if warning.code in LEAKS:
                return True
            if warning.code in HAZARDS and warning.nodes[0] != self._loss_name:
                return self._halt is not None
            return is_poor or any(explains(warning, finding) for finding in observed)

        warnings = training_warnings(self.context(), grades.may_rest_on_leak, of_faults)
        return list(filter(bears, warnings))

    def _rate(self, grades: Grades, causes: list[Finding]) -> Finding | None:
        optimizer, codes = self.stepper.optimizer, {cause.code for cause in causes}
        if (grades.is_good and not self._has_blown_up) or "degenerate-norm" in codes:
            return None
        # With unscaled data no usual rate works, and the scale is the cause.
        is_excused = not codes.isdisjoint(SCALES) and not grades.is_good
        if self._halt is not None and (self._has_bad_data or not codes.isdisjoint(HAZARDS)):
            return None
        sign = self._sign_of_high(grades)
        if sign and optimizer.lr and (is_unusually_high(optimizer) or not is_excused):
            return self._too_high(grades, sign, is_explained=bool(causes) and not grades.is_good)
        if self._has_blown_up or is_excused or self.stepper.rate_factor(self.steps_done) < _USED_UP:
            return None
        # Weights also stay put if no gradient reaches them, or if they have converged before.
        is_odd = not causes and self._codes <= {"weights-unchanged"} and self._is_first_run
        is_low = is_unusually_low(optimizer)
        affordable = affordable_steps(self.stepper, self.steps_done, is_long_shot=not is_low)
        if not (affordable and (is_low or is_odd)):
            return None
        if (moved := self.stepper.movement()) >= _BARELY_MOVED and not is_low:
            return None
        trial = self._trials(affordable).higher(self.stepper.start_values)
        sign = f"in {self.steps_done:,} steps the weights moved by {moved * 100:.2g}% of their size"
        return trial and rate_finding(self._loss_name, optimizer, trial, sign, resets=False)

    @property
    def _is_first_run(self) -> bool:
        return not self.steps_before

    @property
    def _has_bad_data(self) -> bool:
        inputs = {node.name for node in self.document.graph.of_type("Input")}
        return self._halt is not None and inputs.issuperset(self._halt.nodes[:1])

    def _sign_of_high(self, grades: Grades) -> str | None:
        if self._halt is not None:
            return "its steps overshot until the numbers overflowed"
        if self.swing is not None:
            return self.swing
        if self._has_blown_up or "exploding-gradient" in self._codes:
            return "its steps overshot, and grew ever larger"
        if grades.training.gives_one_answer and not self._codes.isdisjoint(_FAILED_UNITS):
            return "its steps threw the weights so far that the model gives one answer"
        return "its steps overshoot" if is_unusually_high(self.stepper.optimizer) else None

    def _too_high(self, grades: Grades, sign: str, is_explained: bool) -> Finding | None:
        stepper = self.stepper
        is_usual = stepper.optimizer.lr <= usual_rate(stepper.optimizer)
        is_long_shot = is_usual and not self._has_blown_up
        if not (affordable := affordable_steps(stepper, self.steps_done, is_long_shot)):
            return None
        trials = self._trials(affordable)
        resets, start = not grades.is_good, self.kept
        if resets and self._is_first_run:
            start = stepper.start_values
        elif resets:
            untrained = self.document.without_history()
            untrained.reset_training()
            start = {leaf.key: required_value(untrained, leaf) for leaf in stepper.changing}
        trial = trials.lower(start, self._has_blown_up and not is_explained)
        # Earlier training, at another rate, may be what spoiled the weights.
        is_in_doubt = resets and not self._is_first_run and not self._has_blown_up
        if trial is None or (is_in_doubt and trials.is_cured_by_restart(start, trial)):
            return None
        return rate_finding(self._loss_name, stepper.optimizer, trial, sign, resets)

    def _trials(self, affordable: int) -> RateTrials:
        done, planned = self.steps_done, max(self.steps_planned, self._steps)
        return RateTrials(self.stepper, self.assessor, self.batches, done, planned, affordable)

    def _not_learning(self, grades: Grades) -> Finding:
        where = "does no better than guessing"
        if grades.failure == "validation" and grades.trails_forecast:
            how = "hardly" if grades.leading.skill > 0 else "no"
            where = f"forecasts later rows {how} better than repeating an earlier value does"
        elif grades.failure == "validation":
            where += " on rows that it has not trained on, so check that each has its own target"
        elif grades.training.plain_skill.value > 0 and not grades.training.gives_one_answer:
            where = "does hardly better than guessing"
        message = f"After {self._steps:,} steps the model {where}: {grades.figures()}."
        message += ASK_THE_DOCTOR * self.document.allows_doctor
        return Finding("not-learning", "warning", [self._loss_name], message, confidence="observed")
