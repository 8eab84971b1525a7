"""Schedules, clipping, early stopping, and the state that they must carry through a resume."""

import numpy as np
import pytest

from gradloom.core import (
    SGD,
    Adam,
    ComputeGraph,
    CosineDecay,
    DataError,
    StepDecay,
    analyze,
    fit,
    predict,
)
from tests import oracle


def learning_rates(steps_per_epoch, epochs, **options):
    """The loss is a weight itself, so that each step lowers it by just its learning rate."""
    g = ComputeGraph()
    weight = g.add_input(np.zeros(()), requires_grad=True, name="w")
    g.add_node(
        "Loss", g.add_node("Add", weight, g.add_input(("batch",), name="x", dtype="float64"))
    )
    data = {"x": np.zeros(steps_per_epoch)}
    run = fit(g, data, optimizer=SGD(0.5), batch_size=1, epochs=epochs, **options)
    return -np.diff([*run.losses, g["w"].value])


def test_step_decay_and_warm_up():
    rates = learning_rates(2, 5, schedule=StepDecay(epochs=2, factor=0.1), warmup_steps=3)
    assert rates == pytest.approx([0.5 / 3, 1 / 3, 0.5, 0.5, *[0.05] * 4, 0.005, 0.005])


def test_cosine_decay_is_pytorchs_with_warm_restarts():
    torch = pytest.importorskip("torch")
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.5)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 12, eta_min=0.05)
    expected = []
    for _ in range(27):
        expected += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    rates = learning_rates(3, 9, schedule=CosineDecay(epochs=4, factor=0.1))
    assert rates == pytest.approx(expected)


def test_training_on_after_a_cosine_decay_starts_a_new_cycle(classifier, data):
    parts, whole = classifier("float64"), classifier("float64")
    options = {"optimizer": SGD(0.1), "batch_size": 16, "schedule": CosineDecay(2)}
    first, second = (fit(parts, data, epochs=2, **options) for _ in range(2))
    assert second.epochs[-1].loss < first.epochs[-1].loss
    assert first.losses + second.losses == fit(whole, data, epochs=4, **options).losses


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"optimizer": SGD(0)}, "The learning rate is 0"),
        ({"schedule": StepDecay(1, 0)}, "StepDecay holds"),
        ({"schedule": StepDecay(1, 1e-12)}, "StepDecay holds"),
        ({"warmup_steps": 10**15}, "Warm-up holds"),
        ({"clip_norm": 1e-20}, "clipping at 1e-20"),
        ({"optimizer": SGD(1e-4)}, None),
        ({"schedule": CosineDecay(1)}, None),
    ],
)
def test_a_run_that_changes_no_weight_says_why(classifier, data, options, cause):
    g, options = classifier("float32"), {"optimizer": SGD(0.1), "batch_size": 16} | options
    fit(g, data, epochs=1, **options)
    findings = fit(g, data, epochs=1, **options).findings
    said = [cause in f.message for f in findings if f.code == "weights-unchanged"]
    assert said == [True] * (cause is not None)


@pytest.mark.parametrize("limit", [0.01, 100])
def test_clipping_scales_all_gradients_by_their_joint_norm(classifier, data, limit):
    g = classifier("float64")
    for name, array in data.items():
        g.set_input(name, array)
    names = analyze(g).param_nodes
    before = [g[name].value for name in names]
    gradients = [oracle.numeric_gradient(g, name, "loss") for name in names]
    scale = min(1, limit / np.sqrt(sum((gradient**2).sum() for gradient in gradients)))
    fit(g, None, optimizer=SGD(1), batch_size=53, epochs=1, clip_norm=limit)
    for name, start, gradient in zip(names, before, gradients, strict=True):
        np.testing.assert_allclose(start - g[name].value, scale * gradient, rtol=1e-4, atol=1e-9)


def test_weighted_losses_train_as_their_sum(classifier, data):
    g = classifier("float64")
    g.configure("loss", weight=0.5)
    g.add_node("Loss", g.add_node("Square", "hidden"), weight=0.25, name="penalty")
    values = oracle.evaluate(g, data)
    for name, array in data.items():
        g.set_input(name, array)
    gradient = sum(oracle.numeric_gradient(g, "hidden.bias", loss) for loss in ("loss", "penalty"))
    start = g["hidden.bias"].value
    run = fit(g, data, optimizer=SGD(1), batch_size=53, epochs=1)
    assert run.losses == pytest.approx([values["loss"] + values["penalty"]])
    np.testing.assert_allclose(start - g["hidden.bias"].value, gradient, rtol=1e-5)


def test_early_stopping_keeps_the_best_epochs_weights(classifier, data):
    data["y"][::3] = np.random.default_rng(1).integers(0, 3, 18)  # noise to overfit
    options = {"optimizer": Adam(0.03), "batch_size": 8, "validation": 0.3}
    g, twin = classifier(), classifier()
    run = fit(g, data, epochs=500, patience=4, **options)
    losses = [epoch.validation_loss for epoch in run.epochs]
    assert 1 < run.best_epoch == np.argmin(losses) + 1 == len(losses) - 4
    assert run.validation["loss"] == min(losses)
    fit(twin, data, epochs=run.best_epoch, **options)
    np.testing.assert_array_equal(predict(g, data), predict(twin, data))


def regularized(classifier):
    g = classifier()
    norm = g.add_node("BatchNorm", "Tanh_1", name="norm")
    g.connect(g.add_node("Dropout", norm, rate=0.3), "out")
    return g


def test_a_resume_is_exact_with_dropout_statistics_and_a_schedule(classifier, data, tmp_path):
    options = {"optimizer": Adam(0.02), "batch_size": 13, "validation": 0.0, "seed": 2}
    options |= {"schedule": CosineDecay(5), "warmup_steps": 12, "clip_norm": 0.5}
    whole, first = regularized(classifier), regularized(classifier)
    curve = fit(whole, data, epochs=5, **options).losses
    start = fit(first, data, epochs=2, **options).losses
    first.save(tmp_path / "paused.json")
    second = ComputeGraph.load(tmp_path / "paused.json")
    assert start + fit(second, data, epochs=3, **options).losses == curve
    np.testing.assert_array_equal(predict(second, data), predict(whole, data))


def test_each_step_draws_afresh_and_validation_draws_nothing(classifier, data):
    g = regularized(classifier)
    g.configure("norm", momentum=0)
    run = fit(g, data, optimizer=SGD(0), batch_size=53, epochs=4, validation=0.2)
    assert min(abs(np.diff(run.losses))) > 1e-4
    assert len({epoch.validation_loss for epoch in run.epochs}) == 1


def test_fit_gathers_running_statistics(classifier, data):
    g = regularized(classifier)
    fit(g, data, optimizer=SGD(0), batch_size=53, epochs=150)
    hidden = np.tanh(data["x"] @ g["hidden.weight"].value + g["hidden.bias"].value)
    np.testing.assert_allclose(g["norm.running_mean"].value, hidden.mean(0), atol=1e-5)
    np.testing.assert_allclose(g["norm.running_var"].value, hidden.var(0, ddof=1), atol=1e-5)


def test_an_edit_keeps_every_weight_whose_shape_is_unchanged(classifier, data):
    g = classifier()
    fit(g, data, optimizer=Adam(0.02), batch_size=8, epochs=2)
    trained = {name: g[name].value for name in analyze(g).param_nodes}
    g.disconnect("hidden", 0)
    g.connect(g.add_node("Dropout", "x"), "hidden")
    g.connect(g.add_node("Dense", "Tanh_1", units=9), "out")
    g.rename("hidden", "first")
    np.testing.assert_array_equal(g["first.weight"].value, trained["hidden.weight"])
    np.testing.assert_array_equal(g["out.bias"].value, trained["out.bias"])
    assert g["out.weight"].shape == (9, 3)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_models_train(classifier, data, dtype):
    g = classifier(dtype)
    run = fit(g, data, optimizer=Adam(0.03), batch_size=8, epochs=30)
    assert run.epochs[-1].score > 0.9
    assert (g["hidden.weight"].dtype, predict(g, data).dtype) == (dtype, dtype)


@pytest.mark.parametrize(
    "options", [{"clip_norm": 0}, {"patience": 0}, {"schedule": "cosine"}, {"warmup_steps": -1}]
)
def test_bad_settings_are_named(classifier, data, options):
    with pytest.raises(DataError, match=next(iter(options))):
        fit(classifier(), data, optimizer=SGD(0.1), batch_size=8, epochs=1, **options)
