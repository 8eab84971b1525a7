"""Averages of a run's per-step figures."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from gradloom.core.dtypes import Array
from gradloom.core.training.stepper import Logs


def _added_in_order(total: float, terms: Array) -> float:
    """One at a time, so that the sum does not depend on how timing split the steps."""
    return reduce(add, terms.tolist(), total)


@dataclass
class Means:
    """The loss and score averaged over rows."""

    rows: int = 0
    loss_sum: float = 0.0
    score_sum: float = 0.0

    def add(self, logs: Logs, batch_size: int) -> None:
        self.rows += len(logs.losses) * batch_size
        with np.errstate(all="ignore"):
            self.loss_sum = _added_in_order(self.loss_sum, logs.losses * batch_size)
            self.score_sum = _added_in_order(self.score_sum, logs.scores * batch_size)

    def result(self, metric: str | None) -> tuple[float, float | None]:
        score = self.score_sum / self.rows
        scores = {"accuracy": score, "rmse": math.sqrt(abs(score))}
        return self.loss_sum / self.rows, scores.get(metric or "")
