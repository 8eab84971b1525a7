"""Other units and scales give a warning, and data like the training data gives none."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gradloom.core import Adam, ComputeGraph, fit, predict
from gradloom.core.data import BUNDLED
from gradloom.core.data.encoders import Standardizer
from gradloom.core.data.ranges import fit_ranges, range_warnings
from gradloom.core.data.table import Column

COLUMNS = {
    "heights": lambda rng, n: rng.normal(170, 9, n),
    "centred": lambda rng, n: rng.normal(size=n),
    "percentages": lambda rng, n: rng.uniform(0, 100, n),
    "skewed": lambda rng, n: rng.lognormal(3, 1, n),
    "counts": lambda rng, n: rng.poisson(2, n).astype(float),
}


def standardizer_of(values, kind="number", has_ranges=True):
    standardizer = Standardizer.fit(Column("x", kind, values), np.arange(len(values)))
    return standardizer if has_ranges else replace(standardizer, ranges=())


def warns(standardizer, values, is_series=False):
    return bool(standardizer.range_warnings("x", np.asarray(values), is_series))


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_column_warns_only_in_other_units(name, has_ranges):
    rng = np.random.default_rng(0)
    standardizer = standardizer_of(COLUMNS[name](rng, 500), has_ranges=has_ranges)
    new = COLUMNS[name](rng, 200)
    assert not warns(standardizer, new)
    assert not any(warns(standardizer, [x]) for x in new)
    assert not any(warns(standardizer, third) for third in np.array_split(np.sort(new), 3))
    assert warns(standardizer, new * 100)
    assert warns(standardizer, new / 1000)


@pytest.mark.parametrize("value", [1.7, 17, 67, 1700, 443, -170])
def test_one_row_is_enough(value):
    assert warns(standardizer_of(np.random.default_rng(0).normal(170, 9, 400)), [value])


def test_a_shift_shows_in_several_rows():
    celsius = np.random.default_rng(0).normal(15, 8, 420)
    assert warns(standardizer_of(celsius[:400]), celsius[400:] * 1.8 + 32)


@pytest.mark.parametrize("has_ranges", [True, False])
@pytest.mark.parametrize("trend", [lambda t: 10 + t, lambda t: 620 - t, lambda t: np.exp(t / 150)])
def test_a_series_may_go_on(trend, has_ranges):
    values = trend(np.arange(600.0)) * np.random.default_rng(0).normal(1, 0.01, 600)
    standardizer = standardizer_of(values[:400], has_ranges=has_ranges)
    assert not warns(standardizer, values[470:], is_series=True)
    assert warns(standardizer, values[470:] * 1000, is_series=True)


@pytest.mark.parametrize("shape", [(64,), (1, 8, 8)])
def test_pictures_warn_when_inverted_or_rescaled(shape):
    pixels, digits = BUNDLED["digits"].load()
    pixels = pixels.reshape(-1, *shape)
    standardizer = standardizer_of(pixels[:1400], "array" if len(shape) == 1 else "image")
    new = pixels[1400:]
    assert not any(warns(standardizer, new[digits[1400:] == digit]) for digit in range(10))
    for row in new[:50, None]:
        assert not warns(standardizer, row)
        assert all(warns(standardizer, other) for other in (1 - row, row * 255, row / 255))


@given(st.lists(st.floats(width=32), min_size=1, max_size=40))
@example([1.0] * 8 + [52.0, -1.0])
def test_no_training_row_gives_a_warning(numbers):
    standardizer = standardizer_of(np.array(numbers))
    assert not warns(standardizer, numbers)
    assert not any(warns(standardizer, [x]) for x in numbers)


def test_a_graph_remembers_the_arrays_that_it_was_trained_on(tmp_path):
    rows = np.random.default_rng(0).random((200, 6), np.float32)
    graph = ComputeGraph(device="cpu")
    x, y = graph.add_input(("batch", 6), name="x"), graph.add_input(("batch", 1), name="y")
    graph.add_node("MeanSquaredError", graph.add_node("Dense", x, units=1, name="last"), y)

    def train(values):
        fit(graph, {"x": values, "y": rows[:, :1]}, optimizer=Adam(), batch_size=50, epochs=1)

    def count(values):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            predict(graph, {"x": values})
            graph.compile("last").run({"x": values})
        assert all("Input 'x' is far outside" in str(warning.message) for warning in caught)
        return len(caught)

    assert count(rows * 255) == 0
    train(rows)
    graph.save(tmp_path / "model.json")
    graph = ComputeGraph.load(tmp_path / "model.json", "cpu")
    one_column = rows * np.float32([1, 1, 0.001, 1, 1, 1])
    assert [count(v) for v in (rows, rows[:1], rows[:1] * 255, one_column)] == [0, 0, 2, 2]
    train(rows + 1.5)
    assert [count(rows), count(rows + 1.5)] == [0, 0]
    train(rows * 255)
    assert [count(rows[:1]), count(rows * 255)] == [2, 0]


def test_thousands_of_fresh_rows_raise_no_alarm():
    random = np.random.default_rng(0)
    ranges = fit_ranges(random.normal(size=(400, 12)), np.arange(400))
    for _ in range(10):
        assert range_warnings("x", ranges, random.normal(size=(5000, 12))) == []


def test_a_long_column_keeps_its_exact_extremes():
    numbers = np.random.default_rng(0).uniform(5, 6, 100_000).astype(np.float32)
    numbers[[7, 8, 9, 11]] = -3, 40, 0.25, np.nan
    (known,) = fit_ranges(numbers, np.arange(len(numbers)))
    assert (known.low, known.high, known.magnitudes[0]) == (-3, 40, 0.25)
