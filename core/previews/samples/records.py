"""A generator's samples as the window shows them: plain data that can cross processes."""

from dataclasses import dataclass

from gradloom.core.base.dtypes import Array
from gradloom.core.evaluation.results import AxisRange

SUFFIXES = (".npy", ".png", ".csv")
"""Of the files that samples can be saved as."""


@dataclass(frozen=True, eq=False)
class SamplePictures:
    images: Array
    """uint8 (count, 1 or 3, height, width)."""
    captions: tuple[str, ...] = ()
    """What each was given besides noise, if anything."""


@dataclass(frozen=True, eq=False)
class SamplePoints:
    """Samples of two numbers, over some real rows."""

    x: AxisRange
    y: AxisRange
    made: Array
    real: Array


@dataclass(frozen=True, eq=False)
class SampleTable:
    columns: dict[str, list[object]]


@dataclass(frozen=True, eq=False)
class SampleSheet:
    shown: SamplePictures | SamplePoints | SampleTable
    count: int
    """Of the samples that it holds."""
    step: int
    is_untrained: bool
