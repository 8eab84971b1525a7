"""Instructions that work on each element: formulas and copies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.program import Origin

MAX_CHAIN_VALUES = 24
"""A chain's operands and links together."""


@dataclass(frozen=True)
class Map(Instruction):
    """out = formula(*operands). The operands have out's shape and any strides."""

    formula: str
    out: View
    operands: tuple[View, ...]


class Link(NamedTuple):
    """One formula of a Chain."""

    formula: str
    operands: tuple[int, ...]
    """Numbers of the chain's values: first its operands, then the result of each link."""
    dtype: str
    origin: Origin | None


@dataclass(frozen=True)
class Chain(Instruction):
    """Fused Maps, run in one pass. All views have one shape, and the operands any strides."""

    outs: tuple[View, ...]
    operands: tuple[View, ...]
    links: tuple[Link, ...]
    stored: tuple[int, ...]
    """The number of the value that each of `outs` takes."""

    @staticmethod
    def of(step: Map) -> "Chain":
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
