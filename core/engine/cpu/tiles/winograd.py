"""Winograd's transforms of one tile and its products, as LLVM code unrolled to stay in registers.

In the usual notation a convolution is A'[(G g G') * (B' d B)]A, and the gradient of its filter is
G'[(B' d B) * (A y A')]G. Each vector holds the same position of a tile in adjacent channels.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gradloom.core.engine.cpu.jit.intrinsics import Address, intrinsic
from gradloom.core.engine.cpu.jit.llvm import (
    WORD,
    Accumulators,
    Code,
    VectorBuilder,
    is_set,
    minimum,
)
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES, VECTOR_REGISTERS
from gradloom.core.engine.cpu.jit.vectors import FLOAT_BYTES, LANES, Vector
from gradloom.core.engine.plan.instructions.winograd import FILTER_SIDE, IMAGE_SIDE, RESULT_SIDE

PLANE_BYTES = 449 * 64
"""36 of these fit a second-level cache. An odd number of lines spreads them over its sets."""
TILE_ROWS = min(VECTOR_REGISTERS // 4, LANES)
"""The height of a register tile of the products, which is up to three vectors wide."""
SHORT_TILE_ROWS = TILE_ROWS // 2
ROW_BYTES = IMAGE_SIDE * VECTOR_BYTES
SQUARE_BYTES = IMAGE_SIDE * ROW_BYTES
"""The square holds a tile between the transforms of its rows and of its columns."""

# The polynomials are evaluated at 0, at plus and minus each of these, and at infinity. They round
# a third as badly as the textbook's 1 and 2. B' counts on their product being 1.
_NEAR, _FAR = 2 / 3, 3 / 2
_PAIRS = (_NEAR, _FAR), (_FAR, _NEAR)

_Line = Sequence[Code]


class Tile(NamedTuple):
    """A square of pixels, some of which may lie outside their image, over a vector of channels."""

    corner: Address
    side: int
    row_pitch: int
    column_pitch: int
    top: int
    left: int
    height: int
    width: int
    channels: int
    """Those that remain, of which a vector takes the first."""
    zeros: Address
    """A vector of them, which stands in for a pixel outside."""
    planes: Address
    """Where its channels lie in the first plane."""


class _Transforms:
    """Writes the transforms of one row or column of a tile."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.simd = VectorBuilder(builder, ir.FloatType(), LANES)
        self._b = builder

    def forward(self, line: _Line) -> _Line:
        return self._of_image(line) if len(line) == IMAGE_SIDE else self._evaluated(line)

    def _of_image(self, d: _Line) -> _Line:
        """B'."""
        middle = -(_NEAR**2 + _FAR**2)
        first, last = (self._plus(self._b.fadd(d[n], d[n + 4]), middle, d[n + 2]) for n in (0, 1))
        inner = []
        for point, other in _PAIRS:
            even, odd = (self._plus(d[n + 2], -(other**2), d[n]) for n in (2, 1))
            inner += [self._plus(even, sign * point, odd) for sign in (1, -1)]
        return [first, *inner, last]

    def _evaluated(self, terms: _Line) -> _Line:
        """G or A: the values of the polynomial with these three or four coefficients."""
        inner = []
        for point, other in _PAIRS:
            scale = _scale(len(terms), point, other)
            even = self._times(scale, self._plus(terms[0], point**2, terms[2]))
            odd = self._plus(terms[1], point**2, terms[3]) if len(terms) > 3 else terms[1]
            inner += [self._plus(even, sign * scale * point, odd) for sign in (1, -1)]
        return [terms[0], *inner, terms[-1]]

    def backward(self, side: int, values: _Line) -> _Line:
        """G' or A': the transpose of `_evaluated`."""
        results = [values[0], *[None] * (side - 2), values[-1]]
        for n, (point, other) in enumerate(_PAIRS):
            plus, minus = values[1 + 2 * n : 3 + 2 * n]
            parts = self._b.fadd(plus, minus), self._b.fsub(plus, minus)
            for power, total in enumerate(results):
                term = _scale(side, point, other) * point**power, parts[power % 2]
                results[power] = self._times(*term) if total is None else self._plus(total, *term)
        return results

    def _plus(self, total: Code, factor: float, vector: Code) -> Code:
        return self.simd.multiply_add(self._constant(factor), vector, total)

    def _times(self, factor: float, vector: Code) -> Code:
        return self._b.fmul(self._constant(factor), vector)

    def _constant(self, number: float) -> Code:
        return ir.Constant(self.simd.type, [number] * LANES)


def _scale(side: int, point: float, other: float) -> float:
    """Lagrange's denominators all go into G, which leaves the other transforms cheaper."""
    return 1 / (2 * point**2 * (point**2 - other**2)) if side == FILTER_SIDE else 1


def _line(b: ir.IRBuilder, start: Code, pitch: int, length: int = IMAGE_SIDE) -> list[Code]:
    return [b.add(start, WORD(n * pitch)) for n in range(length)]


def _for_side(b: ir.IRBuilder, side: Code, sides: Sequence[int]) -> Iterator[int]:
    """Writes a branch for each side that a tile may have."""
    for candidate in sides:
        with b.if_then(b.icmp_signed("==", side, WORD(candidate))):
            yield candidate


def _transform_rows(lines: _Transforms, tile: Tile, side: int, square: Code) -> None:
    """From the pixels into the square, where a row has six vectors. The loop saves registers."""
    b, simd = lines.simd.builder, lines.simd
    columns = [b.mul(tile.column_pitch, WORD(j)) for j in range(side)]
    # Taken as unsigned, a negative position is beyond the end too.
    are_inside = [b.icmp_unsigned("<", x, tile.width) for x in _line(b, tile.left, 1, side)]
    with cgutils.for_range(b, tile.side) as loop:
        start = b.add(tile.corner, b.mul(loop.index, tile.row_pitch))
        pixels = [b.add(start, column) for column in columns]
        if side > FILTER_SIDE:
            is_row_inside = b.icmp_unsigned("<", b.add(tile.top, loop.index), tile.height)
            pixels = [
                b.select(b.and_(is_row_inside, is_inside), pixel, tile.zeros)
                for is_inside, pixel in zip(are_inside, pixels, strict=True)
            ]
        row = lines.forward([simd.load(pixel, tile.channels) for pixel in pixels])
        start = b.add(square, b.mul(loop.index, WORD(ROW_BYTES)))
        for address, vector in zip(_line(b, start, VECTOR_BYTES), row, strict=True):
            simd.store(address, vector)


def _transform_tile(typing: Any, tile: Any, square: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Code:
        tile, square, lines = Tile(*cgutils.unpack_tuple(b, args[0])), args[1], _Transforms(b)
        for side in _for_side(b, tile.side, (FILTER_SIDE, RESULT_SIDE, IMAGE_SIDE)):
            _transform_rows(lines, tile, side, square)
            with cgutils.for_range(b, WORD(IMAGE_SIDE)) as loop:
                start = b.add(square, b.mul(loop.index, WORD(VECTOR_BYTES)))
                column = lines.forward([*map(lines.simd.load, _line(b, start, ROW_BYTES, side))])
                for address, vector in zip(
                    _planes(b, tile.planes, loop.index), column, strict=True
                ):
                    lines.simd.store(address, vector)
        return context.get_dummy_value()

    return types.void(tile, types.int64), generate


transform_tile: Callable[[Tile, Address], None] = intrinsic(_transform_tile)
"""(tile, square): transforms a vector of channels into the planes, by way of the square."""


def _planes(b: ir.IRBuilder, first: Code, column: Code) -> list[Code]:
    return _line(b, b.add(first, b.mul(column, WORD(IMAGE_SIDE * PLANE_BYTES))), PLANE_BYTES)


def _restore_columns(typing: Any, planes: Any, side: Any, square: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Code:
        planes, square, lines = args[0], args[2], _Transforms(b)
        for side in _for_side(b, args[1], (FILTER_SIDE, RESULT_SIDE)):
            with cgutils.for_range(b, WORD(IMAGE_SIDE)) as loop:
                column = lines.backward(
                    side, [*map(lines.simd.load, _planes(b, planes, loop.index))]
                )
                start = b.add(square, b.mul(loop.index, WORD(VECTOR_BYTES)))
                for address, vector in zip(_line(b, start, ROW_BYTES, side), column, strict=True):
                    lines.simd.store(address, vector)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 3), generate


restore_columns: Callable[[Address, int, Address], None] = intrinsic(_restore_columns)
"""(planes, side, square): the first half of transforming a vector of each plane back."""


def _restore_row(typing: Any, row: Any, side: Any) -> Any:
    result = types.UniTuple(Vector(types.float32), RESULT_SIDE)

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Code:
        lines = _Transforms(b)
        values = [*map(lines.simd.load, _line(b, args[0], VECTOR_BYTES))]
        pixels = [cgutils.alloca_once_value(b, lines.simd.zeros) for _ in range(RESULT_SIDE)]
        for side in _for_side(b, args[1], (FILTER_SIDE, RESULT_SIDE)):
            for pixel, vector in zip(pixels, lines.backward(side, values), strict=False):
                b.store(vector, pixel)
        return context.make_tuple(b, result, [*map(b.load, pixels)])

    return result(types.int64, types.int64), generate


restore_row: Callable[[Address, int], tuple[Any, ...]] = intrinsic(_restore_row)
"""(row of the square, side): the second half. Of the four vectors, the first `side` count."""


class Products(NamedTuple):
    """The first plane's matrices. Each lies as (vectors of channels, tiles, lanes)."""

    sums: Address
    left: Address
    right: Address
    rows: int
    depth: int
    vectors: int
    """Of columns."""
    sums_pitch: int
    """This and the next two go from one vector of channels to the next."""
    left_pitch: int
    right_pitch: int
    accumulates: int
    """Whether to go on from `sums`, which gives the same bits however the depth is cut."""


class _Panel:
    """Writes the code that multiplies all rows of one plane by a few vectors of columns."""

    def __init__(
        self, b: ir.IRBuilder, p: Products, plane: Code, columns: list[Code], rows_are_tiles: bool
    ) -> None:
        self._b, self._p, self._rows_are_tiles = b, p, rows_are_tiles
        self._simd = VectorBuilder(b, ir.FloatType(), LANES)
        self._left = b.add(p.left, plane)
        self._right = [b.add(b.add(p.right, plane), b.mul(n, p.right_pitch)) for n in columns]
        self._sums = [b.add(b.add(p.sums, plane), b.mul(n, p.sums_pitch)) for n in columns]

    def multiply_tile(self, row: Code, height: int) -> None:
        b, p, simd = self._b, self._p, self._simd
        starts = (b.add(sums, b.mul(row, WORD(VECTOR_BYTES))) for sums in self._sums)
        columns = [_line(b, start, VECTOR_BYTES, height) for start in starts]
        totals = Accumulators(simd, height, len(columns))
        with b.if_then(is_set(b, p.accumulates)):
            for i, n in totals.places:
                totals[i, n] = simd.load(columns[n][i])
        with cgutils.for_range_slice(b, WORD(0), p.depth, WORD(LANES)) as (first, _):
            self._accumulate(totals, row, height, first)
        for i, n in totals.places:
            simd.store(columns[n][i], totals[i, n])

    def _accumulate(self, totals: Accumulators, row: Code, height: int, first: Code) -> None:
        """A rank-1 update for each of up to LANES steps of the depth."""
        b, p, simd = self._b, self._p, self._simd
        tile, channel, row_pitch, depth_pitch = row, first, VECTOR_BYTES, FLOAT_BYTES
        if not self._rows_are_tiles:
            tile, channel, row_pitch, depth_pitch = first, row, FLOAT_BYTES, VECTOR_BYTES
        vector = b.add(self._left, b.mul(b.udiv(channel, WORD(LANES)), p.left_pitch))
        lane = b.add(b.mul(tile, WORD(LANES)), b.urem(channel, WORD(LANES)))
        corner = b.add(vector, b.mul(lane, WORD(FLOAT_BYTES)))
        with cgutils.for_range(b, minimum(b, b.sub(p.depth, first), WORD(LANES))) as loop:
            offset = b.mul(b.add(first, loop.index), WORD(VECTOR_BYTES))
            right = [simd.load(b.add(start, offset)) for start in self._right]
            start = b.add(corner, b.mul(loop.index, WORD(depth_pitch)))
            left = _line(b, start, row_pitch, height)
            totals.rank_one_update((b.inttoptr(at, cgutils.voidptr_t) for at in left), right)


@cache
def multiply_panel(width: int, rows_are_tiles: bool) -> Callable[[Products, int, int], None]:
    """(products, plane's offset, first vector): multiplies all rows by so many vectors of columns.

    It goes on to the end of its last register tile, whatever those rows hold.
    """

    def multiply(typing: Any, products: Any, plane: Any, first: Any) -> Any:
        def generate(context: Any, b: Any, signature: Any, args: Any) -> Code:
            p = Products(*cgutils.unpack_tuple(b, args[0]))
            panel = _Panel(b, p, args[1], _line(b, args[2], 1, width), rows_are_tiles)
            end = b.sub(p.rows, WORD(SHORT_TILE_ROWS)) if rows_are_tiles else p.rows
            with cgutils.for_range_slice(b, WORD(0), end, WORD(TILE_ROWS)) as (row, _):
                panel.multiply_tile(row, TILE_ROWS)
            if rows_are_tiles:  # of which a single image has few
                row = b.and_(b.add(end, WORD(TILE_ROWS - 1)), WORD(-TILE_ROWS))
                with b.if_then(b.icmp_signed("<", row, p.rows)):
                    panel.multiply_tile(row, SHORT_TILE_ROWS)
            return context.get_dummy_value()

        return types.void(products, types.int64, types.int64), generate

    return intrinsic(multiply)
