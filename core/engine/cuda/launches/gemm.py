"""Launches of the GEMM."""

from typing import Any, NamedTuple

import numpy as np

from gradloom.core.engine.cuda.arguments import Argument, Launch, scalar_type, span
from gradloom.core.engine.cuda.launches.dispatch import launch_for
from gradloom.core.engine.cuda.launches.epilogue import epilogue_argument
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.plan.views import Axes, View
from gradloom.cuda_kernels import gemm
from gradloom.cuda_kernels.block_reduce import LaneLayout, lane_layout
from gradloom.cuda_kernels.runtime import MAX_BLOCKS, SIMULATED, LaunchConfig
from gradloom.cuda_kernels.vectors import VECTOR

_MAX_32_BIT_SIZE = (1 << 30) - 1024
"""It leaves a signed index room to run past the end by as much again, and by a tile."""
_MAX_THIN_ROWS, _MAX_THIN_COLUMNS = (1, 1) if SIMULATED else (4, 2)
_MIN_LANE_DEPTH = 8
_MAX_SPACED_LANES = 32
"""With more, the neighbouring sums of a block would read less than a whole sector of memory."""


class _Matrices(NamedTuple):
    """An operand's axes. Its lines are the left one's rows, or the right one's columns."""

    view: View
    batch: Axes
    lines: Axes
    depth: Axes

    @property
    def runs_along_depth(self) -> bool:
        return _last_stride(self.depth) < _last_stride(self.lines)

    def argument(self, word: Any, split_depth: int) -> Argument:
        along_depth = self.runs_along_depth
        outer, inner = (self.lines, self.depth) if along_depth else (self.depth, self.lines)
        splits_vectors = along_depth and split_depth % VECTOR != 0
        is_aligned = _has_vectors(self.view, inner, self.batch, outer) and not splits_vectors
        inner_axis = _axis(inner, word) if inner.step == 1 else _table(inner, word)
        axes = (_axis(outer, word), inner_axis)[:: 1 if along_depth else -1]
        return span(self.view), _axis(self.batch, word), *axes, int(along_depth), int(is_aligned)


@launch_for.register
def _(instruction: Gemm) -> Launch:
    out, axes, split_depth = instruction.out, instruction.axes, instruction.split_depth
    matrices, columns = out.axes(0, 1 + instruction.batch_rank), out.axes(-1, None)
    left = _Matrices(instruction.left, axes.left_batch, axes.left_rows, axes.left_depth)
    right = _Matrices(
        instruction.right, axes.right_batch, instruction.right.axes(-1, None), axes.right_depth
    )
    count, height, width, depth = matrices.size, left.lines.size, columns.size, left.depth.size
    largest = max(depth, *(span(view).size for view in (out, left.view, right.view)))
    item, word = scalar_type(out), np.int32 if largest <= _MAX_32_BIT_SIZE else np.int64
    is_aligned = _has_vectors(out, columns, matrices, axes.out_rows)
    arguments = (
        (span(out), _axis(matrices, word), _axis(axes.out_rows, word), int(is_aligned)),
        left.argument(word, split_depth),
        right.argument(word, split_depth),
        (count, left.batch.size, height, width, depth, split_depth),
        epilogue_argument(instruction),
    )
    if height <= _MAX_THIN_ROWS or width <= _MAX_THIN_COLUMNS:
        config, lanes, spacing = _lanes(out.size, split_depth, left if height > width else right)
        return Launch(gemm.thin_gemm_kernel(item, word), config, (*arguments, lanes, spacing))
    tile = gemm.tile_for(item, count, height, width)
    config = LaunchConfig(min(count * tile.count_in(height, width), MAX_BLOCKS), tile.threads)
    return Launch(gemm.gemm_kernel(item, word, tile), config, arguments)


def _lanes(sums: int, depth: int, larger: _Matrices) -> LaneLayout:
    """Lanes that read the larger operand of a thin product in the order in which it lies."""
    most = max(depth // _MIN_LANE_DEPTH, 1)
    if larger.runs_along_depth:
        return lane_layout(sums, most, is_adjacent=True)
    return lane_layout(sums, min(most, _MAX_SPACED_LANES), is_adjacent=False)


def _axis(axes: Axes, word: Any) -> Argument:
    if (step := axes.step) is not None and step >= 0:
        return step, np.zeros(1, word)
    return _table(axes, word)


def _table(axes: Axes, word: Any) -> Argument:
    offsets = axes.offsets()
    return gemm.UNEVEN, (offsets - offsets.min()).astype(word)  # a span starts at the lowest


def _has_vectors(view: View, inner: Axes, *others: Axes) -> bool:
    """Whether the inner axis is made of whole vectors, each of which is aligned."""
    moving, run = _moving(inner), 1
    while moving and moving[-1][1] == run:
        run *= moving.pop()[0]
    strides = [stride for axes in others for _, stride in _moving(axes)]
    strides += [stride for _, stride in moving]
    # Every buffer starts on a cache line.
    return all(n % VECTOR == 0 for n in (run, span(view).offset, *strides))


def _moving(axes: Axes) -> list[tuple[int, int]]:
    """The length and stride of each axis that has more than one entry."""
    return [(n, stride) for n, stride in zip(axes.shape, axes.strides, strict=True) if n > 1]


def _last_stride(axes: Axes) -> float:
    """How far apart most neighbours lie."""
    moving = _moving(axes)
    return abs(moving[-1][1]) if moving else np.inf
