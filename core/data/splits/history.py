"""Finds a data set's rows in a document's split history, and adds them to it."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.splits.left_out import is_among
from gradloom.core.data.splits.repeats import repeats
from gradloom.core.data.splits.sampling import NEW, TEST, TRAINING, VALIDATION, Split
from gradloom.core.document.split_history import SplitHistory

Key = tuple[str, ...]

ARRAYS: Key = ()
"""The key of data that has no columns."""
FILE_NAMES: Key = ("",)
"""The key of images' paths, which recognise them at any size. No column has an empty name."""

# A fingerprint is 42 bits of the features' hash, 20 of the target's, and 2 for the row's part.
_PART = np.uint64(0b11)
_TARGET_AND_PART = np.uint64((1 << 22) - 1)


class Fingerprints:
    """The hashes of a data set's rows. The nth of several equal rows is the nth on record."""

    def __init__(self, features: Array, targets: Array, is_given: Array | None = None) -> None:
        """`is_given` marks the rows that the source itself holds out."""
        self._values = (features & ~_TARGET_AND_PART) | (targets & _TARGET_AND_PART & ~_PART)
        self._is_given = np.zeros(len(features), bool) if is_given is None else is_given

    def earlier_parts(self, recorded: Array) -> Array:
        """For each row, the part that it was in, or NEW."""
        places, is_found = self._find(recorded)
        parts = np.full(len(places), NEW, np.uint8)
        parts[is_found] = recorded[places[is_found]] & _PART
        # A row with another target, as after a label is corrected, goes by its features alone.
        unknown = np.flatnonzero(~is_found & ~self._is_given[self._order])
        if len(unknown):
            features = self._sorted[unknown] & ~_TARGET_AND_PART
            for part in (TEST, VALIDATION, TRAINING):
                theirs = recorded[recorded & _PART == part] & ~_TARGET_AND_PART
                has_it = theirs.searchsorted(features) < theirs.searchsorted(features, "right")
                parts[unknown[has_it]] = part
        by_row = np.empty_like(parts)
        by_row[self._order] = parts
        return by_row

    def recorded(self, split: Split, earlier: Array | None) -> Array:
        """The record after this split. Rows that the data has lost stay, as they may return."""
        # A row that is in no part was left out because the weights have trained on it.
        entries = self._sorted | split.parts(len(self._order), TRAINING)[self._order]
        if earlier is None:
            return np.asarray(entries)
        places, is_found = self._find(earlier)
        updated = earlier.copy()
        updated[places[is_found]] = entries[is_found]
        added = entries[~is_found]
        return np.insert(updated, np.searchsorted(earlier, added | _PART, "right"), added)

    @cached_property
    def _order(self) -> Array:
        if self._is_given.any():  # they come last, so that a copy does not pass for its original
            return np.lexsort((self._is_given, self._values))
        order = np.argsort(self._values)  # several times faster than a stable sort
        has_ties = (np.diff(self._values[order]) == 0).any()
        return np.argsort(self._values, kind="stable") if has_ties else order

    @cached_property
    def _sorted(self) -> Array:
        return np.asarray(self._values[self._order])

    def _find(self, recorded: Array) -> tuple[Array, Array]:
        """For each sorted fingerprint, its place in the record, and whether it is there."""
        ours = self._sorted
        places = (
            np.searchsorted(recorded, ours) + np.arange(len(ours)) - np.searchsorted(ours, ours)
        )
        return places, places < np.searchsorted(recorded, ours | _PART, "right")


def earlier_parts(history: SplitHistory, fingerprints: Mapping[Key, Fingerprints]) -> Array | None:
    """For each row, the part that it was in, or NEW. None if nothing is on record."""
    found = [f.earlier_parts(history.rows[k]) for k, f in fingerprints.items() if k in history.rows]
    return combined(found) if found else None


def trained_on(recorded: Array | None, hashes: Array, chance: Callable[[], float] | None) -> Array:
    """The rows whose features, given by their hashes, are those of a training row on record.

    With the rows' `chance_of_match`, none are found if chance explains the matches, unless these
    are the very rows on record.
    """
    if recorded is None:
        return np.arange(0)
    ours, theirs = (h & ~_TARGET_AND_PART for h in (hashes, recorded[recorded & _PART == TRAINING]))
    if chance is None or np.array_equal(np.sort(ours), recorded & ~_TARGET_AND_PART):
        return np.flatnonzero(is_among(ours, theirs))
    is_ours = np.arange(len(ours) + len(theirs)) < len(ours)
    return repeats(np.concatenate([ours, theirs]), is_ours, ~is_ours, chance)


def combined(findings: list[Array]) -> Array:
    """Each row's part by several records. It has trained the weights if any says so."""
    parts = np.stack(findings)
    return np.where((parts == TRAINING).any(axis=0), TRAINING, parts.max(axis=0))


def extended(
    history: SplitHistory, fingerprints: Mapping[Key, Fingerprints], split: Split
) -> dict[Key, Array]:
    """The history's rows, once the weights have trained with this split."""
    added = {key: f.recorded(split, history.rows.get(key)) for key, f in fingerprints.items()}
    return {**history.rows, **added}
