"""The GEMM's micro-kernel, as LLVM code unrolled to stay in registers."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from gradloom.core.engine.cpu.jit.intrinsics import Address, intrinsic
from gradloom.core.engine.cpu.jit.llvm import (
    WORD,
    Accumulators,
    Code,
    VectorBuilder,
    clamp_below,
    emit_prefetch,
    is_set,
    minimum,
)
from gradloom.core.engine.cpu.jit.target import CACHE_LINE_BYTES, VECTOR_BYTES, VECTOR_REGISTERS
from gradloom.core.engine.cpu.tiles.epilogue import EpilogueArgs

MAX_TILE_VECTORS = 4 if VECTOR_REGISTERS == 32 else 2
"""The width of the widest register tile."""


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
            simd = VectorBuilder.filling_register(context, b, getattr(types, dtype))
            block = _Record(b, args[0], MacroKernelArgs)
            whole = b.sub(rows := block.rows, b.urem(rows, WORD(tall)))
            for height, start, stop in (tall, WORD(0), whole), (short, whole, rows):
                with cgutils.for_range_slice(b, start, stop, WORD(height)) as (first, _):
                    taken = [b.add(first, WORD(row)) for row in range(height)]
                    if height == short:  # it repeats the last row, and stores the same sums again
                        taken = [clamp_below(b, row, rows) for row in taken]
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
        self._sums = Accumulators(simd, len(rows), vectors)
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
                offset = _entry(b, offsets, loop.index)
                self._sums.rank_one_update((b.gep(base, [offset]) for base in bases), right)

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
            update(k, minimum(b, b.add(k, steps), depth))

    def _prefetch_out(self) -> None:
        b, block = self._b, self._block
        for row in self._rows:
            start = b.add(block.out, _entry(b, block.out_rows, row))
            for offset in range(0, self._vectors * VECTOR_BYTES, CACHE_LINE_BYTES):
                emit_prefetch(b, b.add(start, WORD(offset)), to_write=True)

    def store(self, has_epilogue: bool) -> None:
        """Adds the earlier sums, applies the epilogue, and writes the tile out."""
        b, simd, block = self._b, self._simd, self._block
        out, offsets = block.out, [_entry(b, block.out_rows, row) for row in self._rows]

        def address(start: Code, row: int | None, n: int) -> Code:
            return b.add(start if row is None else b.add(start, offsets[row]), self._columns[n])

        def at(start: Code, row: int | None, n: int) -> Code:
            return simd.load(address(start, row, n), self._count)

        def stage(wanted: Code, change: Callable[[Code, int, int], Code]) -> None:
            with b.if_then(is_set(b, wanted)):
                for row, n in self._sums.places:
                    self._sums[row, n] = change(self._sums[row, n], row, n)

        def gated(gate: Code, vector: Code) -> Code:
            return b.select(b.fcmp_ordered("<=", gate, simd.zeros), simd.zeros, vector)

        def clipped(x: Code, *_: int) -> Code:
            for bound, beyond in (low, "<"), (high, ">"):
                limit = simd.broadcast(b.inttoptr(bound, cgutils.voidptr_t))
                x = b.select(b.fcmp_ordered(beyond, x, limit), limit, x)
            return x

        stage(block.accumulates, lambda x, row, n: simd.add(x, at(out, row, n)))
        if has_epilogue:
            with b.if_then(is_set(b, block.epilogue)):
                e = _Record(b, block.epilogue, EpilogueArgs)
                bias, low, high = b.add(e.bias, block.bias_offset), e.low, e.high
                addend, gate = (b.add(start, block.out_offset) for start in (e.addend, e.gate))
                stage(e.bias, lambda x, _, n: simd.add(x, at(bias, None, n)))
                stage(e.addend, lambda x, row, n: simd.add(x, at(addend, row, n)))
                stage(e.relu, lambda x, *_: gated(x, x))
                stage(low, clipped)
                stage(e.gate, lambda x, row, n: gated(at(gate, row, n), x))
        for row, n in self._sums.places:
            simd.store(address(out, row, n), self._sums[row, n], self._count)


def _prefetch_turn(b: Any, prefetch: _Record) -> None:
    """Fetches the next few runs into L2."""
    with b.if_then(is_set(b, runs := prefetch.runs)):
        start, pitch, run_bytes = prefetch.start, prefetch.pitch, prefetch.run_bytes
        count, step = minimum(b, runs, prefetch.runs_per_turn), prefetch.line_bytes
        with cgutils.for_range(b, count) as loop:
            run = b.add(start, b.mul(loop.index, pitch))
            with cgutils.for_range_slice(b, run, b.add(run, run_bytes), step) as (line, _):
                emit_prefetch(b, line, level=2)
        prefetch.write("start", b.add(start, b.mul(count, pitch)))
        prefetch.write("runs", b.sub(runs, count))


def _entry(builder: Any, table: Code, index: Code) -> Code:
    return builder.load(builder.gep(builder.inttoptr(table, WORD.as_pointer()), [index]))
