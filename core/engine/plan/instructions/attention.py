"""Instructions for blocked attention, which stores no scores.

Their tensors are (batch, heads, time, head size), with any strides but for an adjacent last axis.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View


@dataclass(frozen=True)
class Attend(Instruction):
    out: View
    statistics: View
    """Dense (batch, heads, 2, queries): the largest scores, and the softmaxes' denominators."""
    queries: View
    keys: View
    values: View
    causal: bool

    def written(self) -> Sequence[View]:
        return self.out, self.statistics


@dataclass(frozen=True)
class AttendGradient(Instruction):
    """Works the scores out again, and from them all three gradients."""

    query_gradient: View
    """With a first axis of splits. Each holds the sums over its own share of the keys."""
    key_gradient: View
    value_gradient: View
    upstream: View
    result: View
    statistics: View
    queries: View
    keys: View
    values: View
    causal: bool

    def written(self) -> Sequence[View]:
        return self.query_gradient, self.key_gradient, self.value_gradient
