"""Gathers, scatters and assertions. An index that is out of range is reported, not followed."""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.intrinsics import Address, memcpy, pointer, read_record
from gradloom.core.engine.cpu.kernels.common import item_type, report_fault


class IndexingArgs(NamedTuple):
    out: Address
    source: Address
    indices: Address
    outer: int
    index_count: int
    length: int
    """Of the axis that the indices point into."""
    slice_bytes: int
    faults: Address
    fault: int


def take() -> KernelBody:
    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, IndexingArgs)
        indices = pointer(args.indices, np.int64)
        for unit in range(start, stop):  # a slice of the result
            outer = unit // args.index_count if args.outer > 1 else 0
            index, out = (
                indices[unit - outer * args.index_count],
                args.out + unit * args.slice_bytes,
            )
            source = args.source + (outer * args.length + index) * args.slice_bytes
            if not 0 <= index < args.length:
                report_fault(args.faults, args.fault, index)
                for i in range(args.slice_bytes):
                    pointer(out, np.uint8)[i] = 0
            elif args.slice_bytes == 4:
                memcpy(out, source, 4)  # a known size takes no call
            elif args.slice_bytes == 8:
                memcpy(out, source, 8)
            else:
                memcpy(out, source, args.slice_bytes)

    return kernel


def put_row() -> KernelBody:
    def kernel(arguments: Address, _start: int, _stop: int) -> None:
        args = read_record(arguments, IndexingArgs)
        index = pointer(args.indices, np.int64)[0]
        if 0 <= index < args.length:
            memcpy(args.out + index * args.slice_bytes, args.source, args.slice_bytes)
        else:
            report_fault(args.faults, args.fault, index)

    return kernel


def add_at(dtype: str) -> KernelBody:
    item = item_type(dtype)
    itemsize = np.dtype(item).itemsize

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, IndexingArgs)
        out, source = pointer(args.out, item), pointer(args.source, item)
        indices, width = pointer(args.indices, np.int64), args.slice_bytes // itemsize
        for outer in range(start, stop):
            for n in range(args.index_count):
                if 0 <= indices[n] < args.length:
                    target = (outer * args.length + indices[n]) * width
                    line = (outer * args.index_count + n) * width
                    for i in range(width):
                        out[target + i] += source[line + i]

    return kernel


class AssertArgs(NamedTuple):
    violations: Address
    faults: Address
    fault: int


def assert_none() -> KernelBody:
    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, AssertArgs)
        violations = pointer(args.violations, np.uint8)
        for i in range(start, stop):
            if violations[i]:
                report_fault(args.faults, args.fault, 1)

    return kernel
