"""Launches for depthwise convolutions."""

import math

from gradloom.core.engine.cuda.arguments import Argument, Launch, span
from gradloom.core.engine.cuda.launches.dispatch import launch_for
from gradloom.core.engine.cuda.launches.epilogue import epilogue_argument
from gradloom.core.engine.plan.instructions.depthwise import Depthwise, DepthwiseWeightGradient
from gradloom.core.engine.plan.views import View
from gradloom.cuda_kernels import depthwise
from gradloom.cuda_kernels.block_reduce import lane_layout
from gradloom.cuda_kernels.runtime import grid_for

# With fewer, a lane would spend more on finding each line than on summing along it.
_MIN_POSITIONS_PER_LANE = 8


@launch_for.register
def _(i: Depthwise) -> Launch:
    *positions, channels = i.out.shape
    threads = math.prod(positions) * math.ceil(channels / depthwise.CHANNELS_EACH)
    tensors = map(span, (i.out, i.image, i.weight))
    arguments = *tensors, *_geometry(i, i.out, i.weight), epilogue_argument(i)
    return Launch(depthwise.depthwise, grid_for(threads), arguments)


@launch_for.register
def _(i: DepthwiseWeightGradient) -> Launch:
    most_lanes = math.ceil(i.features.shape[2] / _MIN_POSITIONS_PER_LANE)
    config, *lanes = lane_layout(i.partial.size, most_lanes, is_adjacent=False)
    tensors = map(span, (i.partial, i.image, i.features))
    arguments = *tensors, *_geometry(i, i.features, i.partial), i.partial.shape[0], *lanes
    return Launch(depthwise.depthwise_weight_gradient, config, arguments)


def _geometry(
    i: Depthwise | DepthwiseWeightGradient, features: View, weight: View
) -> tuple[Argument, ...]:
    batch, height, width, _ = features.shape
    sizes = batch * height, height, width, *i.image.shape[1:3], *weight.shape[-3:]
    return span(i.rows), span(i.columns), *map(tuple, i.steps), sizes
