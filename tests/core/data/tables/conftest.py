import numpy as np
import pytest

from gradloom.core.data import read_table
from gradloom.core.document.sources import ReadOptions


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes, and reads them as a table. Keywords are fields of ReadOptions."""

    def read(contents, kinds=None, only=None, **reading):
        path = tmp_path / "rows [1].csv"
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return read_table(path, ReadOptions(**reading), kinds, only)

    return read


@pytest.fixture
def plain():
    """A table as lists by name: labels, dates as text, numbers, and None where missing."""

    def cell(column, value):
        if column.kind in ("category", "text"):
            return column.labels[value]
        if column.kind == "date":
            moment = np.datetime64(round(value * 86400), "s")
            return str(moment).removesuffix("T00:00:00")
        return float(str(value))

    def plain(table):
        return {
            column.name: [
                None if is_missing else cell(column, value)
                for value, is_missing in zip(column.values, column.is_missing, strict=True)
            ]
            for column in table.columns
        }

    return plain
