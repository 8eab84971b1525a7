"""`gradloom explain`, on files whose true causes are known."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gradloom.core import ComputeGraph
from tests.core.text_model import text_model

ROWS = 300


def write(path, columns):
    lines = [columns, *zip(*columns.values(), strict=True)]
    Path(path).write_text("\n".join(",".join(map(str, line)) for line in lines))


def result(gradloom, *arguments):
    run = gradloom(*arguments, "--json")
    assert run.status == 0, run.err
    return json.loads(run.out)


def by_name(report, key="importance"):
    return {column["name"]: column[key] for column in report["columns"]}


def train(gradloom, data, *options, epochs=30):
    result(gradloom, "new", data, "--out", "start.json", *options)
    result(gradloom, "train", "start.json", "--epochs", epochs, "--out", "model.json")


@pytest.fixture
def houses(gradloom):
    """The price is 1,000 a unit of area, and 20,000 more by the sea."""
    random = np.random.default_rng(0)
    area, place = (
        random.uniform(50, 150, ROWS).round(1),
        random.choice(["sea", "hill", "town"], ROWS),
    )
    columns = {"noise": random.normal(size=ROWS).round(2), "place": place, "area": area}
    columns["price"] = 1000 * area + 20_000 * (place == "sea")
    write("houses.csv", columns)
    return columns


def test_planted_columns_are_found_with_and_without_a_target(gradloom, houses):
    train(gradloom, "houses.csv", "--target", "price")
    write("new.csv", {name: houses[name] for name in ("area", "noise", "place")})
    write("gaps.csv", houses | {"price": ["", *houses["price"][1:]]})
    write("words.csv", houses | {"price": ["ask", "us"] * (ROWS // 2)})
    for data, rows, measure in (
        ([], 60, "RMSE of price"),
        (["gaps.csv"], ROWS - 1, "RMSE of price"),
        (["new.csv"], ROWS, "Change in the prediction"),
        (["words.csv"], ROWS, "Change in the prediction"),
    ):
        report = result(gradloom, "explain", "model.json", *data)
        found = by_name(report)
        assert list(found) == ["area", "place", "noise"]
        assert found["area"] == pytest.approx(1000 * np.sqrt(2) * houses["area"].std(), rel=0.2)
        assert found["noise"] < 0.1 * found["place"]
        assert report["rows"] == rows
        assert measure in report["measure"]

    row = int(np.argmax(houses["area"] * (houses["place"] == "sea")))
    report = result(gradloom, "explain", "model.json", "new.csv", "--row", row + 1)
    predicted = result(gradloom, "predict", "model.json", "new.csv")["predictions"][row]
    effects = by_name(report, "contribution")
    assert report["prediction"] == pytest.approx(predicted["prediction"], rel=1e-5)
    assert report["typical"] == pytest.approx(houses["price"].mean(), rel=0.05)
    assert report["typical"] + sum(effects.values()) == pytest.approx(report["prediction"])
    assert effects["area"] == pytest.approx(1000 * (houses["area"][row] - 100), rel=0.2)
    assert effects["place"] == pytest.approx(20_000 * 2 / 3, rel=0.3)
    assert by_name(report, "value")["place"] == "sea"
    own = result(gradloom, "explain", "model.json", "--row", row + 1)
    assert by_name(own, "contribution") == pytest.approx(effects)
    assert "raised most by area" in gradloom("explain", "model.json", "--row", row + 1).out


def test_inputs_that_take_some_columns(gradloom, houses):
    result(gradloom, "new", "houses.csv", "--target", "place", "--out", "start.json")
    graph = ComputeGraph.load("start.json")
    parts = [
        graph.add_node("Input", shape=("batch", 1), feed="features", columns=[name])
        for name in ("price", "area")
    ]
    graph.connect(graph.add_node("Concat", *parts, axis=1), "hidden1")
    graph.remove("features")
    graph.save("start.json")
    result(gradloom, "train", "start.json", "--epochs", 30, "--out", "model.json")
    for data in ([], ["houses.csv"]):
        report = result(gradloom, "explain", "model.json", *data)
        found = by_name(report)
        assert min(found["price"], found["area"]) > 0.2
        assert (found["noise"], report["measure"]) == (0, "Rise in log loss when shuffled")
    row = int(np.argmax(houses["place"] == "sea")) + 1
    report = result(gradloom, "explain", "model.json", "--row", row, "--class", "hill")
    assert (report["prediction"], report["explained"]) == ("sea", "hill")
    assert report["answer"] < report["typical"]
    assert by_name(report)["noise"] == 0


def test_a_forecast_is_explained_as_it_is_predicted(gradloom):
    level = np.sin(np.arange(200) / 3).round(3)
    write("level.csv", {"level": level})
    train(gradloom, "level.csv", "--target", "level", "--window", 4, epochs=2)
    write("ahead.csv", {"step": range(9), "level": [*level[:6], "", "", ""]})
    predicted = result(gradloom, "predict", "model.json", "ahead.csv")["predictions"]
    report = result(gradloom, "explain", "model.json", "ahead.csv", "--row", 9)
    (column,) = report["columns"]
    assert report["prediction"] == pytest.approx(predicted[8]["prediction"], abs=1e-5)
    assert len(column["steps"]) == 4
    assert sum(column["steps"]) == pytest.approx(column["contribution"])
    assert "no window" in gradloom("explain", "model.json", "ahead.csv", "--row", 4).err


def test_an_overlay_replaces_only_another(gradloom):
    command = "explain", "example:cnn", "--row", 3, "--out"
    for _ in range(2):
        run = gradloom(*command, "why.png")
        assert run.status == 0
        assert "has not been trained" in run.err
    with Image.open("why.png") as image:
        assert image.size == (384, 384)
    Image.new("RGB", (4, 4)).save("photo.png")
    photo = Path("photo.png").read_bytes()
    assert "--force" in gradloom(*command, "photo.png").err
    assert Path("photo.png").read_bytes() == photo
    assert "photo.png: " in gradloom(*command[:2], "photo.png", "--out", "why.png").out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("example:cnn", "--row N --out overlay.png"),
        ("example:cnn --out why.png", "Choose it with --row N"),
        ("example:cnn --row 1 --out why.svg", "must end in .png"),
        ("example:xor --row 1 --out why.png", "not pictures"),
        ("example:xor --row 401", "The last is 400"),
        ("example:xor --row 1 --class sane", "Did you mean 'same'"),
        ("example:xor --row 1 --answer 2", "a row has 1 answer"),
        ("example:xor --separator ;", "none is given"),
        ("example:xor absent.csv", "absent.csv"),
        ("example:xor one.csv", "at least two rows"),
        ("example:xor one.csv --row 2", "the file has 1 row"),
    ],
)
def test_mistakes_are_explained(gradloom, arguments, said):
    write("one.csv", {"a": [0.5], "b": [1.5]})
    run = gradloom("explain", *arguments.split())
    assert run.status == 2
    assert said in run.err


def test_a_text_is_one_column_whose_words_add_up(gradloom, tmp_path):
    text_model(tmp_path)[0].save("model.json")
    write("new.csv", {"review": ["A film", "[red]The[/red] goodbook"]})
    report = result(gradloom, "explain", "model.json", "new.csv", "--row", 2)
    (column,) = report["columns"]
    assert (column["name"], column["words"][-1]["word"]) == ("review", "goodbook")
    total = sum(word["contribution"] for word in column["words"])
    assert total == pytest.approx(report["answer"] - report["typical"])
    printed = gradloom("explain", "model.json", "new.csv", "--row", 2).out
    assert "review: [red]The[/red] goodbook" in printed


def test_each_of_several_inputs_takes_its_own_array(gradloom):
    graph = ComputeGraph()
    a, b = (graph.add_input(("batch", 2), name=name) for name in "ab")
    graph.add_output(graph.add_node("Sum", graph.add_node("Sub", a, b), axes=[1]))
    graph.save("model.json")
    arrays = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 9, 2)), strict=True))
    np.savez("rows.npz", **arrays)
    found = by_name(
        result(gradloom, "explain", "model.json", "rows.npz", "--row", 1), "contribution"
    )
    for name, sign in ("a", 1), ("b", -1):
        expected = sign * (arrays[name][0] - arrays[name].mean(0))
        assert [found[f"{name} 1"], found[f"{name} 2"]] == pytest.approx(expected, abs=1e-5)
