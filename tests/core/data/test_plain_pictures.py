"""An imported model takes a folder of pictures in whatever layout its Input has."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from gradloom.core import ComputeGraph, evaluate
from gradloom.core.api.functions import document_of
from gradloom.core.data.new_rows import read_new_rows
from gradloom.core.document.document import Document
from gradloom.core.document.images import ImageTransform
from gradloom.core.document.sources import ReadOptions
from gradloom.core.evaluation.predictions import predict_file

PIXELS = np.random.default_rng(0).integers(0, 256, (2, 70, 90, 3), np.uint8)
FIRST = PIXELS.transpose(0, 3, 1, 2)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "new").mkdir()
    for number, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(tmp_path / "new" / f"{number}.png")
    return tmp_path / "new"


def fed(shape, origin, **reading):
    document = Document()
    node = document.graph.add_node("Input", "x", {"shape": ("batch", *shape)}).id
    return read_new_rows(document, [node], origin, ReadOptions(**reading)).arrays[node][:]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((70, 90, 3), PIXELS), (("h", "w", 3), PIXELS), ((3, "h", "w"), FIRST), ((3, 70, "w"), FIRST)],
)
def test_pictures_keep_their_pixels_in_the_inputs_layout(photos, tmp_path, shape, expected):
    np.save(tmp_path / "new.npy", PIXELS)
    for origin in (photos, tmp_path / "new.npy"):
        np.testing.assert_allclose(fed(shape, origin), expected / 255, atol=1e-6)


def test_what_the_input_fixes_is_met_and_the_rest_can_be_chosen(photos, tmp_path):
    assert fed((35, "w", 1), photos).shape == (2, 35, 45, 1)
    assert fed((3, "h", "w"), photos, image_shape=(3, 8, 9)).shape == (2, 3, 8, 9)
    assert fed((8, 9), photos).shape == (2, 8, 9)
    assert fed((64,), photos).shape == (2, 64)
    Image.fromarray(PIXELS[0, ..., 0]).save(grey := tmp_path / "grey.png")
    np.testing.assert_allclose(fed((3, "h", "w"), grey)[0], FIRST[0, [0, 0, 0]] / 255, atol=1e-6)
    normalised = fed((70, 90, 3), photos, image_transform=ImageTransform().with_pixels("imagenet"))
    expected = (PIXELS / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    np.testing.assert_allclose(normalised, expected, atol=1e-5)


@pytest.mark.parametrize(("gain", "white"), [(1, 1), (1 / 255, 255)])
def test_a_keras_model_answers_each_listed_row_as_onnxruntime_does(photos, tmp_path, gain, white):
    weights = np.random.default_rng(1).normal(size=(2, 3, 70, 90)).astype("f4") / 100
    graph = helper.make_graph(
        [
            helper.make_node("Mul", ["x", "gain"], ["s"]),
            helper.make_node("Transpose", ["s"], ["t"], perm=[0, 3, 1, 2]),
            helper.make_node("Conv", ["t", "w"], ["c"]),
            helper.make_node("Flatten", ["c"], ["y"]),
        ],
        "keras",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 70, 90, 3])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 2])],
        [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(np.float32(gain), "gain")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    pixels = (PIXELS / 255 * white).astype("f4")
    (scores,) = onnxruntime.InferenceSession(path).run(None, {"x": pixels})
    (listed := tmp_path / "list.csv").write_text("file\n1.png\ngone.png\n0.png\n")
    columns = predict_file(document_of(ComputeGraph.load(path)), listed, device="cpu").columns
    assert columns["file"] == ["1.png", "gone.png", "0.png"]
    near = [pytest.approx(score, abs=1e-4) for score in scores[:, 0]]
    assert columns["score 0"] == [near[1], None, near[0]]


def test_python_evaluates_a_folder_by_a_labels_file(photos, tmp_path):
    graph = ComputeGraph(device="cpu")
    pixels = graph.add_input(("batch", 1, 1, 1))
    graph.add_output(graph.add_node("Flatten", pixels))
    (labels := tmp_path / "a" / "shades.csv").parent.mkdir()
    labels.write_text("file,label\n1.png,10.5\n0.png,10.5\n")
    assert evaluate(graph, photos, labels=labels).mae == pytest.approx(10, abs=0.02)
