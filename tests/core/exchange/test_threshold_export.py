"""Exports name the class that the threshold gives, or say that they cannot."""

import numpy as np
import pytest

from gradloom.core import SGD, fit
from gradloom.core.document.threshold import STALE_THRESHOLD, Threshold
from gradloom.core.evaluation.predictions import predict_file
from gradloom.core.exchange.files import open_model, write_model
from gradloom.core.exchange.onnx_export import write_onnx
from gradloom.core.exchange.pytorch import write_pytorch
from tests.core.exchange.pytorch_loading import load, torch
from tests.core.thresholded import GIVES_THE_CLASS, HEADS, ROWS, between, classifier, rows_file

onnxruntime = pytest.importorskip("onnxruntime")


def session_of(document):
    exported = write_onnx(document, "model.onnx")
    return onnxruntime.InferenceSession(exported.files["model.onnx"]), exported


@pytest.mark.parametrize(("number", "head"), list(enumerate(HEADS)))
def test_both_exports_give_the_thresholded_class(number, head):
    graph, chances = classifier(HEADS[head])
    document, positive = graph._document, number // 2 % 2 if number else 1
    plain, _ = session_of(document)
    least = between(chances[:, positive], 0.2)
    document.threshold = Threshold(document.threshold_labels[positive], least)
    expected = np.where(chances[:, positive] >= least, positive, 1 - positive)
    assert (expected != chances.argmax(1)).any()

    session, exported = session_of(document)
    names = [output.name for output in session.get_outputs()]
    assert names == [plain.get_outputs()[0].name, "label", "probabilities"]
    output, label, probabilities = session.run(None, {"x": ROWS})
    assert output.tolist() == plain.run(None, {"x": ROWS})[0].tolist()
    assert label.tolist() == expected.tolist()
    assert probabilities == pytest.approx(chances, abs=1e-5)
    metadata = session.get_modelmeta().custom_metadata_map
    assert Threshold(metadata["positive"], float(metadata["threshold"])) == document.threshold
    assert exported.difference < 1e-5

    model, script = load(graph)
    prediction = model(torch.tensor(ROWS)).detach()
    assert script["classify"](prediction).tolist() == expected.tolist()
    assert script["probabilities"](prediction).numpy() == pytest.approx(chances, abs=1e-5)


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize("head", ["two scores", "sigmoid"])
def test_an_export_opens_with_its_threshold(tmp_path, head, has_labels):
    graph, chances = classifier(HEADS[head], has_labels)
    document, path = graph._document, tmp_path / "model.onnx"
    document.threshold = Threshold(document.threshold_labels[0], between(chances[:, 0], 0.8))
    path.write_bytes(write_onnx(document, path.name).files[path.name])
    opened = open_model(path).document
    assert (opened.threshold, opened.is_threshold_stale) == (document.threshold, False)
    assert len(opened.graph.of_type("Output")) == 1
    ours, theirs = (predict_file(each, rows_file(tmp_path)) for each in (document, opened))
    assert theirs.columns["prediction"] == ours.columns["prediction"]


def test_an_input_keeps_a_name_that_the_threshold_would_take():
    graph, _ = classifier(HEADS["softmax"])
    graph.rename("x", "label")
    graph._document.threshold = Threshold("yes", 0)
    session, exported = session_of(graph._document)
    name = session.get_outputs()[1].name
    assert session.run([name], {"label": ROWS})[0].all()
    assert any(f"'{name}'" in note for note in exported.notes)


def test_an_export_that_cannot_apply_the_threshold_says_so(tmp_path):
    graph, _ = classifier(GIVES_THE_CLASS)
    document = graph._document
    document.threshold = Threshold("yes", 0.25)
    session, exported = session_of(document)
    assert len(session.get_outputs()) == 1
    weights = write_model(document, tmp_path / "m.safetensors", "safetensors")
    for notes in (exported.notes, write_pytorch(document, "m.py").notes, weights.notes):
        assert any("yourself: 'yes' is predicted from a probability of 0.25" in n for n in notes)


def test_an_export_warns_of_a_threshold_for_other_weights(tmp_path):
    graph, _ = classifier(HEADS["softmax"])
    document = graph._document
    document.threshold = Threshold("yes", 0.25)
    assert STALE_THRESHOLD not in write_model(document, tmp_path / "a.py", "pytorch").notes
    fit(
        graph, {"x": ROWS, "which": (ROWS[:, 0] > 0) * 1}, optimizer=SGD(1), batch_size=64, epochs=1
    )
    assert STALE_THRESHOLD in write_model(document, tmp_path / "b.py", "pytorch").notes
