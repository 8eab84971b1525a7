"""The cache of a frozen body's results, held against runs that compute the body at every step."""

from dataclasses import replace

import numpy as np
import pytest

import gradloom.core as gl
from gradloom.core.data import load_dataset
from gradloom.core.document.sources import Augmentation, FileData
from gradloom.core.document.state import TrainingSettings
from gradloom.core.evaluation.evaluation import evaluate
from gradloom.core.training.cache_filling import body_for_run
from gradloom.core.training.frozen_body import body, cut, store
from gradloom.core.training.trainer import Trainer

OPTIONS = {"optimizer": gl.Adam(0.01), "batch_size": 8, "validation": 0.25}
ROWS = 44


@pytest.fixture(autouse=True)
def computed(monkeypatch):
    """How many rows each batch of a body has had. Bodies of any size are cached."""
    monkeypatch.setattr(cut, "_LEAST_WORK", 500)
    monkeypatch.setattr(cut, "_LEAST_WORK_AN_ELEMENT", 4)
    counts, compute = [], body.FrozenBody._compute
    monkeypatch.setattr(
        body.FrozenBody,
        "_compute",
        lambda own, rows, *sizes: counts.append(len(rows)) or compute(own, rows, *sizes),
    )
    store._stores.clear()
    yield counts
    store._stores.clear()


@pytest.fixture
def pictures():
    x = np.random.default_rng(0).normal(size=(ROWS, 2, 6, 6)).astype(np.float32)
    return {"x": x, "y": x.mean((2, 3)).argmax(1)}


def network(*middle):
    """Two frozen blocks in one Call, with these nodes between them, and a head."""
    g = gl.ComputeGraph(device="cpu")
    inner = g.subgraph("body")
    x = inner.add_node("Conv2D", inner.add_node("Argument"), filters=4, trainable=False, name="a")
    x = inner.add_node("BatchNorm", x, trainable=False, name="norm")
    x = inner.add_node("ReLU", x, name="first")
    for kind, settings in middle:
        x = inner.add_node(kind, x, **settings)
    y = inner.add_node("Conv2D", x, filters=4, padding=1, trainable=False, name="b")
    inner.add_output(inner.add_node("Add", x, y), name="second")
    x = g.add_input(("batch", 2, 6, 6), name="x")
    x = g.add_node("Flatten", g.add_node("Call", x, subgraph="body", name="body"), name="flat")
    x = g.add_node("Dense", x, units=2, name="head")
    g.add_output(x)
    y = g.add_input(("batch",), name="y", dtype="int64")
    g.add_node("CrossEntropy", x, y)
    g.set_input("body/norm.running_var", [0.5, 1, 2, 3])
    return g


def merging(shape, axis):
    back = "Reshape", {"shape": (-1, 4, 4, 4)}
    return network(("Reshape", {"shape": shape}), ("Softmax", {"axis": axis}), back)


def unfreeze(g, name):
    g.subgraph("body").configure(name, trainable=True)
    return g


def ends(g, data, augmented=()):
    arrays = {g[name].id: array for name, array in data.items()}
    found, _ = body_for_run(g._document, arrays, augmented, "cpu")
    return [g._document.graph.name_of(path) for path in found.stand_ins] if found else []


def trained(g, data, epochs=3):
    run = gl.fit(g, data, epochs=epochs, **OPTIONS)
    return np.concatenate([run.losses, g["head.weight"].value.ravel()])


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (network, ["flat"]),
        (lambda: unfreeze(network(), "b"), ["body/first"]),
        (lambda: unfreeze(network(), "norm"), ["body/a"]),
        (lambda: unfreeze(network(), "a"), []),
        (lambda: network(("Dropout", {"rate": 0.3})), ["body/first"]),
        (lambda: network(("Softmax", {"axis": 0})), ["body/first"]),
        (lambda: network(("Softmax", {"axis": 1})), ["flat"]),
        (lambda: merging((-1, 8), 1), ["flat"]),
        (lambda: merging((-1, 8), 0), ["body/first"]),
        (lambda: merging((2, -1), 0), ["body/first"]),
    ],
)
def test_it_ends_where_it_must_and_changes_no_number(
    make, expected, pictures, computed, monkeypatch
):
    assert ends(make(), pictures) == expected
    cached = trained(make(), pictures)
    assert sum(computed) == (ROWS if expected else 0)
    monkeypatch.setattr(body, "has_frozen_layers", lambda _: False)
    np.testing.assert_allclose(cached, trained(make(), pictures), atol=2e-5)


def test_a_body_with_two_inputs_and_two_ends(computed, monkeypatch):
    def make():
        g = gl.ComputeGraph(device="cpu")
        x, z = (g.add_input(("batch", 40), name=name) for name in "xz")
        a = g.add_node("Dense", g.add_node("Add", x, z), units=20, trainable=False, name="a")
        teacher = g.add_node(
            "Dense", g.add_node("Tanh", a), units=2, trainable=False, name="teacher"
        )
        head = g.add_node("Dense", g.add_node("Concat", a, x, axis=1), units=2, name="head")
        g.add_node("MeanSquaredError", head, teacher)
        return g

    data = dict(zip("xz", np.random.default_rng(1).normal(size=(2, ROWS, 40)), strict=True))
    assert ends(make(), data) == ["teacher", "Concat_1"]
    cached = trained(make(), data)
    assert sum(computed) == ROWS
    monkeypatch.setattr(body, "has_frozen_layers", lambda _: False)
    np.testing.assert_allclose(cached, trained(make(), data), atol=2e-5)


def test_runs_repeat_and_resume_exactly_whatever_the_cache_holds(pictures, computed, monkeypatch):
    whole = trained(network(), pictures)
    assert np.array_equal(trained(network(), pictures), whole)
    g = network()
    trained(g, pictures, epochs=1)
    store._stores.clear()
    assert np.array_equal(trained(g, pictures, epochs=2)[-128:], whole[-128:])

    store._stores.clear()
    computed.clear()
    monkeypatch.setattr(store, "_MOST_ROWS", 10)
    assert np.array_equal(trained(network(), pictures), whole)
    assert sum(computed) > 2 * ROWS


def test_later_blocks_lie_on_disk_and_are_bounded(monkeypatch):
    monkeypatch.setattr("gradloom.core.base.array_cache.files.LEAST_BYTES_ON_DISK", 1)
    monkeypatch.setattr(store, "_BLOCK_BYTES", 12)
    monkeypatch.setattr(store, "MOST_BYTES", 36)
    kept, records = store.RowStore(4), np.arange(44, dtype=np.uint8).reshape(11, 4)
    assert [kept.add(record.tobytes(), record) for record in records] == [*range(9), -1, -1]
    assert np.array_equal(kept.read(np.array([8, 0, 4, 3])), records[[8, 0, 4, 3]])


def test_only_what_an_edit_has_changed_is_computed_again(pictures, computed):
    def rows_computed():
        computed.clear()
        trained(g, pictures, epochs=1)
        return sum(computed)

    g = network()
    assert rows_computed() == ROWS
    g.configure("head", bias=False, rate_multiplier=0.5)
    g.rename("body", "backbone")
    assert rows_computed() == 0
    pictures["x"][5, 0, 0, 0] += 1
    assert rows_computed() == 1
    g.fill("backbone/norm.bias", 0.25)
    assert rows_computed() == ROWS
    g.subgraph("body").configure("norm", eps=0.1)
    assert rows_computed() == ROWS


def test_a_step_computes_only_its_share_and_tells_the_progress(pictures):
    g = network()
    arrays = {g[name].id: array for name, array in pictures.items()}
    trainer = Trainer(g._document, arrays, TrainingSettings(**OPTIONS, epochs=2))
    shown = [snapshot.frozen_rows for snapshot in trainer.run(1)]
    assert shown[0] == (11, ROWS)
    assert shown[trainer.steps_per_epoch - 1 :] == [None] * (trainer.steps_per_epoch + 1)


def test_a_dropout_that_costs_the_cache_is_named(pictures):
    def note(g):
        arrays = {g[name].id: array for name, array in pictures.items()}
        return body_for_run(g._document, arrays, (), "cpu")[1]

    assert "Dropout" in note(network(("Dropout", {"rate": 0.3})))
    assert note(unfreeze(network(("Dropout", {"rate": 0.3})), "b")) is None


def test_nan_in_the_data_is_traced_through_the_body(pictures):
    pictures["x"][7, 0, 0, 0] = np.nan
    with pytest.raises(gl.RunError, match=r"Input 'x' itself holds NaN.*leave out row 7"):
        gl.fit(network(), pictures, optimizer=gl.SGD(), batch_size=8, epochs=1)


def test_scoring_reads_the_cache_and_augmentation_goes_without(
    pictures, computed, tmp_path, monkeypatch
):
    np.savez(tmp_path / "p.npz", x=pictures["x"][:, :1].repeat(3, 1), y=pictures["y"])
    g = network()
    g.configure("x", shape=("batch", 3, 6, 6), feed="features")
    g.configure("y", feed="target")
    document = g._document
    document.data_source = source = FileData(tmp_path / "p.npz")
    document.training = settings = TrainingSettings(**OPTIONS, epochs=1)
    trainer = Trainer(document, dataset := load_dataset(document), settings)
    assert list(trainer.run())
    assert trainer.cache_note is None
    document.adopt(trainer.learned())
    loss = evaluate(document, dataset, "validation", with_linear=False).scores["log_loss"].value
    assert loss == pytest.approx(trainer.last_epoch.validation_loss, rel=1e-5)
    assert sum(computed) == ROWS

    document.data_source = replace(source, augmentation=Augmentation(flip=True))
    trainer = Trainer(document, load_dataset(document), settings)
    assert "Augmentation" in trainer.cache_note
    assert trainer._filling is None
