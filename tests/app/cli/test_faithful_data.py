"""What goes into a model comes back as it was, and no option is passed over in silence."""

import csv
import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from PIL import Image

from gradloom.app.cli import main
from gradloom.core import ComputeGraph, predict
from gradloom.core.data import load_dataset
from gradloom.core.formats.document_file import load_document

ROWS = 60


def save(name, columns):
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in [list(columns), *zip(*columns.values(), strict=True)]:
            book.active.append(row)
        book.save(name)
    else:
        getattr(pl.DataFrame(columns), f"write_{Path(name).suffix[1:]}")(name)


def learn(gradloom, data, *options):
    for command in (("new", data, *options), ("train", "m.json", "--epochs", "40")):
        done = gradloom(*command, "--out", "m.json")
        assert done.status == 0, done.err


def two_classes(low, high):
    return {"x": [n % 2 + n / 1000 for n in range(ROWS)], "label": [low, high] * (ROWS // 2)}


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx", "rows.parquet"])
def test_identifiers_and_labels_come_back_as_typed(gradloom, name):
    identifiers = {
        "id": [str(1234567890123456789 + n) for n in range(ROWS)],
        "mobile": [f"+4479111{n * 7 % ROWS:05}" for n in range(ROWS)],
        "well_id": [f"{n % 10 + 1}E{n // 10}" for n in range(ROWS)],
        "seq": [70000 + 3 * n + n % 2 for n in range(ROWS)],
    }
    columns = identifiers | two_classes("10%", "+20%")
    save(name, columns)
    learn(gradloom, name)
    expected = {key: list(map(str, cells)) for key, cells in identifiers.items()}
    expected["prediction"] = columns["label"]
    as_csv = list(csv.DictReader(io.StringIO(gradloom("predict", "m.json", name).out)))
    as_json = json.loads(gradloom("predict", "m.json", name, "--json").out)["predictions"]
    for rows in (as_csv, as_json):
        assert {key: [row[key] for row in rows] for key in expected} == expected
    assert predict(ComputeGraph.load("m.json"), name).tolist() == columns["label"]


def test_plain_numbers_as_classes_are_numbers_in_python(gradloom):
    save("rows.csv", two_classes("0.0", "1.0"))
    learn(gradloom, "rows.csv")
    assert predict(ComputeGraph.load("m.json"), "rows.csv")[:2].tolist() == [0, 1]


def test_redirected_output_is_utf8(gradloom):
    save("rows.csv", two_classes("東京", "Łódź"))
    learn(gradloom, "rows.csv")
    for command in (["predict", "m.json", "rows.csv"], ["data", "rows.csv"]):
        stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
        with redirect_stdout(stream), pytest.raises(SystemExit):
            main(command)
        assert "東京" in stream.buffer.getvalue().decode()


def save_images(root, whites, dtype=np.uint16, suffix="png"):
    random = np.random.default_rng(0)
    for label, white in whites.items():
        Path(root, label).mkdir(parents=True)
        for number in range(12):
            pixels = random.uniform(0, white, (8, 8)).astype(dtype)
            Image.fromarray(pixels).save(Path(root, label, f"{number}.{suffix}"))


@pytest.mark.parametrize(("dtype", "suffix"), [(np.uint16, "png"), (np.float32, "tif")])
def test_a_model_keeps_the_scale_of_its_pictures(gradloom, dtype, suffix):
    save_images("set", {"bright": 4000, "dim": 250}, dtype, suffix)
    save_images("dimmer", {"bright": 1000, "dim": 250}, dtype, suffix)
    learn(gradloom, "set", "--validation-file", "dimmer")
    alone = gradloom("predict", "m.json", f"set/dim/0.{suffix}", "--json")
    assert json.loads(alone.out)["predictions"][0]["prediction"] == "dim"
    before = load_dataset(load_document("m.json")).features
    np.testing.assert_allclose(before[36:].mean(), before[12:24].mean(), atol=0.05)
    Image.fromarray(np.full((8, 8), 60000, dtype)).save(f"set/dim/glare.{suffix}")
    assert np.array_equal(load_dataset(load_document("m.json")).features[:24], before[:24])


@pytest.fixture
def files(gradloom):
    for name in ("rows.csv", "rows.xlsx", "rows.parquet"):
        save(name, two_classes("a", "b"))
    np.save("rows.npy", np.random.default_rng(0).normal(size=(ROWS, 3)))
    for split in ("train", "val", "test"):
        save_images(f"set/{split}", {"a": 255, "b": 100}, np.uint8)


REFUSED = [
    "data rows.csv --fit pad",
    "new rows.npy --pixels imagenet",
    "data set --separator ;",
    "data rows.csv --sheet one",
    "data rows.csv --labels rows.npy",
    "data rows.csv --image-shape 1x8x8",
    "data rows.xlsx --encoding cp1250",
    "data rows.parquet --header 0",
    "data rows.npy --month-first",
    "new rows.npy --image-shape 1x8x8",
    "new set --validation 0.2",
    "new set --test 0.1",
    "new rows.csv --validation 0.3 --validation-file rows.xlsx",
    "new rows.csv --ordered --validation-file rows.xlsx",
    "new rows.csv --target label --task reconstruction",
    "new rows.csv --number x --category x",
]


def test_an_option_that_does_not_apply_is_refused(gradloom, files):
    for line in REFUSED:
        words = line.split()
        done = gradloom(*words, *["--out", "m.json"] * (words[0] == "new"))
        assert (done.status, words[2] in done.err) == (2, True), line
    assert not Path("m.json").exists()


def test_options_may_be_for_one_file_of_several(gradloom, files):
    options = "--sheet", "Sheet", "--encoding", "cp1250", "--validation-file", "rows.csv"
    learn(gradloom, "rows.xlsx", *options)
    assert gradloom("predict", "m.json", "rows.parquet").status == 0
    assert "--sheet" in gradloom("predict", "m.json", "rows.csv", "--sheet", "Sheet").err
