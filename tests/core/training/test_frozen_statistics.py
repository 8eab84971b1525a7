"""A frozen BatchNorm uses and keeps its statistics, and Reset brings imported ones back."""

from pathlib import Path

import numpy as np
import pytest
from onnx import helper, numpy_helper

from gradloom.core import SGD, ComputeGraph, analyze, fit
from gradloom.core.document.state import TrainingSettings
from gradloom.core.edits.grouping import group
from gradloom.core.sweeps.start import starting_point
from tests.core.exchange.onnx_models import model_of

GENERATOR = np.random.default_rng(0)
X, Y = (GENERATOR.normal(3, 2, (2, 8, 3))).astype(np.float32)
PARTS = ("weight", "bias", "running_mean", "running_var")
IMPORTED = dict(zip(PARTS, GENERATOR.uniform(0.5, 2, (4, 3)).astype(np.float32), strict=True))
OPTIONS = {"optimizer": SGD(0.005), "batch_size": 8, "epochs": 3}


@pytest.fixture(params=["plain", "grouped"])
def model(request, tmp_path):
    """An imported Dense and BatchNorm, the latter perhaps in a subgraph, and that one's name."""
    tensors = [numpy_helper.from_array(a, n) for n, a in {**IMPORTED, "w": X[:3] / 9}.items()]
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"], "dense"),
        helper.make_node("BatchNormalization", ["h", *PARTS], ["y"], "norm"),
    ]
    (tmp_path / "m.onnx").write_bytes(model_of(nodes, ["n", 3], tensors).SerializeToString())
    g = ComputeGraph.load(tmp_path / "m.onnx", "cpu")
    g.add_node("MeanSquaredError", "norm", g.add_input(("batch", 3), name="target"))
    if request.param == "grouped":
        group(g._document, g._document.graph, [g["norm"].id])
    return g, next(n for n in analyze(g).param_nodes if "norm.weight" in n).removesuffix(".weight")


def freeze(g, name):
    g._document.set_settings(g._document.graph.path_of(name)[-1], {"trainable": False})


def stored(g, name):
    return {part: g[f"{name}.{part}"].value for part in PARTS}


def by_hand(g):
    g.set_input("x", X)
    g.set_input("target", Y)
    g.forward()


def test_it_trains_as_pytorch_does_with_the_layer_in_eval_mode(model):
    torch = pytest.importorskip("torch")
    from tests.core.exchange.pytorch_loading import load

    g, name = model
    freeze(g, name)
    g._document.training = TrainingSettings(**OPTIONS)
    exported, names = load(g)
    weight = torch.tensor(X[:3] / 9, requires_grad=True)
    norm = torch.nn.BatchNorm1d(3).eval()
    norm.load_state_dict({part: torch.tensor(a) for part, a in IMPORTED.items()}, strict=False)
    x, y, losses = torch.tensor(X), torch.tensor(Y), []
    for _ in range(3):
        losses.append(torch.nn.functional.mse_loss(norm(x @ weight), y))
        weight = weight - 0.005 * torch.autograd.grad(losses[-1], weight)[0]
    expected = norm(x @ weight).detach().numpy()

    run = fit(g, {"x": X, "target": Y}, **OPTIONS)
    assert run.losses == pytest.approx([loss.item() for loss in losses], rel=1e-5)
    by_hand(g)
    np.testing.assert_allclose(g.get_output(), expected, atol=1e-5)
    np.testing.assert_equal(stored(g, name), IMPORTED)
    names["train"](exported, [(x, y)])
    np.testing.assert_allclose(exported(x).detach(), expected, atol=1e-5)


@pytest.mark.parametrize("is_frozen_since", [False, True])
def test_reset_brings_imported_statistics_back(model, is_frozen_since, tmp_path):
    g, name = model
    by_hand(g)
    assert not np.allclose(g[f"{name}.running_mean"].value, IMPORTED["running_mean"])
    if is_frozen_since:
        freeze(g, name)
    fit(g, {"x": X, "target": Y}, **OPTIONS)
    g.save(tmp_path / "saved.json")
    g = ComputeGraph.load(tmp_path / "saved.json")
    trial = ComputeGraph._around(starting_point(g._document), "cpu")
    g._document.reset_training()
    np.testing.assert_equal([stored(g, name), stored(trial, name)], [IMPORTED] * 2)


def test_reset_keeps_the_statistics_that_belong_to_trained_frozen_weights(model):
    g, name = model
    fit(g, {"x": X, "target": Y}, **OPTIONS)
    trained = stored(g, name)
    freeze(g, name)
    g._document.reset_training()
    np.testing.assert_equal(stored(g, name), trained)


def test_reset_brings_back_those_of_a_version_1_import():
    g = ComputeGraph.load(Path(__file__).parents[2] / "release/version1/import.gradloom.json")
    start = g._document.values[g["norm"].id, "running_mean@start", ()]
    assert not np.allclose(g["norm.running_mean"].value, start)
    g._document.reset_training()
    np.testing.assert_equal(g["norm.running_mean"].value, start)
