"""The GEMM, which serves dense layers and, by implicit im2col, convolutions.

A block stages tiles of both operands in shared memory, and each of its threads accumulates a small
tile of the result in registers. Every sum runs along the depth in order, so the shape of the tile
changes no result. A product with too few rows or columns for any tile has a kernel of its own.

Strides and orientations are arguments, so one kernel serves them all:

- An axis is (its step, a table of offsets). The step is UNEVEN if only the table will do.
- An operand is (elements, the axes of its batches, lines and depth, whether its vectors run along
  the depth, whether they are aligned). Its lines are the result's rows, or its columns. The axis
  that vectors run along has a step of 1, or else is UNEVEN.
- `out` is (elements, the axis of each split's batches, that of rows, whether vectors are aligned).
- `sizes` is (splits x batches, batches, rows, columns, depth, the depth of a split).

Indices have the type `word`. numba widens each sum to 64 bits, which a cast takes back.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gradloom.cuda_kernels.block_reduce import block_reducer, lane_position
from gradloom.cuda_kernels.epilogue import epilogue_function
from gradloom.cuda_kernels.runtime import (
    SIMULATED,
    THREADS,
    DeviceArray,
    Formula,
    Kernel,
    cuda,
    device_function,
    inlined,
    kernel,
    unrolled,
)
from gradloom.cuda_kernels.vectors import VECTOR, VECTOR_ALIGNMENT, copy_vector

UNEVEN = -1
_UNSIGNED: dict[Any, Any] = {np.int32: np.uint32, np.int64: np.uint64}
"""An unsigned index saves the test for one that counts from the end."""
_CURSOR_SIZE = 4
_START, _DEPTH, _LINE, _TARGET = range(_CURSOR_SIZE)
"""A vector's offset at depth 0, its depth in a tile, its line, and its place in shared memory."""


class Tile(NamedTuple):
    height: int
    width: int
    depth: int
    each: int
    """A thread's share is so many rows by so many columns."""
    cost: float
    """Roughly its instructions for each multiply-add."""

    @property
    def threads(self) -> int:
        return self.height * self.width // self.each**2

    @property
    def squares(self) -> int:
        """A share is squares of VECTOR, which lie apart so that threads read neighbouring banks."""
        return self.each // VECTOR

    def count_in(self, rows: int, columns: int) -> int:
        return math.ceil(rows / self.height) * math.ceil(columns / self.width)


class Tiles(NamedTuple):
    large: Tile
    medium: Tile
    narrow: Tile
    small: Tile


GPU_TILES = Tiles(
    Tile(128, 128, 8, 8, 1.2),
    Tile(64, 64, 16, 4, 1.4),
    Tile(64, 16, 16, 4, 1.7),
    Tile(32, 32, 16, 4, 1.6),
)
TILES = Tiles(*[Tile(8, 8, 8, 4, 1)] * 4) if SIMULATED else GPU_TILES
_MULTIPROCESSORS = 128
"""About as many as a large GPU has. Fewer blocks than this take as long as this many."""


def tile_for(item: Any, matrices: int, rows: int, columns: int) -> Tile:
    """The tile that should finish first. Only float32 is worth compiling several for."""

    def duration(tile: Tile) -> float:
        blocks = max(matrices * tile.count_in(rows, columns), _MULTIPROCESSORS)
        return blocks * tile.height * tile.width * tile.cost

    return min(TILES, key=duration) if item is np.float32 else TILES.small


@cache
def _offset_function(word: Any) -> Formula:
    unsigned = _UNSIGNED[word]

    def offset_along(axis: Any, position: Any) -> Any:
        step, table = axis
        return table[unsigned(position)] if step == UNEVEN else word(word(step) * position)

    return device_function(offset_along)


@cache
def _multiply_add_function(item: Any) -> Formula:
    def fused(a: Any, b: Any, total: Any) -> Any:
        return cuda.fma(a, b, total)

    def wrapping(a: Any, b: Any, total: Any) -> Any:
        return item(total + a * b)

    return device_function(fused if issubclass(item, np.floating) else wrapping)


def _pitch(lines: int) -> int:
    """A warp that transposes stores 16 lines at two depths, which this puts 16 banks apart."""
    return lines + VECTOR


class _Loader(NamedTuple):
    """Moves an operand's tiles through registers to shared memory, as depth by lines.

    Each thread moves a few vectors, and keeps a cursor for each.
    """

    aim: Formula
    fetch: Formula
    stage: Formula
    vectors: int


@cache
def _loader(word: Any, lines: int, depth: int, threads: int) -> _Loader:
    offset_along, unsigned = _offset_function(word), _UNSIGNED[word]
    vectors, across, pitch = lines * depth // (VECTOR * threads), lines // VECTOR, _pitch(lines)
    never = word(np.iinfo(word).max // 2)

    def aim(cursors: DeviceArray, operand: Any, batch: int, first_line: int, end: int) -> None:
        """Works out all that stays the same along the depth."""
        _, batch_axis, line_axis, _, runs_along_depth, _ = operand
        start = offset_along(batch_axis, word(batch))
        for n in range(vectors):
            slot = cuda.threadIdx.x + n * threads
            if runs_along_depth:  # a pair of threads reads a 32-byte sector
                own, k = slot // 2 % lines, (slot // (2 * lines) * 2 + slot % 2) * VECTOR
            else:
                own, k = slot % across * VECTOR, slot // across
            line = word(min(first_line + own, end - 1))
            cursors[n, _START] = start + offset_along(line_axis, line)
            cursors[n, _DEPTH] = k if first_line + own < end else never
            cursors[n, _LINE], cursors[n, _TARGET] = line, k * pitch + own

    def fetch(held: DeviceArray, cursors: DeviceArray, operand: Any, first: Any, ends: Any) -> None:
        """Whatever lies past the end of the lines or of the depth is 0."""
        data, _, line_axis, depth_axis, runs_along_depth, is_aligned = operand
        (step, table), end = (depth_axis, ends[1]) if runs_along_depth else (line_axis, ends[0])
        for n in range(vectors):
            for j in range(VECTOR):
                held[n * VECTOR + j] = 0
            k = word(first + cursors[n, _DEPTH])
            if k < ends[1]:
                source = unsigned(cursors[n, _START] + offset_along(depth_axis, k))
                inner = k if runs_along_depth else cursors[n, _LINE]
                if is_aligned:
                    copy_vector(held, n * VECTOR, data, source)
                elif step == 1:
                    for j in range(VECTOR):
                        if j == 0 or j < word(end - inner):
                            held[n * VECTOR + j] = data[np.uint64(np.int64(source) + j)]
                else:
                    outer = word(word(source) - table[unsigned(inner)])
                    for j in range(VECTOR):
                        if j == 0 or j < word(end - inner):
                            offset = table[np.uint64(np.int64(unsigned(inner)) + j)]
                            held[n * VECTOR + j] = data[unsigned(outer + offset)]

    def stage(
        shared: DeviceArray, page: Any, held: DeviceArray, cursors: DeviceArray, operand: Any
    ) -> None:
        runs_along_depth = operand[4]
        for n in range(vectors):
            target = np.uint32(page * depth * pitch + cursors[n, _TARGET])
            if runs_along_depth:
                for j in range(VECTOR):
                    shared[np.uint64(target + j * pitch)] = held[n * VECTOR + j]
            else:
                copy_vector(shared, target, held, n * VECTOR)

    return _Loader(inlined(aim), inlined(fetch), inlined(stage), vectors)


@cache
def _multiplier(item: Any, tile: Tile) -> Formula:
    """Adds the product of the staged tiles to a thread's sums."""
    multiply_add, each, squares = _multiply_add_function(item), tile.each, tile.squares
    left_pitch, right_pitch = _pitch(tile.height), _pitch(tile.width)
    row_spacing, column_spacing = tile.height // squares, tile.width // squares

    def add_outer_product(k: int, arguments: Any) -> None:
        sums, left, own_rows, right, own_columns = arguments
        a = cuda.local.array(each, item, alignment=VECTOR_ALIGNMENT)
        b = cuda.local.array(each, item, alignment=VECTOR_ALIGNMENT)
        for n in range(squares):
            copy_vector(a, n * VECTOR, left, own_rows + k * left_pitch + n * row_spacing)
            copy_vector(b, n * VECTOR, right, own_columns + k * right_pitch + n * column_spacing)
        for i in range(each):
            for j in range(each):
                sums[i, j] = multiply_add(a[i], b[j], sums[i, j])

    return unrolled(add_outer_product, tile.depth)


@cache
def _writer(item: Any, word: Any, tile: Tile) -> Formula:
    """Finishes and stores a thread's sums."""
    apply_epilogue, offset_along = epilogue_function(item), _offset_function(word)
    unsigned, each, squares = _UNSIGNED[word], tile.each, tile.squares
    row_spacing, column_spacing = tile.height // squares, tile.width // squares

    def write_row(i: int, arguments: Any) -> None:
        sums, out, matrix_start, (top, rows), (first, columns), epilogue = arguments
        results, _, row_axis, is_aligned = out
        finished = cuda.local.array(each, item, alignment=VECTOR_ALIGNMENT)
        row = word(top + i // VECTOR * row_spacing + i % VECTOR)
        if row >= rows:
            return
        start = word(matrix_start + offset_along(row_axis, row))
        for j in range(each):
            finished[j] = sums[i, j]
        if max(epilogue[0]):
            for j in range(each):  # no store comes between the loads, so they overlap
                own = word(first + j // VECTOR * column_spacing + j % VECTOR)
                column = unsigned(min(own, word(columns - 1)))
                finished[j] = apply_epilogue(
                    finished[j], epilogue, unsigned(start + column), column
                )
        for n in range(squares):
            side = word(first + n * column_spacing)
            if is_aligned and side < columns:
                copy_vector(results, unsigned(start + side), finished, n * VECTOR)
            else:
                for j in range(VECTOR):
                    if word(side + j) < columns:
                        results[unsigned(start + side + j)] = finished[n * VECTOR + j]

    return unrolled(write_row, each)


@device_function
def _split(index: Any, length: Any) -> tuple[int, int]:
    """divmod, without the care for signs."""
    quotient: Any = np.int64(np.uint64(index) // np.uint64(length))
    return quotient, index - quotient * length


@cache
def gemm_kernel(item: Any, word: Any, tile: Tile) -> Kernel:
    """Double-buffered: the next tiles are on their way from memory while these are multiplied."""
    height, width, depth, each, _ = tile
    aim_left, fetch_left, stage_left, left_vectors = _loader(word, height, depth, tile.threads)
    aim_right, fetch_right, stage_right, right_vectors = _loader(word, width, depth, tile.threads)
    left_held, right_held = left_vectors * VECTOR, right_vectors * VECTOR
    left_shape, right_shape = (left_vectors, _CURSOR_SIZE), (right_vectors, _CURSOR_SIZE)
    multiply, write = _multiplier(item, tile), _writer(item, word, tile)
    left_page, right_page = depth * _pitch(height), depth * _pitch(width)
    left_size, right_size, sums_shape = 2 * left_page, 2 * right_page, (each, each)
    offset_along, threads_across = _offset_function(word), width // each

    def gemm(out: Any, left: Any, right: Any, sizes: Any, epilogue: Any) -> None:
        left_tiles = cuda.shared.array(left_size, item, alignment=VECTOR_ALIGNMENT)
        right_tiles = cuda.shared.array(right_size, item, alignment=VECTOR_ALIGNMENT)
        next_left = cuda.local.array(left_held, item, alignment=VECTOR_ALIGNMENT)
        next_right = cuda.local.array(right_held, item, alignment=VECTOR_ALIGNMENT)
        left_cursors = cuda.local.array(left_shape, word)
        right_cursors = cuda.local.array(right_shape, word)
        sums = cuda.local.array(sums_shape, item)
        matrices, batches, rows, columns, whole_depth, split_depth = sizes
        tiles_down, tiles_across = (rows + height - 1) // height, (columns + width - 1) // width
        # Four neighbouring threads form a square, so pairs of them share every read.
        pair = cuda.threadIdx.x // 2
        y = np.int32((pair // threads_across * 2 + cuda.threadIdx.x % 2) * VECTOR)
        x = np.int32(pair % threads_across * VECTOR)
        number, page = np.int64(cuda.blockIdx.x), np.int32(0)
        while number < matrices * tiles_down * tiles_across:
            rest, tile_column = _split(number, tiles_across)
            matrix, tile_row = _split(rest, tiles_down)
            split, batch = _split(matrix, batches)
            top, side = tile_row * height, tile_column * width
            first, end = (
                word(split * split_depth),
                word(min((split + 1) * split_depth, whole_depth)),
            )
            left_ends, right_ends = (word(rows), end), (word(columns), end)
            aim_left(left_cursors, left, batch, top, rows)
            aim_right(right_cursors, right, batch, side, columns)
            fetch_left(next_left, left_cursors, left, first, left_ends)
            fetch_right(next_right, right_cursors, right, first, right_ends)
            for i in range(each):
                for j in range(each):
                    sums[i, j] = 0
            while first < end:
                stage_left(left_tiles, page, next_left, left_cursors, left)
                stage_right(right_tiles, page, next_right, right_cursors, right)
                cuda.syncthreads()
                first = word(first + depth)
                fetch_left(next_left, left_cursors, left, first, left_ends)
                fetch_right(next_right, right_cursors, right, first, right_ends)
                down, across = np.uint32(page * left_page + y), np.uint32(page * right_page + x)
                multiply(0, (sums, left_tiles, down, right_tiles, across))
                page = np.int32(page ^ 1)
            own_rows, own_columns = (word(top + y), word(rows)), (word(side + x), word(columns))
            write(
                0, (sums, out, offset_along(out[1], word(matrix)), own_rows, own_columns, epilogue)
            )
            number += cuda.gridDim.x

    return kernel(gemm, f"{height}x{width}")


@cache
def thin_gemm_kernel(item: Any, word: Any) -> Kernel:
    """Each sum has lanes that share out its depth. Threads past the end redo the last sum."""
    offset_along, multiply_add = _offset_function(word), _multiply_add_function(item)
    apply_epilogue, unsigned = epilogue_function(item), _UNSIGNED[word]
    add_lanes = block_reducer(lambda first, second: item(first + second))

    def thin_gemm(
        out: Any, left: Any, right: Any, sizes: Any, epilogue: Any, lanes: int, spacing: int
    ) -> None:
        shared = cuda.shared.array(THREADS, item)
        matrices, batches, rows, columns, whole_depth, split_depth = sizes
        lane, own, together = lane_position(lanes, spacing)
        first, count = cuda.blockIdx.x * together, matrices * rows * columns
        while first < count:
            rest, column = _split(min(first + own, count - 1), columns)
            matrix, row = _split(rest, rows)
            split, batch = _split(matrix, batches)
            a = offset_along(left[1], word(batch)) + offset_along(left[2], word(row))
            b = offset_along(right[1], word(batch)) + offset_along(right[2], word(column))
            k = word(split * split_depth + lane)
            end, total = word(min((split + 1) * split_depth, whole_depth)), item(0)
            while k < end:
                factor = left[0][unsigned(a + offset_along(left[3], k))]
                total = multiply_add(
                    factor, right[0][unsigned(b + offset_along(right[3], k))], total
                )
                k = word(k + lanes)
            total = add_lanes(shared, total, lane, lanes, spacing)
            if lane == 0 and first + own < count:
                start = offset_along(out[1], word(matrix)) + offset_along(out[2], word(row))
                offset = unsigned(start + column)
                out[0][offset] = apply_epilogue(total, epilogue, offset, unsigned(column))
            first += cuda.gridDim.x * together

    return kernel(thin_gemm)
