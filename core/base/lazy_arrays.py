"""Arrays whose rows are worked out when they are asked for, and passes over arrays in blocks."""

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import free_memory, require_memory
from gradloom.core.base.mapped import location_of

RowFunction = Callable[[Array], Array]

MOST_BYTES_HELD = 256 * 1024**2
"""Of an array that could also be lazy."""
_ALWAYS_HELD, _SHARE_OF_FREE_MEMORY = 32 * 1024**2, 0.25
_BLOCK_ELEMENTS = 1 << 18
_LEAST_ROW_READ = 2048
"""From so many bytes on, a row is worth a call to the system."""


class Derivation(NamedTuple):
    """How an array comes from another, so that an engine can take that and do the rest."""

    source: Array
    """The array's own dtype holds its values exactly."""
    rows: Array | None = None
    """Those of the source, unless it is all of them."""
    scaling: tuple[Array, Array] | None = None
    """A mean and a factor: (x - mean) * factor in float64, kept finite, and 0 for a missing x."""

    def read(self, places: Array) -> Array:
        """Some rows, before they are cast and scaled."""
        return reader_of(self.source)(places if self.rows is None else self.rows[places])


@dataclass(frozen=True, eq=False)
class LazyArray:
    """A read-only stand-in for an array. Indexing it gives a plain array of the chosen rows."""

    read: RowFunction
    """Gives the rows with these numbers. It must give the same values each time."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    recipe: Derivation | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """Of the array that it stands for."""
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Array:
        first, *rest = index if isinstance(index, tuple) else (index,)
        if first is Ellipsis:
            first, rest = slice(None), [Ellipsis, *rest]
        rows, within = self._row_numbers(first), (slice(None), *rest)
        flat, width = rows.reshape(-1), math.prod(self.shape[1:])
        shape = np.empty((0, *self.shape[1:]), bool)[within].shape[1:]
        require_memory(len(flat) * math.prod(shape) * self.dtype.itemsize, "Holding these rows")
        if rows.ndim == 1 and not rest and 0 < len(rows) * width <= _BLOCK_ELEMENTS:
            return np.ascontiguousarray(self.read(rows))
        values = np.empty((len(flat), *shape), self.dtype)
        for part in row_blocks(len(flat), width):
            values[part] = self.read(flat[part])[within]
        return cast(Array, values.reshape((*rows.shape, *shape))[()])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def _row_numbers(self, index: Any) -> Array:
        if isinstance(index, slice):
            return np.arange(*index.indices(len(self)))
        rows = np.asarray(index)
        if rows.dtype == bool:
            return np.flatnonzero(rows)
        if rows.size and not -len(self) <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"It has only {len(self)} rows.")
        return np.where(rows < 0, rows + len(self), rows).astype(np.intp)

    def min(self) -> Any:
        return np.min([block.min() for block in blocks_of(self.as_array())])

    def max(self) -> Any:
        return np.max([block.max() for block in blocks_of(self.as_array())])

    def all(self) -> bool:
        return all(block.all() for block in blocks_of(self.as_array()))

    def as_array(self) -> Array:
        """Itself, for wherever a data set's array is expected."""
        return cast(Array, self)

    def reshape(self, *lengths: Any) -> Array:
        """The same rows in another shape."""
        shape = lengths[0] if isinstance(lengths[0], tuple) else lengths
        row = np.empty(self.shape[1:], bool).reshape(shape[1:]).shape
        if shape[0] not in (len(self), -1):
            raise ValueError("A lazy array keeps its number of rows.")
        if row == self.shape[1:]:
            return self.as_array()
        return lazy_map(partial(_reshaped, row), self.as_array())


def as_lazy(array: object) -> LazyArray | None:
    """The lazy array that a data set's array is, unless it is a plain one."""
    return array if isinstance(array, LazyArray) else None


def is_too_large_to_hold(nbytes: int) -> bool:
    """Whether an array of this size is better left lazy or on disk."""
    if nbytes > MOST_BYTES_HELD:
        return True
    return nbytes > _ALWAYS_HELD and nbytes > _SHARE_OF_FREE_MEMORY * free_memory()


def lazy_map(function: RowFunction, array: Array) -> Array:
    """`function(array)` as a lazy array. The function must treat each row by itself."""
    read = partial(_in_turn, reader_of(array), function)
    first = read(np.arange(min(len(array), 1)))
    return LazyArray(read, (len(array), *first.shape[1:]), first.dtype).as_array()


def lazy_rows(array: Array, rows: Array) -> Array:
    """`array[rows]` as a lazy array."""
    lazy, shape = as_lazy(array), (len(rows), *array.shape[1:])
    if recipe := None if lazy is None else lazy.recipe:
        recipe = recipe._replace(rows=rows if recipe.rows is None else recipe.rows[rows])
    read = partial(_in_turn, rows.take, reader_of(array))
    return LazyArray(read, shape, array.dtype, recipe).as_array()


def lazy_cast(array: Array, dtype: np.dtype[Any]) -> Array:
    """`array.astype(dtype)` as a lazy array."""
    read = partial(_in_turn, reader_of(array), partial(np.asarray, dtype=dtype))
    recipe = Derivation(array) if np.can_cast(array.dtype, dtype) else None
    return LazyArray(read, array.shape, dtype, recipe).as_array()


def read_rows(array: Array, rows: Array | slice) -> Array:
    """Some rows as a plain array in row-major order, however the array holds them."""
    is_wide = type(array) is np.ndarray and array.nbytes >= _LEAST_ROW_READ * len(array)
    if (
        is_wide
        and hasattr(os, "preadv")
        and array.flags.c_contiguous
        and (place := location_of(array))
    ):
        return _from_file(array, place[0].descriptor, place[1].offset, rows)
    return np.ascontiguousarray(array[rows])


def _from_file(array: Array, descriptor: int, offset: int, rows: Array | slice) -> Array:
    """Through the map, each row would also fetch its neighbours, and seem to take memory."""
    numbers = np.arange(*rows.indices(len(array))) if isinstance(rows, slice) else rows
    values, width = np.empty((len(numbers), *array.shape[1:]), array.dtype), array[:1].nbytes
    room = values.reshape(-1).view(np.uint8).data
    firsts = np.flatnonzero(np.diff(numbers, prepend=-2) != 1)
    starts = (offset + numbers[firsts].astype(np.int64) * width).tolist()
    for start, (done, end) in zip(
        starts, pairwise([*(firsts * width).tolist(), len(room)]), strict=True
    ):
        if os.preadv(descriptor, [room[done:end]], start) < end - done:
            raise DataError("A file of the data cache was cut short while in use. Try again.")
    return values


def row_blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices of so few rows that temporaries stay small beside the data."""
    step = max(_BLOCK_ELEMENTS // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def blocks_of(array: Array) -> Iterator[Array]:
    """An array's rows in order, a few at a time."""
    return (read_rows(array, part) for part in row_blocks(len(array), math.prod(array.shape[1:])))


def by_blocks(function: RowFunction, array: Array) -> Array:
    """`function(array)` without large temporaries, for a function that gives little for a row."""
    return np.concatenate([function(block) for block in blocks_of(array)] or [function(array[:0])])


def finite_rows(block: Array) -> Array:
    """Whether each row is free of NaN and infinity."""
    return np.asarray(np.isfinite(block).all(axis=tuple(range(1, block.ndim))))


def cells_at(array: Array, places: Array) -> Array:
    """(rows, places), where the places count through a flattened row."""
    if array.ndim == 1:
        return array[:][:, None][:, places]
    shape = array.shape[1:]
    index: Any = slice(None), *np.unravel_index(places % math.prod(shape), shape)
    return np.asarray(array[index])


def reader_of(array: Array) -> RowFunction:
    """A function that gives the rows with some numbers, all at once."""
    lazy = as_lazy(array)
    return partial(read_rows, array) if lazy is None else lazy.read


def recipe_of(array: Array) -> Derivation:
    """The quickest way to an array's rows, which for most is to read them as they are."""
    lazy = as_lazy(array)
    return Derivation(array) if lazy is None or not lazy.recipe else lazy.recipe


def _in_turn(first: RowFunction, second: RowFunction, rows: Array) -> Array:
    return second(first(rows))


def _reshaped(row: tuple[int, ...], rows: Array) -> Array:
    return rows.reshape(len(rows), *row)
