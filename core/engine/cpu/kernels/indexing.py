"""Kernels whose positions come from data. A bad position is reported and never followed."""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.kernels.common import element, report
from gradloom.core.engine.cpu.pointers import copy_bytes, fields, pointer


class Indexed(NamedTuple):
    out: int
    source: int
    indices: int
    outer: int
    picks: int
    length: int
    """Of the axis that the indices point into."""
    slice_bytes: int
    faults: int
    fault: int


def take() -> KernelBody:
    def kernel(row: int, start: int, stop: int) -> None:
        args = fields(row, Indexed)
        indices = pointer(args.indices, np.int64)
        for unit in range(start, stop):  # a slice of the result
            outer = unit // args.picks if args.outer > 1 else 0
            index, out = indices[unit - outer * args.picks], args.out + unit * args.slice_bytes
            source = args.source + (outer * args.length + index) * args.slice_bytes
            if not 0 <= index < args.length:
                report(args.faults, args.fault, index)
                for i in range(args.slice_bytes):
                    pointer(out, np.uint8)[i] = 0
            elif args.slice_bytes == 4:
                copy_bytes(out, source, 4)  # a known size takes no call
            elif args.slice_bytes == 8:
                copy_bytes(out, source, 8)
            else:
                copy_bytes(out, source, args.slice_bytes)

    return kernel


def put_row() -> KernelBody:
    def kernel(row: int, _start: int, _stop: int) -> None:
        args = fields(row, Indexed)
        index = pointer(args.indices, np.int64)[0]
        if 0 <= index < args.length:
            copy_bytes(args.out + index * args.slice_bytes, args.source, args.slice_bytes)
        else:
            report(args.faults, args.fault, index)

    return kernel


def add_at(dtype: str) -> KernelBody:
    item = element(dtype)
    itemsize = np.dtype(item).itemsize

    def kernel(row: int, start: int, stop: int) -> None:
        args = fields(row, Indexed)
        out, source = pointer(args.out, item), pointer(args.source, item)
        indices, width = pointer(args.indices, np.int64), args.slice_bytes // itemsize
        for outer in range(start, stop):
            for pick in range(args.picks):
                if 0 <= indices[pick] < args.length:
                    target = (outer * args.length + indices[pick]) * width
                    line = (outer * args.picks + pick) * width
                    for i in range(width):
                        out[target + i] += source[line + i]

    return kernel


class Flags(NamedTuple):
    flags: int
    faults: int
    fault: int


def forbid() -> KernelBody:
    def kernel(row: int, start: int, stop: int) -> None:
        args = fields(row, Flags)
        flags = pointer(args.flags, np.uint8)
        for i in range(start, stop):
            if flags[i]:
                report(args.faults, args.fault, 1)

    return kernel
