"""Sweeps of a recurrent layer through time, forward and backward, and the packing of its weight.

The weight is packed once, into panels of a few vectors: forward, each gate of one vector of units,
and backward, several vectors of units. A step multiplies a tile of rows by a panel, and applies the
cell to the sums while they are in the cache.
"""

from typing import NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.intrinsics import (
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
from gradloom.core.engine.cpu.jit.vectors import FLOAT_BYTES, LANES, load, splat, store_all
from gradloom.core.engine.cpu.kernels.cells import (
    Place,
    Sequences,
    gru_gradient,
    gru_step,
    lstm_gradient,
    lstm_step,
)
from gradloom.core.engine.cpu.tiles.recurrence import MAX_ROWS, ROW_PITCH, TileArgs

_CELLS = {
    ("lstm", "forward"): lstm_step,
    ("lstm", "backward"): lstm_gradient,
    ("gru", "forward"): gru_step,
    ("gru", "backward"): gru_gradient,
}
_SUMS_BYTES, _TILE_ARGS_BYTES = MAX_ROWS * ROW_PITCH, record_bytes(TileArgs)
_TRANSPOSED_DEPTH = 64
"""So many lines of a panel are transposed at a time, which stay in the cache."""


class Panels(NamedTuple):
    """A packed weight of (depth, gates, units)."""

    packed: Address
    depth: int
    gates: int
    units: int
    panel_count: int
    panel_vectors: int
    """The vectors of units in each panel but the last, which may have fewer."""


@inline
def _panel(panels: Panels, number: int) -> tuple[Address, int, int]:
    """A panel's address, its first unit, and its vectors of units."""
    first = number * panels.panel_vectors
    vectors = min(panels.panel_vectors, (panels.units + LANES - 1) // LANES - first)
    return (
        panels.packed + first * panels.gates * panels.depth * VECTOR_BYTES,
        first * LANES,
        vectors,
    )


class PackArgs(NamedTuple):
    panels: Address
    weight: Address
    """Dense, or with one gate the transpose of a dense one."""
    is_transposed: int


def pack_recurrent() -> KernelBody:
    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, PackArgs)
        panels, zeros = read_record(args.panels, Panels), splat(np.float32(0))
        for number in range(start, stop):
            panel, first, vectors = _panel(panels, number)
            units, width = panels.units - first, vectors * LANES
            if not args.is_transposed:
                for line in range(panels.depth * panels.gates):
                    source = args.weight + (line * panels.units + first) * FLOAT_BYTES
                    store_all(panel + line * VECTOR_BYTES, load(source, units, zeros))
                continue
            out, weight = pointer(panel, np.float32), pointer(args.weight, np.float32)
            for top in range(0, panels.depth, _TRANSPOSED_DEPTH):
                for unit in range(width):  # the last unit is repeated to fill its vector
                    column = (first + min(unit, units - 1)) * panels.depth
                    for k in range(top, min(top + _TRANSPOSED_DEPTH, panels.depth)):
                        out[k * width + unit] = weight[column + k]

    return kernel


class SweepArgs(NamedTuple):
    """A unit is a block of rows by a share of the panels. Only a single step has several shares."""

    sequences: Address
    panels: Address
    tile_kernel: Address
    left: Address
    """The sequence whose neighbouring step is multiplied by the weight."""
    batch: int
    row_blocks: int
    tile_rows: int
    shares: int
    first_step: int
    step_count: int


@inline
def _part(total: int, number: int, parts: int) -> tuple[int, int]:
    return number * total // parts, (number + 1) * total // parts


def sweep(cell_name: str, direction: str) -> KernelBody:
    cell, onward = _CELLS[cell_name, direction], 1 if direction == "forward" else -1

    def kernel(arguments: Address, start: int, stop: int) -> None:
        args = read_record(arguments, SweepArgs)
        s, panels = read_record(args.sequences, Sequences), read_record(args.panels, Panels)
        sums, tile_args = alloca(_SUMS_BYTES), alloca(_TILE_ARGS_BYTES)
        step_pitch = panels.depth * FLOAT_BYTES
        for unit in range(start, stop):
            top, bottom = _part(args.batch, unit % args.row_blocks, args.row_blocks)
            first, end = _part(panels.panel_count, unit // args.row_blocks, args.shares)
            tiles = (bottom - top + args.tile_rows - 1) // args.tile_rows
            height = (bottom - top + tiles - 1) // tiles
            for done in range(args.step_count):
                step = args.first_step + onward * done
                depth = panels.depth if 0 <= step - onward < s.time else 0
                left = args.left + (step - onward) * step_pitch
                for n in range(end - first):
                    # Going back and forth starts each step with the panels that are still cached.
                    panel, column, vectors = _panel(panels, end - 1 - n if step & 1 else first + n)
                    for row in range(top, bottom, height):
                        rows, pitch = min(height, bottom - row), s.time * step_pitch
                        write_record(
                            tile_args, TileArgs(sums, left + row * pitch, pitch, panel, depth)
                        )
                        call(args.tile_kernel, (tile_args, rows, vectors * panels.gates))
                        for i in range(rows):
                            for j in range(vectors):
                                at = Place(row + i, step, column + j * LANES)
                                cell(s, at, sums + i * ROW_PITCH + j * VECTOR_BYTES)

    return kernel
