"""Instructions for LayerNorm along rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View


@dataclass(frozen=True)
class LayerNormRows(Instruction):
    out: View
    statistics: View
    """(rows, 3): a rough mean, its correction, and the reciprocal of the standard deviation."""
    x: View
    weight: View
    bias: View
    eps: View

    def written(self) -> Sequence[View]:
        return self.out, self.statistics


@dataclass(frozen=True)
class LayerNormGradientRows(Instruction):
    out: View
    sums: View
    """(splits, 2, width): the weight's and the bias's gradients over each even share of rows."""
    upstream: View
    x: View
    weight: View
    statistics: View

    def written(self) -> Sequence[View]:
        return self.out, self.sums
