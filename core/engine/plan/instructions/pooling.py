"""Instructions for pooling and its gradient."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.windows import Window


@dataclass(frozen=True)
class PoolForward(Instruction):
    """Pools an image (N, H, W, C) into each window's sum, (N, down, across, C).

    With `argmax` it is the window's maximum, and that gets the first tap that holds it.
    """

    pooled: View
    argmax: View | None
    image: View
    window: Window

    def written(self) -> Sequence[View]:
        return self.views()[:-1]


@dataclass(frozen=True)
class PoolBackward(Instruction):
    """Pooling's gradient: adds each pooled value to its whole window, or only at its `argmax`."""

    image: View
    pooled: View
    argmax: View | None
    window: Window
