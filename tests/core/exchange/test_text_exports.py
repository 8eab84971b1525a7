"""Exports of a text model take their user from strings to the answers of `predict`."""

import json
import runpy

import numpy as np
import polars as pl
import pytest
from tokenizers import Tokenizer

from gradloom.core import predict
from gradloom.core.exchange.files import write_model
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
