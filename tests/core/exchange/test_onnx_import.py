"""ONNX import, against onnxruntime."""

import random
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from gradloom.core import Adam, ComputeGraph, fit, predict
from gradloom.core.base.errors import FileError, GradloomError, GraphError
from gradloom.core.exchange import onnx_backend
from gradloom.core.exchange.onnx_export import write_onnx
from gradloom.core.exchange.onnx_import import is_onnx
from gradloom.core.ir.primitives.views import Slice
from gradloom.core.lowering.lower import lower
from tests.core.exchange.onnx_models import (
    by_onnxruntime,
    error_messages,
    model_of,
    noise,
    opened,
    types_in,
)

SHARED = Path(__file__).parents[4] / "shared" / "data"


@pytest.mark.skipif(not (SHARED / "mnist.onnx").exists(), reason="needs the shared models")
def test_mnist_reads_digits_in_any_batch_and_fine_tunes():
    data = (SHARED / "mnist.onnx").read_bytes()
    graph, notes = opened(data)
    assert is_onnx(data)
    assert notes == []
    block = ["Conv2D", "ReLU", "MaxPool2D"]
    assert types_in(graph) == ["Input", *block, *block, "Reshape", "Dense", "Output"]
    digits = np.array([0, 3, 5, 7])
    images = [Image.open(SHARED / f"digits/{digit}.jpg").convert("L") for digit in digits]
    x = np.array([image.resize((28, 28)) for image in images], np.float32)[:, None] / 255
    scores = predict(graph, {"Input3": x})
    expected = [by_onnxruntime(data, {"Input3": row[None]})[0] for row in x]
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    assert scores.argmax(1).tolist() == digits.tolist()

    model = graph._document.graph
    labels = model.add_node("Input", "labels", {"shape": ["batch"], "dtype": "int64"})
    loss = model.add_node("CrossEntropy")
    model.connect(model.of_type("Dense")[0].id, loss.id, 0)
    model.connect(labels.id, loss.id, 1)
    fit(graph, {"Input3": x, "labels": digits + 1}, optimizer=Adam(0.01), batch_size=4, epochs=30)
    assert predict(graph, {"Input3": x}).argmax(1).tolist() == (digits + 1).tolist()


def test_a_model_that_mixes_its_rows_keeps_its_batch():
    model = model_of([helper.make_node("Softmax", ["x"], ["y"], axis=0)], [2, 3])
    graph, notes = opened(model.SerializeToString())
    assert graph._document.graph.find("x").settings["shape"] == (2, 3)
    assert "stays fixed at 2" in notes[0]


@pytest.mark.parametrize("seed", range(24))
def test_windows_agree_with_onnxruntime(seed):
    pick = random.Random(seed)
    operator = ("Conv", "ConvTranspose", "MaxPool", "AveragePool")[seed % 4]
    rank = pick.randint(1, 2 + ("Pool" in operator))
    kernel, x = pick.choices((2, 3), k=rank), noise(2, 4, *pick.choices((5, 6), k=rank))
    options = {"kernel_shape": kernel, "strides": pick.choices((1, 2), k=rank)}
    options |= pick.choice([{"pads": pick.choices((0, 1), k=2 * rank)}, {"auto_pad": "SAME_LOWER"}])
    weights = [] if "Pool" in operator else [noise(4, 2, *kernel)]
    options |= {"group": 2} if weights else {"ceil_mode": int("pads" in options)}
    node = helper.make_node(operator, ["x", *"w" * len(weights)], ["y"], **options)
    model = model_of([node], x.shape, [numpy_helper.from_array(w, "w") for w in weights])
    expected = by_onnxruntime(model.SerializeToString(), {"x": x})
    np.testing.assert_allclose(onnx_backend.run_model(model, [x])[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("operator", "more", "options", "right"),
    [
        ("ReduceProd", [[1]], {"keepdims": 0}, lambda x: x.prod(1)),
        ("CumSum", [-1], {}, lambda x: x.cumsum(-1)),
        ("Slice", [[-1], [-9], [1], [-2]], {}, lambda x: x[:, ::-2]),
        ("Tile", [[2, 3]], {}, lambda x: np.tile(x, (2, 3))),
        ("Trilu", [1], {"upper": 0}, lambda x: np.tril(x, 1)),
        ("Pad", [[0, -1, 0, 2]], {}, lambda x: np.pad(x[:, 1:], ((0, 0), (0, 2)))),
    ],
)
def test_run_node_agrees_with_numpy(operator, more, options, right):
    node = helper.make_node(operator, list("xabcd")[: 1 + len(more)], ["y"], **options)
    x = noise(3, 5)
    np.testing.assert_allclose(onnx_backend.run_node(node, [x, *more])[0], right(x), atol=1e-6)


@pytest.mark.parametrize(("operator", "options"), [("Det", {}), ("Tanh", {"slope": 2})])
def test_what_is_unsupported_is_named_and_never_computed(operator, options):
    nodes = [helper.make_node(operator, ["x"], ["a"], "odd", **options)]
    model = model_of([*nodes, helper.make_node("Relu", ["a"], ["y"])], ["n", 2, 2])
    graph, notes = opened(model.SerializeToString())
    assert types_in(graph) == ["Input", f"onnx.{operator}", "ReLU", "Output"]
    assert "'odd'" in notes[0]
    assert operator in error_messages(graph)[0]
    with pytest.raises(GradloomError):
        predict(graph, {"x": noise(1, 2, 2)})
    with pytest.raises(GraphError, match=operator):
        onnx_backend.run_model(model, [noise(1, 2, 2)])


def with_weight(weight):
    return model_of([helper.make_node("Add", ["x", "w"], ["y"])], ["n", 2], [weight])


def test_external_data_comes_only_from_the_models_folder(tmp_path):
    folder, outside = tmp_path / "model", tmp_path / "outside.bin"
    folder.mkdir()
    for path in (outside, folder / "w.bin"):
        path.write_bytes(np.float32([1, 2]).tobytes())
    (folder / "link.bin").symlink_to(outside)

    def kept_in(location):
        weight = TensorProto(name="w", dims=[2], data_type=1, data_location=TensorProto.EXTERNAL)
        weight.external_data.add(key="location", value=location)
        return opened(with_weight(weight).SerializeToString(), folder)[0]

    assert predict(kept_in("w.bin"), {"x": np.ones((1, 2))}).tolist() == [[2, 3]]
    for location in ("../outside.bin", str(outside), "link.bin"):
        with pytest.raises(FileError, match="own folder"):
            kept_in(location)
    with pytest.raises(FileError, match="missing"):
        kept_in("gone.bin")


def test_damaged_models_get_clear_errors():
    whole = with_weight(numpy_helper.from_array(noise(2), "w")).SerializeToString()
    for data in (b"<html>", *(whole[:length] for length in range(len(whole)))):
        with pytest.raises(FileError, match="not a whole ONNX model"):
            opened(data)
    with pytest.raises(FileError, match="lacks the float32 values"):
        opened(with_weight(TensorProto(name="w", dims=[2**40], data_type=1)).SerializeToString())
    ring = [helper.make_node("Add", ["x", "y"], ["a"]), helper.make_node("Relu", ["a"], ["y"])]
    with pytest.raises(FileError, match="cycle"):
        opened(model_of(ring, [2]).SerializeToString())


@pytest.mark.parametrize("steps", [4, "time"])
def test_a_recurrent_layer_comes_back_from_our_own_export(steps):
    graph = ComputeGraph("cpu")
    model = graph._document.graph
    x = model.add_node("Input", "x", {"shape": ["batch", steps, 3]})
    layer, output = model.add_node("GRU", settings={"units": 2}), model.add_node("Output")
    model.connect(x.id, layer.id, 0)
    model.connect(layer.id, output.id, 0)
    again, notes = opened(write_onnx(graph._document, "gru.onnx").files["gru.onnx"])
    assert notes == []
    assert ("While" in types_in(again)) == (steps == "time")
    feeds = {"x": noise(2, 4, 3)}
    np.testing.assert_allclose(predict(again, feeds), predict(graph, feeds), atol=1e-5)


def test_a_named_axis_whose_length_a_reshape_assumes_is_fixed():
    shape = numpy_helper.from_array(np.array([0, 9, 2, 2]), "shape")
    model = model_of([helper.make_node("Reshape", ["x", "shape"], ["y"])], ["n", "t", 4], [shape])
    graph, notes = opened(model.SerializeToString())
    assert graph._document.graph.find("x").settings["shape"] == ("batch", 9, 4)
    assert "'t' is fixed at 9" in notes[0]


def test_an_index_into_a_stored_table_may_count_from_the_end():
    table = noise(4, 3)
    model = model_of([helper.make_node("Gather", ["w", "x"], ["y"])], ["n"])
    model.graph.initializer.append(numpy_helper.from_array(table, "w"))
    model.graph.input[0].type.tensor_type.elem_type = TensorProto.INT64
    graph, _ = opened(model.SerializeToString())
    np.testing.assert_array_equal(predict(graph, {"x": np.array([-1, 0, -4])}), table[[3, 0, 0]])
    assert graph["w"].settings["trainable"]
    with pytest.raises(GradloomError, match="-5"):
        predict(graph, {"x": np.array([-5])})


def test_a_weight_that_is_computed_from_stored_ones_counts_as_stored():
    weight, x = noise(2, 1, 3), noise(2, 1, 5)
    nodes = [
        helper.make_node("Concat", ["w", "w"], ["both"], axis=0),
        helper.make_node("Conv", ["x", "both"], ["y"]),
    ]
    data = model_of(nodes, ["n", 1, 5], [numpy_helper.from_array(weight, "w")]).SerializeToString()
    expected = by_onnxruntime(data, {"x": x})
    np.testing.assert_allclose(predict(opened(data)[0], {"x": x}), expected, atol=1e-5)


def test_a_layer_with_whole_numbers_for_weights_is_a_placeholder():
    weight = numpy_helper.from_array(np.ones((2, 1, 3), np.int8), "w")
    model = model_of([helper.make_node("Conv", ["x", "w"], ["y"])], ["n", 1, 5], [weight])
    assert "its weight is int8" in opened(model.SerializeToString())[1][0]


@pytest.mark.parametrize("equation", ["ab,bc,cd->da", "...b,cb", "ba,ca", "ab,ab->a", "ab,cd->c"])
def test_einsum_agrees_with_numpy(equation):
    arrays = list(noise(equation.count(",") + 1, 3, 3))
    node = helper.make_node("Einsum", list("xyz")[: len(arrays)], ["r"], equation=equation)
    expected = np.einsum(equation, *arrays)
    np.testing.assert_allclose(onnx_backend.run_node(node, arrays)[0], expected, atol=1e-5)


def test_gather_elements_never_strays_into_another_row():
    node = helper.make_node("GatherElements", ["x", "i"], ["y"], axis=1)
    with pytest.raises(GradloomError):
        onnx_backend.run_node(node, [noise(2, 3), np.array([[3], [0]])])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"start": 0}, Slice(0, 0, "time", 1)),
        ({"step": -1}, Slice(0, -1, "time", -1)),
        ({"start": 1, "step": 2}, Slice(0, 1, "?", 2)),
        ({"start": 0, "step": -1}, Slice(0, 0, "?", -1)),
    ],
)
def test_a_range_of_an_open_axis_lowers_with_its_settings(settings, expected):
    graph = ComputeGraph()
    graph.add_node("SliceRange", graph.add_input(("time", 2)), **settings)
    assert lower(graph._document.graph).builder.ops[-1].primitive == expected
