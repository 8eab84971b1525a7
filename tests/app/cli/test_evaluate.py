"""`gradloom evaluate`: its keys, its report, and what it refuses."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gradloom.core.data import BUNDLED
from gradloom.core.evaluation import cross_validation

CLASS_METRICS = {"accuracy", "balanced_accuracy", "auc", "average_precision", "f1", "log_loss"}


def result(gradloom, *arguments):
    run = gradloom(*arguments, "--json")
    assert run.status == 0, run.err
    return json.loads(run.out)


@pytest.fixture
def table(gradloom):
    values = np.random.default_rng(0).normal(size=(60, 2)).round(2)
    lines = [f"{a},{b},{'yes' if a > 0 else 'no'}\n" for a, b in values]
    Path("table.csv").write_text("a,b,y\n" + "".join(lines))
    result(gradloom, "new", "table.csv", "--target", "y", "--out", "start.json")


def test_held_out_rows_and_folds_give_the_same_keys(gradloom, table):
    run = result(gradloom, "train", "start.json", "--epochs", 2, "--out", "model.json")
    saved = Path("model.json").read_bytes()
    own = result(gradloom, "evaluate", "model.json")
    folded = result(gradloom, "evaluate", "model.json", "--folds", 2, "--epochs", 1)
    assert (own["part"], own["rows"], folded["rows"]) == ("validation", 12, 60)
    assert own["accuracy"] == pytest.approx(run["validation"]["accuracy"])
    for scores in (own, folded, *folded["folds"]):
        assert scores.keys() > CLASS_METRICS == scores["intervals"].keys()
        assert scores["classes"]["yes"].keys() >= {"precision", "recall", "rows"}
        assert scores["baselines"].keys() == {"constant", "linear"}
    assert Path("model.json").read_bytes() == saved
    text = gradloom("evaluate", "model.json").out
    assert text.startswith("Scored on the 12 validation rows.")
    assert f"{own['auc']:.3f}" in text


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 1, "has not been trained"),
        ("--folds 1", 2, "at least 2 folds"),
        ("--folds 61", 2, "only 60 rows"),
        ("--folds 2 --part test", 2, "Leave out DATA and --folds"),
        ("--epochs 3", 2, "--folds"),
        ("--sheet one", 2, "for DATA"),
    ],
)
def test_what_cannot_be_done_is_named(gradloom, table, arguments, status, message):
    run = gradloom("evaluate", "start.json", *arguments.split(), "--json")
    assert run.status == status
    assert message in json.loads(run.out)["error"]


def test_a_model_that_holds_nothing_out_has_no_rows_to_score(gradloom, table):
    result(gradloom, "new", "table.csv", "--target", "y", "--validation", 0, "--out", "all.json")
    result(gradloom, "train", "all.json", "--epochs", 1, "--out", "all.json")
    assert "No rows are held out" in gradloom("evaluate", "all.json").err
    assert "All 60 rows are among those" in gradloom("evaluate", "all.json", "table.csv").err


def test_ctrl_c_ends_the_folds_without_a_result(gradloom, table, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(cross_validation.Trainer, "run", interrupt)
    run = gradloom("evaluate", "start.json", "--folds", 2)
    assert (run.status, run.out) == (130, "")
    assert "Fold 1 of 2" in run.err


def test_a_folder_of_pictures_is_scored_by_its_subfolders(gradloom):
    random = np.random.default_rng(0)
    for root, label, number in np.ndindex(2, 2, 6):
        (path := Path(f"set{root}/{['dark', 'light'][label]}")).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(100 * label, 100 * label + 120, (4, 4), np.uint8)
        Image.fromarray(pixels).save(path / f"{number}.png")
    result(gradloom, "new", "set0", "--out", "model.json")
    result(gradloom, "train", "model.json", "--epochs", 1, "--out", "model.json")
    rows = result(gradloom, "predict", "model.json", "set1")["predictions"]
    scores = result(gradloom, "evaluate", "model.json", "set1")
    assert scores["accuracy"] == np.mean([r["file"].startswith(r["prediction"]) for r in rows])
    assert scores["trained_rows"] == 0  # although the pictures' names are those of training


def test_a_model_without_preprocessing_takes_the_last_column_as_its_target(gradloom):
    pixels, digits = (array[:40] for array in BUNDLED["digits"].load())
    np.savetxt("pixels.csv", pixels.reshape(40, -1), delimiter=",")
    np.savetxt("digits.csv", np.c_[pixels.reshape(40, -1), digits], delimiter=",")
    result(gradloom, "train", "example:digits", "--epochs", 1, "--out", "model.json")
    rows = result(gradloom, "predict", "model.json", "pixels.csv")["predictions"]
    scores = result(gradloom, "evaluate", "model.json", "digits.csv")
    assert scores["accuracy"] == np.mean([row["prediction"] for row in rows] == digits)
    assert "lacks the target" in gradloom("evaluate", "model.json", "pixels.csv").err
