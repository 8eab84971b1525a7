"""From a table to what the Inputs get, held against plain NumPy."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradloom.core import DataError
from gradloom.core.data import load_source, prepare, propose
from gradloom.core.data.splits.sampling import split_rows
from gradloom.core.data.table import Column, Table
from gradloom.core.document.document import Document
from gradloom.core.document.sources import ColumnUse, FileData, Holdout
from gradloom.core.document.state import TrainingSettings

ROWS = 60
RANDOM = np.random.default_rng(0)
SIZE, WEIGHT = RANDOM.normal(50, 9, (2, ROWS))


def column(name, cells, kind=None):
    if isinstance(cells, np.ndarray):
        return Column(name, kind or "number", cells if kind else cells.astype(float))
    labels = sorted(set(cells) - {None})
    places = [-1 if cell is None else labels.index(cell) for cell in cells]
    return Column(name, kind or "category", np.array(places, np.int32), labels)


def table(**columns):
    return Table([c if isinstance(c, Column) else column(n, c) for n, c in columns.items()])


def source(*targets, **options):
    return FileData(Path("rows.csv"), tuple(ColumnUse(t, "target") for t in targets), **options)


def prepared(rows, *targets, kept=None, training=None, **options):
    return prepare(rows, source(*targets, **options), training or TrainingSettings(), kept)


def test_numbers_are_standardised_and_imputed_by_the_training_rows_alone():
    size = SIZE.copy()
    size[[3, 17]] = np.nan
    data = prepared(table(size=size, weight=WEIGHT), "weight")
    seen = size[data.split.training]
    expected = np.nan_to_num((size - np.nanmean(seen)) / np.nanstd(seen))
    np.testing.assert_allclose(data.features[:, 0], expected, atol=1e-6)
    answers = WEIGHT[data.split.training]
    np.testing.assert_allclose(data.target, (WEIGHT - answers.mean()) / answers.std(), atol=1e-6)
    size[data.split.validation] *= 1000
    assert prepared(table(size=size, weight=WEIGHT), "weight").preprocessing == data.preprocessing


def test_a_large_offset_and_a_lone_outlier_stay_usable():
    stamps, rare = 1.7e12 + SIZE, np.zeros(20_000)
    data = prepared(table(stamp=stamps, y=WEIGHT), "y")
    assert np.corrcoef(data.features[:, 0], SIZE)[0, 1] > 0.99999
    rare[:3] = 255
    data = prepared(table(rare=rare, y=np.linspace(0, 1, len(rare))), "y")
    assert data.features.max() == pytest.approx(50)


def test_labels_are_one_hot_with_a_level_for_a_gap_and_zeros_for_an_unseen_one():
    colours = ["red", "blue", "red", None] * 14 + ["red", "red", "blue", "green"]
    data = prepared(table(colour=colours, y=SIZE), "y", holdout=Holdout(ordered=True))
    assert data.preprocessing.features[0].labels == ("blue", "green", "red")
    assert data.features[[0, 1, -1]].tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(data.features[3], [-(3**-0.5)] * 3)


def test_labels_from_one_are_mapped_and_rows_without_a_target_are_counted():
    grades = np.tile([3.0, 1, 2, np.nan], 15)
    data = prepared(table(size=SIZE, grade=grades), "grade")
    assert (data.preprocessing.labels, data.target[:4].tolist()) == (("1", "2", "3"), [2, 0, 1, 2])
    assert (data.summary.rows, data.name_of(3)) == (45, "row 5")
    assert data.notes == ["15 rows have no target and are left out."]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 60), min_size=2, max_size=6), st.integers(0, 9), st.booleans())
def test_a_split_is_a_seeded_stratified_partition(sizes, seed, has_test):
    strata = np.random.default_rng(seed).permutation(
        np.repeat(np.arange(len(sizes) + 1), [9, *sizes])
    )
    holdout, training = Holdout(test=0.2 * has_test), TrainingSettings(seed=seed, validation=0.25)
    split = split_rows(strata, {}, holdout, training)
    assert sorted(np.concatenate(split)) == list(range(len(strata)))
    assert set(strata[split.training]) == set(strata)
    counts = np.bincount(strata[split.validation], minlength=len(sizes) + 1)
    assert np.abs(counts - 0.25 * np.array([9, *sizes])).max() < 2
    again = split_rows(strata, {}, holdout, replace(training, validation=0.1))
    assert again.test.tolist() == split.test.tolist()
    assert split_rows(strata, {}, holdout, training).training.tolist() == split.training.tolist()


def test_another_seed_gives_another_split():
    rows = table(size=SIZE, y=WEIGHT)
    splits = [prepared(rows, "y", training=TrainingSettings(seed=n)).split for n in (0, 1)]
    assert splits[0].validation.tolist() != splits[1].validation.tolist()


def test_a_series_is_put_in_order_windowed_and_split_at_its_end():
    newest_first = table(day=column("day", -np.arange(60.0), "date"), level=SIZE[::-1])
    data = prepared(newest_first, "level", window=4, holdout=Holdout(test=0.1))
    assert [part[[0, -1]].tolist() for part in data.split] == [[0, 38], [39, 49], [50, 55]]
    scaled = (SIZE - SIZE[:43].mean()) / SIZE[:43].std()
    np.testing.assert_allclose(data.features[7, :, 0], scaled[7:11], atol=1e-6)
    np.testing.assert_allclose(data.target, scaled[4:], atol=1e-6)


def test_a_validation_file_is_matched_by_name_and_label(tmp_path):
    (tmp_path / "a.csv").write_text("x,kind\n" + "1,cat\n3,dog\n" * 5)
    (tmp_path / "b.csv").write_text("Kind;X\nDOG;5\nemu;2\n")
    holdout = Holdout(validation_path=tmp_path / "b.csv")
    data = load_source(replace(source("kind", holdout=holdout), origin=tmp_path / "a.csv"))
    held = data.split.validation
    assert (data.features[held, 0].tolist(), data.target[held].tolist()) == ([3, 0], [1, 2])
    assert (data.summary.split_sizes, data.name_of(held[1])) == ((10, 2, 0), "b.csv, row 2")


def test_pictures_are_scaled_by_channel_and_keep_the_parts_of_their_source():
    pixels = RANDOM.integers(0, 256, (ROWS, 3, 4, 5)).astype(np.uint8)
    rows = table(image=column("image", pixels, "image"), label=["a", "b"] * 30)
    data = prepared(replace(rows, parts={"test": np.arange(50, 60)}), "label")
    seen = pixels[data.split.training]
    mean, deviation = (f(seen, axis=(0, 2, 3), keepdims=True) for f in (np.mean, np.std))
    np.testing.assert_allclose(data.features, (pixels - mean) / deviation, atol=1e-5)
    assert data.summary.split_sizes == (40, 10, 10)


def test_kept_preprocessing_is_used_as_it_is_and_refuses_a_new_class():
    kept = prepared(table(size=SIZE, kind=["a", "b"] * 30), "kind").preprocessing
    data = prepared(table(size=SIZE + 100, kind=["B", "A"] * 30), "kind", kept=kept)
    assert (data.preprocessing, data.target[0], data.features.min() > 5) == (kept, 1, True)
    with pytest.raises(DataError, match="'c', for which the trained model has no class"):
        prepared(table(size=SIZE, kind=["a", "c"] * 30), "kind", kept=kept)


def test_an_input_takes_the_columns_that_it_is_bound_to():
    data = prepared(table(size=SIZE, tint=["a", "b", "b"] * 20, weight=WEIGHT, y=SIZE**2), "y")
    graph = Document().graph
    node = graph.add_node("Input", "x", data.summary.bound("features", ["Weight", "tint"]))
    assert node.settings["shape"] == ("batch", 3)
    assert data.summary.types(graph)[0].shape == (ROWS, 3)
    np.testing.assert_array_equal(data.arrays(graph)[0], data.features[:, [3, 1, 2]])
    graph.set_settings(0, {"columns": ["wieght"]})
    with pytest.raises(DataError, match=r"Input 'x'.*Did you mean 'weight'"):
        data.arrays(graph)


def test_identifiers_constants_and_text_are_set_aside():
    rows = table(
        PassengerId=RANDOM.permutation(ROWS),
        number=np.arange(ROWS),
        ticket=[f"T{n}" for n in range(ROWS)],
        site=["north"] * ROWS,
        day=column("day", SIZE, "date"),
        remark=column("remark", ["fine", "poor"] * 30, "text"),
        rarely=np.where(np.arange(ROWS) < 9, SIZE, np.nan),
        month=np.arange(ROWS) % 12,
        humid=SIZE.round(),
        y=WEIGHT,
    )
    proposal = propose(rows, source())
    assert (proposal.source.named("feature"), proposal.source.named("target")) == (
        ["day", "month", "humid"],
        ["y"],
    )
    assert list(proposal.reasons) == proposal.source.named("ignore")
    insisting = replace(source("y"), columns=(ColumnUse("NUMBER", "feature"),))
    assert "number" in propose(rows, insisting).source.named("feature")


@pytest.mark.parametrize(
    ("target", "task"),
    [
        (np.arange(ROWS) % 3 + 1, "classification"),
        (np.arange(ROWS) % 2 - 0.5, "classification"),
        (["yes", "no"] * 30, "classification"),
        (SIZE.round() * 1000, "regression"),
        (np.arange(ROWS) % 5 / 2, "regression"),
    ],
)
def test_the_task_follows_the_target(target, task):
    assert propose(table(x=SIZE, y=target), source("y")).source.task == task


def test_a_lone_counter_is_a_feature_and_a_lone_target_a_series():
    assert propose(table(x=np.arange(ROWS), y=SIZE), source("y")).source.named("feature") == ["x"]
    assert prepared(table(y=SIZE), "y").features.shape == (53, 7, 1)


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        ("kinds", {}, "no column 'kinds'. Did you mean 'kind'"),
        ("kind", {"task": "regression"}, "Regression predicts numbers"),
        ("size", {"task": "classification"}, "60 different values in 60 rows"),
        ("same", {}, "holds only 'a'"),
        ("void", {"task": "regression"}, "No row has a value"),
        ("size", {"window": 60}, "needs at least 61 rows"),
        ("size", {"holdout": Holdout(test=0.9)}, "no rows to train on"),
    ],
)
def test_choices_that_cannot_work_say_why(target, options, cause):
    rows = table(size=SIZE, kind=["a", "b"] * 30, same=["a"] * ROWS, void=SIZE * np.nan)
    with pytest.raises(DataError, match=f"rows.csv.*{cause}"):
        prepared(rows, target, **options)


def test_doubtful_series_and_classes_are_noted():
    twice = table(day=column("day", np.arange(60.0) // 2, "date"), y=SIZE)
    assert "30 dates in 'day' repeat" in prepared(twice, "y", window=3).notes[0]
    assert (
        "reverse them" in prepared(table(year=2020 - np.arange(60), y=SIZE), "y", window=3).notes[0]
    )
    late = table(x=SIZE, y=["a", "b"] * 29 + ["c", "c"])
    notes = prepared(late, "y", holdout=Holdout(ordered=True)).notes
    assert notes == ["No training row has the class 'c'."]
