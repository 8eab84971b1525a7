"""Calls of the GEMM, with its blocking."""

import math

from gradloom.core.engine.cpu.calls.linker import (
    MULTIPLY_ADD_COST,
    KernelCall,
    Linker,
    call_for,
)
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.kernels import (
    gemm,
)
from gradloom.core.engine.cpu.kernels.gemm_tiles import MAX_TILE_VECTORS
from gradloom.core.engine.cpu.target import VECTOR_BYTES
from gradloom.core.engine.plan.instructions.gemm import Gemm

_ROW_MULTIPLE = 24
"""A GEMM's block of rows has a multiple of this, which is whole tiles of either height."""

_MAX_BLOCK_ROWS = 16 * _ROW_MULTIPLE


@call_for.register
def _(g: Gemm, linker: Linker) -> KernelCall:
    out, axes, itemsize = g.out, g.axes, g.out.buffer.itemsize
    splits, columns = out.shape[0], out.shape[-1]
    batches, rows = axes.out_batch.size, axes.out_rows.size
    lanes = VECTOR_BYTES // itemsize
    vectors = math.ceil(columns / lanes)
    panels = math.ceil(vectors / MAX_TILE_VECTORS)
    panel_vectors = math.ceil(vectors / panels)
    panel_columns = panel_vectors * lanes
    # Starting and storing a tile cost about as much as 16 steps along the depth.
    cost = splits * batches * rows * vectors * lanes * (g.split_depth + 16) * MULTIPLY_ADD_COST
    other_units = splits * batches * panels
    block_rows = _block_rows(rows, other_units, linker.threads_for(cost))
    row_blocks = math.ceil(rows / block_rows)
    widths = panel_vectors, vectors - (panels - 1) * panel_vectors
    # Every width of float32 is compiled at once, so that resizing a layer never has to wait.
    wanted = range(1, MAX_TILE_VECTORS + 1) if out.dtype == "float32" else widths
    macro_kernels = {n: linker.kernel(Kernel(gemm.macro_kernel, (out.dtype, n))) for n in wanted}
    column_stride, depth_stride = g.right.strides[-1], axes.right_depth.step
    arguments = gemm.GemmArgs(
        macro_kernel=macro_kernels[widths[0]],
        last_macro_kernel=macro_kernels[widths[1]],
        batches=batches,
        rows=rows,
        columns=columns,
        depth=axes.left_depth.size,
        split_depth=g.split_depth,
        split_pitch=out.strides[0] * itemsize,
        row_blocks=row_blocks,
        block_rows=block_rows,
        panels=panels,
        panel_columns=panel_columns,
        out=linker.address(out),
        left=linker.address(g.left),
        right=linker.address(g.right),
        **{name: linker.offsets(group, itemsize) for name, group in axes._asdict().items()},
        right_column_pitch=column_stride * itemsize,
        right_is_column_major=depth_stride == 1,
        right_is_packed=column_stride == 1 and depth_stride == columns == panel_columns,
        epilogue=linker.epilogue(g.epilogue),
    )
    return KernelCall(Kernel(gemm.gemm, (out.dtype,)), arguments, other_units * row_blocks, cost)


def _block_rows(rows: int, other_units: int, threads: int) -> int:
    """MC. Each block packs the right operand anew, so there are only enough to share out evenly."""
    blocks = math.ceil(rows / _MAX_BLOCK_ROWS)
    while (units := blocks * other_units) % threads and units < 6 * threads:
        blocks += 1
    return math.ceil(rows / (blocks * _ROW_MULTIPLE)) * _ROW_MULTIPLE
