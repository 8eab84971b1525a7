"""Runs: how they are recorded, saved, compared and restored."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradloom.core import ComputeGraph, fit
from gradloom.core.base.optimizers import SGD, Adam
from gradloom.core.data import load_dataset
from gradloom.core.document.curves import Series
from gradloom.core.document.document import Document
from gradloom.core.document.runs import RunRecord, Trial
from gradloom.core.document.sources import ColumnUse, FileData
from gradloom.core.edits.differences import differences
from gradloom.core.edits.restoring import restore_run
from gradloom.core.formats.curve_tables import epoch_table
from gradloom.core.formats.document_file import (
    decode_document,
    encode_document,
    load_document,
    save_document,
)
from gradloom.core.formats.examples import open_document
from gradloom.core.formats.graph_file.to_file import to_file
from gradloom.core.graph.keys import LeafKey
from gradloom.core.training.trainer import Trainer

SAMPLE = Path(__file__).parents[1] / "formats" / "nested.gradloom.json"


def train(document, **changes):
    """Returns the trainer's own reports of the epochs."""
    document.training = chosen = replace(document.training, **{"epochs": 2, **changes})
    trainer = Trainer(document, load_dataset(document), chosen, record=True)
    reports = [report for snapshot in trainer.run() for report in snapshot.epochs]
    trainer.conclude(document)
    return reports


def reopened(document):
    return decode_document(encode_document(document))


def saved_setup(document):
    return to_file(document, Path())


@pytest.fixture
def digits():
    return open_document("example:digits")


def test_a_run_holds_the_trainers_figures_through_the_file(digits):
    reports = train(digits)
    (run,) = reopened(digits).runs.values()
    assert run.figures.validation_score == reports[-1].validation_score
    assert epoch_table([run]) == {
        "run": ["Run 1"] * 2,
        "epoch": [1, 2],
        "step": [report.step for report in reports],
        "loss": [report.loss for report in reports],
        "validation_loss": [report.validation_loss for report in reports],
        "accuracy": [report.score for report in reports],
        "validation_accuracy": [report.validation_score for report in reports],
    }
    assert encode_document(reopened(digits)) == encode_document(digits)


def test_with_patience_the_figures_are_those_of_the_kept_epoch(digits):
    reports = train(digits, optimizer=Adam(0.05), epochs=30, patience=2)
    best = min(reports, key=lambda report: report.validation_loss)
    figures = digits.runs[1].figures
    assert best.epoch < len(reports) == digits.runs[1].curves.epochs
    assert (figures.epoch, figures.validation_score) == (best.epoch, best.validation_score)


def test_curves_carry_on_after_reopening_and_under_another_optimizer(digits):
    steps = train(digits)[-1].step
    document = reopened(digits)
    train(document, optimizer=SGD(0.01))
    assert document.curves.epoch.values.tolist() == [1, 2, 3, 4]
    assert document.curves.batch_loss.steps.tolist() == list(range(1, 2 * steps + 1))
    assert [run.first_step for run in document.runs.by_age()] == [0, steps]


def test_a_trainer_that_makes_no_step_leaves_no_run(digits):
    train(digits, epochs=0)
    assert not digits.runs


def test_only_the_latest_and_pinned_runs_keep_weights_and_none_is_written_twice(digits):
    for _ in range(3):
        digits.reset_training()
        train(digits, optimizer=Adam(0.001 * digits.runs.next_id))
        digits.runs.put(1, replace(digits.runs[1], is_pinned=True))
    assert [run.has_weights for run in reopened(digits).runs.by_age()] == [True, False, True]
    file = json.loads(encode_document(digits))
    pinned, _, latest = file["run_tensors"]
    assert all("tensor" in entry for entry in pinned["values"])
    assert not any("tensor" in e or "tensors" in e for e in latest["values"] + latest["moments"])
    assert file["curves"] == 3

    trained = saved_setup(digits)
    digits.runs.put(1, replace(digits.runs[1], is_pinned=False))
    digits.reset_training()
    document = reopened(digits)
    assert [run.has_weights for run in document.runs.by_age()] == [False, False, True]
    restore_run(document, document.runs[3])
    assert saved_setup(document) == trained


def test_a_run_whose_shared_weights_were_deleted_by_hand_has_none(digits):
    train(digits)
    file = json.loads(encode_document(digits))
    del file["values"][0]
    assert not decode_document(json.dumps(file).encode()).runs[1].has_weights


def test_a_restored_run_trains_on_as_if_nothing_had_happened(digits):
    train(digits)
    unbroken = digits.copy()
    train(unbroken)
    digits.remove_nodes([digits.graph.find("hidden").id])
    digits.reseed(9)
    document = reopened(digits)
    restore_run(document, document.runs[1])
    train(document)
    assert encode_document(document) == encode_document(unbroken)


def test_restoring_is_one_edit_whatever_has_changed():
    document = load_document(SAMPLE)
    original = encode_document(document)
    whole = RunRecord(9, "whole", document.without_history())
    with document.journal.transaction() as changes:
        restore_run(document, document.runs[1])
    assert saved_setup(document) == saved_setup(document.runs[1].setup)
    redo = document.journal.revert(changes)
    assert encode_document(document) == original
    document.journal.revert(redo)
    restore_run(document, whole)
    assert saved_setup(document) == saved_setup(whole.setup)


def test_restoring_without_weights_keeps_only_what_training_does_not_touch():
    document = Document()
    for type_name in ("Input", "Parameter", "Input"):
        document.values.put(LeafKey(document.graph.add_node(type_name).id), np.ones(1))
    run = RunRecord(1, "bare", document.without_history(tensors=False))
    document.graph.remove_node(2)
    document.graph.add_node("Parameter", settings={"trainable": False}, node_id=2)
    restore_run(document, run)
    assert list(document.values) == [LeafKey(0)]


def test_fit_records_nothing_and_keeps_the_runs_there_are(digits, tmp_path):
    train(digits)
    save_document(digits, tmp_path / "a.json")
    graph, dataset = ComputeGraph.load(tmp_path / "a.json").copy(), load_dataset(digits)
    data = {"pixels": dataset.features, "digit": dataset.target}
    fit(graph, data, optimizer=Adam(), batch_size=32, epochs=1)
    graph.save(tmp_path / "b.json")
    (run,) = load_document(tmp_path / "b.json").runs.values()
    assert saved_setup(run.setup) == saved_setup(digits)


def test_workers_are_not_sent_the_history(digits):
    train(digits)
    sent = pickle.loads(pickle.dumps(digits))
    assert (len(sent.runs), sent.curves.step, len(digits.runs)) == (0, 0, 1)
    assert saved_setup(sent) == saved_setup(digits)


def test_every_kind_of_difference_is_told():
    before = load_document(SAMPLE)
    after = before.copy()
    graph = after.graph
    after.positions.put(0, (1, 1))
    assert differences(before, after) == []
    after.training = replace(after.training, batch_size=8, clip_norm=None)
    columns = (ColumnUse("id", "feature", "number"), *after.data_source.columns[::2])
    after.data_source = replace(after.data_source, window=3, columns=columns)
    graph.rename(0, "features")
    graph.remove_node(graph.find("half").id)
    added = graph.add_node("Dropout", "drop", {"rate": 0.25})
    graph.connect(added.id, graph.find("loss").id, 0)
    after.set_settings(14, {"units": 5})
    graph.add_subgraph("spare")
    assert [(d.brief, d.before, d.after) for d in differences(before, after)] == [
        ("batch size 4 → 8", "4", "8"),
        ("clip norm 2.5 → none", "2.5", "none"),
        ("window 2 → 3", "2", "3"),
        ("column 'id' ignored → number feature", "ignored", "number feature"),
        ("drop added", "none", "Dropout, rate 0.25"),
        ("features renamed", "x", "features"),
        ("loss rewired", "from block/é.1, y", "from drop, y"),
        ("half removed", "Parameter, shape 2, dtype bfloat16", "none"),
        ("affine/layer units 1 → 5", "1", "5"),
        ("subgraph spare added", "none", "0 nodes"),
    ]


def test_trials_do_not_count_when_runs_are_named(digits):
    for number in (1, 2):
        digits.runs.keep(
            RunRecord(number, f"Trial {number}", digits.copy(), trial=Trial(1, number, {}))
        )
    train(digits)
    assert digits.runs.by_age()[-1].name == "Run 1"


def test_other_data_is_told_by_name_first():
    before, after = load_document(SAMPLE), load_document(SAMPLE)
    source = before.data_source
    after.data_source = FileData(source.origin.with_name("b.csv"), (ColumnUse("z", "target"),))
    told = [d.brief for d in differences(before, after)]
    assert told[0] == "data rows.csv → b.csv"
    assert "target kind → z" in told


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(1, 60_000), st.integers(500, 9000))
def test_saved_curves_do_not_depend_on_how_the_steps_were_grouped(count, group):
    steps, values = np.arange(1.0, count + 1), np.random.default_rng(count).random(count).round(2)
    series = Series()
    for start in range(0, count, group):
        series = series.extended(steps[start : start + group], values[start : start + group])
    thin = series.thinned(1024)
    assert thin.steps.tolist() == Series(steps, values).thinned(1024).steps.tolist()
    assert len(thin) <= 2048
    assert (thin.values.max(), thin.steps[-1]) == (values.max(), count)


def test_a_point_that_is_not_finite_is_left_out_and_the_rest_stay_bounded():
    series = Series()
    for step, value in enumerate([2.0, None, np.nan, -np.inf, 0.0]):
        series = series.with_point(step, value, 64)
    assert (series.steps.tolist(), series.values.tolist()) == ([0, 4], [2, 0])
    for step in range(5, 500):
        series = series.with_point(step, 1.0, 64)
    assert len(series) <= 64
    assert (series.values.min(), series.values.max(), series.steps[-1]) == (0, 2, 499)
