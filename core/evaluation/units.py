"""A data set as its owner knows it: by the columns in use, with their names, labels and units."""

from dataclasses import replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data import Dataset
from gradloom.core.data.encoders import Encoder
from gradloom.core.data.encoding import (
    FEATURES,
    TARGET,
    as_encoders,
    feature_arrays,
    feed_encoders,
    shared_unit,
    unscaled,
)
from gradloom.core.data.selection import select
from gradloom.core.data.summary import input_feeds
from gradloom.core.graph.model import GraphModel
from gradloom.core.tasks.positive import positive_class


def as_used(dataset: Dataset, graph: GraphModel) -> Dataset:
    """The data set with only the columns that Inputs take, and no target unless a loss sees it."""
    if dataset.tokens:
        return dataset
    feeds, fitted = input_feeds(graph), dataset.preprocessing
    seen = graph.ancestors(loss.id for loss in graph.losses())
    is_reconstruction = {feeds[n] for n in feeds.keys() & seen} == {FEATURES}
    arrays = {n: a for n, a in dataset.named_arrays.items() if n != TARGET or not is_reconstruction}
    if fitted is None:
        return replace(dataset, named_arrays=arrays)
    selections = dataset.selections(graph)

    def taken(feed: str) -> list[Encoder]:
        # An Input that takes a whole array comes first, as it relies on the order of the columns.
        parts = [selections[node_id] for node_id in feeds if feeds[node_id] == feed]
        parts.sort(key=lambda part: (part.places is not None, part.array != feed))
        chosen = {encoder.name: encoder for part in parts for encoder in part.encoders}
        return list(chosen.values() or feed_encoders(fitted, feed))

    used = replace(fitted, features=tuple(taken(FEATURES)))
    narrowed = {
        name: select(fitted, FEATURES, [encoder.name for encoder in group]).of(arrays)
        for name, group in feature_arrays(used.features).items()
    }
    forecasts: dict[str, Array] = {}
    if TARGET in arrays:
        targets = select(fitted, TARGET, [encoder.name for encoder in taken(TARGET)])
        narrowed[TARGET], used = targets.of(arrays), replace(used, targets=tuple(targets.encoders))
        forecasts = {name: targets.of({TARGET: a}) for name, a in dataset.naive_forecasts.items()}
    return replace(dataset, named_arrays=narrowed, preprocessing=used, naive_forecasts=forecasts)


def target_name(dataset: Dataset) -> str:
    return dataset.names.target


def class_labels(dataset: Dataset, count: int) -> tuple[str, ...]:
    """A label for every class that the data has, and each of the `count` that the model has."""
    known = dataset.names.classes
    if not known and dataset.target is not None:
        count = max(count, int(dataset.target.max()) + 1)
    unnamed = "class {}" if known else "{}"
    return (*known, *map(unnamed.format, range(len(known), count)))


def positive_of(dataset: Dataset) -> int:
    """The index of the positive one of two classes, unless a threshold names the other."""
    labels, target = dataset.names.classes, dataset.target
    if len(labels) != 2 or target is None or target.dtype.kind == "f":
        return 1
    return positive_class(labels, np.bincount(target.ravel(), minlength=2))


def in_own_units(dataset: Dataset, scaled: Array) -> Array:
    """Targets or predictions, as (rows, places), in the target's units."""
    fitted = dataset.preprocessing
    if fitted is None or fitted.labels or not fitted.targets:
        return scaled.astype(np.float64)
    numbers = unscaled(as_encoders(fitted.targets), scaled)
    return numbers.reshape(len(scaled), -1) if fitted.horizon > 1 else numbers


def features_in_own_units(dataset: Dataset, scaled: Array) -> Array:
    """Features in their unit if they share one, as grey pixels do; else the largest would rule."""
    if unit := shared_unit(feed_encoders(dataset.preprocessing, FEATURES)):
        return np.asarray(scaled.astype(np.float32) * unit.deviation.item() + unit.mean.item())
    return scaled.astype(np.float32, copy=False)
