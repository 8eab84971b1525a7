"""Launches for softmax and cross-entropy."""

from gradloom.core.engine.cuda.arguments import Argument, Launch, span
from gradloom.core.engine.cuda.launches.dispatch import checked_arguments, launch_for
from gradloom.core.engine.plan.instructions.softmax import (
    CrossEntropyGradientRows,
    CrossEntropyRows,
    SoftmaxGradientRows,
    SoftmaxRows,
)
from gradloom.core.engine.plan.views import View
from gradloom.cuda_kernels import softmax
from gradloom.cuda_kernels.block_reduce import LaneLayout, lane_layout
from gradloom.cuda_kernels.runtime import grid_for


def along_rows(rows: View) -> LaneLayout:
    return lane_layout(rows.shape[0], rows.shape[1], is_adjacent=True)


@launch_for.register
def _(instruction: SoftmaxRows) -> Launch:
    config, lanes, _ = along_rows(instruction.logits)
    kernel = softmax.log_softmax if instruction.log else softmax.softmax
    return Launch(kernel, config, (*instruction.views(), lanes))


@launch_for.register
def _(instruction: SoftmaxGradientRows) -> Launch:
    config, lanes, _ = along_rows(instruction.out)
    arguments: tuple[Argument, ...] = *instruction.views(), int(instruction.log), lanes
    return Launch(softmax.softmax_gradient, config, arguments)


@launch_for.register
def _(instruction: CrossEntropyRows) -> Launch:
    config, lanes, _ = along_rows(instruction.logits)
    arguments = checked_arguments(instruction, instruction.fault)
    return Launch(softmax.cross_entropy, config, (*arguments, lanes))


@launch_for.register
def _(instruction: CrossEntropyGradientRows) -> Launch:
    *dense, upstream = instruction.views()
    arguments: tuple[Argument, ...] = *dense, span(upstream), upstream.strides[0]
    return Launch(softmax.cross_entropy_gradient, grid_for(instruction.out.size), arguments)
