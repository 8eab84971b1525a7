import numpy as np
import pytest

from gradloom.core import (
    SGD,
    Adam,
    ComputeGraph,
    DataError,
    GradloomError,
    GraphError,
    NAdam,
    RunError,
    fit,
    predict,
)
from gradloom.core.document.state import TrainingSettings
from gradloom.core.engine.cpu.engine import CpuEngine
from gradloom.core.lowering.input_binding import named_arrays
from gradloom.core.training.steps.stepper import Stepper
from gradloom.core.training.trainer import Trainer
from tests import oracle


def train(g, data, epochs=5, optimizer=Adam(0.02), batch_size=8, **options):  # noqa: B008
    return fit(g, data, optimizer=optimizer, batch_size=batch_size, epochs=epochs, **options)


def trainer_for(g, data, watch=False, **settings):
    settings = TrainingSettings(**{"optimizer": Adam(0.02), "batch_size": 8} | settings)
    return Trainer(g._document, named_arrays(g._graph, data), settings, watch)


def test_it_learns_and_keeps_the_short_last_batch(classifier, data):
    g = classifier()
    run = train(g, data, epochs=40)
    assert len(run.losses) == 40 * 7
    assert (predict(g, {"x": data["x"]}).argmax(1) == data["y"]).mean() > 0.95


def test_an_epoch_sees_each_row_once(classifier, data):
    g = classifier("float64")
    (epoch,) = train(g, data, epochs=1, optimizer=SGD(0)).epochs
    values = oracle.evaluate(g, data)
    assert epoch.loss == pytest.approx(values["loss"], rel=1e-12)
    assert epoch.score == pytest.approx((values["out"].argmax(1) == data["y"]).mean())


def test_validation_rows_are_scored_and_never_trained_on():
    g = ComputeGraph()
    x, y = g.add_input(("batch", 20), name="x"), g.add_input(("batch", 1), name="y")
    layer = g.add_node("Dense", x, units=1, bias=False, init="zeros", name="layer")
    g.add_node("MeanSquaredError", layer, y)
    targets = np.arange(1.0, 21)
    run = train(g, {"x": np.eye(20), "y": targets}, 3, SGD(0.1), batch_size=3, validation=0.25)
    unseen = g["layer.weight"].value.ravel() == 0
    assert unseen.sum() == 5
    squared = np.mean(targets[unseen] ** 2)
    assert run.validation == pytest.approx({"loss": squared, "rmse": squared**0.5})


def test_one_seed_gives_one_curve(classifier, data):
    curve = train(classifier(), data, seed=3).losses
    assert train(classifier(), data, seed=3).losses == curve
    assert train(classifier(), data, seed=4).losses != curve
    assert train(classifier(seed=1), data, seed=3).losses != curve


@pytest.mark.parametrize("optimizer", [Adam(0.02), NAdam(0.02), SGD(0.1)], ids=repr)
def test_saving_and_continuing_equals_not_stopping(classifier, data, tmp_path, optimizer):
    whole, first = classifier(), classifier()
    curve = train(whole, data, 5, optimizer, validation=0.2).losses
    start = train(first, data, 2, optimizer, validation=0.2).losses
    first.save(tmp_path / "paused.json")
    second = ComputeGraph.load(tmp_path / "paused.json")
    assert start + train(second, data, 3, optimizer, validation=0.2).losses == curve
    whole.save(tmp_path / "whole.json")
    second.save(tmp_path / "resumed.json")
    assert (tmp_path / "whole.json").read_bytes() == (tmp_path / "resumed.json").read_bytes()


def test_stopping_within_an_epoch_changes_nothing(classifier, data, tmp_path):
    curve = train(classifier(), data, 3).losses
    g = classifier()
    trainer = trainer_for(g, data, watch=True, epochs=3, validation=0)
    start = []
    while len(start) < 10:
        start += trainer.advance(10 - len(start)).losses.tolist()
    g._document.adopt(trainer.learned())
    g.save(tmp_path / "paused.json")
    assert start + train(ComputeGraph.load(tmp_path / "paused.json"), data, 2).losses == curve


def test_another_optimizer_starts_its_own_state(classifier, data):
    g = classifier()
    train(g, data, 2, SGD(0))
    assert train(g, data, 2).losses == train(classifier(), data, 2).losses


def test_watched_gradient_norms_are_those_of_the_step(classifier, data):
    g = classifier("float64")
    norms = (
        trainer_for(g, data, True, batch_size=53, validation=0)
        .advance(1)
        .measurement.gradient_norms
    )
    for name, array in data.items():
        g.set_input(name, array)
    assert set(norms) == {"hidden.weight", "hidden.bias", "out.weight", "out.bias"}
    for name, norm in norms.items():
        assert norm == pytest.approx(np.linalg.norm(oracle.numeric_gradient(g, name, "loss")))


def test_frozen_layers_stay(classifier, data):
    g = classifier()
    g.configure("hidden", trainable=False)
    frozen, free = g["hidden.weight"].value, g["out.weight"].value
    train(g, data)
    np.testing.assert_array_equal(g["hidden.weight"].value, frozen)
    assert not np.array_equal(g["out.weight"].value, free)


def descending_to_zero(start):
    g = ComputeGraph()
    w = g.add_input(np.float32([start]), requires_grad=True, name="w")
    g.add_node("MeanSquaredError", w, g.add_input(np.float32([0])))
    return g


def test_without_data_it_repeats_the_stored_leaves():
    g = descending_to_zero(8)
    assert train(g, {}, 3, SGD(0.25)).losses == [64, 16, 4]
    assert g["w"].value == 1


def test_a_non_finite_loss_halts_just_before_its_step():
    g = descending_to_zero(1)  # each step multiplies w by -2, and w squared overflows at 2**64
    with pytest.raises(RunError, match=r"step 65\. In the forward pass, MeanSquaredError"):
        train(g, {}, 100, SGD(1.5))
    assert g["w"].value == 1


def test_a_nan_row_halts_with_the_weights_from_before_it(classifier, data):
    data["x"][17, 2] = np.nan
    g, twin = classifier(), classifier()
    with pytest.raises(RunError, match=r"Input 'x' itself holds NaN.*leave out row 17") as failure:
        train(g, data, batch_size=1)
    good_steps = g._document.progress.step
    assert f"step {good_steps + 1}, on row 17" in str(failure.value)
    assert good_steps > 1
    stepwise = trainer_for(twin, data, batch_size=1, validation=0)
    for _ in range(good_steps):
        stepwise.advance(1)
    twin._document.adopt(stepwise.learned())
    assert np.isfinite(g["hidden.weight"].value).all()
    np.testing.assert_array_equal(g["hidden.weight"].value, twin["hidden.weight"].value)


def test_ctrl_c_keeps_weights_and_counters_in_step(classifier, data, monkeypatch):
    curve = train(classifier(), data, 3).losses
    original = Stepper.train

    def interrupted(self, indices, done, *watch):
        logs = original(self, indices, done, *watch)
        if done >= 7:
            raise KeyboardInterrupt
        return logs

    g = classifier()
    with monkeypatch.context() as patch:
        patch.setattr(Stepper, "train", interrupted)
        with pytest.raises(KeyboardInterrupt):
            train(g, data, 3)
    assert train(g, data, 2).losses == curve[7:]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d | {"y": d["y"] + 1}, "'loss' would get the class label 3.*0 to 2"),
        (lambda d: d | {"y": d["y"] - 1}, "class label -1"),
        (lambda d: d | {"y": d["y"] + 0.5}, "'y' must fit int64"),
        (lambda d: d | {"y": d["y"][:9]}, "'x' has 53, 'y' has 9"),
        (lambda d: d | {"x": d["x"][:, :4]}, r"\(batch, 5\), but its data has shape \(53, 4\)"),
        (lambda d: d | {"x": [["a"] * 5] * 53}, "'x' must be real numbers"),
        (lambda d: {"X": d["x"], "y": d["y"]}, "Did you mean 'x'"),
        (lambda d: {"x": d["x"]}, "Input 'y' has no value"),
        (lambda d: {name: array[:0] for name, array in d.items()}, "no rows"),
        (lambda d: d["x"], "must map Input names to arrays"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(classifier, data, change, message):
    g = classifier()
    with pytest.raises(GradloomError, match=message):
        train(g, change(data))
    np.testing.assert_array_equal(g["out.weight"].value, classifier()["out.weight"].value)


@pytest.mark.parametrize("options", [{"batch_size": 0}, {"epochs": 1.5}, {"validation": 1}])
def test_bad_settings_are_named(classifier, data, options):
    with pytest.raises(DataError, match=next(iter(options))):
        train(classifier(), data, **options)


def test_error_findings_and_a_missing_loss_block_training(classifier, data):
    g = classifier()
    g.disconnect("loss", 1)
    with pytest.raises(GraphError, match="no wire into its input 'labels'"):
        train(g, data)
    g.remove("loss")
    with pytest.raises(GraphError, match="no loss"):
        train(g, data)


def test_a_graph_from_a_file_brings_its_data():
    g = ComputeGraph.load("example:xor")
    assert train(g, None, epochs=200, batch_size=4).epochs[-1].score == 1
    with pytest.raises(GraphError, match="Expected a ComputeGraph"):
        train("example:xor", None)


def test_many_epochs_of_one_huge_batch_need_no_table_of_all_their_rows(monkeypatch):
    g = ComputeGraph(device="cpu")
    x = g.add_input(("batch", 1), name="x")
    g.add_node("MeanSquaredError", g.add_node("Dense", x, units=1), x)
    rows = np.ones((100_000, 1), np.float32)
    monkeypatch.setattr(CpuEngine, "free_memory", lambda _: 200 << 20)
    settings = TrainingSettings(epochs=5000, batch_size=len(rows), validation=0.0, device="cpu")
    trainer = Trainer(g._document, named_arrays(g._document.graph, {"x": rows}), settings)
    assert len(trainer.advance(1).losses) == 1
