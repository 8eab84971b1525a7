"""An evaluation's intervals, classes, curves and linear baseline, against scikit-learn."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression, Ridge

from gradloom.core.data import Dataset, load_dataset
from gradloom.core.data.splits.sampling import Split
from gradloom.core.document.sources import BundledData, Holdout
from gradloom.core.document.threshold import Threshold
from gradloom.core.evaluation import baselines, linear
from gradloom.core.evaluation.evaluation import (
    answer_rows,
    evaluate,
    evaluation_of,
    pooled_evaluation,
)
from gradloom.core.graph.keys import LeafKey
from tests.core.training.test_evaluation import linear as one_layer
from tests.core.training.test_evaluation import table


def arrays(features, target):
    rows = np.arange(len(target))
    split = Split(rows[:-20], rows[-20:], rows[:0])
    return Dataset("arrays", {"features": features, "target": target}, split)


@pytest.mark.parametrize("shape", [(6,), (4, 3), (1100,)], ids=["table", "window", "wide"])
@pytest.mark.parametrize(("classes", "places"), [(0, 1), (0, 3), (2, 1), (2, 3), (4, 1)])
def test_the_linear_baseline_is_scikit_learns(shape, classes, places):
    generator = np.random.default_rng(0)
    features = (generator.normal(size=(80, *shape)) * 2 + 1).astype(np.float32)
    flat = features.reshape(80, -1).astype(float)
    target = flat[:, :places] + generator.normal(size=(80, places))
    target = np.digitize(target, np.arange(classes - 1)) if classes else target
    dataset = arrays(features, target)
    found = linear.fit_linear(dataset, target, classes).outputs(dataset, dataset.split.validation)
    for place, y in enumerate(target[:-20].T):
        if classes:
            model = LogisticRegression(solver="newton-cg", tol=1e-7).fit(flat[:-20], y)
            assert found[:, place] == pytest.approx(model.predict_proba(flat[-20:]), abs=2e-3)
        else:
            assert found[:, place] == pytest.approx(Ridge().fit(flat[:-20], y).predict(flat[-20:]))


def test_huge_columns_that_repeat_each_other_can_be_fitted():
    x = np.random.default_rng(1).normal(size=(60, 1))
    dataset = arrays(np.float32(x * [1e30, 1e30, 0]), x)
    found = linear.fit_linear(dataset, x, 0).outputs(dataset, dataset.split.validation)
    assert found == pytest.approx(x[-20:], abs=1e-5)


def test_large_data_is_cut_down_and_the_name_says_so(monkeypatch):
    monkeypatch.setattr(linear, "_MOST_NUMBERS", 30 * 32 * 32)
    target = np.arange(80)[:, None] % 2
    pictures = (
        np.random.default_rng(2).random((80, 1, 64, 64), np.float32) + target[..., None, None]
    )
    dataset = arrays(pictures, target)
    model = linear.fit_linear(dataset, target, 2)
    assert model.name == "logistic regression on 30 of the training rows with smaller pictures"
    assert np.array_equal(model.outputs(dataset, np.arange(80)).argmax(-1), target)
    assert linear.fit_linear(dataset, target.repeat(70, 1), 2) is None


@pytest.fixture
def payments(tmp_path):
    """A model of random weights on a table with a rare class, and the class's probabilities."""
    generator = np.random.default_rng(3)
    a, b, c, noise = generator.normal(size=(4, 400)).round(3)
    is_fraud = a - b + noise / 2 > 1.3
    columns = {"a": a, "b": b, "c": c, "kind": np.where(is_fraud, "fraud", "ok")}
    document, dataset, outputs = one_layer(table(tmp_path, columns, ["kind"]), "CrossEntropy", 2)
    document.preprocessing = dataset.preprocessing
    odds = np.exp(outputs(dataset.features))
    return document, dataset, is_fraud, odds[:, 0] / odds.sum(1)


def test_the_json_is_of_the_rare_class_and_obeys_the_threshold(payments):
    document, dataset, is_fraud, chances = payments
    document.threshold = Threshold("fraud", 0.3)
    training, rows = dataset.split[:2]
    result = evaluate(document, dataset, "validation")
    found = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    actual, own = is_fraud[rows], chances[rows]
    model = LogisticRegression(tol=1e-8).fit(dataset.features[training], is_fraud[training])
    plain = model.predict_proba(dataset.features[rows])[:, 1]

    assert (found["positive_class"], found["threshold"]) == ("fraud", 0.3)
    for figures, stated in ((found, own), (found["baselines"]["linear"], plain)):
        assert figures["f1"] == pytest.approx(oracle.f1_score(actual, stated >= 0.3))
        assert figures["auc"] == pytest.approx(oracle.roc_auc_score(actual, stated))
        assert figures["log_loss"] == pytest.approx(oracle.log_loss(actual, stated), rel=1e-3)
    assert found["baselines"]["constant"]["average_precision"] == pytest.approx(actual.mean())
    assert all(low < found[name] < high for name, (low, high) in found["intervals"].items())
    expected = oracle.precision_recall_fscore_support(actual, own >= 0.3, labels=[True, False])
    for name, values in zip(("precision", "recall", "f1", "rows"), expected, strict=True):
        if name != "f1":
            assert [one[name] for one in found["classes"].values()] == pytest.approx(values)
    assert result.curves[0].at(0.3).recall == found["classes"]["fraud"]["recall"]
    assert result.confusion.counts[:, 0].sum() == np.sum(own >= 0.3)
    bins = calibration_curve(actual, own, n_bins=len(result.calibration.rows), strategy="quantile")
    assert np.allclose((result.calibration.observed, result.calibration.predicted), bins)
    assert result.linear_remark.startswith("A linear model beats the network: AUC")

    document.threshold = Threshold("ok", 0.5)
    turned = evaluate(document, dataset, "validation")
    assert turned.positive == "ok"
    assert turned.scores["f1"].value == pytest.approx(oracle.f1_score(~actual, own <= 0.5))


def test_a_network_that_is_linear_does_not_earn_its_keep(payments):
    document, dataset, _, _ = payments
    dense = document.graph.find("dense").id
    document.values.put(LeafKey(dense, "weight"), np.float32([[4, 0], [-4, 0], [0, 0]]))
    document.values.put(LeafKey(dense, "bias"), np.float32([-5, 0]))
    document.training = replace(document.training, metric="auc")
    result = evaluate(document, dataset, "validation")
    assert (result.metric, result.standing) == ("auc", "far better")
    assert result.linear_remark.startswith("A linear model does as well, within noise: AUC 0.9")


def test_the_linear_model_is_fitted_once_and_not_for_a_glance(payments, monkeypatch):
    document, dataset, _, _ = payments
    fits = []
    monkeypatch.setattr(linear, "_NUMBERS_A_SAMPLED_ROW", 100)
    monkeypatch.setattr(baselines, "fit_linear", lambda *given: fits.append(given))
    evaluate(document, dataset, "validation", most_rows=1)
    assert not fits
    for part in ("validation", "training"):
        evaluate(document, dataset, part)
    assert len(fits) == 1


def test_other_rows_of_one_class_keep_the_references_baselines(payments):
    document, dataset, is_fraud, _ = payments
    named = {name: array[is_fraud] for name, array in dataset.named_arrays.items()}
    rows = np.arange(is_fraud.sum())
    other = Dataset("frauds", named, Split(rows[:0], rows[:0], rows), dataset.preprocessing)
    document.training = replace(document.training, metric="auc")
    result = evaluation_of(answer_rows(document, other, rows, dataset), "test")
    found = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (found["metric"], found["positive_class"]) == ("accuracy", "fraud")
    assert found["auc"] is found["intervals"]["auc"] is found["classes"]["ok"]["recall"] is None
    assert found["undefined"]["auc"] == "All of these rows are of one class."
    assert found["baselines"]["constant"]["accuracy"] == 0
    assert found["baselines"]["linear"]["accuracy"] > 0.5


def test_pooled_folds_score_all_rows_together(payments):
    document, dataset, is_fraud, chances = payments
    halves = np.split(np.arange(400), 2)
    folds = [
        answer_rows(document, replace(dataset, split=Split(rest, held, held[:0])), held)
        for held, rest in (halves, halves[::-1])
    ]
    auc = pooled_evaluation(folds, "validation").scores["auc"]
    assert auc.value == pytest.approx(oracle.roc_auc_score(is_fraud, chances))
    assert auc.baseline.score == 0.5
    assert auc.linear.score > 0.9


def test_the_rows_of_one_subject_count_as_one_case(tmp_path):
    generator = np.random.default_rng(4)
    subjects = np.arange(600) // 10
    level = generator.normal(size=60)[subjects] * 9 + generator.normal(size=600)
    columns = {"subject": subjects, "x": generator.normal(size=600), "level": level}
    source = table(tmp_path, columns, ["level"], holdout=Holdout(group="subject"))
    document, _, _ = one_layer(source, "MeanSquaredError", 1)
    dataset = load_dataset(document)
    grouped, alone = (
        evaluate(document, data, "validation").scores["mae"]
        for data in (dataset, replace(dataset, partition=None))
    )
    assert grouped.value == alone.value
    assert np.ptp(grouped.interval) > 2.5 * np.ptp(alone.interval)
    training, rows = dataset.split[:2]
    plain = Ridge().fit(dataset.features[training], level[training]).predict(dataset.features[rows])
    assert grouped.linear.score == pytest.approx(np.abs(plain - level[rows]).mean(), rel=1e-4)


def test_tokens_are_one_hot_unless_the_next_is_to_be_predicted():
    tokens = np.random.default_rng(5).integers(4, size=(200, 3))
    target = np.c_[tokens[:, 1] % 2]
    dataset = arrays(tokens, target)
    found = linear.fit_linear(dataset, target, 2).outputs(dataset, dataset.split.validation)
    assert np.array_equal(found.argmax(-1), target[-20:])
    assert linear.fit_linear(dataset, np.roll(tokens, -1, 1), 4) is None


def test_a_long_window_keeps_its_latest_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(linear, "_WINDOW_NUMBERS", 4)
    columns = {"level": np.random.default_rng(6).normal(size=200).cumsum().round(2)}
    source = table(tmp_path, columns, ["level"], window=9, holdout=Holdout(ordered=True))
    _, dataset, _ = one_layer(source, "MeanSquaredError", 1)
    (training, rows), target = dataset.split[:2], dataset.target.reshape(-1, 1)
    latest = dataset.features[:][:, -4:, 0]
    model = linear.fit_linear(dataset, target, 0)
    expected = Ridge().fit(latest[training], target[training, 0]).predict(latest[rows])
    assert model.name == "ridge regression with shorter windows"
    assert model.outputs(dataset, rows)[:, 0] == pytest.approx(expected, abs=1e-4)


def test_a_threshold_makes_balanced_accuracy_the_headline():
    document, dataset, _ = one_layer(BundledData("xor"), "CrossEntropy", 2)
    assert evaluate(document, dataset, "validation").metric == "accuracy"
    document.threshold = Threshold("1", 0.2)
    assert evaluate(document, dataset, "validation").metric == "balanced_accuracy"


def test_copies_do_not_narrow_a_classs_intervals(payments):
    document, dataset, _, _ = payments
    once = answer_rows(document, dataset, np.arange(400), with_linear=False).answer_set
    copies = np.arange(400).repeat(9)
    often = answer_rows(document, dataset, copies, with_linear=False).answer_set
    plain, copied = (
        answers.figures()["classes"]["ok"] for answers in (once, replace(often, clusters=copies))
    )
    assert copied.rows == 9 * plain.rows
    assert copied.recall_interval == pytest.approx(plain.recall_interval, abs=2e-3)
    assert copied.precision_interval == pytest.approx(plain.precision_interval, abs=2e-3)
