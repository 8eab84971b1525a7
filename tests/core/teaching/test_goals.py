"""Goals tick from the real graph and weights, and no shortcut meets one."""

from dataclasses import replace

import numpy as np
import pytest

from gradloom.core.base.errors import DataError, FileError
from gradloom.core.data import load_dataset
from gradloom.core.document import goals as g
from gradloom.core.document.lesson import Lesson, LessonProgress, Step
from gradloom.core.document.sources import BundledData
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.edits.grouping import group
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.formats.examples import open_document
from gradloom.core.graph.keys import LeafKey
from gradloom.core.teaching.checking import check_goals
from gradloom.core.teaching.exercises import make_exercise
from gradloom.core.teaching.grading import grade
from gradloom.core.teaching.results import Observed, advanced
from gradloom.core.training.trainer import Trainer

SCORE = g.ScoreGoal(metric="accuracy", at_least=0.9)


def lesson_of(*goals, **options):
    return Lesson(title="Test", steps=(Step(goals=goals),), **options)


def result(document, goal):
    document.lesson = replace(document.lesson or lesson_of(goal), steps=(Step(goals=(goal,)),))
    return check_goals(document)[0]


def train(document, **settings):
    document.training = replace(document.training, device="cpu", **settings)
    trainer = Trainer(document, load_dataset(document), document.training, record=True)
    list(trainer.run())
    trainer.conclude(document)
    return document


def rewire(document, source, target, port=0):
    graph = document.graph
    graph.connect(graph.find(source).id, graph.find(target).id, port)


def add(document, node_type, name, *sources, **settings):
    document.graph.add_node(node_type, name, settings)
    for port, source in enumerate(sources):
        rewire(document, source, name, port)


def splice(document, source, target):
    graph = document.graph
    graph.disconnect(graph.edges.into(graph.find(target).id)[0].id)
    rewire(document, source, target)


@pytest.fixture
def xor():
    return make_exercise(open_document("example:xor"), lesson_of(SCORE, kind="exercise"))


@pytest.fixture(scope="module")
def _solved():
    return train(make_exercise(open_document("example:xor"), lesson_of(SCORE, kind="exercise")))


@pytest.fixture
def solved(_solved):
    return _solved.copy()


def test_a_score_is_that_of_the_weights_on_the_held_out_rows(solved):
    data, graph = load_dataset(solved), solved.graph
    stored = {
        (name, part): solved.values[LeafKey(graph.find(name).id, part)].astype(float)
        for name in ("hidden", "score")
        for part in ("weight", "bias")
    }
    rows = data.split.validation
    hidden = np.tanh(data.features[rows] @ stored["hidden", "weight"] + stored["hidden", "bias"])
    logits = (hidden @ stored["score", "weight"] + stored["score", "bias"]).ravel()
    loss = np.mean(np.logaddexp(0, logits) - logits * data.target[rows].ravel())
    for metric in ("log_loss", "loss"):
        close = g.ScoreGoal(metric=metric, at_least=0.999 * loss, at_most=1.001 * loss)
        assert result(solved, close).met
    assert result(solved, g.GapGoal(metric="accuracy", at_most=0.05)).met
    assert result(solved, g.VerdictGoal()).met
    assert result(solved, g.FindingGoal(codes=("not-learning",))).met


def test_saved_runs_and_curves_do_not_pass_for_weights(solved):
    assert grade(solved).passed
    key = LeafKey(solved.graph.find("score").id, "weight")
    solved.values.put(key, np.zeros_like(solved.values[key]))
    assert solved.runs
    assert not grade(solved).passed
    assert "did not learn" in result(solved, g.VerdictGoal()).reason
    assert not result(solved, g.FindingGoal(codes=("not-learning",))).met


def test_another_seed_holds_out_the_same_rows(xor):
    before = load_dataset(xor).split.validation
    xor.reseed(7)
    assert np.array_equal(load_dataset(xor).split.validation, before)


def test_training_on_held_out_rows_forfeits_the_score(xor):
    train(xor, validation=0.0, epochs=10)
    assert "held-out rows are training rows" in grade(xor).goals[0].reason
    xor.training = replace(xor.training, validation=0.2)
    assert "held-out rows are training rows" in grade(xor).goals[0].reason


def test_the_split_history_never_picks_the_rows(solved):
    reason = grade(solved).goals[0].reason
    solved.split_history = SplitHistory()
    assert grade(solved).goals[0].reason == reason


def test_other_data_forfeits_the_score_even_once_it_is_put_back(xor):
    own, xor.data_source = xor.data_source, BundledData("xor", noise=0.1)
    assert "not the exercise's own" in grade(train(xor, epochs=1)).goals[0].reason
    xor.data_source = own
    assert "not the exercise's" in grade(xor).goals[0].reason


def test_a_prediction_made_of_the_target_has_no_score(solved):
    splice(solved, "answer", "prediction")
    assert "depends on the target, through 'answer'" in grade(solved).goals[0].reason


def test_a_model_may_not_score_itself_on_its_features(solved):
    solved.set_settings(solved.graph.find("answer").id, {"feed": "features"})
    assert "the exercise's target" in result(solved, g.ScoreGoal(metric="rmse", at_most=9)).reason


def test_without_a_data_set_the_inputs_values_are_the_data():
    document = open_document("lesson:backpropagation")
    graph, low = document.graph, g.ScoreGoal(metric="loss", at_most=0.001)
    before = result(document, low).reason
    document.set_settings(graph.losses()[0].id, {"weight": 1e-9})
    assert result(document, low).reason == before
    key = LeafKey(graph.of_type("Input")[-1].id)
    document.values.put(key, document.values[key] - 4)
    assert "the value that it came with" in result(document, low).reason


def test_edited_goals_count_for_nothing_against_the_original(xor):
    handed_in = xor.copy()
    handed_in.lesson = lesson_of(g.ParametersGoal(at_most=99))
    assert grade(handed_in).passed
    graded = grade(handed_in, against=xor)
    assert not graded.passed
    assert "goals differ" in graded.remarks[0]


def test_frozen_weights_and_constants_count_and_loose_ones_do_not(xor):
    budget = g.ParametersGoal(at_least=33, at_most=33)
    add(xor, "Dense", "loose", "points", units=50)
    xor.set_settings(xor.graph.find("hidden").id, {"trainable": False})
    assert result(xor, budget).met
    add(xor, "Constant", "table", value=[[1.0, 2.0], [3.0, 4.0]])
    add(xor, "MatMul", "product", "points", "table")
    splice(xor, "product", "hidden")
    assert result(xor, budget).reason == "It has 37, of which 28 are frozen or constants."


def test_only_nodes_on_the_way_count(xor):
    relu = g.NodesGoal(types=("ReLU",))
    add(xor, "ReLU", "relu", "hidden")
    assert not result(xor, relu).met
    splice(xor, "relu", "score")
    assert result(xor, relu).met
    xor.graph.set_bypassed(xor.graph.find("relu").id, True)
    assert not result(xor, relu).met
    assert not result(xor, g.NodesGoal(types=("activation",), before=("layer",))).met
    assert result(xor, g.NodesGoal(types=("loss",))).met
    assert result(xor, g.NodesGoal(types=("Dense",), where={"units": 8}, at_most=1, at_least=1)).met


def test_a_required_node_must_see_the_features(xor):
    add(xor, "Constant", "one", value=1.0)
    add(xor, "ReLU", "relu", "one")
    add(xor, "Add", "sum", "activation", "relu")
    splice(xor, "sum", "score")
    assert not result(xor, g.NodesGoal(types=("ReLU",))).met
    assert not result(xor, g.NodesGoal(types=("ReLU",), at_most=0)).met


def test_a_block_hides_no_node(xor):
    group(xor, xor.graph, [xor.graph.find(name).id for name in ("hidden", "activation")])
    assert not xor.graph.of_type("Tanh")
    assert not result(xor, g.NodesGoal(types=("Tanh",), at_most=0)).met
    assert result(xor, g.NodesGoal(types=("activation",), before=("layer",), after=("Dense",))).met
    assert result(xor, g.SettingGoal(node="hidden", setting="units", one_of=(8,))).met


@pytest.mark.parametrize(("node_type", "bends"), [("Sin", True), ("Abs", True), ("Neg", False)])
def test_any_bend_is_an_activation(xor, node_type, bends):
    add(xor, node_type, "own", "hidden")
    splice(xor, "own", "score")
    assert result(xor, g.NodesGoal(types=("activation",), before=("layer",))).met == bends


@pytest.mark.parametrize("last", ["Sigmoid", "Softmax"])
def test_a_last_activation_is_not_the_required_one(xor, last):
    add(xor, last, "last", "score")
    splice(xor, "last", xor.graph.output_node().name)
    assert "1: 'activation'" in result(xor, g.NodesGoal(types=("activation",))).reason
    splice(xor, "hidden", "score")
    assert not result(xor, g.NodesGoal(types=("activation",))).met
    assert result(xor, g.NodesGoal(types=(last,))).met


def test_a_formula_without_weights_needs_no_training(xor):
    graph = xor.graph
    features = graph.nodes[graph.parents(graph.find("hidden").id)[0]].name
    product = "sum(x, axis=1, keepdims=True)^2 - sum(x^2, axis=1, keepdims=True)"
    add(xor, "Formula", "rule", features, expression=f"-({product})")
    for edge in graph.edges.out_of(graph.find("score").id):
        splice(xor, "rule", graph.nodes[edge.target].name)
    xor.remove_nodes([graph.find(name).id for name in ("hidden", "activation", "score")])
    assert result(xor, SCORE).met


def test_a_formula_hides_neither_a_function_nor_its_numbers(xor):
    add(xor, "Formula", "own", "hidden", expression="1e-3 * relu(x) + 2.5")
    splice(xor, "own", "score")
    assert not result(xor, g.NodesGoal(types=("ReLU",), at_most=0)).met
    assert result(xor, g.ParametersGoal(at_least=35, at_most=35)).met


def test_a_wire_around_the_bottleneck_widens_it():
    document = open_document("example:autoencoder")
    assert result(document, g.BottleneckGoal(at_least=8, at_most=8)).met
    graph = document.graph
    output = graph.output_node()
    last = graph.nodes[graph.parents(output.id)[0]]
    add(document, "Add", "skip", last.name, graph.of_type("Input")[0].name)
    splice(document, "skip", output.name)
    assert not result(document, g.BottleneckGoal(at_most=63)).met


def test_a_muted_finding_is_still_there(xor):
    xor.graph.set_bypassed(xor.graph.find("activation").id, True)
    for node_id in xor.graph.nodes:
        xor.mute(node_id, "no-nonlinearity")
    assert not result(xor, g.NoFindingsGoal()).met
    assert result(xor, g.FindingGoal(codes=("no-nonlinearity",), present=True)).met
    assert result(xor, g.NoFindingsGoal(severity="error")).met


def test_a_graph_in_pieces_meets_no_goal_of_absence(xor):
    xor.remove_nodes([xor.graph.find("hidden").id])
    absences = g.NodesGoal(types=("ReLU",), at_most=0), g.FindingGoal(codes=("no-nonlinearity",))
    for goal in (*absences, g.ParametersGoal(at_most=99), g.NoFindingsGoal(), SCORE):
        outcome = result(xor, goal)
        assert not outcome.met
        assert outcome.reason


def test_a_step_that_breaks_stays_done_and_is_not_graded(xor):
    too_high = g.SettingGoal(setting="learning_rate", at_least=1, once=True)
    sound = g.SettingGoal(setting="learning_rate", at_most=0.1)
    steps = Step(goals=(too_high, g.DidGoal(action="train"))), Step(goals=(sound,))
    xor.lesson, usual = Lesson(title="Rates", steps=steps), xor.training
    xor.training = usual.with_optimizer(replace(usual.optimizer, lr=5))
    progress = advanced(xor.lesson, LessonProgress(), check_goals(xor))
    assert (progress, grade(xor).passed) == (LessonProgress(0, frozenset({(0, 0)})), False)
    xor.training = usual
    for step in (1, 2):
        progress = advanced(xor.lesson, progress, check_goals(xor, Observed(frozenset({"train"}))))
        assert progress.step == step
    assert [(goal.text, goal.met) for goal in grade(xor).goals] == [(sound.wording, True)]


def test_every_goal_survives_the_file(xor):
    simple = (
        SCORE,
        g.GapGoal(at_most=0.1, once=True),
        g.ParametersGoal(at_most=9, text="Small"),
        g.BottleneckGoal(at_most=2),
        g.NodesGoal(types=("Dense",), where={"units": 1, "bias": True}),
        g.SettingGoal(setting="optimizer", one_of=("SGD",)),
        g.NoFindingsGoal(severity="error"),
        g.FindingGoal(codes=("overflow",), present=True),
        g.VerdictGoal(one_of=("overfits",)),
        g.DidGoal(action="backward"),
    )
    assert tuple(map(type, simple)) == g.SIMPLE_GOALS
    step = Step(title="One", text="Ünïcode", hints=("a",), goals=(*simple, g.AnyGoal(goals=simple)))
    xor.lesson = replace(xor.lesson, steps=(step,), allows_doctor=False)
    xor.lesson_progress = LessonProgress(1, frozenset({(0, 1)}))
    opened = decode_document(encode_document(xor))
    assert (opened.lesson, opened.lesson_progress) == (xor.lesson, xor.lesson_progress)
    with pytest.raises(FileError, match=r"lesson: In step 1: There is no metric 'acuracy'"):
        decode_document(encode_document(xor).replace(b'"accuracy"', b'"acuracy"'))


def test_an_exercise_holds_nothing_of_the_teachers_training(solved):
    solved.set_settings(solved.graph.find("hidden").id, {"trainable": False})
    exercise = decode_document(encode_document(make_exercise(solved, solved.lesson)))
    assert not any([exercise.values, exercise.moments, exercise.runs, exercise.curves.step])
    assert exercise.split_history == SplitHistory()
    assert grade(make_exercise(solved, solved.lesson, keep_weights=True)).passed
    reseeded = solved.copy()
    reseeded.reseed(5)
    with pytest.raises(DataError, match="rows that the exercise would hold out"):
        make_exercise(reseeded, solved.lesson, keep_weights=True)
    ends = make_exercise(solved, solved.lesson, keep_model=False)
    assert set(ends.graph.nodes.by_name) == {"points", "answer", "loss", "prediction"}


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        (g.NodesGoal(types=("Relu",), at_most=0), "Did you mean 'ReLU'"),
        (g.ScoreGoal(metric="rmse", at_most=1), "predicts classes"),
        (g.DidGoal(action="train"), "no goal that a file can show"),
    ],
)
def test_a_senseless_exercise_is_refused(xor, goal, message):
    with pytest.raises(DataError, match=message):
        make_exercise(xor, lesson_of(goal))
