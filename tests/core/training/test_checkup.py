import math

import numpy as np
import pytest

from gradloom.core import SGD, Adam, fit
from gradloom.core.document.state import TrainingSettings
from gradloom.core.formats.document_file import encode_document
from gradloom.core.lowering.input_binding import fit_rows, named_arrays
from gradloom.core.training.inspection.checkup import check_up
from gradloom.core.training.inspection.gradient_check import check_gradient
from tests import oracle


def checked(g, data, optimizer):
    before = encode_document(g._document)
    result = check_up(g._document, named_arrays(g._graph, data), TrainingSettings(optimizer, 16))
    assert encode_document(g._document) == before
    return result


def test_a_sound_model_passes_and_a_timid_rate_is_noticed(classifier, data):
    result = checked(classifier(), data, Adam(1e-5))
    assert result.chance_loss == pytest.approx(math.log(3))
    assert result.first_loss == pytest.approx(oracle.evaluate(classifier(), data)["loss"], rel=0.05)
    assert 0.003 <= result.suggested_rate <= 0.3
    for sentence, words in zip(
        result.sentences, ["a normal start", "can memorise", "too low"], strict=True
    ):
        assert words in sentence
    assert "about right" in checked(classifier(), data, Adam(result.suggested_rate)).sentences[2]


def test_a_model_that_has_converged_is_not_told_that_it_cannot_learn(classifier, data):
    g, noisy = classifier(), {"x": np.tile(data["x"][:8], (4, 1)), "y": np.arange(32) % 8 % 3}
    noisy["y"][:4] = (noisy["y"][:4] + 1) % 3
    fit(g, noisy, optimizer=Adam(0.02), epochs=400, batch_size=32)
    result = checked(g, noisy, Adam())
    assert result.suggested_rate is None
    assert "improves on what it has learned" in result.sentences[2]


def test_luck_with_the_batches_is_no_gain(classifier, data):
    g = classifier()
    g.remove("loss")
    hushed = g.add_node("ScalarMul", "out", scalar=1e-12)
    g.add_node("MeanSquaredError", hushed, g.add_input(("batch", 3), name="t"))
    for seed in range(3):
        t = np.random.default_rng(seed).standard_cauchy((640, 3))
        result = checked(g, {"x": np.resize(data["x"], (640, 5)), "t": t}, Adam())
        assert result.suggested_rate is None
        assert "gets anywhere" in result.sentences[2]


def test_a_confidently_wrong_start_is_noticed(classifier, data):
    g = classifier()
    g.set_input("out.bias", [40, 0, 0])
    assert "confidently wrong" in checked(g, data, Adam()).sentences[0]


def test_a_double_softmax_cannot_memorise(classifier, data):
    g = classifier()
    g.connect(g.add_node("Softmax", "out"), "loss", 0)
    assert "cannot memorise" in checked(g, data, Adam()).sentences[1]


def test_rates_that_diverge_have_no_loss(classifier, data):
    g = classifier()
    g.remove("loss")
    g.connect("hidden", "out", 0)
    g.add_node("MeanSquaredError", "out", g.add_input(("batch", 3), name="t"))
    result = checked(g, {"x": data["x"], "t": data["x"][:, :3]}, SGD(3))
    assert result.chance_loss == pytest.approx(data["x"][:, :3].var(axis=0).mean(), rel=1e-5)
    assert (result.rate_losses[-1], "too high" in result.sentences[2]) == (None, True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_finite_differences_confirm_a_gradient_and_expose_a_cut(classifier, data, dtype):
    g = classifier(dtype)
    feeds = fit_rows(g._graph, named_arrays(g._graph, data))
    result = check_gradient(g._document, g["hidden.weight"]._leaf, feeds)
    for name, array in data.items():
        g.set_input(name, array)
    expected = oracle.numeric_gradient(g, "hidden.weight", "loss")
    assert result.agrees
    np.testing.assert_allclose(result.estimated, [expected[p] for p in result.positions], atol=1e-4)
    g.connect(g.add_node("Add", "Tanh_1", g.add_node("Detach", "Tanh_1")), "out")
    assert not check_gradient(g._document, g["hidden.weight"]._leaf, feeds).agrees


def test_a_gradient_below_the_losss_rounding_is_not_called_wrong(classifier, data):
    g = classifier()
    g.connect(g.add_node("ScalarMul", "Tanh_1", scalar=1e-9), "out")
    feeds = fit_rows(g._graph, named_arrays(g._graph, data))
    result = check_gradient(g._document, g["hidden.weight"]._leaf, feeds)
    assert (result.agrees, "too small to check" in result.message) == (True, True)
