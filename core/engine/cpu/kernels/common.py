"""Helpers that several kernels use."""

from typing import Any

import numpy as np

from gradloom.core.dtypes import numpy_dtype
from gradloom.core.engine.cpu.atomics import raise_to
from gradloom.core.engine.cpu.helpers import helper
from gradloom.core.engine.cpu.pointers import pointer


def element(dtype: str) -> Any:
    """The scalar type that a kernel loads and stores for this dtype."""
    return np.uint8 if dtype == "bool" else numpy_dtype(dtype).type


@helper
def report(faults: int, fault: int, value: int) -> None:
    table = pointer(faults, np.int64)
    table[0] = table[2 * fault] = 1
    raise_to(faults + 8 * (2 * fault + 1), value)
