"""Instructions for 3x3 convolutions by Winograd's F(4x4, 3x3), in float32 and on the CPU alone.

A 6x6 tile of the image and a filter are each transformed into 36 numbers, whose products transform
into 4x4 results. That takes 36 multiplications in place of 144. Images are (N, H, W, C), with
adjacent channels and otherwise any strides.
"""

import math
from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.epilogue import WithEpilogue
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.windows import Pair
from gradloom.core.ir.program import Origin

FILTER_SIDE, RESULT_SIDE, IMAGE_SIDE = 3, 4, 6
"""The sides of a filter, of a tile of the result, and of the tile of the image under that."""
PLANES = IMAGE_SIDE**2
"""A transformed tile has one number in each plane, and each plane is a matrix product."""


def tile_count(batch: int, height: int, width: int) -> int:
    """The tiles that cover a batch of results."""
    return batch * math.ceil(height / RESULT_SIDE) * math.ceil(width / RESULT_SIDE)


@dataclass(frozen=True)
class WinogradConvolution(WithEpilogue):
    """A convolution of stride 1, which with flipped filters is also its input's gradient."""

    image: View
    filters: View
    """(3, 3, channels, filters), with either of the last two adjacent."""
    padding: Pair
    """The zeros above and to the left. There are as many on the other sides as `out` needs."""
    origin: Origin | None


@dataclass(frozen=True)
class WinogradWeightGradient(Instruction):
    """The gradient of those filters, given that of the result."""

    out: View
    """(splits, 3, 3, channels, filters). Each split sums over its own share of the tiles."""
    image: View
    features: View
    padding: Pair
