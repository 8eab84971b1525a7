"""Averages of a run's per-step figures."""

from dataclasses import dataclass, field

from gradloom.core.base.dtypes import Array
from gradloom.core.tasks import metric_named
from gradloom.core.training.steps.stepper import Logs


def _added_in_order(total: float, terms: Array, weight: int) -> float:
    """A sum made term by term, so that it does not depend on how timing split the steps."""
    for term in terms.tolist():
        total += term * weight
    return total


@dataclass
class Means:
    """The loss and score averaged over rows."""

    rows: int = 0
    loss_sum: float = 0.0
    score_sum: float = 0.0
    term_sums: dict[str, float] = field(default_factory=dict)

    def add(self, logs: Logs, batch_size: int) -> None:
        self.rows += len(logs.losses) * batch_size
        self.loss_sum = _added_in_order(self.loss_sum, logs.losses, batch_size)
        self.score_sum = _added_in_order(self.score_sum, logs.scores, batch_size)
        for name, values in logs.terms:
            self.term_sums[name] = _added_in_order(self.term_sums.get(name, 0), values, batch_size)

    def terms(self) -> dict[str, float]:
        return {name: total / self.rows for name, total in self.term_sums.items()}

    def result(self, metric: str | None) -> tuple[float, float | None]:
        from_mean = metric_named(metric).from_mean
        score = None if from_mean is None else from_mean(self.score_sum / self.rows)
        return self.loss_sum / self.rows, score
