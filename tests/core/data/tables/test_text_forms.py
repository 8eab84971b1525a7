"""However a table was saved, it reads to the clean file's values, or is refused with a cause."""

import csv
import gzip
import io
import logging
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gradloom.core.base.errors import DataError, FileError
from gradloom.core.data import read_table
from gradloom.core.data.readers import progress
from gradloom.core.data.readers.tables import columns, decoding
from gradloom.core.data.table import AmbiguityError
from gradloom.core.document.sources import ReadOptions

HEADER = "größe,kind,mass\n"
BODY = "1.5,café,-20.25\n2,tea,1234.5\n0.125,café,\n4,tea,7\n"
CLEAN = HEADER + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VALUES = {
    "größe": [1.5, 2, 0.125, 4],
    "kind": ["café", "tea", "café", "tea"],
    "mass": [-20.25, 1234.5, None, 7],
}
FILLED = CLEAN.replace(",\n", ",NA\n")
SHARED = Path(__file__).parents[5] / "shared" / "data"
PROPERTY = settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)

FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": FILLED.replace(",", " "),
    "aligned": "".join("{:>8}{:>7}{:>9}\n".format(*row.split(",")) for row in FILLED.split()),
    "markdown": "".join(
        f"| {row.replace(',', ' | ')} |\n" for row in (HEADER + "---,---,---\n" + BODY).split()
    ),
    "declared separator": "sep=;\n" + GERMAN,
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": "".join(f'"{row}"\n'.replace(";", '","') for row in GERMAN.split()),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1 234"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a BOM": CLEAN.encode("utf-16-be"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "gzip": gzip.compress(GERMAN.encode("cp1252")),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "no last newline": CLEAN.strip(),
    "title": "Drinks\n" + CLEAN,
    "titles": "Drinks, by size\nExported: 5 May\n\nSource:,the bar\n" + CLEAN,
    "padded titles": "Drinks;;\n2024;;\nBy;Ann;\n;;\n" + GERMAN,
    "title as wide as the table": "Drinks, by size, 2024\n" + CLEAN,
    "many titles": "".join(f"Remark number {n}\n" for n in range(12)) + CLEAN,
    "comments": '# made, by "hand, once\n' + CLEAN.replace("\n2,", "\n# checked, twice, too\n2,"),
    "commented header": "# " + CLEAN,
    "units": HEADER + "cm,,kg\n" + BODY,
    "no units": HEADER + "-,,-\n" + BODY,
    "grouped header": "body,body,load\n" + CLEAN,
    "totals": CLEAN + "Total,,1221.25\n",
    "footer": CLEAN + "\nSource: the bar, 2024, page 3, top\n(4 rows)\n",
    "repeated header": CLEAN.replace("\n0.125", "\n" + HEADER + "0.125"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n \n,,\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators on rows": HEADER + BODY.replace("\n", ",\n"),
    "trailing separator on the header": HEADER.replace("\n", ",\n") + BODY,
    "empty first column": "".join(f",{row}\n" for row in CLEAN.split()),
    "short row": CLEAN.replace(",\n", "\n"),
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": "".join(f'"{row}" \n'.replace(",", '" , "') for row in CLEAN.split()),
    "recased labels": CLEAN.replace("4,tea", "4, tea\u00a0"),
    "decomposed accents": CLEAN.replace("5,café,\n", "5,cafe\u0301,\n"),
    "pandas' index": "".join(f"{n},{r}\n" for n, r in zip(" 3102", CLEAN.split(), strict=True)),
    "R's row names": HEADER + "".join(f'"{n}",{r}\n' for n, r in enumerate(BODY.split(), 1)),
    **{
        f"missing as {word}": CLEAN.replace(",\n", f",{word}\n")
        for word in ("NA", "?", "n/a", "NULL", "NaN", "None", "-", "#DIV/0!", '""', " ")
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_values(read, plain, form):
    table = read(FORMS[form])
    assert plain(table) == VALUES
    assert [column.kind for column in table.columns] == ["number", "category", "number"]
    assert not any("is not a" in note for note in table.notes)


@pytest.mark.parametrize("form", ["clean", "titles", "units", "aligned", "UTF-16", "gzip"])
def test_the_reported_reading_reads_the_same(read, plain, form):
    assert plain(read(FORMS[form], **vars(read(FORMS[form]).reading))) == VALUES


def test_a_clean_file_has_no_notes_and_what_is_skipped_is_named(read):
    assert not read(CLEAN).notes
    assert read(GERMAN.encode("cp1252")).reading == ReadOptions(";", ",", "cp1252", 1)
    for form, place in {
        "title": "Line 1, 'Drinks'",
        "units": "Line 2, 'cm, kg'",
        "totals": "Line 6, 'Total",
        "repeated header": "Line 4 repeats",
        "short row": "Line 4 has too few",
    }.items():
        (note,) = read(FORMS[form]).notes
        assert note.startswith(place)


@pytest.mark.parametrize("above", ["", "Drinks\n\n", "# by hand\n"])
def test_without_a_header_the_first_row_is_kept(read, plain, above):
    table = read(above + BODY)
    assert plain(table) == {f"column {n}": v for n, v in enumerate(VALUES.values(), 1)}
    assert table.reading.header == 0


SHAPES = {
    "quoted line breaks": (
        '"a\r\nb",c\r\n1,"x\r\n\r\n""y"", z"\r\n2,w\r\n',
        {"a b": [1, 2], "c": ['x "y", z', "w"]},
    ),
    "stray quotes": (
        'a,b\n1,5" nail\n2,"big" one\n3,"open\n4,x\n',
        {"a": [1, 2, 3, 4], "b": ['5" nail', '"big" one', '"open', "x"]},
    ),
    "escaped quotes": ('a,b\n1,"a \\"b\\", c"\n', {"a": [1], "b": ['a "b", c']}),
    "same and empty names": (
        "a,a,,a\n1,2,3,4\n",
        {"a": [1], "a (2)": [2], "column 3": [3], "a (3)": [4]},
    ),
    "names like patterns": ("*,^a$,#\n1,2,3\n", {"*": [1], "^a$": [2], "#": [3]}),
    "hash as name and label": ("#,c\n1,#f00\n", {"#": [1], "c": ["#f00"]}),
    "hash starts a row": ("c,n\n#f00,1\n#0f0,2\n", {"c": ["#f00", "#0f0"], "n": [1, 2]}),
    "years as names": ("land,2019,2020\nPeru,1,2\n", {"land": ["Peru"], "2019": [1], "2020": [2]}),
    "pandas' own names": ("0,1\n0.5,1.5\n", {"0": [0.5], "1": [1.5]}),
    "pixels as names": ("y,0,1,2\n3,0,0,9\n", {"y": [3], "0": [0], "1": [0], "2": [9]}),
    "one row": ("5.1,3,red\n", {"column 1": [5.1], "column 2": [3], "column 3": ["red"]}),
    "truth table": ("0,1\n1,0\n", {"column 1": [0, 1], "column 2": [1, 0]}),
    "stray word first": ("5.1,oops\n4.9,3\n", {"column 1": [5.1, 4.9], "column 2": [None, 3]}),
    "gaps first": (
        "5.1,,\n4,3,2\n1,5,1\n",
        {"column 1": [5.1, 4, 1], "column 2": [None, 3, 5], "column 3": [None, 2, 1]},
    ),
    "titles above one column": ("Title\nMore\nx\n1\n2\n", {"x": [1, 2]}),
    "spaces and tabs": (
        '1.5  8\t"a b"\n2.5  6\t"a b"\n',
        {"column 1": [1.5, 2.5], "column 2": [8, 6], "column 3": ["a b", "a b"]},
    ),
    "one column": ("x\n1.234\n2.345\n", {"x": [1.234, 2.345]}),
    "one column of decimal commas": ("x\n1,5\n2\n", {"x": [1.5, 2]}),
    "one column of names": ("city\nNew York\nRome\nRome\n", {"city": ["New York", "Rome", "Rome"]}),
    "one column of times": ("at\n2024-01-05 10:00\n", {"at": ["2024-01-05T10:00:00"]}),
    "only words": ("a,b\nx,p\nx,q\n", {"a": ["x", "x"], "b": ["p", "q"]}),
    "only words, no header": ("x,p\nx,q\n", {"column 1": ["x", "x"], "column 2": ["p", "q"]}),
    "semicolons in cells": ("n,tags\n1,a;b\n2,c;d\n", {"n": [1, 2], "tags": ["a;b", "c;d"]}),
    "decimal commas, no header": (
        "1,5;2,5\n3,5;4\n",
        {"column 1": [1.5, 3.5], "column 2": [2.5, 4]},
    ),
    "aligned names with spaces": (
        "leaf size   kind\n1.5         red oak\n2           elm\n",
        {"leaf size": [1.5, 2], "kind": ["red oak", "elm"]},
    ),
    "a label like a total": (
        "rating,n\ngood,1\naverage,2\n",
        {"rating": ["good", "average"], "n": [1, 2]},
    ),
    "a last row with one cell": (
        "k,a,b\nx,1,2\ny,,\n",
        {"k": ["x", "y"], "a": [1, None], "b": [2, None]},
    ),
    "details above two columns": (
        "Site,Oslo\nYear,2024\n\nx,y\n1,2\n3,4\n",
        {"x": [1, 3], "y": [2, 4]},
    ),
    "three decimals": ("a,b\n1.234,2.500\n", {"a": [1.234], "b": [2.5]}),
    "thousands shown elsewhere": ("a;b\n1.234;2,5\n", {"a": [1234], "b": [2.5]}),
}


@pytest.mark.parametrize("case", SHAPES)
def test_unusual_shapes(read, plain, case):
    contents, expected = SHAPES[case]
    assert plain(read(contents)) == expected


AMBIGUOUS = {
    "comma": ("a;b\n950;1\n1,234;0\n", "decimal", "Line 3, column 'a': '1,234'", [1234, 1.234]),
    "point": ("a\tb\n12.500\t0\n", "decimal", "Line 2, column 'a': '12.500'", [12500, 12.5]),
    "quoted": ('a,b\n"-1,234",0\n', "decimal", "'-1,234'", [-1234, -1.234]),
    "two customs": ("a;b;c\n1,234;0,5;0.5\n", "decimal", "Line 2", [1234, 1.234]),
    "counting": ("0,1,2\n5,6,7\n", "header", "Line 1, '0, 1, 2'", [5, 0]),
    "numbered": ("1,2,y\n0.5,0.25,a\n0.1,0.3,a\n", "header", "Line 1, '1, 2, y'", [0.5, 1]),
    "words": ("Ann,Rome\nBo,Oslo\n", "header", "Line 1, 'Ann, Rome'", ["Bo", "Ann"]),
    "one column or two": ("x\n1,5\n2,5\n", "separator", "Line 2, '1,5'", [2.5, 2]),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_an_ambiguity_is_asked_about_and_each_choice_settles_it(read, plain, case):
    contents, option, place, expected = AMBIGUOUS[case]
    with pytest.raises(AmbiguityError, match=place) as raised:
        read(contents)
    assert raised.value.option == option
    tables = [plain(read(contents, **{option: value})) for value in raised.value.choices.values()]
    row = 0 if option == "header" else -1
    assert [next(iter(table.values()))[row] for table in tables] == expected


def test_a_very_long_cell_among_the_first_rows(read, plain):
    long = "word, " * 30_000 + "end"
    assert plain(read(f'n,text\n1,"{long}"\n2,short\n'))["text"] == [long, "short"]


def test_expected_names_mark_the_header(read, plain):
    assert plain(read("Name, CITY\nAnn,Rome\n", only=["city"])) == {"CITY": ["Rome"]}


def test_unwanted_columns_raise_nothing_but_still_show_the_decimal_mark(read, plain):
    table = read("a;b;c\n1,234;1;2\n1;2;oops\n2;3;4\n", only=["B"])
    assert (plain(table), table.notes) == ({"b": [1, 2, 3]}, [])
    assert plain(read("a;b\n1.234;2,5\n", only=["a"])) == {"a": [1234]}
    assert read("a;b\n1,234;1\n", only=["b", "absent"]).names == ["a", "b"]


REFUSED = {
    "long row": ("a,b\n1,2\n1,2,,5\n3,4\n", {}, "Line 3, '1,2,,5', has 4 cells"),
    "long last row": ("a,b\n1,2\n3,4\nx y,2,5\n", {}, "Line 4"),
    "unquoted decimal commas": ("a,b\n1,5,0\n2,5,1\n", {}, "Line 2, '1,5,0', has 3 cells"),
    "gap among spaces": ("a b c\n1 2 3\n4   6\n7 8 9\n", {}, "Line 3.*fills 2 of 3"),
    "no rows": ("a,b\n\n", {}, "no rows"),
    "nothing": ("", {}, "empty"),
    "blank": (" \n,,\n", {}, "empty"),
    "binary": (b"\x7fELF\x00\x00\x00\x00\x81\x8d\xff", {}, "not a text file"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-12], {}, "gzip"),
    "wrong encoding": (b"a,b\n1,\xe9\n", {"encoding": "utf-8"}, "Line 2 is not utf-8"),
    "no such encoding": (CLEAN, {"encoding": "zlib"}, "no encoding 'zlib'"),
    "no such line": (CLEAN, {"header": 9}, "Line 9"),
    "no such separator": (CLEAN, {"separator": "ab"}, "'ab' cannot separate"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals_name_the_cause(read, case):
    contents, reading, cause = REFUSED[case]
    with pytest.raises((DataError, FileError), match=cause):
        read(contents, **reading)


def test_what_cannot_fit_is_refused(read, monkeypatch):
    require = columns.require_memory
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(
        columns, "require_memory", lambda size, *words: require(size * 10**7, *words, free=int)
    )
    with pytest.raises(DataError, match="memory"):
        read(HEADER + BODY * 500)


def test_progress_rises_to_the_whole_file(read, monkeypatch, caplog):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_REPORTS", 0)
    with caplog.at_level(logging.INFO, progress.__name__):
        read(contents := (HEADER + BODY * 500).encode())
    done = [record.progress[0] for record in caplog.records if hasattr(record, "progress")]
    assert len(done) > 3
    assert (done, done[-1]) == (sorted(done), len(contents))


LATE = {
    "word": "oops,x,1\n" + "2,x,1\n",
    "tall cell": '1,"x\n' + "y,z\n" * 300 + '",1\nbad,x,1\n',
    "open quote": '1,"x,1\n' + "2,x,1\n" * 300,
    "large number": "1,x,123456789012\n",
    "words take over": "1,x,red\n1,x,blue\n" * 400,
    "numbers take over": "1,2.5,1\n" * 900 + "".join(f"1,{n},1\n" for n in range(20)),
    "accent": "1,é,1\n",
    "thousands": '1,x,"1,234"\n',
    "footer": "\nTotal,,400\n" + "\n" * 2000,
}


@pytest.mark.parametrize(
    ("case", "encoding"), [*((case, "cp1252") for case in LATE), ("tall cell", "utf-16")]
)
def test_where_blocks_end_changes_nothing(read, plain, monkeypatch, case, encoding):
    text = "a,b,c\n" + "".join(f"{n}.5,x,{n % 2}\n" for n in range(400)) + LATE[case]
    contents = text.replace("\n", "\r\n").encode(encoding)
    whole = read(contents)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 1000)
    parts = read(contents)
    assert (plain(parts), parts.notes, parts.reading) == (plain(whole), whole.notes, whole.reading)


def test_late_cells_are_read_by_the_decimal_comma_that_early_ones_showed(read, plain, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 4096)
    table = read("a;b\n" + "0,5;x\n" * 3000 + "1.234;x\n1,234;x\n7;x\n1,2,3;x\n")
    assert plain(table)["a"][-5:] == [0.5, 1234, 1.234, 7, None]
    assert table.notes[0].startswith("Line 3005, column 'a': '1,2,3'")


@settings(PROPERTY, max_examples=40)
@given(
    st.lists(st.tuples(st.floats(-1e6, 1e6, width=32), st.text('ab,;\t"\n ')), max_size=6),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", ",,"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_standard_library_writes_reads_back(read, plain, rows, marks, quoting):
    rows = [(0.5, "a"), (0.25, "b"), *((number, f"a{text}") for number, text in rows)]
    writer = csv.writer(text := io.StringIO(), delimiter=marks[0], quoting=quoting)
    writer.writerows([("x", "y"), *((repr(x).replace(".", marks[1]), y) for x, y in rows)])
    table = read(text.getvalue(), decimal=marks[1])
    assert table.columns[0].values.tolist() == [x for x, _ in rows]
    is_text = table.columns[1].kind == "text"  # which stays as typed, where labels are tidied
    assert plain(table)["y"] == [y.strip() if is_text else " ".join(y.split()) for _, y in rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("word", ["€", "°C", "Łódź", "東京", "😀"])
def test_unicode_is_known_from_one_word(read, plain, encoding, word):
    table = read(f"a,b\n0.5,k\n0.25,{word}\n1.5,k\n2.5,k\n3,k\n".encode(encoding))
    assert (plain(table)["b"][1], table.notes) == (word, [])


def test_an_assumed_encoding_is_noted_with_a_word_and_the_option(read, plain):
    contents = "a,city\n1,Kraków\n2,Łódź\n".encode("cp1250")
    (note,) = read(contents).notes
    assert all(part in note for part in ("Windows-1252", "'£ódŸ'", "--encoding"))
    table = read(contents, encoding="cp1250")
    assert (plain(table)["city"], table.notes) == (["Kraków", "Łódź"], [])
    with pytest.raises(FileError, match="--encoding"):
        read("a,city\n1,Źródło\n".encode("cp1250"))


@pytest.mark.skipif(not SHARED.exists(), reason="the real tables are absent")
@pytest.mark.parametrize(("name", "mark"), [("winequality-red", ";"), ("penguins_raw", ",")])
def test_real_tables_match_the_standard_librarys_reading(plain, name, mark):
    path = SHARED / f"{name}.csv"
    names, *rows = csv.reader(path.read_text().splitlines(), delimiter=mark)
    table = read_table(path)
    assert (table.names, table.notes) == (names, [])
    for column, cells in zip(table.columns, zip(*rows, strict=True), strict=True):
        if column.kind == "number":
            expected = [np.nan if cell == "NA" else float(cell) for cell in cells]
            np.testing.assert_allclose(column.values, expected, rtol=1e-7)
        else:
            assert plain(table)[column.name] == [None if cell == "NA" else cell for cell in cells]
