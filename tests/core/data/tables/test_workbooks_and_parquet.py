"""Files whose cells have types give the same table as text does."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from gradloom.core.base.errors import DataError, FileError, GradloomError
from gradloom.core.data import prepare, propose, read_table
from gradloom.core.data.table import AmbiguityError
from gradloom.core.document.sources import ColumnUse, FileData, ReadOptions
from gradloom.core.document.state import TrainingSettings

HEADER = ["size", "kind", "day"]
BODY = [
    [1.234, "tea", date(2024, 1, 2)],
    [2500, "milk", datetime(2024, 1, 3, 6, 30)],
    [None, "tea", None],
    [-0.05, "milk", date(2024, 1, 5)],
]
VALUES = {
    "size": [1.234, 2500, None, -0.05],
    "kind": ["tea", "milk", "tea", "milk"],
    "day": ["2024-01-02", "2024-01-03T06:30:00", None, "2024-01-05"],
}


@pytest.fixture
def workbook(tmp_path):
    def workbook(*sheets, **reading):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for number, rows in enumerate(sheets, 1):
            sheet = book.create_sheet(f"Sheet {number}")
            for row in rows:
                sheet.append(row)
        book.save(path := tmp_path / "book [1].xls")
        return read_table(path, ReadOptions(**reading))

    return workbook


@pytest.fixture
def parquet(tmp_path):
    def parquet(columns, kinds=None, only=None):
        pl.DataFrame(columns).write_parquet(path := tmp_path / "rows [1].parquet")
        return read_table(path, None, kinds, only)

    return parquet


def with_sizes(*sizes):
    return [HEADER, *([size, *row[1:]] for size, row in zip(sizes, BODY, strict=True))]


SHEETS = {
    "clean": [HEADER, *BODY],
    "titles": [["Drinks"], ["Exported", None, None], [], HEADER, *BODY],
    "margins": [[], [], *([None, None, *row] for row in [HEADER, *BODY])],
    "blank rows": [HEADER, [], *BODY[:2], [" "], *BODY[2:]],
    "units and totals": [HEADER, ["cm", None, "(UTC)"], *BODY, [], ["Total", 4]],
    "padding": [[" size ", "kind\n", "day"], [1.234, " tea ", "2 Jan 2024"], *BODY[1:]],
    "numbers as text": with_sizes("1.234", " 2,500.0", "NA", "-0.05"),
    "decimal commas as text": with_sizes(1.234, "2.500", "?", "-0,05"),
    "errors": with_sizes(1.234, 2500, "#DIV/0!", -0.05),
}


@pytest.mark.parametrize("form", SHEETS)
def test_every_sheet_gives_the_clean_values(workbook, plain, form):
    assert plain(workbook(SHEETS[form])) == VALUES


def test_an_old_workbook_gives_the_clean_values(plain):
    """The file holds SHEETS["clean"], as xlwt writes it."""
    assert plain(read_table(Path(__file__).with_name("drinks.xls"))) == VALUES


@pytest.mark.parametrize(("number", "form"), [(-1e12, "yyyy-mm-dd"), (5e9, "[h]:mm:ss")])
def test_a_number_too_large_for_its_date_format_is_explained(tmp_path, number, form):
    book = openpyxl.Workbook()
    book.active.cell(1, 1, number).number_format = form
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(DataError, match="Format it as a number"):
        read_table(tmp_path / "book.xlsx")


def test_a_sheet_without_a_header(workbook, plain):
    assert list(plain(workbook(BODY)).values()) == list(VALUES.values())


def test_places_are_the_sheets_own_rows(workbook):
    table = workbook([[], [], *with_sizes(1, 2, "oops", 4)])
    assert table.reading.header == 3
    assert table.notes[0].startswith("Row 6, column 'size': 'oops'")


def test_true_numbers_do_not_settle_numbers_stored_as_text(workbook):
    with pytest.raises(AmbiguityError, match="Row 3, column 'size': '2,500'"):
        workbook(with_sizes(1.5, "2,500", 3, 4))


def test_other_cell_types(workbook, plain):
    rows = [["id", "ok", "mixed"], [123456789012, True, 1.5], [2, False, "a"], [3, True, "b"]]
    assert plain(workbook(rows)) == {
        "id": [123456789012, 2, 3],
        "ok": ["true", "false", "true"],
        "mixed": ["1.5", "a", "b"],
    }


def test_a_cover_is_passed_over_unless_it_is_chosen(workbook, plain):
    sheets = [], [["x"], [1]], SHEETS["clean"]
    table = workbook(*sheets)
    assert (plain(table), table.reading.sheet, len(table.sheets)) == (VALUES, "Sheet 3", 3)
    assert plain(workbook(*sheets, sheet="sheet 2")) == {"x": [1]}
    with pytest.raises(DataError, match="'Sheet 1' is empty"):
        workbook(*sheets, sheet="Sheet 1")
    with pytest.raises(DataError, match="no sheet 'Other'"):
        workbook(*sheets, sheet="Other")


def test_labels_and_identifiers_in_a_sheet_stay_as_typed(workbook, plain):
    cells = [3.1, "3.10", "1E1", "1e-3", 10, *"abcdefgh", 1234567890123456]
    table = workbook([["n", "code"], *([1, cell] for cell in cells)])
    assert plain(table)["code"] == [str(cell) for cell in cells]


def test_formulas_without_results_are_named(workbook):
    rows = [[None, n % 7, n % 3, f"=B{n}*2", "=1+1" if n == 5 else n] for n in range(2, 30)]
    table = workbook([], [[None, "a", "b", "label", "some"], *rows])
    _, whole, some = table.notes
    assert "'label' is missing in 28 rows, from row 2 on, because of formulas" in whole
    assert "'some' is missing in 1 row, from row 5 on" in some
    with pytest.raises(DataError, match=r"'label' cannot be used\. It has formulas"):
        prepare(table, FileData(Path("book.xlsx")), TrainingSettings())
    source = FileData(Path("book.xlsx"), (ColumnUse("b", "target"),))
    assert "formulas" in propose(table, source).reasons["label"]
    with pytest.raises(DataError, match="formulas whose results"):
        workbook([["a", "b"], ["=1+1", "=2+2"]])


def test_long_integers_in_parquet_keep_every_digit(parquet, plain):
    codes = [1234567890123456789 + n for n in range(3)]
    table = parquet({"id": codes, "mass": [6e23, 7e23, 8e23]})
    assert plain(table) == {"id": list(map(str, codes)), "mass": [6e23, 7e23, 8e23]}


def test_parquet_types(parquet, plain):
    table = parquet(
        {
            "*": [1.234, None, float("nan")],
            "id": [2**40 + 1, 1, 2],
            "price": [Decimal("1.25"), None, Decimal("3.00")],
            "day": [date(2024, 1, 2), None, date(1960, 1, 1)],
            "at": pl.Series([datetime(2024, 1, 2, 6)] * 3).dt.replace_time_zone("Etc/GMT-1"),
            "took": [timedelta(minutes=1)] * 3,
            "ok": [True, None, False],
            "grade": pl.Series(["2", "1", "2"], dtype=pl.Categorical),
            " kind ": ["tea", "tea ", "NA"],
            "as text": ["1,5", "2", ""],
            "__index_level_0__": [2, 0, 1],
        }
    )
    assert plain(table) == {
        "*": [1.234, None, None],
        "id": [2**40 + 1, 1, 2],
        "price": [1.25, None, 3],
        "day": ["2024-01-02", None, "1960-01-01"],
        "at": ["2024-01-02T05:00:00"] * 3,
        "took": [60] * 3,
        "ok": ["true", None, "false"],
        "grade": ["2", "1", "2"],
        "kind": ["tea", "tea", None],
        "as text": [1.5, 2, None],
    }


def test_parquet_lists_and_infinities(parquet):
    pairs = pl.Series([[1, 2], None, [3, 4]], dtype=pl.Array(pl.Int8, 2))
    table = parquet({"pairs": pairs, "ragged": [[1], [], [2, 3]], "x": [1.0, float("inf"), 2.0]})
    assert table.names == ["pairs", "x"]
    assert table.columns[0].values[::2].tolist() == [[1, 2], [3, 4]]
    assert [column.is_missing.tolist() for column in table.columns] == [[False, True, False]] * 2
    assert "'ragged' was left out" in table.notes[0]
    assert table.notes[1].startswith("Row 2, column 'x': 'inf'")


def test_parquet_numbers_as_labels(parquet, plain):
    table = parquet({"y": [10.0, 1.234, 2.0], "other": [1, 2, 3]}, {"Y": "category"}, ["y"])
    assert (table.names, table.columns[0].labels) == (["y"], ["1.234", "2", "10"])


@pytest.mark.parametrize(
    "contents",
    [b"PK\x03\x04 cut short", b"PAR1\x15 cut short, quite PAR1", b"\xd0\xcf\x11\xe0 cut short"],
)
def test_a_damaged_file_is_refused(tmp_path, contents):
    (path := tmp_path / "damaged").write_bytes(contents)
    with pytest.raises(FileError, match="damaged"):
        read_table(path)


def test_damage_that_makes_polars_panic_is_refused(tmp_path):
    path = tmp_path / "rows.parquet"
    pl.DataFrame({"a": [1.5, None, 3]}).write_parquet(path, compression="uncompressed")
    whole = path.read_bytes()
    refusals = []
    for place in range(8, 160):
        path.write_bytes(whole[:place] + b"\0" + whole[place + 1 :])
        try:
            read_table(path)
        except GradloomError as error:
            refusals.append(str(error))
    assert any("damaged" in refusal for refusal in refusals)
