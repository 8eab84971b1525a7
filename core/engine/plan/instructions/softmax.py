"""Instructions for softmax and cross-entropy along rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View


@dataclass(frozen=True)
class SoftmaxRows(Instruction):
    out: View
    logits: View
    log: bool


@dataclass(frozen=True)
class SoftmaxGradientRows(Instruction):
    out: View
    result: View
    upstream: View
    log: bool


@dataclass(frozen=True)
class CrossEntropyRows(Instruction):
    out: View
    statistics: View
    """(rows, 2): the largest logit, and the softmax's denominator."""
    hits: View
    """In float32: 1 where the label's logit is the first of the largest, and else 0."""
    logits: View
    labels: View
    fault: int
    """The row of the fault table in which to report a bad value."""

    def written(self) -> Sequence[View]:
        return self.out, self.statistics, self.hits


@dataclass(frozen=True)
class CrossEntropyGradientRows(Instruction):
    out: View
    logits: View
    labels: View
    statistics: View
    upstream: View
    """One for each row, with any stride. A mean's gradient has 0."""
