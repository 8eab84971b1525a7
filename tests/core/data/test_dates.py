"""Dates as features, held against the standard library's calendar."""

import math
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from gradloom.core.base.errors import DataError
from gradloom.core.data import load_source, propose, read_table
from gradloom.core.data.encoders import DateEncoder
from gradloom.core.data.table import Column, cell_text
from gradloom.core.document.sources import FileData, ReadOptions

START = datetime(2021, 3, 1)
DAILY, YEARLY = ("time of day", "hour"), ("season", "month")


def days_of(moments):
    seconds = [
        math.nan if m is None else (m - datetime(1970, 1, 1)).total_seconds() for m in moments
    ]
    return Column("when", "date", np.array(seconds) / 86_400)


def every(count, **step):
    return [START + n * timedelta(**step) for n in range(count)]


def fitted(moments, training=None):
    return DateEncoder.fit(days_of(moments), np.arange(training or len(moments)))


def turned_on(encoder, row):
    places = zip(encoder.place_names[1:], row[1:], strict=True)
    return {name for name, value in places if value and "sine" not in name}


def write(path, **columns):
    pl.DataFrame(columns).write_csv(path)
    return path


def test_any_moment_turns_on_its_own_hour_weekday_and_month():
    encoder = fitted(every(1000, hours=19))
    seconds = np.random.default_rng(0).integers(-2e9, 4e9, 500).tolist()
    moments = [datetime(1970, 1, 1) + timedelta(seconds=s) for s in seconds]
    moments += [
        *every(72, hours=1),
        datetime(2024, 2, 29, 23, 59, 59),
        datetime(2023, 12, 31, 23, 59),
    ]
    for moment, row in zip(moments, encoder.encode(days_of(moments)), strict=True):
        assert turned_on(encoder, row) == {f"hour {moment.hour}", f"{moment:%A}", f"{moment:%B}"}
        turn = 2 * math.pi * (moment.hour * 4 + moment.minute // 15) / 96
        assert row[1:3] == pytest.approx([math.sin(turn), math.cos(turn)], abs=1e-6)


@pytest.mark.parametrize(
    ("moments", "parts"),
    [
        (every(960, hours=1), (*DAILY, "weekday")),
        (every(72, hours=1), ("time of day",)),
        (every(180, minutes=1), ()),
        (every(100, days=1), ("weekday",)),
        (every(365, days=1), ("weekday", *YEARLY)),
        (every(120, weeks=1), YEARLY),
        ([datetime(2020 + n // 12, n % 12 + 1, 1) for n in range(36)], ("season",)),
        ([datetime(1950 + n, 1, 1) for n in range(60)], ()),
        ([datetime(1970, 1, 1, 9 + n % 8) for n in range(100)], DAILY),
    ],
)
def test_only_parts_that_vary_and_are_spanned_get_places(moments, parts):
    assert fitted(moments).parts == parts


def test_what_the_training_rows_do_not_cover_keeps_its_places_but_stays_zero():
    moments = every(400, days=1)
    whole, early = fitted(moments), fitted(moments, training=200)
    assert early.shape == whole.shape
    used = early.encode(days_of(moments)).any(axis=0)
    assert used.tolist() == [True] * 8 + [False] * 14


def test_a_date_years_later_stays_near_the_last_one_and_can_be_told_again():
    encoder = fitted(every(960, hours=1))
    moments = [
        START,
        datetime(2021, 3, 9, 8, 15),
        datetime(2021, 4, 20, 7),
        datetime(2026, 1, 5, 17),
    ]
    encoded = encoder.encode(days_of([*moments, None]))
    assert np.abs(encoded).max() < 2.1
    assert not encoded[-1].any()
    assert encoder.decode(encoded).tolist() == ["2021-03-01", *map(str, moments[1:]), ""]
    assert encoder.warnings(days_of(moments), False) == []


@pytest.mark.parametrize(
    ("moments", "words"),
    [
        ([None], "is missing in 1 row"),
        ([datetime(2001, 3, 1, 9)], "long before the training dates"),
        (every(5, days=1), "has no times of day"),
        ([datetime(2030, 1, 1, 3)], "hour 3"),
    ],
)
def test_dates_unlike_those_of_training_are_warned_of(moments, words):
    office_hours = [moment for moment in every(960, hours=1) if 8 <= moment.hour < 18]
    (warning,) = fitted(office_hours).warnings(days_of(moments), False)
    assert words in warning


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_hour_is_the_one_that_is_written_while_the_order_is_by_utc(tmp_path, suffix):
    stamps = pl.Series([datetime(2021, 3, 27, 8), datetime(2021, 3, 28, 8), None])
    frame = pl.DataFrame({"when": stamps.dt.replace_time_zone("Europe/Berlin"), "n": [1, 2, 3]})
    getattr(frame, f"write_{suffix}")(path := tmp_path / f"rows.{suffix}")
    column, encoder = read_table(path).columns[0], fitted(every(960, hours=1))
    assert (column.values[:2] % 1 * 24) == pytest.approx([7, 6])
    found = [turned_on(encoder, row) for row in encoder.encode(column.take(np.array([1, 0, 2])))]
    assert found == [{"hour 8", "Sunday"}, {"hour 8", "Saturday"}, set()]


def test_a_saved_encoder_that_cannot_be_right_is_refused():
    for fields in (
        (0, 0, 0, 1),
        (0, 1, 2, 1),
        (0, 1, 0, math.inf),
        (0, 1, 0, 1, ("season",), (3,)),
    ):
        with pytest.raises(DataError, match="'when'"):
            DateEncoder("when", *fields)


def proposal(path, **reading):
    return propose(read_table(path, ReadOptions(**reading)), FileData(path))


def test_dates_are_features_unless_alone_mostly_empty_or_in_doubt(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    ends = [f"{n % 12 + 1:02}/{n // 12 + 1:02}/2024" for n in range(60)]
    rare = [*every(5, days=1), *[None] * 55]
    path = write(tmp_path / "a.csv", start=every(60, days=1), end=ends, rare=rare, x=x, y=y)
    doubtful = proposal(path)
    assert doubtful.source.named("feature") == ["start", "x"]
    assert "Choose the order" in doubtful.reasons["end"]
    assert "empty" in doubtful.reasons["rare"]
    assert proposal(path, day_first=True).source.named("feature") == ["start", "end", "x"]
    assert proposal(write(tmp_path / "b.csv", day=every(60, days=1), y=y)).source.window > 0


def test_a_date_can_both_order_the_split_and_be_a_feature(tmp_path):
    order = np.random.default_rng(0).permutation(100)
    moments = [START + timedelta(days=int(n)) for n in order]
    dataset = load_source(
        FileData(write(tmp_path / "a.csv", day=moments, x=order % 3, y=order + 0.5))
    )
    assert dataset.summary.feature_columns == ["day", "x"]
    trend = dataset.features[:, 0]
    assert trend[dataset.split.validation].min() > trend[dataset.split.training].max()


def test_a_model_that_was_trained_without_its_dates_goes_on_without_them(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    kept = load_source(FileData(write(tmp_path / "a.csv", x=x, y=y))).preprocessing
    source = FileData(write(tmp_path / "b.csv", day=every(60, days=1), x=x, y=y))
    assert load_source(source, kept=kept).preprocessing is kept


@pytest.mark.parametrize(
    ("effect", "parts"),
    [
        (lambda t, x: 0, set()),
        (lambda t, x: t.weekday() > 4, {"weekday"}),
        (lambda t, x: x * (t.weekday() > 4), {"weekday"}),
        (lambda t, x: math.sin(t.hour * math.pi / 12), {"time of day"}),
        (lambda t, x: 2 * (t.month == 12), set(YEARLY)),
        (lambda t, x: 3 * (t.hour == (11 if t.weekday() > 4 else 8)), {*DAILY, "weekday"}),
    ],
)
def test_a_small_table_uses_the_parts_that_its_target_depends_on(tmp_path, effect, parts):
    generator = np.random.default_rng(1)
    moments = [START + timedelta(hours=int(n)) for n in generator.integers(0, 26_000, 600)]
    x, noise = generator.normal(size=(2, 600))
    y = 30 * x + 0.3 * noise + list(map(effect, moments, x))
    source = FileData(write(tmp_path / "a.csv", when=moments, x=x, y=y))
    encoder = load_source(source).preprocessing.features[0]
    assert encoder.width == 48
    assert {part for part, used in encoder.transform.parts.items() if any(used)} == parts


def test_cells_are_shown_as_written_and_in_one_form(tmp_path):
    (path := tmp_path / "rows.csv").write_text(
        "zoned,time,day\n"
        "2024-03-01T00:00+02:00,00:00,2024-03-01T00:00+02:00\n"
        "2024-03-01T08:30-05:00,14:30:15,2024-03-02T00:00+02:00\n"
    )
    assert [[cell_text(c, row) for row in (0, 1)] for c in read_table(path).columns] == [
        ["2024-03-01 00:00:00", "2024-03-01 08:30:00"],
        ["00:00", "14:30:15"],
        ["2024-03-01", "2024-03-02"],
    ]
