"""The record of which rows a document's weights were trained, validated and tested on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from gradloom.core.base.dtypes import Array

SKETCH_LENGTH = 32


@dataclass(frozen=True)
class Sketch:
    """Means over a sample of rows, by which it is known in other units too."""

    rows: int
    means: tuple[float, ...]


@dataclass(frozen=True)
class PlainSplit:
    """The settings of a split of single rows. They stand for its rows until the data is read."""

    seed: int
    validation: float
    test: float = 0.0
    ordered: bool = False


@dataclass(frozen=True, eq=False)
class SplitHistory:
    """The part of the split that each row was in, so that no training row is ever held out."""

    rows: Mapping[tuple[str, ...], Array] = field(default_factory=dict)
    """Ascending uint64 fingerprints, each with its row's part in the two lowest bits. They are
    filed under the feature columns that they were taken from."""
    unlisted: PlainSplit | None = None
    """A split whose rows are not among those."""
    sketches: tuple[Sketch, ...] = ()
    """Of all rows that the weights last met, and of the held-out ones; or neither."""

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, SplitHistory)
            and (self.unlisted, self.sketches) == (other.unlisted, other.sketches)
            and self.rows.keys() == other.rows.keys()
            and all(np.array_equal(rows, other.rows[key]) for key, rows in self.rows.items())
        )
