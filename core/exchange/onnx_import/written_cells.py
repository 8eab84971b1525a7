"""A recurrent operator that no layer matches, written out as a While of ordinary nodes."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, repeat
from typing import TypeAlias

from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.loops import scan
from gradloom.core.exchange.onnx_import.operation import Operation
from gradloom.core.exchange.onnx_import.values import Operand, UnsupportedError, fixed

BIAS, LENGTHS, STATES, PEEPHOLES = 3, 4, (5, 6), 7
USUAL_ACTIVATIONS = {
    "LSTM": [b"Sigmoid", b"Tanh", b"Tanh"],
    "GRU": [b"Sigmoid", b"Tanh"],
    "RNN": [b"Tanh"],
}

_Activation: TypeAlias = Callable[[Operand], Operand]
_FUNCTIONS = {b"Sigmoid": "Sigmoid", b"Tanh": "Tanh", b"Relu": "ReLU"}


def flipped(d: DraftBuilder, x: Operand) -> Operand:
    return d.cut(x, 1, -1, None, -1)


def written_out(
    d: DraftBuilder,
    o: Operation,
    x: Operand,
    direction: int,
    is_reversed: bool,
    start: list[Operand],
) -> tuple[Operand, Sequence[Operand]]:
    """One direction over (batch, time, features): each step's hidden state, and the last ones."""
    if o.get("input_forget", 0):
        raise UnsupportedError("it couples its input and forget gates (input_forget = 1)")

    def own(index: int) -> Operand:
        return d.add("Slice", o[index], index=direction)

    width, recurrent = fixed(o[1].shape[1]), d.transpose(own(2), [1, 0])
    biases = own(BIAS) if o.has(BIAS) else d.full([2 * width], 0, x.dtype)
    driven = d.add("MatMul", x, d.transpose(own(1), [1, 0]))
    sequences: list[Operand] = [d.add("Add", driven, d.cut(biases, 0, 0, width))]
    if o.has(LENGTHS):
        steps = d.add("Iota", shape=d.written([1, x.shape[1], 1]), axis=1, dtype=o[LENGTHS].dtype)
        sequences.append(d.add("Less", steps, d.reshape(o[LENGTHS], (x.shape[0], 1, 1))))
    weights = [recurrent, d.cut(biases, 0, width, None)]
    weights += [own(PEEPHOLES)] if o.has(PEEPHOLES) else []
    cell = partial(_CELLS[o.node.op_type], d, o, _activations(d, o, direction))

    def step(
        state: Sequence[Operand], rows: Sequence[Operand], shared: Sequence[Operand]
    ) -> list[Operand]:
        following = cell(rows[0], state, shared)
        if len(rows) == 1:
            return [*following, following[0]]
        # Beyond a sequence's own end, its state stays and its output is 0.
        kept = [d.add("Where", rows[1], *pair) for pair in zip(following, state, strict=True)]
        return [*kept, d.add("Where", rows[1], following[0], 0)]

    by_time = [d.transpose(flipped(d, s) if is_reversed else s, [1, 0, 2]) for s in sequences]
    *lasts, stacked = scan(d, step, start, by_time, weights)
    every = d.transpose(stacked, [1, 0, 2])
    return flipped(d, every) if is_reversed else every, lasts


def _activations(d: DraftBuilder, o: Operation, direction: int) -> list[_Activation]:
    usual = USUAL_ACTIVATIONS[o.node.op_type]
    alphas = chain(o.get("activation_alpha", []), repeat(0.2))
    betas = chain(o.get("activation_beta", []), repeat(0.5))
    functions: list[_Activation] = []
    for name in o.get("activations", usual * 2):
        if name == b"HardSigmoid":
            functions.append(partial(d.add, "HardSigmoid", alpha=next(alphas), beta=next(betas)))
        elif name in _FUNCTIONS:
            functions.append(partial(d.add, _FUNCTIONS[name]))
        else:
            raise UnsupportedError(f"its activation {name.decode()!r:.80} is not supported")
    return functions[direction * len(usual) :][: len(usual)]


def _parts(d: DraftBuilder, x: Operand, count: int) -> list[Operand]:
    size = fixed(x.shape[-1]) // count
    return [d.cut(x, -1, part * size, (part + 1) * size) for part in range(count)]


def _gate(d: DraftBuilder, o: Operation, function: _Activation, *terms: Operand) -> Operand:
    total = terms[0] if len(terms) == 1 else d.add("Add", *terms)
    limit = o.get("clip")
    return function(total if limit is None else d.add("Clip", total, min=-limit, max=limit))


def _recalled(d: DraftBuilder, hidden: Operand, weight: Operand, bias: Operand) -> Operand:
    return d.add("Add", d.add("MatMul", hidden, weight), bias)


def _rnn(
    d: DraftBuilder,
    o: Operation,
    functions: Sequence[_Activation],
    driven: Operand,
    state: Sequence[Operand],
    weights: Sequence[Operand],
) -> list[Operand]:
    return [_gate(d, o, functions[0], driven, _recalled(d, state[0], *weights))]


def _gru(
    d: DraftBuilder,
    o: Operation,
    functions: Sequence[_Activation],
    driven: Operand,
    state: Sequence[Operand],
    weights: Sequence[Operand],
) -> list[Operand]:
    (hidden,), (of_gates, of_new), seen = state, functions, _parts(d, driven, 3)
    known = _parts(d, _recalled(d, hidden, *weights), 3)
    update, reset = (_gate(d, o, of_gates, seen[n], known[n]) for n in range(2))
    if o.get("linear_before_reset", 0):
        recalled: Operand = d.add("Mul", reset, known[2])
    else:
        recalled = _recalled(d, d.add("Mul", reset, hidden), *(_parts(d, w, 3)[2] for w in weights))
    new = _gate(d, o, of_new, seen[2], recalled)
    return [d.add("Add", new, d.add("Mul", update, d.add("Sub", hidden, new)))]


def _lstm(
    d: DraftBuilder,
    o: Operation,
    functions: Sequence[_Activation],
    driven: Operand,
    state: Sequence[Operand],
    weights: Sequence[Operand],
) -> list[Operand]:
    (hidden, cell), (of_gates, of_new, of_cell) = state, functions
    sums = _parts(d, d.add("Add", driven, _recalled(d, hidden, *weights[:2])), 4)

    def gate(place: int, cell: Operand) -> Operand:
        peeps = [d.add("Mul", _parts(d, p, 3)[place], cell) for p in weights[2:]]
        return _gate(d, o, of_gates, sums[place], *peeps)

    admitted = d.add("Mul", gate(0, cell), _gate(d, o, of_new, sums[3]))
    cell = d.add("Add", d.add("Mul", gate(2, cell), cell), admitted)
    return [d.add("Mul", gate(1, cell), of_cell(cell)), cell]


_CELLS = {"RNN": _rnn, "GRU": _gru, "LSTM": _lstm}
