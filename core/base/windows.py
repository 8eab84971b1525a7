"""The windows of a series as a view of its rows, which takes no more memory for longer windows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from gradloom.core.base.array_cache import is_on_disk
from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import as_lazy, is_too_large_to_hold, lazy_rows
from gradloom.core.base.limits import require_memory

_BLOCK_ELEMENTS = 1 << 20
_COPIES = 8
"""Rows are taken beside others, so they count several times."""


@dataclass(frozen=True, eq=False)
class Windows:
    """A read-only stand-in for an array (windows, length, width). Indexing copies some out.

    A strided view could not skip the windows that cross from one series into the next, and any
    reshaping or pickling would copy it whole.
    """

    rows: Array
    """(rows, width)"""
    starts: Array
    """Each window's first row."""
    length: int
    ahead: int = 0
    """How many of a window's last rows lie in the future."""
    is_known_ahead: tuple[bool, ...] = ()
    """For each place of a row, whether the future rows show it. The others are 0 there."""

    ndim = 3

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.starts), self.length, self.rows.shape[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.rows.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """Of what it holds, not of what it stands for."""
        return self.rows.nbytes + self.starts.nbytes

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: Any) -> Array:
        first, *rest = index if isinstance(index, tuple) else (index,)
        starts = self.starts[first]
        size = starts.size * self.length * (self.rows[:1].nbytes + starts.itemsize)
        if size > _BLOCK_ELEMENTS * self.dtype.itemsize:
            require_memory(size, f"A window of {self.length:,} rows")
        windows = self.rows.take(np.add.outer(starts, np.arange(self.length)), axis=0)
        if self.ahead:
            windows[..., -self.ahead :, ~np.array(self.is_known_ahead)] = 0
        return windows[(*[slice(None)] * starts.ndim, *rest)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def as_array(self) -> Array:
        """Itself, for wherever a data set's array is expected."""
        return cast(Array, self)

    def of_places(self, places: Sequence[int]) -> "Windows":
        """The same windows over some places of a row."""
        is_known = tuple(self.is_known_ahead[place] for place in places if self.ahead)
        return replace(self, rows=self.rows.take(places, axis=1), is_known_ahead=is_known)

    def holding(self, rows: Sequence[int]) -> list[int]:
        """For each of these rows, the last window that starts at or before it."""
        order = np.argsort(self.starts, kind="stable")
        found = np.searchsorted(self.starts[order], rows, "right") - 1
        return list(order[np.maximum(found, 0)].tolist())


def as_windows(array: object) -> Windows | None:
    """The windows that a data set's array is, unless it is a plain one."""
    return array if isinstance(array, Windows) else None


def take_rows(array: Array, rows: Array) -> Array:
    """`array[rows]`, except that windows stay a view, and many rows on disk are lazy."""
    if (windows := as_windows(array)) is None:
        is_elsewhere = as_lazy(array) is not None or is_on_disk(array)
        if is_elsewhere and is_too_large_to_hold(_COPIES * len(rows) * array[:1].nbytes):
            return lazy_rows(array, rows)
        return np.asarray(array[rows])
    return replace(windows, starts=windows.starts[rows]).as_array()


def held_values(array: Array) -> Array:
    """An array with the same values at each place of the last axis, which for windows is small."""
    if (windows := as_windows(array)) is None:
        return array
    return np.concatenate([windows.rows, windows[0][-1:]]) if windows.ahead else windows.rows
