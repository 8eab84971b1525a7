"""Files of format version 2 keep opening. Once it is released, never edit the folder `version2`.

`expected.json` has what each model answered, and which rows it held out, when it was saved.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gradloom.core import ComputeGraph, generate
from gradloom.core.data import load_dataset
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.formats.document_file import encode_document, load_document
from gradloom.core.teaching.grading import grade
from tests.release.test_version1 import lost

FOLDER = Path(__file__).with_name("version2")
NAMES = sorted(path.name.split(".")[0] for path in FOLDER.glob("*.gradloom.json"))


def sample(name, folder=FOLDER):
    return folder / f"{name}.gradloom.json"


def answers(name, document):
    data, graph = load_dataset(document), ComputeGraph._around(document, "cpu")
    if name == "gan":
        outputs = generate(graph, count=4, seed=1)
    else:
        rows = {node: array[:4] for node, array in data.arrays(document.graph).items()}
        outputs = Predictor(document, "cpu").outputs(rows)
    found = {
        "validation": data.split.validation.tolist(),
        "test": data.split.test.tolist(),
        "outputs": np.ravel(outputs)[:24].astype(float).round(5).tolist(),
    }
    if name == "language":
        found["text"] = generate(graph, "the ", length=12, temperature=0)
    return found


@pytest.mark.parametrize("name", NAMES)
def test_a_trained_model_answers_what_it_did(name):
    expected = json.loads((FOLDER / "expected.json").read_bytes())[name]
    expected["outputs"] = pytest.approx(expected["outputs"], abs=2e-4)
    assert answers(name, load_document(sample(name))) == expected


@pytest.mark.parametrize("name", [name for name in NAMES if name != "side_file"])
def test_saving_it_again_loses_nothing(name):
    saved = json.loads(encode_document(load_document(sample(name)), FOLDER))
    assert set(lost(json.loads(sample(name).read_bytes()), saved)) <= {"$.version"}


def test_the_samples_hold_the_sections_that_they_are_for():
    table, gan = (load_document(sample(name)) for name in ("table", "gan"))
    assert (len(table.runs), table.threshold.probability) == (1, 0.4)
    assert [group.name for group in gan.training.groups] == ["discriminator", "generator"]
    assert len(load_document(sample("painted")).data_source.points) == 24
    (listed,) = json.loads(sample("side_file").read_bytes())["tensor_files"]
    assert (FOLDER / listed["name"]).is_file()


def test_the_exercise_is_graded_without_its_data_file(tmp_path):
    shutil.copy(sample("exercise"), tmp_path)
    graded = grade(load_document(sample("exercise", tmp_path)))
    assert [goal.met for goal in graded.goals] == [True, False, True]
