"""Instructions that reduce an axis."""

from dataclasses import dataclass
from typing import NamedTuple

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View


class SumShape(NamedTuple):
    """Element i goes into the sum at (i // (length * inner), i % inner)."""

    length: int
    inner: int


@dataclass(frozen=True)
class Reduce(Instruction):
    """Reduces a source of (outer, length, inner) into (outer, inner) with a binary formula."""

    formula: str
    out: View
    source: View
    split_length: int | None = None
    """Only for a sum of floats whose outer is 1: so much of the length goes into each row of out.

    The last row takes what is left.
    """

    @property
    def is_float_sum(self) -> bool:
        return self.formula == "add" and self.source.dtype in FLOATS

    @property
    def sum_shape(self) -> SumShape:
        _, length, inner = self.source.shape
        return SumShape(self.split_length or length, inner)


@dataclass(frozen=True)
class ArgReduce(Reduce):
    """Finds the position along `length` whose element the formula prefers to all before it."""
