"""A data set as its owner knows it: by the columns in use, with their names, labels and units."""

from dataclasses import replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import restore
from gradloom.core.data.selection import Selection, select, select_for
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.preprocessing import Scaling
from gradloom.core.graph.model import GraphModel


def as_used(dataset: Dataset, graph: GraphModel) -> Dataset:
    """Only the columns that the Inputs take, and no target if the losses never see it."""
    feeds, fitted = input_feeds(graph), dataset.preprocessing
    seen = graph.ancestors(loss.id for loss in graph.losses())
    is_reconstruction = {feeds[n] for n in feeds.keys() & seen} == {"features"}
    target = None if is_reconstruction else dataset.target
    if fitted is None:
        return replace(dataset, target=target)

    def taken(feed: str) -> Selection:
        nodes = [graph.nodes[n] for n in feeds if feeds[n] == feed]
        chosen = [select_for(fitted, node, feed).encodings for node in nodes]
        return select(fitted, feed, list(dict.fromkeys(e.name for some in chosen for e in some)))

    features, targets = taken("features"), taken("target")
    fitted = replace(fitted, features=tuple(features.encodings))
    if target is not None:
        target, fitted = targets.of(target), replace(fitted, targets=tuple(targets.encodings))
    return replace(
        dataset,
        features=features.of(dataset.features),
        target=target,
        preprocessing=fitted,
        naive_forecasts={name: targets.of(a) for name, a in dataset.naive_forecasts.items()},
    )


def target_name(dataset: Dataset) -> str:
    targets = dataset.preprocessing.targets if dataset.preprocessing else ()
    return targets[0].name if len(targets) == 1 else ""


def class_labels(dataset: Dataset, count: int) -> tuple[str, ...]:
    """For every class that the data has, and each of the `count` that the model can give."""
    known = dataset.preprocessing.labels if dataset.preprocessing else ()
    if not known and dataset.target is not None:
        count = max(count, int(dataset.target.max()) + 1)
    unnamed = "class {}" if known else "{}"
    return (*known, *map(unnamed.format, range(len(known), count)))


def in_own_units(dataset: Dataset, scaled: Array) -> Array:
    """Of targets or predictions, as (rows, places)."""
    targets = dataset.preprocessing.targets if dataset.preprocessing else ()
    scalings = [target for target in targets if isinstance(target, Scaling)]
    scaled = scaled.astype(np.float64)
    if not scalings:
        return scaled
    blocks = np.split(scaled, np.cumsum([scaling.width for scaling in scalings])[:-1], axis=1)
    return np.hstack(
        [
            restore(scaling, block.reshape(-1, *scaling.shape)).reshape(block.shape)
            for scaling, block in zip(scalings, blocks, strict=True)
        ]
    )


def features_in_own_units(dataset: Dataset, scaled: Array) -> Array:
    """If they share one unit, as grey pixels do. Otherwise the largest would drown the rest."""
    match dataset.preprocessing and dataset.preprocessing.features:
        case (Scaling(mean=(mean,), deviation=(deviation,)),):
            return scaled.astype(np.float32) * deviation + mean
    return scaled.astype(np.float32, copy=False)
