"""Sweeps that rank by the headline metric, and studies that keep theirs."""

from dataclasses import replace

import numpy as np
import pytest

from gradloom.core import Adam, ComputeGraph, DataError
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import FEATURES, TARGET
from gradloom.core.data.splits.sampling import Split
from gradloom.core.document.runs import tied_with_best
from gradloom.core.document.state import TrainingSettings
from gradloom.core.sweeps import study
from gradloom.core.sweeps.messages import SweepSetup, TrialSpec
from gradloom.core.sweeps.start import sweep_metric
from gradloom.core.sweeps.sweep import Sweep
from gradloom.core.sweeps.trial import run_trial
from tests.core.sweeps.sweeping import finish, mark

X = np.random.default_rng(0).normal(size=(1000, 2)).astype(np.float32)
RARE = (X.sum(1) + np.random.default_rng(1).normal(size=1000) > 2.8).astype(np.int64)
ROWS = np.arange(1000)
DATA = Dataset("rare", {FEATURES: X, TARGET: RARE}, Split(ROWS[:600], ROWS[600:], ROWS[:0]))


def document_of(metric=None, is_by_hand=False):
    g = ComputeGraph(device="cpu")
    scores = g.add_node("Dense", g.add_input(("batch", 2)), units=2)
    target = g.add_input(("batch",), dtype="int64")
    if is_by_hand:
        logs, hot = g.add_node("LogSoftmax", scores), g.add_node("OneHot", target, classes=2)
        g.add_node("Output", scores)
        g.add_node("Loss", g.add_node("Neg", g.add_node("Mul", hot, logs)))
    else:
        g.add_node("CrossEntropy", scores, target)
    g._document.training = TrainingSettings(Adam(0.1), epochs=5, device="cpu", metric=metric)
    mark(g._document, {"lr": "1e-6,0.1,0.11"})
    return g._document


def test_trials_are_ranked_by_the_chosen_metric_and_near_ones_are_tied():
    sweep = finish(Sweep(document_of("log_loss"), DATA, trials=3, workers=1))
    runs = {run.trial.values["learning_rate"]: run for run in sweep.ended.values()}
    for run in runs.values():  # the loss is the same figure, from the engine
        assert run.trial.score == pytest.approx(run.figures.validation_loss, rel=1e-5)
        assert run.headline.interval[0] < run.trial.score < run.headline.interval[1]
    assert sweep.best.trial.score == min(run.trial.score for run in runs.values())
    near = {runs[0.1].id, runs[0.11].id} - {sweep.best.id}
    assert tied_with_best(list(runs.values())).keys() == near


@pytest.mark.parametrize("is_by_hand", [False, True])
def test_the_metric_suits_the_data_whatever_the_loss(is_by_hand):
    document = document_of(is_by_hand=is_by_hand)
    assert sweep_metric(document, DATA) == "balanced_accuracy"
    document.training = replace(document.training, metric="mae")
    with pytest.raises(DataError, match="cannot score classification"):
        sweep_metric(document, DATA)


@pytest.mark.parametrize(
    ("is_by_hand", "metric", "figure"),
    [(False, "accuracy", "validation_score"), (True, "loss", "validation_loss")],
)
def test_a_study_that_names_no_metric_goes_on_by_that_of_the_loss(
    tmp_path, monkeypatch, is_by_hand, metric, figure
):
    document = document_of(is_by_hand=is_by_hand)
    monkeypatch.setattr("gradloom.core.sweeps.sweep.LocalPool", lambda *_: NoPool())
    with monkeypatch.context() as earlier:
        earlier.setattr(study, "_METRIC", "unread")
        earlier.setattr("gradloom.core.sweeps.sweep.sweep_metric", lambda *_: metric)
        with Sweep(document, DATA, trials=3, study=tmp_path) as first:
            first._study.propose()
    with Sweep(document, DATA, trials=3, study=tmp_path) as resumed:
        assert resumed.metric == metric
    setup = SweepSetup(document, DATA, "cpu", 1, metric)
    report = run_trial(setup, TrialSpec(1, {}), lambda _: True)
    assert report.score == getattr(report.figures, figure)


class NoPool:
    def close(self):
        pass
