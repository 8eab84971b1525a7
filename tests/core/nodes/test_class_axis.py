"""CrossEntropy takes its class axis from its setting or from the shapes, and never guesses."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

from gradloom.core import SGD, ComputeGraph, GraphError, analyze, fit
from gradloom.core.edits.expanding import expand
from gradloom.core.evaluation.predictions import predict_file
from gradloom.core.exchange.onnx_export import write_onnx
from gradloom.core.exchange.pytorch import write_pytorch
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.nodes.losses import class_axes, without_axis


def arrays(rank):
    generator = np.random.default_rng(rank)
    shape = (6, *[4] * (rank - 1))
    return {"x": generator.normal(size=shape), "y": generator.integers(4, size=shape[:-1])}


def expected(data, axis):
    labels = np.expand_dims(data["y"], axis)
    return -np.take_along_axis(log_softmax(data["x"], axis), labels, axis).mean()


def graph(logits, labels, **settings):
    g = ComputeGraph(device="cpu")
    x = g.add_input(("batch", *logits), name="x", dtype="float64")
    scores = g.add_node("Add", x, g.add_input(np.zeros(()), True, "shift"), name="scores")
    y = g.add_input(("batch", *labels), name="y", dtype="int64")
    g.add_node("CrossEntropy", scores, y, name="loss", **settings)
    return g


def loss_of(g, data):
    for name, array in data.items():
        g.set_input(name, array)
    g.forward()
    return g["loss"].value


def errors(g, data=None):
    return [finding for finding in analyze(g, data).findings if finding.severity == "error"]


SETTLED = [
    ((4, 4), (4,), 1, 1),
    ((4, 4), (4,), -1, -1),
    ((4, 4, 4), (4, 4), 2, 2),
    ((4, "time"), ("time",), None, 1),
    (("time", 4), ("time",), None, -1),
    ((4, "time"), ("steps",), None, 1),
    (("h", "w", 4), ("h", "w"), None, -1),
]


@pytest.mark.parametrize(("logits", "labels", "setting", "axis"), SETTLED)
def test_the_setting_or_the_names_settle_equal_lengths(logits, labels, setting, axis, tmp_path):
    g, data = graph(logits, labels, axis=setting), arrays(len(logits) + 1)
    assert errors(g) == errors(g, data) == []
    assert loss_of(g, data) == pytest.approx(expected(data, axis))
    (epoch,) = fit(g, data, optimizer=SGD(0), batch_size=6, epochs=1).epochs
    assert epoch.score == pytest.approx((data["x"].argmax(axis) == data["y"]).mean())
    np.save(tmp_path / "rows.npy", data["x"])
    columns = predict_file(g._document, tmp_path / "rows.npy", device="cpu").columns
    said = [cells for title, cells in columns.items() if title.startswith("prediction")]
    assert np.transpose(said).tolist() == data["x"].argmax(axis).reshape(6, -1).tolist()


@pytest.mark.parametrize(("logits", "labels", "setting", "axis"), SETTLED)
def test_the_exports_obey_it(logits, labels, setting, axis):
    import onnxruntime

    from tests.core.exchange.pytorch_loading import load, run

    g, data = graph(logits, labels, axis=setting), arrays(len(logits) + 1)
    assert run(load(g)[0].loss, *data.values()) == pytest.approx(expected(data, axis))
    g.add_output("loss")
    session = onnxruntime.InferenceSession(write_onnx(g._document, "m").files["m"])
    assert session.run(None, data)[0] == pytest.approx(expected(data, axis))


def test_expanding_it_keeps_the_axis_that_the_names_settle():
    g, data = graph((4, "time"), ("time",)), arrays(3)
    loss_of(g, data)
    expand(g._document, g["loss"].id)
    assert loss_of(g, data) == pytest.approx(expected(data, 1))


@pytest.mark.parametrize("rank", [3, 4])
def test_a_tie_is_asked_about_on_every_route(rank, tmp_path):
    g, data = graph([4] * (rank - 1), [4] * (rank - 2)), arrays(rank)
    assert [(f.code, f.nodes, f.fix) for f in errors(g)] == [("ambiguous-axis", ["loss"], None)]
    np.save(tmp_path / "rows.npy", data["x"])
    for route in (
        lambda: loss_of(g, data),
        lambda: fit(g, data, optimizer=SGD(1), batch_size=6, epochs=1),
        lambda: predict_file(g._document, tmp_path / "rows.npy", device="cpu"),
        lambda: write_pytorch(g._document, "model.py"),
    ):
        with pytest.raises(GraphError, match=r"'loss' cannot tell which axis.*Set its axis"):
            route()


def test_what_only_the_data_can_settle_is_no_error_until_it_is_exported_without_any():
    g, data = graph((4, 3), ("time",)), {name: a[..., :3] for name, a in arrays(3).items()}
    assert errors(g) == []
    with pytest.raises(GraphError, match="Set its axis"):
        write_pytorch(g._document, "model.py")
    assert loss_of(g, data) == pytest.approx(expected(data, 1))
    assert b"flatten" not in write_pytorch(g._document, "model.py").files["model.py"]


@pytest.mark.parametrize(
    ("layer", "settings", "axis"),
    [("Dense", {"units": 4}, -1), ("Conv1D", {"filters": 4, "kernel": 1}, 1)],
)
def test_the_fix_follows_the_layer_that_makes_the_logits(layer, settings, axis):
    g = graph((4, 4), (4,))
    scores = g.add_node(layer, "x", **settings)
    g.connect(g.add_node("Transpose", scores, axes=(0, 2, 1)), "loss")
    assert errors(g)[0].fix is None
    g.connect(g.add_node("Dropout", scores), "loss")
    errors(g)[0].fix.apply_to(g._document)
    assert (g["loss"].settings["axis"], errors(g)) == (axis, [])


def test_a_softmax_without_a_loss_is_read_along_its_own_axis(tmp_path):
    g, x = ComputeGraph(), arrays(3)["x"]
    g.add_output(g.add_node("Softmax", g.add_input(("batch", 4, 4)), axis=1))
    np.save(tmp_path / "rows.npy", x)
    columns = predict_file(g._document, tmp_path / "rows.npy", device="cpu").columns
    said = [cells for title, cells in columns.items() if title.startswith("prediction")]
    assert np.transpose(said).tolist() == x.argmax(1).tolist()


@given(st.lists(st.integers(2, 3), min_size=2, max_size=5), st.sampled_from([1, -1]))
def test_the_true_axis_is_found_unless_all_lengths_are_equal(lengths, axis):
    logits = ("batch", *lengths)
    found = class_axes(logits, without_axis(logits, axis))
    assert found == ([-1, 1] if len(set(lengths)) == 1 else [axis])


def from_version_1(g):
    file = json.loads(encode_document(g._document)) | {"version": 1}
    for scope in file, *file.get("subgraphs", []):
        for node in scope["nodes"]:
            if node["type"] == "CrossEntropy":
                del node["settings"]["axis"]
    return ComputeGraph._around(decode_document(json.dumps(file).encode()), "cpu")


@pytest.mark.parametrize("is_grouped", [False, True])
@pytest.mark.parametrize(
    ("logits", "labels", "axis"),
    [
        ((4, 4), (4,), -1),
        ((4, 4, 4), (4, 4), 1),
        (("time", 4), (4,), -1),
        ((4, "time"), ("time",), -1),
        (("h", "w", 4), ("h", "w"), 1),
    ],
)
def test_a_version_1_file_keeps_its_loss(logits, labels, axis, is_grouped):
    """Where lengths were equal, it took the last of three axes, and axis 1 of more."""
    g, data = graph(logits, labels, axis=1), arrays(len(logits) + 1)
    loss_of(g, data)
    if is_grouped:
        inner = g.subgraph("inner")
        inner.add_output(inner.add_node("CrossEntropy", *map(inner.add_node, ["Argument"] * 2)))
        g._document.remove_nodes([g["loss"].id])
        g.add_node("Loss", g.add_node("Call", "scores", "y", subgraph=inner), name="loss")
    g = from_version_1(g)
    g.forward()
    assert g["loss"].value == pytest.approx(expected(data, axis))


def test_a_version_1_file_whose_shapes_settle_it_stays_as_it_is():
    for logits, labels in (
        ((5, 3), (3,)),
        ((4, "time"), ("time",)),
        ((4, 3), ("time",)),
        (("h", "w", 4), (3, 4)),
    ):
        assert from_version_1(graph(logits, labels))["loss"].settings["axis"] is None
