"""Set-ups, folded scales, and the pool of memory."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from gradloom.core import ComputeGraph
from gradloom.core.engine.cpu.memory_pool import MemoryPool
from gradloom.core.engine.devices import cpu_engine
from gradloom.core.ir import folding
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.storage import Assign, Variable
from gradloom.core.ir.types import TensorType
from gradloom.core.training.inference import frozen_graph as inference

W, X = (Variable(name, TensorType((3,), "float32")) for name in "wx")
VALUES = np.float32([1, 2, 3])


def frozen(b, *outputs):
    return replace(b.finish(dict(enumerate(outputs))), frozen=frozenset([W]))


def test_a_set_up_runs_again_only_when_its_source_has_changed():
    engine, b, doubling = cpu_engine(), Builder(), Builder()
    executable = engine.load(frozen(b, b.read(W) * b.read(W) + b.read(X)))
    doubling.emit_all(Assign(W), doubling.read(W) * 2)
    double = engine.load(frozen(doubling))
    assert len(executable.plan.setup.plan.instructions) == 1
    assert double.plan.setup is None
    for change, expected in [
        (lambda: engine.write(W, VALUES), [1, 4, 9]),
        (double.run, [4, 16, 36]),
        (double.run, [16, 64, 144]),
        (lambda: engine.write(W, -VALUES), [1, 4, 9]),
    ]:
        change()
        executable.run()
        assert executable.outputs()[0].tolist() == expected
    engine.write(X, VALUES)
    assert not executable.setup.is_stale


def test_a_large_broadcast_stays_out_of_the_set_up():
    b = Builder()
    plan = cpu_engine().load(frozen(b, b.broadcast(b.read(W) * 2, (10**5, 3)))).plan
    assert [variable.type.size for variable in plan.setup.results] == [3]


def test_equal_work_is_kept_once_and_its_source_not_at_all():
    b = Builder()
    w, x = b.read(W), b.read(X)
    twin = w * 2
    program = frozen(b, w * 2 + x, w * 2 - x, twin * x, twin * twin + x, w * 3 + x)
    executable = cpu_engine().load(program, lambda _: VALUES)
    executable.writer(X)(np.ones(3, np.float32))
    executable.run()
    expected = [2 * VALUES + 1, 2 * VALUES - 1, 2 * VALUES, 4 * VALUES**2 + 1, 3 * VALUES + 1]
    np.testing.assert_array_equal(list(executable.outputs().values()), expected)
    assert len(executable.plan.setup.results) <= 4
    assert W not in executable.engine._held


LAYERS = {
    "Dense": ((5,), {"units": 6}),
    "Conv1D": ((4, 7), {"filters": 6, "stride": 2}),
    "Conv2D": ((4, 5, 6), {"filters": 6, "groups": 2, "padding": 1}),
    "ConvTranspose2D": ((4, 3, 2), {"filters": 6, "groups": 2, "stride": 2}),
}


def normed(kind, random, bias=True):
    shape, options = LAYERS[kind]
    g = ComputeGraph("cpu")
    x = g.add_input(("batch", *shape), name="x", dtype="float32")
    layer = g.add_node(kind, x, name="layer", bias=bias, **options)
    norm = g.add_node("BatchNorm", layer, name="norm", eps=0)
    g.add_node("ScalarMul", norm, scalar=-1.5, name="out")
    for part in ("norm.weight", "norm.bias", "norm.running_mean", *["layer.bias"] * bias):
        g.set_input(part, random.normal(size=6))
    g.set_input("norm.running_var", random.uniform(0.1, 2, 6))
    g.set_input("x", random.normal(size=(3, *shape)))
    return g


def by_definition(g):
    """In float64, from the layer's own result."""
    g.forward(training=False)
    y = np.moveaxis(g["layer"].value.astype(float), 1, -1)
    parts = "weight", "bias", "running_mean", "running_var"
    weight, bias, mean, variance = (g[f"norm.{part}"].value.astype(float) for part in parts)
    with np.errstate(all="ignore"):
        return np.moveaxis(-1.5 * ((y - mean) * (weight / np.sqrt(variance)) + bias), -1, 1)


@seed(0)
@settings(max_examples=12, deadline=None, database=None)
@given(st.sampled_from(list(LAYERS)), st.booleans(), st.integers(0, 99))
def test_a_folded_norm_gives_the_answers_of_its_definition(kind, bias, number):
    g, folds = normed(kind, np.random.default_rng(number), bias), []
    with pytest.MonkeyPatch.context() as patch:
        spy = lambda program: folds.append(folding.fold_scales(program)) or folds[-1]  # noqa: E731
        patch.setattr(inference, "fold_scales", spy)
        runner = g.compile("out")
        (out,), _ = runner.run({"x": g["x"].value})
    assert len(folds[0].scales) == 1
    assert runner._answerer.inference._folds
    np.testing.assert_allclose(out, by_definition(g), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("value", [0, np.inf, np.nan, 1e-30])
@pytest.mark.parametrize("part", ["weight", "running_var", "running_mean"])
def test_zero_and_non_finite_scales_behave_as_defined(part, value):
    g = normed("Dense", np.random.default_rng(0))
    g.set_input(f"norm.{part}", [value, 1, 1, 1, 1, 1])
    g.set_input("x", np.where(np.eye(3, 5) * [[1], [0], [0]], np.nan, g["x"].value))
    (out,), _ = g.compile("out").run({"x": g["x"].value})
    np.testing.assert_allclose(out, by_definition(g), rtol=1e-4, atol=1e-5)


def test_a_value_that_something_else_reads_is_left_as_it_is():
    g = normed("Dense", np.random.default_rng(0))
    (out,), (layer,) = g.compile("out", "layer").run({"x": g["x"].value})
    np.testing.assert_allclose(out, by_definition(g), rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(layer, g["layer"].value, rtol=1e-5, atol=1e-6)


def test_the_pool_reuses_a_block_only_when_no_view_of_it_is_left():
    size = 1 << 16
    pool = MemoryPool(3 * size)
    view = np.ndarray((4,), np.float32, pool.take(size, size, zeroed=True)[64:])[1:]
    view[:], address = 1, view.ctypes.data - 68
    assert pool.spare_bytes == 0
    del view
    again = pool.take(size, size, zeroed=True)
    assert again.ctypes.data == address
    assert not again.any()
    blocks = [pool.take(size, size, zeroed=False) for _ in range(5)]
    del blocks
    assert pool.spare_bytes == 3 * size
