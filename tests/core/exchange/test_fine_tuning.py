"""What an imported model keeps through training, editing and saving."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

from gradloom.core import SGD, ComputeGraph, analyze, fit, predict
from gradloom.core.edits.expanding import expand
from gradloom.core.edits.grouping import group
from gradloom.core.evaluation.predictions import predict_file
from tests.core.exchange.onnx_models import error_messages, model_of, noise

X, FIRST, SECOND = noise(4, 3), noise(3, 3), noise(3, 2)


def loaded(folder, *nodes):
    weights = [numpy_helper.from_array(FIRST, "v"), numpy_helper.from_array(SECOND, "w")]
    (folder / "model.onnx").write_bytes(model_of(nodes, ["n", 3], weights).SerializeToString())
    return ComputeGraph.load(folder / "model.onnx")


def saved(graph, folder):
    graph.save(folder / "saved.json")
    return ComputeGraph.load(folder / "saved.json")


@pytest.fixture
def graph(tmp_path):
    first = helper.make_node("MatMul", ["x", "v"], ["h"], "first")
    return loaded(tmp_path, first, helper.make_node("MatMul", ["h", "w"], ["y"], "second"))


def train(graph):
    graph.add_node("MeanSquaredError", "second", graph.add_input(("batch", 2), name="target"))
    fit(graph, {"x": X, "target": X[:, :2]}, optimizer=SGD(0.1), batch_size=4, epochs=2)
    assert not np.allclose(predict(graph, {"x": X}), X @ FIRST @ SECOND, atol=1e-3)


def grouped(document, node_id):
    group(document, document.graph, [node_id])


@pytest.mark.parametrize("edit", [lambda *_: None, grouped, expand])
def test_reset_returns_to_the_imported_weights(graph, edit, tmp_path):
    train(graph)
    edit(graph._document, graph["first"].id)
    graph = saved(graph, tmp_path)
    graph._document.reset_training()
    np.testing.assert_allclose(predict(graph, {"x": X}), X @ FIRST @ SECOND, atol=1e-5)


def test_reset_leaves_a_frozen_layer_as_it_is(graph):
    train(graph)
    learned = graph._document.values[graph["first"].id, "weight", ()]
    graph._document.set_settings(graph["first"].id, {"trainable": False})
    graph._document.reset_training()
    np.testing.assert_allclose(predict(graph, {"x": X}), X @ learned @ SECOND, atol=1e-5)


def test_scores_of_unknown_meaning_come_with_the_number_of_the_highest(graph, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    columns = predict_file(graph._document, tmp_path / "rows.npy").columns
    assert columns["prediction"] == (X @ FIRST @ SECOND).argmax(1).tolist()
    np.testing.assert_allclose(columns["score 1"], (X @ FIRST @ SECOND)[:, 1], atol=1e-5)


def test_a_placeholders_finding_gives_the_reason(tmp_path):
    with pytest.warns(UserWarning, match="placeholder"):
        graph = loaded(tmp_path, helper.make_node("Tanh", ["x"], ["y"], slope=2))
    assert "attribute 'slope' is not supported" in error_messages(saved(graph, tmp_path))[0]


def test_an_empty_tensor_with_a_named_axis_can_be_analysed():
    graph = ComputeGraph()
    graph.add_output(graph.add_input(("batch", 2, 0)))
    assert "shape-mismatch" not in [finding.code for finding in analyze(graph).findings]
