import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gradloom.core.analysis import input_stats
from gradloom.core.base.errors import DataError
from gradloom.core.data import prepare, propose
from gradloom.core.data.series.cadence import Cadence, order_notes
from gradloom.core.data.series.ordering import Ordering
from gradloom.core.data.table import Column, Table, date_text
from gradloom.core.document.sources import ColumnUse, Download, FileData, Holdout
from gradloom.core.document.state import TrainingSettings

RANDOM = np.random.default_rng(0)


def column(name, values):
    values = np.asarray(values)
    if values.dtype.kind == "M":
        return Column(name, "date", values.astype("datetime64[s]").astype(np.int64) / 86400)
    if values.dtype.kind == "U":
        labels, places = np.unique(values, return_inverse=True)
        return Column(name, "category", places.astype(np.int32), labels.tolist())
    return Column(name, "number", values.astype(np.float64))


def table(**columns):
    return Table([column(name, values) for name, values in columns.items()])


def days(count, start="2024-01-01"):
    return np.datetime64(start) + np.arange(count)


def proposed(rows, *uses, target="sales", **options):
    return propose(
        rows, FileData(Download("rows"), (ColumnUse(target, "target"), *uses), **options)
    )


def prepared(rows, *uses, **options):
    return prepare(rows, proposed(rows, *uses, **options).source, TrainingSettings())


def own_units(data, encoded):
    return np.rint(data.preprocessing.targets[0].transform.invert(encoded)).astype(int)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 8), st.integers(1, 70)), max_size=3),
    st.integers(1, 5),
    st.integers(1, 4),
    st.booleans(),
)
def test_no_window_crosses_series_and_no_target_is_in_two_parts(spans, window, horizon, is_mixed):
    spans = [(0, 80), *spans]
    store = np.concatenate([np.full(length, n) for n, (_, length) in enumerate(spans)])
    day = np.concatenate([start + np.arange(length) for start, length in spans])
    order = np.random.default_rng(0).permutation(len(day)) if is_mixed else np.arange(len(day))
    # Each value says which series and day it is of.
    rows = table(day=days(99)[day[order]], store=store[order], sales=(1000 * store + day)[order])
    options = {"window": window, "horizon": horizon, "holdout": Holdout(test=0.2)}
    data = prepared(rows, series_id="store", **options)
    past = own_units(data, data.features[:, :window, -1])
    targets = own_units(data, data.target).reshape(len(past), horizon)
    assert (np.diff(np.hstack([past, targets])) == 1).all()
    assert len(past) == sum(max(length - window - horizon + 1, 0) for _, length in spans)
    training, validation, test = (targets[part] % 1000 for part in data.split)
    assert training.max() == validation.min() - 1
    assert validation.max() == test.min() - 1
    last = own_units(data, data.naive_forecasts["the last value"]).reshape(targets.shape)
    assert (last == past[:, -1:]).all()
    trained, values = targets[data.split.training].ravel(), 1000 * store + day
    ends = np.array([trained[trained // 1000 == n].max(initial=-1) for n in range(len(spans))])
    mean = values[values <= ends[store]].mean()
    assert data.preprocessing.targets[0].mean[0] == pytest.approx(mean)


def test_a_season_ago_lies_before_the_forecast_at_every_step():
    sales = 100 * np.array([1, 9, 4])[np.arange(90) % 3] + np.arange(90)
    data = prepared(table(sales=sales), window=6, horizon=7)
    forecast = own_units(data, data.naive_forecasts["the value 3 rows earlier"])
    assert forecast[10].tolist() == sales[[13, 14, 15, 13, 14, 15, 13]].tolist()


def test_the_future_rows_show_only_what_is_known_ahead():
    promo, visits, sales = RANDOM.integers(0, 2, 60), *RANDOM.normal(size=(2, 60))
    data = prepared(table(promo=promo, visits=visits, sales=sales), window=4, horizon=2)
    example, encoders = data.features[5], data.preprocessing.features
    encoded = np.column_stack(
        [e.transform.apply(x) for e, x in zip(encoders, (promo, visits, sales), strict=True)]
    )
    expected = encoded[5:11].copy()
    expected[4:, 1:] = 0
    np.testing.assert_allclose(example, expected, atol=1e-6)
    np.testing.assert_allclose(data.target[5], encoded[9:11, 2], atol=1e-6)


FLAG, AMOUNT = RANDOM.integers(0, 2, 100), RANDOM.uniform(5, 9, 100)


@pytest.mark.parametrize(
    ("name", "values", "target", "is_ahead"),
    [
        ("promo", FLAG, "sales", True),
        ("is_sale", FLAG, "revenue", True),
        ("IsHoliday", np.array(["no", "yes"])[FLAG], "load", True),
        ("price", AMOUNT, "units sold", True),
        ("price", AMOUNT, "volume", False),
        ("open", AMOUNT, "close", False),
        ("promo_sales", FLAG, "sales", False),
        ("sold_out", FLAG, "sales", False),
        ("rained", FLAG, "sales", False),
        ("customers", AMOUNT, "sales", False),
    ],
)
def test_only_planned_columns_are_proposed_as_known_ahead(name, values, target, is_ahead):
    rows = table(**{name: values, target: RANDOM.normal(size=100)})
    assert proposed(rows, target=target, window=5).source.known_ahead == (name,) * is_ahead


def test_a_price_beside_a_promotion_is_the_sellers_own():
    rows = table(promo=FLAG, price=AMOUNT, demand=RANDOM.normal(size=100))
    assert proposed(rows, target="demand", horizon=1).source.known_ahead == ("promo", "price")


def test_a_column_that_outlasts_the_target_is_known_ahead():
    is_past = np.arange(100) < 97
    sales, visits = np.where(is_past, RANDOM.normal(size=(2, 100)), np.nan)
    rows = table(heat=AMOUNT, visits=visits, sales=sales)
    assert proposed(rows, horizon=3).source.known_ahead == ("heat",)
    assert proposed(rows, horizon=4).source.known_ahead == ()
    assert proposed(rows, horizon=3, known_ahead=()).source.known_ahead == ()
    assert proposed(rows, known_ahead=("Visits",)).source.known_ahead == ("visits",)


def test_a_blank_or_a_zero_at_the_end_does_not_make_a_measurement_known_ahead():
    sales = np.append(RANDOM.normal(size=99), np.nan)
    rows = table(heat=AMOUNT, wind=np.append(AMOUNT[1:], 0), customers=AMOUNT, sales=sales)
    assert proposed(rows, window=5).source.known_ahead == ("heat",)
    sales[::20] = np.nan
    assert proposed(table(heat=AMOUNT, sales=sales), window=5).source.known_ahead == ()


def test_the_calendar_is_known_ahead_where_the_target_follows_it():
    noise, weekly = RANDOM.normal(size=200), 5 * (np.arange(200) % 7 == 5)
    data = prepared(table(day=days(200), sales=noise + weekly))
    assert data.preprocessing.known_ahead == ("day",)
    assert data.preprocessing.features[0].parts == ("weekday",)
    assert prepared(table(day=days(200), sales=noise.cumsum())).features.shape[1:] == (24, 1)


def test_the_column_that_explains_repeated_dates_is_proposed():
    columns = {
        "day": days(40).repeat(3),
        "visits": RANDOM.permutation(120),
        "region": ["n", "n", "s"] * 40,
        "store": [7, 8, 9] * 40,
        "sales": RANDOM.normal(size=120),
    }
    data = prepared(table(**columns), window=3)
    assert (data.preprocessing.series_id, data.timeline.ordering.labels) == ("store", tuple("789"))
    assert "80 dates in 'day' repeat" in prepared(table(**columns), window=3, series_id="").notes[0]
    assert proposed(table(**columns)).source.series_id is None  # nobody asked for a series


def test_short_and_late_series_are_named():
    day = np.concatenate([days(100), days(3), days(10, "2024-03-31")])
    store = ["old"] * 100 + ["tiny"] * 3 + ["late"] * 10
    notes = " ".join(prepared(table(day=day, store=store, sales=np.arange(113)), window=4).notes)
    assert "too short: the series 'tiny'" in notes
    assert "so late: the series 'late'" in notes


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"window": 30, "horizon": 31}, "needs at least 61 rows, but there are 60"),
        ({"window": 20, "horizon": 30}, "every training window reach"),
        ({"window": 30, "series_id": "store"}, "the longest series has 30"),
        ({"series_id": "shop"}, "no column 'shop'"),
        ({"series_id": "holes"}, "empty in 1 row, first in row 3"),
        ({"series_id": "sales"}, "both the target and the series id"),
        ({"known_ahead": ("sales",)}, "is the target"),
    ],
)
def test_choices_that_cannot_work_say_why(options, cause):
    holes = np.where(np.arange(60) == 2, np.nan, 1)
    with pytest.raises(DataError, match=cause):
        prepared(table(store=["a", "b"] * 30, holes=holes, sales=AMOUNT[:60]), **options)


def dated(dates):
    rows = table(day=dates)
    return rows, rows.columns[0], Ordering.of(rows, rows.columns[0], None)


MONTHS = np.datetime64("2020-01") + np.arange(30)
HOURS = np.datetime64("2024-03-25T00") + np.arange(24 * 30)
WORKING = days(61)[np.is_busday(days(61))]
RHYTHMS = {
    "months": (MONTHS, "2022-07-01", "2022-08-01"),
    "ends of months": (MONTHS[:27].astype("datetime64[D]") - 1, "2022-03-31", "2022-04-30"),
    "quarters": (MONTHS[::3], "2022-07-01", "2022-10-01"),
    "years": (np.datetime64("2000") + np.arange(21), "2021-01-01", "2022-01-01"),
    "four weeks": (days(400)[::28], "2025-02-24", "2025-03-24"),
    "business days": (WORKING, "2024-03-04", "2024-03-05"),
    "two working weeks": (WORKING[:10], "2024-01-15", "2024-01-16"),
    "opening hours": (
        HOURS[np.isin(np.arange(len(HOURS)) % 24, range(9, 17))],
        "2024-04-24 09:00:00",
        "2024-04-24 10:00:00",
    ),
    "summer time": (np.delete(HOURS, 6 * 24 + 2), "2024-04-24", "2024-04-24 01:00:00"),
    "winter time": (
        np.insert(HOURS + 210 * 24, 6 * 24 + 2, np.datetime64("2024-10-27T02")),
        "2024-11-20",
        "2024-11-20 01:00:00",
    ),
}


@pytest.mark.parametrize("name", RHYTHMS)
def test_a_rhythm_has_no_gaps_and_goes_on(name):
    dates, *following = RHYTHMS[name]
    rows, time, ordering = dated(dates)
    assert order_notes(rows, time, ordering) == []
    assert list(map(date_text, Cadence.of(ordering).after(ordering.dates, 2))) == following
    (note,) = order_notes(*dated(np.delete(dates, [6, 7])))
    assert "1 gap, with 2 rows missing" in note


def test_dates_without_a_rhythm_are_called_uneven():
    moments = HOURS[0] + (RANDOM.exponential(3000, 100).cumsum()).astype("timedelta64[s]")
    assert "unevenly spaced" in order_notes(*dated(moments))[0]


def test_long_windows_take_no_more_memory_and_have_the_statistics_of_copies():
    rows = table(promo=RANDOM.integers(0, 2, 3000), sales=RANDOM.normal(size=3000))
    short, long = (prepared(rows, window=window, horizon=2) for window in (5, 500))
    assert len(pickle.dumps(long)) <= len(pickle.dumps(short))
    view, copy = input_stats({0: short.features}), input_stats({0: np.asarray(short.features)})
    assert replace(view[0], sample=None) == copy[0]


def test_an_hour_is_no_clock_where_a_series_id_explains_the_dates():
    columns = {"store": ["n", "s"] * 40, "hour": [8, 9] * 40, "sales": RANDOM.normal(size=80)}
    source = proposed(table(day=days(40).repeat(2), **columns), horizon=1).source
    assert (source.series_id, source.clock) == ("store", None)
    columns["hour"] = [8, 8, 9, 9] * 20
    source = proposed(table(day=days(20).repeat(4), **columns), horizon=1).source
    assert (source.series_id, source.clock) == ("store", "hour")


def test_a_series_id_that_never_repeats_is_refused():
    with pytest.raises(DataError, match="'receipt' has another value in every row"):
        proposed(table(receipt=np.arange(100), sales=AMOUNT), series_id="receipt")
