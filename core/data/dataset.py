"""A data set in memory: named, typed arrays, whose first axis counts the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis import DataStats, input_stats
from gradloom.core.analysis.data_stats import ColumnName
from gradloom.core.base.dtypes import Array, dtype_for
from gradloom.core.data.encoders import Encoder, Standardizer, TextEncoder
from gradloom.core.data.encoding import (
    FEATURES,
    TARGET,
    column_names,
    feed_arrays,
    shared_unit,
    unit_sizes,
)
from gradloom.core.data.selection import Selection, select_for
from gradloom.core.data.series.levels import series_spreads, wandering_steps
from gradloom.core.data.series.timeline import Timeline
from gradloom.core.data.splits.partition import Partition
from gradloom.core.data.splits.sampling import Split
from gradloom.core.data.summary import DataNames, DataSummary, input_feeds
from gradloom.core.data.table import Column, cell_text
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import Augmentation, EncodedAugmentation
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.graph.model import GraphModel


class RowNames(NamedTuple):
    """Where each example stands in its source."""

    rows: Array
    """For each example, its row in the source."""
    names: Sequence[str]
    """By the source's rows, if they have names."""


@dataclass(frozen=True, eq=False)
class Dataset:
    title: str
    named_arrays: Mapping[str, Array]
    """The features, then any further arrays of features, then the target if there is one."""
    split: Split
    preprocessing: Preprocessing | None = None
    augmentation: Augmentation = field(default_factory=Augmentation)
    row_names: RowNames | None = None
    notes: Sequence[str] = ()
    partition: Partition | None = None
    """How `split` came about."""
    naive_forecasts: Mapping[str, Array] = field(default_factory=dict)
    """For a series, guesses like `target` that repeat an earlier value, by what they repeat."""
    given_names: DataNames = field(default_factory=DataNames)
    """Those of a bundled set. They are only for show, so no prediction or file holds them."""
    timeline: Timeline | None = None
    """For a series, where each example lies in time. Its features are then `Windows`."""
    texts: Mapping[str, Column] = field(default_factory=dict)
    """The text columns as they were written, by name, with a value for each example."""
    tokens: tuple[Array, ...] = ()
    """For running text, the tokens of each part of the split. The rows are windows of them."""

    @property
    def names(self) -> DataNames:
        return self.given_names if self.preprocessing is None else DataNames.of(self.preprocessing)

    @property
    def features(self) -> Array:
        """The first array of features, which holds all float32 columns."""
        return self.named_arrays[FEATURES]

    @property
    def target(self) -> Array | None:
        """int64 classes or float32 numbers. A reconstruction has none."""
        return self.named_arrays.get(TARGET)

    @property
    def split_history(self) -> SplitHistory | None:
        """The split history that the document gets once its weights train on these rows."""
        return None if self.partition is None else self.partition.history

    @property
    def rows_a_pass(self) -> int | None:
        """For running text, how many of its overlapping windows hold as much as it does."""
        return len(self.tokens[0]) // self.features.shape[1] if self.tokens else None

    def independent_cases(self, rows: Array) -> int:
        """How many of these rows are independent: copies count once, as do one subject's rows."""
        groups = None if self.partition is None else self.partition.groups
        return len(rows if groups is None else np.unique(groups[rows]))

    @cached_property
    def summary(self) -> DataSummary:
        target, fitted = self.named_arrays.get(TARGET, self.features), self.preprocessing
        classes = None
        if target.dtype == np.int64:
            classes = int(target.max()) + 1 if fitted is None else len(fitted.labels)
        stats = self._array_stats()
        series = self.timeline and (self.features, self.timeline, self.split.training)
        return DataSummary(
            self.title,
            len(self.features),
            self.features.shape[1:],
            dtype_for(self.features),
            target.shape[1:],
            classes,
            {TARGET: stats[FEATURES]} | stats,
            (len(self.split.training), len(self.split.validation), len(self.split.test)),
            fitted,
            tuple(self.notes),
            self.split_history,
            self.partition.method if self.partition else "",
            wandering_steps(*series) if series else (),
            names=self.names,
            series_spreads=series_spreads(*series) if series else {},
            token_counts=tuple(map(len, self.tokens)),
        )

    def _array_stats(self) -> dict[str, DataStats]:
        stats, fitted = input_stats(self.named_arrays), self.preprocessing
        if fitted is None:
            if TARGET in stats and (names := self.given_names).classes:
                columns: tuple[ColumnName, ...] = (ColumnName(names.target),)
                stats[TARGET] = replace(stats[TARGET], columns=columns, classes=names.classes)
            return stats
        if self.partition is not None:
            stats = {n: replace(s, repeats=self.partition.repeats) for n, s in stats.items()}
        for name, encoders in (feed_arrays(fitted, FEATURES) | feed_arrays(fitted, TARGET)).items():
            if name == TARGET and fitted.labels:
                column = ColumnName(encoders[0].name)
                stats[name] = replace(stats[name], columns=(column,), classes=fitted.labels)
            elif isinstance(text := encoders[0], TextEncoder):  # whose steps are no columns
                stats[name] = replace(
                    stats[name], moments=None, padding=text.padding, vocabulary_size=text.count
                )
            elif [encoder.kind for encoder in encoders] == ["sound"]:  # nor are its frames
                stats[name] = replace(stats[name], moments=None)
            elif len(columns := column_names(encoders)) == _last_length(self.named_arrays[name]):
                stats[name] = replace(stats[name], columns=columns)
        return stats

    def name_of(self, row: int) -> str:
        """A row's name as the user would look for it: an image's path, or its number from 1."""
        if self.row_names is None:
            return f"row {row + 1}"
        rows, names = self.row_names
        return names[rows[row]] if names else f"row {rows[row] + 1}"

    def texts_of(self, row: int) -> dict[str, str]:
        return {name: cell_text(column, row) for name, column in self.texts.items()}

    def arrays(self, graph: GraphModel) -> dict[int, Array]:
        """The whole array for each Input that the data feeds. Do not write to them."""
        return {n: part.of(self.named_arrays) for n, part in self.selections(graph).items()}

    def augmented(self, graph: GraphModel) -> dict[int, Augmentation]:
        """The augmentation of each Input that takes images, be they features or the target."""
        if not self.augmentation or self.preprocessing is None or self.preprocessing.window:
            return {}
        return {
            node_id: _encoded(self.augmentation, part.encoders[0])
            for node_id, part in self.selections(graph).items()
            if [encoder.is_image for encoder in part.encoders] == [True]
        }

    def units(self, graph: GraphModel) -> dict[int, Array]:
        """By Input, the size of 1 in its columns' own units, for each element of a row.

        Features of several units are left out, or the largest would rule a reconstruction's error.
        """
        parts = {
            n: part
            for n, part in self.selections(graph).items()
            if part.encoders and (part.array == TARGET or shared_unit(part.encoders))
        }
        sizes = {node_id: unit_sizes(part.encoders) for node_id, part in parts.items()}
        if self.timeline is not None and self.timeline.horizon > 1:
            numbers = (n for n, p in parts.items() if p.array == TARGET and not self.names.classes)
            for node_id in numbers:
                tiled = np.tile(sizes[node_id].ravel(), self.timeline.horizon)
                sizes[node_id] = tiled.reshape(parts[node_id].of(self.named_arrays).shape[1:])
        return sizes

    def selections(self, graph: GraphModel) -> dict[int, Selection]:
        return {
            node_id: select_for(self.preprocessing, graph.nodes[node_id], feed)
            for node_id, feed in input_feeds(graph).items()
        }


def _last_length(array: Array) -> int:
    return int(array.shape[-1]) if array.ndim > 1 else 1


def _encoded(augmentation: Augmentation, encoder: Encoder) -> Augmentation:
    assert isinstance(encoder, Standardizer)
    black, white = (
        tuple(((np.array(level) - encoder.mean) / encoder.deviation).tolist())
        for level in encoder.pixel_span
    )
    return EncodedAugmentation(**vars(augmentation), black=black, white=white)
