"""The small products inside attention, as LLVM code unrolled to stay in registers.

Unlike the GEMM's, their operands have plain pitches, so a block needs no tables and no packing.
"""

from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gradloom.core.engine.cpu.jit.intrinsics import Address, KernelBody, intrinsic, read_record
from gradloom.core.engine.cpu.jit.llvm import (
    WORD,
    Accumulators,
    Code,
    VectorBuilder,
    clamp_below,
    is_set,
)
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES, VECTOR_REGISTERS
from gradloom.core.engine.cpu.jit.vectors import LANES

TILE_COLUMNS = 2 * LANES
_TALL, _SHORT = 8 if VECTOR_REGISTERS == 32 else 6, 4
"""A tile's rows. Short ones take the last few, and need not be full."""


class Product(NamedTuple):
    """out (rows, columns) = left (rows, depth) x right (depth, columns), in float32."""

    rows: int
    columns: int
    depth: int
    out: Address
    out_pitch: int
    left: Address
    left_row_pitch: int
    left_depth_pitch: int
    right: Address
    """Its lines are whole vectors."""
    right_pitch: int
    accumulates: int
    """Whether to add to what `out` holds."""


def attention_product() -> KernelBody:
    wide_tall, narrow_tall, wide_short, narrow_short = (
        _tiles(rows, vectors) for rows in (_TALL, _SHORT) for vectors in (2, 1)
    )

    def kernel(arguments: Address, _start: int, _stop: int) -> None:
        p = read_record(arguments, Product)
        tall_rows = p.rows - p.rows % _TALL
        for column in range(0, p.columns, TILE_COLUMNS):
            if p.columns - column > LANES:
                wide_tall(p, 0, tall_rows, column)
                wide_short(p, tall_rows, p.rows, column)
            else:
                narrow_tall(p, 0, tall_rows, column)
                narrow_short(p, tall_rows, p.rows, column)

    return kernel


def _tiles(rows: int, vectors: int) -> Any:
    """An intrinsic of (product, first row, end, column), which works out a column of tiles."""

    def tiles(typing: Any, record: Any, first: Any, end: Any, column: Any) -> Any:
        def generate(context: Any, b: Any, signature: Any, args: Any) -> Code:
            simd = VectorBuilder(b, ir.FloatType(), LANES)
            p = Product(*cgutils.unpack_tuple(b, args[0]))
            columns = [b.add(args[3], WORD(n * LANES)) for n in range(vectors)]
            with cgutils.for_range_slice(b, args[1], args[2], WORD(rows)) as (top, _):
                lines = [b.add(top, WORD(n)) for n in range(rows)]
                if rows == _SHORT:  # it repeats the last row, and stores the same sums again
                    lines = [clamp_below(b, n, args[2]) for n in lines]
                _store(simd, p, lines, columns, _accumulate(simd, p, lines, columns))
            return context.get_dummy_value()

        return types.void(record, *[types.int64] * 3), generate

    return intrinsic(tiles)


def _accumulate(
    simd: VectorBuilder, p: Product, rows: list[Code], columns: list[Code]
) -> Accumulators:
    """One rank-1 update for each step of the depth."""
    b = simd.builder
    sums = Accumulators(simd, len(rows), len(columns))
    bases = [b.inttoptr(_at(b, p.left, row, p.left_row_pitch), cgutils.voidptr_t) for row in rows]
    first = _at(b, p.right, columns[0], WORD(4))
    with cgutils.for_range(b, p.depth) as loop:
        line = _at(b, first, loop.index, p.right_pitch)
        offset = b.mul(loop.index, p.left_depth_pitch)
        right = [simd.load(b.add(line, WORD(n * VECTOR_BYTES))) for n in range(len(columns))]
        sums.rank_one_update((b.gep(base, [offset]) for base in bases), right)
    return sums


def _store(
    simd: VectorBuilder, p: Product, rows: list[Code], columns: list[Code], sums: Accumulators
) -> None:
    b = simd.builder
    counts = [None] * (len(columns) - 1) + [b.sub(p.columns, columns[-1])]
    targets = [
        (_at(b, _at(b, p.out, row, p.out_pitch), column, WORD(4)), count)
        for row, (column, count) in product(rows, zip(columns, counts, strict=True))
    ]
    with b.if_then(is_set(b, p.accumulates)):
        for (address, count), place in zip(targets, sums.places, strict=True):
            sums[place] = simd.add(sums[place], simd.load(address, count))
    for (address, count), place in zip(targets, sums.places, strict=True):
        simd.store(address, sums[place], count)


def _at(builder: Any, start: Code, index: Code, pitch: Code) -> Code:
    return builder.add(start, builder.mul(index, pitch))
