"""The optimizer step's kernels, and the gradients of lookups."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradloom.core import SGD, Adam, AdamW, ComputeGraph, RunError, fit
from gradloom.core.engine.cpu.engine import CpuEngine
from gradloom.core.engine.devices import cpu_engine
from gradloom.core.engine.plan.faults import KernelFaultError
from gradloom.core.engine.plan.instructions.indexing import Take
from gradloom.core.engine.plan.instructions.optimizers import UpdateRows
from gradloom.core.engine.verification.comparison import CaseBuilder
from gradloom.core.ir.primitives.indexing import ScatterAdd
from gradloom.core.ir.primitives.storage import OptimizerStep

seeded = settings(max_examples=20, deadline=None, derandomize=True)


def run(b, results=(), repeats=1):
    """The outputs, the variables afterwards, and the plan."""
    engine = cpu_engine()
    for variable, array in b.arrays.items():
        engine.write(variable, array)
    executable = engine.load(b.finish(dict(enumerate(results))))
    executable.run(repeats)
    variables = {variable: engine.read(variable) for variable in b.arrays}
    return list(executable.outputs().values()), variables, executable.plan


def step(b, optimizer, gradient, *state):
    weight, *moments = state = [b.holding(np.float32(array)) for array in state]
    row = b.constant(optimizer.coefficients(np.array([3]))[0], "float32")
    b.emit_all(OptimizerStep(optimizer.rule, weight, tuple(moments)), gradient, row)
    return state


@seeded
@given(st.lists(st.integers(1, 40) | st.integers(1, 30_000), min_size=1, max_size=9))
def test_adam_on_weights_of_ragged_sizes_with_three_threads(sizes):
    b, expected = CaseBuilder(large=False), {}
    for size in sizes:
        g, w, m, v = (b.draw([size], "float32", low).astype(float) for low in (-2, -2, -2, 0))
        state = step(b, Adam(0.1), b.constant(g, "float32"), w, m, v)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        w = w - 0.1 * m / (1 - 0.9**3) / (np.sqrt(v / (1 - 0.999**3)) + 1e-8)
        expected.update(zip(state, (w, m, v), strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADLOOM_THREADS", "3")
        _, found, _ = run(b)
    for variable, array in expected.items():
        np.testing.assert_allclose(found[variable], array, rtol=2e-6, atol=1e-6)


def test_more_weights_than_one_call_takes():
    b = CaseBuilder(large=False)
    for n in range(300):
        step(b, SGD(0.5), b.constant([2], "float32"), [n])
    assert [array[0] for array in run(b)[1].values()] == list(range(-1, 299))


def test_only_a_real_element_can_spoil_a_weight_and_denormals_come_back_afterwards():
    b, ones = CaseBuilder(large=False), np.ones(19)
    step(b, Adam(eps=0), b.constant(ones, "float32"), ones, ones, ones)
    run(b)
    assert np.float32(1e-38) / np.float32(100) > 0
    step(b, Adam(), b.constant([*ones[1:], np.inf], "float32"), ones, ones, ones)
    with pytest.raises(KernelFaultError, match="NaN or infinite"):
        run(b)


@seeded
@given(st.integers(1, 3), st.sampled_from([1, 9, 256, 70_000]), st.integers(1, 300), st.data())
def test_lookups_and_their_gradients_which_add_in_order(outer, length, count, data):
    b, width = CaseBuilder(large=False), data.draw(st.integers(1, 70 if length < 1000 else 2))
    source = b.random([outer, length, width], "float32")
    picked = b.gather(source, b.random([count], "int64", 0, length), axis=1)
    (found, gradient), _, _ = run(b, b.with_gradients(picked))
    table, indices, upstream = b.arrays.values()
    np.testing.assert_array_equal(found, table[:, indices])
    np.add.at(expected := np.zeros_like(table), (slice(None), indices), upstream)
    np.testing.assert_array_equal(gradient, expected)


@seeded
@given(st.integers(1, 9), st.integers(1, 70), st.integers(1, 70), st.sampled_from(["sum", "mean"]))
def test_a_lookup_is_pooled_in_one_pass_whoever_else_reads_it(bags, tokens, width, pooling):
    b = CaseBuilder(large=False)
    picked = b.gather(b.random([50, width], "float32"), b.random([2, bags, tokens], "int32", 0, 50))
    pooled, (table, indices) = getattr(b, pooling)(picked, [2]), b.arrays.values()
    (found,), _, plan = run(b, [pooled])
    assert not any(isinstance(i, Take) for i in plan.instructions)
    np.testing.assert_allclose(found, getattr(np, pooling)(table[indices], 2, float), atol=3e-5)
    np.testing.assert_array_equal(run(b, [pooled, picked])[0][0], found)


def test_a_pooled_lookup_reports_a_bad_index_under_its_own_name():
    g = ComputeGraph(device="cpu")
    words = g.add_node("Embedding", g.add_input(np.array([[1, 2**40]])), count=5, name="words")
    g.add_output(g.add_node("Mean", words, axes=[1]))
    with pytest.raises(RunError, match=f"'words' got the index {2**40}"):
        g.forward()


@pytest.mark.parametrize("optimizer", [SGD(0.1), SGD(0.1, 0.1), Adam(0.1), AdamW(0.1)], ids=repr)
@seeded
@given(st.integers(1, 60), st.integers(1, 900), st.integers(1, 50))
def test_an_update_by_rows_equals_the_whole_one(optimizer, tokens, more, width):
    b, shape = CaseBuilder(large=False), (tokens + more, width)
    indices = b.constant(b.draw([tokens], "float64", 0, 1) ** 3 * shape[0] // 1, "int64")
    gradient = b.emit(ScatterAdd(0, shape), b.random([tokens, width], "float32"), indices)
    start = [b.draw(shape, "float32")]
    start += [b.draw(shape, "float32", 0) * b.draw([shape[0], 1], "bool")] * optimizer.moment_count
    by_rows = step(b, optimizer, gradient * 0.3, *start)
    whole = step(b, optimizer, gradient * 0.3 + b.zeros_like(gradient), *start)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADLOOM_THREADS", "3")
        _, found, plan = run(b, repeats=2)
    assert sum(isinstance(i, UpdateRows) for i in plan.instructions) == 1
    for first, second in zip(by_rows, whole, strict=True):
        np.testing.assert_array_equal(found[first], found[second])


def test_training_with_clipping_never_makes_a_large_tables_whole_gradient(monkeypatch):
    g, sizes, link = ComputeGraph(), [], CpuEngine.link

    def measured(engine, plan, placement):
        sizes.append(plan.arena_size)
        return link(engine, plan, placement)

    monkeypatch.setattr(CpuEngine, "link", measured)
    x, y = (g.add_input(("batch",), name=name, dtype="int64") for name in "xy")
    g.add_node("CrossEntropy", g.add_node("Embedding", x, count=50_000, size=4), y)
    data = {"x": np.arange(32) * 1000, "y": np.arange(32) % 4}
    losses = fit(
        g, data, optimizer=Adam(0.1), batch_size=32, epochs=20, clip_norm=0.1, device="cpu"
    ).losses
    assert losses[-1] < losses[0] / 2
    assert max(sizes) < 50_000 * 4 * 4
