"""The fused optimizer step: for many weights in one call, or for a table by its rows."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    FLUSH_DENORMALS,
    NULL,
    Address,
    Item,
    KernelBody,
    float_mode,
    inline,
    pointer,
    prefetch,
    read_record,
    record_bytes,
    set_float_mode,
)
from gradloom.core.engine.cpu.jit.vectors import (
    LANES,
    absolute,
    lane_numbers,
    load,
    reduce_sum,
    splat,
    store,
    where,
)
from gradloom.core.engine.cpu.kernels.common import cpu_formula, item_type, report_fault

SHARES = 1024
"""The units of `update`. Each is the same share of every weight."""
_GRAIN = 256
"""Shares end at multiples of this many elements."""
_GOLDEN_STEP = 633
"""Staggers the rounding from weight to weight, which spreads the small ones over the shares."""
UNIT_ROWS = 16
"""The rows in a unit of `update_rows`."""
_PREFETCH_BYTES = 1024


class Tensors(NamedTuple):
    """What one Update works on."""

    size: int
    fault: int
    weight: Address
    gradient: Address
    coefficients: Address
    first_moment: Address = NULL
    second_moment: Address = NULL


_TENSORS_BYTES = record_bytes(Tensors)


@inline
def _coefficients(t: Tensors, item: Item) -> Any:
    """As a tuple they stay in registers, whatever a loop stores."""
    c = pointer(t.coefficients, item)
    return c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7], c[8]


@cache
def _range_update(rule_name: str, moment_count: int, dtype: str) -> Callable[..., Any]:
    rule, item = cpu_formula(rule_name), item_type(dtype)
    size = np.dtype(item).itemsize

    def update_range(
        t: Tensors, start: int, stop: int, gradients: Address, row: Any, skips: bool
    ) -> Any:
        """Updates some elements. Its result holds a NaN if a weight is no longer finite.

        `gradients` is where the first one's lies, or NULL for zeros. With `skips`, a vector whose
        moments are all 0 is left as it is.
        """
        zeros = nan_check = splat(item(0))
        for i in range(start, stop, LANES):
            at, count = i * size, stop - i
            first = second = gradient = zeros
            if moment_count > 0:
                prefetch(t.first_moment + at + _PREFETCH_BYTES)
                first = load(t.first_moment + at, count, zeros)
            if moment_count > 1:
                prefetch(t.second_moment + at + _PREFETCH_BYTES)
                second = load(t.second_moment + at, count, zeros)
            if skips and reduce_sum(absolute(first) + absolute(second)) == 0:
                continue
            if gradients:
                prefetch(gradients + (i - start) * size + _PREFETCH_BYTES)
                gradient = load(gradients + (i - start) * size, count, zeros)
            prefetch(t.weight + at + _PREFETCH_BYTES)
            weight = load(t.weight + at, count, zeros)
            weight, first, second = rule(weight, gradient, first, second, row)
            store(t.weight + at, count, weight)
            if moment_count > 0:
                store(t.first_moment + at, count, first)
            if moment_count > 1:
                store(t.second_moment + at, count, second)
            nan_check += where(lane_numbers(item) < count, weight - weight, 0)
        return nan_check

    return inline(update_range)


class UpdateArgs(NamedTuple):
    tensors: Address
    """A table of Tensors."""
    weight_count: int
    faults: Address


def update(rule_name: str, moment_count: int, dtype: str) -> KernelBody:
    update_range, item = _range_update(rule_name, moment_count, dtype), item_type(dtype)
    size = np.dtype(item).itemsize

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args, mode = read_record(arguments, UpdateArgs), float_mode()
        set_float_mode(mode | FLUSH_DENORMALS)  # into which idle moments decay
        for n in range(args.weight_count):
            t = read_record(args.tensors + n * _TENSORS_BYTES, Tensors)
            grains, stagger = (t.size + _GRAIN - 1) // _GRAIN, n * _GOLDEN_STEP % SHARES
            first = (start * grains + stagger) // SHARES * _GRAIN
            end = min((stop * grains + stagger) // SHARES * _GRAIN, t.size)
            row = _coefficients(t, item)
            if reduce_sum(update_range(t, first, end, t.gradient + first * size, row, False)):
                report_fault(args.faults, t.fault, 1)
        set_float_mode(mode)

    return kernel


class UpdateRowsArgs(NamedTuple):
    tensors: Address
    width: int
    keys: Address
    key_count: int
    faults: Address


@inline
def _first_place(keys: Any, count: int, row: int) -> int:
    """How many of the sorted keys are below `row`."""
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if keys[middle] < row else (low, middle)
    return low


def update_rows(rule_name: str, moment_count: int, dtype: str) -> KernelBody:
    update_range, item = _range_update(rule_name, moment_count, dtype), item_type(dtype)
    rule, size, zero, one = cpu_formula(rule_name), np.dtype(item).itemsize, item(0), item(1)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args, mode = read_record(arguments, UpdateRowsArgs), float_mode()
        set_float_mode(mode | FLUSH_DENORMALS)
        t, keys = read_record(args.tensors, Tensors), pointer(args.keys, np.int64)
        coefficients, nan_check = _coefficients(t, item), splat(zero)
        # Without any decay, a weight that has neither a gradient nor moments stays as it is.
        rests = coefficients[0] == 0 and rule(one, zero, zero, zero, coefficients)[0] == one
        row, end = start * UNIT_ROWS, min(stop * UNIT_ROWS, t.size // args.width)
        place = _first_place(keys, args.key_count, row)
        while row < end:  # one row that has a gradient, or a stretch of rows that have none
            key = keys[place] if place < args.key_count else end
            gradients = t.gradient + place * args.width * size if key == row else NULL
            after = row + 1 if gradients else min(key, end, (row // UNIT_ROWS + 1) * UNIT_ROWS)
            first, last, skips = row * args.width, after * args.width, rests and not gradients
            nan_check += update_range(t, first, last, gradients, coefficients, skips)
            row = after
            while place < args.key_count and keys[place] < row:
                place += 1
        if reduce_sum(nan_check):
            report_fault(args.faults, t.fault, 1)
        set_float_mode(mode)

    return kernel
