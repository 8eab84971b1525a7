"""The command line never scores rows that the weights have trained on, and says how it splits."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gradloom.core.data import load_dataset
from gradloom.core.formats.document_file import load_document

VERSION1 = Path(__file__).parents[2] / "release" / "version1"


def write(path, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def held_out(model, column):
    dataset = load_dataset(load_document(model))
    return set(column[dataset.row_names.rows[dataset.split.validation]])


def test_sorting_the_file_and_another_seed_keep_the_validation_rows(gradloom, tmp_path):
    random, model = np.random.default_rng(0), tmp_path / "model.json"
    a, label = random.normal(size=200), random.choice(["no", "yes"], 200)
    gradloom("new", write(tmp_path / "rows.csv", a=a, label=label), "--out", model)
    gradloom("train", model, "--epochs", 1, "--out", model)
    before, order = held_out(model, a), np.argsort(a)
    write(tmp_path / "rows.csv", a=a[order], label=label[order])
    gradloom("train", model, "--epochs", 1, "--seed", 1, "--out", model)
    assert held_out(model, a[order]) == before
    document = load_document(model)
    assert document.runs.by_age()[-1].setup.split_history == document.split_history


def test_new_says_which_split_it_chose_and_options_override_it(gradloom, tmp_path):
    random, model, days = np.random.default_rng(0), tmp_path / "model.json", np.arange(200)
    columns = {"day": np.datetime64("2020-01-01") + days, "shop": days % 5}
    columns |= {"a": random.normal(size=200), "y": days + random.normal(size=200)}
    data = write(tmp_path / "rows.csv", **columns)

    def new(*options):
        return json.loads(gradloom("new", data, *options, "--out", model, "--json").out)

    assert "latest rows by 'day'" in new()["split"]
    assert held_out(model, days) == set(range(160, 200))
    assert "random sample" in new("--shuffle")["split"]
    assert min(held_out(model, days)) < 20
    assert new("--group", "shop")["ignored"] == ["shop"]
    assert len(held_out(model, columns["shop"])) == 1
    assert "always holds out its last rows" in new("--window", 4, "--shuffle")["error"]


@pytest.mark.parametrize("change", ["seed", "row"])
def test_a_version_1_model_never_validates_on_its_training_rows(gradloom, tmp_path, change):
    model = Path(shutil.copy(VERSION1 / "dated.gradloom.json", tmp_path))
    data, rows = Path(shutil.copy(VERSION1 / "sales.csv", tmp_path)), np.arange(121)
    before = held_out(model, rows)
    if change == "row":
        data.write_text(data.read_text() + "2022-01-01,50,300.0\n")
    result = gradloom(
        "train", model, "--epochs", 1, "--seed", int(change == "seed"), "--out", model
    )
    assert held_out(model, rows) == (before if change == "seed" else set())
    assert ("no validation rows" in result.err) == (change == "row")
