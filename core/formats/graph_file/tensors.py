"""Arrays to and from their entries in a file, bit for bit."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec import UNSET

from gradloom.core.base.dtypes import DTYPES, FLOATS, Array, aligned_copy, numpy_dtype
from gradloom.core.base.errors import DataError
from gradloom.core.formats.graph_file.entries import Element, TensorEntry
from gradloom.core.ir.types import format_shape

MOST_NUMBERS = 64
"""A larger tensor is written in base64."""
# Many JSON tools hold every number as a float64, and would round larger integers.
_LARGEST_PLAIN_INTEGER = 2**53


EntryMaker = Callable[[Array], TensorEntry]


def bare_entry(array: Array) -> TensorEntry:
    """An entry that has no elements yet."""
    if (dtype := array.dtype.name) not in DTYPES:
        raise DataError(f"A tensor has the dtype {dtype}, which a file cannot hold.")
    return TensorEntry(dtype=dtype, shape=list(array.shape))


def tensor_entry(array: Array) -> TensorEntry:
    entry = bare_entry(array)
    flat = array.ravel().astype(numpy_dtype(entry.dtype), copy=False)
    if flat.size <= MOST_NUMBERS and (numbers := _exact_numbers(flat)) is not None:
        entry.numbers = numbers
    else:
        words = flat.view(f"u{flat.itemsize}").astype(f"<u{flat.itemsize}", copy=False)
        entry.base64 = words.tobytes()
    return entry


def tensor_array(entry: TensorEntry) -> Array:
    """The entry's array. It allocates for the elements that are there, whatever the shape."""
    if entry.dtype not in DTYPES:
        raise DataError(f"The dtype must be one of {', '.join(DTYPES)}, not {entry.dtype!r:.80}.")
    if entry.numbers is not UNSET and entry.base64 is UNSET:
        flat = _from_numbers(entry.numbers, entry.dtype)
    elif entry.base64 is not UNSET and entry.numbers is UNSET:
        flat = _from_bytes(entry.base64, entry.dtype)
    else:
        raise DataError("A tensor needs exactly one of 'numbers' and 'base64'.")
    shape, count = format_shape(entry.shape), math.prod(entry.shape)
    if flat.size != count:
        raise DataError(f"The shape {shape} has {count:,} elements, but {flat.size:,} are given.")
    try:
        return flat.reshape(entry.shape)
    except ValueError:
        raise DataError(f"The shape {shape} is too large.") from None


def _exact_numbers(flat: Array) -> list[Any] | None:
    """The shortest spellings, unless they would lose bits, such as a NaN's sign and payload."""
    if flat.dtype.name not in FLOATS:
        whole: list[int] = flat.tolist()
        return whole if all(abs(number) <= _LARGEST_PLAIN_INTEGER for number in whole) else None
    shortest = [float(str(element)) for element in flat]
    numbers: list[Any] = [n if math.isfinite(n) else repr(n) for n in shortest]
    return numbers if np.array(shortest, flat.dtype).tobytes() == flat.tobytes() else None


def _from_numbers(numbers: list[Element], dtype: str) -> Array:
    flat = np.empty(len(numbers), numpy_dtype(dtype))
    with np.errstate(over="raise", invalid="raise", under="ignore"):
        for index, number in enumerate(numbers):
            try:
                flat[index] = float(number) if dtype in FLOATS else int(number)
                if dtype in FLOATS:  # bfloat16 overflows without raising
                    fits = math.isinf(flat[index]) == math.isinf(float(number))
                else:
                    fits = flat[index].item() == number
            except (ArithmeticError, ValueError):
                fits = False
            if not fits:
                raise DataError(f"Element {index}, {number!r:.80}, does not fit {dtype}.")
    return flat


def _from_bytes(raw: bytes, dtype: str) -> Array:
    width = numpy_dtype(dtype).itemsize
    if len(raw) % width:
        raise DataError(f"{len(raw):,} bytes are not a whole number of {dtype} elements.")
    words = aligned_copy(np.frombuffer(raw, f"<u{width}").astype(f"u{width}", copy=False))
    if dtype == "bool" and words.max(initial=0) > 1:
        raise DataError("Every byte of a bool tensor must be 0 or 1.")
    return words.view(numpy_dtype(dtype))
