"""Held-out rows are ones that the weights have not met, in any form."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from gradloom.core import DataError
from gradloom.core.data import load_source
from gradloom.core.data.splits.fingerprints import hash_arrays, hash_texts
from gradloom.core.data.splits.groups import joined
from gradloom.core.data.splits.partition import partition_arrays
from gradloom.core.data.splits.sampling import random_split, split_rows
from gradloom.core.document.sources import BundledData, ColumnUse, FileData, Holdout, ReadOptions
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings

DAY = np.datetime64("2021-01-01")
PLAIN = Holdout(ordered=False, group="", groups_copies=False)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def load(tmp_path):
    def load(columns, holdout=None, history=None, uses=(), window=0, **training):
        rows = [columns, *zip(*columns.values(), strict=True)]
        path = tmp_path / "rows.csv"
        path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        source = FileData(path, uses, window=window, holdout=holdout or Holdout())
        return load_source(source, TrainingSettings(**training), history=history)

    return load


def sides(dataset, column):
    """The column's values in the training, validation and test rows."""
    return [set(np.asarray(column)[dataset.row_names.rows[rows]]) for rows in dataset.split]


def noise(random, rows, picks=slice(None)):
    columns = {"a": random.normal(size=rows), "b": random.normal(size=rows)}
    columns["label"] = random.choice(["no", "yes"], rows)
    return {name: values[picks] for name, values in columns.items()}


def taken(columns, picks):
    return {name: values[picks] for name, values in columns.items()}


def is_same(ours, theirs):
    return all(map(np.array_equal, ours, theirs))


def test_fingerprints_never_change():
    assert hash_arrays([np.array([[1, 2], [0, 0]])], 2).tolist() == [16172779013504978611, 0]
    assert hash_texts(["é"]).tolist() == [3394012004367669963]


def test_a_rows_hash_ignores_its_dtype_but_not_its_signs():
    signs = np.array([[1, -1], [-1, 1], [1, 1], [-1, -1], [0, 0]])
    hashes = hash_arrays([signs], 5)
    assert len(set(hashes)) == 5
    assert np.array_equal(hashes, hash_arrays([-(-signs).astype(np.float16)], 5))


@pytest.mark.parametrize(
    ("picks", "training"),
    [
        (np.arange(201), {}),
        (np.arange(200)[::-1], {}),
        (np.arange(7, 200), {}),
        (np.arange(200), {"seed": 1}),
        (np.arange(200), {"validation": 0.5}),
        (np.arange(260)[::-1], {"seed": 2, "validation": 0.3}),
    ],
    ids=["appended", "sorted", "deleted", "seed", "share", "all at once"],
)
def test_held_out_rows_stay_in_their_part_after_a_change(load, random, picks, training):
    columns, holdout = noise(random, 260), Holdout(test=0.1)
    first = load(taken(columns, slice(200)), holdout)
    second = load(taken(columns, picks), holdout, first.split_history, **training)
    before, after = sides(first, columns["a"]), sides(second, columns["a"][picks])
    assert not before[0] & (after[1] | after[2])
    assert not before[1] & after[2]
    assert len(before[1] & after[1]) >= 37
    assert len(before[2] & after[2]) >= 18


def test_new_rows_give_their_share(load, random):
    columns = noise(random, 300)
    history = load(taken(columns, slice(200))).split_history
    assert list(map(len, load(columns, history=history).split)) == [240, 60, 0]


def test_a_share_can_fall_but_not_rise_again(load, random):
    columns = noise(random, 200)
    lowered = load(columns, history=load(columns).split_history, validation=0.1)
    assert (len(lowered.split.validation), list(lowered.notes)) == (20, [])
    raised = load(columns, history=lowered.split_history)
    assert is_same(raised.split, lowered.split)
    assert "only 20 validation rows instead of 40" in raised.notes[0]


def test_rows_are_known_after_other_roles_kinds_and_labels(load, random):
    columns = noise(random, 200) | {"c": random.integers(0, 5, 200)}

    def uses(*features, kind="number"):
        roles = {name: "feature" if name in features else "ignore" for name in "abc"}
        listed = [ColumnUse(n, role, kind if n == "c" else "number") for n, role in roles.items()]
        return (*listed, ColumnUse("label", "target", "category"))

    first = load(columns, uses=uses("a", "c"))
    relabelled = columns | {"label": columns["label"][::-1]}
    for changed, use in [
        (columns, uses("b", "c")),
        (columns, uses("a", "c", kind="category")),
        (relabelled, uses("a", "c")),
    ]:
        assert is_same(load(changed, None, first.split_history, use, seed=1).split, first.split)


def test_a_picture_is_known_at_another_size_and_in_another_folder(tmp_path, random):
    for number in range(40):
        (folder := tmp_path / "train" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 255, (6, 6), np.uint8)).save(folder / f"{number}.png")
    source = FileData(tmp_path)
    first = load_source(source)
    smaller = replace(source, reading=ReadOptions(image_shape=(1, 4, 4)))
    again = load_source(smaller, TrainingSettings(seed=1), history=first.split_history)
    assert is_same(again.split, first.split)
    (tmp_path / "val" / "a").mkdir(parents=True)
    for kind, rows in zip(("trained", "fresh"), first.split, strict=False):
        name = next(n for n in map(first.name_of, rows) if "a/" in n)
        next(tmp_path.rglob(name.split("/")[-1])).rename(tmp_path / "val" / "a" / f"{kind}.png")
    moved = load_source(source, history=first.split_history)
    assert [moved.name_of(row) for row in moved.split.validation] == ["val/a/fresh.png"]


def test_a_validation_file_may_repeat_training_rows(load, random, tmp_path):
    columns = noise(random, 60)
    holdout = Holdout(validation_path=tmp_path / "rows.csv")
    first = load(columns, holdout)
    assert len(first.split.validation) == 60
    assert is_same(load(columns, holdout, first.split_history).split, first.split)


def test_a_series_rolls_on_and_never_back(load, random):
    columns = {"count": random.integers(0, 30, 300)}
    first = load(taken(columns, slice(205)), window=5)
    rolled = load(taken(columns, slice(50, 255)), history=first.split_history, window=5)
    assert rolled.split.validation.tolist() == list(range(160, 200))
    wider = load(taken(columns, slice(205)), history=first.split_history, window=5, validation=0.5)
    assert is_same(wider.split, first.split)


def test_a_bundled_set_keeps_its_split():
    first = load_source(BundledData("xor"))
    again = load_source(BundledData("xor"), TrainingSettings(seed=5), history=first.split_history)
    assert is_same(again.split, first.split)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 99),
    distinct=st.sampled_from([3, 40, 10_000]),
    stages=st.lists(st.tuples(st.integers(20, 120), st.sampled_from([0, 0.1, 0.4])), max_size=4),
)
def test_no_sequence_of_changes_holds_out_a_trained_row(seed, distinct, stages):
    random, history, most_trained = np.random.default_rng(seed), SplitHistory(), np.zeros(distinct)
    values = random.integers(0, distinct, 120)
    for number, (rows, share) in enumerate(stages):
        x = random.permutation(values)[:rows]
        training = TrainingSettings(seed=number, validation=share)
        split, history, *_ = partition_arrays([x], [x % 2], training, history)
        assert sorted(np.concatenate(split)) == list(range(rows))
        # Among few distinct rows, only copies beyond those that have trained may be held out.
        held, present = (np.bincount(a, minlength=distinct) for a in (x[split.validation], x))
        untrained = most_trained == 0
        assert (held <= (present if len(set(x)) < 20 else present * untrained)).all()
        most_trained = np.maximum(most_trained, present - held)
        again = partition_arrays([x], [x % 2], training, history)
        assert is_same(again.split, split)
        assert again.history == history


def test_copies_stay_on_one_side(load, random):
    columns = noise(random, 100, random.permutation(np.repeat(np.arange(100), 3)))
    dataset = load(columns, Holdout(test=0.1))
    assert list(map(len, sides(dataset, columns["a"]))) == [70, 20, 10]
    assert "200 rows repeat" in dataset.notes[0] == dataset.summary.split_method


def test_a_very_common_row_trains(load, random):
    columns = noise(random, 100, np.r_[np.zeros(150, int), np.arange(100)])
    for seed in range(5):
        assert len(load(columns, seed=seed).split.validation) == 50


@pytest.mark.parametrize("case", ["xor", "three stores", "noisy levels", "dates without drift"])
def test_few_or_harmless_groups_are_split_row_by_row(load, random, case):
    a, b, flips = random.integers(0, 2, (3, 600))
    columns = {
        "xor": {"a": a, "b": b, "label": a ^ b},
        "three stores": {"store_id": np.arange(600) % 3} | noise(random, 600),
        "noisy levels": {"town": [f"t{n % 30}" for n in range(600)], "label": flips},
        "dates without drift": {"day": DAY + np.arange(600)} | noise(random, 600),
    }[case]
    dataset = load(columns)
    assert is_same(dataset.split, load(columns, PLAIN).split)
    assert not dataset.notes


def test_arrays_without_copies_get_a_plain_sample(random):
    x, training = random.normal(size=(50, 2)), TrainingSettings(seed=4)
    split = partition_arrays([x], [], training, SplitHistory()).split
    assert is_same(split, random_split(50, training))


@pytest.mark.parametrize("spelling", ["{}", "P-{}"])
def test_the_identifier_that_tells_most_stays_on_one_side(load, random, spelling):
    subjects = random.permutation(np.repeat(np.arange(40), 10))
    ids = [spelling.format(1000 + n) for n in subjects]
    columns = {"scanner_id": random.integers(100, 130, 400), "subject_id": ids} | noise(random, 400)
    dataset = load(columns | {"label": np.array(["no", "yes"])[subjects % 2]})
    training, validation, _ = sides(dataset, subjects)
    assert (len(training), len(validation)) == (32, 8)
    assert dataset.independent_cases(dataset.split.validation) == 8
    assert sum(subject % 2 for subject in validation) == 4
    assert "'subject_id'" in dataset.notes[0]


def test_a_chosen_group_counts_however_few_there_are(load, random):
    columns = {"store": np.arange(90) % 3} | noise(random, 90)
    assert list(map(len, sides(load(columns, Holdout(group="store")), columns["store"]))) == [
        2,
        1,
        0,
    ]
    for name, cause in {"label": "cannot group", "shop": "no column 'shop'"}.items():
        with pytest.raises(DataError, match=cause):
            load(columns, Holdout(group=name), uses=(ColumnUse("label", "target"),))


@settings(max_examples=40)
@given(seed=st.integers(0, 999), count=st.integers(20, 80), classes=st.integers(1, 5))
def test_groups_stay_whole_and_every_class_trains(seed, count, classes):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), random.integers(1, 6, count))
    strata = random.integers(0, classes, count)[groups]
    split = split_rows(strata, {}, Holdout(test=0.1), TrainingSettings(seed=seed), groups)
    assert sum(len(set(groups[rows])) for rows in split) == count
    assert set(strata[split.training]) == set(strata)
    assert abs(len(split.validation) - 0.2 * len(groups)) <= 3


def test_groups_that_share_a_copy_are_scipys_components(random):
    groups, copies = (
        np.arange(600) // 2,
        np.unique(random.integers(0, 1500, 600), return_inverse=True)[1],
    )
    links = coo_matrix((np.ones(600), (groups, 300 + copies)), shape=(900, 900))
    expected, found = connected_components(links, directed=False)[1][groups], joined(groups, copies)
    assert np.array_equal(found[:, None] == found, expected[:, None] == expected)
    assert found.max() < 250


@pytest.mark.parametrize("target", ["numbers", "classes"])
def test_a_drifting_target_holds_out_the_latest_days(load, random, target):
    days = random.permutation(np.repeat(np.arange(100), 3))
    level = random.normal(size=100).cumsum()[days]
    answers = level if target == "numbers" else np.where(level > np.median(level), "up", "down")
    columns = {"joined": DAY - random.integers(0, 900, 300), "day": DAY + days}
    columns |= {"a": random.normal(size=300), "target": answers}
    dataset = load(columns, validation=0.205)
    assert sides(dataset, days)[1] in (set(range(80, 100)), set(range(79, 100)))
    assert len(dataset.split.validation) % 3 == 0
    assert "latest rows by 'day'" in dataset.notes[0]
    assert min(sides(load(columns, Holdout(ordered=False)), days)[1]) < 20


def test_noise_is_seldom_taken_for_drift(load):
    tables = (noise(np.random.default_rng(n), 40 + 9 * n) for n in range(30))
    assert not any(load({"day": DAY + np.arange(len(t["a"]))} | t).notes for t in tables)


def test_stores_with_rows_on_every_day_are_split_by_time(load, random):
    days, stores = np.divmod(np.arange(1500), 30)
    sales = days / 5 + random.normal(size=1500)
    columns = {"day": DAY + days, "store_id": 7 * stores, "a": random.normal(size=1500), "y": sales}
    assert sides(load(columns), days)[1] == set(range(40, 50))


@pytest.mark.parametrize("width", [1, 3, 40])
def test_rescaled_and_rounded_data_is_known_as_a_whole(random, width):
    x, training = random.normal(size=(301, width)), TrainingSettings()
    first = partition_arrays([x[:300]], [], training, SplitHistory())

    def again(changed):
        return partition_arrays([changed], [], training, first.history)

    assert is_same(again(x[:300] * 1.05 + 3).split, first.split)
    for changed in x[:300].round(2)[::-1], (x - x.mean(0)) / x.std(0):
        assert "no validation rows" in again(changed).notes[0]
    for _ in range(20):
        assert len(again(random.normal(size=(300, width))).split.validation) == 60


def test_a_table_in_other_units_or_as_arrays_holds_out_no_trained_row(load, random):
    columns = noise(random, 200)
    history = load(columns).split_history
    rescaled = columns | {"a": columns["a"] * 2.54}
    assert not len(load(rescaled, history=history, seed=1).split.validation)
    x = np.c_[columns["a"], columns["b"]]
    assert not len(partition_arrays([x], [], TrainingSettings(), history).split.validation)


@pytest.mark.parametrize("form", ["digits", "unix", "year and month", "model year"])
def test_dates_written_as_numbers_drift_too(load, random, form):
    days = random.permutation(np.arange(0, 3650, 10))
    dates = (np.datetime64("2011-01-01") + days).astype(object)
    years = [date.year for date in dates]
    times = {
        "digits": {"date": [f"{date:%Y%m%d}" for date in dates]},
        "unix": {"timestamp": 1_300_000_000 + 86_400 * days},
        "year and month": {"year": years, "month": [date.month for date in dates]},
        "model year": {"year": years},
    }[form]
    dataset = load(times | {"a": random.normal(size=365), "y": days + random.normal(size=365)})
    training, validation, _ = sides(dataset, days)
    assert (max(training) < min(validation)) == (form != "model year")


def test_an_email_address_groups_rows(load, random):
    people = np.repeat(np.arange(30), 5)
    dataset = load({"E-mail": [f"{'ab' * n}@example.org" for n in people]} | noise(random, 150))
    assert list(map(len, sides(dataset, people))) == [24, 6, 0]


@pytest.mark.parametrize("tells_the_label", [False, True])
def test_a_count_that_starts_over_is_a_group_only_if_it_tells(load, random, tells_the_label):
    count = np.tile(np.arange(1, 101), 3)
    columns = {"sample_no": count} | noise(random, 300)
    if tells_the_label:
        columns["label"] = columns["label"][count]
    assert bool(load(columns).notes) == tells_the_label
