"""Matrix products over tables of offsets, which serve dense layers and convolutions alike.

A unit is a chunk of rows by a panel of columns. Each stretch of the panel is packed into whole
vectors first, whatever its strides. The left operand is read where it lies, a number at a time.
"""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.kernels.common import element
from gradloom.core.engine.cpu.pointers import (
    WORD_BYTES,
    call,
    fields,
    pointer,
    put_fields,
    scratch,
    size_of,
)
from gradloom.core.engine.cpu.target import VECTOR_BYTES
from gradloom.core.engine.cpu.tiles import (
    MOST_VECTORS,
    Strip,
    line_copier,
    square_transposer,
    strip_multiplier,
)

_STRETCH = 256
"""The most of the depth that is packed at a time."""
_PANEL_BYTES = _STRETCH * MOST_VECTORS * VECTOR_BYTES
_STRIP_BYTES = size_of(Strip)


class Product(NamedTuple):
    """Offsets are in bytes. The members from `out_batch` to `right_depth` are tables of them."""

    multiply: int
    """The kernel for a strip of a whole panel."""
    multiply_last: int
    batches: int
    rows: int
    columns: int
    depth: int
    part_depth: int
    part_pitch: int
    chunks: int
    chunk_rows: int
    panels: int
    panel_columns: int
    out: int
    left: int
    right: int
    out_batch: int
    out_rows: int
    left_batch: int
    left_rows: int
    left_depth: int
    right_batch: int
    right_depth: int
    right_column_pitch: int
    is_depth_adjacent: int
    """In the right operand."""
    is_packed: int
    """Whether the right operand already lies as a panel would."""
    bias: int
    addend: int
    rectifies: int
    gate: int


def strip_product(dtype: str, vectors: int) -> KernelBody:
    multiply = strip_multiplier(dtype, vectors)

    def kernel(row: int, _start: int, _stop: int) -> None:
        multiply(fields(row, Strip))

    return kernel


def product(dtype: str) -> KernelBody:
    item, copy_line, transpose = element(dtype), line_copier(dtype), square_transposer(dtype)
    itemsize = np.dtype(item).itemsize
    lanes = VECTOR_BYTES // itemsize

    def kernel(row: int, start: int, stop: int) -> None:
        p = fields(row, Product)
        panel, strip_row = scratch(_PANEL_BYTES), scratch(_STRIP_BYTES)
        along, across = pointer(p.right_depth, np.int64), p.right_column_pitch
        packed_from = 0
        for unit in range(start, stop):
            rest, column = unit // p.panels, unit % p.panels * p.panel_columns
            rest, first_row = rest // p.chunks, rest % p.chunks * p.chunk_rows
            part, batch = rest // p.batches, rest % p.batches
            columns = min(p.panel_columns, p.columns - column)
            pitch = (columns + lanes - 1) // lanes * VECTOR_BYTES
            right = p.right + pointer(p.right_batch, np.int64)[batch] + column * across
            place = part * p.part_pitch + pointer(p.out_batch, np.int64)[batch] + column * itemsize
            first, end = part * p.part_depth, min((part + 1) * p.part_depth, p.depth)
            for k in range(first, end, _STRETCH):
                depth = min(_STRETCH, end - k)
                if p.is_packed:
                    panel = right + along[k]
                elif p.depth <= _STRETCH and p.panels == 1 and packed_from == right:
                    pass  # the last chunk left it ready
                elif across == itemsize or columns == 1:
                    for i in range(depth):
                        for j in range(0, columns, lanes):
                            line = right + along[k + i] + j * itemsize
                            copy_line(panel + i * pitch + j * itemsize, line, columns - j)
                elif p.is_depth_adjacent:
                    for j in range(0, columns, lanes):
                        for i in range(0, depth, lanes):
                            square, to = right + along[k + i] + j * across, panel + i * pitch
                            transpose(
                                to + j * itemsize, pitch, square, across, columns - j, depth - i
                            )
                else:
                    for i in range(depth):
                        packed = pointer(panel + i * pitch, item)
                        for j in range(pitch // itemsize):
                            source = right + along[k + i] + min(j, columns - 1) * across
                            packed[j] = pointer(source, item)[0]
                packed_from, is_last = right, np.int64(k + depth == end)
                strip = Strip(  # only the last stretch takes the epilogue
                    rows=min(p.chunk_rows, p.rows - first_row),
                    columns=columns,
                    depth=depth,
                    panel=panel,
                    left=p.left + pointer(p.left_batch, np.int64)[batch],
                    left_rows=p.left_rows + WORD_BYTES * first_row,
                    left_depth=p.left_depth + WORD_BYTES * k,
                    out=p.out + place,
                    out_rows=p.out_rows + WORD_BYTES * first_row,
                    resumes=k - first,
                    bias=is_last * (p.bias and p.bias + column * itemsize),
                    addend=is_last * (p.addend and p.addend + place),
                    rectifies=is_last * p.rectifies,
                    gate=is_last * (p.gate and p.gate + place),
                )
                put_fields(strip_row, strip)
                multiply = p.multiply if columns == p.panel_columns else p.multiply_last
                call(multiply, (strip_row, 0, 0))

    return kernel
