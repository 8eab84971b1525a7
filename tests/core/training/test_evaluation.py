"""Scores, baselines and views, against plain NumPy."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from gradloom.core import SGD, ComputeGraph, fit, predict
from gradloom.core.base.errors import DataError, GraphError, RunError
from gradloom.core.data import load_dataset
from gradloom.core.document.document import Document
from gradloom.core.document.sources import BundledData, ColumnUse, FileData, Holdout
from gradloom.core.evaluation.evaluation import baseline, evaluate
from gradloom.core.formats.examples import EXAMPLES, open_document
from gradloom.core.graph.keys import LeafKey
from gradloom.core.nodes.declaration import BatchMetric
from gradloom.core.tasks import CLASSIFICATION, METRICS, REGRESSION, RMSE, Estimate, Metric
from gradloom.core.tasks.metric import register_metric


def linear(source, loss, units, seed=0):
    """A one-layer document, its data, and its outputs for any features in NumPy."""
    document = Document()
    document.data_source = source
    dataset, graph = load_dataset(document), document.graph
    shape = dataset.features.shape[1:]
    x = graph.add_node("Input", "x", {"feed": "features", "shape": ("batch", *shape)})
    flat = graph.add_node("Flatten", "flat", {})
    dense = graph.add_node("Dense", "dense", {"units": units})
    last = graph.add_node(loss, "loss", {})
    target = flat
    if dataset.target is not None:
        settings = {"shape": ("batch", units)}
        if loss == "CrossEntropy":
            settings = {"shape": ("batch",), "dtype": "int64"}
        target = graph.add_node("Input", "y", {"feed": "target", **settings})
    for start, end, port in ((x, flat, 0), (flat, dense, 0), (dense, last, 0), (target, last, 1)):
        graph.connect(start.id, end.id, port)
    generator = np.random.default_rng(seed)
    weight = generator.normal(size=(np.prod(shape), units)).astype(np.float32)
    bias = generator.normal(size=units).astype(np.float32)
    document.values.put(LeafKey(dense.id, "weight"), weight)
    document.values.put(LeafKey(dense.id, "bias"), bias)
    return document, dataset, lambda rows: rows.reshape(len(rows), -1).astype(float) @ weight + bias


def table(tmp_path, columns, targets, **options):
    path = tmp_path / "table.csv"
    lines = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("\n".join(",".join(map(str, line)) for line in lines))
    uses = tuple(ColumnUse(name, "target" if name in targets else "feature") for name in columns)
    return FileData(path, uses, **options)


def rmse(first, second):
    return np.sqrt(np.mean((first - second) ** 2))


@pytest.fixture
def houses():
    generator = np.random.default_rng(1)
    area, age = generator.uniform(40, 200, 150).round(1), generator.uniform(0, 90, 150).round(1)
    price = (3000 * area - 900 * age + generator.normal(0, 9000, 150)).round(2)
    return {"area": area, "age": age, "price": price}


@pytest.mark.parametrize("part", ["validation", "test", "training"])
def test_classes_are_scored_in_their_own_labels(tmp_path, houses, part):
    kinds = np.random.default_rng(2).choice(["barn", "flat", "villa"], 150, p=[0.2, 0.5, 0.3])
    columns = {"area": houses["area"], "age": houses["age"], "kind": kinds}
    source = table(tmp_path, columns, ["kind"], holdout=Holdout(test=0.2))
    document, dataset, outputs = linear(source, "CrossEntropy", 3)
    rows, labels = getattr(dataset.split, part), np.array(dataset.preprocessing.labels)
    odds = np.exp(outputs(dataset.features[rows]))
    said, confidence = labels[odds.argmax(1)], odds.max(1) / odds.sum(1)

    result = evaluate(document, dataset, part)

    assert (result.metric, result.rows) == ("accuracy", len(rows))
    assert result.score == pytest.approx(np.mean(said == kinds[rows]))
    assert (
        result.baseline.score
        == baseline(dataset, part, "accuracy").score
        == np.mean(kinds[rows] == "flat")
    )
    counts = [[np.sum((kinds[rows] == a) & (said == p)) for p in labels] for a in labels]
    assert result.confusion.labels == tuple(labels)
    assert result.confusion.counts.tolist() == counts
    wrong = [i for i in np.argsort(-confidence) if said[i] != kinds[rows[i]]][:48]
    assert [(case.row, case.actual, case.predicted) for case in result.mistakes] == [
        (dataset.name_of(rows[i]), kinds[rows[i]], said[i]) for i in wrong
    ]
    assert [case.amount for case in result.mistakes] == pytest.approx(confidence[wrong], rel=1e-4)
    assert result.surface.is_wrong.tolist() == (said != kinds[rows]).tolist()


def test_numbers_and_their_surface_are_in_the_columns_own_units(tmp_path, houses):
    document, dataset, outputs = linear(table(tmp_path, houses, ["price"]), "MeanSquaredError", 1)
    rows, training, price = dataset.split.validation, dataset.split.training, houses["price"]
    points = np.column_stack([houses["area"], houses["age"]])

    def predict(points_asked):
        scaled = (points_asked - points[training].mean(0)) / points[training].std(0)
        return outputs(scaled)[:, 0] * price[training].std() + price[training].mean()

    result = evaluate(document, dataset, "validation")

    errors = np.abs(predict(points[rows]) - price[rows])
    assert result.metric == "rmse"
    assert result.score == pytest.approx(rmse(errors, 0), rel=1e-5)
    assert result.baseline.score == pytest.approx(
        rmse(price[rows], price[training].mean()), rel=1e-5
    )
    assert result.baseline == baseline(dataset, "validation", "rmse")
    assert result.mistakes[0].actual == f"{price[rows][errors.argmax()]:,.0f}"
    assert sorted(result.scatter.actual) == pytest.approx(sorted(price[rows]), rel=1e-5)
    surface = result.surface
    assert (surface.x.name, surface.y.name, result.scatter.name) == ("area", "age", "price")
    assert surface.points == pytest.approx(points[rows], abs=1e-3)
    for up, across in ((0, 0), (5, 100), (127, 30)):
        centre = [
            span.low + (place + 0.5) / len(surface.predicted) * (span.high - span.low)
            for span, place in ((surface.x, across), (surface.y, up))
        ]
        expected = predict(np.array([centre]))[0]
        assert surface.predicted[up, across] == pytest.approx(expected, abs=1e-4 * price.std())


def test_each_of_several_targets_has_its_own_units_and_mean(tmp_path, houses):
    source = table(tmp_path, houses, ["area", "price"], task="regression")
    document, dataset, outputs = linear(source, "MeanSquaredError", 2)
    rows, training = dataset.split.validation, dataset.split.training
    actual = np.column_stack([houses["area"], houses["price"]])
    mean = actual[training].mean(0)
    predicted = outputs(dataset.features[rows]) * actual[training].std(0) + mean
    result = evaluate(document, dataset, "validation")
    assert result.score == pytest.approx(rmse(actual[rows], predicted), rel=1e-5)
    assert result.baseline.score == pytest.approx(rmse(actual[rows], mean), rel=1e-5)


def test_only_the_columns_that_the_inputs_take_count(tmp_path, houses):
    columns = {"rooms": houses["area"] // 30 + 0.5, **houses, "tax": houses["price"] / 50}
    source = table(tmp_path, columns, ["price", "tax"], task="regression")
    document, dataset, _ = linear(source, "MeanSquaredError", 1)
    document.reset_training()
    for name, feed, taken in (("x", "features", ["age", "area"]), ("y", "target", ["tax"])):
        document.set_settings(document.graph.find(name).id, dataset.summary.bound(feed, taken))
    rows, tax = dataset.split.validation, columns["tax"]
    result = evaluate(document, dataset, "validation")
    assert result.baseline.score == pytest.approx(
        rmse(tax[rows], tax[dataset.split.training].mean())
    )
    assert (result.surface.x.name, result.surface.y.name) == ("age", "area")
    assert result.surface.points[:, 0] == pytest.approx(houses["age"][rows], abs=1e-3)


def test_an_input_of_all_columns_keeps_their_order_beside_one_of_some(tmp_path, houses):
    document, dataset, _ = linear(table(tmp_path, houses, ["price"]), "MeanSquaredError", 1)
    expected, graph = evaluate(document, dataset, "validation").score, document.graph
    document.set_settings(graph.find("x").id, dataset.summary.bound("features", ["age"]))
    whole = graph.add_node("Input", "whole", dataset.summary.bound("features"))
    graph.connect(whole.id, graph.find("flat").id, 0)
    assert evaluate(document, dataset, "validation").score == pytest.approx(expected)


@pytest.fixture
def declare():
    """Registers a metric for the length of a test."""
    before = set(METRICS)
    yield lambda **fields: register_metric(Metric(label="toy", help="A toy.", **fields))
    for name in METRICS.keys() - before:
        del METRICS[name]


def test_a_new_metric_is_computed_for_a_trained_model_and_its_baseline(tmp_path, houses, declare):
    def mae(answers):
        return Estimate.mean_of(np.abs(answers.predicted - answers.actual).mean(1))

    declare(name="toy", tasks=(REGRESSION,), formula=mae, higher_is_better=False)
    document, _, _ = linear(table(tmp_path, houses, ["price"]), "MeanSquaredError", 1)
    graph = ComputeGraph._around(document, "cpu")
    fit(graph, None, optimizer=SGD(0.1), batch_size=30, epochs=9, validation=0.2, device="cpu")
    graph.save(tmp_path / "model.json")
    graph = ComputeGraph.load(tmp_path / "model.json", "cpu")
    dataset, price = load_dataset(graph._document), houses["price"]
    rows, errors = dataset.split.validation, predict(graph, tmp_path / "table.csv") - price
    result = evaluate(graph._document, dataset, "validation")
    assert result.metric == "rmse"
    score, usual, *_ = result.scores["toy"]
    assert score == pytest.approx(np.abs(errors[rows]).mean(), rel=1e-4)
    constant = price[dataset.split.training].mean()
    assert usual.score == pytest.approx(np.abs(price[rows] - constant).mean(), rel=1e-5)


def test_a_metric_need_not_be_a_mean_over_rows(declare):
    def auc(answers):
        chances, is_positive = answers.probabilities[..., 1], answers.actual == 1
        return Estimate(
            np.sign(chances[is_positive][:, None] - chances[~is_positive]).mean() / 2 + 0.5
        )

    declare(name="toy", tasks=(CLASSIFICATION,), formula=auc, higher_is_better=True)
    document, dataset, outputs = linear(BundledData("xor"), "BinaryCrossEntropyWithLogits", 1)
    rows = dataset.split.validation
    logits, classes = outputs(dataset.features[rows])[:, 0], dataset.target[rows]
    score, usual, *_ = evaluate(document, dataset, "validation").scores["toy"]
    assert score == pytest.approx(np.mean(logits[classes == 1, None] > logits[classes == 0]))
    assert usual.score == 0.5
    with pytest.raises(TypeError, match="a mean over rows"):
        BatchMetric("toy", auc)


@pytest.mark.parametrize(
    "changes",
    [{"name": "rmse"}, {"help": ""}, {"tasks": ()}, {"tasks": (CLASSIFICATION, REGRESSION)}],
)
def test_an_incomplete_or_clashing_metric_is_refused(changes):
    with pytest.raises(TypeError):
        register_metric(replace(RMSE, **{"name": "toy", **changes}))


def test_one_binary_unit_gives_two_classes():
    document, dataset, outputs = linear(BundledData("xor"), "BinaryCrossEntropyWithLogits", 1)
    rows = dataset.split.validation
    result = evaluate(document, dataset, "validation")
    said = outputs(dataset.features[rows])[:, 0] > 0
    assert result.score == pytest.approx(np.mean(said == dataset.target[rows]))
    assert result.confusion.counts.sum(0).tolist() == [np.sum(~said), np.sum(said)]
    assert result.surface.confidence.min() >= 0.5


def test_a_sequence_of_labels_has_a_baseline_for_each_place():
    dataset = load_dataset(open_document("example:transformer"))
    training, held_out = (
        dataset.target[rows] for rows in (dataset.split.training, dataset.split.validation)
    )
    commonest = [np.bincount(place).argmax() for place in training.T]
    assert baseline(dataset, "validation", "accuracy").score == np.mean(held_out == commonest)


def test_a_reconstruction_is_held_against_the_features(tmp_path, houses):
    source = table(tmp_path, houses, [], task="reconstruction")
    document, dataset, outputs = linear(source, "MeanSquaredError", 3)
    features = dataset.features[dataset.split.validation]
    result = evaluate(document, dataset, "validation")
    assert result.score == pytest.approx(rmse(features, outputs(features)), rel=1e-5)
    assert result.baseline.score == pytest.approx(rmse(features, 0), rel=1e-4)
    assert result.baseline == baseline(dataset, "validation", "rmse")
    assert baseline(dataset, "validation", "accuracy") is None
    for case in (*result.reconstructions, *result.mistakes):
        assert case.reconstruction == pytest.approx(outputs(case.original[None])[0], abs=1e-4)


def test_a_series_is_scored_on_its_last_rows(tmp_path):
    level = (50 + 20 * np.sin(np.arange(120) / 3) + np.arange(120) / 4).round(2)
    columns = {"rain": np.arange(120) % 5 + 0.5, "level": level}
    source = table(tmp_path, columns, ["level"], window=8, holdout=Holdout(ordered=True))
    document, dataset, _ = linear(source, "MeanSquaredError", 1)
    result = evaluate(document, dataset, "validation")
    held_out, before = level[-result.rows :], level[-result.rows - 1 : -1]
    assert result.baseline.score == pytest.approx(rmse(held_out, before), rel=1e-5)
    worst = result.mistakes[0]
    assert float(worst.actual) == level[int(worst.row.removeprefix("row ")) - 1]
    assert (worst.original, result.surface) == (None, None)


def test_grey_pictures_are_reconstructed_in_their_own_unit(tmp_path):
    pixels = np.random.default_rng(4).integers(0, 256, (20, 8, 8), np.uint8)
    (tmp_path / "scans").mkdir()
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / "scans" / f"{index:02}.png")
    source = FileData(tmp_path / "scans", task="reconstruction")
    document, dataset, _ = linear(source, "MeanSquaredError", 64)
    result = evaluate(document, dataset, "validation")
    mean = pixels[dataset.split.training].mean(0)
    assert result.baseline.score == pytest.approx(
        rmse(pixels[dataset.split.validation], mean), rel=1e-4
    )
    assert {case.reconstruction.shape for case in result.reconstructions} == {(1, 8, 8)}


def test_mistakes_show_the_pictures_that_they_name(tmp_path):
    generator = np.random.default_rng(3)
    for index in range(30):
        folder = tmp_path / "pets" / ("cat", "dog")[index % 2]
        folder.mkdir(parents=True, exist_ok=True)
        pixels = generator.integers(0, 256, (16, 16, 3), np.uint8)
        pixels[0, :2] = [[0], [255]]
        Image.fromarray(pixels).save(folder / f"{index}.png")
    document, dataset, _ = linear(FileData(tmp_path / "pets"), "CrossEntropy", 2)
    mistakes = evaluate(document, dataset, "training").mistakes
    assert mistakes
    for case in mistakes:
        assert case.actual in case.row
        saved = np.asarray(Image.open(tmp_path / "pets" / case.row))
        assert np.array_equal(case.original.transpose(1, 2, 0), saved)


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - {"broken", "gan", "gpt"}))
def test_every_example_is_evaluated(name):
    document = open_document(f"example:{name}")
    dataset = load_dataset(document)
    result = evaluate(document, dataset, "validation", most_rows=40)
    is_autoencoder = name in ("autoencoder", "vae")
    assert result.metric == ("rmse" if is_autoencoder or name in ("lstm", "newton") else "accuracy")
    assert (result.rows, result.part_rows) == (40, len(dataset.split.validation))
    assert bool(result.reconstructions) == is_autoencoder
    assert (result.surface is not None) == (name in ("spirals", "xor", "vanishing"))
    pictured = {"digits": (1, 8, 8), "shapes": (1, 16, 16)}.get(document.data_source.name)
    assert getattr(result.mistakes[0].original, "shape", None) == pictured
    assert len(pickle.dumps(result)) < 200_000


def test_only_the_commonest_of_very_many_classes_are_kept(tmp_path):
    names = [f"k{n}" for n in range(210) for _ in range(2 if n < 10 else 4)]
    columns = {"size": np.arange(len(names)) % 7 + 0.5, "name": names}
    source = table(tmp_path, columns, ["name"], task="classification")
    document, _, _ = linear(source, "CrossEntropy", 210)
    document.training = replace(document.training, validation=0)
    confusion = evaluate(document, load_dataset(document), "training").confusion
    assert set(confusion.labels) == set(names[20:])
    assert (confusion.left_out, set(confusion.totals)) == (10, {4})


def test_what_cannot_be_scored_says_why():
    document, dataset, _ = linear(BundledData("pendulum"), "MeanSquaredError", 1)
    with pytest.raises(DataError, match="There are no test rows"):
        evaluate(document, dataset, "test")
    dense = document.graph.find("dense").id
    document.values.put(LeafKey(dense, "bias"), np.float32([np.nan]))
    with pytest.raises(RunError, match="NaN"):
        evaluate(document, dataset, "validation")
    document, dataset, _ = linear(BundledData("pendulum"), "MeanSquaredError", 3)
    with pytest.raises(GraphError, match="3 values a row, but there are 1 in the target"):
        evaluate(document, dataset, "validation")
