"""Buffers, and strided views of them. Offsets and strides count elements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from gradloom.core.base.dtypes import BYTES, DTYPES, HALVES, Array, numpy_dtype
from gradloom.core.base.limits import MAX_RANK
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Origin

Layout: TypeAlias = tuple[tuple[int, ...], tuple[int, ...]]
"""A view's shape and strides. Much planning depends on nothing else, and is cached by it."""

_IN_ORDER = [list(range(rank)) for rank in range(2 * MAX_RANK)]
_ITEMSIZES = {
    dtype: numpy_dtype(dtype).itemsize for dtype in (*DTYPES, BYTES) if dtype not in HALVES
}


@dataclass(eq=False, slots=True)
class Buffer:
    """Storage for one tensor: a variable's own, a constant's, or a range of the arena."""

    dtype: str
    size: int
    origin: Origin | None = None
    variable: Variable | None = None
    constant: Array | None = None
    start: int = 0
    """Where it begins in its allocation, in bytes."""

    @property
    def itemsize(self) -> int:
        return _ITEMSIZES[self.dtype]

    @property
    def nbytes(self) -> int:
        return self.size * _ITEMSIZES[self.dtype]

    @property
    def is_temporary(self) -> bool:
        return self.variable is None and self.constant is None


@lru_cache(4096)
def _dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


@lru_cache(4096)
def _step(shape: tuple[int, ...], strides: tuple[int, ...]) -> int | None:
    moving = [(n, stride) for n, stride in zip(shape, strides, strict=True) if n > 1]
    is_even = all(outer == n * inner for (_, outer), (n, inner) in pairwise(moving))
    return (moving[-1][1] if moving else 1) if is_even else None


class Axes(NamedTuple):
    """Some axes of a view, flattened into one index."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def step(self) -> int | None:
        """The distance between neighbours, if it is the same throughout."""
        return _step(self.shape, self.strides)

    def offsets(self) -> Array:
        """The offset of each entry, in row-major order."""
        if (step := self.step) is not None:
            return np.arange(self.size, dtype=np.int64) * step
        offsets = np.zeros(1, np.int64)
        for length, stride in zip(self.shape, self.strides, strict=True):
            offsets = (offsets[:, None] + np.arange(length) * stride).ravel()
        return offsets


@dataclass(slots=True, unsafe_hash=True)
class View:
    """A strided view of a buffer.

    It is never changed, though it is not frozen: a plan makes thousands, and frozen ones are slow.
    """

    buffer: Buffer
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def dense(cls, buffer: Buffer, shape: Sequence[int], offset: int = 0) -> "View":
        return cls(buffer, lengths := tuple(shape), _dense_strides(lengths), offset)

    @property
    def dtype(self) -> str:
        return self.buffer.dtype

    @property
    def layout(self) -> Layout:
        return self.shape, self.strides

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_offset(self) -> int:
        """Where its first element lies in the buffer's allocation."""
        return self.buffer.start + self.offset * self.buffer.itemsize

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest and highest element of the buffer that it shows."""
        if self.strides == (1,):
            return self.offset, self.offset + self.shape[0] - 1
        low = high = self.offset
        for length, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (length - 1) * stride
            else:
                high += (length - 1) * stride
        return low, high

    @property
    def is_dense(self) -> bool:
        """Whether its elements lie in row-major order without gaps."""
        if self.strides == _dense_strides(self.shape):
            return True
        expected = 1
        for length, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if length != 1 and stride != expected:
                return self.size == 0
            expected *= length
        return True

    @property
    def is_whole(self) -> bool:
        """Whether it shows all of its buffer, in order."""
        return self.size == self.buffer.size and self.is_dense

    def memory_order(self) -> list[int]:
        """Its axes from the slowest-moving to the fastest."""
        if self.is_dense:
            return list(range(self.rank))
        return sorted(range(self.rank), key=lambda axis: -abs(self.strides[axis]))

    def transposed(self, axes: Sequence[int]) -> "View":
        if axes == _IN_ORDER[len(axes)]:
            return self
        shape = tuple([self.shape[axis] for axis in axes])
        return View(self.buffer, shape, tuple([self.strides[axis] for axis in axes]), self.offset)

    def untransposed(self, axes: Sequence[int]) -> "View":
        """The view that `transposed(axes)` would turn into this one."""
        return self.transposed(sorted(range(len(axes)), key=axes.__getitem__))

    def sliced(self, axis: int, start: int, length: int, step: int = 1) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = length, strides[axis] * step
        offset = self.offset + start * self.strides[axis] if math.prod(shape) else 0
        return View(self.buffer, tuple(shape), tuple(strides), offset)

    def broadcast(self, shape: tuple[int, ...]) -> "View":
        if shape == self.shape:
            return self
        kept = [0 if n == 1 else s for n, s in zip(self.shape, self.strides, strict=True)]
        return View(self.buffer, shape, (*[0] * (len(shape) - self.rank), *kept), self.offset)

    def reshaped(self, shape: Sequence[int]) -> "View | None":
        """The same elements in another shape, or None if that takes a copy."""
        if self.is_dense:
            return View.dense(self.buffer, shape, self.offset)
        (runs,) = merge_axes([self])
        pending = list(zip(runs.shape, runs.strides, strict=True))
        strides: list[int] = []
        remaining, stride = 1, 1
        for length in reversed(shape):
            if remaining == 1 and length != 1:
                remaining, stride = pending.pop()
            if remaining % length:
                return None
            strides.append(stride)
            remaining, stride = remaining // length, stride * length
        return View(self.buffer, tuple(shape), tuple(reversed(strides)), self.offset)

    def axes(self, start: int, stop: int | None) -> Axes:
        return Axes(self.shape[start:stop], self.strides[start:stop])


def merge_axes(views: Sequence[View]) -> list[View]:
    """Views of one shape with as few axes as all of them allow, and at least one."""
    if all(view.is_dense for view in views):
        flat = (views[0].size,)
        return [View(view.buffer, flat, (1,), view.offset) for view in views]
    shape: list[int] = []
    columns: list[list[int]] = []
    for axis, length in enumerate(views[0].shape):
        if length == 1:
            continue
        strides = [view.strides[axis] for view in views]
        if shape and columns[-1] == [stride * length for stride in strides]:
            shape[-1] *= length
            columns[-1] = strides
        else:
            shape.append(length)
            columns.append(strides)
    if not shape:
        shape, columns = [1], [[1] * len(views)]
    return [
        View(view.buffer, tuple(shape), merged, view.offset)
        for view, merged in zip(views, zip(*columns, strict=True), strict=True)
    ]
