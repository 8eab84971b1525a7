"""The epilogue: elementwise steps that a kernel applies to its sums before it stores them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View


class Epilogue(NamedTuple):
    """Its stages apply in this order, and each may be absent."""

    bias: View | None = None
    """One number for each entry of out's last axis."""
    addend: View | None = None
    """With out's shape and strides, as is `gate`."""
    relu: bool = False
    low: View | None = None
    """With `high`, the bounds of a clip. Each is one number."""
    high: View | None = None
    gate: View | None = None
    """A ReLU's gradient: the result is 0 where this is at most 0."""

    def views(self) -> list[View]:
        return [stage for stage in self if type(stage) is View]


@dataclass(frozen=True)
class WithEpilogue(Instruction):
    """An instruction whose kernel finishes `out` with an epilogue, which fusion fills in.

    Out's strides are never negative, and its last axis is adjacent in memory.
    """

    out: View
    epilogue: Epilogue = field(default=Epilogue(), kw_only=True)

    @property
    def takes_epilogue(self) -> bool:
        """Whether what it stores are finished sums."""
        return True

    def views(self) -> list[View]:
        return super().views() + self.epilogue.views()

    def written(self) -> Sequence[View]:
        return (self.out,)
