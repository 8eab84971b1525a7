"""The innermost steps of a matrix product, unrolled so that their values stay in registers."""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from gradloom.core.engine.cpu.lanes import WORD, Code, Lanes
from gradloom.core.engine.cpu.pointers import intrinsic
from gradloom.core.engine.cpu.target import VECTOR_BYTES, VECTOR_REGISTERS

MOST_VECTORS = 4 if VECTOR_REGISTERS == 32 else 2
"""Across a tile."""


def _tile_rows(vectors: int) -> int:
    """The sums, one line of the panel and one broadcast number must fit in the registers."""
    return 6 if vectors == MOST_VECTORS else 8


class Strip(NamedTuple):
    """Rows of a product, by one panel of columns, over one stretch of the depth."""

    rows: int
    columns: int
    depth: int
    panel: int
    """The right operand's elements: `depth` lines of whole vectors."""
    left: int
    left_rows: int
    """This, `left_depth` and `out_rows` are tables of offsets in bytes."""
    left_depth: int
    out: int
    out_rows: int
    resumes: int
    """Whether `out` holds the sums over earlier stretches."""
    bias: int
    """This and what follows is 0 where there is none."""
    addend: int
    rectifies: int
    gate: int


@cache
def strip_multiplier(dtype: str, vectors: int) -> Callable[[Strip], None]:
    def multiply_strip(typing: Any, strip: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
            lanes = _lanes(context, builder, dtype)
            given = Strip(*cgutils.unpack_tuple(builder, args[0]))
            step = WORD(_tile_rows(vectors))
            with cgutils.for_range_slice(builder, WORD(0), given.rows, step) as (first_row, _):
                tile = _Tile(lanes, given, vectors, first_row)
                tile.multiply()
                tile.finish(is_float=dtype.startswith("float"))
            return context.get_dummy_value()

        return types.void(strip), generate

    return intrinsic(multiply_strip)


@cache
def square_transposer(dtype: str) -> Callable[[int, int, int, int, int, int], None]:
    """(target, its pitch, source, its pitch, lines, length), with the pitches in bytes.

    Turns up to a vector's length of lines, each as long, into `length` whole vectors.
    """

    def transpose_square(
        typing: Any,
        target: Any,
        target_pitch: Any,
        source: Any,
        pitch: Any,
        lines: Any,
        length: Any,
    ) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
            target, target_pitch, source, pitch, lines, length = args
            lanes = _lanes(context, builder, dtype)
            half = lanes.count // 2
            starts = (
                builder.mul(_held_below(builder, WORD(n), lines), pitch) for n in range(lanes.count)
            )
            square = [lanes.load(builder.add(source, start), length) for start in starts]
            # Interleaving the first half of the lines with the second, often enough, transposes.
            zips = [
                [lane + side for lane in range(start, start + half) for side in (0, lanes.count)]
                for start in (0, half)
            ]
            for _ in range(half.bit_length()):
                square = [
                    lanes.shuffle(square[n], square[n + half], z) for n in range(half) for z in zips
                ]
            for n, vector in enumerate(square):
                lanes.store(builder.add(target, builder.mul(WORD(n), target_pitch)), vector)
            return context.get_dummy_value()

        return types.void(*[types.int64] * 6), generate

    return intrinsic(transpose_square)


@cache
def line_copier(dtype: str) -> Callable[[int, int, int], None]:
    """(target, source, count): a whole vector, of up to `count` elements and then zeros."""

    def copy_line(typing: Any, target: Any, source: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Code:
            lanes = _lanes(context, builder, dtype)
            lanes.store(args[0], lanes.load(args[1], args[2]))
            return context.get_dummy_value()

        return types.void(*[types.int64] * 3), generate

    return intrinsic(copy_line)


class _Tile:
    """Writes the code for some rows by some vectors of the result."""

    def __init__(self, lanes: Lanes, strip: Strip, vectors: int, first_row: Code) -> None:
        self._lanes, self._strip, self._vectors = lanes, strip, vectors
        self._b = b = lanes.builder
        # Past the last row it repeats that row, and stores the same sums again.
        rows = (b.add(first_row, WORD(row)) for row in range(_tile_rows(vectors)))
        self._rows = [_held_below(b, row, strip.rows) for row in rows]
        self._sums = {
            place: cgutils.alloca_once_value(b, lanes.zeros)
            for place in product(range(len(self._rows)), range(vectors))
        }

    def multiply(self) -> None:
        b, lanes, strip = self._b, self._lanes, self._strip
        starts = [b.add(strip.left, self._entry(strip.left_rows, row)) for row in self._rows]
        bases = [b.inttoptr(start, cgutils.voidptr_t) for start in starts]
        with cgutils.for_range(b, strip.depth) as loop:
            line = b.add(strip.panel, b.mul(loop.index, WORD(self._vectors * VECTOR_BYTES)))
            right = [lanes.load(b.add(line, WORD(n * VECTOR_BYTES))) for n in range(self._vectors)]
            along = self._entry(strip.left_depth, loop.index)
            for row, base in enumerate(bases):
                place = b.bitcast(b.gep(base, [along]), lanes.type.element.as_pointer())
                factor = lanes.splat(b.load(place))
                for n, vector in enumerate(right):
                    total = self._sums[row, n]
                    b.store(lanes.multiply_add(factor, vector, b.load(total)), total)

    def finish(self, is_float: bool) -> None:
        b, lanes, strip = self._b, self._lanes, self._strip
        offsets = [self._entry(strip.out_rows, row) for row in self._rows]
        last = b.sub(strip.columns, WORD((self._vectors - 1) * lanes.count))
        counts = [None] * (self._vectors - 1) + [last]

        def address(start: Code, row: int | None, n: int) -> Code:
            return b.add(
                start if row is None else b.add(start, offsets[row]), WORD(n * VECTOR_BYTES)
            )

        def stage(wanted: Code, change: Callable[[Code, int, int], Code]) -> None:
            with b.if_then(b.icmp_signed("!=", wanted, WORD(0))):
                for (row, n), total in self._sums.items():
                    b.store(change(b.load(total), row, n), total)

        def at(start: Code, row: int | None, n: int) -> Code:
            return lanes.load(address(start, row, n), counts[n])

        def gated(gate: Code, vector: Code) -> Code:
            return b.select(b.fcmp_ordered("<=", gate, lanes.zeros), lanes.zeros, vector)

        stage(strip.resumes, lambda x, row, n: lanes.add(x, at(strip.out, row, n)))
        if is_float:
            stage(strip.bias, lambda x, _, n: lanes.add(x, at(strip.bias, None, n)))
            stage(strip.addend, lambda x, row, n: lanes.add(x, at(strip.addend, row, n)))
            stage(strip.rectifies, lambda x, *_: gated(x, x))
            stage(strip.gate, lambda x, row, n: gated(at(strip.gate, row, n), x))
        for (row, n), total in self._sums.items():
            lanes.store(address(strip.out, row, n), b.load(total), counts[n])

    def _entry(self, table: Code, index: Code) -> Code:
        return self._b.load(self._b.gep(self._b.inttoptr(table, WORD.as_pointer()), [index]))


def _lanes(context: Any, builder: Any, dtype: str) -> Lanes:
    element = getattr(types, dtype)
    return Lanes(builder, context.get_value_type(element), 8 * VECTOR_BYTES // element.bitwidth)


def _held_below(builder: Any, number: Code, limit: Code) -> Code:
    return builder.select(
        builder.icmp_signed("<", number, limit), number, builder.sub(limit, WORD(1))
    )
