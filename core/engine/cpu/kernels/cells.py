"""One step of an LSTM or a GRU, and of its gradient, for one row and one vector of units."""

from typing import Any, NamedTuple

import numpy as np

from gradloom.core.engine.cpu.jit.exponentials import sigmoid, tanh
from gradloom.core.engine.cpu.jit.intrinsics import NULL, Address, inline, prefetch
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES
from gradloom.core.engine.cpu.jit.vectors import (
    FLOAT_BYTES,
    absolute,
    load,
    load_all,
    splat,
    store,
    where,
)

_ZERO = np.float32(0)
# A gradient that has faded below this is dropped, so that its products are not slow denormals.
_NEGLIGIBLE = np.float32(2.0**-100)


class Sequences(NamedTuple):
    """A layer's tensors, as the instructions describe them."""

    time: int
    units: int
    hidden: Address
    memory: Address
    gates: Address
    keeps_gates: int = 1
    recurrent_bias: Address = NULL
    driven_gradient: Address = NULL
    """That of the gates' terms from the input. The next is that of their recurrent terms."""
    recalled_gradient: Address = NULL
    carry: Address = NULL
    upstream: Address = NULL
    """Where its step 0 would lie."""
    upstream_start: int = 0
    upstream_row_pitch: int = 0
    upstream_step_pitch: int = 0


class Place(NamedTuple):
    row: int
    step: int
    unit: int


@inline
def _offset(s: Sequences, at: Place, gate_count: int) -> int:
    return ((at.row * s.time + at.step) * gate_count * s.units + at.unit) * FLOAT_BYTES


@inline
def _read(address: Address, count: int) -> Any:
    return load(address, count, splat(_ZERO))


@inline
def _previous_state(s: Sequences, at: Place, address: Address) -> Any:
    """A state that lies at `address` after the last step, and starts as zeros."""
    return _read(address, s.units - at.unit) if at.step else splat(_ZERO)


@inline
def _recalled(sums: Address, gate: int) -> Any:
    """A gate's part of the last hidden state times the recurrent weight."""
    return load_all(sums + gate * VECTOR_BYTES, np.float32)


@inline
def _prefetch_gates(address: Address, pitch: int, gate_count: int) -> None:
    for gate in range(gate_count):
        prefetch(address + gate * pitch)


@inline
def _store_gradient(address: Address, count: int, gradient: Any) -> None:
    store(address, count, where(absolute(gradient) < _NEGLIGIBLE, _ZERO, gradient))


@inline
def _carry(s: Sequences, at: Place) -> Address:
    return s.carry + (at.row * s.units + at.unit) * FLOAT_BYTES


@inline
def _upstream_gradients(s: Sequences, at: Place, sums: Address) -> tuple[Any, Any]:
    """The hidden state's gradient, from outside and through the weight; and the carry."""
    gradient, count = _recalled(sums, 0), s.units - at.unit
    if at.step >= s.upstream_start:
        line = s.upstream + at.row * s.upstream_row_pitch + at.step * s.upstream_step_pitch
        gradient += _read(line + at.unit * FLOAT_BYTES, count)
    return gradient, _read(_carry(s, at), count) if at.step < s.time - 1 else splat(_ZERO)


@inline
def lstm_step(s: Sequences, at: Place, sums: Address) -> None:
    count, pitch = s.units - at.unit, s.units * FLOAT_BYTES
    gates, state = s.gates + _offset(s, at, 4), _offset(s, at, 1)
    memory = s.memory + (state if s.keeps_gates else at.row * pitch + at.unit * FLOAT_BYTES)
    _prefetch_gates(gates + 4 * pitch, pitch, 4)
    prefetch(s.hidden + state + pitch)
    prefetch(memory + pitch)
    input_gate = sigmoid(_read(gates, count) + _recalled(sums, 0))
    forget_gate = sigmoid(_read(gates + pitch, count) + _recalled(sums, 1))
    candidate = tanh(_read(gates + 2 * pitch, count) + _recalled(sums, 2))
    output_gate = sigmoid(_read(gates + 3 * pitch, count) + _recalled(sums, 3))
    last_cell = _previous_state(s, at, memory - pitch * s.keeps_gates)
    cell = forget_gate * last_cell + input_gate * candidate
    store(memory, count, cell)
    store(s.hidden + state, count, output_gate * tanh(cell))
    if s.keeps_gates:
        store(gates, count, input_gate)
        store(gates + pitch, count, forget_gate)
        store(gates + 2 * pitch, count, candidate)
        store(gates + 3 * pitch, count, output_gate)


@inline
def lstm_gradient(s: Sequences, at: Place, sums: Address) -> None:
    count, pitch = s.units - at.unit, s.units * FLOAT_BYTES
    gates, out = s.gates + _offset(s, at, 4), s.driven_gradient + _offset(s, at, 4)
    memory = s.memory + _offset(s, at, 1)
    _prefetch_gates(gates - 4 * pitch, pitch, 4)
    _prefetch_gates(out - 4 * pitch, pitch, 4)
    prefetch(memory - 2 * pitch)
    input_gate, forget_gate = _read(gates, count), _read(gates + pitch, count)
    candidate, output_gate = _read(gates + 2 * pitch, count), _read(gates + 3 * pitch, count)
    tanh_cell, last_cell = tanh(_read(memory, count)), _previous_state(s, at, memory - pitch)
    of_hidden, carry = _upstream_gradients(s, at, sums)
    of_cell = carry + of_hidden * output_gate * (1 - tanh_cell * tanh_cell)
    of_input = of_cell * (candidate * input_gate * (1 - input_gate))
    of_forget = of_cell * (last_cell * forget_gate * (1 - forget_gate))
    of_candidate = of_cell * (input_gate * (1 - candidate * candidate))
    of_output = of_hidden * (tanh_cell * output_gate * (1 - output_gate))
    _store_gradient(out, count, of_input)
    _store_gradient(out + pitch, count, of_forget)
    _store_gradient(out + 2 * pitch, count, of_candidate)
    _store_gradient(out + 3 * pitch, count, of_output)
    _store_gradient(_carry(s, at), count, of_cell * forget_gate)


@inline
def gru_step(s: Sequences, at: Place, sums: Address) -> None:
    count, pitch = s.units - at.unit, s.units * FLOAT_BYTES
    gates, state = s.gates + _offset(s, at, 3), _offset(s, at, 1)
    bias = s.recurrent_bias + at.unit * FLOAT_BYTES
    _prefetch_gates(gates + 3 * pitch, pitch, 3)
    prefetch(s.hidden + state + pitch)
    reset = sigmoid(_read(gates, count) + (_recalled(sums, 0) + _read(bias, count)))
    update = sigmoid(
        _read(gates + pitch, count) + (_recalled(sums, 1) + _read(bias + pitch, count))
    )
    recalled = _recalled(sums, 2) + _read(bias + 2 * pitch, count)
    candidate = tanh(_read(gates + 2 * pitch, count) + reset * recalled)
    last_hidden = _previous_state(s, at, s.hidden + state - pitch)
    store(s.hidden + state, count, candidate + update * (last_hidden - candidate))
    if s.keeps_gates:
        prefetch(s.memory + state + pitch)
        store(s.memory + state, count, recalled)
        store(gates, count, reset)
        store(gates + pitch, count, update)
        store(gates + 2 * pitch, count, candidate)


@inline
def gru_gradient(s: Sequences, at: Place, sums: Address) -> None:
    count, pitch = s.units - at.unit, s.units * FLOAT_BYTES
    wide, state = _offset(s, at, 3), _offset(s, at, 1)
    gates, driven, recalled = s.gates + wide, s.driven_gradient + wide, s.recalled_gradient + wide
    for sequence in gates, driven, recalled:
        _prefetch_gates(sequence - 3 * pitch, pitch, 3)
    prefetch(s.memory + state - pitch)
    prefetch(s.hidden + state - 2 * pitch)
    reset, update = _read(gates, count), _read(gates + pitch, count)
    candidate = _read(gates + 2 * pitch, count)
    last_hidden = _previous_state(s, at, s.hidden + state - pitch)
    of_hidden, carry = _upstream_gradients(s, at, sums)
    of_hidden += carry
    of_new = of_hidden * ((1 - update) * (1 - candidate * candidate))
    of_reset = of_new * (_read(s.memory + state, count) * reset * (1 - reset))
    of_update = of_hidden * ((last_hidden - candidate) * update * (1 - update))
    for out in driven, recalled:
        _store_gradient(out, count, of_reset)
        _store_gradient(out + pitch, count, of_update)
    _store_gradient(driven + 2 * pitch, count, of_new)
    _store_gradient(recalled + 2 * pitch, count, of_new * reset)
    _store_gradient(_carry(s, at), count, of_hidden * update)
