"""Which Input takes which part of the data."""

import numpy as np
import pytest

from gradloom.core.data import Dataset
from gradloom.core.data.splits.sampling import random_split
from gradloom.core.document.document import Document
from gradloom.core.document.state import TrainingSettings
from gradloom.core.lowering.input_binding import array_type

FEATURES = {"feed": "features", "columns": (), "shape": ("batch", 4), "dtype": "float32"}
LABELS = {"feed": "target", "columns": (), "shape": ("batch",), "dtype": "int64"}
NUMBERS = {"feed": "target", "columns": (), "shape": ("batch", 1), "dtype": "float32"}


def dataset(target=(0, 2, 1), features=None):
    features = np.arange(12.0).reshape(3, 4) if features is None else features
    features, target = (
        array.astype(np.float32) if array.dtype.kind == "f" else array
        for array in (features, np.array(target))
    )
    arrays = {"features": features, "target": target}
    return Dataset("rows", arrays, random_split(len(target), TrainingSettings()))


def inputs(*settings):
    graph = Document().graph
    for each in settings:
        graph.add_node("Input", settings=each)
    return graph


@pytest.mark.parametrize(
    ("target", "choices", "natural"),
    [
        ((0, 2, 1), [FEATURES, LABELS, NUMBERS], LABELS),
        ((0.5, 2, 1), [FEATURES, NUMBERS], NUMBERS),
        ((-1.0, 1, 1), [FEATURES, NUMBERS], NUMBERS),
    ],
)
def test_new_inputs_take_the_features_then_the_target(target, choices, natural):
    summary = dataset(target).summary
    assert [choice.settings for choice in summary.feed_choices()] == choices
    assert summary.new_input_settings(inputs()) == FEATURES
    assert summary.new_input_settings(inputs(LABELS)) == FEATURES
    assert summary.new_input_settings(inputs(FEATURES)) == natural
    assert summary.new_input_settings(inputs(FEATURES, natural)) == {}


@pytest.mark.parametrize("target", [(0, 2, 1), (0.5, 2, 1)])
def test_inputs_get_the_arrays_and_types_of_their_feeds(target):
    data, graph = dataset(target), inputs(NUMBERS, {}, FEATURES)
    arrays = data.arrays(graph)
    assert set(arrays) == {0, 2}
    assert (arrays[0].tolist(), arrays[2][1].tolist()) == (list(target), [4, 5, 6, 7])
    assert data.summary.types(graph) == {key: array_type(array) for key, array in arrays.items()}


@pytest.mark.parametrize(
    ("features", "target", "dtypes", "described"),
    [
        (
            np.zeros((2, 1, 4, 4)),
            [[0.5, 1], [2, 3]],
            ("float32", "float32"),
            "1 × 4 × 4 features, 2 numeric targets",
        ),
        (
            np.zeros((2, 5), np.int64),
            [[0, 1], [2, 3]],
            ("int64", "int64"),
            "5 features, 2 labels of 4 classes",
        ),
    ],
)
def test_images_tokens_and_sequence_targets_bind_whole(features, target, dtypes, described):
    data, graph = dataset(target, features), inputs(FEATURES, LABELS)
    assert data.summary.description == f"rows: 2 rows, {described}"
    assert data.summary.rebound_settings(graph) == {
        0: {
            "feed": "features",
            "columns": (),
            "shape": ("batch", *features.shape[1:]),
            "dtype": dtypes[0],
        },
        1: {"feed": "target", "columns": (), "shape": ("batch", 2), "dtype": dtypes[1]},
    }
    assert data.summary.types(graph) == {k: array_type(a) for k, a in data.arrays(graph).items()}


def test_without_any_feed_the_oldest_inputs_are_fed():
    data, graph = dataset(), inputs({}, {}, {})
    assert {key: array.shape for key, array in data.arrays(graph).items()} == {0: (3, 4), 1: (3,)}
    assert data.summary.new_input_settings(graph) == {}


def test_choosing_a_source_resizes_bound_inputs_and_binds_free_ones():
    graph = inputs({}, {**FEATURES, "shape": ("batch", 64), "dtype": "float64"}, {})
    expected = {0: LABELS, 1: {**FEATURES, "dtype": "float64"}}
    assert dataset().summary.rebound_settings(graph) == expected


def test_a_target_keeps_its_form_where_the_data_allows():
    assert dataset().summary.rebound_settings(inputs(NUMBERS)) == {0: NUMBERS}
    assert dataset((0.5, 2, 1)).summary.rebound_settings(inputs(LABELS)) == {0: NUMBERS}


@pytest.mark.parametrize(
    ("loss", "form"), [("CrossEntropy", LABELS), ("MeanSquaredError", NUMBERS)]
)
def test_a_target_takes_the_form_of_its_loss(loss, form):
    graph = inputs({}, {})
    graph.connect(1, graph.add_node(loss).id, 1)
    assert dataset().summary.rebound_settings(graph) == {0: FEATURES, 1: form}
