"""The saved threshold: what keeps and removes it, and that all that names a class obeys it."""

import json
from dataclasses import replace

import numpy as np
import pytest

from gradloom.core import SGD, DataError, FileError, GraphError, fit
from gradloom.core.data import load_dataset
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.runs import RunRecord
from gradloom.core.document.sources import BundledData
from gradloom.core.document.threshold import STALE_THRESHOLD, Threshold
from gradloom.core.edits.restoring import restore_run
from gradloom.core.edits.undoing import take_back
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.example_answer import Answerer
from gradloom.core.evaluation.predictions import predict_file
from gradloom.core.explanations.explainer import Explainer
from gradloom.core.explanations.records import Focus
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.formats.examples import open_document
from gradloom.core.previews.previewer import Previewer
from tests.core.thresholded import (
    FEATURES,
    HEADS,
    LABELS,
    ROWS,
    between,
    classifier,
    fitted,
    rows_file,
)

CHOSEN = Threshold("yes", 0.25)


@pytest.fixture
def graph():
    graph, _ = classifier(HEADS["two scores"])
    graph._document.threshold = CHOSEN
    return graph


@pytest.fixture
def document(graph):
    return graph._document


def test_it_is_saved_and_copied(document, tmp_path):
    document.runs.keep(RunRecord(1, "Run 1", document.without_history()))
    opened = decode_document(encode_document(document, tmp_path), tmp_path)
    for model in (opened, opened.runs[1].setup, document.copy()):
        assert (model.threshold, model.is_threshold_stale) == (CHOSEN, False)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"positive": "yes", "probability": 80}, "<= 1.0"),
        ({"positive": "yes", "probability": "nan"}, "Expected"),
        ({"positive": "maybe", "probability": 0.5}, "no class 'maybe'"),
        ({"probability": 0.5}, "positive"),
    ],
)
def test_a_faulty_one_in_a_file_is_refused(document, tmp_path, entry, words):
    file = json.loads(encode_document(document, tmp_path)) | {"threshold": entry}
    with pytest.raises(FileError, match=words) as refusal:
        decode_document(json.dumps(file).encode(), tmp_path)
    assert "threshold" in str(refusal.value)


@pytest.mark.parametrize("probability", [-0.1, 1.5, float("nan"), True, "0.5"])
def test_it_is_a_probability(probability):
    with pytest.raises(DataError, match="from 0 to 1"):
        Threshold("yes", probability)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.reset_training(),
        lambda d: setattr(d, "preprocessing", fitted(target="another")),
        lambda d: setattr(d, "preprocessing", fitted(("maybe", "no", "yes"))),
        lambda d: setattr(d, "preprocessing", None),
    ],
)
def test_it_goes_with_its_weights_or_target_until_undo(document, change):
    with document.journal.transaction() as changes:
        change(document)
    assert "threshold" not in document.properties
    take_back(document, changes)
    assert (document.threshold, document.is_threshold_stale) == (CHOSEN, False)


def test_it_goes_with_its_example_data():
    document = open_document("example:xor")
    document.threshold = Threshold("1", 0.3)
    document.data_source = BundledData("spirals")
    assert document.threshold is None


def test_running_the_graph_leaves_it_current(graph, document):
    graph.set_input("x", ROWS)
    graph.set_input("which", np.zeros(len(ROWS), int))
    graph.forward()
    assert not document.is_threshold_stale


def test_more_training_keeps_it_with_a_warning(graph, document, tmp_path):
    document.threshold = None
    run = RunRecord(1, "Run 1", document.without_history())
    document.threshold = CHOSEN
    fit(
        graph, {"x": ROWS, "which": (ROWS[:, 0] > 0) * 1}, optimizer=SGD(1), batch_size=64, epochs=1
    )
    assert document.threshold == CHOSEN
    assert STALE_THRESHOLD in predict_file(document, rows_file(tmp_path)).warnings
    again = document.copy()
    again.threshold = CHOSEN
    restore_run(document, run)
    for model in (again, document):
        assert (model.threshold, model.is_threshold_stale) == (CHOSEN, False)


@pytest.mark.parametrize("head", HEADS)
def test_predictions_obey_it(tmp_path, head):
    graph, chances = classifier(HEADS[head])
    document, path = graph._document, rows_file(tmp_path)
    for positive, share in ((1, 0.1), (0, 0.8)):
        least = between(chances[:, positive], share)
        document.threshold = Threshold(LABELS[positive], least)
        columns = predict_file(document, path, probabilities=True).with_probabilities
        expected = np.where(chances[:, positive] >= least, positive, 1 - positive)
        assert columns["prediction"] == [LABELS[n] for n in expected]
        assert columns["confidence"] == pytest.approx(chances[range(64), expected], abs=1e-4)
        listed = np.array([columns[f"probability {label}"] for label in LABELS]).T
        assert listed == pytest.approx(chances, abs=1e-6)


def test_the_listed_probabilities_give_the_listed_classes_even_at_the_threshold(tmp_path):
    graph, chances = classifier(HEADS["two scores"])
    document, path = graph._document, rows_file(tmp_path)
    listed = predict_file(document, path, probabilities=True).probabilities["yes"]
    for least in (*listed[:6], *chances[:6, 1]):
        document.threshold = Threshold("yes", least)
        columns = predict_file(document, path, probabilities=True).with_probabilities
        assert columns["prediction"] == [
            LABELS[int(p >= least)] for p in columns["probability yes"]
        ]


def test_numbers_have_neither_probabilities_nor_a_threshold(document, tmp_path):
    document.preprocessing = Preprocessing("regression", FEATURES[1:], FEATURES[:1])
    with pytest.raises(GraphError, match="no probabilities"):
        predict_file(document, rows_file(tmp_path), probabilities=True)
    with pytest.raises(DataError, match="predicts numbers"):
        document.threshold = CHOSEN


def test_an_input_gives_way_to_an_answer_of_its_name(document, tmp_path):
    names = ["prediction", "input prediction", "probability yes", "d"]
    features = tuple(replace(f, name=name) for f, name in zip(FEATURES, names, strict=True))
    document.preprocessing = replace(document.preprocessing, features=features)
    (path := tmp_path / "clash.csv").write_text(",".join(names) + "\n1,2,3,4\n5,6,7,8\n")
    inputs = predict_file(document, path, is_for_viewing=True).inputs
    assert {name: column.values[0] for name, column in inputs.items()} == {
        "input input prediction": 1,
        "input prediction": 2,
        "input probability yes": 3,
        "d": 4,
    }


def test_the_example_its_explanation_and_the_map_follow_a_new_threshold():
    document = open_document("example:xor")
    dataset, example, output = load_dataset(document), Example(), (document.graph.output_node().id,)
    answerer, explainer = Answerer(document, dataset), Explainer.of(document, dataset)
    previewer = Previewer(document, dataset)
    for index, label in enumerate(dataset.names.classes):
        document = document.copy()
        document.threshold = Threshold(str(index), 0)
        explainer.network.follow(document)
        previewer.follow(document)
        assert f"called {label} (" in answerer.answer(document, example).sentence
        row = explainer.feeds(example.arrays(dataset))
        assert explainer.explain(row, Focus()).answer.predicted == index
        shown = previewer.previews(example, [output])[output]
        assert (shown.surface.predicted == index).all()
