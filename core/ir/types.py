"""Shapes and dtypes, apart from data. An axis is a length, or the name of one not yet known."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from gradloom.core.base.dtypes import (
    FLOATS,
    INTEGERS,
    LOGICALS,
    NUMBERS,
    numpy_dtype,
    working_dtype,
)

Dim: TypeAlias = int | str
Shape: TypeAlias = tuple[Dim, ...]

UNKNOWN_LENGTH = "?"


class ShapeError(Exception):
    """Operands whose shapes do not fit. Lowering turns it into a finding on the node."""


class DtypeError(Exception):
    """Operands whose dtypes do not fit. Lowering turns it into a finding on the node."""


class BatchAxis(str):
    """A named axis that is known to vary, so that no fixed length can stand in for it."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class TensorType:
    shape: Shape
    dtype: str | None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_concrete(self) -> bool:
        return all(isinstance(length, int) for length in self.shape)

    @property
    def lengths(self) -> tuple[int, ...]:
        """The shape, for code that runs only once every named axis is fixed."""
        return self.shape  # type: ignore[return-value]

    @property
    def size(self) -> int:
        return math.prod(self.lengths)

    @property
    def may_be_float(self) -> bool:
        return self.dtype is None or self.dtype in FLOATS


def elements(shape: Shape) -> int:
    """The number of elements, where an axis of unknown length counts as 1."""
    return math.prod([length for length in shape if isinstance(length, int)])


def tensor_bytes(tensor: TensorType) -> int:
    """A tensor's size as the engine holds it. A dtype not yet known counts as float32."""
    return elements(tensor.shape) * numpy_dtype(working_dtype(tensor.dtype or "float32")).itemsize


def format_shape(shape: Iterable[Dim]) -> str:
    lengths = [str(length) for length in shape]
    return f"({lengths[0]},)" if len(lengths) == 1 else f"({', '.join(lengths)})"


def can_match(first: Dim, second: Dim) -> bool:
    """Whether two axes are, or may turn out to be, equally long."""
    if isinstance(first, int):
        return first == second if isinstance(second, int) else not isinstance(second, BatchAxis)
    return isinstance(second, str) or not isinstance(first, BatchAxis)


def shapes_match(first: Shape, second: Shape) -> bool:
    return len(first) == len(second) and all(map(can_match, first, second))


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's broadcasting, over named axes too."""
    return reduce(_broadcast_pair, shapes)


def _broadcast_pair(first: Shape, second: Shape) -> Shape:
    if first == second or not second:
        return first
    extra = len(first) - len(second)
    return tuple(map(_broadcast_axis, (1,) * -extra + first, (1,) * extra + second))


def _broadcast_axis(first: Dim, second: Dim) -> Dim:
    if first == 1 or second == 1:
        return second if first == 1 else first
    if not can_match(first, second):
        raise ShapeError(f"axes of length {first} and {second} do not broadcast")
    return second if isinstance(second, int) else first


def product(lengths: Iterable[Dim]) -> Dim:
    """The number of elements in these axes, if that can be said yet."""
    count, names = 1, []
    for length in lengths:
        if isinstance(length, int):
            count *= length
        else:
            names.append(length)
    if not names:
        return count
    return names[0] if len(names) == 1 and count == 1 else UNKNOWN_LENGTH


def quotient(whole: Shape, part: Shape) -> Dim | None:
    """The length of the axis that would make `part` as large as `whole`; None if none can."""
    names = [length for length in whole if isinstance(length, str)]
    for length in part:
        if isinstance(length, str):
            if length not in names or length == UNKNOWN_LENGTH:
                return UNKNOWN_LENGTH
            names.remove(length)
    total, taken = elements(whole), elements(part)
    if names:
        return names[0] if len(names) == 1 and total == taken else UNKNOWN_LENGTH
    return total // taken if taken and total % taken == 0 else None


def total_length(lengths: Sequence[Dim]) -> Dim:
    """The length of these axes laid end to end, if that can be said yet."""
    known = [length for length in lengths if isinstance(length, int)]
    if len(known) == len(lengths):
        return sum(known)
    return lengths[0] if len(lengths) == 1 else UNKNOWN_LENGTH


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ShapeError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def common_dtype(*operands: TensorType) -> str | None:
    """The one dtype that the operands share. Nothing is promoted silently."""
    common = None
    for operand in operands:
        if common is None:
            common = operand.dtype
        elif operand.dtype not in (None, common):
            raise DtypeError(f"{common} and {operand.dtype} do not mix")
    return common


def require_dtype(dtype: str | None, allowed: Collection[str], role: str = "it") -> None:
    if dtype is not None and dtype not in allowed:
        kinds: dict[Collection[str], str] = {
            FLOATS: "floating-point values",
            INTEGERS: "integers",
            LOGICALS: "bools or integers",
            NUMBERS: "numbers",
        }
        wanted = kinds.get(allowed) or " or ".join(allowed)
        raise DtypeError(f"{role} needs {wanted}, not {dtype}")
