"""Calls of the recurrent layers' kernels."""

import math

from gradloom.core.engine.cpu.calls.linker import (
    HIGH_COST,
    MULTIPLY_ADD_COST,
    KernelCall,
    Linker,
    call_for,
)
from gradloom.core.engine.cpu.compiler import Kernel
from gradloom.core.engine.cpu.jit.vectors import FLOAT_BYTES, LANES
from gradloom.core.engine.cpu.kernels import recurrence
from gradloom.core.engine.cpu.kernels.cells import Sequences
from gradloom.core.engine.cpu.tiles.recurrence import (
    MAX_VECTORS,
    recurrent_tile,
    tallest_tile,
)
from gradloom.core.engine.plan.instructions.recurrence import (
    BackwardSweep,
    ForwardSweep,
    PackRecurrent,
)
from gradloom.core.engine.plan.views import View

# The states of so many rows stay in the cache beside a panel.
_MAX_BLOCK_ROWS = 24
# Reading the weight takes as long as multiplying so many rows by it.
_MIN_COSTED_ROWS = 3


def _panels(linker: Linker, packed: View, depth: int, gates: int, units: int) -> recurrence.Panels:
    vectors = math.ceil(units / LANES)
    count = math.ceil(vectors / (MAX_VECTORS // gates))
    each = math.ceil(vectors / count)
    return recurrence.Panels(linker.address(packed), depth, gates, units, count, each)


@call_for.register
def _(instruction: PackRecurrent, linker: Linker) -> KernelCall:
    weight = instruction.weight
    panels = _panels(linker, instruction.packed, *weight.shape)
    arguments = recurrence.PackArgs(
        linker.records(panels), linker.address(weight), is_transposed=panels.gates == 1
    )
    cost = weight.size * HIGH_COST
    return KernelCall(Kernel(recurrence.pack_recurrent), arguments, panels.panel_count, cost)


@call_for.register
def _(sweep: ForwardSweep, linker: Linker) -> KernelCall:
    _, time, units = sweep.hidden.shape
    sequences = Sequences(
        time,
        units,
        hidden=linker.address(sweep.hidden),
        memory=linker.address(sweep.memory),
        gates=linker.address(sweep.driven),
        keeps_gates=sweep.gates is not None,
        recurrent_bias=linker.address(sweep.recurrent_bias),
    )
    panels = _panels(linker, sweep.packed, units, sweep.driven.shape[-1] // units, units)
    kernel = Kernel(recurrence.sweep, (sweep.cell, "forward"))
    return _sweep_call(linker, kernel, sequences, panels, sweep.hidden, sweep.steps)


@call_for.register
def _(sweep: BackwardSweep, linker: Linker) -> KernelCall:
    (_, time, units), upstream = sweep.hidden.shape, sweep.upstream
    start = time - upstream.shape[1]
    row_pitch, step_pitch = (stride * FLOAT_BYTES for stride in upstream.strides[:2])
    sequences = Sequences(
        time,
        units,
        hidden=linker.address(sweep.hidden),
        memory=linker.address(sweep.memory),
        gates=linker.address(sweep.gates),
        driven_gradient=linker.address(sweep.driven_gradient),
        recalled_gradient=linker.address(sweep.recalled_gradient),
        carry=linker.address(sweep.carry),
        upstream=linker.address(upstream) - start * step_pitch,
        upstream_start=start,
        upstream_row_pitch=row_pitch,
        upstream_step_pitch=step_pitch,
    )
    panels = _panels(linker, sweep.packed, sweep.gates.shape[-1], 1, units)
    kernel = Kernel(recurrence.sweep, (sweep.cell, "backward"))
    return _sweep_call(
        linker, kernel, sequences, panels, sweep.recalled_gradient, sweep.steps[::-1]
    )


def _sweep_call(
    linker: Linker,
    kernel: Kernel,
    sequences: Sequences,
    panels: recurrence.Panels,
    left: View,
    steps: range,
) -> KernelCall:
    batch, weight_size = left.shape[0], panels.depth * panels.gates * panels.units
    cost = len(steps) * max(batch, _MIN_COSTED_ROWS) * weight_size * MULTIPLY_ADD_COST
    threads = linker.threads_for(cost)
    shares = min(threads, panels.panel_count) if len(steps) == 1 else 1
    row_threads = threads // shares
    row_blocks = min(math.ceil(batch / (row_threads * _MAX_BLOCK_ROWS)) * row_threads, batch)
    arguments = recurrence.SweepArgs(
        sequences=linker.records(sequences),
        panels=linker.records(panels),
        tile_kernel=linker.kernel(Kernel(recurrent_tile)),
        left=linker.address(left),
        batch=batch,
        row_blocks=row_blocks,
        tile_rows=tallest_tile(panels.gates * panels.panel_vectors),
        shares=shares,
        first_step=steps[0],
        step_count=len(steps),
    )
    return KernelCall(kernel, arguments, shares * row_blocks, cost)
