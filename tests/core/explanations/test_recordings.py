"""What users see of a recording: its spectrogram, and the heat over it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gradloom.core import ComputeGraph, fit
from gradloom.core.base.optimizers import SGD
from gradloom.core.data import load_dataset
from gradloom.core.data.log_mel import FLOOR
from gradloom.core.document.sources import FileData, ReadOptions
from gradloom.core.evaluation.cases import Cases
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.own.forms import Forms
from gradloom.core.evaluation.own.records import Cell, Draft
from gradloom.core.explanations.explainer import Explainer
from gradloom.core.explanations.records import Focus
from gradloom.core.explanations.sounds import cell_contributions
from gradloom.core.previews.previewer import node_previews
from tests.core.data.test_sound import note, save


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A logistic regression that tells low notes from high ones."""
    folder = tmp_path_factory.mktemp("notes")
    for number in range(4):
        save(folder / "high" / f"{number}.wav", note(2500 + 10 * number))
        save(folder / "low" / f"{number}.wav", note(200 + 3 * number))
    g = ComputeGraph()
    sound = g.add_node("Input", shape=("batch", 40, 32), feed="features", name="sound")
    scores = g.add_node("Dense", g.add_node("Flatten", sound), units=2, name="scores")
    g.add_output(scores)
    g.add_node(
        "CrossEntropy", scores, g.add_node("Input", shape=("batch",), dtype="int64", feed="target")
    )
    g._document.data_source = FileData(folder)
    fit(g, None, optimizer=SGD(0.002), batch_size=8, epochs=3, device="cpu")
    return g, load_dataset(g._document), folder


def test_the_heat_is_integrated_gradients_from_silence(model):
    graph, dataset, _ = model
    explainer, (encoder,) = Explainer.of(graph._document, dataset), dataset.preprocessing.features
    row = explainer.feeds(Example(0).arrays(dataset))
    # With one layer, the cells share the change in probability as they share that in the log-odds.
    weights, bias = (
        graph._document.values[k]
        for k in sorted(graph._document.values, key=lambda k: k.part != "weight")[:2]
    )
    slopes = (weights[:, 0] - weights[:, 1]).reshape(encoder.shape)
    silence = (FLOOR - np.c_[list(encoder.mean)]) / encoder.deviation + np.zeros(encoder.shape)
    odds = [(x * slopes).sum() + bias[0] - bias[1] for x in (silence, dataset.features[0])]
    gain = np.diff(1 / (1 + np.exp(-np.array(odds))))
    expected = (dataset.features[0] - silence) * slopes * gain / np.diff(odds)
    assert_allclose(cell_contributions(explainer.network, encoder, row, 0, 0), expected, atol=1e-5)

    found = explainer.explain(row, Focus(label=0))
    hottest_band = found.heat[::-1].sum(1).argmax()
    assert encoder.log_mel.edges[hottest_band + 1] == pytest.approx(2500, abs=200)
    assert found.picture.sum((0, 2))[::-1].argmax() == pytest.approx(hottest_band, abs=1)


def test_a_chosen_recording_is_encoded_and_shown_as_its_row_is(model, tmp_path):
    graph, dataset, folder = model
    forms = Forms(dataset, ReadOptions())
    outcome = forms.encode(Example(0), Draft(recordings={"sound": folder / dataset.name_of(5)}))
    assert_array_equal(outcome.own["features"], dataset.features[5])
    path = (graph._document.graph.find("sound").id,)
    (shown,) = node_previews(graph._document, dataset, Example(5), [path])[path].images
    assert_array_equal(shown, outcome.recordings["sound"].picture)
    assert Cases(dataset, np.arange(2)).images().shape == (2, 3, 40, 40)

    (tmp_path / "cut.wav").write_text("RIFF")
    outcome = forms.encode(Example(0), Draft(recordings={"sound": tmp_path / "cut.wav"}))
    assert "damaged" in outcome.errors[Cell("sound")]
