"""The one GEMM, which serves dense layers and, by implicit im2col, convolutions.

Batches, rows and depth are found through tables of offsets. A block stages tiles of both operands
in shared memory, and each of its threads accumulates a small tile of the result in registers. Every
sum runs along the depth in order, so the shape of the tile changes no result.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gradloom.cuda_kernels.epilogue import epilogue_function
from gradloom.cuda_kernels.runtime import (
    SIMULATED,
    DeviceArray,
    Formula,
    Kernel,
    cuda,
    device_function,
    kernel,
)


class Tile(NamedTuple):
    threads_down: int
    threads_across: int
    rows_each: int
    columns_each: int
    depth: int

    def count_in(self, rows: int, columns: int) -> int:
        down = math.ceil(rows / (self.threads_down * self.rows_each))
        return down * math.ceil(columns / (self.threads_across * self.columns_each))


class Tiles(NamedTuple):
    square: Tile
    narrow: Tile
    small: Tile


GPU_TILES = Tiles(Tile(16, 16, 4, 4, 16), Tile(32, 8, 4, 2, 16), Tile(16, 16, 2, 2, 16))
TILES = Tiles(*[Tile(2, 2, 3, 2, 8)] * 3) if SIMULATED else GPU_TILES
_ENOUGH_BLOCKS = 128


def tile_for(item: Any, matrices: int, rows: int, columns: int) -> Tile:
    """The largest tile that wastes few columns and keeps a GPU busy. Integers take the small."""
    is_narrow = columns <= TILES.square.threads_across * TILES.square.columns_each // 2
    tile = TILES.narrow if is_narrow else TILES.square
    fills_a_gpu = matrices * tile.count_in(rows, columns) >= _ENOUGH_BLOCKS
    return tile if fills_a_gpu and issubclass(item, np.floating) else TILES.small


@cache
def _tile_loader(side: int, depth: int, threads: int) -> Formula:
    rounds = side * depth // threads

    def load(
        tile: DeviceArray, operand: Any, batch: int, first_line: int, first: int, end: int
    ) -> None:
        """Stages a tile in shared memory, with coalesced reads whichever way the operand lies."""
        data, batches, lines, along, runs_along_depth = operand
        for n in range(rounds):
            slot = cuda.threadIdx.x + n * threads
            line = slot // depth if runs_along_depth else slot % side
            k = slot % depth if runs_along_depth else slot // side
            if first_line + line < lines.size and first + k < end:
                tile[k, line] = data[batches[batch] + lines[first_line + line] + along[first + k]]
            else:
                tile[k, line] = 0

    return device_function(load)


@cache
def gemm_kernel(item: Any, tile: Tile) -> Kernel:
    """The GEMM kernel for one shape of tile.

    An operand is (elements, offsets of batches, of rows or columns, of depth, how it lies).
    `out` is (elements, offsets of each split's batches, of rows). Offsets are unsigned.
    """
    down, across, rows_each, columns_each, depth = tile
    height, width = down * rows_each, across * columns_each
    load_left, load_right = (_tile_loader(side, depth, down * across) for side in (height, width))
    # The spare column keeps a transposed store clear of most bank conflicts.
    left_shape, right_shape = (depth, height + 1), (depth, width + 1)
    accumulators_shape = rows_each, columns_each
    apply_epilogue, is_float = epilogue_function(item), issubclass(item, np.floating)

    def gemm(out: Any, left: Any, right: Any, split_depth: int, epilogue: Any) -> None:
        left_tile = cuda.shared.array(left_shape, item)
        right_tile = cuda.shared.array(right_shape, item)
        accumulators = cuda.local.array(accumulators_shape, item)
        results, out_matrices, out_rows = out
        _, left_batches, _, left_depth, _ = left
        _, _, right_columns, _, _ = right
        batches, rows, columns = left_batches.size, out_rows.size, right_columns.size
        tiles_down, tiles_across = (rows + height - 1) // height, (columns + width - 1) // width
        y, x = cuda.threadIdx.x // across, cuda.threadIdx.x % across
        number = np.int64(cuda.blockIdx.x)
        while number < out_matrices.size * tiles_down * tiles_across:
            tile_row = number // tiles_across
            matrix = tile_row // tiles_down
            split = matrix // batches
            batch = matrix - split * batches
            top, side = (tile_row - matrix * tiles_down) * height, (number % tiles_across) * width
            for i in range(rows_each):
                for j in range(columns_each):
                    accumulators[i, j] = 0
            first, end = split * split_depth, min((split + 1) * split_depth, left_depth.size)
            while first < end:
                load_left(left_tile, left, batch, top, first, end)
                load_right(right_tile, right, batch, side, first, end)
                cuda.syncthreads()
                for k in range(depth):
                    for i in range(rows_each):
                        for j in range(columns_each):
                            a, b = left_tile[k, y + i * down], right_tile[k, x + j * across]
                            if is_float:
                                accumulators[i, j] = cuda.fma(a, b, accumulators[i, j])
                            else:
                                accumulators[i, j] += a * b
                cuda.syncthreads()
                first += depth
            for i in range(rows_each):
                for j in range(columns_each):
                    row, column = top + y + i * down, side + x + j * across
                    if row < rows and column < columns:
                        offset = np.int64(out_matrices[matrix] + out_rows[row]) + column
                        results[offset] = apply_epilogue(
                            accumulators[i, j], epilogue, offset, column
                        )
            number += cuda.gridDim.x

    return kernel(gemm, f"{height}x{width}")
