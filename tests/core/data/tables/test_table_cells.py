"""Numbers, dates and labels in their many spellings, and the kind that a column takes."""

import string

import numpy as np
import pytest

from gradloom.core.data.table import AmbiguityError


@pytest.fixture
def column(read):
    """Reads cells as the column 'x' of a table."""

    def column(cells, kind=None, **reading):
        text = "x;n\n" + "".join(f"{cell};1\n" for cell in cells)
        return read(text, {"X": kind} if kind else {}, **reading)

    return column


NUMBERS = {
    "1,234,567": 1234567,
    "1.234.567,5": 1234567.5,
    "1\u00a0234,5": 1234.5,
    "12\u202f345": 12345,
    "1'234.50": 1234.5,
    "12,34,567": 1234567,
    "\u22125": -5,
    "(1,200.50)": -1200.5,
    "12-": -12,
    "+.5": 0.5,
    "0,125": 0.125,
    "12.5%": 0.125,
    "12,5 %": 0.125,
    "$1,234": 1234,
    "-$5.50": -5.5,
    "1.234,50 €": 1234.5,
    "1,5E+3": 1500,
    "1.2e1": 12,
    "-1.5e-3": -0.0015,
    "1e39": 1e39,
}


@pytest.mark.parametrize("cell", NUMBERS)
def test_numbers(column, plain, cell):
    assert plain(column([cell, 3]))["x"] == [NUMBERS[cell], 3]


@pytest.mark.parametrize("word", ["oops", "12 kg", "1,2,3", "<5", "inf", "1.2.3", "12 34"])
def test_a_stray_word_is_missing_and_named(column, plain, word):
    table = column([1, 2, word, 4])
    assert plain(table)["x"] == [1, 2, None, 4]
    (note,) = table.notes
    assert note.startswith(f"Line 4, column 'x': {word!r}")


def test_lines_are_counted_through_titles_blanks_and_tall_cells(read):
    table = read('Title\n\na,b\n1,"x\ny"\n\nfour,z\n5,z\n6,z\n')
    assert table.notes[-1].startswith("Line 7, column 'a': 'four'")


def test_many_stray_words_are_summarised(column):
    table = column([*range(30), *["unknown"] * 10, 1])
    assert table.columns[0].kind == "number"
    assert table.notes[3:] == ["Column 'x' has 7 more such cells, the last in line 41."]


def test_further_missing_spellings(column, plain):
    assert plain(column([1, "-999.0", "gone"], missing=("-999", "Gone")))["x"] == [1, None, None]
    assert plain(column(["a", "b", "a", "gone"], missing=("Gone",)))["x"] == ["a", "b", "a", None]


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ([0.1, 5.3], np.float32),
        ([2007, 2008], np.float32),
        ([1700000001, 1700000002], np.float64),
        ([51.500001, 51.500002], np.float64),
    ],
)
def test_float64_only_where_float32_would_lose_what_matters(column, plain, cells, dtype):
    table = column(cells)
    assert (table.columns[0].values.dtype, plain(table)["x"]) == (dtype, cells)


KINDS = [
    (["a", "b", "c"], "category"),
    (["TRUE", "FALSE", "true"], "category"),
    ([f"id{n}" for n in range(8)], "text"),
    (["It was far too long for me", "I would gladly see it again"], "text"),
    (["01234", "10115", "01234"], "category"),
    ([5, "07", 120, 3], "number"),
    ([0, 1, 2, "3+"] * 6, "category"),
    ([*range(100, 160), *(f"PC {n}" for n in range(25))], "text"),
    (["", "NA"], "number"),
    (["2024-01-05", "soon", "2024-01-06"], "date"),
]


@pytest.mark.parametrize(("cells", "kind"), KINDS)
def test_kinds(column, cells, kind):
    assert column(cells, header=1).columns[0].kind == kind


LABELS = [
    (["Red", " red", "RED ", "red", "dark  Blue"], ["red"] * 4 + ["dark Blue"]),
    (["elm", "elm.", "\uff45lm", "elm"], ["elm"] * 4),
    (["red", "Red"], ["Red", "Red"]),
    (["Straße", "STRASSE", "Straße"], ["Straße"] * 3),
    (["None", "Attached", "NA", "?"], ["None", "Attached", None, None]),
    (["EU", "NA", "AS", ""], ["EU", "NA", "AS", None]),
    (["M", "F", "NA"], ["M", "F", None]),
    (["+", "-", "?"], ["+", "-", None]),
    (["007", "012"], ["007", "012"]),
    (["3", "3,0", "3.00", "0,5"], ["3", "3", "3", "0,5"]),
    (["12345678901234567891", "12345678901234567892"],) * 2,
]


@pytest.mark.parametrize(("cells", "expected"), LABELS)
def test_labels(column, plain, cells, expected):
    assert plain(column(cells, "category"))["x"] == expected


def test_labels_are_in_natural_order(column):
    assert column([10, -1, 2.5, 2], "category").columns[0].labels == ["-1", "2", "2.5", "10"]
    assert column(["b10", "B9", "a"], "category").columns[0].labels == ["a", "B9", "b10"]


def test_case_that_seems_to_matter_is_asked_about(column):
    with pytest.raises(AmbiguityError, match="'A' and 'a'") as raised:
        column(string.ascii_letters, "category")
    assert raised.value.option == "match_case"
    choices = raised.value.choices.values()
    tables = [column(string.ascii_letters, "category", match_case=value) for value in choices]
    assert [len(table.columns[0].labels) for table in tables] == [52, 26]


def test_a_forced_kind_makes_the_rest_missing(column, plain):
    table = column(["a", "b", "007", "TRUE", "no"], "number")
    assert (plain(table)["x"], len(table.notes)) == ([None, None, 7, 1, 0], 2)
    table = column(["20240131", "never", "2023-02-29"], "date")
    assert (plain(table)["x"], len(table.notes)) == (["2024-01-31", None, None], 2)


DATES = {
    "2024-03-25": "2024-03-25",
    "2024/3/25": "2024-03-25",
    "25/03/2024": "2024-03-25",
    "3/25/24": "2024-03-25",
    "01.02.2024": "2024-02-01",
    "25-Mar-99": "1999-03-25",
    "Monday, March 25th, 2024": "2024-03-25",
    "25 March 2024": "2024-03-25",
    "2024-03": "2024-03-01",
    "2024-03-25 14:30:05": "2024-03-25T14:30:05",
    "2024-03-25T14:30:05.000Z": "2024-03-25T14:30:05",
    "2024-03-25T14:30:00-03:30": "2024-03-25T18:00:00",
    "3/25/2024 12:05 AM": "2024-03-25T00:05:00",
    "2:30 pm": "1970-01-01T14:30:00",
}


@pytest.mark.parametrize("cell", DATES)
def test_dates(column, plain, cell):
    table = column([cell, "NA"])
    assert (plain(table)["x"], table.notes) == ([DATES[cell], None], [])


def test_the_order_of_day_and_month(column, plain):
    assert plain(column(["01/02/2024", "13/02/2024"], "date"))["x"][0] == "2024-02-01"
    assert "Line 2, column 'x': '01/02/2024'" in column(["01/02/2024"]).notes[0]
    with pytest.raises(AmbiguityError, match="Line 2, column 'x'") as raised:
        column(["01/02/2024"], "date")
    assert raised.value.choices["01/02/2024 is 1 February 2024"] is True
    for day_first, expected in ((True, "2024-02-01"), (False, "2024-01-02")):
        assert plain(column(["01/02/2024"], "date", day_first=day_first))["x"] == [expected]
