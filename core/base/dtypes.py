"""Element types. They travel by name; `None` stands for one that is not known yet."""

from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gradloom.core.base.errors import DataError

Array: TypeAlias = NDArray[Any]

HALVES = ("float16", "bfloat16")
FLOATS = ("float32", "float64", *HALVES)
INTEGERS = ("int32", "int64", "uint32", "uint64")
NUMBERS = FLOATS + INTEGERS
LOGICALS = (*INTEGERS, "bool")
DTYPES = (*NUMBERS, "bool")
BYTES = "uint8"
"""That of streamed pictures, which the engine only gathers and casts. No graph has it."""

_LARGEST = {"float16": "65504", "bfloat16": "3.39e38", "float32": "3.4e38", "float64": "1.8e308"}
_NUMPY_MAX_AXES = 64
_CACHE_LINE_BYTES = 64


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(name)


@lru_cache(64)
def dtype_name(dtype: np.dtype[Any]) -> str:
    """NumPy works it out anew each time, which takes microseconds."""
    return dtype.name


def working_dtype(name: str | None) -> str:
    """The dtype that the engine computes in. 16-bit floats are held and computed as float32, and
    rounded at the end of each node.
    """
    return "float32" if name in HALVES else str(name)


def dtype_for(array: Array) -> str:
    """The array's own dtype, or the nearest supported one that holds its values."""
    if (name := dtype_name(array.dtype)) in DTYPES:
        return name
    return "int32" if array.dtype.kind in "iu" and array.dtype.itemsize < 4 else "float64"


def aligned_copy(array: Array) -> Array:
    """A C-ordered copy that starts on a cache line, so that the CPU engine can read it in place."""
    memory = np.empty(array.nbytes + _CACHE_LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE_BYTES
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def as_array(values: object, subject: str) -> Array:
    """`values` as an array of real numbers. `subject` names their destination in errors."""
    if _has_masked(values):
        raise DataError(
            f"The values for {subject} include masked elements. Leave out their rows, or choose "
            "what stands for them with the array's filled()."
        )
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise DataError(f"The values for {subject} are not a rectangular array.") from error
    if array.dtype.kind not in "biuf" and array.dtype.name not in DTYPES:
        raise DataError(f"The values for {subject} must be real numbers, not {array.dtype}.")
    return array


def _has_masked(values: object, axes_left: int = _NUMPY_MAX_AXES) -> bool:
    """Whether any element is masked. NumPy also drops the masks of the arrays inside a list."""
    if isinstance(values, np.ndarray):
        is_plain = type(values) is np.ndarray or values.dtype.names is not None
        return not is_plain and bool(np.ma.is_masked(values))
    if not isinstance(values, list | tuple) or not axes_left:
        return False
    is_flat = set(map(type, values)) <= {int, float, bool}
    return not is_flat and any(_has_masked(item, axes_left - 1) for item in values)


def convert(values: object, dtype: str, subject: str, may_overflow: bool = False) -> Array:
    """`values` as a C-ordered array of `dtype`, copied only if need be.

    Floats may round, though not to infinity unless `may_overflow`. An integer or bool dtype must
    hold every value exactly.
    """
    array = as_array(values, subject)
    if array.dtype is numpy_dtype(dtype):
        return np.asarray(array, order="C")
    with np.errstate(all="ignore"):
        converted = np.asarray(array, dtype=numpy_dtype(dtype), order="C")
        if converted.dtype == array.dtype or (may_overflow and dtype in FLOATS):
            return converted
        if dtype not in FLOATS:
            changed = (converted != array) | (converted.astype(array.dtype) != array)
        elif (changed := np.isinf(converted)).any():
            changed &= np.isfinite(array)
    if changed.any():
        limit = f", which ends at ±{_LARGEST[dtype]}" if dtype in FLOATS else ""
        raise DataError(
            f"The values for {subject} must fit {dtype}{limit}, "
            f"but they include {array[changed].flat[0]!s}."
        )
    return converted
