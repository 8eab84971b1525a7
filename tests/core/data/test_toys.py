"""Generated sets with a noise and a size, painted points, and the settings that learn them."""

import zlib
from dataclasses import replace

import numpy as np
import pytest

from gradloom.core import Adam, ComputeGraph, DataError, fit
from gradloom.core.data import BUNDLED, load_dataset, load_source
from gradloom.core.data.painting import with_points
from gradloom.core.data.sources import points_of
from gradloom.core.document.sources import PAINTED, BundledData
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings
from gradloom.core.formats.document_file import load_document


def network(activation, classes, seed=0):
    graph = ComputeGraph("cpu", seed)
    chain = [("Input", {}), ("Dense", {}), (activation, {}), ("Dense", {"units": classes})]
    model, last = graph._document.graph, None
    for kind, settings in [*chain, ("CrossEntropy", {})]:
        node = model.add_node(kind, settings=settings).id
        if last is not None:
            model.connect(last, node, 0)
        last = node
    model.connect(model.add_node("Input").id, last, 1)
    return graph


def held_out(source, settings=None, history=None):
    data = load_source(source, settings, None, history)
    return {tuple(row) for row in data.features[data.split.validation].tolist()}


@pytest.mark.parametrize(
    ("name", "checksum"),
    [("spirals", 816238570), ("xor", 3570250119), ("moons", 3573866185), ("circles", 3331007562)],
)
def test_the_default_rows_never_change(name, checksum):
    features = load_source(BundledData(name)).features
    assert zlib.crc32(np.rint(features.astype(float) * 100).astype("<i4").tobytes()) == checksum


def test_without_noise_moons_and_circles_lie_on_their_curves():
    moons, circles = (load_source(BundledData(n, 0, 51)) for n in ("moons", "circles"))
    centres = np.array([[-0.5, -0.25], [0.5, 0.25]])[moons.target]
    np.testing.assert_allclose(np.hypot(*(moons.features - centres).T), 1, atol=1e-6)
    np.testing.assert_allclose(np.hypot(*circles.features.T), 1 - circles.target / 2, atol=1e-6)


@pytest.mark.parametrize("name", [name for name, known in BUNDLED.items() if known.noise])
def test_the_noise_is_a_standard_deviation(name):
    clean, noisy = (BUNDLED[name].load(BundledData(name, noise, 301)) for noise in (0, 0.3))
    noised = int(name == "pendulum")
    assert len(noisy[0]) == len(noisy[1]) == 301
    assert np.std(noisy[noised] - clean[noised]) == pytest.approx(0.3, rel=0.12)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("moons", {"noise": -1}, "from 0 to 10"),
        ("moons", {"rows": 2.5}, "whole number"),
        ("digits", {"rows": 50}, "rows of digits cannot be chosen"),
        ("painted", {}, "no points yet"),
    ],
)
def test_a_refused_set_changes_nothing(name, options, message):
    graph = ComputeGraph()
    with pytest.raises(DataError, match=message):
        graph.use_data(name, **options)
    assert graph._document.data_source is None


def test_painting_moves_no_point_to_the_other_side():
    settings, moons = TrainingSettings(seed=3, validation=0.3), BundledData("moons", rows=60)
    points, before = points_of(moons, settings, SplitHistory()), held_out(moons, settings)
    assert held_out(BundledData(PAINTED, points=points), settings) == before
    kept = points[7:]
    places = np.random.default_rng(0).uniform(-1, 1, (40, 2)).tolist()
    after = held_out(BundledData(PAINTED, points=with_points(kept, places, 2)), settings)
    old = {tuple(np.float32(point[:2]).tolist()) for point in kept}
    assert after & old == before & old
    assert len(after - old) in (11, 12, 13)


def test_points_that_have_trained_the_weights_are_not_held_out_later():
    points = with_points(with_points((), [(n, 0) for n in range(9)], 0), [(0, 1), (1, 1)], 1)
    source = BundledData(PAINTED, points=points)
    history = load_source(source).split_history
    assert held_out(source, TrainingSettings(validation=0.6), history) == held_out(source)
    with pytest.raises(DataError, match="of one class"):
        load_source(replace(source, points=points[:9]))


def test_the_file_keeps_the_noise_and_the_size(tmp_path):
    graph = network("ReLU", 2)
    graph.use_data("circles", noise=0, rows=40)
    graph.save(tmp_path / "circles.json")
    document = load_document(tmp_path / "circles.json")
    assert document.data_source == BundledData("circles", 0.0, 40)
    assert len(load_dataset(document).features) == 40


@pytest.mark.parametrize(
    ("name", "activation", "classes"),
    [
        *(("spirals", activation, 3) for activation in ("ReLU", "Tanh")),
        *((name, "ReLU", 2) for name in ("moons", "circles", "xor")),
        ("digits", "ReLU", 10),
    ],
)
def test_one_hidden_layer_learns_with_the_settings_that_the_data_brings(name, activation, classes):
    for seed in range(2):
        graph = network(activation, classes, seed)
        graph.use_data(name)
        suited = graph._document.training
        chosen = {key: getattr(suited, key) for key in ("optimizer", "batch_size", "epochs")}
        assert fit(graph, None, seed=seed, validation=0.2, **chosen).validation["accuracy"] > 0.93


def test_a_rate_that_the_user_chose_stays():
    graph = ComputeGraph()
    graph._document.training = TrainingSettings(Adam(0.5))
    graph.use_data("spirals")
    assert graph._document.training == TrainingSettings(Adam(0.5), epochs=400)
