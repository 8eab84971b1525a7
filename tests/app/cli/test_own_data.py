"""`data`, `new`, `train` and `predict` on a user's files."""

import csv
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gradloom.core import ComputeGraph, predict
from gradloom.core.formats.spreadsheet import csv_text

PUBLIC = Path(__file__).resolve().parents[4] / "shared" / "data"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def write(name, header, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def learn(gradloom, data, *options, epochs=()):
    made = gradloom("new", str(data), "--out", "m.json", *options)
    assert made.status == 0, made.err
    assert gradloom("check", "m.json", "--strict").status == 0
    trained = gradloom("train", "m.json", "--out", "m.json", "--json", *epochs)
    assert trained.status == 0, trained.err
    return json.loads(trained.out)


@pytest.fixture
def houses(gradloom):
    """A price in the hundreds of thousands, from an area and a district."""
    random = np.random.default_rng(0)
    area, is_central = random.uniform(40, 160, 300).round(1), random.random(300) < 0.4
    price = (2000 * area + 90_000 * is_central + random.normal(0, 1000, 300)).round()
    district = np.where(is_central, "centre", "suburb")
    write(
        "houses.csv",
        ["id", "area", "district", "price"],
        zip(range(300), area, district, price, strict=True),
    )
    return price


def test_data_describes_each_column(gradloom):
    Path("t.csv").write_text("n;kind;day\n1,5;a;2024-01-31\nNA;b;\n2,5;a;2024-02-01\n")
    report = json.loads(gradloom("data", "t.csv", "--json").out)
    assert (report["rows"], report["columns"]) == (
        3,
        [
            {"name": "n", "kind": "number", "missing": 1, "mean": 2.0},
            {"name": "kind", "kind": "category", "missing": 0, "mean": None},
            {"name": "day", "kind": "date", "missing": 1, "mean": None},
        ],
    )
    assert "2024-01-31 to 2024-02-01" in gradloom("data", "t.csv").out


def test_an_ambiguous_file_names_the_option_that_settles_it(gradloom):
    Path("t.csv").write_text("a\tb\n1,234\t5\n2,500\t6\n")
    refused = gradloom("data", "t.csv")
    assert (refused.status, "--decimal ," in refused.err) == (2, True)
    for mark, mean in ((",", 1.867), (".", 1867)):
        report = json.loads(gradloom("data", "t.csv", "--json", "--decimal", mark).out)
        assert report["columns"][0]["mean"] == pytest.approx(mean)


def test_a_regression_is_scored_and_predicted_in_the_targets_units(gradloom, houses):
    report = learn(gradloom, "houses.csv", "--target", "price", "--test", "0.1")
    assert 500 < report["validation"]["rmse"] < 4000
    assert 500 < report["test"]["rmse"] < 4000
    assert report["baseline"]["rmse"] == pytest.approx(houses.std(), rel=0.1)
    rows = rows_of(gradloom("predict", "m.json", "houses.csv").out)
    assert [row["id"] for row in rows] == [str(n) for n in range(300)]
    answers = [float(row["prediction"]) for row in rows]
    assert np.sqrt(np.mean((answers - houses) ** 2)) < 4000
    assert predict(ComputeGraph.load("m.json"), Path("houses.csv")).tolist() == answers


def test_new_rows_match_by_name_without_the_training_data(gradloom, houses):
    learn(gradloom, "houses.csv", "--target", "price")
    Path("houses.csv").unlink()
    write("new.csv", [" District", "other", "AREA"], [["CENTRE", 1, 100], ["port", 2, 50]])
    result = gradloom("predict", "m.json", "new.csv", "--out", "p.csv")
    rows = rows_of(Path("p.csv").read_text())
    assert (result.status, len(rows), "'port', unseen in training" in result.err) == (0, 2, True)
    assert float(rows[0]["prediction"]) == pytest.approx(290_000, rel=0.03)
    with pytest.warns(UserWarning, match="'port'"):
        predict(ComputeGraph.load("m.json"), "new.csv")
    write("new.csv", ["district"], [["centre"]])
    refused = gradloom("predict", "m.json", "new.csv")
    assert (refused.status, "no column 'area'" in refused.err) == (2, True)


def test_a_folder_can_be_moved_and_lost_data_located(gradloom, houses, tmp_path):
    Path("here").mkdir()
    shutil.move("houses.csv", "here")
    gradloom("new", "here/houses.csv", "--target", "price", "--out", "here/m.json")
    shutil.move("here", "there")
    assert gradloom("train", "there/m.json", "--epochs", "1").status == 0
    shutil.move("there/houses.csv", "renamed.csv")
    assert gradloom("train", "there/m.json", "--epochs", "1").status == 2
    assert gradloom("train", "there/m.json", "--epochs", "1", "--data", "renamed.csv").status == 0


def test_trained_weights_keep_their_preprocessing_through_another_split(gradloom, houses):
    gradloom("new", "houses.csv", "--target", "price", "--out", "0.json")
    for number in (1, 2):
        options = "--epochs", "1", "--seed", str(number), "--out", f"{number}.json"
        gradloom("train", f"{number - 1}.json", *options)
    fitted = [json.loads(Path(f"{n}.json").read_text())["preprocessing"] for n in range(3)]
    assert fitted[0] != fitted[1] == fitted[2]


def test_no_command_overwrites_the_data(gradloom, houses):
    before = Path("houses.csv").read_bytes()
    gradloom("new", "houses.csv", "--out", "m.json")
    shutil.copy("houses.csv", "m.csv")
    for command in ("new houses.csv", "train m.json", "predict m.json m.csv"):
        assert gradloom(*command.split(), "--out", "./houses.csv").status == 2
    assert Path("houses.csv").read_bytes() == before
    np.save("rows.npy", np.zeros((4, 2)))
    np.save("labels.npy", np.zeros(4))
    result = gradloom(
        "predict", "example:xor", "rows.npy", "--labels=labels.npy", "--out=labels.npy"
    )
    assert "would overwrite" in result.err
    assert np.load("labels.npy").shape == (4,)


def test_labels_come_back_as_words_that_cannot_run_as_formulas(gradloom):
    rows = [[x / 10, "=1+1" if x < 0 else "-2"] for x in range(-40, 40) if abs(x) > 4]
    write("t.csv", ["x", "kind"], rows)
    assert learn(gradloom, "t.csv", "--target", "kind")["validation"]["accuracy"] == 1
    predicted = rows_of(gradloom("predict", "m.json", "t.csv").out)
    assert (predicted[0]["prediction"], predicted[-1]["prediction"]) == ("'=1+1", "-2")


@pytest.mark.parametrize("text", ["=a", "+a", "-a", "@a", " =a", "\ta", "a;=b", "a\n@b", '"=a'])
def test_no_exported_cell_starts_a_formula_in_any_locale(text):
    (header,), (cell,) = csv.reader(io.StringIO(csv_text({text: [text]})))
    pieces = cell.replace(";", "\n").replace("\t", "\n").split("\n")
    assert header == cell
    assert not any(piece.lstrip(' "').startswith(tuple("=+-@")) for piece in pieces)
    assert cell.replace("'", "") == text


def test_several_targets_are_scored_in_their_own_units(gradloom):
    x = np.random.default_rng(0).normal(size=200).round(3)
    write("t.csv", ["x", "p", "q"], zip(x, 100 * x, x**2, strict=True))
    options = "--target", "p", "--target", "q", "--ordered"
    report = learn(gradloom, "t.csv", *options, epochs=("--epochs", "3"))
    errors = predict(ComputeGraph.load("m.json"), "t.csv") - np.column_stack([100 * x, x**2])
    assert report["validation"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors[160:] ** 2)), 1e-3)


def test_files_without_a_header_match_by_position_and_numbers_come_back_as_numbers(gradloom):
    rows = [[1 + (x > 0), x + 0.5, 7.25] for x in range(-30, 30) if abs(x) > 3]
    write("t.csv", rows[0], rows[1:])
    learn(gradloom, "t.csv", "--target", "column 1")
    for last in ([7.25], []):
        write("new.csv", [20.5, *last], [[-20.5, *last]])
        with pytest.warns(UserWarning, match="matched by position"):
            assert predict(ComputeGraph.load("m.json"), "new.csv").tolist() == [2, 1]


def test_labels_match_as_other_programs_write_them(gradloom):
    write("t.csv", ["post", "lift", "y"], [["01067", "TRUE", 1.5], ["20095", "FALSE", 2.5]] * 9)
    gradloom("new", "t.csv", "--out", "m.json")
    write("new.csv", ["post", "lift"], [[1067, 1], [20095, 0]])
    new, old = (gradloom("predict", "m.json", name) for name in ("new.csv", "t.csv"))
    assert (rows_of(new.out), "unseen" in new.err) == (rows_of(old.out)[:2], False)


def test_a_series_is_forecast_row_by_row(gradloom):
    level = (20 + 5 * np.sin(np.arange(300) / 3)).round(3)
    days = np.datetime64("2024-01-01") + np.arange(305)
    write("s.csv", ["day", "level"], zip(days, [*level, *[""] * 5], strict=True))
    report = learn(gradloom, "s.csv", "--window", "6", epochs=("--epochs", "25"))
    assert report["validation"]["rmse"] < 0.3
    rows = rows_of(gradloom("predict", "m.json", "s.csv").out)
    assert [row["prediction"] == "" for row in rows] == [True] * 6 + [False] * 299
    forecasts = [float(row["prediction"]) for row in rows[300:]]
    assert forecasts == pytest.approx(20 + 5 * np.sin(np.arange(300, 305) / 3), abs=1)


@pytest.mark.parametrize("task", ["classification", "reconstruction"])
def test_a_folder_of_pictures_trains_and_predicts(gradloom, task):
    random = np.random.default_rng(0)
    for number in range(80):
        pixels = random.integers(0, 60, (10, 10)).astype(np.uint8)
        pixels[random.integers(10)] = 255
        folder = Path("bars", "upright" if number % 2 else "flat")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.T if number % 2 else pixels).save(folder / f"{number}.png")
    options = ["--task", task, "--flip", "--shift", "1", "--ignore", "label"]
    options = options if task == "reconstruction" else options[:-2]
    report = learn(gradloom, "bars", *options, epochs=("--epochs", "40"))
    Image.fromarray(pixels.T).resize((30, 30)).convert("RGB").save("one.jpg")
    (row,) = rows_of(gradloom("predict", "m.json", "one.jpg").out)
    if task == "classification":
        assert (report["validation"]["accuracy"], row["prediction"]) == (1, "upright")
    else:
        assert report["validation"]["rmse"] < report["baseline"]["rmse"]
        assert len(row) == 101


@pytest.mark.parametrize("trained_on", ["bytes", "shares"])
def test_pixels_as_bytes_and_as_shares_predict_alike(gradloom, trained_on):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 1, 8, 8)).astype(np.uint8)
    for name, images in (("bytes", pixels), ("shares", pixels / np.float32(255))):
        np.savez(f"{name}.npz", images=images, labels=np.arange(40) % 2)
    learn(gradloom, f"{trained_on}.npz", epochs=("--epochs", "2"))
    first, second = (gradloom("predict", "m.json", f"{n}.npz").out for n in ("bytes", "shares"))
    confidences = [[float(row["confidence"]) for row in rows_of(out)] for out in (first, second)]
    assert confidences[0] == pytest.approx(confidences[1], abs=2e-4)


def test_a_graph_without_preprocessing_takes_the_numbers_as_they_are(gradloom):
    gradloom("train", "example:xor", "--out", "m.json")
    write("t.csv", ["a", "b"], [[1, 1], [1, -1], [-1, 1], [-1, -1]])
    rows = rows_of(gradloom("predict", "m.json", "t.csv").out)
    assert [row["prediction"] for row in rows] == ["0", "1", "1", "0"]
    assert "has not been trained" in gradloom("predict", "example:xor", "t.csv").err
    assert "takes 64" in gradloom("predict", "example:digits", "t.csv").err


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public files are not beside the checkout")
@pytest.mark.parametrize(
    ("name", "target", "least"),
    [("penguins_raw.csv", "Species", 0.95), ("winequality-red.csv", "quality", 0.55)],
)
def test_public_tables_need_only_their_target(gradloom, name, target, least):
    report = learn(gradloom, PUBLIC / name, "--target", target)
    assert report["validation"]["accuracy"] >= least > report["baseline"]["accuracy"] + 0.1


@pytest.mark.parametrize("mode", ["table", "L", "RGB"])
def test_training_and_evaluate_give_a_reconstructions_error_in_one_unit(gradloom, mode):
    random = np.random.default_rng(0)
    if mode == "table":
        rows = random.normal(size=(60, 3)) * [1, 900, 30]
        write(data := "rows.csv", ["metres", "grams", "years"], rows)
    else:
        Path(data := "pictures").mkdir()
        for n, pixels in enumerate(random.integers(0, [256, 99, 30], (30, 4, 4, 3), np.uint8)):
            Image.fromarray(pixels).convert(mode).save(f"pictures/{n}.png")
    trained = learn(gradloom, data, "--task", "reconstruction", epochs=("--epochs", "1"))
    scored = json.loads(gradloom("evaluate", "m.json", "--json").out)
    assert trained["validation"]["rmse"] == pytest.approx(scored["rmse"], rel=1e-4)
