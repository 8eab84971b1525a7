"""The product of a few states with a packed recurrent weight, in one register tile.

Unlike the GEMM's micro-kernel it has a tile of every height, so one row costs one row's work.
Each sum runs along the depth in order, whatever the tile.
"""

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
    emit_prefetch,
)
from gradloom.core.engine.cpu.jit.target import CACHE_LINE_BYTES, VECTOR_BYTES, VECTOR_REGISTERS
from gradloom.core.engine.cpu.jit.vectors import LANES

MAX_ROWS, MAX_VECTORS = 6, 4
ROW_PITCH = MAX_VECTORS * VECTOR_BYTES
"""Between the rows of a tile's sums."""

_PREFETCH_BYTES = 2048


class TileArgs(NamedTuple):
    sums: Address
    left: Address
    left_pitch: int
    panel: Address
    """`depth` lines of whole vectors."""
    depth: int


def tallest_tile(vectors: int) -> int:
    """The most rows whose sums fit in the registers, beside the operands."""
    heights = range(1, MAX_ROWS + 1)
    return max(n for n in heights if n * vectors + min(n, vectors) < VECTOR_REGISTERS)


def _emit_tile(b: ir.IRBuilder, tile: TileArgs, rows: int, vectors: int) -> None:
    simd = VectorBuilder(b, ir.FloatType(), LANES)
    sums = Accumulators(simd, rows, vectors)
    starts = [b.add(tile.left, b.mul(tile.left_pitch, WORD(row))) for row in range(rows)]
    lefts = [b.inttoptr(start, ir.FloatType().as_pointer()) for start in starts]
    panel = b.inttoptr(tile.panel, simd.type.as_pointer())
    # A low tile is held up by its loads, and prefetches would be more of those.
    is_tall = 2 * rows > tallest_tile(vectors) + 1
    prefetched = range(0, is_tall * vectors * VECTOR_BYTES, CACHE_LINE_BYTES)
    with cgutils.for_range(b, tile.depth) as loop:
        line = b.gep(panel, [b.mul(loop.index, WORD(vectors))])
        for offset in prefetched:
            ahead = b.gep(line, [WORD((_PREFETCH_BYTES + offset) // VECTOR_BYTES)])
            emit_prefetch(b, b.ptrtoint(ahead, WORD))
        # Each operand is loaded at its first use, so that only the fewer of them stay live.
        left: dict[int, Code] = {}
        right: dict[int, Code] = {}
        for row, n in sorted(sums.places, key=lambda place: place[rows < vectors]):
            if row not in left:
                left[row] = simd.broadcast(b.gep(lefts[row], [loop.index]))
            if n not in right:
                right[n] = b.load(b.gep(line, [WORD(n)]))
            sums.add_product((row, n), left[row], right[n])
    for row, n in sums.places:
        simd.store(b.add(tile.sums, WORD(row * ROW_PITCH + n * VECTOR_BYTES)), sums[row, n])


@intrinsic
def _multiply(typing: Any, tile: Any, rows: Any, vectors: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Code:
        tile, end = TileArgs(*cgutils.unpack_tuple(b, args[0])), b.append_basic_block()
        shapes = b.switch(b.add(b.mul(args[1], WORD(MAX_VECTORS)), args[2]), end)
        for vectors in range(1, MAX_VECTORS + 1):
            for rows in range(1, tallest_tile(vectors) + 1):
                shapes.add_case(rows * MAX_VECTORS + vectors, block := b.append_basic_block())
                b.position_at_end(block)
                _emit_tile(b, tile, rows, vectors)
                b.branch(end)
        b.position_at_end(end)
        return context.get_dummy_value()

    return types.void(tile, rows, vectors), generate


def recurrent_tile() -> KernelBody:
    """The sweeps call it with a tile's size in place of a range of units."""

    def kernel(arguments: Address, rows: int, vectors: int) -> None:
        _multiply(read_record(arguments, TileArgs), rows, vectors)

    return kernel
