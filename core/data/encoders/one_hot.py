"""The encoder of categories."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.data.encoders.encoder import HISTOGRAM_BINS, Encoder, Preview, encoder_type
from gradloom.core.data.encoders.transforms import MISSING, UNSEEN, OneHot
from gradloom.core.data.readers.label_matching import match_labels
from gradloom.core.data.table import Column, as_labels
from gradloom.core.document.preprocessing import SavedEncoder
from gradloom.core.document.sources import Kind

_LABELS_NAMED = 4


@encoder_type("labels", "category")
@dataclass(frozen=True)
class OneHotEncoder(Encoder):
    """A one-hot row for each label. As a target, the label's index stands for it."""

    labels: tuple[str, ...]
    counts: tuple[int, ...]
    """Of training rows. A label with none counts as unseen."""
    missing: int = 0
    """The training rows without a label. If there are any, missing is a category of its own."""

    def __post_init__(self) -> None:
        if not self.labels or len(self.counts) != len(self.labels):
            raise DataError(f"{self.name!r:.80} needs at least one label, and a count for each.")

    @classmethod
    def fit(cls, column: Column, rows: Array) -> Self:
        if not column.labels:
            raise DataError(f"Column {column.name!r:.80} is empty.")
        # Every label has a place, so that another split leaves the graph's sizes as they are.
        tally = np.bincount(column.values[rows] + 1, minlength=len(column.labels) + 1)
        missing, *counts = tally.tolist()
        return cls(column.name, tuple(column.labels), tuple(counts), missing)

    @classmethod
    def preview(cls, column: Column) -> Preview:
        counts = np.bincount(column.values + 1, minlength=len(column.labels) + 1)[1:]
        commonest = np.argsort(-counts, kind="stable")[:HISTOGRAM_BINS]
        span = ", ".join(column.labels[place][:40] for place in commonest[:_LABELS_NAMED])
        span += ", …" * (len(counts) > _LABELS_NAMED)
        return Preview(span, tuple(counts[commonest].tolist()), len(counts))

    @property
    def kind(self) -> Kind:
        return "category"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.labels),)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.labels

    def raw_values(self, column: Column) -> Array:
        """Each row's index among the labels, however the column spells them."""
        column = as_labels(column)
        table = [UNSEEN if place is None else place for place in match_labels(self.labels, column)]
        if table == list(range(len(table))):
            return column.values
        return np.asarray(np.array([*table, MISSING], np.int32)[column.values])

    @property
    def transform(self) -> OneHot:
        seen = [x if count else None for x, count in zip(self.labels, self.counts, strict=True)]
        return OneHot(seen, self._missing_row())

    def _missing_row(self) -> list[float]:
        """What a missing label is encoded as: a category of its own, or else the commonest.

        That category is effect-coded, negative in every place, and as long as a one-hot row. It
        takes no further place, so a cell that turns up empty never changes the graph's sizes.
        """
        if self.missing:
            return [-(self.width**-0.5)] * self.width
        commonest = self.counts.index(max(self.counts))
        return [float(place == commonest and count > 0) for place, count in enumerate(self.counts)]

    def decode(self, encoded: Array) -> Array:
        return np.asarray(np.array(self.labels, object)[super().decode(encoded)])

    def warnings(self, column: Column, is_series: bool) -> list[str]:
        warnings, about = [], f"Column {self.name!r:.80}"
        if not self.missing and (missing := int(column.is_missing.sum())):
            rows = counted(missing, "row")
            warnings.append(
                f"{about} is missing in {rows}. Its commonest label in training is used."
            )
        column = as_labels(column)
        places = self.raw_values(column)
        is_unseen = (places == UNSEEN) | (np.array([*self.counts, 1, 1])[places] == 0)
        if is_unseen.any():
            unseen = [column.labels[place] for place in np.unique(column.values[is_unseen])]
            warnings.append(
                f"{about} holds {listed(unseen, 5)}, unseen in training, in "
                f"{counted(int(is_unseen.sum()), 'row')}. "
                "There it counts as none of the known labels."
            )
        return warnings

    def is_same_fit(self, other: SavedEncoder | None) -> bool:
        return isinstance(other, OneHotEncoder) and sorted(self.counts) == sorted(other.counts)

    @property
    def digest_text(self) -> str:
        return self._spelled("Labels", "name", "labels", "counts")

    @property
    def metadata(self) -> dict[str, object]:
        return {"labels": self.labels}
