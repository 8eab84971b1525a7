"""Copies between two layouts, such as channels first and last, by transposes in registers."""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    Address,
    KernelBody,
    alloca,
    pointer,
    read_record,
)
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES
from gradloom.core.engine.cpu.jit.vectors import FLOAT_BYTES, LANES, load_all, store
from gradloom.core.engine.cpu.tiles.packing import transpose_square

BLOCK_ROWS, BLOCK_COLUMNS = 256, 32
_SQUARE_BYTES = LANES * VECTOR_BYTES


class TransposeArgs(NamedTuple):
    """Matrices whose columns are adjacent in `out`, and whose rows are adjacent in `source`."""

    out: Address
    source: Address
    matrices: int
    out_matrices: Address
    """This and the next are tables of offsets in bytes."""
    source_matrices: Address
    rows: int
    columns: int
    out_pitch: int
    source_pitch: int


def transposing_copy() -> KernelBody:
    """A unit is a block of rows and columns of one matrix."""

    def kernel(arguments: Address, start: int, stop: int) -> None:
        t, square = read_record(arguments, TransposeArgs), alloca(_SQUARE_BYTES)
        row_blocks = (t.rows + BLOCK_ROWS - 1) // BLOCK_ROWS
        for unit in range(start, stop):
            rest, top = unit // row_blocks, unit % row_blocks * BLOCK_ROWS
            left, matrix = rest // t.matrices * BLOCK_COLUMNS, rest % t.matrices
            out = t.out + pointer(t.out_matrices, np.int64)[matrix]
            source = t.source + pointer(t.source_matrices, np.int64)[matrix]
            for row in range(top, min(top + BLOCK_ROWS, t.rows), LANES):
                for column in range(left, min(left + BLOCK_COLUMNS, t.columns), LANES):
                    rows, columns = t.rows - row, t.columns - column
                    corner = source + column * t.source_pitch + row * FLOAT_BYTES
                    transpose_square(
                        square, VECTOR_BYTES, corner, t.source_pitch, columns, rows, np.float32
                    )
                    for n in range(min(rows, LANES)):
                        line = load_all(square + n * VECTOR_BYTES, np.float32)
                        store(out + (row + n) * t.out_pitch + column * FLOAT_BYTES, columns, line)

    return kernel
