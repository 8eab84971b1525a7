"""`evaluate` and `predict` on files, DataFrames and arrays, held against scikit-learn."""

import datetime
import json
import pickle
import warnings
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from gradloom.app.cli import main
from gradloom.core import Adam, ComputeGraph, DataError, GraphError, evaluate, fit, predict
from gradloom.core.evaluation import cross_validation

pd = pytest.importorskip("pandas")
metrics = pytest.importorskip("sklearn.metrics")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def customers(rows, seed):
    random = np.random.default_rng(seed)
    hours = pd.to_timedelta(random.integers(0, 9000, rows), "h")
    frame = pd.DataFrame(
        {
            "patient": random.integers(0, 30, rows),
            "spent": random.normal(50, 20, rows).round(2),
            "plan": random.choice(["basic", "plus", "None"], rows),
            "floor": random.choice([1, 2, 3], rows),
            "code": random.choice(["7", "B", "2.5"], rows),
            "member": random.random(rows) < 0.5,
            "seen": (pd.Timestamp("2023-01-01") + hours).strftime("%Y-%m-%d %H:%M:%S+05:30"),
            "2024": random.normal(size=rows).round(2),
        }
    )
    frame["left"] = (frame.spent + random.normal(0, 10, rows) > 55).astype(int)
    return frame


def trained(folder, frame, *options):
    frame.to_csv(folder / "own.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(["new", str(folder / "own.csv"), "--out", str(folder / "model.json"), *options])
    graph = ComputeGraph.load(folder / "model.json", "cpu")
    fit(graph, None, optimizer=Adam(0.02), batch_size=32, epochs=3, validation=0.2, patience=2)
    return graph


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, new = tmp_path_factory.mktemp("customers"), customers(60, 1).astype(object)
    for place, name in enumerate(["spent", "floor", "code", "member", "seen", "left"]):
        new.loc[3 * place, name] = None
    new.to_csv(folder / "new.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def graph(folder):
    options = "--target left --category floor --group patient --feature seen --shuffle --test 0.2"
    return trained(folder, customers(160, 0), *options.split())


def figures(scores):
    return {name: value for name, value in scores.items() if name != "warnings"}


def mixed(path):
    frame = pd.read_csv(path).astype(object)
    frame["code"] = [{"7": 7, "2.5": 2.5}.get(cell, cell) for cell in frame.code]
    frame.loc[0, "spent"], frame.loc[3, "floor"], frame.loc[1, "spent"] = (
        pd.NA,
        None,
        str(frame.spent[1]),
    )
    return frame.rename(columns={"2024": 2024})


FRAMES = {
    "pandas": pd.read_csv,
    "text": lambda path: pd.read_csv(path, dtype=str, keep_default_na=False),
    "nullable": lambda path: pd.read_csv(path).convert_dtypes(),
    "categorical": lambda path: pd.read_csv(path).astype("category"),
    "zoned": lambda path: pd.read_csv(path, parse_dates=["seen"]),
    "indexed": lambda path: pd.read_csv(path).set_index(["plan", "patient"]).iloc[:, ::-1],
    "mixed": mixed,
    "polars": pl.read_csv,
    "lazy": lambda path: pl.scan_csv(path).with_columns(pl.col("plan").cast(pl.Categorical)),
    "polars zoned": lambda path: pl.read_csv(path, try_parse_dates=True).with_columns(
        pl.col("seen").dt.convert_time_zone("Asia/Kolkata")
    ),
}


@pytest.fixture(scope="module")
def chances_for_the_file(graph, folder):
    return predict(graph, folder / "new.csv", probabilities=True)["1"]


@pytest.mark.parametrize("read", FRAMES.values(), ids=FRAMES)
def test_a_dataframe_is_answered_as_its_file(graph, folder, chances_for_the_file, read):
    chances = predict(graph, read(folder / "new.csv"), probabilities=True)["1"]
    assert np.array_equal(chances, chances_for_the_file)


def test_a_file_scores_as_scikit_learn_scores_its_predictions(graph, folder):
    frame = pd.read_csv(folder / "new.csv")
    with pytest.warns(UserWarning, match="1 row has no target"):
        scores = evaluate(graph, folder / "new.csv")
    assert figures(evaluate(graph, frame)) == figures(scores)  # whose labels are 0.0 and 1.0
    known = frame.left.notna()
    actual, predicted = frame.left[known], predict(graph, frame)[known]
    assert scores.rows == 59
    assert scores.accuracy == scores["accuracy"] == metrics.accuracy_score(actual, predicted)
    assert scores.f1 == pytest.approx(metrics.f1_score(actual, predicted))
    assert scores.classes["1"].recall == pytest.approx(metrics.recall_score(actual, predicted))
    assert scores.intervals.auc[0] < scores.auc < scores.intervals["auc"][1]
    assert scores.trained_rows == 0
    assert json.loads(json.dumps(scores)) == scores == pickle.loads(pickle.dumps(scores))
    assert "95% interval" in str(scores)


def test_a_label_that_training_never_saw_counts_as_wrong(graph):
    frame = customers(40, 2)
    frame.loc[:4, "left"] = 2
    with pytest.warns(UserWarning, match="'2', for which the model has no class, in 5 rows"):
        scores = evaluate(graph, frame)
    assert scores.accuracy == metrics.accuracy_score(frame.left, predict(graph, frame))
    assert (scores.classes["2"].rows, scores.classes["2"].recall) == (5, 0)
    assert scores.positive_class == "1"


def test_rows_that_trained_the_model_are_counted(graph, folder):
    training = evaluate(graph, part="training").rows
    with pytest.warns(UserWarning, match=f"{training} of the 200 rows"):
        scores = evaluate(graph, pd.concat([customers(40, 2), customers(160, 0)]))
    assert scores.trained_rows == training


def test_the_constant_baseline_outlives_the_training_file(graph, folder):
    frame = customers(40, 2)
    before, moved = evaluate(graph, frame), graph.copy()
    moved._document.data_source = replace(moved._document.data_source, origin=folder / "gone.csv")
    with pytest.warns(UserWarning, match="no linear baseline"):
        after = evaluate(moved, frame)
    assert after.baselines == {"constant": pytest.approx(before.baselines.constant)}
    assert (after.auc, list(before.baselines)) == (before.auc, ["constant", "linear"])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda frame: frame.drop(columns="left"), {}, "lacks the target, 'left'"),
        (lambda frame: frame.drop(columns="left"), {"folds": 2}, "lacks the target, 'left'"),
        (lambda frame: frame.drop(columns="spent"), {}, "no column 'spent'"),
        (lambda frame: frame.assign(left=1), {}, "only one class, '1'"),
        (lambda frame: frame.assign(left=np.nan), {}, "empty in every row"),
        (lambda frame: frame.assign(left="gone"), {}, "the model's classes are '0', '1'"),
        (lambda frame: frame[:0], {}, "no rows"),
        (lambda frame: frame.to_numpy(), {}, "a path, a DataFrame or arrays"),
        (lambda frame: frame, {"folds": 1}, "at least 2 folds"),
        (lambda frame: frame, {"folds": 41}, "only 40 rows, with .* values of 'patient'"),
        (lambda frame: frame.assign(left=[1] + [0] * 39), {"folds": 2}, "one class only"),
        (lambda frame: frame, {"epochs": 2}, "Without folds"),
        (lambda frame: frame, {"folds": 2, "epoch": 2}, "Did you mean 'epochs'"),
    ],
)
def test_bad_input_is_named(graph, change, options, message):
    with pytest.raises(DataError, match=message):
        evaluate(graph, change(customers(40, 2)), **options)


@pytest.fixture
def fold_data(monkeypatch):
    """The model and the data set that each fold's trainer is given."""
    given, trainer = [], cross_validation.Trainer

    def spy(model, data, *arguments, **options):
        given.append((model.copy(), data, options["split"]))
        return trainer(model, data, *arguments, **options)

    monkeypatch.setattr(cross_validation, "Trainer", spy)
    return given


def test_folds_start_afresh_and_learn_nothing_from_the_rows_that_they_score(graph, fold_data):
    before, own = evaluate(graph), customers(160, 0)
    scores = evaluate(graph, folds=2, epochs=1)
    assert evaluate(graph) == before
    assert before.part == "test"
    assert scores.rows == sum(fold.rows for fold in scores.folds) == 160 - before.rows
    hits = sum(fold.accuracy * fold.rows for fold in scores.folds)
    assert scores.accuracy == pytest.approx(hits / scores.rows)
    assert len(fold_data) == 2
    for model, dataset, split in fold_data:
        assert not model.values
        parts = [own.iloc[dataset.row_names.rows[part]] for part in split]
        patients = [set(part.patient) for part in parts]
        assert all(patients)
        assert sum(map(len, patients)) == len(set.union(*patients))
        plan = next(e for e in dataset.preprocessing.features if e.name == "plan")
        assert dict(zip(plan.labels, plan.counts, strict=True)) == dict(
            parts[0].plan.value_counts()
        )


def test_a_series_is_scored_on_its_future_alone(tmp_path, fold_data):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(n) for n in range(80)]
    sales = np.random.default_rng(0).normal(100, 10, 160).round(1)
    frame = pd.DataFrame({"day": days * 2, "shop": ["a"] * 80 + ["b"] * 80, "sales": sales})
    options = "--target sales --window 4 --horizon 2 --series-id shop"
    graph = trained(tmp_path, frame, *options.split())
    assert len(evaluate(graph, folds=2, epochs=1).folds) == len(fold_data) == 2
    for _, dataset, split in fold_data:
        learned, stopped, scored = (dataset.row_names.rows[part] % 80 for part in split)
        assert learned.max() + 1 < stopped.min() <= stopped.max() < scored.min() - 1
    with pytest.raises(DataError, match="other labels in 'shop'"):
        evaluate(graph, pd.concat([frame, frame[:80].assign(shop="c")]), folds=2)
    indexed = (
        frame.assign(day=pd.to_datetime(frame.day)).set_index("day").sample(frac=1, random_state=0)
    )
    assert figures(evaluate(graph, indexed)) == figures(evaluate(graph, tmp_path / "own.csv"))


def test_a_dataframe_without_names_is_matched_by_position(tmp_path):
    values = np.random.default_rng(0).normal(size=(50, 3)).round(3)
    graph = trained(tmp_path, pd.DataFrame(values, columns=list("aby")), "--target", "y")
    scores = evaluate(graph, tmp_path / "own.csv")
    predicted = predict(graph, pd.DataFrame(values[:, :2]))
    assert scores.rmse == pytest.approx(metrics.root_mean_squared_error(values[:, 2], predicted))
    assert scores.r2 == pytest.approx(metrics.r2_score(values[:, 2], predicted), abs=1e-5)
    assert evaluate(graph, pl.DataFrame(values)).mae == scores.mae


def test_arrays_go_by_their_inputs_names_whatever_their_order():
    graph, random = ComputeGraph("cpu"), np.random.default_rng(0)
    y = graph.add_input(("batch",), dtype="int64", name="y")
    summed = graph.add_node("Add", *(graph.add_input(("batch", 3), name=name) for name in "ab"))
    graph.add_node("CrossEntropy", graph.add_node("Dense", summed, units=3), y)
    a, b = random.normal(size=(2, 150, 3))
    data = {"a": a, "b": b, "y": (a + b).argmax(1)}
    old, new = ({n: x[rows] for n, x in data.items()} for rows in (slice(90), slice(90, None)))
    with pytest.raises(GraphError, match="not been trained"):
        evaluate(graph, new)
    fit(graph, old, optimizer=Adam(0.1), batch_size=30, epochs=8)
    with warnings.catch_warnings(action="error"):
        scores = evaluate(graph, new)
    chances = np.exp(predict(graph, {"a": new["a"], "b": new["b"]}).astype(float))
    chances /= chances.sum(1, keepdims=True)
    assert scores.log_loss == pytest.approx(metrics.log_loss(new["y"], chances))
    assert scores.baselines.constant.accuracy == np.mean(new["y"] == np.bincount(old["y"]).argmax())
    assert scores.baselines.linear.accuracy > 0.8
    assert evaluate(graph, data).trained_rows == 90
    folded = evaluate(graph, data, folds=3)
    assert [(fold.rows, fold.epochs) for fold in folded.folds] == [(50, 8)] * 3
    assert folded.accuracy > 0.8  # as it would not be at the default rate
    with pytest.raises(DataError, match="lacks the target, 'y'"):
        evaluate(graph, {"a": a, "b": b})
    with pytest.warns(UserWarning, match="holds '3', for which the model has no class"):
        evaluate(graph, new | {"y": new["y"] + 1})
    with pytest.raises(DataError, match="far fewer classes"):
        evaluate(graph, new | {"y": new["y"] * 20_000})
    with pytest.raises(DataError, match="no data of its own"):
        evaluate(graph)
