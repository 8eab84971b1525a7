"""Copies between views of any strides, a block at a time."""

import math
from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    NULL,
    WORD_BYTES,
    Address,
    KernelBody,
    inline,
    pointer,
    read_record,
)
from gradloom.core.engine.cpu.jit.vectors import LANES, load, splat, store

BLOCK = 512
"""The most elements in a unit: several whole lines, or a piece of a long one."""


class Blocking(NamedTuple):
    """How a shape is cut into cache-sized blocks, the units. A line runs along its last axis."""

    lines: int
    width: int
    lines_per_block: int
    blocks_per_line: int

    @staticmethod
    def of(shape: tuple[int, ...]) -> "Blocking":
        lines, width = math.prod(shape[:-1]), shape[-1]
        return Blocking(lines, width, max(BLOCK // width, 1), math.ceil(width / BLOCK))

    @property
    def units(self) -> int:
        return math.ceil(self.lines / self.lines_per_block) * self.blocks_per_line


@inline
def block_at(blocking: Blocking, unit: int) -> tuple[int, int, int, int]:
    """A block's first line and column, and how many of each it has."""
    if blocking.blocks_per_line == 1:
        line = unit * blocking.lines_per_block
        return line, 0, min(blocking.lines_per_block, blocking.lines - line), blocking.width
    line = unit // blocking.blocks_per_line
    column = (unit - line * blocking.blocks_per_line) * BLOCK
    return line, column, 1, min(BLOCK, blocking.width - column)


class CopyArgs(NamedTuple):
    out: Address
    source: Address
    blocking: Address
    rank: int
    """At least 2."""
    layout: Address
    """The shape, then out's strides and the source's."""


def strided_copy(itemsize: int) -> KernelBody:
    item = np.dtype(f"u{itemsize}").type

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, CopyArgs)
        blocking, last = read_record(args.blocking, Blocking), args.rank - 1
        shape = pointer(args.layout, np.int64)
        out_strides = pointer(args.layout + WORD_BYTES * args.rank, np.int64)
        strides = pointer(args.layout + 2 * WORD_BYTES * args.rank, np.int64)
        out_step, step = out_strides[last], strides[last]
        for unit in range(start, stop):
            first, column, lines, count = block_at(blocking, unit)
            out = source = NULL
            run = 0  # counts the evenly spaced lines that are still to come
            for line in range(first, first + lines):
                if run == 0:  # only here does it take divisions to find a line
                    out_index, index, rest = column * out_step, column * step, line
                    run = shape[last - 1] - (line % shape[last - 1] if last > 1 else line)
                    for axis in range(last - 1, 0, -1):
                        position, rest = rest % shape[axis], rest // shape[axis]
                        out_index += position * out_strides[axis]
                        index += position * strides[axis]
                    out = args.out + itemsize * (out_index + rest * out_strides[0])
                    source = args.source + itemsize * (index + rest * strides[0])
                if out_step == 1 and step == 0:
                    repeated = splat(pointer(source, item)[0])
                    for i in range(0, count, LANES):
                        store(out + itemsize * i, count - i, repeated)
                elif out_step == 1 and step == 1:
                    for i in range(0, count, LANES):
                        copied = load(source + itemsize * i, count - i, splat(item(0)))
                        store(out + itemsize * i, count - i, copied)
                else:
                    for i in range(count):
                        pointer(out, item)[i * out_step] = pointer(source, item)[i * step]
                out += itemsize * out_strides[last - 1]
                source += itemsize * strides[last - 1]
                run -= 1

    return kernel
