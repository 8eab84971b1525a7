"""Feeds a compiled chain the tensors that it cannot walk alone, a tile at a time.

The elements are taken as lines of one width. Narrow lines are put side by side, so that they fill
vectors, and wide ones are cut into blocks. A unit is a block of a group of lines.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numba import types

from gradloom.core.engine.cpu.jit.intrinsics import (
    NULL,
    WORD_BYTES,
    Address,
    KernelBody,
    alloca,
    call,
    inline,
    intrinsic,
    memcpy,
    pointer,
    read_record,
    record_bytes,
    write_record,
)
from gradloom.core.engine.cpu.jit.llvm import Code
from gradloom.core.engine.cpu.jit.vectors import (
    LANES,
    Vector,
    load,
    load_all,
    splat,
    store,
    store_all,
)
from gradloom.core.engine.plan.instructions.elementwise import (
    MAX_CHAIN_OPERANDS,
    MAX_CHAIN_STEPS,
    MAX_CHAIN_SUMS,
    MAX_SUMMED_ROW,
)

TILE = MAX_SUMMED_ROW
"""The most elements in a slot, which is scratch memory on the stack."""
# A slot holds the widest dtype. The extra bytes take a last vector that runs over, and keep the
# same offset in two slots from sharing a set of the cache.
SLOT_BYTES = 8 * TILE + 320
_ALL_SLOTS_BYTES = (MAX_CHAIN_OPERANDS + MAX_CHAIN_SUMS) * SLOT_BYTES
_CHAIN_ARGS_BYTES = 2 * WORD_BYTES * (1 + MAX_CHAIN_OPERANDS + MAX_CHAIN_STEPS)


class Access(IntEnum):
    """How the chain gets at a view."""

    IN_PLACE = 0
    REPEATED_LINE = 1
    """The one line that it has is copied into a slot, as often as a row has lines."""
    STAGED = 2
    """Each tile is copied into a slot."""
    COLUMN_SUMS = 3
    """They build up in a slot, and are stored at the end of the unit."""


_IN_PLACE, _REPEATED_LINE, _STAGED, _COLUMN_SUMS = map(int, Access)


class TiledView(NamedTuple):
    access: int
    address: Address
    pitch: int
    """From one line to the next; for column sums, from one group's to the next."""
    column_pitch: int
    """The size of an element, or 0 if a line is read in place and has only one."""
    slot: int = 0
    """Its offset among the slots."""
    stage_kernel: Address = NULL
    layout: Address = NULL
    """As in StageArgs."""


class TiledArgs(NamedTuple):
    chain: Address
    views: Address
    view_count: int
    size: int
    lines: int
    width: int
    blocks: int
    lines_per_row: int
    lines_per_tile: int
    lines_per_group: int


class StageArgs(NamedTuple):
    slot: Address
    source: Address
    layout: Address
    """The rank, which is at least 2, then the shape, and then the strides."""


_VIEW_BYTES, _STAGE_BYTES = record_bytes(TiledView), record_bytes(StageArgs)


@intrinsic
def _to_float32(typing: Any, vector: Any) -> Any:
    narrow = Vector(types.float32)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        return builder.fptrunc(args[0], context.get_value_type(narrow))

    return narrow(vector), generate


@inline
def _store_column_sums(
    totals: Address, out: Address, itemsize: int, columns: int, lines: int
) -> None:
    """Adds up the lines that lie side by side in `totals`."""
    for column in range(0, columns, LANES):
        total = load_all(totals + 8 * column, np.float64)
        for line in range(1, lines):
            total += load_all(totals + 8 * (line * columns + column), np.float64)
        if itemsize == 4:
            store(out + itemsize * column, columns - column, _to_float32(total))
        else:
            store(out + itemsize * column, columns - column, total)


def tiled_chain() -> KernelBody:
    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, TiledArgs)
        slots, stage_args = alloca(_ALL_SLOTS_BYTES), alloca(_STAGE_BYTES)
        chain_args = alloca(_CHAIN_ARGS_BYTES)
        words = pointer(chain_args, np.int64)
        for unit in range(start, stop):
            group, column = unit // args.blocks, unit % args.blocks * TILE
            columns, first_line = min(args.width - column, TILE), group * args.lines_per_group
            row_width = columns * args.lines_per_row
            end = min(first_line + args.lines_per_group, args.lines)
            for line in range(first_line, end, args.lines_per_tile):
                lines, first = min(args.lines_per_tile, end - line), line * args.width + column
                size = min(lines * columns, args.size - first)
                words[0], words[1] = size, row_width
                for number in range(args.view_count):
                    view = read_record(args.views + number * _VIEW_BYTES, TiledView)
                    address, pitch = slots + view.slot, 0
                    if view.access == _IN_PLACE:
                        address = view.address + line * view.pitch + column * view.column_pitch
                        pitch = view.pitch * args.lines_per_row
                    elif view.access == _STAGED:
                        write_record(stage_args, StageArgs(address, view.address, view.layout))
                        call(view.stage_kernel, (stage_args, first, first + size))
                        pitch = row_width * view.column_pitch
                    elif view.access == _COLUMN_SUMS and line == first_line:
                        for i in range(0, row_width, LANES):
                            store_all(address + 8 * i, splat(0.0))
                    elif view.access == _REPEATED_LINE and line == first_line and unit == start:
                        nbytes = columns * view.column_pitch
                        for copy in range(args.lines_per_row):
                            memcpy(address + copy * nbytes, view.address, nbytes)
                    words[2 + 2 * number], words[3 + 2 * number] = address, pitch
                call(args.chain, (chain_args, 0, (size + row_width - 1) // row_width))
            for number in range(args.view_count):
                view = read_record(args.views + number * _VIEW_BYTES, TiledView)
                if view.access == _COLUMN_SUMS:
                    out = view.address + group * view.pitch + column * view.column_pitch
                    _store_column_sums(
                        slots + view.slot, out, view.column_pitch, columns, args.lines_per_row
                    )

    return kernel


def stage(itemsize: int) -> KernelBody:
    """Copies a view's elements from `start` to `stop`, in row-major order, into a slot."""
    item = np.dtype(f"u{itemsize}").type

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, StageArgs)
        rank = pointer(args.layout, np.int64)[0]
        shape = pointer(args.layout + WORD_BYTES, np.int64)
        strides = pointer(args.layout + WORD_BYTES * (1 + rank), np.int64)
        width, step = shape[rank - 1], strides[rank - 1]
        line, column, out = start // width, start % width, args.slot
        offset = run = 0  # `run` counts the evenly spaced lines that are still to come
        while start < stop:
            if run == 0:  # only here does it take divisions to find a line
                offset, rest, run = 0, line, shape[rank - 2] - line % shape[rank - 2]
                for axis in range(rank - 2, -1, -1):
                    offset, rest = offset + rest % shape[axis] * strides[axis], rest // shape[axis]
            count = min(width - column, stop - start)
            source = args.source + itemsize * (offset + column * step)
            if step == 0:
                for i in range(0, count, LANES):
                    store_all(out + itemsize * i, splat(pointer(source, item)[0]))
            elif step == 1:
                for i in range(0, count, LANES):
                    copied = load(source + itemsize * i, count - i, splat(item(0)))
                    store_all(out + itemsize * i, copied)
            else:
                for i in range(count):
                    pointer(out, item)[i] = pointer(source, item)[i * step]
            start, out, column = start + count, out + itemsize * count, 0
            line, offset, run = line + 1, offset + strides[rank - 2], run - 1

    return kernel
