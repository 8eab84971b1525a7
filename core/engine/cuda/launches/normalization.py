"""Launches for BatchNorm."""

from gradloom.core.engine.cuda.arguments import Argument, Launch, span
from gradloom.core.engine.cuda.launches.dispatch import launch_for
from gradloom.core.engine.cuda.launches.epilogue import epilogue_argument
from gradloom.core.engine.plan.instructions.normalization import (
    PIVOT_ROWS,
    BatchStatistics,
    Moments,
    Normalize,
    NormalizeBackward,
    NormalizeGradient,
    NormalizeSums,
)
from gradloom.core.engine.plan.views import View
from gradloom.cuda_kernels import normalization
from gradloom.cuda_kernels.block_reduce import LaneLayout, lane_layout
from gradloom.cuda_kernels.runtime import grid_for

# More lanes would leave a block too few neighbouring channels for its reads to coalesce.
_MAX_LANES = 32


@launch_for.register
def _(i: Moments) -> Launch:
    config, *lanes = _layout(i.moments, i.x)
    return Launch(normalization.moments, config, (i.moments, i.x, *lanes, PIVOT_ROWS))


@launch_for.register
def _(i: BatchStatistics) -> Launch:
    return Launch(normalization.batch_statistics, grid_for(i.weight.size), (*i.views(), i.rows))


@launch_for.register
def _(i: Normalize) -> Launch:
    arguments = i.out, i.x, i.statistics, epilogue_argument(i)
    return Launch(normalization.normalize, grid_for(i.out.size), arguments)


@launch_for.register
def _(i: NormalizeSums) -> Launch:
    config, *lanes = _layout(i.out, i.x)
    return Launch(normalization.normalize_sums, config, (*_backward_arguments(i), *lanes))


@launch_for.register
def _(i: NormalizeGradient) -> Launch:
    arguments = *_backward_arguments(i), i.sums
    return Launch(normalization.normalize_gradient, grid_for(i.out.size), arguments)


def _layout(partial: View, x: View) -> LaneLayout:
    splits, _, channels = partial.shape
    return lane_layout(splits * channels, min(x.shape[0] // splits, _MAX_LANES), is_adjacent=False)


def _backward_arguments(i: NormalizeBackward) -> tuple[Argument, ...]:
    a = i.activation
    bounds = (span(bound or i.statistics) for bound in (a.low, a.high))  # any view may stand in
    return i.out, i.upstream, i.x, i.statistics, (int(a.relu), int(bool(a.low)), *bounds)
