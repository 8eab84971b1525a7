"""The ranges of the values that a model was trained on, which new data is compared with."""

from dataclasses import dataclass
from typing import Literal

from gradloom.core.base.errors import DataError

Drift = Literal["none", "falling", "rising", "wandering"]


@dataclass(frozen=True)
class ValueRange:
    """Statistics, over the training rows, of one number that each row has."""

    of: str
    """'value' for a lone number. For a picture or an array: 'mean', 'minimum', 'maximum',
    'corners', or a place along the last axis such as 'column 3'."""
    low: float
    high: float
    nonzero: int
    """How many of the values are not 0."""
    magnitudes: tuple[float, float, float]
    """Of those values: the least, and the 10th and 90th percentiles."""
    drift: Drift = "none"
    """How it moves from row to row. What drifts is expected to leave its range."""

    def __post_init__(self) -> None:
        least, small, large = self.magnitudes
        if not (self.low <= self.high and 0 <= least <= small <= large):
            raise DataError(f"The range and magnitudes of {self.of!r:.80} must ascend.")
        if bool(self.nonzero) != bool(least):
            raise DataError(f"The magnitudes of {self.of!r:.80} are 0 only if all its values are.")


Ranges = tuple[ValueRange, ...]
