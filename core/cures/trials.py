"""A trial trains one variant from its starting weights, and scores it on the way.

Training repeats exactly, so its score after any epoch is that of a run with so many epochs.
"""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np

from gradloom.core.base.errors import GradloomError
from gradloom.core.cures.report import TrialReport
from gradloom.core.cures.scoring import MOST_ROWS, NO_SCORE, Score, Scorer
from gradloom.core.cures.variants import Recipe, Variant
from gradloom.core.document.curves import Series
from gradloom.core.training.diagnosis.judge import Judgement
from gradloom.core.training.trainer import Trainer

ENDLESS = 10**9
"""The epochs of a trainer that its driver stops."""
_MOST_TIMES_LONGER, _AMPLE_STEPS = 20, 8000
"""A trial may go on to so many times the user's epochs, or so many steps if that is more."""
_FEWEST_STEPS, _WARM_UP_STEPS = 8, 2
_SCORING_SECONDS = 0.03
_FEWEST_ROWS = 96
_RISE = 0.01


def checkpoints(epochs: int, steps_per_epoch: int) -> list[float]:
    """The epochs after which to score: round numbers, and the user's own."""
    last = max(_MOST_TIMES_LONGER * epochs, _AMPLE_STEPS / steps_per_epoch)
    fractions = [2.0**-k for k in range(12, 0, -1) if steps_per_epoch >= _FEWEST_STEPS << k]
    rounds = {int(digit * 10**power) for power in range(9) for digit in (1, 1.5, 2, 3, 5, 7.5)}
    first = min(epochs, _FEWEST_STEPS / steps_per_epoch)
    return fractions + sorted({epochs} | {n for n in rounds if first <= n <= last})


class Trial:
    """One variant's training so far, which can go on later."""

    def __init__(
        self, number: int, recipe: Recipe, variant: Variant, labels: tuple[str, ...], scorer: Scorer
    ) -> None:
        self.number, self.recipe, self.variant, self.labels = number, recipe, variant, labels
        self.scores: dict[float, Score] = {}
        """By epochs."""
        self.state: Literal["running", "done", "failed"] = "running"
        self.has_ended = False
        """Whether more training would change nothing: it has failed, or run out of patience."""
        self.failure: GradloomError | None = None
        self.judgement: Judgement | None = None
        """After the user's epochs, once `is_judged` is set and it has come so far."""
        self.is_judged = False
        self.seconds_for_rates = 0.0
        """The time that its verdict may spend on trying other rates."""
        self.steps_per_epoch = 1
        self.seconds = 0.0
        """What its training so far has taken."""
        self._scorer = scorer
        self._trainer: Trainer | None = None
        self._stops: list[float] = []

    @property
    def reached(self) -> float:
        return max(self.scores, default=0.0)

    @property
    def is_rising(self) -> bool:
        """Whether its last third of training has brought anything, if only a lower loss."""
        earlier, now = self.at(self.reached / 3), self.at(self.reached)
        is_better = now.skill > earlier.skill + _RISE or now.loss < (1 - 5 * _RISE) * earlier.loss
        return not self.has_ended and is_better

    def at(self, epochs: float) -> Score:
        """The score of a run of so many epochs, or of the nearest shorter one."""
        if self.state == "failed" and epochs > self.reached:
            return NO_SCORE
        scores = [score for reached, score in self.scores.items() if reached <= epochs]
        return scores[-1] if scores else NO_SCORE

    def seconds_to(self, epochs: float) -> float:
        """About how long it would take to come so far."""
        if self.has_ended or epochs <= self.reached or not self.reached:
            return 0.0
        return self.seconds / self.reached * (epochs - (self.reached if self._trainer else 0))

    def train(self, epochs: float, deadline: float) -> Iterator[None]:
        """Train up to the last checkpoint within `epochs`, or to a time of `time.monotonic`."""
        if self.has_ended or epochs <= self.reached:
            return
        self.state = "running"
        try:
            yield from self._train(epochs, deadline)
        except GradloomError as error:
            self.failure, self.has_ended = error, True
        self.state = "failed" if self.failure else "done"
        if self.has_ended:
            self.judge()
            self.release()

    def judge(self) -> None:
        """Judge the weights as they stand, if that is wanted and has not been done."""
        if self.is_judged and self.judgement is None and self._trainer is not None:
            with self._trainer.as_if_ended():
                self.judgement = self._trainer.judge(2 * self.seconds < self.seconds_for_rates)

    def release(self) -> None:
        """Free its memory. Any further training then starts over."""
        self._trainer = None

    def on_all_rows(self) -> "Trial":
        """A new trial of the same variant that holds no rows out."""
        variant = replace(self.variant, holds_out=False)
        trial = Trial(self.number, self.recipe, variant, self.labels, self._scorer)
        trial.is_judged, trial.seconds_for_rates = self.is_judged, self.seconds_for_rates
        return trial

    def give_way_to(self, other: "Trial") -> None:
        """Take another trial's outcome where it is worse, for good."""
        own = {epochs: self.at(epochs) for epochs in other.scores}
        self.scores = {
            epochs: min(
                own[epochs], own[epochs]._replace(figure=s.figure, skill=s.skill), key=_skill
            )
            for epochs, s in other.scores.items()
        }
        self.state, self.failure = other.state, other.failure
        self.judgement, self.has_ended = other.judgement, True
        self.release()

    def report(self, epochs: float = math.inf) -> TrialReport:
        """Its curve up to so many epochs."""
        shown = [reached for reached in self.scores if reached <= epochs]
        curve = Series().extended(np.array(shown), [self.at(reached).figure for reached in shown])
        has_failed = self.state == "failed" and epochs > self.reached
        state = "done" if self.state == "failed" and not has_failed else self.state
        labels = tuple(dict.fromkeys(self.labels))
        return TrialReport(
            self.number, labels, curve, state, self.at(max(shown, default=0)).headline
        )

    def _train(self, epochs: float, deadline: float) -> Iterator[None]:
        trainer = self._trainer or self._start()
        is_early = round(epochs * self.steps_per_epoch) >= 1 and epochs < self._stops[1]
        for stop in [0, epochs] if is_early else self._stops:  # a very slow model's ends early
            last_step = round(stop * self.steps_per_epoch)
            if stop > epochs:
                return
            if last_step < trainer.progress.step or stop in self.scores:
                continue
            while trainer.progress.step < last_step and not trainer.has_ended:
                if time.monotonic() > deadline and self.reached:
                    return
                started = time.monotonic()
                trainer.advance(last_step - trainer.progress.step)
                self.seconds += time.monotonic() - started
                if started > deadline:  # too slow for the first checkpoint
                    self._record(trainer, trainer.progress.step / self.steps_per_epoch)
                yield
            if trainer.has_ended and not trainer.finished:
                trainer.advance()  # which raises what halted it
            self._record(trainer, stop)
            if stop == self.variant.document.training.epochs:
                self.judge()
            if trainer.has_ended:
                self.has_ended = True
                return

    def _start(self) -> Trainer:
        settings = self.variant.document.training
        self._trainer = trainer = self.variant.trainer(epochs=ENDLESS)
        self.steps_per_epoch, self.seconds = trainer.steps_per_epoch, 0.0
        self._stops = [0, *checkpoints(settings.epochs, trainer.steps_per_epoch)]
        self.scores = {}
        if self._scorer.most_rows is None:
            self._scorer.most_rows = _affordable_rows(self.variant)
        return trainer

    def _record(self, trainer: Trainer, epochs: float) -> None:
        started = time.monotonic()
        with trainer.as_if_ended():
            self.scores[epochs] = self._scorer.score(trainer)
        self.seconds += time.monotonic() - started


def _skill(score: Score) -> float:
    return score.skill


def _affordable_rows(variant: Variant) -> int:
    """How many rows can be scored often, by the time that a batch takes."""
    settings = variant.document.training
    trainer = variant.trainer()
    with suppress(GradloomError):  # kernels load on first use, which no trial should be timed for
        trainer.advance(_WARM_UP_STEPS)
    trainer.assess("training", settings.batch_size)
    started = time.monotonic()
    trainer.assess("training", settings.batch_size)
    batches = _SCORING_SECONDS / max(time.monotonic() - started, 1e-6)
    return int(np.clip(batches * settings.batch_size, _FEWEST_ROWS, MOST_ROWS))
