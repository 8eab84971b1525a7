"""The LSTM's and GRU's kernels, against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gradloom.core import SGD, ComputeGraph, RunError, fit
from gradloom.core.engine.devices import cpu_engine
from gradloom.core.engine.plan import plan_program
from gradloom.core.engine.plan.instructions.recurrence import BackwardSweep
from gradloom.core.engine.verification.comparison import CaseBuilder
from gradloom.core.ir.primitives.recurrence import GATE_COUNTS, Gru, Lstm

each_layer = pytest.mark.parametrize("layer", [Lstm(), Gru()], ids=["lstm", "gru"])

# What a model reads of the hidden states: with a builder, and with NumPy.
READERS = {
    "all": (lambda b, h: h, lambda h: h),
    "last": (lambda b, h: b.narrow(h, 1, h.shape[1] - 1, 1), lambda h: h[:, -1:]),
    "first": (lambda b, h: b.narrow(h, 1, 0, 1), lambda h: h[:, :1]),
    "mean": (lambda b, h: b.mean(h, [1]), lambda h: h.mean(1)),
    "turned": (lambda b, h: b.transpose(h, [2, 1, 0]), lambda h: h.T),
}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def oracle(x, weight, bias, recurrent, recurrent_bias=None):
    hidden = cell = np.zeros((len(x), len(recurrent)))
    states = []
    for driven in (x @ weight + bias).swapaxes(0, 1):
        if recurrent_bias is None:
            admit, keep, candidate, emit = np.split(driven + hidden @ recurrent, 4, 1)
            cell = sigmoid(keep) * cell + sigmoid(admit) * np.tanh(candidate)
            hidden = sigmoid(emit) * np.tanh(cell)
        else:
            seen, known = (np.split(a, 3, 1) for a in (driven, hidden @ recurrent + recurrent_bias))
            reset, update = sigmoid(seen[0] + known[0]), sigmoid(seen[1] + known[1])
            hidden = (1 - update) * np.tanh(seen[2] + reset * known[2]) + update * hidden
        states.append(hidden)
    return np.stack(states, 1)


def build(layer, batch, time, units, features=3):
    b, width, bound = CaseBuilder(large=False), GATE_COUNTS[layer.cell] * units, units**-0.5
    shapes = [[features, width], [width], [units, width]] + [[width]] * isinstance(layer, Gru)
    x = b.random([batch, time, features], "float32")
    return b, b.composite(layer, x, *(b.random(s, "float32", -bound, bound) for s in shapes))[0]


def run(b, results):
    engine = cpu_engine()
    for variable, array in b.arrays.items():
        engine.write(variable, array)
    executable = engine.load(b.finish(dict(enumerate(results))))
    executable.run()
    return list(executable.outputs().values())


@each_layer
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 6), st.integers(1, 100), st.sampled_from([*READERS]))
@example(1, 3, 261, "last")
@example(27, 2, 257, "all")
def test_states_and_gradients_on_ragged_sizes(layer, batch, time, units, reader):
    read, read_plainly = READERS[reader]
    b, hidden = build(layer, batch, time, units)
    operands = [array.astype(np.float64) for array in b.arrays.values()]
    (inferred,) = run(b, [hidden])
    np.testing.assert_allclose(inferred, oracle(*operands), atol=3e-6)
    _, *gradients = b.with_gradients(read(b, hidden))
    trained, *gradients = run(b, [hidden, *gradients])
    np.testing.assert_array_equal(trained, inferred)
    upstream, random = list(b.arrays.values())[-1], np.random.default_rng(0)
    for n, gradient in enumerate(gradients):
        # A tiny imaginary step gives the exact derivative along a direction.
        direction = random.normal(size=gradient.shape)
        moved = [*operands[:n], operands[n] + 1e-20j * direction, *operands[n + 1 :]]
        slope = np.sum(read_plainly(oracle(*moved)).imag * upstream) / 1e-20
        tolerance = 1e-5 * float(np.linalg.norm(gradient))
        assert np.sum(gradient * direction) == pytest.approx(slope, abs=tolerance)


@each_layer
@pytest.mark.parametrize("units", [50, 261])
def test_threads_change_no_bit(layer, units, monkeypatch):
    b, hidden = build(layer, 13, 9, units)
    results = b.with_gradients(hidden)
    monkeypatch.setenv("GRADLOOM_THREADS", "1")
    alone = run(b, results)
    monkeypatch.setenv("GRADLOOM_THREADS", "3")
    for shared, expected in zip(run(b, results), alone, strict=True):
        np.testing.assert_array_equal(shared, expected)


@each_layer
def test_a_nan_reaches_only_the_later_steps_of_its_row(layer):
    b, hidden = build(layer, 4, 5, 19)
    next(iter(b.arrays.values()))[2, 3, 0] = np.nan
    states, of_x, *_ = run(b, b.with_gradients(hidden))
    assert np.argwhere(np.isnan(states).any(2)).tolist() == [[2, 3], [2, 4]]
    assert np.isnan(of_x).any((1, 2)).tolist() == [False, False, True, False]


@each_layer
def test_a_gradient_fades_to_zero_without_denormals(layer):
    b, hidden = build(layer, 2, 400, 8)
    of_x = np.abs(run(b, b.with_gradients(b.narrow(hidden, 1, 399, 1)))[1])
    assert not of_x[:, 0].any()
    assert np.finfo(np.float32).tiny < of_x[of_x > 0].min() < 1e-28


@each_layer
def test_reading_the_last_step_makes_no_gradient_for_the_others(layer):
    b, hidden = build(layer, 4, 60, 8)
    plan = plan_program(b.finish(dict(enumerate(b.with_gradients(b.narrow(hidden, 1, 59, 1))))))
    (sweep,) = (i for i in plan.instructions if isinstance(i, BackwardSweep))
    assert sweep.upstream.shape == (4, 1, 8)
    assert len(plan.instructions) < 20


@pytest.mark.parametrize("cell", ["LSTM", "GRU"])
def test_the_rewind_names_the_layer(cell):
    g = ComputeGraph()
    x = g.add_node("ScalarMul", g.add_input(("batch", 3, 2), name="x"), scalar=1e38)
    g.add_node("Loss", g.add_node(cell, x, units=4, init="zeros", name="memory"), weight=1e6)
    with pytest.raises(RunError, match=f"backward pass, {cell} 'memory'"):
        fit(g, {"x": np.ones((2, 3, 2))}, optimizer=SGD(0.1), batch_size=2, epochs=1, device="cpu")
