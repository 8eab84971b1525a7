"""A grid over the two features of a data set, for a model to fill in."""

from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import restore
from gradloom.core.document.preprocessing import Scaling
from gradloom.core.evaluation.cases import spread
from gradloom.core.evaluation.results import AxisRange, Surface

_MOST_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Plane:
    scalings: tuple[Scaling, ...]
    spans: tuple[AxisRange, ...]
    """In scaled units."""
    side: int

    @classmethod
    def of(cls, dataset: Dataset, side: int) -> "Plane | None":
        """None unless two numbers are all the features, and the target is one value."""
        features, target = dataset.features, dataset.target
        if features.shape[1:] != (2,) or features.dtype.kind != "f":
            return None
        if target is None or target.size != len(features):
            return None
        scalings = _scalings(dataset)
        if len(scalings) != 2:
            return None
        spans = (
            AxisRange.around(s.name, column) for s, column in zip(scalings, features.T, strict=True)
        )
        return cls(scalings, tuple(spans), side)

    def grid(self) -> Array:
        """The features at the centre of each cell."""
        shares = (np.arange(self.side) + 0.5) / self.side
        axes = (span.low + shares * (span.high - span.low) for span in self.spans)
        return np.stack(np.meshgrid(*axes), -1).reshape(-1, 2).astype(np.float32)

    def surface(
        self,
        features: Array,
        actual: Array,
        predicted: Array,
        confidence: Array | None = None,
        labels: tuple[str, ...] = (),
    ) -> Surface:
        """`predicted` and `confidence` hold the rows' values and then the grid's."""
        count, shape = len(features), (self.side, self.side)
        shown = spread(np.arange(count), _MOST_POINTS)
        actual, predicted = actual.ravel()[shown], np.nan_to_num(predicted.ravel())
        x, y = (
            AxisRange(span.name, *restore(scaling, np.array([span.low, span.high])).tolist())
            for scaling, span in zip(self.scalings, self.spans, strict=True)
        )
        columns = zip(self.scalings, features[shown].T.astype(np.float64), strict=True)
        return Surface(
            x,
            y,
            predicted[count:].reshape(shape),
            None if confidence is None else np.nan_to_num(confidence[count:]).reshape(shape),
            np.column_stack([restore(scaling, column) for scaling, column in columns]),
            actual,
            (predicted[shown] != actual) & bool(labels),
            labels,
        )


def _scalings(dataset: Dataset) -> tuple[Scaling, ...]:
    """Of the features that are plain numbers."""
    encodings = dataset.preprocessing.features if dataset.preprocessing else ()
    if not encodings:
        return tuple(Scaling(f"feature {n}", "number", (0.0,), (1.0,)) for n in (1, 2))
    scalings = tuple(encoding for encoding in encodings if isinstance(encoding, Scaling))
    if [scaling.kind for scaling in scalings] != ["array"]:
        return tuple(scaling for scaling in scalings if scaling.kind == "number")
    pair = scalings[0]
    return tuple(
        Scaling(f"{pair.name} {n}", "number", (pair.mean[place],), (pair.deviation[place],))
        for n, place in ((1, 0), (2, -1))
    )
