"""The verdict that ends a run, the findings that come with it, and their fixes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradloom.core import SGD, Adam, ComputeGraph, RunError, fit, predict
from gradloom.core.document.state import TrainingSettings
from gradloom.core.lowering.input_binding import named_arrays
from gradloom.core.tasks import ACCURACY, RMSE, Answers
from gradloom.core.tasks.skill import Skill, accuracy_skill, class_weights, standing
from gradloom.core.training.diagnosis.assessment import Assessment
from gradloom.core.training.diagnosis.grading import Grades
from gradloom.core.training.trainer import Trainer

X = np.random.default_rng(0).normal(size=(600, 6)).astype(np.float32)
LABELS = X[:, :3].argmax(1)
YES = (X[:, :1] > 0).astype(np.float32)
NUMBERS = 2 * X[:, :1] + X[:, 1:2]
SHUFFLED = np.random.default_rng(1).permutation(LABELS)
XOR = {"x": np.float32([[0, 0], [0, 1], [1, 0], [1, 1]]), "y": np.float32([[0], [1], [1], [0]])}


def model(y, units, loss="CrossEntropy", hidden=("ReLU",), head=None, width=6, seed=0):
    """`loss` is a node type, or a function that builds one from the prediction and the target."""
    g = ComputeGraph(device="cpu", seed=seed)
    node = g.add_input(("batch", width), name="x")
    target = g.add_input(("batch", *y.shape[1:]), name="y", dtype=y.dtype.name)
    if hidden:
        node = g.add_node("Dense", node, units=32)
    for kind in hidden:
        node = g.add_node(kind, node)
    node = g.add_node("Dense", node, units=units, name="last")
    node = g.add_node(head, node) if head else node
    if callable(loss):
        g.add_node("Loss", loss(g, node, target), name="loss")
    else:
        g.add_node(loss, node, target, name="loss")
    return g


def train(g, y, optimizer=None, x=X, **options):
    options = {"batch_size": 32, "epochs": 15, "validation": 0.2} | options
    return fit(g, {"x": x, "y": y}, optimizer=optimizer or Adam(0.01), **options)


def trainer_of(g, y, **options):
    arrays = named_arrays(g._graph, {"x": X, "y": y})
    return Trainer(g._document, arrays, TrainingSettings(Adam(0.01), **({"epochs": 8} | options)))


def codes(run):
    return [finding.code for finding in run.findings]


def squares(g, prediction, target):
    return g.add_node("Square", g.add_node("Sub", prediction, target))


def surprise(g, prediction, target):
    logs = g.add_node("Log", g.add_node("Clip", prediction, min=1e-7))
    return g.add_node("Neg", g.add_node("Mul", target, logs))


ONE_HOT = np.eye(3, dtype=np.float32)[LABELS]


@pytest.mark.parametrize(
    ("y", "units", "loss", "head", "metric"),
    [
        (LABELS, 3, "CrossEntropy", None, "accuracy"),
        (LABELS, 32, "CrossEntropy", None, "accuracy"),
        (ONE_HOT, 3, "MeanSquaredError", None, "accuracy"),
        (ONE_HOT, 3, surprise, "Softmax", "accuracy"),
        (YES, 1, "BinaryCrossEntropy", "Sigmoid", "accuracy"),
        (2 * YES - 1, 1, "MeanSquaredError", "Tanh", "accuracy"),
        (np.float32(X[:, :3] > 0), 3, "BinaryCrossEntropyWithLogits", None, "accuracy"),
        (NUMBERS, 1, "MeanAbsoluteError", None, "rmse"),
        (NUMBERS, 1, squares, None, "rmse"),
    ],
)
def test_the_task_is_scored_whatever_the_loss(y, units, loss, head, metric):
    g = model(y, units, loss, head=head)
    trainer = trainer_of(g, y)
    list(trainer.run())
    found, result = trainer.assess("validation"), trainer.conclude(g._document)
    assert (found.metric, len(found.rows), result.verdict.kind) == (metric, 120, "learned")
    assert found.skill > 0.8
    if y is NUMBERS and loss is not squares:
        errors = predict(g, {"x": X[found.rows]}) - y[found.rows]
        assert found.score == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
        assert found.baseline == pytest.approx(y[found.rows].std(), rel=0.05)
    elif y is LABELS:
        chosen = predict(g, {"x": X[found.rows]}).argmax(1)
        assert found.score == np.mean(chosen == y[found.rows])
        assert found.baseline == pytest.approx(1 / 3, abs=0.1)


def test_a_target_that_the_graph_scales_is_scored_in_its_own_units():
    y = 1000 * NUMBERS
    g = model(y, 1, "MeanSquaredError")
    g.connect(g.add_node("ScalarMul", "y", scalar=0.001), "loss", 1)
    found = trainer_of(g, y).assess("training")
    assert found.baseline == pytest.approx(y[found.rows].std(), rel=1e-3)


def test_a_loss_with_no_target_is_held_to_the_untrained_one():
    g = ComputeGraph()
    g.add_node(
        "Loss",
        g.add_node(
            "Square", g.add_node("ScalarAdd", g.add_node("Parameter", shape=(3,)), scalar=4)
        ),
    )
    run = fit(g, None, optimizer=SGD(0.1), batch_size=1, epochs=100)
    assert run.verdict == "learned"
    assert "for no training" in run.summary


def test_assessing_and_trying_rates_leave_the_run_alone():
    plain, watched = (model(LABELS, 3, hidden=("ReLU", "Dropout")) for _ in range(2))
    settings = TrainingSettings(Adam(1e-6), epochs=4)
    for g in plain, watched:
        arrays = named_arrays(g._graph, {"x": X, "y": LABELS})
        trainer = Trainer(g._document, arrays, settings, judged=False)
        for snapshot in trainer.run(25):
            if g is watched and snapshot.progress.step % 25 == 0:
                assert "rate-too-low" in codes(trainer.judge())
        assert trainer.conclude(g._document).verdict is None
    np.testing.assert_array_equal(plain["last.weight"].value, watched["last.weight"].value)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("hidden", "verdict"), [(("Tanh",), "learned"), ((), "did not learn")])
def test_four_rows_of_xor(hidden, verdict, seed):
    g = model(XOR["y"], 1, "BinaryCrossEntropyWithLogits", hidden, width=2, seed=seed)
    run = fit(g, XOR, optimizer=Adam(0.05), batch_size=4, epochs=200)
    assert (run.verdict, "not-learning" in codes(run)) == (verdict, not hidden)


def test_all_of_a_models_training_counts():
    g = model(SHUFFLED, 3, hidden=())
    runs = [train(g, SHUFFLED, epochs=1) for _ in range(2)]
    assert [run.verdict for run in runs] == ["too short", "did not learn"]
    assert not runs[0].findings
    g = model(LABELS, 3)
    train(g, LABELS)
    run = train(g, LABELS, Adam(1e-6), epochs=1)
    assert (run.verdict, run.findings) == ("learned", [])


@pytest.mark.parametrize("optimizer", [Adam(0.01), Adam(1e-6), SGD(10)], ids=repr)
def test_shuffled_labels_are_not_learned_and_blame_no_rate(optimizer):
    run = train(model(SHUFFLED, 3), SHUFFLED, optimizer, epochs=60)
    assert run.verdict == "did not learn"
    assert "not-learning" in codes(run)
    assert run.has_diverged or not any(code.startswith("rate") for code in codes(run))


@pytest.mark.parametrize(
    ("optimizer", "code"), [(SGD(1e-5), "rate-too-low"), (Adam(10), "rate-too-high")], ids=repr
)
@pytest.mark.filterwarnings("ignore:Training diverged")
def test_a_rate_that_was_tried_cures_the_run(optimizer, code):
    g = model(LABELS, 3, hidden=("Tanh", "Dense", "ReLU"))
    finding = train(g, LABELS, optimizer).findings[0]
    assert finding.code == code
    g.apply_fix(finding)
    run = train(g, LABELS, g._document.training.optimizer)
    assert (run.verdict, run.findings) == ("learned", [])


def test_a_halt_names_the_rate_unless_the_data_is_bad():
    with pytest.raises(RunError, match="learning rate of 5 is too high"):
        train(model(NUMBERS, 1, "MeanSquaredError"), NUMBERS, SGD(5))
    x = np.where(np.arange(600)[:, None] % 100 == 7, np.nan, X)
    with pytest.raises(RunError) as failure:
        train(model(NUMBERS, 1, "MeanSquaredError"), NUMBERS, x=x)
    assert "learning rate" not in str(failure.value)


@pytest.mark.parametrize("loss", ["CrossEntropy", "BinaryCrossEntropyWithLogits"])
def test_class_weights_bring_back_a_class_that_is_never_predicted(loss):
    is_rare = np.random.default_rng(2).random(600) < 0.005 + 0.12 * (X[:, 0] > 0)
    y = is_rare.astype(np.int64) if loss == "CrossEntropy" else np.float32(is_rare[:, None])
    g = model(y, 3 - y.ndim, loss, hidden=())
    run = train(g, y, x=np.sign(X), validation=0.3, epochs=30)
    assert codes(run) == ["not-learning", "class-never-predicted"]
    assert "the class '1'" in run.findings[1].message
    g.apply_fix(run.findings[1])
    run = train(g, y, x=np.sign(X), validation=0.3, epochs=30)
    assert (run.verdict, run.findings) == ("learned", [])


def test_overfitting_is_no_warning_once_patience_has_kept_the_best_epoch():
    noisy = np.where(np.arange(150) % 4, LABELS[:150], SHUFFLED[:150])
    options = {"x": X[:150], "epochs": 200, "validation": 0.4}
    run = train(model(noisy, 3), noisy, **options)
    assert (run.verdict, codes(run)) == ("overfits", ["overfitting"])
    run = train(model(noisy, 3), noisy, patience=150, **options)
    assert (run.verdict, run.findings) == ("learned", [])


def test_a_cause_takes_its_symptoms():
    y = 1e8 + 1e7 * NUMBERS
    cause, failure = train(model(y, 1, "MeanSquaredError"), y).findings
    assert (cause.code, failure.code) == ("unscaled-target", "not-learning")
    g = model(LABELS, 3, hidden=("BatchNorm", "ReLU"))
    cause = train(g, LABELS, batch_size=1, epochs=2).findings[0]
    assert cause.code == "degenerate-norm"
    assert "dead-units" in [symptom.code for symptom in cause.symptoms]


@given(st.lists(st.integers(0, 3), min_size=2, max_size=60), st.integers(0, 3))
def test_one_answer_has_no_skill_beside_the_best_one(classes, answer):
    actual = np.array(classes)[:, None]
    answers = Answers(actual, np.full_like(actual, answer))
    commonest = np.bincount(classes).argmax()
    assert accuracy_skill(answers, commonest, class_weights(actual)).value <= 1e-9


def test_a_lead_within_sampling_error_is_no_better():
    assert standing(ACCURACY, 0.6, 0.5, 10) == "no better"
    assert standing(ACCURACY, 0.6, 0.5, 1000) == "better"
    assert standing(RMSE, 0.4, 1, 1000) == "far better"
    assert standing(RMSE, 2, 1, 1000) == "worse"
    assert standing(ACCURACY, 0.9, 0.5, 1000, is_one_answer=True) == "one answer"


def test_a_leak_is_too_good_to_trust():
    run = train(model(LABELS, 3), LABELS, x=np.c_[X[:, :5], LABELS])
    assert (run.verdict, codes(run)) == ("too good to trust", ["target-leak"])


@pytest.mark.parametrize(
    ("seen", "held", "noise", "failure", "is_little"),
    [
        (0.05, -0.01, 0.02, "validation", True),  # a random walk, partly learned by heart
        (0.5, -0.3, 0.05, "validation", True),
        (0.5, -0.05, 0.2, None, True),
        (0.3, 0.2, 0.05, None, False),
    ],
)
def test_a_forecast_must_beat_the_last_value_on_later_rows(seen, held, noise, failure, is_little):
    def scored(skill):
        figures = 1 - skill, 1.0, "the last value", skill, noise, Skill(0.9, 0.01), 0.0
        return Assessment(np.arange(100), RMSE.name, *figures, is_of_series=True)

    grades = Grades(scored(seen), scored(held))
    assert (grades.failure, grades.is_little) == (failure, is_little)
