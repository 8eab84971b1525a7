"""The one GEMM, which serves dense layers and, by implicit im2col, convolutions.

out (rows, columns) = left (rows, depth) x right (depth, columns), which BLAS calls C, A, B and M,
N, K. Batches, rows and depth are found through tables of offsets, so a row of `left` can be a
window of an image.

A unit is a block of rows by a panel of columns, in one batch and one split of a split-K. For each
block of the depth, the panel of `right` is packed into whole vectors, whatever its strides, and the
macro-kernel runs the micro-kernel down the rows. `left` is never packed, since the micro-kernel
only broadcasts its elements.
"""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.compiler import KernelBody
from gradloom.core.engine.cpu.intrinsics import (
    NULL,
    WORD_BYTES,
    Address,
    Item,
    alloca,
    call,
    inline,
    item_bytes,
    pointer,
    read_record,
    record_bytes,
    write_record,
)
from gradloom.core.engine.cpu.kernels.common import item_type
from gradloom.core.engine.cpu.kernels.epilogue import EpilogueArgs
from gradloom.core.engine.cpu.kernels.gemm_tiles import (
    MAX_TILE_VECTORS,
    MacroKernelArgs,
    copy_vector,
    multiply_tiles,
    transpose_square,
)
from gradloom.core.engine.cpu.target import VECTOR_BYTES

_BLOCK_DEPTH = 256
"""KC: the most of the depth that is packed at a time."""
_PANEL_BYTES = _BLOCK_DEPTH * MAX_TILE_VECTORS * VECTOR_BYTES
_MACRO_ARGS_BYTES = record_bytes(MacroKernelArgs)


class GemmArgs(NamedTuple):
    macro_kernel: Address
    last_macro_kernel: Address
    """For the last panel, which may be fewer vectors wide."""
    batches: int
    rows: int
    columns: int
    depth: int
    split_depth: int
    split_pitch: int
    """From one split's partial sums in `out` to the next one's."""
    row_blocks: int
    block_rows: int
    """MC."""
    panels: int
    panel_columns: int
    """NR."""
    out: Address
    left: Address
    right: Address
    out_batch: Address
    """This and the members down to `right_depth` are tables of offsets in bytes."""
    out_rows: Address
    left_batch: Address
    left_rows: Address
    left_depth: Address
    right_batch: Address
    right_depth: Address
    right_column_pitch: int
    right_is_column_major: int
    right_is_packed: int
    """Whether it already lies as a packed panel would."""
    epilogue: Address


class _Panel(NamedTuple):
    """A block of the depth by a panel of columns, where it lies in the right operand."""

    start: Address
    depth_offsets: Address
    column_pitch: int
    depth: int
    columns: int


@inline
def _packed_pitch(columns: int, item: Item) -> int:
    """A packed panel has a line of whole vectors for each step of the depth."""
    lanes = VECTOR_BYTES // item_bytes(item)
    return (columns + lanes - 1) // lanes * VECTOR_BYTES


@inline
def _pack_row_major(packed: Address, panel: _Panel, item: Item) -> None:
    """Packs adjacent columns, by copying vectors."""
    offsets, size = pointer(panel.depth_offsets, np.int64), item_bytes(item)
    pitch = _packed_pitch(panel.columns, item)
    for k in range(panel.depth):
        for j in range(0, panel.columns, VECTOR_BYTES // size):
            source = panel.start + offsets[k] + j * size
            copy_vector(packed + k * pitch + j * size, source, panel.columns - j, item)


@inline
def _pack_column_major(packed: Address, panel: _Panel, item: Item) -> None:
    """Packs columns whose elements are adjacent, by transposing squares in registers."""
    offsets, size = pointer(panel.depth_offsets, np.int64), item_bytes(item)
    pitch, lanes = _packed_pitch(panel.columns, item), VECTOR_BYTES // size
    for j in range(0, panel.columns, lanes):
        for k in range(0, panel.depth, lanes):
            target = packed + k * pitch + j * size
            source = panel.start + offsets[k] + j * panel.column_pitch
            transpose_square(
                target, pitch, source, panel.column_pitch, panel.columns - j, panel.depth - k, item
            )


@inline
def _pack_strided(packed: Address, panel: _Panel, item: Item) -> None:
    """Packs any layout, an element at a time. The last column is repeated to fill its vector."""
    offsets, pitch = pointer(panel.depth_offsets, np.int64), _packed_pitch(panel.columns, item)
    for k in range(panel.depth):
        line = pointer(packed + k * pitch, item)
        for j in range(pitch // item_bytes(item)):
            source = panel.start + offsets[k] + min(j, panel.columns - 1) * panel.column_pitch
            line[j] = pointer(source, item)[0]


def gemm(dtype: str) -> KernelBody:
    item = item_type(dtype)
    size = np.dtype(item).itemsize

    def kernel(arguments: Address, start: int, stop: int) -> None:
        g = read_record(arguments, GemmArgs)
        e = read_record(g.epilogue, EpilogueArgs)
        packed, macro_args = alloca(_PANEL_BYTES), alloca(_MACRO_ARGS_BYTES)
        is_one_panel, packed_from = g.depth <= _BLOCK_DEPTH and g.panels == 1, NULL
        for unit in range(start, stop):
            rest, column = unit // g.panels, unit % g.panels * g.panel_columns
            rest, row = rest // g.row_blocks, rest % g.row_blocks * g.block_rows
            split, batch = rest // g.batches, rest % g.batches
            columns = min(g.panel_columns, g.columns - column)
            multiply = g.macro_kernel if columns == g.panel_columns else g.last_macro_kernel
            left = g.left + pointer(g.left_batch, np.int64)[batch]
            right = g.right + pointer(g.right_batch, np.int64)[batch]
            right += column * g.right_column_pitch
            offset = split * g.split_pitch + pointer(g.out_batch, np.int64)[batch] + column * size
            first, end = split * g.split_depth, min((split + 1) * g.split_depth, g.depth)
            for k in range(first, end, _BLOCK_DEPTH):
                depth, depth_offsets = min(_BLOCK_DEPTH, end - k), g.right_depth + WORD_BYTES * k
                panel = _Panel(right, depth_offsets, g.right_column_pitch, depth, columns)
                if g.right_is_packed:
                    packed = right + pointer(depth_offsets, np.int64)[0]
                elif is_one_panel and packed_from == right:
                    pass  # the last block of rows left it ready
                elif g.right_column_pitch == size or columns == 1:
                    _pack_row_major(packed, panel, item)
                elif g.right_is_column_major:
                    _pack_column_major(packed, panel, item)
                else:
                    _pack_strided(packed, panel, item)
                packed_from, is_last = right, k + depth == end
                block = MacroKernelArgs(  # only the depth's last block takes the epilogue
                    rows=min(g.block_rows, g.rows - row),
                    columns=columns,
                    depth=depth,
                    packed=packed,
                    left=left,
                    left_rows=g.left_rows + WORD_BYTES * row,
                    left_depth=g.left_depth + WORD_BYTES * k,
                    out=g.out + offset,
                    out_rows=g.out_rows + WORD_BYTES * row,
                    accumulates=k - first,
                    bias=e.bias + column * size if is_last and e.bias else NULL,
                    addend=e.addend + offset if is_last and e.addend else NULL,
                    relu=e.relu if is_last else 0,
                    gate=e.gate + offset if is_last and e.gate else NULL,
                )
                write_record(macro_args, block)
                call(multiply, (macro_args, e.low if is_last else NULL, e.high))

    return kernel


def macro_kernel(dtype: str, vectors: int) -> KernelBody:
    """Multiplies a block of rows by one packed panel that is so many vectors wide."""
    multiply = multiply_tiles(dtype, vectors)

    def kernel(arguments: Address, low: int, high: int) -> None:
        multiply(read_record(arguments, MacroKernelArgs), low, high)

    return kernel
