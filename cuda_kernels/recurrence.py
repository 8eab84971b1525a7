"""Sweeps of an LSTM or a GRU through time, forward and backward.

A block takes a tile of rows through all of a sweep's steps, or in a single step one tile of units.
Its threads form a team for each row. Each team multiplies its share of the depth for all the rows,
so that a weight is loaded once a tile, and then adds up and finishes its own row.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from gradloom.cuda_kernels.runtime import (
    MAX_BLOCKS,
    THREADS,
    DeviceArray,
    Formula,
    Kernel,
    LaunchConfig,
    cuda,
    device_function,
    kernel,
)

_ROWS = 4
_UNITS = THREADS // _ROWS
_ZERO, _ONE = np.float32(0), np.float32(1)


def sweep_layout(batch: int, units: int, step_count: int) -> tuple[LaunchConfig, int]:
    """The grid, and how many blocks share a tile of rows. Blocks cannot wait for each other."""
    shares = math.ceil(units / _UNITS) if step_count == 1 else 1
    return LaunchConfig(min(math.ceil(batch / _ROWS) * shares, MAX_BLOCKS), THREADS), shares


@device_function
def _sigmoid(x: Any) -> Any:
    return _ONE / (_ONE + math.exp(-x))


def lstm_step(tensors: Any, row: int, step: int, unit: int, recalled: DeviceArray) -> None:
    hidden, memory, gates, _, keeps_gates = tensors
    units = hidden.shape[2]
    admit = _sigmoid(gates[row, step, unit] + recalled[0])
    keep = _sigmoid(gates[row, step, units + unit] + recalled[1])
    candidate = math.tanh(gates[row, step, 2 * units + unit] + recalled[2])
    emit = _sigmoid(gates[row, step, 3 * units + unit] + recalled[3])
    last_cell = memory[row, (step - 1) * keeps_gates, unit] if step else _ZERO
    cell = keep * last_cell + admit * candidate
    memory[row, step * keeps_gates, unit] = cell
    hidden[row, step, unit] = emit * math.tanh(cell)
    if keeps_gates:
        gates[row, step, unit] = admit
        gates[row, step, units + unit] = keep
        gates[row, step, 2 * units + unit] = candidate
        gates[row, step, 3 * units + unit] = emit


def gru_step(tensors: Any, row: int, step: int, unit: int, recalled: DeviceArray) -> None:
    hidden, memory, gates, bias, keeps_gates = tensors
    units = hidden.shape[2]
    reset = _sigmoid(gates[row, step, unit] + (recalled[0] + bias[unit]))
    update = _sigmoid(gates[row, step, units + unit] + (recalled[1] + bias[units + unit]))
    known = recalled[2] + bias[2 * units + unit]
    candidate = math.tanh(gates[row, step, 2 * units + unit] + reset * known)
    last_hidden = hidden[row, step - 1, unit] if step else _ZERO
    hidden[row, step, unit] = candidate + update * (last_hidden - candidate)
    if keeps_gates:
        memory[row, step, unit] = known
        gates[row, step, unit] = reset
        gates[row, step, units + unit] = update
        gates[row, step, 2 * units + unit] = candidate


@device_function
def _arriving(tensors: Any, row: int, step: int, unit: int) -> tuple[Any, Any]:
    """The hidden state's gradient from outside, and the carry."""
    hidden, _, _, _, _, carry, (upstream, row_stride, step_stride, start) = tensors
    outside = _ZERO
    if step >= start:
        outside = upstream[row * row_stride + (step - start) * step_stride + unit]
    return outside, carry[row, unit] if step < hidden.shape[1] - 1 else _ZERO


def lstm_gradient(tensors: Any, row: int, step: int, unit: int, sums: DeviceArray) -> None:
    hidden, memory, gates, out, _, carry, _ = tensors
    units = hidden.shape[2]
    admit, keep = gates[row, step, unit], gates[row, step, units + unit]
    candidate, emit = gates[row, step, 2 * units + unit], gates[row, step, 3 * units + unit]
    squashed = math.tanh(memory[row, step, unit])
    last_cell = memory[row, step - 1, unit] if step else _ZERO
    outside, carried = _arriving(tensors, row, step, unit)
    of_hidden = sums[0] + outside
    of_cell = carried + of_hidden * emit * (_ONE - squashed * squashed)
    out[row, step, unit] = of_cell * (candidate * admit * (_ONE - admit))
    out[row, step, units + unit] = of_cell * (last_cell * keep * (_ONE - keep))
    out[row, step, 2 * units + unit] = of_cell * (admit * (_ONE - candidate * candidate))
    out[row, step, 3 * units + unit] = of_hidden * (squashed * emit * (_ONE - emit))
    carry[row, unit] = of_cell * keep


def gru_gradient(tensors: Any, row: int, step: int, unit: int, sums: DeviceArray) -> None:
    hidden, memory, gates, driven, recalled, carry, _ = tensors
    units = hidden.shape[2]
    reset, update = gates[row, step, unit], gates[row, step, units + unit]
    candidate = gates[row, step, 2 * units + unit]
    last_hidden = hidden[row, step - 1, unit] if step else _ZERO
    outside, carried = _arriving(tensors, row, step, unit)
    of_hidden = sums[0] + outside + carried
    of_new = of_hidden * ((_ONE - update) * (_ONE - candidate * candidate))
    of_reset = of_new * (memory[row, step, unit] * reset * (_ONE - reset))
    of_update = of_hidden * ((last_hidden - candidate) * update * (_ONE - update))
    driven[row, step, unit] = recalled[row, step, unit] = of_reset
    driven[row, step, units + unit] = recalled[row, step, units + unit] = of_update
    driven[row, step, 2 * units + unit] = of_new
    recalled[row, step, 2 * units + unit] = of_new * reset
    carry[row, unit] = of_hidden * update


@cache
def _tile_product(gates: int) -> Formula:
    sums_shape = _ROWS, gates

    def multiply(
        partial: DeviceArray, left: DeviceArray, weight: DeviceArray, top: int, step: int, unit: int
    ) -> None:
        """Leaves this team's sums for each row and gate of one unit in shared memory."""
        sums = cuda.local.array(sums_shape, np.float32)
        batch, time, depth = left.shape
        for i in range(_ROWS):
            for gate in range(gates):
                sums[i, gate] = _ZERO
        k = np.int64(cuda.threadIdx.x // _UNITS)
        end = depth if 0 <= step < time and unit < weight.shape[2] else 0
        while k < end:
            for i in range(_ROWS):
                state = left[min(top + i, batch - 1), step, k]
                for gate in range(gates):
                    sums[i, gate] = cuda.fma(state, weight[k, gate, unit], sums[i, gate])
            k += _ROWS
        for i in range(_ROWS):
            for gate in range(gates):
                partial[i, gate, cuda.threadIdx.x] = sums[i, gate]

    return device_function(multiply)


@cache
def sweep_kernel(formula: Formula, gates: int, onward: int) -> Kernel:
    """Applies a cell's formula to the product of the last step of `left` with the weight."""
    cell, multiply = device_function(formula), _tile_product(gates)
    partial_shape = _ROWS, gates, THREADS

    def sweep(
        tensors: Any, left: DeviceArray, weight: DeviceArray, first: int, count: int, shares: int
    ) -> None:
        partial = cuda.shared.array(partial_shape, np.float32)
        totals = cuda.local.array(gates, np.float32)
        batch, units = left.shape[0], weight.shape[2]
        team, member = cuda.threadIdx.x // _UNITS, cuda.threadIdx.x % _UNITS
        for block in range(cuda.blockIdx.x, (batch + _ROWS - 1) // _ROWS * shares, cuda.gridDim.x):
            top = block // shares * _ROWS
            for done in range(count):
                step = first + onward * done
                for side in range(block % shares * _UNITS, units, shares * _UNITS):
                    multiply(partial, left, weight, top, step - onward, side + member)
                    cuda.syncthreads()
                    for gate in range(gates):
                        totals[gate] = _ZERO
                        for other in range(_ROWS):
                            totals[gate] += partial[team, gate, other * _UNITS + member]
                    if top + team < batch and side + member < units:
                        cell(tensors, top + team, step, side + member, totals)
                    cuda.syncthreads()

    return kernel(sweep, formula.__name__)
