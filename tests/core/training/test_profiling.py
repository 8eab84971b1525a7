"""The profiler, against a clock that only the engine's instructions move."""

from dataclasses import replace

import numpy as np
import pytest

from gradloom.core import SGD, Adam, ComputeGraph, GradloomError
from gradloom.core.data import load_dataset
from gradloom.core.engine.cpu.engine import CpuEngine
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.plan.instructions.optimizers import Update
from gradloom.core.formats.examples import open_document
from gradloom.core.lowering.input_binding import named_arrays
from gradloom.core.training.inspection.profiling import profile_step

BATCH = 8
MICROSECOND = 1e-6


@pytest.fixture
def clock(monkeypatch):
    """A launch takes 50 µs, and each instruction in it what its kind's price says."""

    class Clock:
        now = 0.0
        prices = None

        def __call__(self):
            return self.now

    def link(engine, plan, placement):
        launch = real_link(engine, plan, placement)
        price = sum(clock.prices.get(type(member), 0) for member in plan.instructions)

        def priced(repeats):
            launch(repeats)
            clock.now += (50 + repeats * price) * MICROSECOND

        return priced

    clock, real_link = Clock(), CpuEngine.link
    monkeypatch.setattr(CpuEngine, "link", link)
    return clock


def by_name(profile):
    return {node.name: profile.cost_at(node.path) for node in profile.nodes}


def network(optimizer, label=1, **first):
    g = ComputeGraph()
    x = g.add_node("Dense", g.add_input(("batch", 40), name="x"), units=64, name="first", **first)
    x = g.add_node("Dense", g.add_node("ReLU", x, name="relu"), units=3, name="second")
    g.add_node("CrossEntropy", x, g.add_input(("batch",), dtype="int64", name="y"))
    document = g._document
    settings = {"optimizer": optimizer, "batch_size": BATCH, "validation": 0.0, "device": "cpu"}
    document.training = replace(document.training, **settings)
    data = {"x": np.random.default_rng(0).normal(size=(20, 40)), "y": np.arange(20) % 2 * label}
    return document, named_arrays(document.graph, data)


def test_time_goes_to_the_layer_and_phase_that_spent_it(clock):
    clock.prices = {Gemm: 100, Update: 7}
    profile = profile_step(*network(Adam(), bias=False), clock)
    costs = by_name(profile)
    first, second = costs["first"], costs["second"]
    # The data needs no gradient, so only the second layer has two backward products.
    assert (first.forward, first.backward) == pytest.approx((100e-6, 100e-6), rel=0.05)
    assert second.forward == pytest.approx(100e-6)
    assert second.backward + costs["relu"].backward == pytest.approx(200e-6)
    assert second.backward > 100e-6
    assert (first.update, second.update) == pytest.approx((7e-6, 14e-6))
    assert 0 < costs["relu"].forward < 5e-6  # it runs in the product's epilogue
    assert profile.cost_at(()).seconds == pytest.approx(521e-6)
    assert (profile.device, profile.batch_size) == ("cpu", BATCH)


@pytest.mark.parametrize(
    ("optimizer", "trainable", "copies"),
    [(Adam(), True, 3), (SGD(0.1), True, 1), (Adam(), False, 1)],
)
def test_memory_counts_weights_moments_and_results(clock, optimizer, trainable, copies):
    clock.prices = {}
    profile = profile_step(*network(optimizer, trainable=trainable), clock)
    costs = by_name(profile)
    assert costs["first"].state_bytes == copies * 4 * (40 * 64 + 64)
    assert costs["x"].working_bytes >= 4 * BATCH * 40
    assert costs["relu"].working_bytes >= 4 * BATCH * 64
    assert (costs["first"].working_bytes >= 4 * 40 * 64) == trainable  # the weight's gradient
    assert costs["x"].state_bytes == costs["relu"].state_bytes == 0


def test_a_loop_is_shared_among_its_nodes_and_everything_adds_up(clock):
    clock.prices = {Repeat: 1000, Update: 10}
    document = open_document("example:newton")
    document.training = replace(document.training, device="cpu")
    profile = profile_step(document, load_dataset(document), clock)
    costs = by_name(profile)
    assert (costs["newton"].forward, costs["newton"].backward) == pytest.approx((1e-3, 1e-3))
    assert 0 < costs["newton/correction"].backward < costs["newton"].backward
    top = [profile.cost_at(node.path) for node in profile.nodes if len(node.path) == 1]
    total = profile.cost_at(())
    assert sum(cost.seconds for cost in top) == pytest.approx(total.seconds)
    assert sum(cost.memory_bytes for cost in top) == total.memory_bytes
    assert costs["(no node)"].working_bytes > 0
    assert document.progress.step == 0


def test_a_rate_that_would_soon_diverge_can_be_profiled(clock):
    clock.prices = {Update: 1}
    assert profile_step(*network(SGD(1e20)), clock).cost_at(()).update == pytest.approx(4e-6)


def test_what_cannot_train_is_refused_with_the_cause():
    with pytest.raises(GradloomError, match="CrossEntropy_1"):
        profile_step(*network(Adam(), label=3))
