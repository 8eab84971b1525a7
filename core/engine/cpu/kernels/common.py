"""Helpers that several kernels use."""

from typing import Any

import numpy as np

from gradloom.core.base.dtypes import numpy_dtype
from gradloom.core.engine.cpu.atomics import raise_to
from gradloom.core.engine.cpu.helpers import helper
from gradloom.core.engine.cpu.pointers import WORD_BYTES, pointer


def element(dtype: str) -> Any:
    """The scalar type that a kernel loads and stores for this dtype."""
    return np.uint8 if dtype == "bool" else numpy_dtype(dtype).type


@helper
def report(faults: int, fault: int, value: int) -> None:
    """Note a bad value in row `fault` of the table that plan/faults.py describes."""
    table = pointer(faults, np.int64)
    table[0] = table[2 * fault] = 1
    raise_to(faults + WORD_BYTES * (2 * fault + 1), value)
