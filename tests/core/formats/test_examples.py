"""The examples open, are tidy, and learn what they claim to."""

from dataclasses import replace
from importlib.resources import files
from itertools import combinations

import numpy as np
import pytest

from gradloom.core import ComputeGraph, predict
from gradloom.core.analysis import analyze_document
from gradloom.core.base.errors import FileError
from gradloom.core.data import load_dataset
from gradloom.core.formats.document_file import load_document, save_document
from gradloom.core.formats.examples import EXAMPLES, open_document
from gradloom.core.layout.boxes import WIDTH
from gradloom.core.training.steps.rewind import NonFiniteError
from gradloom.core.training.trainer import Trainer


def alarms(findings):
    return [finding.code for finding in findings if finding.severity != "info"]


def analysis_of(document):
    input_stats = load_dataset(document).summary.input_stats(document.graph)
    return analyze_document(document, input_stats)


def train(document, expected=(), **settings):
    """Returns the last epoch's score on the held-out rows. Only `expected` may be raised."""
    arrays = load_dataset(document).arrays(document.graph)
    trainer = Trainer(document, arrays, replace(document.training, device="cpu", **settings))
    reports, raised = [], set()
    while not trainer.finished:
        snapshot = trainer.advance()
        reports += snapshot.epochs
        raised.update(alarms(snapshot.findings))
    assert raised == set(expected)
    document.adopt(trainer.learned())
    return reports[-1].validation_score


@pytest.fixture
def reopened(tmp_path):
    def through_a_file(document):
        save_document(document, tmp_path / "model.json")
        return ComputeGraph.load(tmp_path / "model.json")

    return through_a_file


def test_every_example_file_is_listed():
    names = {entry.name for entry in (files("gradloom.resources") / "examples").iterdir()}
    assert names == {f"{name}.gradloom.json" for name in EXAMPLES}


@pytest.mark.parametrize("name", EXAMPLES)
def test_only_the_faulty_examples_raise_an_alarm_before_training(name):
    analysis = analysis_of(open_document(f"example:{name}"))
    expected = {
        "broken": ["dtype-conflict", "dead-parameter"],
        "unstable": ["numeric-domain", "zero-times-infinity"],
    }
    assert alarms(analysis.findings) == expected.get(name, [])
    assert analysis.dead_params() == (["forgotten"] if name == "broken" else [])


@pytest.mark.parametrize("name", ["digits", "spirals", "xor"])
def test_the_small_examples_train_without_an_alarm(name):
    assert train(open_document(f"example:{name}")) > 0.95


def test_eight_sigmoid_layers_lose_their_gradient():
    assert train(open_document("example:vanishing"), expected=["vanishing-gradient"]) < 0.45


@pytest.mark.parametrize("finding", [0, 1])
def test_the_unstable_loss_halts_and_trains_after_one_fix(finding):
    document = open_document("example:unstable")
    with pytest.raises(NonFiniteError) as halt:
        train(document)
    assert halt.value.finding.nodes[0] == "log"
    analysis_of(document).findings[finding].fix.apply_to(document)
    assert alarms(analysis_of(document).findings) == []
    train(document)
    digits = load_dataset(document)
    chosen = predict(ComputeGraph._around(document, "cpu"), {"pixels": digits.features})
    assert (chosen.argmax(axis=1) == digits.target).mean() > 0.9


@pytest.mark.parametrize("name", EXAMPLES)
def test_choosing_an_examples_data_again_changes_no_input(name):
    document = open_document(f"example:{name}")
    rebound = load_dataset(document).summary.rebound_settings(document.graph)
    nodes = document.graph.nodes
    fits = all(new.items() <= nodes[node_id].settings.items() for node_id, new in rebound.items())
    assert fits or name == "broken"


@pytest.mark.parametrize("name", EXAMPLES)
def test_nodes_lie_apart_and_read_like_lines_of_text(name):
    document = open_document(f"example:{name}")
    places = document.positions
    for graph in (document.graph, *document.graph.subgraphs.values()):
        for (x1, y1), (x2, y2) in combinations([places[node_id] for node_id in graph.nodes], 2):
            assert abs(x1 - x2) >= WIDTH + 30 or abs(y1 - y2) >= 100
        for edge in graph.edges.values():
            (x1, y1), (x2, y2) = places[edge.source], places[edge.target]
            assert x2 > x1 or y2 > y1
        extent = np.ptp([places[node_id] for node_id in graph.nodes], axis=0)
        assert (extent <= (1080, 560)).all()  # or a small window would draw no previews


def test_an_unknown_example_gets_a_suggestion():
    with pytest.raises(FileError, match="Did you mean 'digits'"):
        open_document("example:digit")


@pytest.mark.parametrize("name", ["cnn", "resnet"])
def test_the_image_examples_beat_guessing_one_in_four(name, reopened):
    document = open_document(f"example:{name}")
    assert train(document) > 0.95
    shapes = load_dataset(document)
    chosen = predict(reopened(document), {"image": shapes.features[:100]}).argmax(axis=1)
    assert (chosen == shapes.target[:100]).mean() > 0.95


def test_the_residual_net_resumes_from_its_file_exactly(tmp_path):
    whole, halved = open_document("example:resnet"), open_document("example:resnet")
    train(whole, epochs=2)
    train(halved, epochs=1)
    save_document(halved, tmp_path / "half.json")
    resumed = load_document(tmp_path / "half.json")
    train(resumed, epochs=1)
    assert len({key.calls for key in resumed.values if key.calls}) == 3
    for key, value in whole.values.items():
        np.testing.assert_array_equal(resumed.values[key], value)


def test_the_autoencoder_beats_the_best_linear_code_of_its_size():
    document = open_document("example:autoencoder")
    pixels = load_dataset(document).features
    left_out = np.linalg.svd(pixels - pixels.mean(axis=0), compute_uv=False)[8:]
    assert train(document) < 0.8 * np.sqrt((left_out**2).sum() / pixels.size)


def test_the_vae_redraws_digits_from_codes_near_the_standard_normal(reopened):
    document = open_document("example:vae")
    pixels = load_dataset(document).features
    assert train(document) < 0.5 * np.sqrt(pixels.var(axis=0).mean())
    graph = reopened(document)
    graph.set_input("pixels", pixels)
    graph.forward()
    codes = graph["code"].value
    np.testing.assert_allclose(codes.mean(axis=0), 0, atol=0.2)
    np.testing.assert_allclose(codes.std(axis=0), 1, atol=0.2)


def test_the_forecaster_beats_predicting_zero_and_the_last_value():
    document = open_document("example:lstm")
    waves = load_dataset(document)
    naive = min(np.sqrt(np.mean((waves.target - x) ** 2)) for x in (0, waves.features[:, -1]))
    assert train(document) < 0.2 * naive


def test_the_transformer_sorts_from_its_own_predictions(reopened):
    document = open_document("example:transformer")
    assert train(document) > 0.98
    runner = reopened(document).compile(["scores"])
    unsorted = np.random.default_rng(0).integers(0, 10, (50, 6))
    digits = np.pad(unsorted, [(0, 0), (0, 6)])
    for step in range(6):
        (scores,), _ = runner.run({"digits": digits[:, :-1]})
        digits[:, 6 + step] = scores[:, step].argmax(axis=1)
    assert (digits[:, 6:] == np.sort(unsorted)).all(axis=1).mean() >= 0.9


def test_newton_finds_the_roots_of_stored_and_fed_values(reopened):
    graph = reopened(open_document("example:newton"))
    graph.forward()
    np.testing.assert_allclose(graph["root"].value[:, 0], [2**0.5, 3**0.5, 2, 3], rtol=1e-6)
    squares = np.float32([[0], [1e-6], [0.25], [1], [12345], [1e12]])
    roots = predict(graph, {"length": squares})
    np.testing.assert_allclose(roots, np.sqrt(squares), rtol=1e-6, atol=1e-12)


def test_newton_measures_gravity_through_its_loop(reopened):
    document = open_document("example:newton")
    assert train(document) < 0.012
    assert 4 * np.pi**2 / reopened(document)["factor"].value == pytest.approx(9.81, abs=0.02)
