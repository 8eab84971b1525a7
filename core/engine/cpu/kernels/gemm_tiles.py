"""The GEMM's micro-kernel and packing steps, as LLVM code unrolled to stay in registers."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gradloom.core.engine.cpu.intrinsics import Address, Item, intrinsic
from gradloom.core.engine.cpu.kernels.epilogue import EpilogueArgs
from gradloom.core.engine.cpu.llvm import INDEX, WORD, Code, VectorBuilder, call_llvm
from gradloom.core.engine.cpu.target import VECTOR_BYTES, VECTOR_REGISTERS

MAX_TILE_VECTORS = 4 if VECTOR_REGISTERS == 32 else 2
"""The width of the widest register tile."""

LINE_BYTES = 64
"""A line of the caches."""

_INTO_L1, _INTO_L2 = 3, 2


def tile_heights(vectors: int) -> tuple[int, int]:
    """MR, and the height of the short tiles that take the rows that are left over.

    The accumulators, one line of the panel and one broadcast must fit in the registers.
    """
    return (6, 2) if vectors >= min(3, MAX_TILE_VECTORS) else (8, 4)


class MacroKernelArgs(NamedTuple):
    """A block of rows by one panel of columns, over one block of the depth."""

    rows: int
    columns: int
    depth: int
    panel: Address
    """The right operand's: `depth` lines of adjacent columns."""
    panel_pitch: int
    left: Address
    left_rows: Address
    """This, `left_depth` and `out_rows` are tables of offsets in bytes."""
    left_depth: Address
    out: Address
    out_rows: Address
    accumulates: int
    """Whether `out` holds the sums over earlier blocks of the depth: BLAS's beta of 1."""
    epilogue: Address
    """A record of EpilogueArgs, or 0."""
    out_offset: int
    """How far the block lies into the whole result, and so into the addend and the gate."""
    bias_offset: int
    prefetch_steps: int
    """The tiles take a turn at prefetching before every so many steps of the depth."""
    prefetch_left: Address
    """This and the next are records of Prefetch."""
    prefetch_right: Address


class Prefetch(NamedTuple):
    """Runs of memory that are needed next. The micro-kernel advances it as it fetches them."""

    start: Address
    runs: int
    run_bytes: int
    pitch: int
    runs_per_turn: int
    line_bytes: int
    """Given a constant, LLVM would unroll the loop over a run's few lines."""


@cache
def multiply_tiles(dtype: str, vectors: int) -> Callable[[Address], None]:
    """The macro-kernel's loops, which run the micro-kernel on each tile down the rows."""
    tall, short = tile_heights(vectors)

    def multiply(typing: Any, arguments: Any) -> Any:
        def generate(context: Any, b: Any, signature: Any, args: Any) -> Code:
            simd = _vector_builder(context, b, getattr(types, dtype))
            block = _Record(b, args[0], MacroKernelArgs)
            whole = b.sub(rows := block.rows, b.urem(rows, WORD(tall)))
            for height, start, stop in (tall, WORD(0), whole), (short, whole, rows):
                with cgutils.for_range_slice(b, start, stop, WORD(height)) as (first, _):
                    taken = [b.add(first, WORD(row)) for row in range(height)]
                    if height == short:  # it repeats the last row, and stores the same sums again
                        taken = [_clamp_below(b, row, rows) for row in taken]
                    tile = _MicroKernel(simd, block, vectors, taken)
                    tile.accumulate(prefetches=height == tall)
                    tile.store(has_epilogue=dtype.startswith("float"))
            return context.get_dummy_value()

        return types.void(types.int64), generate

    return intrinsic(multiply)


class _Record:
    """Loads each field of a record where it is used, which leaves the registers to the loops."""

    def __init__(self, builder: Any, address: Code, record: Any) -> None:
        self._b, self._address, self._fields = builder, address, record._fields

    def __getattr__(self, name: str) -> Code:
        return _entry(self._b, self._address, WORD(self._fields.index(name)))

    def write(self, name: str, value: Code) -> None:
        words = self._b.inttoptr(self._address, WORD.as_pointer())
        self._b.store(value, self._b.gep(words, [WORD(self._fields.index(name))]))


class _MicroKernel:
    """Writes the code for one register tile: some rows by some vectors of the result."""

    def __init__(self, simd: VectorBuilder, block: _Record, vectors: int, rows: list[Code]) -> None:
        self._simd, self._block, self._vectors, self._rows = simd, block, vectors, rows
        self._b = b = simd.builder
        self._accumulators = {
            position: cgutils.alloca_once_value(b, simd.zeros)
            for position in product(range(len(rows)), range(vectors))
        }
        self._columns = [WORD(n * VECTOR_BYTES) for n in range(vectors)]
        self._count = block.columns if vectors == 1 else None
        if vectors > 1:  # a ragged last vector overlaps the one before it, and so needs no mask
            last = b.sub(block.columns, WORD(simd.lanes))
            self._columns[-1] = b.mul(last, WORD(VECTOR_BYTES // simd.lanes))

    def accumulate(self, prefetches: bool) -> None:
        """One rank-1 update for each step of the depth, with turns at prefetching in between."""
        b, block = self._b, self._block
        starts = [b.add(block.left, _entry(b, block.left_rows, row)) for row in self._rows]
        bases = [b.inttoptr(start, cgutils.voidptr_t) for start in starts]
        depth, offsets, pitch = block.depth, block.left_depth, block.panel_pitch
        next_line = cgutils.alloca_once_value(b, block.panel)

        def steps_between(start: Code, stop: Code, count: Code | None) -> None:
            with cgutils.for_range(b, stop, start) as loop:
                line = b.load(next_line)
                b.store(b.add(line, pitch), next_line)
                right = [self._simd.load(b.add(line, column), count) for column in self._columns]
                self._update(bases, _entry(b, offsets, loop.index), right)

        def update(start: Code, stop: Code) -> None:
            if self._count is None:
                steps_between(start, stop, None)
                return
            with b.if_else(b.icmp_signed(">=", self._count, WORD(self._simd.lanes))) as cases:
                for case, count in zip(cases, (None, self._count), strict=True):
                    with case:  # even a full mask would slow the loop
                        steps_between(start, stop, count)

        if not prefetches:
            update(WORD(0), depth)
            return
        self._prefetch_out()
        with cgutils.for_range_slice(b, WORD(0), depth, steps := block.prefetch_steps) as (k, _):
            # Within the innermost loop, a prefetch would make LLVM spill the accumulators.
            for record in block.prefetch_left, block.prefetch_right:
                _prefetch_turn(b, _Record(b, record, Prefetch))
            update(k, _minimum(b, b.add(k, steps), depth))

    def _update(self, bases: list[Code], offset: Code, right: list[Code]) -> None:
        b, simd = self._b, self._simd
        for row, base in enumerate(bases):
            element = b.bitcast(b.gep(base, [offset]), simd.type.element.as_pointer())
            left = simd.splat(b.load(element))
            for n, vector in enumerate(right):
                total = self._accumulators[row, n]
                b.store(simd.multiply_add(left, vector, b.load(total)), total)

    def _prefetch_out(self) -> None:
        b, block = self._b, self._block
        for row in self._rows:
            start = b.add(block.out, _entry(b, block.out_rows, row))
            for offset in range(0, self._vectors * VECTOR_BYTES, LINE_BYTES):
                _prefetch(b, b.add(start, WORD(offset)), _INTO_L1, to_write=True)

    def store(self, has_epilogue: bool) -> None:
        """Adds the earlier sums, applies the epilogue, and writes the tile out."""
        b, simd, block = self._b, self._simd, self._block
        out, offsets = block.out, [_entry(b, block.out_rows, row) for row in self._rows]

        def address(start: Code, row: int | None, n: int) -> Code:
            return b.add(start if row is None else b.add(start, offsets[row]), self._columns[n])

        def at(start: Code, row: int | None, n: int) -> Code:
            return simd.load(address(start, row, n), self._count)

        def stage(wanted: Code, change: Callable[[Code, int, int], Code]) -> None:
            with b.if_then(_is_set(b, wanted)):
                for (row, n), total in self._accumulators.items():
                    b.store(change(b.load(total), row, n), total)

        def gated(gate: Code, vector: Code) -> Code:
            return b.select(b.fcmp_ordered("<=", gate, simd.zeros), simd.zeros, vector)

        def clipped(x: Code, *_: int) -> Code:
            for bound, beyond in (low, "<"), (high, ">"):
                limit = simd.splat(b.load(b.inttoptr(bound, simd.type.element.as_pointer())))
                x = b.select(b.fcmp_ordered(beyond, x, limit), limit, x)
            return x

        stage(block.accumulates, lambda x, row, n: simd.add(x, at(out, row, n)))
        if has_epilogue:
            with b.if_then(_is_set(b, block.epilogue)):
                e = _Record(b, block.epilogue, EpilogueArgs)
                bias, low, high = b.add(e.bias, block.bias_offset), e.low, e.high
                addend, gate = (b.add(start, block.out_offset) for start in (e.addend, e.gate))
                stage(e.bias, lambda x, _, n: simd.add(x, at(bias, None, n)))
                stage(e.addend, lambda x, row, n: simd.add(x, at(addend, row, n)))
                stage(e.relu, lambda x, *_: gated(x, x))
                stage(low, clipped)
                stage(e.gate, lambda x, row, n: gated(at(gate, row, n), x))
        for (row, n), total in self._accumulators.items():
            simd.store(address(out, row, n), b.load(total), self._count)


def _prefetch_turn(b: Any, prefetch: _Record) -> None:
    """Fetches the next few runs into L2."""
    with b.if_then(_is_set(b, runs := prefetch.runs)):
        start, pitch, run_bytes = prefetch.start, prefetch.pitch, prefetch.run_bytes
        count, step = _minimum(b, runs, prefetch.runs_per_turn), prefetch.line_bytes
        with cgutils.for_range(b, count) as loop:
            run = b.add(start, b.mul(loop.index, pitch))
            with cgutils.for_range_slice(b, run, b.add(run, run_bytes), step) as (line, _):
                _prefetch(b, line, _INTO_L2)
        prefetch.write("start", b.add(start, b.mul(count, pitch)))
        prefetch.write("runs", b.sub(runs, count))


def _prefetch(builder: Any, address: Code, locality: int, to_write: bool = False) -> None:
    """A hint, which is harmless at any address."""
    hints = INDEX(int(to_write)), INDEX(locality), INDEX(1)
    target = builder.inttoptr(address, cgutils.voidptr_t)
    call_llvm(builder, "prefetch.p0", ir.VoidType(), target, *hints)


def _entry(builder: Any, table: Code, index: Code) -> Code:
    return builder.load(builder.gep(builder.inttoptr(table, WORD.as_pointer()), [index]))


def _is_set(builder: Any, word: Code) -> Code:
    return builder.icmp_signed("!=", word, WORD(0))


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


def _minimum(builder: Any, first: Code, second: Code) -> Code:
    return builder.select(builder.icmp_signed("<", first, second), first, second)


def _clamp_below(builder: Any, number: Code, limit: Code) -> Code:
    return _minimum(builder, number, builder.sub(limit, WORD(1)))
