"""Instructions for convolutions in which each channel has a filter of its own."""

from dataclasses import dataclass
from typing import NamedTuple

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.epilogue import WithEpilogue
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.program import Origin


class Taps(NamedTuple):
    """The taps that one position along an axis meets, without those in the padding.

    A table has a row of these for each position, so no kernel pads, divides or tests bounds.
    """

    pixel: int
    """The input's pixel under the first of them."""
    first: int
    taps: int
    run: int
    """How many positions, `period` apart, meet the same taps from here on; 0 inside such a run."""


class TapSteps(NamedTuple):
    """What all positions along an axis have in common."""

    tap_step: int
    pixel_step: int
    """From the pixel under one tap to that under the next."""
    period: int
    shift: int
    """How far the pixels move from one position of a run to the next."""


@dataclass(frozen=True)
class Depthwise(WithEpilogue):
    """Convolves an image (N, H, W, C) with a weight (taps down, across, C), channel by channel.

    `rows` and `columns` are the tables of Taps for out's two axes. A transposed convolution only
    has other tables.
    """

    image: View
    weight: View
    rows: View
    columns: View
    steps: tuple[TapSteps, TapSteps]
    origin: Origin | None


@dataclass(frozen=True)
class DepthwiseWeightGradient(Instruction):
    """(splits, taps down, across, C): each split sums over its share of the features' lines.

    The tables are those of the convolution that made the features from the image.
    """

    partial: View
    image: View
    features: View
    rows: View
    columns: View
    steps: tuple[TapSteps, TapSteps]
