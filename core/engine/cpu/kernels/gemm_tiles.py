"""The GEMM's micro-kernel and packing steps, as LLVM code unrolled to stay in registers."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from gradloom.core.engine.cpu.intrinsics import Address, Item, intrinsic
from gradloom.core.engine.cpu.llvm import WORD, Code, VectorBuilder
from gradloom.core.engine.cpu.target import VECTOR_BYTES, VECTOR_REGISTERS

MAX_TILE_VECTORS = 4 if VECTOR_REGISTERS == 32 else 2
"""The width of the widest register tile."""


def _tile_rows(vectors: int) -> int:
    """MR. The accumulators, one line of the panel and one broadcast must fit in the registers."""
    return 6 if vectors == MAX_TILE_VECTORS else 8


class MacroKernelArgs(NamedTuple):
    """A block of rows by one panel of columns, over one block of the depth."""

    rows: int
    columns: int
    depth: int
    packed: Address
    """The right operand's panel: `depth` lines of whole vectors."""
    left: Address
    left_rows: Address
    """This, `left_depth` and `out_rows` are tables of offsets in bytes."""
    left_depth: Address
    out: Address
    out_rows: Address
    accumulates: int
    """Whether `out` holds the sums over earlier blocks of the depth: BLAS's beta of 1."""
    bias: Address
    """This and what follows is the epilogue, and is 0 for a stage that is absent."""
    addend: Address
    relu: int
    gate: Address


@cache
def multiply_tiles(dtype: str, vectors: int) -> Callable[[MacroKernelArgs, int, int], None]:
    """The macro-kernel's loop, which runs the micro-kernel on each tile down the rows."""

    def multiply(typing: Any, block: Any, low: Any, high: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
            simd = _vector_builder(context, builder, getattr(types, dtype))
            block = MacroKernelArgs(*cgutils.unpack_tuple(builder, args[0]))
            step = WORD(_tile_rows(vectors))
            with cgutils.for_range_slice(builder, WORD(0), block.rows, step) as (first_row, _):
                tile = _MicroKernel(simd, block, vectors, first_row)
                tile.accumulate()
                tile.store(args[1], args[2], has_epilogue=dtype.startswith("float"))
            return context.get_dummy_value()

        return types.void(block, low, high), generate

    return intrinsic(multiply)


class _MicroKernel:
    """Writes the code for one register tile: MR rows by some vectors of the result."""

    def __init__(
        self, simd: VectorBuilder, block: MacroKernelArgs, vectors: int, first_row: Code
    ) -> None:
        self._simd, self._block, self._vectors = simd, block, vectors
        self._b = b = simd.builder
        # Past the last row it repeats that row, and stores the same sums again.
        rows = (b.add(first_row, WORD(row)) for row in range(_tile_rows(vectors)))
        self._rows = [_clamp_below(b, row, block.rows) for row in rows]
        self._accumulators = {
            position: cgutils.alloca_once_value(b, simd.zeros)
            for position in product(range(len(self._rows)), range(vectors))
        }

    def accumulate(self) -> None:
        """One rank-1 update for each step of the depth."""
        b, simd, block = self._b, self._simd, self._block
        starts = [b.add(block.left, self._offset(block.left_rows, row)) for row in self._rows]
        bases = [b.inttoptr(start, cgutils.voidptr_t) for start in starts]
        with cgutils.for_range(b, block.depth) as loop:
            line = b.add(block.packed, b.mul(loop.index, WORD(self._vectors * VECTOR_BYTES)))
            right = [simd.load(b.add(line, WORD(n * VECTOR_BYTES))) for n in range(self._vectors)]
            offset = self._offset(block.left_depth, loop.index)
            for row, base in enumerate(bases):
                element = b.bitcast(b.gep(base, [offset]), simd.type.element.as_pointer())
                left = simd.splat(b.load(element))
                for n, vector in enumerate(right):
                    total = self._accumulators[row, n]
                    b.store(simd.multiply_add(left, vector, b.load(total)), total)

    def store(self, low: Code, high: Code, has_epilogue: bool) -> None:
        """Adds the earlier sums, applies the epilogue, and writes the tile out."""
        b, simd, block = self._b, self._simd, self._block
        offsets = [self._offset(block.out_rows, row) for row in self._rows]
        last = b.sub(block.columns, WORD((self._vectors - 1) * simd.lanes))
        counts = [None] * (self._vectors - 1) + [last]

        def address(start: Code, row: int | None, n: int) -> Code:
            return b.add(
                start if row is None else b.add(start, offsets[row]), WORD(n * VECTOR_BYTES)
            )

        def stage(wanted: Code, change: Callable[[Code, int, int], Code]) -> None:
            with b.if_then(b.icmp_signed("!=", wanted, WORD(0))):
                for (row, n), total in self._accumulators.items():
                    b.store(change(b.load(total), row, n), total)

        def at(start: Code, row: int | None, n: int) -> Code:
            return simd.load(address(start, row, n), counts[n])

        def gated(gate: Code, vector: Code) -> Code:
            return b.select(b.fcmp_ordered("<=", gate, simd.zeros), simd.zeros, vector)

        def clipped(x: Code, *_: int) -> Code:
            for bound, beyond in (low, "<"), (high, ">"):
                limit = simd.splat(b.load(b.inttoptr(bound, simd.type.element.as_pointer())))
                x = b.select(b.fcmp_ordered(beyond, x, limit), limit, x)
            return x

        stage(block.accumulates, lambda x, row, n: simd.add(x, at(block.out, row, n)))
        if has_epilogue:
            stage(block.bias, lambda x, _, n: simd.add(x, at(block.bias, None, n)))
            stage(block.addend, lambda x, row, n: simd.add(x, at(block.addend, row, n)))
            stage(block.relu, lambda x, *_: gated(x, x))
            stage(low, clipped)
            stage(block.gate, lambda x, row, n: gated(at(block.gate, row, n), x))
        for (row, n), total in self._accumulators.items():
            simd.store(address(block.out, row, n), b.load(total), counts[n])

    def _offset(self, table: Code, index: Code) -> Code:
        return self._b.load(self._b.gep(self._b.inttoptr(table, WORD.as_pointer()), [index]))


def _copy_vector(typing: Any, target: Any, source: Any, count: Any, item: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        simd = _vector_builder(context, builder, item.instance_type)
        simd.store(args[0], simd.load(args[1], args[2]))
        return context.get_dummy_value()

    return types.void(*[types.int64] * 3, item), generate


copy_vector: Callable[[Address, Address, int, Item], None] = intrinsic(_copy_vector)
"""(target, source, count, item): writes a whole vector, of up to `count` elements and zeros."""


def _transpose_square(
    typing: Any,
    target: Any,
    target_pitch: Any,
    source: Any,
    source_pitch: Any,
    lines: Any,
    length: Any,
    item: Any,
) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
        target, target_pitch, source, source_pitch, lines, length, _ = args
        simd = _vector_builder(context, builder, item.instance_type)
        half = simd.lanes // 2
        indices = (_clamp_below(builder, WORD(n), lines) for n in range(simd.lanes))
        starts = (builder.add(source, builder.mul(index, source_pitch)) for index in indices)
        square = [simd.load(start, length) for start in starts]
        # Interleaving the first half of the lines with the second, often enough, transposes.
        zips = [
            [lane + side for lane in range(start, start + half) for side in (0, simd.lanes)]
            for start in (0, half)
        ]
        for _ in range(half.bit_length()):
            square = [
                simd.shuffle(square[n], square[n + half], z) for n in range(half) for z in zips
            ]
        for n, vector in enumerate(square):
            simd.store(builder.add(target, builder.mul(WORD(n), target_pitch)), vector)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 6, item), generate


transpose_square: Callable[[Address, int, Address, int, int, int, Item], None] = intrinsic(
    _transpose_square
)
"""Turns up to a vector's length of `lines`, each up to as long, into `length` whole vectors."""


def _vector_builder(context: Any, builder: Any, element: Any) -> VectorBuilder:
    lanes = 8 * VECTOR_BYTES // element.bitwidth
    return VectorBuilder(builder, context.get_value_type(element), lanes)


def _clamp_below(builder: Any, number: Code, limit: Code) -> Code:
    return builder.select(
        builder.icmp_signed("<", number, limit), number, builder.sub(limit, WORD(1))
    )
