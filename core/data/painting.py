"""Points that the user paints: adding and erasing them, and which of them are held out."""

from collections.abc import Iterable

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.bundled import BUNDLED
from gradloom.core.data.splits.fingerprints import hash_arrays
from gradloom.core.data.splits.history import ARRAYS, Fingerprints, earlier_parts, extended
from gradloom.core.data.splits.partition import Partition
from gradloom.core.data.splits.sampling import TRAINING, Split
from gradloom.core.document.sources import PAINTED, BundledData, DataSource, PaintedPoint
from gradloom.core.document.split_history import SplitHistory

Points = tuple[PaintedPoint, ...]

FEWEST_POINTS = 4
_GOLDEN_STEP = 0.618034
"""Its multiples spread evenly from 0 to 1, so any run of a class's points is split fairly."""


def can_be_painted(source: DataSource | None) -> bool:
    known = BUNDLED.get(source.name) if isinstance(source, BundledData) else None
    return known is not None and known.is_plane


def ranked_points(places: Array, labels: Array, split: Split, validation: float) -> Points:
    """A generated set's rows as painted points, ranked so that each stays on its side."""
    ranks = np.empty(len(labels))
    for rows, low, high in ((split.validation, 0, validation), (split.training, validation, 1)):
        spread = np.arange(1, len(rows) + 1) * _GOLDEN_STEP % 1
        ranks[rows] = low + (high - low) * (0.001 + 0.998 * spread)
    # The shortest decimals that give the same float32 keep the file small, and the rows the same.
    x, y = places.astype(np.float32).astype(str).astype(float).T.tolist()
    return tuple(map(PaintedPoint, x, y, labels.tolist(), ranks.round(6).tolist()))


def with_points(points: Points, places: Iterable[tuple[float, float]], label: int) -> Points:
    rank = next((point.rank for point in reversed(points) if point.label == label), 0.0)
    added = []
    for x, y in places:
        rank = round((rank + _GOLDEN_STEP) % 1, 6)
        added.append(PaintedPoint(round(x, 3), round(y, 3), label, rank))
    return *points, *added


def what_is_lacking(source: DataSource | None) -> str:
    """What to paint before a model can learn from this source, or "" if it will do."""
    if not isinstance(source, BundledData) or source.name != PAINTED:
        return ""
    classes = {point.label for point in source.points}
    if not classes:
        return "There are no points yet. Paint some of two classes, and train."
    if len(classes) == 1:
        return "All points are of one class. Paint a second, for the model to tell them apart."
    if len(source.points) < FEWEST_POINTS:
        return f"Paint a few more points: training needs at least {FEWEST_POINTS}."
    return ""


def partition_points(source: BundledData, validation: float, history: SplitHistory) -> Partition:
    """Holds out the points of low rank, unless the weights have trained on them."""
    if lacking := what_is_lacking(source):
        raise DataError(lacking)
    table, rows = np.array(source.points), len(source.points)
    columns = table[:, :2].astype(np.float32), table[:, 2].astype(np.int64)
    fingerprints = {ARRAYS: Fingerprints(*(hash_arrays([c], rows) for c in columns))}
    is_held = table[:, 3] < validation
    if (earlier := earlier_parts(history, fingerprints)) is not None:
        is_held &= earlier != TRAINING
    if is_held.all():
        raise DataError("Every point is held out. Paint some more, or lower the validation share.")
    split = Split(np.flatnonzero(~is_held), np.flatnonzero(is_held), np.arange(0))
    method = "An even share of each class's points is" if is_held.any() else "No points are"
    known = SplitHistory(extended(history, fingerprints, split))
    return Partition(split, known, f"{method} held out.", [])
