"""The one GEMM, which serves dense layers and, by implicit im2col, convolutions.

out (rows, columns) = left (rows, depth) x right (depth, columns), which BLAS calls C, A, B and M,
N, K. Batches, rows and depth are found through tables of offsets, so a row of `left` can be a
window of an image.

A unit is a block of rows by some panels of columns, in one batch and one split of a split-K. For
each block of the depth, the macro-kernel runs the micro-kernel down the rows, while the panel stays
in L1 and the next one is prefetched. A panel is packed unless it can be read well where it lies.
The micro-kernel only broadcasts the elements of `left`, which is packed only if it is transposed.
"""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
    NULL,
    WORD_BYTES,
    Address,
    KernelBody,
    alloca,
    call,
    inline,
    pointer,
    read_record,
    record_bytes,
    write_record,
)
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES
from gradloom.core.engine.cpu.kernels.common import item_type
from gradloom.core.engine.cpu.tiles.gemm import (
    MAX_TILE_VECTORS,
    MacroKernelArgs,
    Prefetch,
    multiply_tiles,
)
from gradloom.core.engine.cpu.tiles.packing import copy_vector, transpose_square

PANEL_BYTES = 1 << 15
"""The most that a panel takes, so that it fits in L1."""
LEFT_ROWS, LEFT_PITCH = 192, 512
"""The most rows in a packed block of `left`, and the bytes that each has."""


class Offsets(NamedTuple):
    """Where the entries of some axes lie, in bytes: a table that repeats at a pitch."""

    table: Address
    """It runs on past its period by as much as a block may need."""
    period: int
    pitch: int


class GemmArgs(NamedTuple):
    narrow_kernel: Address
    """The macro-kernel for panels of `vectors // panels` vectors."""
    wide_kernel: Address
    """The one for the other panels, which have one more."""
    pack_kernel: Address
    batches: int
    rows: int
    columns: int
    depth: int
    split_depth: int
    split_pitch: int
    """From one split's partial sums in `out` to the next one's."""
    block_depth: int
    """KC."""
    row_blocks: int
    block_rows: int
    """MC."""
    panels: int
    groups: int
    """A unit is one of so many groups of the panels."""
    block_panels: int
    """NC: the most panels that take their turns at one block of `left`."""
    out: Address
    left: Address
    right: Address
    out_batch: Address
    """This and the next two are tables of offsets in bytes."""
    left_batch: Address
    right_batch: Address
    out_rows: Address
    """This and the next three are records of Offsets."""
    left_rows: Address
    left_depth: Address
    right_depth: Address
    left_row_pitch: int
    """This and the next two are 0 where the pitch is uneven."""
    left_depth_pitch: int
    right_depth_pitch: int
    right_column_pitch: int
    left_run: int
    """As in PanelArgs; or 0, if `left` is not packed."""
    right_run: int
    packed_rows: Address
    """This and the next are tables of offsets in a packed block of `left`."""
    packed_depth: Address
    reads_in_place: int
    """Whether the panels go without packing."""
    prefetch_steps: int
    prefetch_left: Address
    """This and the next are records of Prefetch, which lack only their start."""
    prefetch_right: Address
    epilogue: Address
    """A record of EpilogueArgs, or 0."""


class PanelArgs(NamedTuple):
    """A block of the depth by a panel of columns, where it lies in the right operand.

    A block of `left` is packed in the same way, with its rows as the depth.
    """

    start: Address
    depth_offsets: Address
    column_pitch: int
    run: int
    """The whole depth lies in runs of so many adjacent elements."""
    first: int
    """Where the block begins in the whole depth."""
    depth: int
    columns: int


# A transposed square is written whole, even where it reaches past the panel's last line.
_PACKED_BYTES = PANEL_BYTES + VECTOR_BYTES // 4 * MAX_TILE_VECTORS * VECTOR_BYTES
_PACKED_LEFT_BYTES = (LEFT_ROWS + VECTOR_BYTES // 4) * LEFT_PITCH
_MACRO_ARGS_BYTES, _PANEL_ARGS_BYTES, _PREFETCH_BYTES = map(
    record_bytes, (MacroKernelArgs, PanelArgs, Prefetch)
)


@inline
def _locate(offsets: Address, first: int) -> tuple[int, Address]:
    """An offset, and a table that has the offsets from there of the entries from `first` on."""
    table, period, pitch = read_record(offsets, Offsets)
    periods = first // period if first else 0
    return periods * pitch, table + WORD_BYTES * (first - periods * period)


@inline
def _set_prefetch(prefetch: Address, pattern: Address, start: Address) -> None:
    """Begins a Prefetch at `start`; or at NULL, an empty one."""
    write_record(prefetch, read_record(pattern, Prefetch))
    words = pointer(prefetch, np.int64)
    words[0], words[1] = start, words[1] if start else 0


def gemm(dtype: str) -> KernelBody:
    size = np.dtype(item_type(dtype)).itemsize
    lanes = VECTOR_BYTES // size

    def kernel(arguments: Address, start: int, stop: int) -> None:
        g = read_record(arguments, GemmArgs)
        packed, packed_left, packed_from = alloca(_PACKED_BYTES), alloca(_PACKED_LEFT_BYTES), NULL
        macro_args, panel_args = alloca(_MACRO_ARGS_BYTES), alloca(_PANEL_ARGS_BYTES)
        prefetch_left, prefetch_right = alloca(_PREFETCH_BYTES), alloca(_PREFETCH_BYTES)
        vectors = (g.columns + lanes - 1) // lanes
        narrow = vectors // g.panels * lanes
        unit, last = start * g.panels // g.groups, stop * g.panels // g.groups  # in single panels
        while unit < last:
            rest, first_panel = unit // g.panels, unit % g.panels
            rest, row = rest // g.row_blocks, rest % g.row_blocks * g.block_rows
            split, batch = rest // g.batches, rest % g.batches
            end_panel = min(g.panels, first_panel + min(g.block_panels, last - unit))
            unit += end_panel - first_panel
            out_offset, out_rows = _locate(g.out_rows, row)
            out_offset += split * g.split_pitch + pointer(g.out_batch, np.int64)[batch]
            left_offset, left_rows = _locate(g.left_rows, row)
            left = g.left + left_offset + pointer(g.left_batch, np.int64)[batch]
            right = g.right + pointer(g.right_batch, np.int64)[batch]
            rows = min(g.block_rows, g.rows - row)
            first, end = split * g.split_depth, min((split + 1) * g.split_depth, g.depth)
            first_column = first_panel * vectors // g.panels * lanes
            for k in range(first, end, g.block_depth):
                depth = min(g.block_depth, end - k)
                left_offset, left_depth = _locate(g.left_depth, k)
                block_left, block_rows = left + left_offset, left_rows
                if g.left_run:
                    transposed = PanelArgs(
                        block_left, left_rows, g.left_depth_pitch, g.left_run, row, rows, depth
                    )
                    write_record(panel_args, transposed)
                    call(g.pack_kernel, (panel_args, packed_left, LEFT_PITCH))
                    block_left, block_rows, left_depth = packed_left, g.packed_rows, g.packed_depth
                right_offset, right_depth = _locate(g.right_depth, k)
                # Where the next block lies: along the depth, the columns, the rows or the splits.
                next_row, next_column, next_k = 0, first_column, k + depth
                is_last = next_k == end
                if is_last and end_panel < g.panels:
                    next_column, next_k = end_panel * vectors // g.panels * lanes, first
                elif is_last and row + g.block_rows < g.rows:
                    next_row, next_column, next_k = g.block_rows, 0, first
                elif is_last:
                    next_column = 0
                next_left = left + next_row * g.left_row_pitch + next_k * g.left_depth_pitch
                is_new = next_row > 0 or k < next_k < g.depth
                _set_prefetch(prefetch_left, g.prefetch_left, next_left if is_new else NULL)
                column, epilogue = first_column, g.epilogue if is_last else NULL
                for done in range(first_panel + 1, end_panel + 1):
                    width = done * vectors // g.panels * lanes - column
                    columns = min(width, g.columns - column)
                    source = right + right_offset + column * g.right_column_pitch
                    lines, pitch = packed, width * size
                    if g.reads_in_place:
                        lines, pitch = source, g.right_depth_pitch
                    elif packed_from != source or depth < g.depth or g.panels > 1:
                        panel = PanelArgs(
                            source,
                            right_depth,
                            g.right_column_pitch,
                            g.right_run,
                            k,
                            depth,
                            columns,
                        )
                        write_record(panel_args, panel)
                        call(g.pack_kernel, (panel_args, packed, pitch))
                        packed_from = source
                    across, down = (
                        (column + width, k) if done < end_panel else (next_column, next_k)
                    )
                    next_right = right + across * g.right_column_pitch + down * g.right_depth_pitch
                    next_right = next_right if down < g.depth else NULL
                    _set_prefetch(prefetch_right, g.prefetch_right, next_right)
                    block = MacroKernelArgs(
                        rows=rows,
                        columns=columns,
                        depth=depth,
                        panel=lines,
                        panel_pitch=pitch,
                        left=block_left,
                        left_rows=block_rows,
                        left_depth=left_depth,
                        out=g.out + out_offset + column * size,
                        out_rows=out_rows,
                        accumulates=k - first,
                        epilogue=epilogue,
                        out_offset=out_offset + column * size,
                        bias_offset=column * size,
                        prefetch_steps=g.prefetch_steps,
                        prefetch_left=prefetch_left,
                        prefetch_right=prefetch_right,
                    )
                    write_record(macro_args, block)
                    call(g.narrow_kernel if width == narrow else g.wide_kernel, (macro_args, 0, 0))
                    column += width

    return kernel


def pack_panel(dtype: str) -> KernelBody:
    """Writes a line of whole vectors for each step of the depth, from an address at a pitch."""
    item = item_type(dtype)
    size = np.dtype(item).itemsize
    lanes = VECTOR_BYTES // size

    def kernel(arguments: Address, packed: int, pitch: int) -> None:
        p = read_record(arguments, PanelArgs)
        offsets = pointer(p.depth_offsets, np.int64)
        if p.column_pitch == size or p.columns == 1:
            for k in range(p.depth):
                for j in range(0, p.columns, lanes):
                    target = Address(packed + k * pitch + j * size)
                    copy_vector(target, p.start + offsets[k] + j * size, p.columns - j, item)
            return
        for j in range(0, p.columns, lanes):  # each run is transposed in registers, by squares
            k, rest_of_run = 0, p.run - p.first % p.run
            while k < p.depth:
                length = min(lanes, rest_of_run, p.depth - k)
                target = Address(packed + k * pitch + j * size)
                source = p.start + offsets[k] + j * p.column_pitch
                transpose_square(target, pitch, source, p.column_pitch, p.columns - j, length, item)
                k, rest_of_run = k + length, rest_of_run - length or p.run

    return kernel


def macro_kernel(dtype: str, vectors: int) -> KernelBody:
    """Multiplies a block of rows by one panel that is so many vectors wide."""
    multiply = multiply_tiles(dtype, vectors)

    def kernel(arguments: Address, _start: int, _stop: int) -> None:
        multiply(arguments)

    return kernel
