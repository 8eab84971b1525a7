"""A trained model never answers through a layer that has lost its weights, or never had any."""

import json

import numpy as np
import pytest

from gradloom.core import Adam, ComputeGraph, FileError, GraphError, fit, predict
from gradloom.core.exchange.files import write_model

X = np.random.default_rng(0).normal(size=(32, 3)).astype(np.float32)


def built():
    graph = ComputeGraph(device="cpu")
    block = graph.subgraph("block")
    inner = block.add_node("Dense", block.add_argument(None), units=4, name="inner")
    block.add_output(inner)
    block.add_node("Dense", inner, name="loose")
    x, y = graph.add_input(("batch", 3), name="x"), graph.add_input(("batch", 1), name="y")
    graph.add_node("BatchNorm", graph.add_node("Dense", x, units=4, name="hidden"), name="norm")
    graph.add_node("Call", "norm", subgraph=block, name="call")
    graph.add_node("Dense", "call", units=1, name="last")
    graph.add_node("MeanSquaredError", "last", y, name="loss")
    graph.add_output("last", name="out")
    return graph


def trained(graph):
    fit(graph, {"x": X, "y": X[:, :1]}, optimizer=Adam(), batch_size=32, epochs=1)
    return graph


def insert(graph, **settings):
    graph.connect(graph.add_node("Dense", "call", units=4, name="new", **settings), "last", 0)


def insert_after_the_loss(graph):
    graph.connect(graph.add_node("Dense", "last", units=1, name="new"), "out", 0)


def resize_and_freeze(graph):
    graph.configure("hidden", units=5, trainable=False)


def answers(graph):
    return np.isfinite(predict(graph, {"x": X})).all()


def assert_refused(graph, name, folder):
    (folder / "rows.csv").write_text("a,b,c\n1,2,3\n")
    for ask in (
        lambda: predict(graph, {"x": X}),
        lambda: predict(graph, folder / "rows.csv"),
        lambda: graph.compile("out"),
    ):
        with pytest.raises(GraphError, match=f"'{name}' would predict from untrained") as refusal:
            ask()
        assert refusal.value.nodes[0] == name


EDITS = [
    ("hidden", lambda graph: graph.configure("hidden", units=5)),
    ("hidden", lambda graph: graph.configure("hidden", init="he")),
    ("hidden", resize_and_freeze),
    ("call/inner", lambda graph: graph.subgraph("block").configure("inner", units=2)),
    ("new", insert),
]


@pytest.mark.parametrize(("name", "edit"), EDITS)
def test_an_edited_layer_is_refused_until_it_is_trained(tmp_path, name, edit):
    graph = built()
    edit(graph)
    assert answers(graph)
    edit(graph := trained(built()))
    graph.save(tmp_path / "model.json")
    graph = ComputeGraph.load(tmp_path / "model.json", "cpu")
    assert_refused(graph, name, tmp_path)
    assert answers(trained(graph))


def test_a_layer_that_no_loss_reaches_is_refused_only_where_it_is_used(tmp_path):
    insert_after_the_loss(graph := trained(built()))
    assert_refused(trained(graph), "new", tmp_path)
    graph.compile("last")


@pytest.mark.parametrize("is_misspelt", [False, True])
@pytest.mark.parametrize(
    ("name", "part"),
    [("last", "bias"), ("hidden", "weight"), ("call/inner", "weight"), ("norm", "running_var")],
)
def test_a_damaged_entry_is_refused(tmp_path, name, part, is_misspelt):
    graph, path = trained(built()), tmp_path / "model.json"
    graph.configure("hidden", trainable=False)
    graph.save(path)
    file = json.loads(path.read_text())
    (entry,) = (v for v in file["values"] if (v["node"], v["part"]) == (name.split("/")[-1], part))
    file["values"].remove(entry)
    file["values"] += [entry | {"part": part + "s"}] * is_misspelt
    path.write_text(json.dumps(file))
    assert_refused(ComputeGraph.load(path, "cpu"), name, tmp_path)


def test_weights_that_training_leaves_alone_are_accepted():
    insert(graph := built(), trainable=False)
    graph.connect(graph.add_node("Detach", "hidden"), "norm", 0)
    assert answers(trained(graph))


def test_weights_that_are_set_by_hand_are_accepted():
    graph = trained(built())
    before = predict(graph, {"x": X})
    insert(graph)
    graph.set_input("new.weight", np.eye(4))
    graph.fill("new.bias", 0)
    np.testing.assert_allclose(predict(graph, {"x": X}), before, rtol=1e-6)


def test_an_import_answers_until_it_is_edited_and_then_exports_only_to_train_on(tmp_path):
    write_model(trained(built())._document, tmp_path / "model.onnx", "onnx")
    graph = ComputeGraph.load(tmp_path / "model.onnx", "cpu")
    assert answers(graph)
    head = [node for node in graph if node.operation == "Dense"][-1]
    graph.configure(head, units=2)
    with pytest.raises(GraphError, match=head.name):
        answers(graph)
    with pytest.raises(FileError, match="untrained weights"):
        write_model(graph._document, tmp_path / "edited.onnx", "onnx")
    notes = write_model(graph._document, tmp_path / "edited.py", "pytorch").notes
    assert "untrained weights" in notes[0]
