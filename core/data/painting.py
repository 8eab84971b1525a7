"""Points that the user paints: adding and erasing them, and which of them are held out."""

from collections.abc import Iterable

import numpy as np

from gradloom.core.base.errors import DataError
from gradloom.core.data.bundled import BUNDLED
from gradloom.core.data.splits.fingerprints import hash_arrays
from gradloom.core.data.splits.history import ARRAYS, Fingerprints, earlier_parts, extended
from gradloom.core.data.splits.partition import Partition
from gradloom.core.data.splits.sampling import TRAINING, Split, random_order
from gradloom.core.data.table import Table
from gradloom.core.document.sources import PAINTED, BundledData, PaintedPoint
from gradloom.core.document.split_history import SplitHistory

Points = tuple[PaintedPoint, ...]

FEWEST_POINTS = 4
_GOLDEN_STEP = 0.618034
"""Its multiples spread evenly from 0 to 1, so any run of a class's points is split fairly."""


def points_of(source: BundledData, seed: int) -> Points:
    """The rows of a set on the plane, each on the side of the split that this seed gives it."""
    if source.name == PAINTED:
        return source.points
    loaded = BUNDLED[source.name].load(source)
    assert not isinstance(loaded, Table)
    places, labels = loaded
    ranks = (np.argsort(random_order(len(labels), seed)) + 0.5) / len(labels)
    # The shortest decimals that give the same float32 keep the file small, and the rows the same.
    x, y = places.astype(np.float32).astype(str).astype(float).T.tolist()
    return tuple(map(PaintedPoint, x, y, map(int, labels), ranks.round(6).tolist()))


def with_points(points: Points, places: Iterable[tuple[float, float]], label: int) -> Points:
    rank = next((point.rank for point in reversed(points) if point.label == label), 0.0)
    added = []
    for x, y in places:
        rank = round((rank + _GOLDEN_STEP) % 1, 6)
        added.append(PaintedPoint(round(x, 3), round(y, 3), label, rank))
    return *points, *added


def what_is_lacking(points: Points) -> str:
    """What to paint before a model can learn from these points, or "" if they will do."""
    classes = {point.label for point in points}
    if not classes:
        return "There are no points yet. Paint some of two classes, and train."
    if len(classes) == 1:
        return "All points are of one class. Paint a second, for the model to tell them apart."
    if len(points) < FEWEST_POINTS:
        return f"Paint a few more points: training needs at least {FEWEST_POINTS}."
    return ""


def partition_points(points: Points, validation: float, history: SplitHistory) -> Partition:
    """Holds out the points of low rank, unless the weights have trained on them."""
    if lacking := what_is_lacking(points):
        raise DataError(lacking)
    table, rows = np.array(points), len(points)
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
