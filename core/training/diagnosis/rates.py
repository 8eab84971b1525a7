"""Tries other learning rates briefly, when signs point to the rate. The trial is the diagnosis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis import Finding, Fix
from gradloom.core.analysis.fixes import ResetWeights, SetTraining, Step
from gradloom.core.base.dtypes import Array
from gradloom.core.base.optimizers import SGD, Momentum, Optimizer
from gradloom.core.engine.plan.faults import KernelFaultError
from gradloom.core.graph.keys import LeafKey
from gradloom.core.tasks import metric_named
from gradloom.core.training.batches import Batches, BatchIndices
from gradloom.core.training.diagnosis.assessment import Assessment, Assessor, spread
from gradloom.core.training.diagnosis.grading import is_above_chance, merit, score_text
from gradloom.core.training.steps.stepper import Stepper
from gradloom.core.training.verdict import FEWEST_STEPS

TOO_HIGH, TOO_LOW = "rate-too-high", "rate-too-low"


class _Rates(NamedTuple):
    """An optimizer's good first try, and the rates from which on it is unusually low or high."""

    low: float
    usual: float
    high: float


_RATES = {
    "SGD": _Rates(1e-3, 0.1, 3.0),
    "Momentum": _Rates(1e-4, 0.03, 0.5),
    "AdaGrad": _Rates(1e-3, 0.1, 1.0),
    "AdaDelta": _Rates(1e-2, 1.0, 30.0),
}
_OTHERS_RATES = _Rates(3e-5, 3e-3, 0.1)
_TRIALS = 3
_TRIAL_SECONDS = 1.0
_CHEAP_STEP, _SHARE_OF_RUN = 0.0005, 0.05
"""A usual rate is seldom at fault, so with slower steps its trials get only a share of the run."""
_FEWEST_STEPS = 50
"""For a lower rate, which may need longer than the run that failed."""
_SCORED_ROWS, _FEWEST_TO_SPLIT = 256, 60
_CLEAR_GAIN, _TIE = 0.15, 0.03
"""Of skill."""
_MOST_ROWS_A_CALL = 1 << 18


class Trial(NamedTuple):
    optimizer: Optimizer
    steps: int
    assessment: Assessment

    @property
    def skill(self) -> float:
        return merit(self.assessment).value

    @property
    def sentence(self) -> str:
        label = metric_named(self.assessment.metric).label
        return (
            f"In a trial of {self.steps:,} step{'s' * (self.steps != 1)} at "
            f"{self.optimizer.lr:g}, the {label} came to {score_text(self.assessment)}."
        )


def usual_rate(optimizer: Optimizer) -> float:
    return _RATES.get(optimizer.name, _OTHERS_RATES).usual


def is_unusually_low(optimizer: Optimizer) -> bool:
    return optimizer.lr <= _RATES.get(optimizer.name, _OTHERS_RATES).low


def is_unusually_high(optimizer: Optimizer) -> bool:
    return optimizer.lr >= _RATES.get(optimizer.name, _OTHERS_RATES).high


def takes_bounded_steps(optimizer: Optimizer) -> bool:
    """Whether no gradient, however large, moves a weight far in one step."""
    return not isinstance(optimizer, SGD | Momentum) and not is_unusually_high(optimizer)


def affordable_steps(stepper: Stepper, steps_done: int, is_long_shot: bool) -> int:
    """The steps that all trials together may take; 0 if they would be too short to show much."""
    if is_long_shot and stepper.costs.step > _CHEAP_STEP:
        steps = int(_SHARE_OF_RUN * steps_done)
        return steps if steps >= _TRIALS * FEWEST_STEPS else 0
    return max(steps_done, int(_TRIAL_SECONDS / stepper.costs.step), 1)


@dataclass
class RateTrials:
    """Trains at other rates on a run's own stepper, which it leaves as it was."""

    stepper: Stepper
    assessor: Assessor
    batches: Batches
    steps_done: int
    steps_planned: int
    affordable: int

    def __post_init__(self) -> None:
        rows = self.batches.training_rows
        self._scored = self.assessor.sample("validation", _SCORED_ROWS)
        if len(self._scored) < _FEWEST_TO_SPLIT // 4:
            self._scored = self.assessor.sample("training", _SCORED_ROWS)
            if len(rows) >= _FEWEST_TO_SPLIT:  # or memorising shuffled labels would pass for a cure
                self._scored = spread(self._scored, len(rows) // 4)
                rows = np.setdiff1d(rows, self._scored)
        self._rows = rows
        self._is_held_out = self._scored[0] not in rows

    def higher(self, start: Mapping[LeafKey, Array]) -> Trial | None:
        """A higher rate that does clearly better than the present weights."""
        optimizer = self.stepper.optimizer
        first = max(optimizer.lr, _RATES.get(optimizer.name, _OTHERS_RATES).low, 1e-4) * 10
        rates = [first * 10**power for power in range(_TRIALS)]
        best = self._best(start, rates, self._steps(self.steps_planned))
        return best if best and self._gains(best) else None

    def lower(self, start: Mapping[LeafKey, Array], has_failed: bool) -> Trial | None:
        """A lower rate that does clearly better; after a blow-up, one that stays sound."""
        optimizer = self.stepper.optimizer
        usual = 10 ** math.floor(math.log10(_RATES.get(optimizer.name, _OTHERS_RATES).high / 5))
        rates = [min(optimizer.lr / 10, usual) / 10**power for power in range(_TRIALS)]
        steps = self._steps(max(self.steps_planned, _FEWEST_STEPS))
        best = self._best(start, rates, steps)
        if best is None or self._gains(best):
            return best
        with self.stepper.holding(start):
            untouched = self.assessor.score(self._scored)
        is_sound = best.skill >= merit(untouched).value - _CLEAR_GAIN
        has_outlasted = steps > self.steps_done or is_above_chance(best.assessment)
        return best if has_failed and is_sound and has_outlasted else None

    def is_cured_by_restart(self, start: Mapping[LeafKey, Array], trial: Trial) -> bool:
        """Whether the present rate does as well as the trial's, from the same weights."""
        control = self._try(start, self.stepper.optimizer, trial.steps)
        return control is not None and control.skill > trial.skill - _CLEAR_GAIN

    def _steps(self, most: int) -> int:
        return max(min(self.affordable // _TRIALS, most), 1)

    def _gains(self, trial: Trial) -> bool:
        before = max(merit(self.assessor.score(self._scored)).value, 0)
        is_real = not self._is_held_out or is_above_chance(trial.assessment)
        return is_real and trial.skill >= before + _CLEAR_GAIN

    def _best(self, start: Mapping[LeafKey, Array], rates: list[float], steps: int) -> Trial | None:
        """The lowest rate of those that do best, since a short trial flatters the high ones."""
        optimizers = [replace(self.stepper.optimizer, lr=float(f"{rate:.1g}")) for rate in rates]
        tried = [trial for each in optimizers if (trial := self._try(start, each, steps))]
        top = max((trial.skill for trial in tried), default=0)
        near = [trial for trial in tried if trial.skill >= top - _TIE]
        return min(near, key=lambda trial: trial.optimizer.lr, default=None)

    def _try(
        self, start: Mapping[LeafKey, Array], optimizer: Optimizer, steps: int
    ) -> Trial | None:
        """None if it gave NaN or infinity."""
        stepper, size = self.stepper, self.batches.batch_size
        generator, most = np.random.default_rng(0), max(_MOST_ROWS_A_CALL // size, 1)
        order = np.empty(0, np.int64)
        try:
            with stepper.restarted(start):
                for done in range(0, steps, stride := min(stepper.capacity, most)):
                    count = min(stride, steps - done) * size
                    if len(order) < count:
                        epochs = np.tile(self._rows, (math.ceil(count / len(self._rows)), 1))
                        order = np.append(order, generator.permuted(epochs, axis=1))
                    indices, order = BatchIndices(order[:count].reshape(-1, size)), order[count:]
                    if not np.isfinite(stepper.try_steps(indices, done, optimizer).losses).all():
                        return None
                found = self.assessor.score(self._scored)
        except KernelFaultError:
            return None
        return Trial(optimizer, steps, found) if math.isfinite(found.score) else None


def rate_finding(node: str, optimizer: Optimizer, trial: Trial, sign: str, resets: bool) -> Finding:
    """The finding for a trial that confirmed a `sign`, which is a clause."""
    is_low = trial.optimizer.lr > optimizer.lr
    steps: list[Step] = [SetTraining({"optimizer": trial.optimizer})]
    label = f"Set the learning rate to {trial.optimizer.lr:g}"
    if resets:
        steps, label = [*steps, ResetWeights()], f"{label} and reset the weights"
    message = (
        f"The learning rate of {optimizer.lr:g} is too {'low' if is_low else 'high'} for "
        f"{optimizer.name} on this model: {sign}. {trial.sentence}"
    )
    code, fix = TOO_LOW if is_low else TOO_HIGH, Fix(label, tuple(steps))
    return Finding(code, "warning", [node], message, fix, "observed")
