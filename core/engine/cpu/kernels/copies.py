"""Copies between views of any strides, a block at a time."""

import math
from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.helpers import helper
from gradloom.core.engine.cpu.pointers import WORD_BYTES, fields, pointer
from gradloom.core.engine.cpu.vectors import LANES, load, splat, store

BLOCK = 512
"""The most elements in a unit: several whole lines, or a piece of a long one."""


class Blocks(NamedTuple):
    """How a shape is cut into units. A line runs along its last axis."""

    lines: int
    width: int
    lines_a_block: int
    blocks_a_line: int

    @staticmethod
    def of(shape: tuple[int, ...]) -> "Blocks":
        lines, width = math.prod(shape[:-1]), shape[-1]
        return Blocks(lines, width, max(BLOCK // width, 1), math.ceil(width / BLOCK))

    @property
    def units(self) -> int:
        return math.ceil(self.lines / self.lines_a_block) * self.blocks_a_line


@helper
def block_at(blocks: Blocks, unit: int) -> tuple[int, int, int, int]:
    """Its first line and column, and how many of each it has."""
    if blocks.blocks_a_line == 1:
        line = unit * blocks.lines_a_block
        return line, 0, min(blocks.lines_a_block, blocks.lines - line), blocks.width
    line = unit // blocks.blocks_a_line
    column = (unit - line * blocks.blocks_a_line) * BLOCK
    return line, column, 1, min(BLOCK, blocks.width - column)


class StridedCopy(NamedTuple):
    out: int
    source: int
    blocks: int
    rank: int
    """At least 2."""
    layout: int
    """The shape, then out's strides and the source's."""


def strided_copy(itemsize: int) -> KernelBody:
    item = np.dtype(f"u{itemsize}").type

    def kernel(row: int, start: int, stop: int) -> None:
        args = fields(row, StridedCopy)
        blocks, last = fields(args.blocks, Blocks), args.rank - 1
        shape = pointer(args.layout, np.int64)
        out_strides = pointer(args.layout + WORD_BYTES * args.rank, np.int64)
        strides = pointer(args.layout + 2 * WORD_BYTES * args.rank, np.int64)
        out_step, step = out_strides[last], strides[last]
        for unit in range(start, stop):
            first, column, lines, count = block_at(blocks, unit)
            out = source = run = 0  # `run` counts the evenly spaced lines that are still to come
            for line in range(first, first + lines):
                if run == 0:  # only here does it take divisions to find a line
                    out, source, rest = column * out_step, column * step, line
                    run = shape[last - 1] - (line % shape[last - 1] if last > 1 else line)
                    for axis in range(last - 1, 0, -1):
                        place, rest = rest % shape[axis], rest // shape[axis]
                        out += place * out_strides[axis]
                        source += place * strides[axis]
                    out = args.out + itemsize * (out + rest * out_strides[0])
                    source = args.source + itemsize * (source + rest * strides[0])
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
