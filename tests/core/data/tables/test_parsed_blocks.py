"""The inner blocks of a long file are parsed as numbers at once, with the same result as text."""

import numpy as np
import pytest

from gradloom.core.data import read_table
from gradloom.core.data.readers.tables import decoding, records

ODD_ROWS = ["NA;NA", "?;1,5", "1.234;2,5", "a;b", "", "inf;nan", "soon; 7,5 ", '"1.234,5";1']


@pytest.mark.parametrize("odd", ODD_ROWS)
@pytest.mark.parametrize("has_commas", [True, False])
def test_an_odd_row_among_parsed_blocks_reads_as_in_one_block(
    tmp_path, monkeypatch, odd, has_commas
):
    numbers = np.random.default_rng(0).normal(size=(6000, 2)).round(2)
    lines = [f"{a};{b}".replace(".", ",") for a, b in numbers]
    text = "\n".join(["a;b", *lines[:4000], odd, *lines[4000:], "Total;3,5"])
    path = tmp_path / "long.csv"
    path.write_text(text if has_commas else text.translate(str.maketrans(",.", ".,")))
    whole, parsed, split = read_table(path), [], records._cells
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 6000)
    monkeypatch.setattr(records, "_cells", lambda *a: parsed.append(bool(a[2])) or split(*a))
    in_blocks = read_table(path)
    assert (any(parsed), in_blocks.notes) == (True, whole.notes)
    for ours, expected in zip(in_blocks.columns, whole.columns, strict=True):
        np.testing.assert_array_equal(ours.values, expected.values)
        np.testing.assert_allclose(ours.values[:4000], numbers[:4000, "ab".index(ours.name)], 1e-6)
