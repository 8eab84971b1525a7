import json
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from gradloom.core import Adam, ComputeGraph, fit, predict
from gradloom.core.base.errors import GraphError
from gradloom.core.data import load_dataset, load_source, propose, read_table, starter_document
from gradloom.core.document.sources import ColumnUse, FileData
from gradloom.core.evaluation.predictions import predict_file
from gradloom.core.exchange.onnx_export import elementwise, verification, write_onnx
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.formats.examples import EXAMPLES
from gradloom.core.training.trainer import Trainer
from tests.core.exchange.onnx_models import read_onnx
from tests.core.nodes.cases import CASES
from tests.core.nodes.composed import COMPOSED

TRAINABLE = [name for name in EXAMPLES if name not in ("broken", "gan")]


def export(g):
    exported = write_onnx(g._document, "model.onnx")
    assert exported.difference is not None
    assert not [note for note in exported.notes if "differ" in note]
    return exported.files["model.onnx"]


def run(data, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(data, options).run(None, feeds)


def operators(data):
    return [node.op_type for node in onnx.load_from_string(data).graph.node]


def metadata(data):
    return {entry.key: entry.value for entry in onnx.load_from_string(data).metadata_props}


def one_node(type_name, shape, /, **settings):
    g = ComputeGraph(device="cpu")
    x = g.add_node("Input", name="x", shape=shape)
    g.add_output(g.add_node(type_name, x, name="it", **settings), name="y")
    return g


@cache
def trained_example(name):
    g = ComputeGraph.load(f"example:{name}", "cpu")
    arrays = load_dataset(g._document).arrays(g._document.graph)
    rows = {g._document.graph.nodes[n].name: array[:16] for n, array in arrays.items()}
    fit(g, rows, optimizer=Adam(0.003), batch_size=8, epochs=2)
    data = export(g)
    return g, data, {x.name: rows[x.name] for x in onnx.load_from_string(data).graph.input}


@pytest.mark.parametrize("name", TRAINABLE)
def test_an_example_predicts_the_same_at_any_batch_size(name):
    g, data, rows = trained_example(name)
    for size in (1, 3):
        feeds = {key: array[:size] for key, array in rows.items()}
        np.testing.assert_allclose(run(data, feeds)[0], predict(g, feeds), atol=1e-5)


@pytest.mark.parametrize("name", TRAINABLE)
def test_an_example_predicts_the_same_when_imported_again(name, tmp_path):
    g, data, rows = trained_example(name)
    again = ComputeGraph._around(read_onnx(data, tmp_path).document, "cpu")
    np.testing.assert_allclose(predict(again, rows), predict(g, rows), atol=1e-5)


def test_layers_stay_layers_under_their_names():
    g, data, _ = trained_example("resnet")
    assert {"Conv", "BatchNormalization", "GlobalAveragePool", "Gemm"} <= set(operators(data))
    graph = onnx.load_from_string(data).graph
    dense = g._document.graph.of_type("Dense")[0].name
    assert {f"{dense}.weight", f"{dense}.bias"} <= {tensor.name for tensor in graph.initializer}
    assert graph.output[0].name == g.get_output_node().name
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "batch"


@pytest.mark.parametrize("case", {case.type: case for case in CASES[::-1]}.values(), ids=str)
def test_every_node_type(case):
    exported = write_onnx(case.build("float32")[0]._document, "a.onnx")
    assert not exported.notes
    assert exported.difference < 1e-5


@pytest.mark.parametrize("build", COMPOSED)
def test_subgraphs_tuples_and_loops(build):
    assert write_onnx(build()._document, "a.onnx").difference < 1e-5


@pytest.mark.parametrize(
    ("type_name", "shape", "settings"),
    [
        ("LSTM", ("batch", "time", 3), {"units": 2}),
        ("GRU", ("batch", "time", 3), {"units": 2}),
        ("MultiHeadAttention", ("batch", "time", 4), {"heads": 2, "causal": True}),
        ("Conv2D", ("batch", 2, "height", "width"), {"stride": 2}),
        ("SliceRange", ("batch", "time"), {"axis": 1, "start": -2, "step": -2}),
        ("Slice", ("batch", 2), {"index": -1}),
        ("Pad", ("batch", "time"), {"pads": ((1, 2),), "mode": "edge"}),
        ("Reshape", ("batch", "time", 4), {"shape": ("time", "batch", -1)}),
        ("Reshape", ("batch", "time", 4), {"shape": (-1, 2)}),
    ],
)
def test_named_axes_stay_open(type_name, shape, settings):
    g = one_node(type_name, shape, **settings)
    lengths = {"batch": 3, "time": 5, "height": 6, "width": 7}
    x = np.random.default_rng(0).normal(size=[lengths.get(n, n) for n in shape]).astype("float32")
    np.testing.assert_allclose(run(export(g), {"x": x})[0], predict(g, {"x": x}), atol=1e-5)


def test_half_precision_goes_in_and_comes_out():
    g = one_node("Dense", ("batch", 3))
    g.configure("x", dtype="float16")
    x = np.ones((2, 3), "float16")
    (y,) = run(export(g), {"x": x})
    assert y.dtype == np.float16
    np.testing.assert_allclose(y, predict(g, {"x": x}), atol=2e-3)


@pytest.mark.parametrize("name", ["it.weight", "it/Gemm", "größe 😀", "a'b\"; c"])
def test_odd_names(name):
    g = one_node("Dense", ("batch", 3))
    g.rename("x", name)
    x = np.ones((2, 3), "float32")
    np.testing.assert_allclose(run(export(g), {name: x})[0], predict(g, {name: x}), atol=1e-6)


def test_what_cannot_be_exported_is_named():
    with pytest.raises(GraphError, match=r"'it' cannot be exported.*fixed lengths"):
        export(one_node("Pad", ("batch", 3), mode="wrap"))
    with pytest.raises(GraphError, match="'it'"):
        export(one_node("Conv2D", ("batch", 3)))
    with pytest.raises(GraphError, match="nothing to export"):
        export(ComputeGraph())


@pytest.mark.parametrize("has_onnxruntime", [True, False])
def test_a_wrong_export_is_noticed(monkeypatch, has_onnxruntime):
    monkeypatch.setattr(verification, "find_spec", lambda _: has_onnxruntime or None)
    document = one_node("Tanh", ("batch", 3))._document
    assert write_onnx(document, "a.onnx").difference < 1e-6
    monkeypatch.setitem(elementwise._OPERATORS, "tanh", "Sigmoid")
    exported = write_onnx(document, "a.onnx")
    assert exported.difference > 0.1
    assert "differ from the canvas" in exported.notes[0]


def confidence(logits):
    return np.exp(logits.max(1)) / np.exp(logits).sum(1)


def trained_on(source):
    source = propose(read_table(source.origin), source).source
    document = starter_document(source, load_source(source).summary)
    settings = replace(document.training, epochs=2, device="cpu")
    trainer = Trainer(document, load_dataset(document), settings)
    while not trainer.finished:
        trainer.advance()
    document.adopt(trainer.learned())
    return ComputeGraph._around(document, "cpu")


@pytest.fixture
def houses(tmp_path):
    """The file, and its columns as numbers."""
    generator = np.random.default_rng(0)
    area, year = generator.integers(30, 200, 60) / 2, generator.integers(1990, 1996, 60) + 0.5
    town, price = generator.integers(0, 3, 60).astype(float), area * 3000 + year
    area[3] = town[5] = np.nan
    lines = ["area,town,year,price,size"]
    for a, t, y, p in zip(area, town, year, price, strict=True):
        cells = [a, "" if np.isnan(t) else ["Ash", "Elm", "Oak"][int(t)], y, p]
        lines.append(",".join(map(str, [*cells, "big" if a > 60 else "small"])).replace("nan", ""))
    (path := tmp_path / "houses.csv").write_text("\n".join(lines))
    return path, {"area": area, "town": town, "year": year, "price": price}


def on_houses(houses, target, ignored, **options):
    path, numbers = houses
    uses = ColumnUse(target, "target"), ColumnUse(ignored, "ignore")
    uses += (ColumnUse("year", "feature", "number"),)
    g = trained_on(FileData(path, uses, **options))
    data = export(g)
    columns = json.loads(metadata(data)["columns"])["features"]
    assert {"name": "town", "kind": "category", "labels": ["Ash", "Elm", "Oak"]} in columns
    raw = np.stack([numbers[column["name"]] for column in columns], 1).astype("float32")
    return data, raw, predict_file(g._document, path, device="cpu").columns, g


def predicted_when_opened(data, path):
    document = decode_document(encode_document(read_onnx(data, path).document))
    assert not document.graph.of_type("Where")
    return predict_file(document, path, device="cpu").columns


def test_a_classifier_takes_raw_rows(houses):
    data, raw, expected, _ = on_houses(houses, "size", "price")
    (scores,) = run(data, {"features": raw})
    labels = np.array(json.loads(metadata(data)["labels"]))
    assert labels[scores.argmax(1)].tolist() == expected["prediction"]
    np.testing.assert_allclose(confidence(scores), expected["confidence"], atol=1e-4)
    assert predicted_when_opened(data, houses[0]) == expected


def test_a_regression_answers_in_the_targets_units(houses, tmp_path):
    data, raw, expected, g = on_houses(houses, "price", "size")
    (prices,) = run(data, {"features": raw})
    np.testing.assert_allclose(prices.ravel(), expected["prediction"], rtol=1e-6)
    assert predicted_when_opened(data, houses[0]) == expected
    changed = onnx.load_from_string(data)
    changed.graph.name = "changed by another tool"
    imported = read_onnx(changed.SerializeToString(), tmp_path)
    assert "takes raw values" in imported.notes[0]
    again = ComputeGraph._around(imported.document, "cpu")
    np.testing.assert_allclose(predict(again, {"features": raw}), prices, rtol=1e-6)
    houses[0].unlink()
    assert export(g) == data


def test_a_series_takes_raw_windows(houses):
    data, raw, expected, _ = on_houses(houses, "price", "size", window=4)
    windows = np.stack([raw[end - 4 : end] for end in range(4, 60)])
    (prices,) = run(data, {"features": windows})
    np.testing.assert_allclose(prices.ravel(), expected["prediction"][4:60], rtol=1e-6)
    assert predicted_when_opened(data, houses[0]) == expected


def test_pictures_take_raw_pixels(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), np.uint8) // [1, 2, 4]
    for number, image in enumerate(pixels.astype(np.uint8)):
        (folder := tmp_path / "ab"[number // 6]).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{number:02}.png")
    g = trained_on(FileData(tmp_path))
    data = export(g)
    (scores,) = run(data, {"images": pixels.transpose(0, 3, 1, 2).astype("float32")})
    expected = predict_file(g._document, tmp_path, device="cpu").columns
    np.testing.assert_allclose(confidence(scores), expected["confidence"], atol=1e-4)
    assert predicted_when_opened(data, tmp_path) == expected
