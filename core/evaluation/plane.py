"""A grid over the two features of a data set, for a model to fill in."""

from dataclasses import dataclass, replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data import Dataset
from gradloom.core.data.encoders import Standardizer
from gradloom.core.data.encoding import FEATURES, feed_encoders
from gradloom.core.data.selection import select
from gradloom.core.evaluation.cases import fixed_sample
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.results import AxisRange, Surface
from gradloom.core.evaluation.units import as_used
from gradloom.core.graph.model import GraphModel

_MOST_POINTS = 1000


@dataclass(frozen=True, eq=False)
class Plane:
    standardizers: tuple[Standardizer, ...]
    spans: tuple[AxisRange, ...]
    """In scaled units."""
    side: int

    @classmethod
    def of(cls, dataset: Dataset, side: int) -> "Plane | None":
        """The plane, if two numbers are all the features and the target is one value."""
        features, target = dataset.features, dataset.target
        if features.shape[1:] != (2,) or features.dtype.kind != "f":
            return None
        if target is None or target.size != len(features) or len(dataset.named_arrays) > 2:
            return None
        standardizers = _standardizers(dataset)
        if len(standardizers) != 2:
            return None
        spans = (
            AxisRange.around(s.name, column)
            for s, column in zip(standardizers, features[:].T, strict=True)
        )
        return cls(standardizers, tuple(spans), side)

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
        rows: Array | None = None,
    ) -> Surface:
        """The decision surface. `predicted` and `confidence` hold the rows, then the grid."""
        count, shape = len(features), (self.side, self.side)
        shown = fixed_sample(np.arange(count), _MOST_POINTS)
        actual, predicted = actual.ravel()[shown], np.nan_to_num(predicted.ravel())
        x, y = (
            AxisRange(
                span.name, *standardizer.transform.invert(np.array([span.low, span.high])).tolist()
            )
            for standardizer, span in zip(self.standardizers, self.spans, strict=True)
        )
        columns = zip(self.standardizers, features[shown].T.astype(np.float64), strict=True)
        return Surface(
            x,
            y,
            predicted[count:].reshape(shape),
            None if confidence is None else np.nan_to_num(confidence[count:]).reshape(shape),
            np.column_stack(
                [standardizer.transform.invert(column) for standardizer, column in columns]
            ),
            actual,
            (predicted[shown] != actual) & bool(labels),
            labels,
            None if rows is None else rows[shown],
        )


@dataclass(frozen=True, eq=False)
class PlaneColumns:
    """The plane's two features among all those of a data set, of which a graph may use only two."""

    dataset: Dataset
    places: list[int]
    standardizers: tuple[Standardizer, ...]

    @classmethod
    def of(cls, dataset: Dataset, graph: GraphModel) -> "PlaneColumns | None":
        used = as_used(dataset, graph)
        if (plane := Plane.of(used, 1)) is None:
            return None
        names = [encoder.name for encoder in feed_encoders(used.preprocessing, FEATURES)]
        places = select(dataset.preprocessing, FEATURES, names).places
        return cls(dataset, list(places or (0, 1)), plane.standardizers)

    def point_of(self, example: Example) -> tuple[float, float]:
        """Where an example lies, in the features' own units."""
        scaled = example.arrays(self.dataset)[FEATURES][:, self.places].T
        x, y = (
            s.transform.invert(v).item() for s, v in zip(self.standardizers, scaled, strict=True)
        )
        return x, y

    def moved(self, example: Example, point: tuple[float, float]) -> Example:
        row = example.arrays(self.dataset)[FEATURES][0].copy()
        for place, standardizer, value in zip(self.places, self.standardizers, point, strict=True):
            row[place] = standardizer.transform.apply(np.array([value])).item()
        return replace(example, own={**example.own, FEATURES: row})


def _standardizers(dataset: Dataset) -> tuple[Standardizer, ...]:
    """The encoders of the features that are plain numbers. A lone array counts as two."""
    if dataset.preprocessing is None:
        names = dataset.names.features or ("feature 1", "feature 2")
        return tuple(Standardizer(name, "number", (0.0,), (1.0,)) for name in names)
    match dataset.preprocessing.features:
        case [Standardizer(name, _, mean, deviation, shape=(2,))]:
            return tuple(
                Standardizer(f"{name} {n}", "number", (mean[place],), (deviation[place],))
                for n, place in ((1, 0), (2, -1))
            )
        case features:
            return tuple(e for e in features if isinstance(e, Standardizer) and e.kind == "number")
