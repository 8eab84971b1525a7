"""Metrics, their intervals and thresholds, against scikit-learn and SciPy."""

import math
import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as oracle

from gradloom.core.base.errors import DataError
from gradloom.core.tasks import (
    ACCURACY,
    AUC,
    CLASSIFICATION,
    MAE,
    METRICS,
    R2,
    REGRESSION,
    RMSE,
    Answers,
    metrics_of,
)
from gradloom.core.tasks.positive import positive_class
from gradloom.core.tasks.thresholds import ThresholdCurve
from gradloom.core.tasks.uncertainty import compare_paired, compare_scores, interval, row_clusters

NUMBER_ORACLES = {
    "rmse": lambda *pair, **weights: math.sqrt(oracle.mean_squared_error(*pair, **weights)),
    "mae": oracle.mean_absolute_error,
    "r2": oracle.r2_score,
}


def classified(seed, rows, classes, places=1, absent=0, positive=1):
    """Answers of some skill, whose probabilities have many ties."""
    generator = np.random.default_rng(seed)
    actual = generator.integers(classes - absent, size=(rows, places))
    odds = generator.integers(1, 5, (rows, places, classes)) + 1.0 * np.eye(classes)[actual]
    return Answers(actual, odds.argmax(-1), odds / odds.sum(-1, keepdims=True), positive)


def measured(seed, rows, places=1):
    generator = np.random.default_rng(seed)
    actual, noise = generator.normal(size=(2, rows, places)) * 10.0 ** np.arange(places)
    return Answers(actual + 5, actual + 5 + noise / 2)


def class_oracle(answers, weights=None):
    count, weighted = answers.soft.shape[-1], {"sample_weight": weights}
    actual, predicted = answers.actual.ravel(), answers.predicted.ravel()
    soft = answers.soft.reshape(-1, count)
    ranked = [answers.positive] if count == 2 else np.unique(actual)
    averaging = {"pos_label": answers.positive} if count == 2 else {"average": "macro"}

    def one_against_rest(score):
        return np.mean([score(actual == c, soft[:, c], **weighted) for c in ranked])

    with warnings.catch_warnings(action="ignore"):  # of classes that are only predicted
        return {
            "accuracy": oracle.accuracy_score(actual, predicted, **weighted),
            "balanced_accuracy": oracle.balanced_accuracy_score(actual, predicted, **weighted),
            "auc": one_against_rest(oracle.roc_auc_score),
            "average_precision": one_against_rest(oracle.average_precision_score),
            "f1": oracle.f1_score(actual, predicted, **averaging, **weighted),
            "log_loss": oracle.log_loss(actual, soft, labels=range(count), **weighted),
        }


def scores(task, answers):
    return {metric.name: metric.compute(answers) for metric in metrics_of(task)}


@pytest.mark.parametrize(
    "shape",
    [
        {"classes": 2},
        {"classes": 2, "positive": 0},
        {"classes": 3},
        {"classes": 5, "absent": 3},
        {"classes": 25},
        {"classes": 4, "places": 3},
        {"classes": 2, "places": 70},
    ],
    ids=str,
)
def test_scores_of_classes_are_scikit_learns(shape):
    answers = classified(0, 60, **shape)
    assert scores(CLASSIFICATION, answers) == pytest.approx(class_oracle(answers), rel=1e-12)


def test_tags_are_scored_one_by_one():
    answers = classified(1, 50, 2, places=3)
    each = [class_oracle(answers.at_place(place)) for place in range(3)]
    found = scores(CLASSIFICATION, answers)
    assert found == pytest.approx({name: np.mean([tag[name] for tag in each]) for name in found})
    assert found["auc"] == pytest.approx(oracle.roc_auc_score(answers.actual, answers.soft[..., 1]))


def test_very_many_pixels_are_ranked_by_a_sample(monkeypatch):
    answers = classified(9, 30, 2, places=1000)
    exact = AUC.compute(answers)
    monkeypatch.setattr("gradloom.core.tasks.answers._MOST_RANKED", 3000)
    low, high = interval(AUC, AUC.formula(answers))
    assert answers.for_ranking.actual.shape == (30, 100)
    assert exact - 0.04 < low < exact < high < exact + 0.04


def test_a_certain_mistake_costs_what_it_does_in_scikit_learn():
    answers = Answers(np.c_[[0, 1, 1]], np.c_[[0, 0, 1]], np.eye(2)[np.c_[[0, 0, 1]]])
    assert scores(CLASSIFICATION, answers) == pytest.approx(class_oracle(answers))


def test_a_class_that_the_model_lacks_is_wrong_and_among_the_rest():
    answers = classified(2, 40, 2)
    answers.actual[:4] = 2
    actual, found = answers.actual.ravel(), scores(CLASSIFICATION, answers)
    assert found["auc"] == pytest.approx(oracle.roc_auc_score(actual == 1, answers.soft[:, 0, 1]))
    assert found["f1"] == pytest.approx(oracle.f1_score(actual == 1, answers.predicted == 1))
    assert found["log_loss"] == pytest.approx(oracle.log_loss(actual[4:], answers.soft[4:, 0]))


@pytest.mark.parametrize("places", [1, 3])
@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_scores_of_numbers_are_scikit_learns_in_any_unit(places, unit):
    plain = measured(3, 40, places)
    answers = Answers(plain.actual * unit, plain.predicted * unit)
    for metric in metrics_of(REGRESSION):
        factor, estimate = 1 if metric is R2 else unit, metric.formula(answers)
        expected = NUMBER_ORACLES[metric.name](plain.actual, plain.predicted)
        assert estimate.value / factor == pytest.approx(expected)
        span = np.divide(interval(metric, estimate), factor)
        assert span == pytest.approx(interval(metric, metric.formula(plain)))


def test_redrawn_features_count_by_their_variance():
    answers = replace(measured(4, 30, 3), is_reconstruction=True)
    expected = oracle.r2_score(answers.actual, answers.predicted, multioutput="variance_weighted")
    assert R2.compute(answers) == pytest.approx(expected)


def test_what_is_undefined_says_why():
    one_class = classified(5, 20, 2, absent=1)
    one_value = Answers(np.full((7, 1), 0.1), np.c_[:7.0])
    undefined = set()
    for task, answers in ((CLASSIFICATION, one_class), (REGRESSION, one_value)):
        for metric in metrics_of(task):
            estimate = metric.formula(answers)
            has_none = interval(metric, estimate) is None
            assert math.isnan(estimate.value) == bool(estimate.reason) == has_none
            undefined |= {metric.name} if has_none else set()
    assert undefined == {"balanced_accuracy", "auc", "average_precision", "f1", "r2"}


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_rows_influence_is_the_derivative_by_its_weight(classes):
    answers = classified(6, 300, classes) if classes else measured(6, 300, 2)
    nudge = 1e-6 * np.random.default_rng(0).normal(size=300)

    def expected(weights):
        if classes:
            return class_oracle(answers, weights)
        pair = answers.actual, answers.predicted
        return {name: f(*pair, sample_weight=weights) for name, f in NUMBER_ORACLES.items()}

    up, down = expected(1 + nudge), expected(1 - nudge)
    for name in up:
        moved = METRICS[name].formula(answers).influence @ nudge
        assert moved == pytest.approx((up[name] - down[name]) / 2, rel=0.02), name


@pytest.mark.parametrize("right", [0, 1, 17, 39, 40])
def test_accuracy_has_wilsons_interval(right):
    answers = Answers(np.ones((40, 1), int), np.c_[np.arange(40) < right].astype(int))
    expected = stats.binomtest(right, 40).proportion_ci(method="wilson")
    assert interval(ACCURACY, ACCURACY.formula(answers)) == pytest.approx(expected)


@pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
def test_intervals_cover_the_truth_and_copies_do_not_narrow_them(metric):
    def drawn(seed, rows):
        return classified(seed, rows, 2) if metric.scores_classes else measured(seed, rows)

    truth = metric.compute(drawn(1000, 50_000))
    spans = [interval(metric, metric.formula(drawn(seed, 150))) for seed in range(150)]
    assert 0.9 <= np.mean([low <= truth <= high for low, high in spans]) < 1

    answers, copies = drawn(0, 150), np.arange(150).repeat(9)
    soft = None if answers.soft is None else answers.soft[copies]
    estimate = metric.formula(Answers(answers.actual[copies], answers.predicted[copies], soft))
    grouped = interval(metric, estimate, row_clusters(np.arange(len(copies)), copies))
    assert np.ptp(grouped) == pytest.approx(np.ptp(spans[0]), rel=0.05)
    assert np.ptp(interval(metric, estimate)) < np.ptp(grouped) / 2


def test_errors_that_drift_widen_a_series_interval():
    drift = np.c_[np.random.default_rng(7).normal(size=20).repeat(50)]
    estimate = MAE.formula(Answers(drift, np.zeros_like(drift)))
    blocks = row_clusters(np.arange(1000), None, is_ordered=True)
    assert np.ptp(interval(MAE, estimate, blocks)) > 4 * np.ptp(interval(MAE, estimate))


def test_paired_rows_show_a_difference_that_two_intervals_hide():
    good = measured(8, 200)
    poor = Answers(good.actual, good.predicted + (good.predicted - good.actual) / 20)
    saved = [(RMSE.compute(a), interval(RMSE, RMSE.formula(a))) for a in (good, poor)]
    assert compare_scores(RMSE, *saved[0], *saved[1]).is_within_noise
    assert compare_scores(RMSE, *saved[0], 9.0, (8.0, 10.0)).outcome == "better"
    assert compare_scores(RMSE, *saved[0], 9.0, None) is None
    assert compare_paired(RMSE, good, poor).outcome == "better"
    assert compare_paired(R2, poor, good).outcome == "worse"
    assert compare_paired(RMSE, good, good).is_within_noise


@pytest.mark.parametrize(("won", "lost"), [(0, 0), (4, 0), (7, 0), (14, 7), (30, 10)])
def test_paired_accuracies_agree_with_the_sign_test(won, lost):
    actual, rows = np.ones((500, 1), int), np.c_[:500]
    first = Answers(actual, ((rows < won) | (rows >= won + lost)).astype(int))
    second = Answers(actual, (rows >= won).astype(int))
    is_chance = not won or stats.binomtest(won, won + lost).pvalue > 0.05
    assert compare_paired(ACCURACY, first, second).is_within_noise == is_chance


@pytest.mark.parametrize(
    ("labels", "counts", "expected"),
    [
        (("No", "Yes"), (10, 90), "Yes"),
        (("TRUE", "false"), (90, 10), "TRUE"),
        (("0.0", "1.0"), (10, 90), "1.0"),
        (("+1", "-1"), (90, 10), "+1"),
        (("churn", "no churn"), (60, 40), "churn"),
        (("attack", "normal"), (80, 20), "attack"),
        (("fraud", "ok"), (2, 98), "fraud"),
        (("1", "2"), (70, 30), "2"),
        (("cat", "dog"), (48, 52), "dog"),
    ],
)
def test_the_positive_class_is_the_one_that_is_looked_for(labels, counts, expected):
    assert labels[positive_class(labels, counts)] == expected


@pytest.fixture(params=range(3))
def ranked(request):
    generator = np.random.default_rng(request.param)
    actual = generator.random(200) < 0.2
    chances = (generator.random(200) * 0.7 + 0.3 * actual).round(2 + 3 * request.param)
    return actual, chances, ThresholdCurve.of(actual, chances)


def counts(actual, said):
    return tuple(int(np.sum(a & s)) for s in (said, ~said) for a in (actual, ~actual))


def test_curves_are_scikit_learns(ranked):
    actual, chances, curve = ranked
    assert np.allclose(curve.roc, oracle.roc_curve(actual, chances, drop_intermediate=False)[:2])
    precision, recall, _ = oracle.precision_recall_curve(actual, chances)
    assert np.allclose(curve.precision_recall, (recall[-2::-1], precision[-2::-1]))
    soft = np.stack([1 - chances, chances], -1)[:, None]
    area = AUC.compute(Answers(np.c_[actual].astype(int), soft.argmax(-1), soft))
    assert oracle.auc(*curve.roc) == pytest.approx(area)


def test_every_threshold_has_its_true_counts_even_on_a_thinned_curve(ranked):
    actual, chances, curve = ranked
    thinned = curve.thinned(20)
    assert len(thinned.thresholds) <= 21
    for threshold in (0, 1, *chances[:20], *np.linspace(0, 1, 21)):
        assert curve.at(threshold) == (threshold, *counts(actual, chances >= threshold))
        point = thinned.at(threshold)
        assert point[1:] == counts(actual, chances >= point.threshold)


def test_chosen_thresholds_are_the_best_and_survive_rounding(ranked):
    actual, chances, curve = ranked
    precision, recall, _ = oracle.precision_recall_curve(actual, chances)
    points = curve.for_recall(0.8), curve.for_precision(0.6), curve.best_f1()
    assert points[0].precision == precision[recall >= 0.8][-1]
    assert points[1].recall == recall[precision >= 0.6].max()
    assert points[2].f1 == pytest.approx(np.max(2 * precision * recall / (precision + recall)))
    for point in points:
        for nudge in (-1e-10, 1e-10):
            assert point[1:] == counts(actual, chances + nudge >= point.threshold)


def test_a_threshold_that_cannot_be_chosen_says_why():
    curve = ThresholdCurve.of([False, True], [0.9, 0.1])
    assert curve.for_precision(0.9) is None
    with pytest.raises(DataError, match=r"such as 0\.8, not 80"):
        curve.for_recall(80)
    with pytest.raises(DataError, match="of one class"):
        ThresholdCurve.of([True, True], [0.9, 0.1]).best_f1()
