"""Helpers that several kernels use."""

from functools import cache

import numpy as np

from gradloom.core.base.dtypes import numpy_dtype
from gradloom.core.engine.cpu.jit.intrinsics import (
    WORD_BYTES,
    Address,
    Item,
    fetch_max,
    inline,
    item_bytes,
    pointer,
)
from gradloom.core.engine.cpu.jit.vectors import LANES, splat, store
from gradloom.core.engine.formulas import FORMULAS, Formula
from gradloom.core.engine.update_rules import UPDATE_RULES


def item_type(dtype: str) -> Item:
    """The scalar type that a kernel loads and stores for this dtype."""
    return np.uint8 if dtype == "bool" else numpy_dtype(dtype).type


@cache
def cpu_formula(name: str) -> Formula:
    """A scalar formula or an update rule, as kernels call it."""
    return inline(FORMULAS.get(name) or UPDATE_RULES[name])


@inline
def fill_zeros(out: Address, count: int, item: Item) -> None:
    for i in range(0, count, LANES):
        store(out + i * item_bytes(item), count - i, splat(item(0)))


@inline
def report_fault(faults: Address, fault: int, value: int) -> None:
    """Notes a bad value in row `fault` of the table that plan/faults.py describes."""
    table = pointer(faults, np.int64)
    table[0] = table[2 * fault] = 1
    fetch_max(faults + WORD_BYTES * (2 * fault + 1), value)
