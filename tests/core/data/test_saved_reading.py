"""The training file's options settle a further file's doubts, and nothing else."""

from dataclasses import replace

import numpy as np
import pytest

from gradloom.core.base.errors import DataError
from gradloom.core.data import AmbiguityError, load_source, starter_document
from gradloom.core.data.new_rows import read_new_rows
from gradloom.core.document.sources import ColumnUse, FileData, Holdout, ReadOptions
from gradloom.core.formats.document_file import decode_document, encode_document

FEBRUARY_1 = float(np.datetime64("2024-02-01").astype(int))
JANUARY_2 = float(np.datetime64("2024-01-02").astype(int))
THOUSANDS = "x,y\n1.100,1\n2.200,2\n3.300,3\n9.900,4\n"
COMMAS = "x;y\n0,5;1\n1,25;2\n3,5;3\n9,5;4\n"
DAYS = "x,y\n25/01/2024,1\n03/02/2024,2\n04/03/2024,3\n05/04/2024,4\n"
TOWNS = "x,y\nŁódź,1\nKraków,2\nŁódź,3\nKraków,4\n"
COLONS = "x:y\n1.5:1\n2.5:2\n3.5:3\n4.5:4\n"


def write(path, content):
    if isinstance(content, dict):
        book = pytest.importorskip("openpyxl").Workbook()
        book.remove(book.active)
        for name, numbers in content.items():
            sheet = book.create_sheet(name)
            for row in [("x", "y"), *((x, 1 + n) for n, x in enumerate(numbers))]:
                sheet.append(row)
        book.save(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def source_for(folder, content, options, names=("x", "y")):
    kind = "date" if content == DAYS else None
    uses = ColumnUse(names[0], "feature", kind), ColumnUse(names[1], "target")
    return FileData(
        write(folder / "old", content), uses, "regression", reading=ReadOptions(**options)
    )


def decoded(fitted, encoded):
    (encoder,) = fitted.features
    if encoder.classes:
        return [encoder.classes[row.argmax()] if row.any() else None for row in encoded]
    return encoder.transform.invert(encoded[:, : encoder.width]).ravel().tolist()


def for_predicting(source, path, **given):
    document = starter_document(source, load_source(source).summary)
    document = decode_document(encode_document(document, path.parent), path.parent)
    features = document.graph.of_type("Input")[0].id
    new = read_new_rows(document, [features], path, ReadOptions(**given))
    return decoded(document.preprocessing, new.arrays[features])


def for_validating(source, path):
    data = load_source(replace(source, holdout=Holdout(validation_path=path)))
    return decoded(data.preprocessing, data.features[data.split.validation])


CASES = {
    "the same file": (THOUSANDS, {"decimal": ","}, THOUSANDS, [1100, 2200, 3300, 9900]),
    "clean points": (THOUSANDS, {"decimal": ","}, "x,y\n1100.5,1\n", [1100.5]),
    "another column shows points": (COMMAS, {"decimal": ","}, "x,y\n1.234,1.5\n", [1.234]),
    "only the range shows points": (COMMAS, {"decimal": ","}, "x,y\n1.234,1\n", [1.234]),
    "a mark that was worked out": (COMMAS, {}, "x;y\n1,234;1\n", [1.234]),
    "thousands by a worked-out mark": (COMMAS, {}, "x;y\n1.234;1\n", [1234]),
    "a German export for a plain model": (
        COLONS.replace(":", ","),
        {},
        "x;y\n2,125;1\n",
        [2.125],
    ),
    "a chosen mark against the evidence": (
        THOUSANDS.replace(",4", ",4.5"),
        {"decimal": ","},
        "x,y\n2.200,4.5\n",
        [2200],
    ),
    "an order that was worked out": (DAYS, {}, "x,y\n01/02/2024,1\n", [FEBRUARY_1]),
    "ISO dates": (DAYS, {"day_first": True}, "x,y\n2024-01-02,1\n", [JANUARY_2]),
    "the month shown first": (
        DAYS,
        {"day_first": True},
        "x,y\n01/02/2024,1\n01/31/2024,1\n",
        [JANUARY_2, FEBRUARY_1 - 1],
    ),
    "a code page": (
        TOWNS.encode("cp1250"),
        {"encoding": "cp1250"},
        "x,y\nŁódź,1\n".encode("cp1250"),
        ["Łódź"],
    ),
    "UTF-8": (TOWNS.encode("cp1250"), {"encoding": "cp1250"}, "x,y\nŁódź,1\n", ["Łódź"]),
    "a rare separator": (COLONS, {"separator": ":"}, "x:y\n2.5:1\n", [2.5]),
    "the usual separator": (COLONS, {"separator": ":"}, "x,y\n2.5,1\n", [2.5]),
    "no titles": ("a\nb\n" + COMMAS, {"header": 3}, "x,y\n1,1\n2,1\n3,1\n", [1, 2, 3]),
    "a late header": (
        "a\n" * 400 + COMMAS,
        {"header": 401, "separator": ";"},
        "a\n" * 400 + "x;y\n2;1\n",
        [2],
    ),
    "the sheet": ({"a": [7, 8], "b": [1, 2, 3]}, {"sheet": "b"}, {"a": [7, 8], "b": [2]}, [2]),
    "another sheet": ({"a": [7, 8], "b": [1, 2, 3]}, {"sheet": "b"}, {"c": [2.5]}, [2.5]),
    "text for a sheet": ({"a": [7, 8], "b": [1, 2, 3]}, {"sheet": "b"}, "x,y\n2,1\n", [2]),
}


@pytest.mark.parametrize("read", [for_predicting, for_validating])
@pytest.mark.parametrize("case", CASES)
def test_a_further_file_gives_the_values_that_it_means(tmp_path, read, case):
    old, options, new, expected = CASES[case]
    found = read(source_for(tmp_path, old, options), write(tmp_path / "new", new))
    assert found == (expected if isinstance(expected[0], str) else pytest.approx(expected))


def test_an_option_for_the_new_file_stands(tmp_path):
    source = source_for(tmp_path, THOUSANDS, {"decimal": ","})
    found = for_predicting(source, write(tmp_path / "new", "x,y\n2.200,1\n"), decimal=".")
    assert found == pytest.approx([2.2], abs=1e-3)


def test_a_doubt_that_training_never_met_is_still_asked(tmp_path):
    source = source_for(tmp_path, "x;y\n1;1\n2;2\n3;4\n", {})
    with pytest.raises(AmbiguityError, match="decimal mark"):
        for_predicting(source, write(tmp_path / "new", "x;y\n1,234;1\n"))


def test_a_header_is_not_taken_for_a_row_because_training_had_none(tmp_path):
    source = source_for(tmp_path, "1.5,1\n2.5,2\n3.5,4\n", {}, ("column 1", "column 2"))
    with pytest.raises(DataError, match="no column 'column 1'"):
        for_predicting(source, write(tmp_path / "new", "a,b\n1.5,1\n2.5,2\n"))
