"""Puts the scores of all trials on one scale, whatever their loss or last layer."""

import math
from typing import NamedTuple

import numpy as np

from gradloom.core.tasks import ACCURACY, RMSE
from gradloom.core.tasks.skill import rmse_skill, squared_errors
from gradloom.core.training.diagnosis.assessment import Assessment, Part
from gradloom.core.training.trainer import Trainer

MOST_ROWS = 1500
_FEW_ROWS = 300
SMALL_GAIN, _CLEAR_GAIN = 0.04, 0.08
_AHEAD, _BEYOND_LUCK = 1.5, 3
"""Standard errors. The best of many trials on pure noise lies two or so above guessing."""


class Score(NamedTuple):
    """How good some weights are."""

    figure: float
    """In the scorer's metric; NaN if it cannot be put in that."""
    skill: float
    """The share of guessing's error that they avoid, and at least 0."""
    standard_error: float
    loss: float
    beats_guessing: bool
    headline: tuple[str, float] | None = None
    """The headline metric's name and value, if it is not that of the loss."""

    def given_signal(self) -> "Score":
        """The score where the data is known to be learnable, so that it takes less proof."""
        is_ahead = self.skill > _AHEAD * self.standard_error
        return self._replace(beats_guessing=self.beats_guessing or is_ahead)


NO_SCORE = Score(np.nan, 0.0, 0.0, np.inf, False)


class Scorer:
    """Scores trainers on the validation rows, or else the training rows, and never on test rows."""

    def __init__(self) -> None:
        self.most_rows: int | None = None
        """Set by the first trial, by what its speed allows."""
        self.part: Part = "validation"
        self.first: Assessment | None = None
        """Its metric and baseline serve for all."""
        self.taught: Assessment | None = None
        """The same weights' assessment on training rows."""

    @property
    def metric(self) -> str:
        return "loss" if self.first is None else self.first.metric

    @property
    def baseline(self) -> float | None:
        return None if self.first is None or self.metric == "loss" else self.first.baseline

    def score(self, trainer: Trainer) -> Score:
        most_rows = self.most_rows or MOST_ROWS
        held_out = trainer.assess("validation", most_rows)
        found = held_out or trainer.assess("training", most_rows)
        assert found is not None
        if self.first is None:
            self.first, self.part = found, "validation" if held_out else "training"
            self.taught = trainer.assess("training", most_rows)
        figure, skill, error = self._on_scale(found)
        leading = found.headline
        headline = None if leading is None else (leading.metric.name, leading.estimate.value)
        if held_out is None:  # nothing is sampled: these rows are all that there is to learn
            return Score(figure, skill, 0.0, found.loss, skill > 0, headline)
        beats_guessing = max(found.skill, skill) > _BEYOND_LUCK * error
        if len(found.rows) < _FEW_ROWS and (seen := trainer.assess("training", most_rows)):
            # The training rows steady the figure, as far as the few held-out ones bear them out.
            skill = (skill + min(self._on_scale(seen)[1], skill + 2 * error)) / 2
        return Score(figure, skill, error, found.loss, beats_guessing, headline)

    def _on_scale(self, found: Assessment) -> tuple[float, float, float]:
        """The figure, the skill and its standard error."""
        first, error = self.first, min(found.standard_error, 1.0)
        assert first is not None
        if found.skill < 0:  # it counts as 0, and that is in doubt only as far as it could be more
            error = _floored(min(found.skill + 2 * error, error))
        if found.metric == first.metric == "loss":  # each has an untrained loss of its own
            skill = (first.baseline - found.score) / (abs(first.baseline) or 1)
            return found.score, _floored(skill), error
        # Either can show progress that the other misses: on rare classes, or below a forecast.
        low, high = sorted(map(_floored, (found.skill, found.plain_skill.value)))
        skill = (low + high) / 2 if found.is_of_series else (low + 3 * high) / 4
        if found.metric == first.metric:
            return found.score, skill, error
        are_same_rows = np.array_equal(found.rows, first.rows)
        if (first.metric, found.metric) != (RMSE.name, ACCURACY.name) or not are_same_rows:
            return np.nan, skill, error
        assert first.answers is not None
        assert found.answers is not None
        numbers, classes = first.answers.actual, found.answers.actual
        if numbers.shape != classes.shape:
            return np.nan, skill, error
        # Class numbers that were fitted as quantities: each class stands for its number.
        predicted = found.answers.predicted
        number_of = np.full(max(classes.max(), predicted.max()) + 1, numbers.mean())
        number_of[classes] = numbers
        errors = squared_errors(numbers, number_of[predicted])
        by_rmse = rmse_skill(errors, squared_errors(numbers, numbers.mean(0, keepdims=True)))
        return float(np.sqrt(errors.mean())), _floored(by_rmse.value), by_rmse.standard_error


def _floored(skill: float) -> float:
    return skill if skill > 0 else 0.0


def is_better(new: Score, old: Score, metric: str, sureness: float = 1) -> bool:
    """Whether a gain is large enough for an edit, and over `sureness` standard errors."""
    gain = new.skill - old.skill
    halves_mistakes = metric == ACCURACY.name and gain >= max(SMALL_GAIN, (1 - old.skill) / 2)
    luck = sureness * math.hypot(new.standard_error, old.standard_error)
    is_real = new.beats_guessing and gain > luck
    return is_real and (gain >= _CLEAR_GAIN or halves_mistakes)
