"""Instructions for BatchNorm in training, over float32 matrices of (rows, channels).

A split takes an even share of the rows. `statistics` has four rows: each channel's mean, scale,
shift and inverse deviation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.epilogue import Epilogue, WithEpilogue
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.program import Origin

PIVOT_ROWS = 16


@dataclass(frozen=True)
class Moments(Instruction):
    """(splits, 3, channels): a pivot, and the sums of x - pivot and of its square.

    The pivot is the mean of the split's first PIVOT_ROWS rows. It lies so near the mean of them all
    that one pass gives the variance, however far from 0 that is.
    """

    moments: View
    x: View


@dataclass(frozen=True)
class BatchStatistics(Instruction):
    """Merges the Moments of so many rows, and moves the running statistics towards them."""

    statistics: View
    updated: View
    """(2, channels): the next running mean and variance."""
    moments: View
    weight: View
    bias: View
    running_mean: View
    running_var: View
    settings: View
    """The momentum and eps."""
    rows: int

    def written(self) -> Sequence[View]:
        return self.statistics, self.updated


@dataclass(frozen=True)
class Normalize(WithEpilogue):
    """out = (x - mean) * scale + shift."""

    x: View
    statistics: View
    origin: Origin | None


@dataclass(frozen=True)
class NormalizeBackward(Instruction):
    """What both passes of the gradient take."""

    out: View
    upstream: View
    x: View
    statistics: View
    activation: Epilogue = field(default=Epilogue(), kw_only=True)
    """A ReLU or clip that `upstream` has yet to pass. Its input is computed anew from x."""

    def views(self) -> list[View]:
        return super().views() + self.activation.views()


@dataclass(frozen=True)
class NormalizeSums(NormalizeBackward):
    """out is (splits, 2, channels): each split's share of the weight's and the bias's gradients."""


@dataclass(frozen=True)
class NormalizeGradient(NormalizeBackward):
    """out is the gradient of x."""

    sums: View
    """(2, channels): the weight's and the bias's gradients."""
