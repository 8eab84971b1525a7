"""Winograd convolutions and their filters' gradients, as 36 matrix products in blocks.

Each block of the two operands is transformed into a thread's scratch memory and multiplied there,
and the sums are transformed back. So nothing transformed leaves the second-level cache. That goes
for filters too, which transformed are four times as large and slower to read than to make.

In a convolution, the rows of a product are tiles and its depth is channels. In the filters'
gradient it is the other way round. The columns are always filters.

All three operands are Tilings. Filters count as one image of 3x3 pixels for each channel.
"""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    NULL,
    Address,
    KernelBody,
    alloca,
    call,
    inline,
    read_record,
    record_bytes,
    write_record,
)
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES
from gradloom.core.engine.cpu.jit.vectors import FLOAT_BYTES, LANES, store
from gradloom.core.engine.cpu.scratch import SCRATCH_BYTES, claim_scratch, release_scratch
from gradloom.core.engine.cpu.tiles.epilogue import EpilogueArgs, apply_epilogue
from gradloom.core.engine.cpu.tiles.packing import transpose_square
from gradloom.core.engine.cpu.tiles.winograd import (
    PLANE_BYTES,
    ROW_BYTES,
    SQUARE_BYTES,
    Products,
    Tile,
    multiply_panel,
    restore_columns,
    restore_row,
    transform_tile,
)
from gradloom.core.engine.plan.instructions.winograd import FILTER_SIDE, PLANES, RESULT_SIDE

_TAP_BYTES = LANES * VECTOR_BYTES
_TAPS_BYTES = FILTER_SIDE**2 * _TAP_BYTES


class Tiling(NamedTuple):
    """Images, whose tiles are numbered in row-major order, and the kernel that transforms them."""

    kernel: Address
    side: int
    start: Address
    height: int
    width: int
    image_pitch: int
    row_pitch: int
    column_pitch: int
    channel_pitch: int
    top: int
    """With `left`, the corner of the first tile."""
    left: int
    tiles_down: int
    tiles_across: int
    zeros: Address
    epilogue: Address
    offset: int
    """Where its block's matrix lies in each plane."""
    pitch: int
    """From one vector of channels to the next, in that matrix."""


class _Block(NamedTuple):
    """Some tiles and channels of a Tiling."""

    tiling: Address
    first_tile: int
    tiles: int
    first_channel: int
    channels: int
    shift: int
    """Bytes to add to the Tiling's start."""


_RECORD_BYTES = max(record_bytes(Products), record_bytes(_Block))


class WinogradArgs(NamedTuple):
    scratch: Address
    multiply: Address
    out: Address
    """This, `left` and `right` are Tilings."""
    left: Address
    right: Address
    rows_are_tiles: int
    rows: int
    depth: int
    columns: int
    block_rows: int
    block_depth: int
    block_columns: int
    row_blocks: int
    column_blocks: int
    split_depth: int
    split_pitch: int
    blocks: int
    """Of the result, over all splits."""
    units: int
    """Each is a run of those blocks."""


def winograd() -> KernelBody:
    assert PLANES * PLANE_BYTES <= SCRATCH_BYTES

    def kernel(arguments: Address, start: int, stop: int) -> None:
        w, record = read_record(arguments, WinogradArgs), alloca(_RECORD_BYTES)
        out, planes = read_record(w.out, Tiling), claim_scratch(w.scratch, start, w.units)
        left, right = read_record(w.left, Tiling), read_record(w.right, Tiling)
        ready = -1, -1  # the block of the right operand that the planes hold
        for block in range(start * w.blocks // w.units, stop * w.blocks // w.units):
            rest, row = block // w.row_blocks, block % w.row_blocks * w.block_rows
            split, column = rest // w.column_blocks, rest % w.column_blocks * w.block_columns
            rows = min(w.block_rows, w.rows - row)
            columns = min(w.block_columns, w.columns - column)
            first, end = split * w.split_depth, min((split + 1) * w.split_depth, w.depth)
            for k in range(first, end, w.block_depth):
                depth = min(w.block_depth, end - k)
                if w.rows_are_tiles:
                    write_record(record, _Block(w.left, row, rows, k, depth, 0))
                else:
                    write_record(record, _Block(w.left, k, depth, row, rows, 0))
                call(left.kernel, (record, planes + left.offset, 0))
                if ready != (k, column):
                    write_record(record, _Block(w.right, k, depth, column, columns, 0))
                    call(right.kernel, (record, planes + right.offset, 0))
                    ready = k, column
                products = Products(
                    sums=planes + out.offset,
                    left=planes + left.offset,
                    right=planes + right.offset,
                    rows=rows,
                    depth=depth,
                    vectors=(columns + LANES - 1) // LANES,
                    sums_pitch=out.pitch,
                    left_pitch=left.pitch,
                    right_pitch=right.pitch,
                    accumulates=k - first,
                )
                write_record(record, products)
                call(w.multiply, (record, 0, 0))
            write_record(record, _Block(w.out, row, rows, column, columns, split * w.split_pitch))
            call(out.kernel, (record, planes + out.offset, 0))
        release_scratch(planes)

    return kernel


def winograd_products(rows_are_tiles: bool) -> KernelBody:
    """Multiplies the matrices of each plane."""
    one, two, three = (multiply_panel(width, rows_are_tiles) for width in (1, 2, 3))

    def kernel(arguments: Address, _start: int, _stop: int) -> None:
        p = read_record(arguments, Products)
        for plane in range(0, PLANES * PLANE_BYTES, PLANE_BYTES):
            done = 0
            while done < p.vectors:
                rest = p.vectors - done
                if rest == 1:
                    one(p, plane, done)
                    done += 1
                elif rest == 2 or rest == 4:  # a panel of one vector is the slowest
                    two(p, plane, done)
                    done += 2
                else:
                    three(p, plane, done)
                    done += 3

    return kernel


class _Cursor(NamedTuple):
    """Where a tile lies."""

    corner: Address
    top: int
    left: int


@inline
def _first_tile(t: Tiling, block: _Block) -> _Cursor:
    rest, left = block.first_tile // t.tiles_across, block.first_tile % t.tiles_across
    top, left = t.top + rest % t.tiles_down * RESULT_SIDE, t.left + left * RESULT_SIDE
    image = t.start + block.shift + rest // t.tiles_down * t.image_pitch
    corner = image + top * t.row_pitch + left * t.column_pitch + block.first_channel * FLOAT_BYTES
    return _Cursor(corner, top, left)


@inline
def _next_tile(t: Tiling, tile: _Cursor) -> _Cursor:
    corner, top, left = tile.corner, tile.top, tile.left + RESULT_SIDE
    if left == t.left + t.tiles_across * RESULT_SIDE:
        top, left = top + RESULT_SIDE, t.left
        if top == t.top + t.tiles_down * RESULT_SIDE:
            top, corner = t.top, corner + t.image_pitch
    corner += (top - tile.top) * t.row_pitch + (left - tile.left) * t.column_pitch
    return _Cursor(corner, top, left)


def winograd_transform() -> KernelBody:
    """Transforms a block of tiles into a matrix of each plane."""

    def kernel(arguments: Address, matrix: int, _stop: int) -> None:
        block, square = read_record(arguments, _Block), alloca(SQUARE_BYTES)
        t = read_record(block.tiling, Tiling)
        at = _first_tile(t, block)
        for n in range(block.tiles):
            planes = Address(matrix + n * VECTOR_BYTES)
            for channel in range(0, block.channels, LANES):
                tile = Tile(
                    corner=at.corner + channel * FLOAT_BYTES,
                    side=t.side,
                    row_pitch=t.row_pitch,
                    column_pitch=t.column_pitch,
                    top=at.top,
                    left=at.left,
                    height=t.height,
                    width=t.width,
                    channels=block.channels - channel,
                    zeros=t.zeros,
                    planes=planes,
                )
                transform_tile(tile, square)
                planes += t.pitch
            at = _next_tile(t, at)

    return kernel


def winograd_transform_transposed() -> KernelBody:
    """Transforms a block of filters that lie with their images adjacent, and not their channels."""

    def kernel(arguments: Address, matrix: int, _stop: int) -> None:
        block, square = read_record(arguments, _Block), alloca(SQUARE_BYTES)
        t, taps = read_record(block.tiling, Tiling), alloca(_TAPS_BYTES)
        start = t.start + block.first_tile * FLOAT_BYTES + block.first_channel * t.channel_pitch
        for channel in range(0, block.channels, LANES):
            planes = Address(matrix + channel // LANES * t.pitch)
            for first in range(0, block.tiles, LANES):
                channels, tiles = block.channels - channel, block.tiles - first
                corner = start + first * FLOAT_BYTES + channel * t.channel_pitch
                for tap in range(t.side * t.side):
                    source = corner + tap // FILTER_SIDE * t.row_pitch
                    source += tap % FILTER_SIDE * t.column_pitch
                    target = taps + tap * _TAP_BYTES
                    transpose_square(
                        target, VECTOR_BYTES, source, t.channel_pitch, channels, tiles, np.float32
                    )
                for n in range(min(tiles, LANES)):
                    tile = Tile(
                        corner=taps + n * VECTOR_BYTES,
                        side=FILTER_SIDE,
                        row_pitch=FILTER_SIDE * _TAP_BYTES,
                        column_pitch=_TAP_BYTES,
                        top=0,
                        left=0,
                        height=FILTER_SIDE,
                        width=FILTER_SIDE,
                        channels=LANES,
                        zeros=NULL,
                        planes=planes + (first + n) * VECTOR_BYTES,
                    )
                    transform_tile(tile, square)

    return kernel


def winograd_restore() -> KernelBody:
    """Transforms a block of sums back into tiles, and applies the epilogue."""

    def kernel(arguments: Address, matrix: int, _stop: int) -> None:
        block, square = read_record(arguments, _Block), alloca(SQUARE_BYTES)
        t = read_record(block.tiling, Tiling)
        epilogue, at = read_record(t.epilogue, EpilogueArgs), _first_tile(t, block)
        for n in range(block.tiles):
            planes = Address(matrix + n * VECTOR_BYTES)
            for channel in range(0, block.channels, LANES):
                restore_columns(planes, t.side, square)
                count = block.channels - channel
                bias = (block.first_channel + channel) * FLOAT_BYTES
                for row in range(min(t.side, t.height - at.top)):
                    offset = at.corner - t.start + row * t.row_pitch + channel * FLOAT_BYTES
                    pixels = restore_row(square + row * ROW_BYTES, t.side)
                    for column in range(RESULT_SIDE):
                        if at.left + column < t.width:
                            sums = apply_epilogue(epilogue, pixels[column], offset, bias, count)
                            store(t.start + offset, count, sums)
                        offset += t.column_pitch
                planes += t.pitch
            at = _next_tile(t, at)

    return kernel
