"""Launches for softmax and cross-entropy."""

from gradloom.core.engine.cuda.arguments import (
    Launch,
)
from gradloom.core.engine.cuda.launches.dispatch import checked_arguments, launch_for
from gradloom.core.engine.plan.instructions.softmax import (
    CrossEntropyGradientRows,
    CrossEntropyRows,
    SoftmaxRows,
)
from gradloom.core.engine.plan.views import View
from gradloom.cuda_kernels import (
    softmax,
)
from gradloom.cuda_kernels.block_reduce import LaneLayout, lane_layout


def _along_rows(logits: View) -> LaneLayout:
    return lane_layout(logits.shape[0], logits.shape[1], is_adjacent=True)


@launch_for.register
def _(instruction: SoftmaxRows) -> Launch:
    config, lanes, _ = _along_rows(instruction.logits)
    kernel = softmax.log_softmax if instruction.log else softmax.softmax
    return Launch(kernel, config, (*instruction.views(), lanes))


@launch_for.register
def _(instruction: CrossEntropyRows) -> Launch:
    config, lanes, _ = _along_rows(instruction.logits)
    arguments = checked_arguments(instruction, instruction.fault)
    return Launch(softmax.cross_entropy, config, (*arguments, lanes))


@launch_for.register
def _(instruction: CrossEntropyGradientRows) -> Launch:
    config, lanes, _ = _along_rows(instruction.logits)
    return Launch(softmax.cross_entropy_gradient, config, (*instruction.views(), lanes))
