"""What a run works out from its arrays alone, which the next run on equal arrays takes over.

Between edits of a small model, that is a quarter of a run's time.
"""

from collections.abc import Collection, Hashable, Mapping

import numpy as np

from gradloom.core.analysis import input_stats
from gradloom.core.analysis.data_stats import DataStats
from gradloom.core.base.dtypes import Array
from gradloom.core.data.ranges import fit_ranges
from gradloom.core.data.splits.partition import Partition, partition_arrays
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings
from gradloom.core.document.value_ranges import Ranges
from gradloom.core.engine.base import as_bytes

_MAX_BYTES_KEPT = 1 << 23
"""Arrays can change in place, so it takes a copy to know them again."""


class DataFacts:
    """The statistics, split and ranges of arrays by Input id. Each is worked out on first use."""

    def __init__(self, arrays: Mapping[int, Array]) -> None:
        self.arrays = arrays
        self._stats: dict[bool, dict[int, DataStats]] = {}
        self._partition: tuple[Hashable, SplitHistory, Partition] | None = None
        self._ranges: dict[int, tuple[Array, Ranges]] = {}

    def stats(self, columns: bool) -> Mapping[int, DataStats]:
        if columns not in self._stats:
            self._stats[columns] = input_stats(self.arrays, columns)
        return self._stats[columns]

    def partition(
        self, features: Collection[int], settings: TrainingSettings, history: SplitHistory
    ) -> Partition:
        """Split the rows. The arrays of all Inputs but the `features` are targets."""
        inputs = [n for n in sorted(self.arrays) if n in features]
        key, known = (tuple(inputs), settings.seed, settings.validation), self._partition
        if known is None or known[:2] != (key, history):
            targets = [array for n, array in sorted(self.arrays.items()) if n not in features]
            made = partition_arrays([self.arrays[n] for n in inputs], targets, settings, history)
            known = self._partition = key, history, made
        return known[2]

    def ranges(self, node_id: int, rows: Array) -> Ranges:
        known = self._ranges.get(node_id)
        if known is None or not (known[0] is rows or np.array_equal(known[0], rows)):
            known = self._ranges[node_id] = rows, fit_ranges(self.arrays[node_id], rows)
        return known[1]


class _Kept:
    """The facts of a copy of some arrays."""

    def __init__(self, arrays: Mapping[int, Array]) -> None:
        self._layout = _layout_of(arrays)
        self._bytes = {n: bytearray(_bytes_of(array)) for n, array in arrays.items()}
        self.facts = DataFacts(
            {n: np.ndarray(a.shape, a.dtype, self._bytes[n]) for n, a in arrays.items()}
        )

    def matches(self, arrays: Mapping[int, Array]) -> bool:
        # A bytearray compares at the speed of memory, and takes NaN as equal to itself.
        return self._layout == _layout_of(arrays) and all(
            self._bytes[n] == _bytes_of(array) for n, array in arrays.items()
        )


_last: _Kept | None = None


def facts_of(arrays: Mapping[int, Array]) -> DataFacts:
    """Those of the last run on small arrays if these are equal to them, or else new ones."""
    global _last
    is_large = sum(array.nbytes for array in arrays.values()) > _MAX_BYTES_KEPT
    if is_large or not all(isinstance(array, np.ndarray) for array in arrays.values()):
        return DataFacts(arrays)
    if (kept := _last) is None or not kept.matches(arrays):
        kept = _last = _Kept(arrays)
    return kept.facts


def _layout_of(arrays: Mapping[int, Array]) -> Hashable:
    return tuple((n, array.shape, array.dtype) for n, array in arrays.items())


def _bytes_of(array: Array) -> memoryview:
    return as_bytes(np.ascontiguousarray(array)).data
