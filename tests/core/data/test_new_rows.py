"""A file to predict for is read as the training file was, however few its rows."""

import numpy as np
import pytest

from gradloom.core.base.errors import DataError
from gradloom.core.data import load_source, starter_document
from gradloom.core.data.new_rows import read_new_rows
from gradloom.core.document.sources import ColumnUse, FileData, ReadOptions


@pytest.fixture
def encoder(tmp_path):
    """Fits to rows whose target is 'y'. Gives their features, and a reader of further text."""

    def encoder(header, rows):
        (tmp_path / "old.csv").write_text("\n".join([header, *rows * 4]))
        uses = [
            ColumnUse(name, "target" if name == "y" else "feature") for name in header.split(",")
        ]
        source = FileData(tmp_path / "old.csv", tuple(uses), "regression")
        dataset = load_source(source)
        document = starter_document(source, dataset.summary)
        features = document.graph.of_type("Input")[0].id

        def encode(text):
            (tmp_path / "new.csv").write_text(text)
            return read_new_rows(document, [features], tmp_path / "new.csv", ReadOptions()).arrays[
                features
            ]

        return dataset.features, encode

    return encoder


@pytest.mark.parametrize(
    "text",
    [
        "Bill Length,sales region\n3,EU\n",
        "sales.region;bill-length\nEU;3\n",
        "bill_length,bill length,sales_region\n3,9,EU\n",
    ],
)
def test_names_match_whatever_parts_their_words(encoder, text):
    features, encode = encoder("bill_length,sales_region,y", ["3,EU,1.5", "4,AS,2.5"])
    np.testing.assert_array_equal(encode(text), features[:1])


def test_one_column_does_not_stand_in_for_two(encoder):
    _, encode = encoder("t,T,y", ["3,20,1.5", "4,30,2.5"])
    with pytest.raises(DataError, match="no column 'T'"):
        encode("t,other\n3,20\n")


@pytest.mark.parametrize("header", ["size,kind\n", ""])
@pytest.mark.parametrize("labels", [("NA", "EU", "AS"), ("-", "+", "++")])
def test_a_label_that_looks_missing_stays_one(encoder, header, labels):
    doubtful, commonest, third = labels
    rows = [f"3.5,{doubtful},1.5", *[f"4.5,{commonest},2.5"] * 2, f"5.5,{third},3.5"]
    features, encode = encoder("size,kind,y", rows)
    np.testing.assert_array_equal(encode(f"{header}3.5,{doubtful}\n"), features[:1])
