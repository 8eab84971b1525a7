"""Calls of the GEMM, with its blocking, packing and prefetching."""

import math
from functools import lru_cache
from typing import NamedTuple

from gradloom.core.engine.cpu.calls.linker import (
    MULTIPLY_ADD_COST,
    KernelCall,
    Linker,
    call_for,
)
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.jit.intrinsics import NULL, Address
from gradloom.core.engine.cpu.jit.target import CACHE_LINE_BYTES, VECTOR_BYTES
from gradloom.core.engine.cpu.kernels import (
    gemm,
)
from gradloom.core.engine.cpu.tiles.gemm import (
    MAX_TILE_VECTORS,
    MacroKernelArgs,
    Prefetch,
    tile_heights,
)
from gradloom.core.engine.plan.instructions.gemm import Gemm, GemmAxes
from gradloom.core.engine.plan.views import Axes

_MAX_BLOCK_ROWS, _MAX_BLOCK_DEPTH = 384, 256
_MAX_BLOCK_BYTES = 384 << 10
"""The most of the result that is summed at a time, so that it stays in L2."""

_TRANSPOSED_BYTES = 24 << 10
"""The part of L1 for a panel and a tile of a transposed left operand."""

_MIN_PACKED_ROWS, _MIN_PACKED_COLUMNS = 48, 128
"""The smallest result that repays packing a transposed left operand."""

_FEW_ROWS, _MANY_ROWS = 12, 64
"""Few rows never repay packing a panel, and many do unless it lies well."""
_PAGE_BYTES = 4096
_CONFLICTING_PITCH = 512
"""Lines at a multiple of this pitch crowd into a few of L1's sets."""

_PREFETCH_STEPS = 32
_MIN_PREFETCH_ROWS = 16
"""Fewer rows leave no time in which to prefetch."""
_BRIEF_COLUMNS, _BRIEF_ROWS = 64, 256
"""With no more, a block of the other operand is used too briefly to hide the wait for it."""
_LIKELY_IN_L2, _LIKELY_IN_MEMORY = 64 << 10, 4 << 20
_NO_PREFETCH = Prefetch(NULL, 0, 0, 0, 0, 0)
_PACKED_ROWS = Axes((gemm.LEFT_ROWS,), (gemm.LEFT_PITCH,))
_PACKED_DEPTH = Axes((_MAX_BLOCK_DEPTH,), (1,))


class _Blocking(NamedTuple):
    """How a GEMM is cut up. `rows` and `depth` are a block's."""

    rows: int
    depth: int
    panels: int
    groups: int
    block_panels: int
    narrow: int
    wide: int
    """The vectors in a panel: this, or `narrow`."""
    packs_left: bool


@call_for.register
def _(g: Gemm, linker: Linker) -> KernelCall:
    out, axes, size = g.out, g.axes, g.out.buffer.itemsize
    splits, columns, split_depth = out.shape[0], out.shape[-1], g.split_depth
    batches, rows, depth = axes.out_batch.size, axes.out_rows.size, axes.left_depth.size
    matrices, lanes = splits * batches, VECTOR_BYTES // size
    vectors = math.ceil(columns / lanes)
    # Starting and storing a tile cost about as much as 16 steps along the depth, and reading the
    # right operand as much as 4 rows.
    cost = matrices * (rows + 4) * vectors * lanes * (split_depth + 16) * MULTIPLY_ADD_COST
    block = _blocking(axes, matrices, split_depth, columns, size, linker.threads_for(cost))
    row_blocks = math.ceil(rows / block.rows)
    # All that float32 may need is compiled at once, so that resizing a layer never has to wait.
    widths = (
        range(1, MAX_TILE_VECTORS + 1) if out.dtype == "float32" else (block.narrow, block.wide)
    )
    macro_kernels = {n: linker.kernel(Kernel(gemm.macro_kernel, (out.dtype, n))) for n in widths}
    pack_kernel = linker.kernel(Kernel(gemm.pack_panel, (out.dtype,)))
    linker.kernel(loops := Kernel(gemm.gemm, (out.dtype,)))
    right, right_pitch = linker.address(g.right), _pitch(axes.right_depth, size)
    column_pitch = g.right.strides[-1] * size
    prefetch_left, prefetch_right = _prefetches(axes, block, columns, column_pitch, size)
    prefetches = prefetch_left.runs or prefetch_right.runs
    in_place = column_pitch == size and _reads_in_place(block.rows, right, right_pitch)
    epilogue = linker.epilogue(g.epilogue) if any(g.epilogue) else NULL
    is_one_block = matrices == row_blocks == block.panels == 1 and block.depth == depth
    if is_one_block and in_place and not prefetches:
        return _call_of_one_block(g, linker, block, epilogue, cost)
    arguments = gemm.GemmArgs(
        narrow_kernel=macro_kernels[block.narrow],
        wide_kernel=macro_kernels[block.wide],
        pack_kernel=pack_kernel,
        batches=batches,
        rows=rows,
        columns=columns,
        depth=depth,
        split_depth=split_depth,
        split_pitch=out.strides[0] * size,
        block_depth=block.depth,
        row_blocks=row_blocks,
        block_rows=block.rows,
        panels=block.panels,
        groups=block.groups,
        block_panels=block.block_panels,
        out=linker.address(out),
        left=linker.address(g.left),
        right=right,
        out_batch=linker.offsets(axes.out_batch, size),
        left_batch=linker.offsets(axes.left_batch, size),
        right_batch=linker.offsets(axes.right_batch, size),
        out_rows=_offsets(linker, axes.out_rows, block.rows, size),
        left_rows=_offsets(linker, axes.left_rows, block.rows, size),
        left_depth=_offsets(linker, axes.left_depth, block.depth, size),
        right_depth=_offsets(linker, axes.right_depth, block.depth, size),
        left_row_pitch=_pitch(axes.left_rows, size),
        left_depth_pitch=_pitch(axes.left_depth, size),
        right_depth_pitch=right_pitch,
        right_column_pitch=column_pitch,
        left_run=_run(axes.left_rows) if block.packs_left else 0,
        right_run=_run(axes.right_depth),
        packed_rows=linker.offsets(_PACKED_ROWS, 1) if block.packs_left else NULL,
        packed_depth=linker.offsets(_PACKED_DEPTH, size) if block.packs_left else NULL,
        reads_in_place=in_place,
        prefetch_steps=_PREFETCH_STEPS if prefetches else block.depth,
        prefetch_left=linker.records(prefetch_left),
        prefetch_right=linker.records(prefetch_right),
        epilogue=epilogue,
    )
    units = matrices * row_blocks * block.groups
    return KernelCall(loops, arguments, units, cost)


def _call_of_one_block(
    g: Gemm, linker: Linker, block: _Blocking, epilogue: Address, cost: float
) -> KernelCall:
    """The macro-kernel alone. The loops around it would take as long as a tiny product does."""
    axes, size, nothing = g.axes, g.out.buffer.itemsize, linker.records(_NO_PREFETCH)
    arguments = MacroKernelArgs(
        rows=axes.out_rows.size,
        columns=g.out.shape[-1],
        depth=block.depth,
        panel=linker.address(g.right),
        panel_pitch=_pitch(axes.right_depth, size),
        left=linker.address(g.left),
        left_rows=linker.offsets(axes.left_rows, size),
        left_depth=linker.offsets(axes.left_depth, size),
        out=linker.address(g.out),
        out_rows=linker.offsets(axes.out_rows, size),
        accumulates=False,
        epilogue=epilogue,
        out_offset=0,
        bias_offset=0,
        prefetch_steps=block.depth,
        prefetch_left=nothing,
        prefetch_right=nothing,
    )
    return KernelCall(Kernel(gemm.macro_kernel, (g.out.dtype, block.wide)), arguments, 1, cost)


@lru_cache(1024)
def _blocking(
    axes: GemmAxes, matrices: int, depth: int, columns: int, size: int, threads: int
) -> _Blocking:
    rows, vectors = axes.out_rows.size, math.ceil(columns * size / VECTOR_BYTES)
    packs_left = _packs_left(axes, columns, size)
    # Threads share out the columns if the right operand is the largest, since each then reads only
    # its part of it. Otherwise each keeps to the rows that it has in its cache.
    panels = math.ceil(vectors / MAX_TILE_VECTORS)
    by_columns = (
        depth * columns >= rows * (depth + columns) and panels >= threads and not packs_left
    )
    if by_columns and vectors / (even := _round_up(panels, threads)) >= 0.75 * MAX_TILE_VECTORS:
        panels = even
    narrow, wide = vectors // panels, math.ceil(vectors / panels)
    most = min(gemm.LEFT_ROWS if packs_left else _MAX_BLOCK_ROWS, rows)
    block_panels = _MAX_BLOCK_BYTES // (most * wide * VECTOR_BYTES)
    groups = math.ceil(panels / block_panels) if packs_left else panels
    shared = matrices * (groups if by_columns or packs_left else 1)
    row_blocks = math.ceil(rows / most)
    while shared * row_blocks % threads and shared * row_blocks < 6 * threads:
        row_blocks += 1
    block_rows = _round_up(math.ceil(rows / row_blocks), tile_heights(narrow)[1])
    block_depth = _block_depth(axes, depth, vectors, size, packs_left)
    return _Blocking(
        block_rows, block_depth, panels, groups, block_panels, narrow, wide, packs_left
    )


def _packs_left(axes: GemmAxes, columns: int, size: int) -> bool:
    """Whether to turn a transposed left operand, as a weight's gradient has, block by block."""
    is_large = axes.left_rows.size >= _MIN_PACKED_ROWS and columns >= _MIN_PACKED_COLUMNS
    fills_vectors = _run(axes.left_rows) * size >= VECTOR_BYTES
    return is_large and fills_vectors and axes.left_depth.step is not None


def _block_depth(axes: GemmAxes, depth: int, vectors: int, size: int, packs_left: bool) -> int:
    """KC. It has a say in the rounding, so it must not follow the threads."""
    line = min(vectors, MAX_TILE_VECTORS) * VECTOR_BYTES
    most = min(gemm.PANEL_BYTES // line, _MAX_BLOCK_DEPTH)
    if packs_left:
        most = min(most, gemm.LEFT_PITCH // size)
    elif _run(axes.left_rows) > 1:  # each step brings a cache line or two of it into L1
        most = _TRANSPOSED_BYTES // (line + 2 * CACHE_LINE_BYTES)
    return math.ceil(depth / math.ceil(depth / most))


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _reads_in_place(block_rows: int, start: Address, pitch: int) -> bool:
    """Whether to read a row-major panel where it lies, given the pitch of its lines if even."""
    if pitch <= 0 or block_rows <= _FEW_ROWS:
        return pitch > 0
    merits = (start | pitch) % VECTOR_BYTES == 0, pitch % _CONFLICTING_PITCH > 0
    return pitch <= _PAGE_BYTES and (all(merits) if block_rows > _MANY_ROWS else any(merits))


def _prefetches(
    axes: GemmAxes, block: _Blocking, columns: int, column_pitch: int, size: int
) -> tuple[Prefetch, Prefetch]:
    """Those of the left and the right operand, where they are likely to pay."""
    rows, left, right = axes.out_rows.size, _NO_PREFETCH, _NO_PREFETCH
    if rows < _MIN_PREFETCH_ROWS:
        return left, right
    line_bytes = axes.out_batch.size * axes.left_depth.size * size
    waits_for_left = columns <= _BRIEF_COLUMNS or block.packs_left
    if rows * line_bytes > (_LIKELY_IN_L2 if waits_for_left else _LIKELY_IN_MEMORY):
        left = _prefetch(block, axes.left_depth, block.rows, _pitch(axes.left_rows, size), size)
    if columns * line_bytes > (_LIKELY_IN_L2 if rows <= _BRIEF_ROWS else _LIKELY_IN_MEMORY):
        width = min(block.wide * VECTOR_BYTES // size, columns)
        right = _prefetch(block, axes.right_depth, width, column_pitch, size)
    return left, right


def _prefetch(block: _Blocking, depth: Axes, count: int, pitch: int, size: int) -> Prefetch:
    """A block of the depth by `count` rows or columns, spread over the turns of one panel."""
    depth_pitch = _pitch(depth, size)
    if pitch == size and depth_pitch > 0:
        runs, run_bytes, pitch = block.depth, count * size, depth_pitch
    elif depth_pitch == size and pitch > 0:
        runs, run_bytes = count, block.depth * size
    else:
        return _NO_PREFETCH
    if pitch % CACHE_LINE_BYTES and pitch > run_bytes:  # it may reach into one more line
        run_bytes += CACHE_LINE_BYTES - size
    tiles = max(block.rows // tile_heights(block.wide)[0], 1)
    turns = tiles * math.ceil(block.depth / _PREFETCH_STEPS)
    return Prefetch(NULL, runs, run_bytes, pitch, math.ceil(runs / turns), CACHE_LINE_BYTES)


def _pitch(axes: Axes, size: int) -> int:
    """From one entry to the next; or 0 if that varies."""
    return (axes.step or 0) * size


def _run(axes: Axes) -> int:
    """How many entries of these axes lie side by side."""
    run = 1
    for length, stride in zip(reversed(axes.shape), reversed(axes.strides), strict=True):
        if length > 1 and stride != run:
            break
        run *= length
    return run


def _offsets(linker: Linker, axes: Axes, block: int, size: int) -> Address:
    listed, period, stride = _periodic(axes, block)
    return linker.records(gemm.Offsets(linker.offsets(listed, size), period, stride * size))


@lru_cache(1024)
def _periodic(axes: Axes, block: int) -> tuple[Axes, int, int]:
    """Axes that cover any block which starts in the first period; that period; and its stride."""
    if (step := axes.step) is not None:
        return Axes((block,), (step,)), 1, step
    outer = next(axis for axis, length in enumerate(axes.shape) if length > 1)
    period = math.prod(inner := axes.shape[outer + 1 :])
    periods = min(1 + math.ceil(block / period), axes.shape[outer])
    return Axes((periods, *inner), axes.strides[outer:]), period, axes.strides[outer]
