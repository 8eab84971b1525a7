"""From a table to a saved threshold and probabilities, on the command line and in Python."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from gradloom.app.cli import main
from gradloom.core import ComputeGraph, DataError, GraphError, choose_threshold, predict
from gradloom.core.data import load_dataset
from gradloom.core.formats.document_file import load_document
from tests.core.thresholded import GIVES_THE_CLASS, HEADS, ROWS, classifier

metrics = pytest.importorskip("sklearn.metrics")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its rare class, 'Gone', is the first."""
    folder, random = tmp_path_factory.mktemp("threshold"), np.random.default_rng(0)
    rows = random.normal(size=(800, 3))
    lines = [f"{a:.3f},{b:.3f},{'Gone' if a + noise > 1 else 'Kept'}" for a, b, noise in rows]
    (folder / "rows.csv").write_text("\n".join(["a,b,fate", *lines]))
    path = folder / "model.gradloom.json"
    new = "new", folder / "rows.csv", "--test", 0.2
    for command in (new, ("train", path, "--epochs", 2, "--device", "cpu")):
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, command), "--out", str(path)])
    return path


def test_a_threshold_for_a_recall_is_chosen_on_validation_rows_and_saved(gradloom, model):
    run = gradloom("evaluate", model, "--recall", 0.8, "--out", "m.json", "--json")
    report, table = json.loads(run.out), model.with_name("rows.csv")
    for _ in range(2):  # earlier predictions may be replaced
        assert not gradloom("predict", "m.json", table, "--probabilities", "--out", "p.csv").status
    with Path("p.csv").open() as saved:
        rows = list(csv.DictReader(saved))
    said = np.array([row["prediction"] == "Gone" for row in rows])
    chance = np.array([float(row["probability Gone"]) for row in rows])
    assert said.tolist() == (chance >= report["threshold"]).tolist()
    dataset = load_dataset(load_document("m.json"))
    is_gone, split = dataset.target == 0, dataset.split
    for part, figures in (
        (split.validation, report["chosen"]),
        (split.test, report["classes"]["Gone"]),
    ):
        assert figures["recall"] == pytest.approx(metrics.recall_score(is_gone[part], said[part]))
        assert figures["precision"] == pytest.approx(
            metrics.precision_score(is_gone[part], said[part])
        )
    recalls = metrics.precision_recall_curve(is_gone[split.validation], chance[split.validation])[1]
    assert report["chosen"]["recall"] == pytest.approx(recalls[recalls >= 0.8].min())

    graph = ComputeGraph.load(model)
    assert choose_threshold(graph, recall=0.8) == report["chosen"]
    assert (predict(graph, table) == "Gone").tolist() == said.tolist()
    assert predict(graph, table, probabilities=True)["Gone"].tolist() == chance.tolist()

    assert "Choose it again" in gradloom("train", "m.json", "--epochs", 1, "--out", "m.json").err
    assert "Choose it again" in gradloom("evaluate", "m.json").err
    gradloom("evaluate", "m.json", "--threshold", "none", "--out", "m.json")
    assert load_document("m.json").threshold is None


def test_folds_keep_the_positive_class_of_the_model(gradloom, model):
    """In a balanced file, the later label would be the positive one."""
    rows = "".join(f"{n},{n % 3},{('Gone', 'Kept')[n % 2]}\n" for n in range(20))
    Path("even.csv").write_text("a,b,fate\n" + rows)
    gradloom("evaluate", model, "--threshold", 0.5, "--positive", "Kept", "--out", "kept.json")
    for arguments, positive in (((model, "even.csv"), "Gone"), (("kept.json",), "Kept")):
        run = gradloom("evaluate", *arguments, "--folds", 2, "--epochs", 1, "--json")
        report = json.loads(run.out)
        assert {part["positive_class"] for part in (report, *report["folds"])} == {positive}


def test_the_other_class_can_be_the_positive_one(gradloom, model):
    run = gradloom(
        "evaluate",
        model,
        "--precision",
        0.9,
        "--positive",
        "kept",
        "--part",
        "validation",
        "--json",
    )
    report = json.loads(run.out)
    assert report["positive_class"] == "Kept"
    assert report["classes"]["Kept"]["precision"] == report["chosen"]["precision"] >= 0.9
    assert "these same rows" in run.err
    assert load_document(model).threshold is None


@pytest.mark.parametrize("option", ["--recall", "--precision", "--threshold"])
def test_a_share_may_be_a_percentage(gradloom, model, option):
    plain, percentage = (gradloom("evaluate", model, option, share) for share in ("0.4", "40%"))
    assert (percentage.status, percentage.out) == (0, plain.out)


@pytest.mark.parametrize(("labels", "positive"), [(("0.0", "1.0"), 0), (("False", "True"), "0")])
def test_the_positive_class_is_spelt_as_freely_as_in_a_file(gradloom, labels, positive):
    Path("t.csv").write_text("a,y\n" + "".join(f"{n % 7},{labels[n % 2]}\n" for n in range(40)))
    gradloom("new", "t.csv", "--target", "y", "--out", "t.json")
    gradloom("train", "t.json", "--epochs", 1, "--out", "t.json")
    chosen = choose_threshold(ComputeGraph.load("t.json"), probability=0.3, positive=positive)
    assert chosen.positive_class == labels[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--recall 80", "such as 0.8"),
        ("--recall most", "0.8 or 80%"),
        ("--precision 120%", "at most 1"),
        ("--threshold 30", "from 0 to 1"),
        ("--threshold high", "f1 or none"),
        ("--recall 0.8 --precision 0.5", "only one"),
        ("--recall 0.8 --positive yes", "'Gone', 'Kept'"),
        ("--recall 0.8 --folds 3", "fresh"),
        ("--positive Kept", "--threshold"),
        ("--out scores.json", "--json"),
    ],
)
def test_a_mistaken_option_is_named(gradloom, model, options, words):
    run = gradloom("evaluate", model, *options.split())
    assert run.status == 2
    assert words in run.err


@pytest.mark.filterwarnings("ignore:The threshold rests on only")
@pytest.mark.parametrize("head", ["two scores", "sigmoid"])
def test_a_threshold_is_chosen_on_arrays(head):
    graph, chances = classifier(HEADS[head], has_labels=False)
    is_yes = ROWS[:, 0] > 0
    target = {"which": is_yes * 1} if head == "two scores" else {"yes": is_yes[:, None] * 1.0}
    chosen = choose_threshold(graph, {"x": ROWS, **target})
    best = max(metrics.f1_score(is_yes, chances[:, 1] >= least) for least in chances[:, 1])
    listed = predict(graph, {"x": ROWS}, probabilities=True)["1"]
    assert listed == pytest.approx(chances[:, 1], abs=1e-6)
    assert chosen.f1 == pytest.approx(best)
    assert metrics.f1_score(is_yes, listed >= graph.threshold) == pytest.approx(best)
    with pytest.raises(DataError, match="no data of its own"):
        choose_threshold(graph, recall=0.5)


@pytest.mark.parametrize("code", [GIVES_THE_CLASS, HEADS["a spare class"]])
def test_a_threshold_needs_the_scores_of_two_classes(code):
    graph, _ = classifier(code, has_labels=False)
    with pytest.raises(GraphError, match="two classes"):
        graph.threshold = 0.3
    assert graph.threshold is None
