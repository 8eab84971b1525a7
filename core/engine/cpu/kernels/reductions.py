"""Kernels that reduce the middle axis of (outer, length, inner). Chains sum floats."""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    Address,
    KernelBody,
    alloca,
    pointer,
    read_record,
)
from gradloom.core.engine.cpu.kernels.common import cpu_formula, item_type

COLUMNS = 512
"""A unit of `reduce` is up to so many results that lie side by side."""
_TOTALS_BYTES = 8 * COLUMNS


class ReduceArgs(NamedTuple):
    out: Address
    source: Address
    length: int
    inner: int


def reduce(name: str, dtype: str) -> KernelBody:
    combine, item = cpu_formula(name), item_type(dtype)
    itemsize = np.dtype(item).itemsize

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, ReduceArgs)
        out, source = pointer(args.out, item), pointer(args.source, item)
        totals = pointer(alloca(_TOTALS_BYTES), item)
        if args.inner == 1:
            for outer in range(start, stop):
                line = pointer(args.source + outer * args.length * itemsize, item)
                total = line[0]
                for i in range(1, args.length):
                    total = item(combine(total, line[i]))
                out[outer] = total
            return
        pieces = (args.inner + COLUMNS - 1) // COLUMNS
        for unit in range(start, stop):
            outer, first = unit // pieces, unit % pieces * COLUMNS
            base = outer * args.length * args.inner + first
            columns = min(COLUMNS, args.inner - first)
            for column in range(columns):
                totals[column] = source[base + column]
            for i in range(1, args.length):
                for column in range(columns):
                    value = source[base + i * args.inner + column]
                    totals[column] = combine(totals[column], value)
            for column in range(columns):
                out[outer * args.inner + first + column] = totals[column]

    return kernel


def arg_reduce(name: str, dtype: str) -> KernelBody:
    is_better, item = cpu_formula(name), item_type(dtype)

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, ReduceArgs)
        out, source = pointer(args.out, np.int64), pointer(args.source, item)
        for outer in range(start, stop):
            for inner in range(args.inner):
                base = outer * args.length * args.inner + inner
                position, best = 0, source[base]
                for i in range(1, args.length):
                    candidate = source[base + i * args.inner]
                    if is_better(candidate, best):
                        position, best = i, candidate
                out[outer * args.inner + inner] = position

    return kernel
