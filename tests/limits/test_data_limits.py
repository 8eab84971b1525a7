"""A small data file that declares or unpacks to too much is refused before memory runs out."""

import io

import polars as pl
import pytest

from tests.fuzzing.mutations import zipped
from tests.limits.data_files import (
    MB,
    SHEET,
    declaring,
    far_cell,
    gzipped,
    idx_header,
    npy_header,
    parquet,
    png,
    repeating_ods,
    workbook,
)
from tests.limits.entry_points import command, through
from tests.limits.graph_files import model, write

NO_ROOM = "of memory, but only"
HEADER = b"a,b,y\n"


def parquet_of_lists():
    rows = pl.LazyFrame({"a": [[0] * 10**4]}, {"a": pl.List(pl.Int8)})
    rows.select(pl.col("a").gather([0] + [None] * 10**5)).sink_parquet(stream := io.BytesIO())
    return stream.getvalue()


def short_rows():
    names = b",".join(b"c%d" % place for place in range(100))
    return b"a,b,y," + names + b"\n" + (b"1," * 102 + b"1\n") * 400 + b"1\n" * 500_000


FILES = {
    "npy": (lambda: npy_header((10**9, 10**9)), "header promises"),
    "npy rank": (lambda: npy_header((1,) * 9) + bytes(4), "the limit is 8"),
    "npz": (
        lambda: declaring(zipped({"x.npy": npy_header((10**9,))}), "x.npy", 2**32 - 2),
        "header promises",
    ),
    "IDX": (lambda: idx_header(2**31, 2**31), "header promises"),
    "gzipped IDX": (lambda: gzipped(idx_header(2000, 1024, 1024), bytes(MB), 2000), NO_ROOM),
    "gzipped rows": (lambda: gzipped(HEADER, b"1,2,3\n" * (MB // 6), 4000), NO_ROOM),
    "gzipped blank lines": (lambda: gzipped(b"", b"\n" * MB, 4000), NO_ROOM),
    "long line": (lambda: gzipped(HEADER + b"1,2,3\n" * 50, b"x" * MB, 40), "limit is 32.0 MB"),
    "columns": (lambda: gzipped(b"", b"1," * MB + b"1\n", 3), "limit is 100,000"),
    "short rows": (short_rows, NO_ROOM),
    "xlsx": (lambda: declaring(workbook(), SHEET, 2**32 - 2), NO_ROOM),
    "xlsx's last cell": (lambda: far_cell("XFD", 2**20), "limit of 100,000,000 cells"),
    "xlsx's stray cell": (lambda: far_cell("BZ", 2**20), "of memory that is free"),
    "Parquet rows": (lambda: parquet(15_000_000), NO_ROOM),
    "Parquet lists": (parquet_of_lists, NO_ROOM),
    "picture": (lambda: png(10**5, 10**5), "more than 100,000,000 pixels"),
    "pickle": (lambda: b"\x80\x04N.", "Python pickle"),
}


# The others show that every entry point reads through the same checks.
SLOW = {"long line", "short rows", "xlsx's last cell", "xlsx's stray cell", "Parquet lists"}


def said_by(entries, path):
    said = {entry: through(entry, path) for entry in entries}
    return said | {"data": command("data", path.with_name("rows.csv"))[1]}


@pytest.mark.parametrize("case", FILES)
def test_the_refusal_names_the_limit(capped, tmp_path, case):
    make, words = FILES[case]
    path = write(tmp_path, model())
    (tmp_path / "rows.csv").write_bytes(make())  # a file is known by its content
    entries = () if case in SLOW else ("fit", "window", "check", "train", "predict")
    said = capped(said_by, entries, path)
    assert {entry: text for entry, text in said.items() if words not in text} == {}


def test_a_sheet_of_repeated_cells_is_not_unfolded(capped, tmp_path):
    (path := tmp_path / "rows.ods").write_bytes(repeating_ods(10**6, 90))
    assert "of memory that is free" in capped(command, "data", path)[1]


def test_a_sound_workbook_is_read_when_memory_is_short(capped, tmp_path):
    (path := tmp_path / "rows.xlsx").write_bytes(workbook((b'"A1:C3"', b'"A1:XFD1048576"')))
    status, printed = capped(command, "data", path)
    assert status == 0
    assert "2 rows" in printed
