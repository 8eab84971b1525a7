"""Launches of the recurrent layers' kernels."""

from gradloom.core.engine.cuda.arguments import Argument, Launch, span
from gradloom.core.engine.cuda.launches.dispatch import launch_for
from gradloom.core.engine.plan.instructions.elementwise import Copy
from gradloom.core.engine.plan.instructions.recurrence import (
    BackwardSweep,
    ForwardSweep,
    PackRecurrent,
)
from gradloom.core.engine.plan.views import View, merge_axes
from gradloom.core.ir.primitives.recurrence import GATE_COUNTS
from gradloom.cuda_kernels import recurrence
from gradloom.cuda_kernels.runtime import Formula

_STEPS = {"lstm": recurrence.lstm_step, "gru": recurrence.gru_step}
_GRADIENTS = {"lstm": recurrence.lstm_gradient, "gru": recurrence.gru_gradient}


@launch_for.register
def _(instruction: PackRecurrent) -> Launch:
    """Here a packed weight is just a dense one, in which neighbouring threads read neighbours."""
    weight = instruction.weight
    dense = View.dense(instruction.packed.buffer, weight.shape)
    return launch_for(Copy(*merge_axes([dense, weight])))


@launch_for.register
def _(sweep: ForwardSweep) -> Launch:
    units, keeps_gates = sweep.hidden.shape[2], int(sweep.gates is not None)
    bias = sweep.recurrent_bias or sweep.packed  # which stands in, and is not read
    tensors = sweep.hidden, sweep.memory, sweep.driven, bias, keeps_gates
    weight = View.dense(sweep.packed.buffer, (units, GATE_COUNTS[sweep.cell], units))
    return _sweep_launch(_STEPS[sweep.cell], tensors, sweep.hidden, weight, sweep.steps)


@launch_for.register
def _(sweep: BackwardSweep) -> Launch:
    (_, time, units), upstream, left = sweep.hidden.shape, sweep.upstream, sweep.recalled_gradient
    row_stride, step_stride, _ = upstream.strides
    arriving = span(upstream), row_stride, step_stride, time - upstream.shape[1]
    saved = sweep.hidden, sweep.memory, sweep.gates
    tensors = *saved, sweep.driven_gradient, left, sweep.carry, arriving
    weight = View.dense(sweep.packed.buffer, (left.shape[2], 1, units))
    return _sweep_launch(_GRADIENTS[sweep.cell], tensors, left, weight, sweep.steps[::-1])


def _sweep_launch(
    formula: Formula, tensors: Argument, left: View, weight: View, steps: range
) -> Launch:
    _, gates, units = weight.shape
    config, shares = recurrence.sweep_layout(left.shape[0], units, len(steps))
    kernel = recurrence.sweep_kernel(formula, gates, steps.step)
    return Launch(kernel, config, (tensors, left, weight, steps[0], len(steps), shares))
