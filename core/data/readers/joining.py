"""Puts the rows of one file's column after those of another's."""

from dataclasses import replace
from functools import cache

import numpy as np

from gradloom.core.base.array_cache import joined_rows
from gradloom.core.base.errors import DataError
from gradloom.core.data.readers.label_matching import match_labels
from gradloom.core.data.table import Column, TypedLabels, as_labels


def joined_columns(first: Column, second: Column) -> Column:
    if first.has_labels:
        return _joined_labels(first, second)
    if first.values.shape[1:] != second.values.shape[1:] or second.labels:
        raise DataError(f"Column {first.name!r:.80} is not of the same kind in both files.")
    values = joined_rows([first.values, second.values], f"Joining {first.name!r:.80} of both files")
    typed = TypedLabels(values, cache(lambda: _joined_labels(as_labels(first), second)))
    offsets = None
    if first.utc_offsets is not None or second.utc_offsets is not None:
        offsets = np.concatenate(
            [
                np.zeros(len(c.values)) if c.utc_offsets is None else c.utc_offsets
                for c in (first, second)
            ]
        )
    typed_labels = typed if first.is_number else None
    clips = [*first.clips, *second.clips]
    return replace(first, values=values, typed=typed_labels, utc_offsets=offsets, clips=clips)


def _joined_labels(first: Column, second: Column) -> Column:
    """Both columns as one, in the first's spellings, with the second's new labels last."""
    second = as_labels(second)
    labels, places = list(first.labels), []
    for label, place in zip(second.labels, match_labels(first.labels, second), strict=True):
        places.append(len(labels) if place is None else place)
        labels += [label] * (place is None)
    values = np.concatenate([first.values, np.array([*places, -1], np.int32)[second.values]])
    return Column(first.name, first.kind, values, labels, match_case=first.match_case)
