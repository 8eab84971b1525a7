"""Fusing and threads change no bit of any result, and the fast kernels equal plain NumPy."""

import math
import os
import platform
import subprocess
import sys
import threading
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradloom.core import Adam, ComputeGraph, DeviceError, fit
from gradloom.core.engine.devices import cpu_engine
from gradloom.core.engine.plan import plan_program
from gradloom.core.engine.plan.emitter import Tuning
from gradloom.core.engine.plan.instructions.elementwise import Chain
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.plan.instructions.pooling import PoolBackward
from gradloom.core.engine.verification.comparison import CaseBuilder
from gradloom.core.ir.primitives.storage import Assign
from gradloom.core.ir.primitives.windows import Convolution, MaxPool, Window

SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1e-42, 3e38])
UNARY = ["relu", "tanh", "sigmoid", "exp", "negate", "erf", "log"]
BINARY = ["add", "subtract", "multiply", "divide", "maximum"]


def run(b, results, fuses=True):
    engine = cpu_engine()
    engine.tuning = Tuning(fuses=fuses)
    for variable, array in b.arrays.items():
        engine.write(variable, array)
    executable = engine.load(b.finish(dict(enumerate(results))))
    executable.run()
    return list(executable.outputs().values())


def random_program(seed):
    """Values of one size, made from each other in every way that fusing has to mind."""
    random, b = np.random.default_rng(seed), CaseBuilder(large=False)
    batch, side, width = (int(random.choice(s)) for s in ([1, 3, 40], [2, 6], [1, 5, 16, 70]))
    shape = (batch, side, side, width)

    def operand(*lengths):
        value = b.random(lengths, "float32")
        array = list(b.arrays.values())[-1].reshape(-1)
        if seed % 2 and random.random() < 0.3:
            array[random.integers(array.size)] = random.choice(SPECIAL)
        return value

    def pooled(x):
        window = Window((3, 3), (1, 1), (1, 1))
        image = b.emit(Convolution(window, 1), b.move_axis(x, 3, 1), operand(width, width, 3, 3))
        return b.move_axis(b.emit_all(MaxPool(window), b.apply("relu", image))[0], 1, 3)

    values = [operand(*shape)]
    steps = [
        lambda x, y: b.apply(random.choice(UNARY), x),
        lambda x, y: b.apply(random.choice(BINARY), x, y),
        lambda x, y: b.apply(
            random.choice(BINARY), operand(*np.where(random.random(4) < 0.5, 1, shape).tolist()), x
        ),
        lambda x, y: b.where(x > 0.5, y, x * 3),
        lambda x, y: b.transpose(x, (0, 2, 1, 3)),
        lambda x, y: x - b.mean(y, [int(random.integers(4))], keepdims=True),
        lambda x, y: b.apply("relu", b.matmul(x, operand(width, width)) + operand(width)),
        lambda x, y: b.matmul(x, operand(width, width)) + y,
        lambda x, y: b.reshape(
            b.reshape(x, (width, side * side * batch)) + operand(width, 1), shape
        ),
        lambda x, y: pooled(x),
    ]
    for _ in range(random.integers(2, 25)):
        x = values[-1] if random.random() < 0.7 else values[random.integers(len(values))]
        values.append(steps[random.integers(len(steps))](x, values[random.integers(len(values))]))
    return b, b.with_gradients(values[-1], values[random.integers(len(values))])


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_an_optimised_plan_on_three_threads_equals_a_plain_one_on_one(seed):
    b, results = random_program(seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADLOOM_THREADS", "1")
        expected = run(b, results, fuses=False)
        patch.setenv("GRADLOOM_THREADS", "3")
        for found, plain in zip(run(b, results), expected, strict=True):
            np.testing.assert_array_equal(found, plain)


def test_a_waiting_formula_reads_a_variable_before_it_is_overwritten():
    b = CaseBuilder(large=False)
    variable = b.holding(np.float32([1, 2]))
    before = -b.read(variable)
    b.emit_all(Assign(variable), b.constant([5, 6], "float32"))
    product = b.matmul(b.constant([[1, 1]], "float32"), b.constant(np.eye(2), "float32"))
    b.emit_all(Assign(variable), b.constant([7, 8], "float32"))
    found = run(b, [before * 2, product + b.read(variable)])
    assert [array.tolist() for array in found] == [[-2, -4], [[8, 9]]]


def test_the_random_programs_meet_every_optimisation():
    programs = [b.finish(dict(enumerate(results))) for b, results in map(random_program, range(30))]
    plans = [plan_program(program).instructions for program in programs]
    products = [i for plan in plans for i in plan if isinstance(i, Gemm)]
    for stage in ("bias", "addend", "relu", "gate"):
        assert any(getattr(product.epilogue, stage) for product in products), stage
    assert any(isinstance(i, Chain) and len(i.outs) > 1 for plan in plans for i in plan)
    gated = [
        after.pooled.buffer in {view.buffer for view in before.written()}
        and getattr(before, "formula", "") == "relu_gradient"
        for plan in plans
        for before, after in pairwise(plan)
        if isinstance(after, PoolBackward)
    ]
    assert any(gated)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data())
def test_products_of_ragged_sizes_and_any_strides(dtype, data):
    rows, columns = (data.draw(st.integers(1, 150)) for _ in range(2))
    depth = data.draw(st.integers(1, 40) | st.sampled_from([257, 600, 2051]))
    b = CaseBuilder(large=False)

    def matrix(down, across):
        form = data.draw(st.sampled_from(["plain", "turned", "every other"]))
        shape = {"plain": (down, across), "turned": (across, down)}.get(form, (down, 2 * across))
        value = b.random((2, *shape), dtype, -9, 9)
        array = list(b.arrays.values())[-1].astype(np.float64)
        if form == "every other":
            return b.narrow(value, 2, 1, across, 2), array[:, :, 1::2]
        return (value, array) if form == "plain" else (b.swap_last_axes(value), array.mT)

    (left, plain_left), (right, plain_right) = matrix(rows, depth), matrix(depth, columns)
    (found,) = run(b, [b.matmul(left, right)])
    tolerance = {"float32": 1e-4, "float64": 1e-12, "int32": 0}[dtype] * depth**0.5
    np.testing.assert_allclose(found, plain_left @ plain_right, rtol=0, atol=tolerance)


@pytest.mark.parametrize("shape", [(70_000, 1), (3 * 4099, 16), (2, 50_000, 3), (65_537, 2)])
def test_long_sums_in_two_stages(shape):
    b = CaseBuilder(large=False)
    x = b.random(shape, "float32", 0, 1)
    (array,) = b.arrays.values()
    np.testing.assert_allclose(run(b, [b.sum(x, [-2])])[0], array.sum(-2, np.float64), rtol=2e-7)


@pytest.mark.parametrize("name", ["exp", "expm1", "tanh", "log", "log1p", "erf"])
def test_the_polynomials_are_within_four_units_in_the_last_place(name):
    random = np.random.default_rng(0)
    every_size = random.integers(0, 2**32, 100_000, np.uint32).view(np.float32)
    edges = np.float32([-1, 1, 88.72283, 88.72284, -87.4, -103.9, -104, 4, 9.1, 20, -20])
    x = np.concatenate([every_size, random.uniform(-6, 6, 100_000).astype("f"), edges, SPECIAL])
    b = CaseBuilder(large=False)
    (found,) = run(b, [b.apply(name, b.read(b.holding(x)))])
    with np.errstate(all="ignore"):
        exact = getattr(np, name, np.vectorize(math.erf))(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    is_plain = np.isfinite(rounded) & (rounded != 0)
    np.testing.assert_array_equal(found[~is_plain], rounded[~is_plain])
    errors = np.abs(found[is_plain] - exact[is_plain]) / np.spacing(np.abs(rounded[is_plain]))
    assert errors.max() <= 4


def trained_weights(epochs=2, **options):
    random, g = np.random.default_rng(0), ComputeGraph("cpu")
    hidden = g.add_node("Dense", g.add_input(("batch", 300), name="x"), units=130, name="hidden")
    scores = g.add_node("Dense", g.add_node("ReLU", hidden), units=3)
    g.add_node("CrossEntropy", scores, g.add_input(("batch",), name="y", dtype="int64"))
    data = {"x": random.normal(size=(256, 300)), "y": random.integers(0, 3, 256)}
    reports = fit(g, data, optimizer=Adam(), batch_size=64, epochs=epochs, **options).epochs
    return g["hidden.weight"].value, reports


def test_callers_on_several_threads_get_what_one_does(monkeypatch):
    monkeypatch.setenv("GRADLOOM_THREADS", "1")
    expected, found = trained_weights()[0], []
    monkeypatch.setenv("GRADLOOM_THREADS", "3")
    callers = [
        threading.Thread(target=lambda: found.append(trained_weights()[0])) for _ in range(3)
    ]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert [np.array_equal(weights, expected) for weights in found] == [True] * 3


def test_epochs_that_run_on_report_what_separate_ones_do():
    assert trained_weights(40)[1] == trained_weights(40, patience=100)[1]


def test_a_bad_thread_count_is_named(monkeypatch):
    monkeypatch.setenv("GRADLOOM_THREADS", "many")
    with pytest.raises(DeviceError, match="GRADLOOM_THREADS"):
        trained_weights()


CHECK_A_TARGET = """
from gradloom.core.engine.cpu.jit.target import VECTOR_BYTES
from tests.core.engine.test_optimisations import convolve_and_classify
print(VECTOR_BYTES, *convolve_and_classify())
"""


def convolve_and_classify():
    """Ragged sizes through the product, pooling, softmax, copy and chain kernels."""
    random, g = np.random.default_rng(0), ComputeGraph("cpu")
    node = g.add_input(("batch", 3, 7, 6), name="x")
    node = g.add_node("ReLU", g.add_node("Conv2D", node, filters=21, kernel=3, padding=1))
    node = g.add_node("Flatten", g.add_node("MaxPool2D", node, kernel=2))
    node = g.add_node("Dense", g.add_node("Tanh", g.add_node("Dense", node, units=37)), units=5)
    g.add_node("CrossEntropy", node, g.add_input(("batch",), name="y", dtype="int64"))
    data = {"x": random.normal(size=(50, 3, 7, 6)), "y": random.integers(0, 5, 50)}
    g.set_input("x", data["x"])
    g.set_input("y", data["y"])
    g.forward()
    g.backward()
    gradients = [g[f"{name}.weight"].gradient.ravel() for name in ("Conv2D_1", "Dense_1")]
    return [float(g.get_loss()), *(float(x @ np.cos(np.arange(x.size))) for x in gradients)]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86 targets")
@pytest.mark.parametrize(
    ("name", "features", "width"), [("haswell", "+avx,+avx2,+fma", "32"), ("generic", "", "16")]
)
def test_other_vector_widths_agree_with_the_host(name, features, width):
    from gradloom.core.engine.cpu.jit.target import DESCRIPTION

    if not set(filter(None, features.split(","))) <= set(DESCRIPTION[2].split(",")):
        pytest.skip(f"this processor cannot run {name} code")
    target = {**os.environ, "NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    command, root = [sys.executable, "-c", CHECK_A_TARGET], Path(__file__).parents[3]
    found, *numbers = subprocess.check_output(command, env=target, cwd=root, text=True).split()
    assert (found, [*map(float, numbers)]) == (width, pytest.approx(convolve_and_classify(), 1e-4))
