"""Exports of a text model take their user from strings to the answers of `predict`."""

import json
import runpy

import numpy as np
import polars as pl
import pytest
from tokenizers import Tokenizer

from gradloom.app.workers.example_rows import encode_draft
from gradloom.app.workers.explaining import explain_example
from gradloom.app.workers.live_model import LiveModel
from gradloom.core import predict
from gradloom.core.data.hub_text import taking_text
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.own.records import Draft
from gradloom.core.exchange.files import open_model, write_model
from gradloom.core.exchange.onnx_export import write_onnx
from gradloom.core.explanations.records import Focus
from tests.core.text_model import text_model

COLUMNS = {
    "review": ["A good film", "你好 BAD  <b>meal</b> ✓", "bad " * 50],
    "stars": [1.0, 4.0, 2.0],
}

pytestmark = pytest.mark.filterwarnings("ignore:.*longer than the 32 tokens")


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return text_model(tmp_path_factory.mktemp("reviews"), has_number=True)[0]


def assert_as_predicted(graph, scores):
    shares = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    expected = predict(graph, pl.DataFrame(COLUMNS), probabilities=True)
    np.testing.assert_allclose(shares.T, list(expected.values()), atol=1e-5)


def test_an_onnx_file_carries_its_tokenizer(graph, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    written = write_model(graph._document, tmp_path / "model.onnx", "onnx")
    assert "'tokenizer.review'" in " ".join(written.notes)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    rows = Tokenizer.from_str(metadata["tokenizer.review"]).encode_batch(COLUMNS["review"])
    raw = {"review": np.array([r.ids for r in rows]), "stars": np.float32([COLUMNS["stars"]]).T}
    feeds = {name: raw[c[0]["name"]] for name, c in json.loads(metadata["columns"]).items()}
    assert_as_predicted(graph, session.run(None, feeds)[0])


def test_a_pytorch_script_takes_strings(graph, tmp_path):
    pytest.importorskip("torch")
    write_model(graph._document, tmp_path / "model.py", "pytorch")
    script = runpy.run_path(tmp_path / "model.py")
    model = script["load_model"]()
    inputs = (script["prepare"](COLUMNS, names) for names in script["COLUMNS"].values())
    assert_as_predicted(graph, model(*inputs).detach().numpy())
    assert script["predict"](model, COLUMNS) == list(predict(graph, pl.DataFrame(COLUMNS)))


def test_a_hub_classifier_without_data_goes_from_strings_to_its_answers(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    from tests.core.exchange.hub.test_texts import by_transformers, saved

    texts, folder = ["The good films!", "bad"], tmp_path / "bert"
    expected, _ = by_transformers(folder, saved(folder, head="ForSequenceClassification"), texts)
    document = open_model(folder).document
    write_model(document, tmp_path / "model.py", "pytorch")
    script = runpy.run_path(tmp_path / "model.py")
    scores = script["load_model"]()(**script["prepare"](texts))
    np.testing.assert_allclose(scores.detach().numpy(), expected, atol=1e-5)
    assert b"tokenizer.text" in write_onnx(document, "model.onnx").files["model.onnx"]

    model = LiveModel(taking_text(document))
    draft = Draft(texts={"text": texts[0]})
    example = Example(0, encode_draft(Example(), draft, model).own, draft.texts)
    found = explain_example(model, example, Focus(label=0)).explanation
    assert found.answer.value == pytest.approx(
        np.exp(expected[0, 0]) / np.exp(expected[0]).sum(), abs=1e-5
    )
    assert sorted(word for word, _ in found.ranked_words) == ["!", "The", "films", "good"]
