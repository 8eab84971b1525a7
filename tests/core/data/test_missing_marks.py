"""Numbers that stand for missing values are pointed out, and others are left in peace."""

import numpy as np
import polars as pl
import pytest

from gradloom.core.data import load_source, read_table
from gradloom.core.data.missing_marks import likely_marks
from gradloom.core.data.table import Column, Table, as_labels
from gradloom.core.document.sources import FileData, ReadOptions

ROWS = 400


def table(**columns):
    return Table([Column(name, "number", np.float32(values)) for name, values in columns.items()])


def marked(values, *marks, share=0.05):
    values, count = np.array(values, float), int(share * len(values))
    values[: count * len(marks)] = np.repeat(marks, count)
    return values


@pytest.mark.parametrize("seed", range(5))
def test_marks_are_found(seed):
    draw = np.random.default_rng(seed)
    for values, marks in [
        (draw.uniform(1, 40, ROWS).round(1), [-200]),
        (draw.normal(15, 9, ROWS).round(1), [-200]),
        (draw.integers(600, 2000, ROWS), [-200]),
        (draw.integers(18, 90, ROWS), [-1]),
        (draw.exponential(50, ROWS), [-1]),
        (draw.integers(1950, 2020, ROWS), [9999]),
        (draw.integers(1, 6, ROWS), [99]),
        (draw.normal(size=ROWS), [-999, 9999]),
        (draw.normal(size=ROWS), [-999, -998]),
        (draw.uniform(0, 30, ROWS), [999.9]),
        (draw.normal(size=30_000), [-9999]),
    ]:
        found = likely_marks(table(x=marked(values, *marks, share=20 / len(values))))
        assert [(mark.value, mark.cells) for mark in found] == [(str(m), 20) for m in marks]


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_columns_raise_no_alarm(seed):
    draw = np.random.default_rng(seed)
    columns = table(
        zero_inflated=marked(draw.normal(5000, 100, ROWS), 0, share=0.6),
        capped=draw.normal(90, 10, ROWS).clip(None, 99),
        top_coded=draw.lognormal(5, 1, ROWS).clip(None, 999),
        floored=draw.normal(0, 1, ROWS).clip(-1, None),
        signs=draw.integers(-1, 2, ROWS),
        delays=draw.integers(-1, 20, ROWS),
        powers=10 ** draw.integers(0, 5, ROWS),
        plans=draw.choice([9, 19, 49, 999], ROWS),
        lone_outlier=marked(draw.normal(size=ROWS), -999, share=1 / ROWS),
        long_tail=draw.pareto(1, ROWS).round(),
        constant=np.full(ROWS, -1),
        empty=np.full(ROWS, np.nan),
    )
    assert likely_marks(columns) == []


def test_the_tables_of_scikit_learn_raise_no_alarm():
    datasets = pytest.importorskip("sklearn.datasets")
    for name in ("iris", "wine", "breast_cancer", "diabetes", "digits", "linnerud"):
        features = getattr(datasets, f"load_{name}")().data
        assert likely_marks(table(**{str(n): x for n, x in enumerate(features.T)})) == []


def test_a_mark_that_is_real_in_another_column_is_missing_only_in_its_own(tmp_path):
    draw, path = np.random.default_rng(0), tmp_path / "rows.csv"
    columns = {
        "heat": draw.integers(-5, 20, ROWS),
        "age in years": marked(draw.integers(18, 90, ROWS), -1),
        "y": marked(draw.uniform(1, 40, ROWS), -200)[::-1],
    }
    pl.DataFrame(columns).write_csv(path)
    marks = likely_marks(read_table(path))
    assert [mark.spellings for mark in marks] == [("-200",), ("age in years=-1",)]
    before = load_source(FileData(path))
    assert len(before.features) == ROWS
    assert list(before.notes[:2]) == [mark.note for mark in marks]
    assert before.notes[1].endswith("--missing 'age in years=-1'.")

    reading = ReadOptions(missing=("-200", "age in years=-1"))
    assert [c.is_missing.sum() for c in read_table(path, reading).columns] == [0, 20, 20]
    after = load_source(FileData(path, reading=reading))
    assert after.notes[0] == "20 rows have no target and are left out."


@pytest.mark.parametrize("kinds", [{}, {"grade": "category"}])
def test_a_mark_is_no_class(tmp_path, kinds):
    (path := tmp_path / "rows.csv").write_text("x,grade\n1,10\n2,-99\n3,20\n4,\n")
    grade = as_labels(read_table(path, ReadOptions(missing=("Grade=-99",)), kinds).columns[1])
    assert (list(grade.labels), grade.values.tolist()) == (["10", "20"], [0, -1, 1, -1])
