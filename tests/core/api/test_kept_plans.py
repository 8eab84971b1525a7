"""`predict` keeps its plans, and must never answer from stale ones."""

import copy
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from gradloom.core import SGD, ComputeGraph, DataError, GradloomError, RunError, fit, predict
from gradloom.core.engine.base import Engine
from gradloom.core.training.inference import frozen_graph as inference

X = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)


def model():
    g = ComputeGraph("cpu")
    x = g.add_input(("batch", 3), name="x", dtype="float32")
    normed = g.add_node("BatchNorm", g.add_node("Dense", x, units=3, name="dense"), name="norm")
    scaled = g.add_node("ScalarMul", g.add_node("ReLU", normed), scalar=2, name="scaled")
    out = g.add_node("Add", scaled, g.add_input((3,), name="offset", dtype="float32"), name="out")
    g.add_node("MeanSquaredError", out, x)
    g.set_input("offset", np.zeros(3))
    g.set_input("x", X)
    return g


@pytest.fixture
def loaded(monkeypatch):
    """Weak references to the executables that have been loaded."""
    references, load = [], Engine.load

    def noting(*arguments):
        references.append(weakref.ref(executable := load(*arguments)))
        return executable

    monkeypatch.setattr(Engine, "load", noting)
    return references


def outcome(graph, feeds):
    try:
        return predict(graph, feeds).tobytes()
    except GradloomError as error:
        return str(error)


class Edits(RuleBasedStateMachine):
    """After each change, the graph must answer as a copy does, which has no plans."""

    def __init__(self):
        super().__init__()
        self.g, self.held = model(), np.ones(3, np.float32)
        self.check()

    def check(self, rows=2):
        assert outcome(self.g, {"x": X[:rows]}) == outcome(self.g.copy(), {"x": X[:rows]})

    @rule(rows=st.integers(0, 4))
    def other_rows(self, rows):
        self.check(rows)

    @rule(name=st.sampled_from(["offset", "dense.bias", "norm.running_mean"]))
    def set_and_then_scribble(self, name):
        self.g.set_input(name, self.held)
        self.check()
        self.held += 1
        self.g[name].value[:] = 7
        predict(self.g.copy(), {"x": X[:2]})[:] = 7
        self.check()

    @rule(name=st.sampled_from(["dense", "norm.weight", "offset"]), value=st.integers(0, 2))
    def fill(self, name, value):
        self.g.fill(name, value)
        self.check()

    @rule(scalar=st.integers(1, 3))
    def change_a_setting(self, scalar):
        self.g._document.set_settings(self.g["scaled"].id, {"scalar": scalar})
        self.check()

    @rule(source=st.sampled_from(["scaled", "dense"]))
    def rewire(self, source):
        self.g.disconnect("out", 0)
        self.check()
        self.g.connect(source, "out", 0)
        self.check()

    @rule()
    def step_by_hand(self):
        self.g.forward()  # which moves the running statistics
        self.check()
        self.g.backward()
        self.g.update(SGD(0.01))
        self.check()

    @rule()
    def train(self):
        fit(self.g, {"x": X}, optimizer=SGD(0.01), batch_size=8, epochs=1)
        self.check()

    @rule(number=st.integers(0, 3))
    def reseed(self, number):
        self.g._document.reset_training()
        self.check()
        self.g._document.seed = number
        self.check()

    @rule()
    def fail_in_the_middle_of_an_edit(self):
        with pytest.raises(KeyError), self.g._document.journal.transaction():  # noqa: PT012
            self.g.fill("offset", 9)
            self.check()
            raise KeyError
        self.check()

    @rule(duplicate=st.sampled_from([copy.copy, lambda g: pickle.loads(pickle.dumps(g))]))
    def go_on_with_a_copy(self, duplicate):
        self.g = duplicate(self.g)
        self.check()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_change_leaves_a_stale_answer():
    limits = settings(max_examples=8, stateful_step_count=10, deadline=None, database=None)
    run_state_machine_as_test(seed(0)(Edits), settings=limits)


def test_a_few_shapes_keep_their_plans_and_share_their_weights(loaded):
    g = model()
    for rows in (7, 8, 7, 8):
        predict(g, {"x": X[:rows]})
        predict(g, {"x": X[:rows].tolist()})
    first, second = (reference() for reference in loaded)
    assert first.plan.setup.results == second.plan.setup.results
    for variable in first.plan.setup.results:
        assert first.placement.variable(variable) is second.placement.variable(variable)
    for rows in range(9, 30):
        predict(g, {"x": np.ones((rows, 3))})
    assert sum(reference() is not None for reference in loaded[2:]) == inference._MAX_PLANS


def test_plans_are_freed_by_an_edit_with_their_graph_or_if_large(loaded, monkeypatch):
    g = model()
    predict(g, {"x": X})
    g.fill("offset", 1)
    predict(model(), {"x": X})
    monkeypatch.setattr(inference, "_MAX_PLAN_BYTES", 10)
    predict(g, {"x": X})
    assert [reference() for reference in loaded] == [None] * 3


def test_every_call_is_checked_and_gets_arrays_of_its_own():
    g, wide = model(), X.astype(np.float64)
    first, second = predict(g, {"x": wide}), predict(g, {"x": wide[::-1]})
    np.testing.assert_allclose(first, second[::-1], rtol=1e-6)
    with pytest.raises(DataError, match="must fit float32"):
        predict(g, {"x": wide * 1e300})
    with pytest.raises(DataError, match="masked"):
        predict(g, {"x": np.ma.masked_less(wide, 0)})


def test_a_fault_is_reported_by_each_run_that_meets_it():
    g = ComputeGraph("cpu")
    words = g.add_input(("batch",), name="x", dtype="int64")
    g.add_node("Output", g.add_node("Embedding", words, count=3, size=2))
    for _ in range(2):
        with pytest.raises(RunError, match="index 3"):
            predict(g, {"x": np.array([3])})
        assert predict(g, {"x": np.array([2])}).shape == (1, 2)


def test_threads_get_their_own_answers():
    g, feeds = model(), [{"x": np.roll(X, n, 0)[: 1 + n % 3]} for n in range(90)]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda feed: predict(g, feed), feeds))
    for feed, answer in zip(feeds, answers, strict=True):
        np.testing.assert_array_equal(answer, predict(g, feed))


SLICED = [("Softmax", {}), ("LayerNorm", {}), ("GRU", {"units": 2}), ("Mean", {"axes": [1]})]
WHOLE = [
    ("Softmax", {"axis": 0}),
    ("Mean", {"axes": [0], "keepdims": True}),
    ("Reshape", {"shape": (3, -1)}),
    ("Reshape", {"shape": (-1, 3)}),
    ("SliceRange", {"axis": 0, "start": 1}),
    ("SliceRange", {"axis": 0, "step": -1}),
]


@pytest.mark.parametrize(("kind", "options"), SLICED + WHOLE)
def test_a_large_batch_runs_in_slices_only_if_its_rows_are_independent(
    kind, options, loaded, monkeypatch
):
    monkeypatch.setattr(inference, "_SLICE_BYTES", 1)
    g, x = ComputeGraph("cpu"), np.random.default_rng(0).normal(size=(150, 2, 3)).astype("f")
    g.add_node("Output", g.add_node(kind, g.add_input(("batch", 2, 3), name="x"), **options))
    answer = predict(g, {"x": x})
    shapes = {variable.type.shape for variable in loaded[0]().plan.variables}
    assert ((32, 2, 3) in shapes) == ((kind, options) in SLICED)
    g.set_input("x", x)
    g.forward(training=False)
    np.testing.assert_allclose(answer, g.get_output(), rtol=1e-4, atol=1e-6)


def test_rows_that_know_their_place_are_not_sliced(monkeypatch):
    monkeypatch.setattr(inference, "_SLICE_BYTES", 1)
    g = ComputeGraph("cpu")
    places = g.add_node("Iota", shape=("batch",), axis=0)
    g.add_node("Output", g.add_node("Add", g.add_input(("batch",), name="x"), places))
    np.testing.assert_array_equal(predict(g, {"x": np.zeros(200, "f")}), np.arange(200))
