"""The run-time findings, each with a near twin that stays quiet, and the NaN rewind."""

import pickle

import numpy as np
import pytest

from gradloom.core import SGD, Adam, ComputeGraph, RunError, StepDecay, fit
from gradloom.core.data import load_source
from gradloom.core.document.sources import BundledData
from gradloom.core.document.state import TrainingSettings
from gradloom.core.lowering.input_binding import named_arrays
from gradloom.core.training.diagnosis.health import Health
from gradloom.core.training.reports import EpochReport
from gradloom.core.training.trainer import Trainer
from tests import oracle

OUTCOMES = ("not-learning", "class-never-predicted", "rate-too-low")


@pytest.fixture(scope="module")
def spirals():
    dataset = load_source(BundledData("spirals"))
    return {"x": dataset.features, "y": dataset.target}


def network(activation, depth, units=16, width=2, **settings):
    g = ComputeGraph(device="cpu")
    node = g.add_input(("batch", width), name="x")
    for index in range(depth):
        node = g.add_node("Dense", node, units=units, name=f"layer{index}", **settings)
        node = g.add_node(activation, node, name=f"bend{index}")
    labels = g.add_input(("batch",), name="y", dtype="int64")
    g.add_node("CrossEntropy", g.add_node("Dense", node, units=3, name="last"), labels, name="loss")
    return g


def found(g, data, optimizer=None, epochs=10, **options):
    run = fit(g, data, optimizer=optimizer or Adam(3e-3), batch_size=32, epochs=epochs, **options)
    findings = [each for finding in run.findings for each in (finding, *finding.symptoms)]
    assert all((f.severity, f.confidence) == ("warning", "observed") for f in findings)
    return [(f.code, f.nodes[0]) for f in findings if f.code not in OUTCOMES]


@pytest.mark.parametrize("optimizer", [Adam(1e-3), SGD(0.1)], ids=repr)
def test_vanishing_gradient(spirals, optimizer):
    assert found(network("Sigmoid", 8), spirals, optimizer) == [("vanishing-gradient", "layer0")]
    assert found(network("ReLU", 8, units=32, init="he"), spirals, optimizer) == []
    assert found(network("Sigmoid", 2), spirals, optimizer) == []


def test_a_muted_finding_stays_out_of_the_run(spirals):
    g = network("Sigmoid", 8)
    g.mute("layer0", "vanishing-gradient")
    assert found(g, spirals) == []


def test_exploding_gradient(spirals):
    wild = network("Tanh", 24, units=64, init="normal")
    assert ("exploding-gradient", "layer0") in found(wild, spirals, Adam(1e-5), epochs=2)
    assert found(network("Tanh", 24, units=64, init="glorot"), spirals, Adam(1e-5), epochs=2) == []


def test_dead_units(spirals):
    g = network("ReLU", 2)
    assert found(g.copy(), spirals) == []
    g.set_input("layer1.bias", np.where(np.arange(16) < 14, -50, 0.5))
    assert found(g, spirals) == [("dead-units", "bend1")]


@pytest.mark.parametrize("activation", ["Sigmoid", "Tanh"])
def test_saturated_units(spirals, activation):
    g = network(activation, 1)
    assert found(g.copy(), spirals) == []
    g.fill("layer0.bias", 15)
    assert found(g, spirals) == [("saturated-units", "bend0")]


def biased(activation, depth, bias):
    g = network(activation, depth, units=32)
    g.fill(f"layer{depth - 1}.bias", bias)
    return g


@pytest.mark.parametrize(
    ("code", "build", "optimizer"),
    [
        ("vanishing-gradient", lambda: network("Sigmoid", 8), Adam(3e-3)),
        ("exploding-gradient", lambda: network("Tanh", 16, units=64, init="normal"), Adam(1e-3)),
        ("dead-units", lambda: biased("ReLU", 2, -50), Adam(0.01)),
        ("saturated-units", lambda: biased("Tanh", 4, 15), Adam(0.01)),
    ],
)
def test_the_fix_cures_it(spirals, code, build, optimizer):
    g, options = build(), {"optimizer": optimizer, "batch_size": 32, "epochs": 25}
    g.apply_fix(next(f for f in fit(g, spirals, **options).findings if f.code == code))
    run = fit(g, spirals, **options)
    assert (run.verdict, run.findings) == ("learned", [])
    assert run.epochs[-1].score > 0.9


def test_clipping_cures_a_gradient_that_grows():
    g, x = ComputeGraph(device="cpu"), np.random.default_rng(0).normal(size=(320, 4))
    layer = g.add_node("Dense", g.add_input(("batch", 4), name="x"), units=1)
    g.add_node("MeanSquaredError", layer, g.add_input(("batch", 1), name="y"))
    settings = TrainingSettings(SGD(0.5), epochs=10, validation=0)
    arrays = named_arrays(g._graph, {"x": 2 * x, "y": 9 * x[:, :1]})
    trainer = Trainer(g._document, arrays, settings, judged=False)
    list(trainer.run())
    g._document.training = settings
    g.apply_fix(next(f for f in trainer.findings if f.code == "exploding-gradient"))
    trainer = Trainer(g._document, arrays, g._document.training)
    list(trainer.run())
    assert (trainer.result().verdict.kind, trainer.findings) == ("learned", [])


def test_a_confident_output_sigmoid_is_not_saturation():
    g = ComputeGraph()
    layer = g.add_node("Dense", g.add_input(("batch", 1), name="x"), units=1)
    g.add_node(
        "BinaryCrossEntropy", g.add_node("Sigmoid", layer), g.add_input(("batch", 1), name="y")
    )
    g.set_input("Dense_1.weight", [[8]])
    signs = np.resize([-1.0, 1.0], 320)
    assert found(g, {"x": signs, "y": signs > 0}) == []


def test_a_connected_parameter_whose_gradient_stays_zero(spirals):
    def with_side_input(value):
        g = network("Tanh", 1)
        side = g.add_node(
            "Dense", g.add_input(("batch", 1), name="z"), units=3, bias=False, name="side"
        )
        g.connect(g.add_node("Add", "last", side), "loss", 0)
        return found(g, spirals | {"z": np.full(len(spirals["y"]), value)})

    assert with_side_input(0.0) == [("dead-parameter", "side")]
    assert with_side_input(1.0) == []


def test_overfitting_points_at_the_best_epoch():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(200, 20))
    options = {"optimizer": Adam(5e-3), "batch_size": 32, "epochs": 40, "validation": 0.3}
    run = fit(network("Tanh", 1, 64, 20), {"x": x, "y": generator.integers(0, 3, 200)}, **options)
    best = min(run.epochs, key=lambda epoch: epoch.validation_loss).epoch
    finding, failure = run.findings
    assert (finding.code, failure.code) == ("overfitting", "not-learning")
    assert f"lowest at epoch {best} " in finding.message
    x = generator.normal(size=(2000, 20))
    assert not fit(
        network("Tanh", 1, 64, 20), {"x": x, "y": x[:, :3].argmax(1)}, **options
    ).findings


def test_a_tuples_gradient_is_that_of_its_members_together(data):
    g = ComputeGraph(device="cpu")
    x = g.add_input(("batch", data["x"].shape[1]), name="x")
    wide, narrow = g.add_node("Dense", x, units=5), g.add_node("Dense", x, units=2)
    pair = g.add_node("Tuple", wide, narrow)
    for index in range(2):
        g.add_node("Loss", g.add_node("Tanh", g.add_node("Element", pair, index=index)))
    arrays, settings = named_arrays(g._graph, {"x": data["x"]}), TrainingSettings(validation=0)
    sizes = Trainer(g._document, arrays, settings, True).advance(1).measurement.node_gradients
    squares = 5 * sizes[wide.id,] ** 2 + 2 * sizes[narrow.id,] ** 2
    assert sizes[pair.id,] == pytest.approx(np.sqrt(squares / 7))


def test_a_measurement_describes_its_step(classifier, data):
    g = classifier("float64")
    settings = TrainingSettings(SGD(0.5), batch_size=53, validation=0)
    measured = (
        Trainer(g._document, named_arrays(g._graph, data), settings, True).advance(1).measurement
    )
    for name, array in data.items():
        g.set_input(name, array)
    weight, gradient = g["hidden.weight"].value, oracle.numeric_gradient(g, "hidden.weight", "loss")
    inner = oracle.numeric_gradient(g, "hidden", "loss")
    assert measured.step == 1
    assert measured.weight_norms["hidden.weight"] == pytest.approx(np.linalg.norm(weight))
    assert measured.update_norms["hidden.weight"] == pytest.approx(0.5 * np.linalg.norm(gradient))
    assert measured.node_gradients[g["hidden"].id,] == pytest.approx(np.sqrt(np.mean(inner**2)))
    np.testing.assert_allclose(measured.weight_samples["hidden.weight"], weight.ravel(), rtol=1e-6)


def halt(g, data=None, lr=0.1, epochs=50):
    with pytest.raises(RunError) as failure:
        fit(g, data, optimizer=SGD(lr), batch_size=4, epochs=epochs)
    finding = pickle.loads(pickle.dumps(failure.value)).finding
    assert (finding.code, finding.severity) == ("non-finite", "error")
    return finding


def test_the_rewind_names_the_node_where_a_nan_began_in_the_forward_pass():
    g = ComputeGraph()
    block = g.subgraph("block")
    block.add_output(block.add_node("Log", block.add_argument(None), name="log"))
    w = g.add_input(np.float32([1, 2]), requires_grad=True, name="w")
    g.add_node("Loss", g.add_node("Tanh", g.add_node("Call", w, subgraph=block, name="call")))
    finding = halt(g, lr=3)
    assert (finding.nodes, finding.impact) == (["call/log"], "training-loss-nan")
    assert "forward pass, Log 'call/log' gave NaN, given values from -" in finding.message
    assert np.isfinite(g["w"].value).all()


def test_the_rewind_tells_the_backward_pass_and_the_rows():
    g = ComputeGraph()
    x = g.add_node("Mul", g.add_input(("batch",), name="x"), g.add_input(np.float32(1), True))
    g.add_node("Loss", g.add_node("Sqrt", g.add_node("Square", x), name="root"))
    finding = halt(g, {"x": [1, 2, 0, 3]})
    assert (finding.nodes, finding.impact) == (["root"], "gradient-poison")
    assert "step 1, on rows 0, 1, 2, 3" in finding.message
    assert "In the backward pass" in finding.message


def test_a_masks_infinity_is_neither_a_halt_nor_to_blame():
    g = ComputeGraph()
    w = g.add_input(np.float32([1, 2]), requires_grad=True)
    mask = g.add_node("Constant", value=[0, -np.inf])
    weights = g.add_node("Softmax", g.add_node("Add", mask, g.add_node("Log", w, name="log")))
    g.add_node("Loss", g.add_node("Add", weights, w))
    fit(g.copy(), None, optimizer=SGD(0.1), batch_size=1, epochs=5)
    assert halt(g).nodes == ["log"]


def test_the_rewind_tells_an_overflowing_update():
    g = ComputeGraph()
    g.add_node("Loss", g.add_node("ScalarMul", g.add_input(np.float32(0), True, "w"), scalar=1e30))
    finding = halt(g, lr=1e30)
    assert finding.nodes == ["w"]
    assert "update made a weight of 'w' overflow" in finding.message
    assert g["w"].value == 0


@pytest.mark.filterwarnings("error")
def test_a_learning_rate_at_the_end_of_the_floats_halts_without_a_warning():
    g = ComputeGraph()
    g.add_node("Loss", g.add_input(np.float32(3), True, "w"))
    with pytest.raises(RunError, match="Lower the learning rate"):
        fit(g, None, optimizer=Adam(1e308), batch_size=1, epochs=2, schedule=StepDecay(1e-320))


def test_an_update_that_overflows_only_once_it_is_rounded_is_taken_back():
    g = ComputeGraph()
    g.add_node("Loss", g.add_input(np.float16(3), True, "w"))
    finding = halt(g, lr=1e5)
    assert "update made a weight of 'w' overflow" in finding.message
    assert g["w"].value == 3


def test_a_new_best_epoch_withdraws_overfitting():
    health, standing = Health([], set, lambda _: 1), []
    for epoch, loss in enumerate([1.0, 0.5, 2, 2, 2, 0.1], 1):
        health.epoch_ended(EpochReport(epoch, epoch, 1 / epoch, None, loss, None), "loss")
        standing.append(len(health.findings))
    assert standing == [0, 0, 0, 0, 1, 0]
