"""Which spellings are one label, that labels stay as typed, and which columns are identifiers."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradloom.core.data import load_source, propose, read_table
from gradloom.core.data.identifiers import identifiers_of, is_named_as_identifier
from gradloom.core.data.readers.label_keys import label_key
from gradloom.core.data.readers.label_matching import match_labels
from gradloom.core.data.table import Column
from gradloom.core.document.sources import ColumnUse, FileData, Holdout, ReadOptions
from gradloom.core.formats.spreadsheet import csv_text

ROWS = 400


@pytest.fixture
def saved(tmp_path):
    def saved(name="rows.csv", **columns):
        noise = np.random.default_rng(0).normal(size=len(next(iter(columns.values())))).round(4)
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            rows = zip(noise, *columns.values(), strict=True)
            csv.writer(file).writerows([["noise", *columns], *rows])
        return tmp_path / name

    return saved


SAME = [
    ("Mr", "Mr."),
    ("A", "A."),
    ("<=50K", "<=50K."),
    (">50", ">50."),
    ("high", "HIGH."),
    ("elm", "\uff45lm"),
    ("dark blue", "Dark  blue"),
    ("3", "3.0"),
    ("0.5", "0,5"),
    ("10%", "10.0 %"),
]
DIFFERENT = [
    ("3.1", "3.10"),
    ("10", "1E1"),
    ("0.1", "10%"),
    ("$5", "€5"),
    ("a", "a.."),
    ("1", "-1"),
]


@pytest.mark.parametrize(("usual", "other"), SAME + DIFFERENT)
def test_one_rule_within_a_file_and_across_files(saved, usual, other):
    expected = {usual, "z"} if (usual, other) in SAME else {usual, other, "z"}
    target = (ColumnUse("noise", "feature"), ColumnUse("label", "target", "category"))
    first, second = [usual, "z"] * 10, [other, "z", usual, other]
    together = load_source(FileData(saved(label=first + second), target))
    holdout = Holdout(validation_path=saved("other.csv", label=second))
    apart = load_source(FileData(saved(label=first), target, holdout=holdout))
    for dataset in (together, apart):
        labels = np.array(dataset.preprocessing.labels)
        assert set(labels) == expected
        assert labels[dataset.target[-4]] == (other if other in expected else usual)


def test_case_that_matters_does_so_in_the_validation_file(saved):
    holdout = Holdout(validation_path=saved("other.csv", label=["A", "b"]))
    source = FileData(
        saved(label=["a", "b"] * 10), holdout=holdout, reading=ReadOptions(match_case=True)
    )
    assert load_source(source).preprocessing.labels == ("a", "b", "A")


@pytest.mark.parametrize(
    ("known", "new", "places"),
    [
        (["0.1", "0.2"], ["20%", "10%"], [1, 0]),
        (["2.50", "007", "yes"], ["2.5", "7", "TRUE"], [0, 1, 2]),
        (["1", "1000"], ["1,000", "1.0"], [1, 0]),
        (["3.1", "3.10"], ["3.10", "3.100"], [1, None]),
        (["1E2", "$5"], ["10E1", "€5"], [None, None]),
        (["a", "A"], ["A.", "a."], [1, 0]),
    ],
)
def test_labels_that_another_program_rewrote(known, new, places):
    assert match_labels(known, Column("x", "category", np.arange(len(new)), new)) == places


@given(st.lists(st.text("aß0135.,%+-E", min_size=1, max_size=5), unique_by=str.upper, max_size=6))
def test_a_respelled_label_never_matches_another(labels):
    column = Column("x", "category", np.arange(len(labels)), [f"{x.upper()} " for x in labels])
    for label, place in zip(labels, match_labels(labels, column), strict=True):
        assert place is None or label_key(labels[place]) == label_key(label)


@pytest.mark.parametrize(
    ("classes", "task"),
    [
        (["10%", "20%", "30%"], None),
        (["1E1", "1E2"], None),
        (["-1", "+1"], None),
        (["1.0", "2.0"], None),
        (["3.1", "3.10"], None),
        (["3.1", "3.10", "3.9"], None),
        (["2.5", "2.50", "2.75"], "classification"),
        (["+447911123456", "+447911123457"], None),
        (["1234567890123456788", "1234567890123456789"], None),
    ],
)
def test_classes_that_read_as_numbers_stay_as_typed(saved, classes, task):
    holdout = Holdout(validation_path=saved("other.csv", label=classes[::-1]))
    dataset = load_source(FileData(saved(label=classes * 10), task=task, holdout=holdout))
    labels = np.array(dataset.preprocessing.labels)
    assert labels[dataset.target].tolist() == classes * 10 + classes[::-1]


@pytest.mark.parametrize(
    "cells",
    [
        ["0.1", "0.10", "0.5", "0.50"],
        ["1.1", "1.10", "1.05"],
        ["1.1"] * 300 + ["1.10"] + ["1.5"] * 999,
        ["6e23", "7e23"],
        ["+1", "+2"],
    ],
)
def test_quantities_stay_numbers(saved, cells):
    assert read_table(saved(x=(cells * 10)[:1300])).find("x").kind == "number"


def rising(start, most_gap, rows=ROWS):
    return start + np.random.default_rng(0).integers(1, most_gap, rows).cumsum()


def sorted_sample(low, high, rows=ROWS):
    return np.sort(np.random.default_rng(0).choice(np.arange(low, high), rows, replace=False))


IDENTIFIERS = [
    *(
        (name, rising(70000, 9)[::-1] ^ 5)
        for name in ("PID", "case_no", "patientid", "Order Number")
    ),
    ("ref", rising(70000, 9)),
    ("ref", rising(70000, 9)[::-1]),
    ("ref", rising(70000, 1000)),
    ("ref", sorted_sample(5000, 9000)),
    ("ref", 1001 + np.arange(30)),
    ("ref", np.arange(ROWS)),
    ("id", [1234567890123456789 + n // 2 for n in range(ROWS)]),
    ("tweet", [1234567890123456789 + n * 7 % ROWS for n in range(ROWS)]),
    ("mobile", [f"+4479111{n * 7 % ROWS:05}" for n in range(ROWS)]),
    ("part", [f"AB-{n}" for n in range(ROWS)]),
]
FEATURES = [
    ("year", 1700 + np.arange(300)),
    ("Jahr", 1900 + np.arange(120)),
    ("age", np.arange(100)),
    ("Alter", 18 + np.arange(70)),
    ("price", rising(1000, 9)),
    ("Preis", sorted_sample(50_000, 900_000)),
    ("rooms", np.sort(np.random.default_rng(0).integers(1, 300, ROWS))),
    ("volts", 5 * np.arange(ROWS)),
    ("paid", sorted_sample(0, 10**6)[::-1] ^ 5),
    ("Reynolds number", sorted_sample(0, 10**6)),
    ("week_no", np.arange(ROWS) * 5 % 52),
]


@pytest.mark.parametrize(("name", "cells"), IDENTIFIERS + FEATURES)
def test_identifiers_are_set_aside_and_quantities_are_not(saved, name, cells):
    path = saved(**{name: cells}, label=np.arange(len(cells)) * 2 // len(cells))
    table = read_table(path)
    source = propose(table, FileData(path)).source
    is_identifier = any(cells is known for _, known in IDENTIFIERS)
    assert source.named("ignore") == identifiers_of(source) == [name] * is_identifier
    assert len(np.unique(table.find(name).values)) == len(set(cells))


@pytest.mark.parametrize("name", ["valid", "acid", "covid", "number of cases", "NO2", "order"])
def test_ordinary_names_are_no_identifiers(name):
    assert not is_named_as_identifier(name)


def test_long_integers_in_an_array_stay_distinct(tmp_path):
    codes = 1234567890123456789 + np.arange(30)
    np.savez(tmp_path / "rows.npz", id=codes, x=np.zeros(30))
    assert list(read_table(tmp_path / "rows.npz").find("id").labels) == list(map(str, codes))


def test_csv_leaves_alone_what_can_run_nothing():
    harmless, formulas = ["+44 7911 123456", "-10%", "+", "-"], ["+A1", "-1+cmd|x", "=1"]
    written = csv_text({"x": harmless + formulas}).splitlines()[1:]
    assert written == harmless + [f"'{cell}" for cell in formulas]
