"""Kernels that fold the middle axis of (outer, length, inner)."""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.formulas import cpu_formula
from gradloom.core.engine.cpu.kernels.common import element
from gradloom.core.engine.cpu.pointers import fields, pointer, scratch

COLUMNS = 512
"""A unit of `fold` is up to so many results that lie side by side."""
_TOTALS_BYTES = 8 * COLUMNS


class Fold(NamedTuple):
    out: int
    source: int
    length: int
    inner: int


def fold(name: str, dtype: str) -> KernelBody:
    combine, item = cpu_formula(name), element(dtype)
    is_sum, itemsize = name == "add", np.dtype(item).itemsize
    # A long float32 sum would lose its small terms.
    wide = np.float64 if is_sum and dtype == "float32" else item

    def kernel(row: int, start: int, stop: int) -> None:
        args = fields(row, Fold)
        out, source = pointer(args.out, item), pointer(args.source, item)
        totals = pointer(scratch(_TOTALS_BYTES), wide)
        if args.inner == 1:
            for outer in range(start, stop):
                line = pointer(args.source + outer * args.length * itemsize, item)
                total = wide(0) if is_sum else wide(line[0])
                for i in range(0 if is_sum else 1, args.length):
                    total = wide(combine(total, wide(line[i])))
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
                    value = wide(source[base + i * args.inner + column])
                    totals[column] = combine(totals[column], value)
            for column in range(columns):
                out[outer * args.inner + first + column] = totals[column]

    return kernel


def arg_fold(name: str, dtype: str) -> KernelBody:
    is_better, item = cpu_formula(name), element(dtype)

    def kernel(row: int, start: int, stop: int) -> None:
        args = fields(row, Fold)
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
