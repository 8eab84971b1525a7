"""Helpers that several kernels use."""

import numpy as np

from gradloom.core.base.dtypes import numpy_dtype
from gradloom.core.engine.cpu.intrinsics import (
    WORD_BYTES,
    Address,
    Item,
    fetch_max,
    inline,
    pointer,
)


def item_type(dtype: str) -> Item:
    """The scalar type that a kernel loads and stores for this dtype."""
    return np.uint8 if dtype == "bool" else numpy_dtype(dtype).type


@inline
def report_fault(faults: Address, fault: int, value: int) -> None:
    """Notes a bad value in row `fault` of the table that plan/faults.py describes."""
    table = pointer(faults, np.int64)
    table[0] = table[2 * fault] = 1
    fetch_max(faults + WORD_BYTES * (2 * fault + 1), value)
