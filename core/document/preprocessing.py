"""What was learned from the training rows about turning columns into numbers, and back."""

import math
from dataclasses import dataclass, field

from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import MAX_ELEMENTS, MAX_RANK
from gradloom.core.document.sources import Kind, PixelRange, ReadOptions, Task
from gradloom.core.document.value_ranges import Ranges


@dataclass(frozen=True)
class Scaling:
    """(x - mean) / deviation. A missing value takes the mean."""

    name: str
    kind: Kind
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    """One for each channel of a picture or each place along an array's last axis, else one."""
    shape: tuple[int, ...] = ()
    """Of one row's picture or array."""
    ranges: Ranges = ()
    """Of the training rows, in the column's own units."""
    pixel_range: PixelRange | None = None
    """What deep pictures were read with, unless that was the usual range of their format."""

    def __post_init__(self) -> None:
        if self.kind == "image" and len(self.shape) != 3:
            raise DataError(f"The pictures of {self.name!r:.80} need channels, height and width.")
        places = self.shape[0 if self.kind == "image" else -1] if self.shape else 1
        if len(self.mean) not in (1, places) or len(self.deviation) != len(self.mean):
            raise DataError(f"{self.name!r:.80} needs {places} means and as many deviations.")
        if min(self.shape, default=1) < 1 or not all(d > 0 for d in self.deviation):
            raise DataError(f"The lengths and deviations of {self.name!r:.80} must be above 0.")
        if self.pixel_range and not 0 < self.pixel_range[1] - self.pixel_range[0] < math.inf:
            raise DataError(f"The pixel range of {self.name!r:.80} must rise from black to white.")
        if len(self.shape) >= MAX_RANK or self.width > MAX_ELEMENTS:
            raise DataError(
                f"The rows of {self.name!r:.80} are beyond the limit of {MAX_RANK - 1} axes "
                "and 2**53 elements."
            )

    @property
    def width(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Labels:
    """One-hot as a feature, and a class index as a target."""

    name: str
    labels: tuple[str, ...]
    counts: tuple[int, ...]
    """Of training rows. A label with none counts as unseen."""
    missing: int = 0
    """The training rows without a label. If there are any, missing is a level of its own."""

    def __post_init__(self) -> None:
        if not self.labels or len(self.counts) != len(self.labels):
            raise DataError(f"{self.name!r:.80} needs at least one label, and a count for each.")

    @property
    def kind(self) -> Kind:
        return "category"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.labels),)

    @property
    def width(self) -> int:
        return len(self.labels)

    @property
    def missing_row(self) -> list[float]:
        """What a missing label is encoded as: its own level, or else the commonest label.

        The level is effect-coded, negative in every place, and as long as a one-hot row. It takes
        no further place, so a cell that turns up empty never changes the graph's sizes.
        """
        if self.missing:
            return [-(self.width**-0.5)] * self.width
        commonest = self.counts.index(max(self.counts))
        return [float(place == commonest and count > 0) for place, count in enumerate(self.counts)]


Encoding = Scaling | Labels


@dataclass(frozen=True)
class Preprocessing:
    task: Task
    features: tuple[Encoding, ...]
    targets: tuple[Encoding, ...] = ()
    """Empty for a reconstruction."""
    window: int = 0
    time: str | None = None
    """The date column that puts a series in order."""
    reading: ReadOptions = field(default_factory=ReadOptions)
    """How the training file was read, which settles what a further file leaves in doubt."""

    def __post_init__(self) -> None:
        kinds = [type(target) for target in self.targets]
        fits = {
            "classification": kinds == [Labels],
            "regression": set(kinds) == {Scaling},
            "reconstruction": not kinds,
        }
        if not self.features or not fits[self.task] or self.window < 0:
            raise DataError(f"The features, targets and window do not suit {self.task}.")

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes, by index. Empty unless the task is classification."""
        first = self.targets[0] if self.targets else None
        return first.labels if isinstance(first, Labels) else ()
