"""Exports prepare dates and missing marks as `predict` does."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from gradloom.core import ComputeGraph, predict
from gradloom.core.data import load_source, starter_document
from gradloom.core.document.sources import FileData, ReadOptions
from gradloom.core.document.state import TrainingSettings
from gradloom.core.exchange.onnx_export import write_onnx
from gradloom.core.formats.document_file import save_document
from gradloom.core.training.trainer import Trainer
from tests.core.exchange.pytorch_loading import load

onnxruntime = pytest.importorskip("onnxruntime")

EPOCH = datetime(1970, 1, 1)
NEW = {
    "size": [2.0, None, -200, -1],
    "when": [
        datetime(2021, 5, 1, 8),
        datetime(2031, 12, 31, 23, 45),
        None,
        datetime(1969, 2, 3, 5),
    ],
    "heat": [-1, -200, 3, 0],
    "shop": ["a", "b", None, "b"],
    "opens": ["08:00", "9:30", "17:00", None],
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A graph, and its answers for the new rows."""
    folder, generator = tmp_path_factory.mktemp("columns"), np.random.default_rng(0)
    rows = {
        "size": generator.uniform(1, 4, 150).round(2),
        "when": [datetime(2021, 1, 1) + timedelta(hours=79 * n) for n in range(150)],
        "heat": generator.normal(size=150),
        "shop": generator.choice(["a", "b"], 150),
        "opens": [f"{hour}:00" for hour in generator.integers(7, 18, 150)],
        "y": generator.normal(size=150),
    }
    rows["y"] += [5 * (t.hour % 2 + t.month % 2 + t.weekday() + t.hour / 6) for t in rows["when"]]
    pl.DataFrame(rows).write_csv(folder / "old.csv")
    pl.DataFrame(NEW).write_csv(folder / "new.csv")
    source = FileData(folder / "old.csv", reading=ReadOptions(missing=("-200", "size=-1")))
    document = starter_document(source, load_source(source).summary, TrainingSettings())
    trainer = Trainer(document, load_source(source), TrainingSettings(epochs=2, device="cpu"))
    list(trainer.run(1000))
    document.adopt(trainer.learned())
    assert len(document.preprocessing.features[1].unused) < 5
    save_document(document, folder / "model.json")
    graph = ComputeGraph.load(folder / "model.json", device="cpu")
    with pytest.warns(UserWarning, match="Column"):
        return graph, np.ravel(predict(graph, folder / "new.csv"))


def test_onnx_takes_each_date_as_one_number(trained):
    graph, expected = trained
    (model,) = write_onnx(graph._document, "model.onnx").files.values()
    session = onnxruntime.InferenceSession(model)
    days = [np.nan if when is None else (when - EPOCH) / timedelta(days=1) for when in NEW["when"]]
    raw = [NEW["size"], days, NEW["heat"], [0, 1, None, 1], [8 / 24, 9.5 / 24, 17 / 24, None]]
    found = session.run(None, {session.get_inputs()[0].name: np.array(raw, np.float32).T})[0]
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-4)


@pytest.mark.parametrize("spelled", [lambda when: when, lambda when: when and f"{when}+05:30"])
def test_pytorch_takes_dates_and_their_text(trained, spelled):
    graph, expected = trained
    model, names = load(graph)
    rows = names["prepare"]({**NEW, "when": list(map(spelled, NEW["when"]))})
    np.testing.assert_allclose(names["restore"](model(rows))["y"], expected, atol=1e-4)
