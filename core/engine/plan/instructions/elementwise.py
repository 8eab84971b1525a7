"""Instructions that work on each element: formulas and copies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.reductions import Reduce, SumShape
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.program import Origin

MAX_CHAIN_OPERANDS, MAX_CHAIN_SUMS = 16, 4
MAX_CHAIN_STEPS = 40
"""A chain's links and sums together."""
MAX_SUMMED_ROW = 1024
"""The longest sum of adjacent elements in a chain whose operand is not dense."""


@dataclass(frozen=True)
class Map(Instruction):
    """out = formula(*operands). The operands have out's shape and any strides."""

    formula: str
    out: View
    operands: tuple[View, ...]

    def views(self) -> list[View]:
        return [self.out, *self.operands]


class Link(NamedTuple):
    """One formula of a Chain."""

    formula: str
    operands: tuple[int, ...]
    """Numbers of the chain's values: first its operands, then the result of each link."""
    dtype: str
    origin: Origin | None


@dataclass(frozen=True)
class Chain(Instruction):
    """Fused Maps and sums of floats, run in one pass. The operands have one shape and any strides.

    The order of a sum depends on `sum_shape` alone, so fusing it changes no bit.
    """

    outs: tuple[View, ...]
    """The stored values, in the operands' shape, and then the sums. All are dense."""
    operands: tuple[View, ...]
    links: tuple[Link, ...]
    stored: tuple[int, ...]
    """Like `summed`, the numbers of values."""
    summed: tuple[int, ...] = ()
    sum_shape: SumShape | None = None

    @staticmethod
    def of(step: Map | Reduce) -> "Chain":
        if isinstance(step, Reduce):
            return Chain((step.out,), (step.source,), (), (), (0,), step.sum_shape)
        count, out = len(step.operands), step.out
        link = Link(step.formula, tuple(range(count)), out.dtype, out.buffer.origin)
        return Chain((out,), step.operands, (link,), (count,))

    @property
    def dtypes(self) -> list[str]:
        """The dtype of each value."""
        return [view.dtype for view in self.operands] + [link.dtype for link in self.links]

    def written(self) -> Sequence[View]:
        return self.outs


@dataclass(frozen=True)
class Copy(Instruction):
    """A strided copy. Both views have one shape and any strides."""

    out: View
    source: View
