"""What a run spares itself: plans, copies and checks. None of it may change a result."""

import signal
from collections import OrderedDict
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from gradloom.core import SGD, Adam, ComputeGraph, RunError, fit
from gradloom.core.document.state import TrainingSettings
from gradloom.core.engine.base import Engine
from gradloom.core.lowering.input_binding import named_arrays
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.training import data_facts
from gradloom.core.training.diagnosis.health import Health, check_steps
from gradloom.core.training.steps import plans as step_plans
from gradloom.core.training.steps import stepper
from gradloom.core.training.steps.costs import Costs
from gradloom.core.training.steps.stepper import Stepper
from gradloom.core.training.trainer import Trainer


def train(g, data, epochs=5, optimizer=Adam(0.02), batch_size=8, **options):  # noqa: B008
    return fit(g, data, optimizer=optimizer, batch_size=batch_size, epochs=epochs, **options)


def trainer_for(g, data, watch=False, **settings):
    settings = TrainingSettings(Adam(0.02), 8, **{"validation": 0} | settings)
    return Trainer(g._document, named_arrays(g._graph, data), settings, watch)


def calls_of(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(given) or original(*given))
    return calls


@pytest.fixture
def planned(monkeypatch):
    monkeypatch.setattr(step_plans, "_kept", OrderedDict())
    return calls_of(monkeypatch, step_plans, "plan_program")


def test_a_like_graph_plans_nothing_and_trains_on_its_own_weights_and_rows(
    classifier, data, planned
):
    other = {"x": -data["x"], "y": data["y"][::-1]}
    expected = train(classifier(seed=1), other, 9, Adam(0.1))
    step_plans._kept.clear()
    first = classifier()
    train(first, data)
    weight = first["out.weight"].value
    planned.clear()
    assert train(classifier(seed=1), other, 9, Adam(0.1)) == expected
    assert not planned
    np.testing.assert_array_equal(first["out.weight"].value, weight)


@pytest.mark.parametrize(
    "edit",
    [
        lambda g: g.configure("hidden", trainable=False),
        lambda g: g.configure("hidden", units=6),
        lambda g: g.configure("loss", weight=0.5),
        lambda g: g.connect("hidden", "out", 0),
    ],
)
def test_no_plan_outlives_an_edit(classifier, data, planned, edit):
    edit(g := classifier())
    expected = train(g.copy(), data).losses
    step_plans._kept.clear()
    assert train(classifier(), data).losses != expected
    assert train(g, data).losses == expected


def test_a_small_engine_serves_one_run_after_another(classifier, data, planned, monkeypatch):
    options = {"validation": 0.62, "epochs": 10}
    first, expected = classifier(), train(classifier(), data, **options)
    binds = calls_of(monkeypatch, Engine, "bind")
    train(first, {"x": 9 * data["x"], "y": data["y"]}, **options)
    weight = first["out.weight"].value
    assert train(classifier(), data, **options) == expected
    assert not binds
    np.testing.assert_array_equal(first["out.weight"].value, weight)


def test_no_plan_serves_another_optimizer_or_clipping(classifier, data, planned):
    settings = [{"optimizer": SGD(0.1)}, {"clip_norm": 1e-9}, {"batch_size": 9}, {}]
    shared = [train(classifier(), data, **options).losses for options in settings]
    for options, losses in zip(settings, shared, strict=True):
        step_plans._kept.clear()
        assert train(classifier(), data, **options).losses == losses


def test_the_kept_plans_are_bounded(classifier, data, planned):
    for units in range(1, 12):
        (g := classifier()).configure("hidden", units=units)
        trainer_for(g, data)
    assert len(step_plans._kept) == step_plans._MOST_GRAPHS


def test_a_few_uneventful_steps_take_one_plan(classifier, data, planned):
    g, data = classifier(), {name: array[:48] for name, array in data.items()}
    for units in (7, 8, 9, 10):  # a resized layer has had none of the earlier steps
        g.configure("hidden", units=units)
        run = train(g, data, 1, Adam(1e-3))
        assert (run.verdict, len(planned)) == ("too short", units - 6)
        assert run.summary.startswith("6 steps are too few to judge by: the loss went from")
    assert train(g, data, 1, Adam(1e-3)).verdict != "too short"


def test_a_few_steps_that_learn_are_scored(classifier, data):
    assert train(classifier(), data, 15, Adam(0.09), batch_size=53).verdict == "learned"


@pytest.mark.parametrize("gap", [0, 1e-4, 1e9])
def test_a_rewind_makes_the_steps_since_its_checkpoint_again(classifier, data, monkeypatch, gap):
    def weights(is_interrupted):
        g = classifier()
        g.connect(g.add_node("Dropout", "hidden"), "out", 0)
        trainer = trainer_for(g, data)
        for rate in (0.02, 0.3, 0.001):
            trainer.retune(Adam(rate))
            list(islice(trainer.run(1), 5))
        if is_interrupted:
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
                patch.setattr(Trainer, "_after", interrupt)
                trainer.advance(3)
        trainer.advance(1)
        return trainer.learned().values

    def interrupt(*_):
        raise KeyboardInterrupt

    expected = weights(is_interrupted=False)
    monkeypatch.setattr(stepper, "_FIRST_GAP", gap)
    monkeypatch.setattr(stepper, "_SHORTEST_GAP", gap)
    np.testing.assert_equal(weights(is_interrupted=True), expected)


def test_ctrl_c_during_a_rewind_leaves_no_half_made_weights(classifier, data, monkeypatch):
    curve = train(classifier(), data, 3).losses
    original, interrupts = Stepper._prepare, []

    def interrupted(self, indices, done):
        if len(interrupts) < 2 and (done >= 7 or (interrupts and done)):
            interrupts.append(done)
            raise KeyboardInterrupt
        original(self, indices, done)

    g = classifier()
    with monkeypatch.context() as patch:
        patch.setattr(Stepper, "_prepare", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train(g, data, 3)
    assert interrupts == [7, 6]
    assert train(g, data, 2).losses == curve[7:]


@pytest.mark.parametrize(("presses", "steps", "rewinds"), [(1, 13, 0), (2, 7, 1)])
def test_ctrl_c_waits_for_the_steps_under_way_unless_it_comes_twice(
    classifier, data, monkeypatch, presses, steps, rewinds
):
    curve = train(classifier(), data, 3).losses
    original, rewound = Stepper._logs, calls_of(monkeypatch, Stepper, "rewind")

    def interrupted(self, indices):
        if self._marked == 2:
            monkeypatch.setattr(Stepper, "_logs", original)
            for _ in range(presses):
                signal.raise_signal(signal.SIGINT)
        return original(self, indices)

    monkeypatch.setattr(Stepper, "_logs", interrupted)
    monkeypatch.setattr(stepper, "_QUICK_REPLAY", 0)
    before, g = signal.signal(signal.SIGINT, signal.default_int_handler), classifier()
    try:
        with pytest.raises(KeyboardInterrupt):
            train(g, data, 3)
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert (g._document.progress.step, len(rewound)) == (steps, rewinds)
    assert train(g, data, 2).losses == curve[steps:]


def test_equal_arrays_are_not_measured_again(classifier, data, monkeypatch):
    train(first := classifier(), data)
    names = "input_stats", "partition_arrays", "fit_ranges"
    calls = [calls_of(monkeypatch, data_facts, name) for name in names]
    train(second := classifier(), {name: array.copy() for name, array in data.items()})
    assert not any(calls)
    assert second._document.input_ranges == first._document.input_ranges
    assert second._document.split_history == first._document.split_history


@pytest.mark.parametrize(
    ("factor", "options"), [(50, {}), (1, {"validation": 0.5}), (1, {"seed": 1})]
)
def test_no_facts_outlive_a_change_of_the_arrays_or_the_split(
    classifier, data, monkeypatch, factor, options
):
    def outcome():
        run = train(g := classifier(), data, **{"validation": 0.2} | options)
        return run, dict(g._document.input_ranges), g._document.split_history

    train(classifier(), data, validation=0.2)
    data["x"][17] *= factor
    found = outcome()
    monkeypatch.setattr(data_facts, "_MAX_BYTES_KEPT", 0)
    assert found == outcome()


def test_a_late_nan_is_found_from_the_starting_weights(classifier, data):
    g = classifier()
    train(g, data, 1)
    data["x"][17, 2] = np.nan
    with pytest.raises(RunError, match="leave out row 17"):
        train(g, data, batch_size=1)
    assert np.isfinite(g["hidden.weight"].value).all()


def test_health_is_measured_at_the_same_steps_however_a_run_is_cut(classifier, data, monkeypatch):
    calls, seen = calls_of(monkeypatch, Health, "measured"), []
    for watch, stride in ((False, None), (True, 1), (True, 5)):
        list(trainer_for(classifier(), data, watch, epochs=9).run(stride))
        seen.append([(m.step, m.gradient_norms, loss) for _, m, loss in calls])
        calls.clear()
    assert seen[0] == seen[1] == seen[2]
    assert [step for step, *_ in seen[0][:5]] == [2, 6, 10, 15, 18]  # the 14th batch is short


def test_dear_probes_are_spaced_by_their_cost():
    cheap = Costs(step=0.01, row=0, checkpoint=0, snapshot=0, probes=5e-4, probe_planning=0.01)
    dear = cheap._replace(probes=0.01)
    assert list(islice(check_steps(cheap, 10**7, 30), 3)) == [2, 6, 10]
    assert list(islice(check_steps(dear, 10**7, 400), 3)) == [2, 52, 102]
    assert not list(check_steps(dear, 10**7, 300))


@pytest.mark.filterwarnings("ignore:Training diverged")
def test_a_large_model_is_looked_at_only_if_its_losses_rise(classifier, data, monkeypatch):
    estimate = stepper.estimate_costs
    monkeypatch.setattr(
        stepper, "estimate_costs", lambda *given: estimate(*given)._replace(snapshot=1.0)
    )
    evaluations = calls_of(monkeypatch, Stepper, "evaluate")
    g = classifier()
    arrays, settings = named_arrays(g._graph, data), TrainingSettings(Adam(0.02), 8, validation=0)
    trainer = Trainer(g._document, arrays, settings, judged=False)
    list(trainer.run())
    assert not trainer.conclude(g._document).has_diverged
    assert not evaluations
    trainer = Trainer(g._document, arrays, replace(settings, optimizer=Adam(300)), judged=False)
    list(trainer.run())
    assert trainer.conclude(g._document).has_diverged


def test_forward_follows_an_edited_number_with_the_plan_that_it_has(monkeypatch):
    g, x = ComputeGraph(device="cpu"), np.float32([1, -2, 3])
    scaled = g.add_node("ScalarMul", g.add_input(x, True, "w"), scalar=2, name="scaled")
    g.add_node("Loss", g.add_node("Clip", scaled, max=100, name="clip"))
    loads = calls_of(monkeypatch, Engine, "load")
    for scalar in (2, 0.5, -3):
        g.configure("scaled", scalar=scalar)
        g.zero_grad()
        g.forward()
        g.backward()
        np.testing.assert_array_equal(scaled.value, scalar * x)
        np.testing.assert_allclose(g["w"].gradient, scalar / 3, rtol=1e-6)
    assert len(loads) == 2
    g.configure("clip", max=1)
    g.set_input("w", 2 * x)
    g.forward()
    np.testing.assert_array_equal(g["clip"].value, np.minimum(-6 * x, 1))


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_weights_drawn_in_blocks_are_those_drawn_at_once(dtype):
    count, seeds = 20_011, [3, 1, 4]
    uniform = ((np.random.PCG64(seeds).random_raw(2 * count) >> np.uint64(40)) + 1) * 2.0**-24
    first, second = uniform.reshape(2, count)
    normal = np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second)
    bound = np.sqrt(6 / 7)
    for start, expected in (("normal", normal), ("he", first * (2 * bound) - bound)):
        drawn = Initializer(start, 7).draw((count,), seeds, dtype)
        np.testing.assert_array_equal(drawn, expected.astype(dtype), strict=True)
