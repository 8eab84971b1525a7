"""Large ONNX files, whose weights are cut out and mapped, held against a plain reading."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import gradloom.core as gl
from gradloom.core.base.mapped import is_mapped
from gradloom.core.document.threshold import Threshold
from gradloom.core.engine import base
from gradloom.core.exchange.files import open_model
from gradloom.core.exchange.onnx_export import write_onnx
from gradloom.core.exchange.onnx_import import large_file
from tests.core.thresholded import HEADS, classifier

X = np.random.default_rng(0).normal(size=(3, 6)).astype(np.float32)


@pytest.fixture(autouse=True)
def _all_is_large(monkeypatch):
    monkeypatch.setattr(large_file, "LARGE_BYTES", 0)
    monkeypatch.setattr(large_file, "_LEAST_BYTES", 16)
    monkeypatch.setattr(base, "_SETUP_BYTES", 1)


def model():
    generator = np.random.default_rng(1)
    weights = {name: generator.random((6, 6), np.float32) for name in "ab"}
    weights |= {name: generator.random(6, np.float32) for name in "cdef"}
    weights["keep"] = generator.random((3, 6)) < 0.7
    nodes = [
        helper.make_node("Gemm", ["x", "a"], ["h"], transB=1),
        helper.make_node("BatchNormalization", ["h", *"cdef"], ["n"]),
        helper.make_node("MatMul", ["n", "b"], ["m"]),
        helper.make_node("Where", ["keep", "m", "x"], ["y"]),
    ]
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, (3, 6)) for name in "xy")
    stored = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "g", [x], [y], stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


@pytest.mark.filterwarnings("ignore:The first axis")
@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("is_disk_full", [False, True])
def test_it_predicts_as_onnxruntime_does_even_once_the_file_is_gone(
    tmp_path, monkeypatch, is_external, is_disk_full
):
    def refuse(arrays):
        raise OSError("No space left on device")

    if is_disk_full:
        monkeypatch.setattr(large_file, "mapped_copies", refuse)
    onnx.save(model(), tmp_path / "m.onnx", save_as_external_data=is_external, size_threshold=0)
    expected = onnxruntime.InferenceSession(model().SerializeToString()).run(None, {"x": X})[0]
    graph = gl.ComputeGraph.load(tmp_path / "m.onnx")
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    assert sum(map(is_mapped, graph._document.values.values())) == (0 if is_disk_full else 6)
    np.testing.assert_allclose(gl.predict(graph, {"x": X}), expected, rtol=1e-4, atol=1e-5)


def test_a_file_that_is_cut_short_or_spoilt_opens_or_is_refused(tmp_path):
    data, generator = model().SerializeToString(), np.random.default_rng(2)
    for length in range(3, len(data), 37):
        (tmp_path / "m.onnx").write_bytes(data[:length])
        with pytest.raises(gl.FileError, match="not a whole ONNX model"):
            open_model(tmp_path / "m.onnx")
    refused = 0
    for place in range(3, len(data), 11):
        spoilt = data[:place] + generator.bytes(1) + data[place + 1 :]
        (tmp_path / "m.onnx").write_bytes(spoilt)
        try:
            open_model(tmp_path / "m.onnx")
        except gl.FileError:
            refused += 1
    assert refused


def test_an_export_gets_its_preprocessing_and_threshold_back(tmp_path):
    document = classifier(HEADS["two scores"], True)[0]._document
    document.threshold = Threshold(document.threshold_labels[0], 0.25)
    (tmp_path / "m.onnx").write_bytes(write_onnx(document, "m.onnx").files["m.onnx"])
    assert large_file.read_model_file(tmp_path / "m.onnx").weights
    opened = open_model(tmp_path / "m.onnx").document
    assert opened.threshold == document.threshold
    assert opened.preprocessing.labels == document.preprocessing.labels
