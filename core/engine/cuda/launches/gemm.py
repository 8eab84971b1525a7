"""Launches of the GEMM."""

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.cuda.arguments import (
    Argument,
    Launch,
    scalar_type,
    span,
    word_for,
)
from gradloom.core.engine.cuda.launches.dispatch import launch_for
from gradloom.core.engine.cuda.launches.epilogue import epilogue_argument
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.plan.views import Axes, View
from gradloom.cuda_kernels import (
    gemm,
)
from gradloom.cuda_kernels.runtime import MAX_BLOCKS, LaunchConfig


@launch_for.register
def _(instruction: Gemm) -> Launch:
    out, left, right, axes = instruction.out, instruction.left, instruction.right, instruction.axes
    word = word_for([span(out), span(left), span(right)])

    def table(some: Axes) -> Array:
        offsets = some.offsets()
        offsets -= offsets.min()  # a span starts at the lowest element
        return offsets.astype(word)

    def operand(view: View, batch: Axes, lines: Axes, depth: Axes) -> Argument:
        runs_along_depth = int(_last_stride(depth) < _last_stride(lines))
        return span(view), table(batch), table(lines), table(depth), runs_along_depth

    matrices, columns = out.axes(0, 1 + instruction.batch_rank), right.axes(-1, None)
    tile = gemm.tile_for(scalar_type(out), matrices.size, axes.out_rows.size, columns.size)
    blocks = matrices.size * tile.count_in(axes.out_rows.size, columns.size)
    return Launch(
        gemm.gemm_kernel(scalar_type(out), tile),
        LaunchConfig(min(blocks, MAX_BLOCKS), tile.threads_down * tile.threads_across),
        (
            (span(out), table(matrices), table(axes.out_rows)),
            operand(left, axes.left_batch, axes.left_rows, axes.left_depth),
            operand(right, axes.right_batch, columns, axes.right_depth),
            instruction.split_depth,
            epilogue_argument(instruction),
        ),
    )


def _last_stride(axes: Axes) -> float:
    """How far apart most neighbours lie."""
    moving = [stride for n, stride in zip(axes.shape, axes.strides, strict=True) if n > 1]
    return moving[-1] if moving else np.inf
