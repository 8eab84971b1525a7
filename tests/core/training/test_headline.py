"""The headline metric: how it is chosen, what it steers, and its noise, against scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from gradloom import core
from gradloom.app.cli import main
from gradloom.core import Adam, ComputeGraph, DataError, fit, predict
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import FEATURES, TARGET
from gradloom.core.data.splits.sampling import Split
from gradloom.core.document.headline import Headline
from gradloom.core.document.runs import contests, tied_with_best
from gradloom.core.document.state import TrainingSettings
from gradloom.core.document.threshold import Threshold
from gradloom.core.evaluation.evaluation import evaluate
from gradloom.core.formats.curve_tables import epoch_table
from gradloom.core.formats.document_file import load_document, save_document
from gradloom.core.lowering.input_binding import named_arrays
from gradloom.core.tasks import AUC, Answers
from gradloom.core.tasks.uncertainty import compare_paired
from gradloom.core.training.trainer import Trainer

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(3000, 4)).astype(np.float32)
NOISY = X[:, 0] + X[:, 1] + RANDOM.normal(size=len(X))
RARE = (np.quantile(NOISY, 0.98) < NOISY).astype(np.int64)
EVEN = (NOISY > 0).astype(np.int64)
NUMBERS = np.float32(3 * NOISY[:, None] + 5)
SETTINGS = TrainingSettings(Adam(0.03), batch_size=64, epochs=8, device="cpu", validation=0.3)


def model(y, loss="CrossEntropy", units=2, has_output=False, **settings):
    g = ComputeGraph(device="cpu")
    scores = g.add_node("Dense", g.add_input(("batch", 4), name="x"), units=units)
    target = g.add_input(("batch", *y.shape[1:]), name="y", dtype=y.dtype.name)
    if has_output:
        g.add_node("Output", scores)
    if callable(loss):
        g.add_node("Loss", loss(g.add_node, scores, target))
    else:
        g.add_node(loss, scores, target, name="loss", **settings)
    return g


def train(g, y, **options):
    options = {"batch_size": 64, "epochs": 8, "validation": 0.3} | options
    return fit(g, {"x": X, "y": y}, optimizer=Adam(0.03), **options)


def trainer_of(g, y):
    return Trainer(g._document, named_arrays(g._graph, {"x": X, "y": y}), SETTINGS, record=True)


def recorded(g, y):
    trainer = trainer_of(g, y)
    list(trainer.run())
    trainer.conclude(g._document)
    return trainer


def held_out(g, y):
    """The targets and outputs of the validation rows."""
    rows = trainer_of(g, y).split.validation
    return y[rows], predict(g, {"x": X[rows]}).astype(np.float64)


def chances(scores):
    return 1 / (1 + np.exp(scores[:, 0] - scores[:, 1]))


ORACLES = {
    "accuracy": lambda y, s: metrics.accuracy_score(y, s.argmax(1)),
    "balanced_accuracy": lambda y, s: metrics.balanced_accuracy_score(y, s.argmax(1)),
    "f1": lambda y, s: metrics.f1_score(y, s.argmax(1)),
    "auc": lambda y, s: metrics.roc_auc_score(y, chances(s)),
    "average_precision": lambda y, s: metrics.average_precision_score(y, chances(s)),
    "log_loss": lambda y, s: metrics.log_loss(y, chances(s)),
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}


@pytest.mark.parametrize("name", ORACLES)
def test_patience_keeps_the_best_epoch_by_any_metric(name):
    is_numeric = name in ("rmse", "mae", "r2")
    y = NUMBERS if is_numeric else RARE
    g = model(y, "MeanSquaredError", 1) if is_numeric else model(y, class_weights=(1, 9))
    run = train(g, y, metric=name, patience=3, epochs=12)
    scores = [
        e.validation_score if name == run.metric else e.validation_headline for e in run.epochs
    ]
    best = min(scores) if name in ("log_loss", "rmse", "mae") else max(scores)
    assert scores[run.best_epoch - 1] == best
    assert run.headline == name
    for metric in (name, run.metric):
        assert run.validation[metric] == pytest.approx(ORACLES[metric](*held_out(g, y)), rel=1e-5)
    assert run.validation[name] == pytest.approx(best)
    assert f"its {name.replace('_', ' ').replace('r2', 'r²')} is" in run.summary.casefold()


def test_following_a_metric_changes_no_other_figure():
    plain, followed = (train(model(RARE), RARE, metric=metric) for metric in (None, "auc"))
    assert [replace(e, validation_headline=None) for e in followed.epochs] == plain.epochs


def test_without_validation_rows_the_training_rows_are_scored():
    g = model(EVEN)
    run = train(g, EVEN, metric="auc", validation=0, batch_size=100, epochs=2)
    assert run.epochs[-1].headline == pytest.approx(ORACLES["auc"](EVEN, predict(g, {"x": X})))
    assert run.epochs[0].headline != run.epochs[1].headline


def test_class_weights_that_find_a_rare_class_come_out_ahead(tmp_path):
    g = model(RARE)
    plain = recorded(g, RARE).result()
    assert plain.verdict.offers_threshold
    assert "its balanced accuracy is" in plain.verdict.message
    y, scores = held_out(g, RARE)
    assert plain.headline.rare_class.recall == metrics.recall_score(y, scores.argmax(1)) < 0.4
    document = g._document
    document.reset_training()
    g.configure("loss", class_weights=(1, 49))
    weighted = recorded(g, RARE).result()
    assert weighted.last_epoch.validation_score < plain.last_epoch.validation_score
    save_document(document, tmp_path / "runs.json")
    runs = load_document(tmp_path / "runs.json").runs.by_age()
    assert [run.headline for run in runs] == [plain.headline, weighted.headline]
    assert contests(runs) == [runs[::-1]]
    assert tied_with_best(runs) == {}
    assert {"validation_accuracy", "validation_balanced_accuracy"} <= set(epoch_table(runs))


def test_a_good_ranking_of_ten_rare_rows_is_not_called_guessing():
    g = model(RARE)
    run = train(g, RARE, epochs=2, validation=0.17)
    assert run.validation["balanced_accuracy"] == 0.5
    assert run.verdict == "learned little"
    assert "with an AUC of 0.9" in run.summary
    assert [finding.code for finding in run.findings] == ["class-never-predicted"]


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_class_that_is_noise_is_not_learned(seed):
    y = np.random.default_rng(seed).permutation(RARE)
    assert train(model(y), y, epochs=2, validation=0.05).verdict == "did not learn"


def test_runs_that_differ_only_by_their_start_are_within_noise():
    document = (g := model(EVEN))._document
    for seed in (1, 2):
        document.reset_training()
        document.seed = seed
        recorded(g, EVEN)
    ((best, other),) = contests(document.runs.by_age())
    assert tied_with_best([best, other]) == {other.id: best}
    low, high = best.headline.interval
    assert low < best.figures.validation_score < high < low + 0.06


def test_blocks_of_rows_tell_noise_as_all_the_rows_do():
    random, rows, agreed, paired_only = np.random.default_rng(3), np.arange(800), 0, 0
    for spoiled in np.linspace(0.05, 0.8, 60):
        y = random.integers(2, size=(800, 1))
        first = y + random.normal(size=y.shape)
        pair = [
            Answers(y, y, np.stack([1 - p, p], -1))
            for p in (
                1 / (1 + np.exp(-s)) for s in (first, first + spoiled * random.normal(size=y.shape))
            )
        ]
        a, b = (Headline.of(AUC, AUC.formula(answers), rows, y, None) for answers in pair)
        agreed += a.is_within_noise_of(b) == compare_paired(AUC, *pair).is_within_noise
        paired_only += replace(a, rows=0).is_within_noise_of(b) and not a.is_within_noise_of(b)
    assert agreed >= 56
    assert paired_only >= 10


def test_further_training_is_scored_at_the_saved_threshold():
    g = model(RARE)
    train(g, RARE)
    g._document.threshold = Threshold("1", 0.05)
    run = train(g, RARE, epochs=2, metric="f1")
    y, scores = held_out(g, RARE)
    assert run.validation["f1"] == pytest.approx(metrics.f1_score(y, chances(scores) >= 0.05))
    assert run.validation["accuracy"] == pytest.approx(np.mean(y == (chances(scores) >= 0.05)))
    assert "threshold" not in run.summary


def test_a_metric_that_does_not_fit_is_refused():
    with pytest.raises(DataError, match=r"rmse cannot score classification.*balanced_accuracy"):
        train(model(EVEN), EVEN, metric="rmse")
    with pytest.raises(DataError, match=r"auc cannot score regression.*mae"):
        train(model(NUMBERS, "MeanSquaredError", 1), NUMBERS, metric="auc")
    shares = np.float32(1 / (1 + np.exp(-NOISY[:, None])))
    with pytest.raises(DataError, match="auc cannot score regression"):
        train(model(shares, "BinaryCrossEntropyWithLogits", 1), shares, metric="auc")
    with pytest.raises(DataError, match="Did you mean 'auc'"):
        train(model(EVEN), EVEN, metric="AUC")
    with pytest.raises(DataError, match="all validation rows have the same target"):
        train(model(RARE), RARE, metric="auc", validation=0.002)
    with pytest.raises(DataError, match="needs a prediction and a target"):
        train(model(EVEN, lambda add, scores, _: add("Square", scores)), EVEN, metric="auc")


def surprise(add, scores, target):
    return add("Neg", add("Mul", target, add("Log", add("Softmax", scores))))


def focal(add, scores, target):
    shares = add("Softmax", scores)
    doubt = add("Square", add("Sub", hot := add("OneHot", target, classes=2), shares))
    return add("Neg", add("Mul", doubt, add("Mul", hot, add("Log", shares))))


def logistic(add, logit, target):
    return add("Sub", add("Softplus", logit), add("Mul", logit, target))


def squares(add, prediction, target):
    return add("Mean", add("Square", add("Sub", prediction, target)))


def log_cosh(add, prediction, target):
    gap = add("Sub", prediction, target)
    return add("Add", add("Softplus", gap), add("Softplus", add("Neg", gap)))


@pytest.mark.parametrize(
    ("loss", "y", "units", "has_output", "name"),
    [
        (surprise, np.eye(2, dtype=np.float32)[EVEN], 2, True, "log_loss"),
        (surprise, np.eye(2, dtype=np.float32)[EVEN], 2, False, "auc"),
        (focal, EVEN, 2, True, "auc"),
        (logistic, np.float32(EVEN[:, None]), 1, False, "auc"),
        (squares, NUMBERS, 1, False, "r2"),
        (log_cosh, NUMBERS, 1, True, "mae"),
    ],
)
def test_a_hand_built_loss_keeps_its_metrics(loss, y, units, has_output, name):
    g = model(y, loss, units, has_output)
    rows = trainer_of(g, y).split.validation
    run = train(g, y, metric=name, epochs=6)
    dataset = Dataset("", {FEATURES: X, TARGET: y}, Split(np.arange(len(X)), rows, rows[:0]))
    if y.shape[1:] != (2,):
        shown = evaluate(g._document, dataset, "validation").scores[name]
        assert shown.value == pytest.approx(run.validation[name], rel=1e-5)
    of_arrays = core.evaluate(g, {"x": X[rows], "y": y[rows]})
    for metric in (name, run.metric):
        assert of_arrays[metric] == pytest.approx(run.validation[metric], rel=1e-5)
    actual, outputs = y[rows], predict(g, {"x": X[rows]}).astype(np.float64)
    if run.metric == "accuracy":
        actual = actual.argmax(1) if actual.shape[1:] == (2,) else actual.ravel()
        outputs = outputs if units == 2 else np.column_stack([0 * outputs, outputs])
    assert run.metric == ("rmse" if y is NUMBERS else "accuracy")
    for metric in (name, run.metric):
        assert run.validation[metric] == pytest.approx(ORACLES[metric](actual, outputs), rel=1e-5)
    assert run.epochs[-1].score == pytest.approx(run.validation[run.metric], rel=0.1)


@pytest.mark.filterwarnings("ignore:.*trained on")
def test_a_hand_built_loss_needs_no_output_for_folds_a_threshold_and_exports(tmp_path):
    y = np.float32(EVEN[:, None])
    g, data = model(y, logistic, 1), {"x": X, "y": y}
    train(g, y, epochs=2)
    assert core.evaluate(g, data, folds=2).auc > 0.8
    chosen = core.choose_threshold(g, data, recall=0.9)
    said = predict(g, {"x": X}, probabilities=True)["1"] >= chosen.threshold
    assert metrics.recall_score(EVEN, said) == pytest.approx(0.9, abs=0.01)
    g.save(saved := str(tmp_path / "m.json"))
    for name in ("m.onnx", "m.py"):
        with pytest.raises(SystemExit, match="0"):
            main(["convert", saved, str(tmp_path / name)])
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "m.onnx")
    assert session.run(["label"], {"x": X})[0].tolist() == said.tolist()
