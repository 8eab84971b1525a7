"""`new --from`, and what becomes of its graph."""

import json

import numpy as np

from gradloom.core.data import read_table
from gradloom.core.evaluation.predictions import predict_file
from gradloom.core.formats.document_file import load_document
from tests.core.data.pretrained_models import onnx_bytes, write_photos
from tests.core.exchange.onnx_models import by_onnxruntime


def test_a_fine_tuned_model_learns_and_its_export_agrees(gradloom, tmp_path):
    photos = write_photos(tmp_path / "photos")
    (tmp_path / "model.onnx").write_bytes(onnx_bytes("softmax"))
    made = gradloom("new", photos, "--from", "model.onnx", "--out", "tuned.json", "--json")
    assert "ImageNet's mean" in " ".join(json.loads(made.out)["notes"])
    trained = json.loads(gradloom("train", "tuned.json", "--out", "tuned.json", "--json").out)
    assert (trained["validation"]["accuracy"], trained["findings"]) == (1, [])
    assert gradloom("convert", "tuned.json", "tuned.onnx").status == 0
    document = load_document(tmp_path / "tuned.json")
    pixels = read_table(photos, document.data_source.reading).columns[0].values
    scores = by_onnxruntime((tmp_path / "tuned.onnx").read_bytes(), {"x": pixels.astype("f4")})
    chances = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    found = predict_file(document, photos, probabilities=True).probabilities
    np.testing.assert_allclose(np.column_stack(list(found.values())), chances, atol=1e-5)

    refused = gradloom("new", photos, "--from", "tuned.json", "--out", "tuned.json")
    assert refused.status == 2
    assert load_document(tmp_path / "tuned.json").progress.step
    assert gradloom("new", photos, "--from", "tuned.onnx", "--out", "again.json").status == 0
    again = load_document(tmp_path / "again.json")
    assert again.data_source.reading == document.data_source.reading
