"""Files of format version 1 keep opening. Never edit what the folder `version1` holds.

The release wrote those models, and `expected.json` has its predictions and held-out rows for each.
`keys.txt` lists the keys of its schema. A later key gets a later sample.
"""

import json
import shutil
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from gradloom.core import ComputeGraph, CosineDecay, Momentum, predict
from gradloom.core.data import load_dataset
from gradloom.core.document.search_space import (
    CategoricalDistribution,
    Hyperparameter,
    RangeDistribution,
)
from gradloom.core.document.state import Progress, TrainingSettings
from gradloom.core.evaluation.predictions import predict_file
from gradloom.core.formats.document_file import decode_document, encode_document, load_document
from gradloom.core.formats.graph_file.entries import GraphFile
from gradloom.core.graph.keys import LeafKey
from gradloom.core.sweeps.start import data_owner
from gradloom.core.sweeps.sweep import Sweep

FOLDER = Path(__file__).with_name("version1")
EXPECTED = json.loads((FOLDER / "expected.json").read_bytes())
SAMPLE = FOLDER / "every_key.gradloom.json"
WRITTEN = json.loads(SAMPLE.read_bytes())


def keys_used(written, decoded):
    if isinstance(decoded, msgspec.Struct):
        yield from ((type(decoded).__name__, key) for key in written)
        for field in msgspec.structs.fields(decoded):
            if field.encode_name in written:
                yield from keys_used(written[field.encode_name], getattr(decoded, field.name))
    elif isinstance(decoded, dict):
        yield from keys_used(list(written.values()), list(decoded.values()))
    elif isinstance(decoded, list | tuple):
        for pair in zip(written, decoded, strict=True):
            yield from keys_used(*pair)


def lost(written, saved, path="$"):
    """The places where `saved` lacks what was written. It may add what was left to defaults."""
    if isinstance(written, dict) and isinstance(saved, dict):
        for key, value in written.items():
            yield from lost(value, saved.get(key), f"{path}.{key}")
    elif isinstance(written, list) and isinstance(saved, list) and len(written) <= len(saved):
        for index, value in enumerate(written):
            yield from lost(value, saved[index], f"{path}[{index}]")
    elif written != saved:
        yield path


def test_the_sample_uses_every_key():
    lines = SAMPLE.with_name("keys.txt").read_text().splitlines()
    used = defaultdict(set)
    for entry, key in keys_used(WRITTEN, msgspec.json.decode(SAMPLE.read_bytes(), type=GraphFile)):
        used[entry].add(key)
    # The entries' names are not in a file, and may change.
    assert sorted(sorted(line.split()[1:]) for line in lines) == sorted(map(sorted, used.values()))


def test_saving_it_again_loses_nothing():
    saved = json.loads(encode_document(load_document(SAMPLE), SAMPLE.parent))
    # A hint for text editors is not kept, and a small tensor is written as numbers.
    assert set(lost(WRITTEN, saved)) <= {"$.$schema", "$.version", "$.values[0].tensor.base64"}


def test_it_computes_what_it_did():
    graph = ComputeGraph.load(SAMPLE)
    graph.set_input("x", np.array([[2.0, 1.0]]))
    graph.set_input("y", np.array([0]))
    graph.forward()
    assert graph["größe"].value.tolist() == [[5.5, -1.5]]
    assert graph["scores"].value.tolist() == [[-2.75, 5.5]]
    assert graph.get_loss() == pytest.approx(0.5 * np.log1p(np.exp(8.25)))


def test_it_reads_and_scales_new_rows_as_it_did(tmp_path):
    rows = tmp_path / "rows.csv"
    rows.write_bytes("Relevé\nlength;width\n2,0;12\n1,5;8\n".encode("cp1252"))
    with pytest.warns(UserWarning, match="Relevé"):
        assert list(predict(ComputeGraph.load(SAMPLE), rows)) == ["oak", "érable"]


def test_its_training_state_has_the_right_values():
    document, weight = load_document(SAMPLE), LeafKey(3, "weight")
    assert document.training == TrainingSettings(
        Momentum(0.05, 0.8, 0.001), 4, 7, 12, "cpu", 0.25, CosineDecay(7, 0.1), 5, 2.5, 3
    )
    assert document.progress == Progress("Momentum", step=9, epoch=2, position=4, draws=8)
    np.testing.assert_array_equal(document.gradients[weight], [[np.nan, np.inf], [-np.inf, 1]])
    assert document.moments[weight].arrays[0].tolist() == [[1, 2], [3, 4]]
    assert document.curves.validation_loss.values.tolist() == [1.5, 1.25]
    assert dict(document.search_space) == {
        Hyperparameter(None, "learning_rate"): RangeDistribution(1e-4, 0.1, log=True),
        Hyperparameter(3, "units"): CategoricalDistribution((2, 16)),
        Hyperparameter(14, "units"): RangeDistribution(2, 8),
    }


def test_its_runs_have_the_right_values():
    runs = load_document(SAMPLE).runs
    first, failed, pruned, complete = (runs[number] for number in (1, 2, 3, 4))
    assert (first.is_pinned, first.is_edited, first.figures.validation_score) == (True, True, 0.625)
    assert first.setup.values[LeafKey(3, "weight")].tolist() == [[1, 2], [3, -4.5]]
    assert first.setup.values[LeafKey(14, "bias", (5, 11))].tolist() == [7, 8]
    assert (failed.trial.state, failed.trial.error) == ("failed", "The loss is NaN.")
    assert (pruned.trial.sweep, pruned.trial.number, pruned.trial.score) == (1, 2, 1.5)
    assert pruned.setup.data_source.origin == SAMPLE.resolve().parent / "tables" / "days.xlsx"
    assert complete.trial.values == {"conv.kernel": (3, 5)}


@pytest.fixture(params=["as released", "saved again"])
def opened(request):
    def load(name):
        document = load_document(FOLDER / f"{name}.gradloom.json")
        if request.param == "as released":
            return document
        return decode_document(encode_document(document, FOLDER), FOLDER)

    return load


@pytest.mark.parametrize("name", EXPECTED)
def test_a_trained_model_predicts_what_it_did(opened, name):
    expected = EXPECTED[name]
    columns = predict_file(opened(name), FOLDER / expected["data"]).columns
    for column in expected.keys() & {"prediction", "confidence"}:
        assert columns[column] == pytest.approx(expected[column], abs=2e-4)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_trained_model_keeps_its_split(opened, name):
    split = load_dataset(opened(name)).split
    assert split.validation.tolist() == EXPECTED[name]["validation"]
    assert split.test.tolist() == EXPECTED[name]["test"]


@pytest.mark.parametrize("name", ["import", "dated"])
def test_a_study_can_be_resumed(tmp_path, name):
    study = shutil.copytree(FOLDER / "studies" / name, tmp_path / "study")
    document = load_document(FOLDER / f"{name}.gradloom.json")
    document.training = replace(document.training, epochs=2)
    document.search_space.put(
        Hyperparameter(None, "learning_rate"), CategoricalDistribution((0.01, 0.02))
    )
    dataset = load_dataset(data_owner(document))
    with closing(Sweep(document, dataset, trials=1, study=study)) as sweep:
        assert len(sweep.ended) == 1


def test_a_date_that_was_a_feature_stays_one_number_when_it_is_fitted_afresh(tmp_path):
    written = json.loads((FOLDER / "dated.gradloom.json").read_bytes())
    written["data"]["columns"][0]["role"] = "feature"
    shutil.copy(FOLDER / "sales.csv", tmp_path)
    (path := tmp_path / "dated.json").write_text(json.dumps(written | {"preprocessing": None}))
    dataset = load_dataset(load_document(path))
    assert [encoder.width for encoder in dataset.preprocessing.features] == [1, 1]
