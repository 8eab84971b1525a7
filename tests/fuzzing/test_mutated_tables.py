"""A damaged data file is read or refused. It never crashes or hangs."""

import gzip
import io
from contextlib import suppress
from datetime import date
from functools import cache
from pathlib import Path
from random import Random

import numpy as np
import openpyxl
import polars as pl
import pytest

from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.data import read_table
from gradloom.core.data.preparation import prepare
from gradloom.core.document.sources import FileData
from gradloom.core.document.state import TrainingSettings
from tests.fuzzing.mutations import damaged_archive, damaged_bytes

NAMES = ["size", "count", "day", "kind"]
ROWS = [[n / 4, n * n, date(2024, 1, n + 1), ["tea", "milk, hot"][n % 2]] for n in range(12)]
FRAME = pl.DataFrame(ROWS, NAMES, orient="row")
GRID = np.arange(36, dtype="f4").reshape(12, 3)


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def workbook(stream):
    book = openpyxl.Workbook()
    for row in [NAMES, *ROWS]:
        book.active.append(row)
    book.save(stream)


@cache
def samples():
    text = FRAME.write_csv()
    nested = FRAME.with_columns(pair=pl.concat_list("size", "count"))
    return {
        "csv": text.encode(),
        "european csv": FRAME.write_csv(separator=";", decimal_comma=True).encode("utf-16"),
        "csv.gz": gzip.compress(text.encode(), mtime=0),
        "xlsx": written(workbook),
        "parquet": written(FRAME.write_parquet),
        "plain parquet": written(lambda s: nested.write_parquet(s, compression="uncompressed")),
        "npy": written(lambda s: np.save(s, GRID)),
        "npz": written(lambda s: np.savez(s, x=GRID, y=np.arange(12) % 2)),
    }


def read_and_prepare(path):
    table = read_table(path)
    assert {len(column.values) for column in table.columns} == {table.rows} != {0}
    prepare(table, FileData(path), TrainingSettings(), None)


def mutant(form, seed):
    random = Random(seed)
    is_inside = form in ("xlsx", "npz") and seed % 4
    return (damaged_archive if is_inside else damaged_bytes)(samples()[form], random)


def survivors(form, seeds, path):
    """How many of the mutants could be used. The one at fault stays in `path`."""
    count = 0
    for seed in seeds:
        path.write_bytes(mutant(form, seed))
        with suppress(GradloomError):
            read_and_prepare(path)
            count += 1
    return count


@pytest.mark.parametrize("form", samples())
def test_mutants_are_read_or_refused(capped, tmp_path, form):
    seeds = range(12 if form == "xlsx" else 50)
    assert 0 < capped(survivors, form, seeds, tmp_path / "mutant") < len(seeds)


def test_a_parquet_file_with_fewer_rows_than_it_declares_is_refused():
    with pytest.raises(FileError, match="declares 12 rows but has 0"):
        read_table(Path(__file__).with_name("rows_missing.parquet"))
