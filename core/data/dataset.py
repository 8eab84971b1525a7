"""A data set in memory: features and a target of any shape, whose first axis counts the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis import profile
from gradloom.core.data.splits import Split
from gradloom.core.data.summary import DataSummary, input_feeds
from gradloom.core.dtypes import Array, dtype_for
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.preprocessing import Preprocessing, Scaling
from gradloom.core.graph.records import NodeRecord
from gradloom.core.graph.sources import Augmentation


class RowNames(NamedTuple):
    rows: Array
    """For each example, its row in the source."""
    names: Sequence[str]
    """By the source's rows, if they have names."""


@dataclass(frozen=True, eq=False)
class Dataset:
    title: str
    features: Array
    target: Array | None
    """int64 classes or float32 numbers. A reconstruction has none."""
    split: Split
    preprocessing: Preprocessing | None = None
    augmentation: Augmentation = field(default_factory=Augmentation)
    row_names: RowNames | None = None
    notes: Sequence[str] = ()

    @cached_property
    def summary(self) -> DataSummary:
        target, fitted = self._feed("target"), self.preprocessing
        classes = None
        if target.dtype == np.int64:
            classes = int(target.max()) + 1 if fitted is None else len(fitted.labels)
        features = profile(self.features)
        return DataSummary(
            self.title,
            len(self.features),
            self.features.shape[1:],
            dtype_for(self.features),
            target.shape[1:],
            classes,
            {"features": features, "target": features if self.target is None else profile(target)},
            (len(self.split.training), len(self.split.validation), len(self.split.test)),
            fitted,
            tuple(self.notes),
        )

    def name_of(self, row: int) -> str:
        """As the user would look for it: by a picture's path, or counting rows from 1."""
        if self.row_names is None:
            return f"row {row + 1}"
        rows, names = self.row_names
        return names[rows[row]] if names else f"row {rows[row] + 1}"

    def arrays(self, graph: GraphModel) -> dict[int, Array]:
        """The whole array for each Input that the data feeds. Do not write to them."""
        return {
            node_id: self.summary.selection(graph.nodes[node_id], feed).of(self._feed(feed))
            for node_id, feed in input_feeds(graph).items()
        }

    def augmented(self, graph: GraphModel) -> dict[int, Augmentation]:
        """By Input. Pictures that serve as the target move with the features."""
        if not self.augmentation or self.preprocessing is None:
            return {}
        return {
            node_id: self.augmentation
            for node_id, feed in input_feeds(graph).items()
            if self.summary.selection(graph.nodes[node_id], feed).kinds == ["image"]
            and not self.preprocessing.window
        }

    def score_scale(self, graph: GraphModel, loss: NodeRecord) -> float:
        """What turns this loss's RMSE into the target's own units, if it has a single unit."""
        feeds, compared = input_feeds(graph), graph.parents(loss.id)[-1:]
        if not compared or compared[0] not in feeds:
            return 1.0
        encodings = self.summary.selection(graph.nodes[compared[0]], feeds[compared[0]]).encodings
        if len(encodings) == 1 and isinstance(only := encodings[0], Scaling):
            return only.deviation[0] if len(only.deviation) == 1 else 1.0
        return 1.0

    def _feed(self, feed: str) -> Array:
        return self.features if feed == "features" or self.target is None else self.target
