"""Arrays whose rows are worked out when they are asked for, and passes over arrays in blocks."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.limits import free_memory, require_memory

RowFunction = Callable[[Array], Array]

MOST_BYTES_HELD = 256 * 1024**2
"""Of an array that could also be lazy."""
_ALWAYS_HELD, _SHARE_OF_FREE_MEMORY = 32 * 1024**2, 0.25
_BLOCK_ELEMENTS = 1 << 18


@dataclass(frozen=True, eq=False)
class LazyArray:
    """A read-only stand-in for an array. Indexing it gives a plain array of the chosen rows."""

    read: RowFunction
    """Gives the rows with these numbers. It must give the same values each time."""
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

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

    def reshape(self, *shape: int) -> Array:
        """The same rows in another shape."""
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
    read = partial(_in_turn, _reader(array), function)
    first = read(np.arange(min(len(array), 1)))
    return LazyArray(read, (len(array), *first.shape[1:]), first.dtype).as_array()


def lazy_rows(array: Array, rows: Array) -> Array:
    """`array[rows]` as a lazy array."""
    read = partial(_in_turn, rows.take, _reader(array))
    return LazyArray(read, (len(rows), *array.shape[1:]), array.dtype).as_array()


def read_rows(array: Array, rows: Array | slice) -> Array:
    """Some rows as a plain array in row-major order, however the array holds them."""
    return np.ascontiguousarray(array[rows])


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


def _reader(array: Array) -> RowFunction:
    lazy = as_lazy(array)
    return partial(read_rows, array) if lazy is None else lazy.read


def _in_turn(first: RowFunction, second: RowFunction, rows: Array) -> Array:
    return second(first(rows))


def _reshaped(row: tuple[int, ...], rows: Array) -> Array:
    return rows.reshape(len(rows), *row)
