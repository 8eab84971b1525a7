"""The optimizer step's instruction."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View


@dataclass(frozen=True)
class Update(Instruction):
    """An optimizer's rule, applied in place. A weight that is not finite is a fault."""

    rule: str
    weight: View
    gradient: View
    moments: tuple[View, ...]
    coefficients: View
    fault: int

    def views(self) -> list[View]:
        return [self.weight, self.gradient, *self.moments, self.coefficients]

    def written(self) -> Sequence[View]:
        return self.weight, *self.moments


@dataclass(frozen=True)
class UpdateRows(Update):
    """The same for a table, whose gradient is a compact SumRuns. Its other rows' gradient is 0."""

    keys: View

    def views(self) -> list[View]:
        return [*super().views(), self.keys]
