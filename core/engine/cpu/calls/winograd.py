"""Calls of the Winograd kernel, with its blocking."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from gradloom.core.engine.cpu.calls.linker import (
    MULTIPLY_ADD_COST,
    KernelCall,
    Linker,
    call_for,
)
from gradloom.core.engine.cpu.compiler import Kernel, KernelFactory
from gradloom.core.engine.cpu.jit.intrinsics import WORD_BYTES, Address
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES
from gradloom.core.engine.cpu.jit.vectors import FLOAT_BYTES, LANES
from gradloom.core.engine.cpu.kernels import winograd
from gradloom.core.engine.cpu.scratch import scratch_pool
from gradloom.core.engine.cpu.thread_pool import thread_count
from gradloom.core.engine.cpu.tiles.winograd import PLANE_BYTES, SHORT_TILE_ROWS
from gradloom.core.engine.plan.instructions.epilogue import Epilogue
from gradloom.core.engine.plan.instructions.winograd import (
    FILTER_SIDE,
    IMAGE_SIDE,
    PLANES,
    RESULT_SIDE,
    WinogradConvolution,
    WinogradWeightGradient,
    tile_count,
)
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.windows import Pair

_BLOCK_LIMITS = 16, 24, 32, 48, 64, 128
"""The sizes that are tried for a block's depth and columns."""
_PLANE_SIZE = PLANE_BYTES // FLOAT_BYTES
_TRANSFORM_COST, _RELOAD_COST = 6, 2
"""In multiply-adds, of one element of a plane. Sums and right operands are reloaded from L2."""
_NARROW_COST = 1.4
"""Products that are one vector wide take so much longer."""
_UNITS_PER_THREAD = 4
"""Few, since the blocks of a unit may share their transformed filters."""


class _Sizes(NamedTuple):
    rows: int
    depth: int
    columns: int


class _Operand(NamedTuple):
    """Images (N, H, W, C), whose tiles of this side cover results of this height and width."""

    images: View
    side: int
    results: tuple[int, ...] = (1, 1)
    padding: Pair = (0, 0)
    epilogue: Epilogue = Epilogue()


@call_for.register
def _(i: WinogradConvolution, linker: Linker) -> KernelCall:
    results = i.out.shape[1:3]
    operands = (
        _Operand(i.out, RESULT_SIDE, results, epilogue=i.epilogue),
        _Operand(i.image, IMAGE_SIDE, results, i.padding),
        _Operand(i.filters.transposed((2, 0, 1, 3)), FILTER_SIDE),
    )
    return _call(linker, *operands, _Sizes(tile_count(*i.out.shape[:3]), *i.filters.shape[2:]))


@call_for.register
def _(i: WinogradWeightGradient, linker: Linker) -> KernelCall:
    (splits, _, _, channels, filters), results = i.out.shape, i.features.shape[1:3]
    first_split = View(i.out.buffer, i.out.shape[1:], i.out.strides[1:], i.out.offset)
    operands = (
        _Operand(first_split.transposed((2, 0, 1, 3)), FILTER_SIDE),
        _Operand(i.image, IMAGE_SIDE, results, i.padding),
        _Operand(i.features, RESULT_SIDE, results),
    )
    sizes = _Sizes(channels, tile_count(*i.features.shape[:3]), filters)
    return _call(linker, *operands, sizes, splits)


def _call(
    linker: Linker, out: _Operand, left: _Operand, right: _Operand, sizes: _Sizes, splits: int = 1
) -> KernelCall:
    rows, depth, columns = sizes
    transformed = rows * depth + (rows + depth) * columns
    nanoseconds = PLANES * (math.prod(sizes) + _TRANSFORM_COST * transformed) * MULTIPLY_ADD_COST
    threads, rows_are_tiles = linker.threads_for(nanoseconds), out.side == RESULT_SIDE
    split = sizes._replace(depth=math.ceil(depth / splits))
    block = _best_block(split, rows_are_tiles, splits, threads)
    row_blocks, _, column_blocks = _counts(split, block)
    blocks = splits * row_blocks * column_blocks
    right_offset = FLOAT_BYTES * block.rows * block.depth
    sums_offset = right_offset + FLOAT_BYTES * block.depth * block.columns
    transform = right_transform = winograd.winograd_transform
    if rows_are_tiles and right.images.strides[-1] != 1:
        right_transform = winograd.winograd_transform_transposed
    arguments = winograd.WinogradArgs(
        scratch=scratch_pool(thread_count()),
        multiply=linker.kernel(Kernel(winograd.winograd_products, (rows_are_tiles,))),
        out=_tiling(linker, winograd.winograd_restore, out, sums_offset, block.rows),
        left=_tiling(linker, transform, left, 0, block.rows if rows_are_tiles else block.depth),
        right=_tiling(linker, right_transform, right, right_offset, block.depth),
        rows_are_tiles=rows_are_tiles,
        rows=rows,
        depth=depth,
        columns=columns,
        block_rows=block.rows,
        block_depth=block.depth,
        block_columns=block.columns,
        row_blocks=row_blocks,
        column_blocks=column_blocks,
        split_depth=split.depth,
        split_pitch=out.images.size * FLOAT_BYTES,
        blocks=blocks,
        units=min(blocks, _UNITS_PER_THREAD * threads),
    )
    return KernelCall(Kernel(winograd.winograd), arguments, arguments.units, nanoseconds)


def _tiling(
    linker: Linker, transform: KernelFactory, operand: _Operand, offset: int, block_tiles: int
) -> Address:
    """A record of a Tiling, whose blocks lie `offset` bytes into each plane."""
    images = operand.images
    tiling = (
        linker.kernel(Kernel(transform)),
        operand.side,
        linker.address(images),
        *images.shape[1:3],
        *(stride * FLOAT_BYTES for stride in images.strides),
        *(-margin for margin in operand.padding),
        *(math.ceil(length / RESULT_SIDE) for length in operand.results),
        linker.records([0] * (VECTOR_BYTES // WORD_BYTES)),
        linker.epilogue(operand.epilogue),
        offset,
        block_tiles * VECTOR_BYTES,
    )
    return linker.records(winograd.Tiling._make(tiling))


def _counts(sizes: _Sizes, block: _Sizes) -> list[int]:
    return [math.ceil(length / each) for length, each in zip(sizes, block, strict=True)]


@lru_cache(256)
def _best_block(sizes: _Sizes, rows_are_tiles: bool, splits: int, threads: int) -> _Sizes:
    """The block that should finish soonest. It changes no result."""

    rows = _round_up(sizes.rows, SHORT_TILE_ROWS if rows_are_tiles else LANES)
    depth, columns = sizes.depth, _round_up(sizes.columns, LANES)

    def duration(block: _Sizes) -> float:
        down, deep, across = _counts(sizes, block)
        # With the whole depth in a block, a unit transforms the right operand only once.
        rights = down if deep > 1 else min(down, 1 + _UNITS_PER_THREAD * threads / splits / across)
        transformed = rows * (across * depth + columns) + rights * depth * columns
        products = rows * depth * columns * (_NARROW_COST if block.columns == LANES else 1)
        reloaded = (deep * rows + down * depth) * columns
        blocks = splits * down * across
        cost = products + _TRANSFORM_COST * transformed + _RELOAD_COST * reloaded
        return cost * _round_up(blocks, threads) / blocks

    return min(_blocks(sizes, rows_are_tiles, threads), key=duration)


def _blocks(sizes: _Sizes, rows_are_tiles: bool, threads: int) -> Iterator[_Sizes]:
    """Some blocks whose three matrices fit a plane together. Channels come in whole vectors."""
    row_step, depth_step = (SHORT_TILE_ROWS, LANES) if rows_are_tiles else (LANES, 1)
    depths = {_even_share(sizes.depth, limit, depth_step) for limit in _BLOCK_LIMITS}
    widths = {_even_share(sizes.columns, limit, LANES) for limit in _BLOCK_LIMITS}
    for depth, columns in product(depths, widths):
        room = min((_PLANE_SIZE - depth * columns) // (depth + columns), _BLOCK_LIMITS[-1])
        if room >= row_step:
            fewest = math.ceil(sizes.rows / (room - room % row_step))
            for count in {fewest, _round_up(fewest, threads)}:
                yield _Sizes(_round_up(math.ceil(sizes.rows / count), row_step), depth, columns)


def _even_share(length: int, limit: int, step: int) -> int:
    return _round_up(math.ceil(length / math.ceil(length / limit)), step)


def _round_up(number: int, step: int) -> int:
    return math.ceil(number / step) * step
