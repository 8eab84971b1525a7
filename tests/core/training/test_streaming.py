"""Streamed data gives exactly what the same data gives in memory."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, basic_indices

from gradloom.core import SGD, Adam, evaluate, fit, predict
from gradloom.core.analysis import data_stats, input_stats
from gradloom.core.base.errors import DataError
from gradloom.core.base.lazy_arrays import LazyArray, as_lazy, lazy_map, lazy_rows
from gradloom.core.data import load_source, propose, read_table
from gradloom.core.data.encoders.transforms import Affine
from gradloom.core.data.starter import starter_document
from gradloom.core.document.sources import Augmentation, FileData
from gradloom.core.document.state import TrainingSettings
from gradloom.core.evaluation.labelled import evaluate_own
from gradloom.core.evaluation.predictions import predict_file
from gradloom.core.training.steps import batch_sources, stepper
from gradloom.core.training.steps.rewind import NonFiniteError
from gradloom.core.training.trainer import Trainer

WHOLE = np.arange(7 * 3 * 4.0).reshape(7, 3, 4)


@settings(max_examples=40)
@given(
    basic_indices(WHOLE.shape, allow_ellipsis=False).filter(lambda index: index != ())
    | arrays(np.int64, st.sampled_from([(0,), (5,), (2, 3)]), elements=st.integers(-7, 6))
    | arrays(bool, 7)
)
def test_a_lazy_array_is_indexed_as_numpy_indexes(index):
    order = np.array([3, 1, 4, 0, 6, 2, 5])
    lazy = pickle.loads(pickle.dumps(lazy_rows(lazy_map(np.negative, WHOLE), order)))
    np.testing.assert_array_equal(lazy[index], -WHOLE[order][index], strict=True)


@pytest.mark.parametrize("gap", [0, np.nan])
def test_statistics_in_blocks_are_those_of_the_whole(monkeypatch, gap):
    values = np.random.default_rng(0).normal(size=(9000, 2, 6)).astype(np.float32)
    values[5000, 1, 2] = gap
    whole = input_stats({0: values})[0]
    monkeypatch.setattr("gradloom.core.base.lazy_arrays._BLOCK_ELEMENTS", 5000)
    monkeypatch.setattr(data_stats, "_MOST_ELEMENTS_AT_ONCE", 0)
    found = input_stats({0: lazy_map(np.positive, values)})[0]
    assert found == whole
    np.testing.assert_array_equal(found.moments, whole.moments)
    np.testing.assert_array_equal(found.sample, whole.sample)


def test_looking_bytes_up_is_the_arithmetic():
    raw = np.random.default_rng(0).integers(0, 256, (9, 3, 8, 8), np.uint8)
    for mean in (np.array([99.7]), np.array([1.5, 120.3, 7]).reshape(3, 1, 1)):
        expected = ((raw - mean) * (1 / (mean / 3))).astype(np.float32)
        np.testing.assert_array_equal(Affine(mean, mean / 3).apply(raw), expected, strict=True)


def life_of(path, augmentation):
    """All that two runs, an evaluation and a prediction give, and whether the data was lazy."""
    source = propose(read_table(path), FileData(path, augmentation=augmentation)).source
    dataset = load_source(source, chosen := TrainingSettings(validation=0.2))
    document = starter_document(source, dataset.summary, chosen)
    training, seen = replace(document.training, epochs=2, batch_size=7, device="cpu"), []
    for stop in (5, None):  # the second resumes within an epoch
        trainer = Trainer(document, dataset, training, record=True)
        snapshots = [trainer.advance(stop)] if stop else list(trainer.run())
        result = trainer.conclude(document)
        seen += [np.concatenate([s.losses for s in snapshots]).tolist(), result.verdict]
    seen += [document.preprocessing, document.split_history.rows.keys(), document.input_ranges]
    seen += [[array.tobytes() for array in document.values.values()], result.last_epoch]
    seen += [evaluate_own(document, None).to_dict(), predict_file(document, path).columns]
    return seen, as_lazy(dataset.features) is not None


@pytest.mark.parametrize("kind", ["pictures", "arrays with gaps", "table"])
def test_a_model_has_the_same_life_on_streamed_data(tmp_path, all_data_is_large, monkeypatch, kind):
    random, path = np.random.default_rng(0), tmp_path / "data.npz"
    x, augmentation = random.normal(5, 3, (90, 70)), Augmentation()
    if kind == "pictures":
        x = random.integers(0, 256, (90, 8, 8, 3), np.uint8)
        augmentation = Augmentation(flip=True, shift=1)
    elif kind == "table":
        x = x[:, :4]
    else:
        x = np.where(random.random(x.shape) < 0.05, np.nan, x).astype(np.float16)
    np.savez(path, x=x, label=np.where(np.arange(90) == 4, np.nan, np.arange(90) % 3))
    held, is_lazy = life_of(path, augmentation)
    assert not is_lazy
    all_data_is_large()
    monkeypatch.setattr(batch_sources, "_REFILL_SECONDS", 1e-20)
    streamed, is_lazy = life_of(path, augmentation)
    assert is_lazy == (kind != "table")
    assert streamed == held
    if kind == "pictures":  # which a quick model reads in place, and a slow one streams
        monkeypatch.setattr(batch_sources, "_SHARE_OF_STEP", 0)
        assert life_of(path, augmentation)[0] == held


def mapped(path, array):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def test_a_memmap_of_bytes_is_never_converted_whole(
    classifier, tmp_path, all_data_is_large, monkeypatch
):
    x = np.random.default_rng(0).integers(0, 9, (3000, 5), np.uint8)

    def results(x):
        graph, data = classifier(), {"x": x, "y": x[:, :3].argmax(1)}
        run = fit(graph, data, optimizer=Adam(), batch_size=64, epochs=2, validation=0.2)
        with pytest.warns(UserWarning, match="was trained on"):
            scores = evaluate(graph, data)
        return run.losses, run.verdict, dict(scores), predict(graph, {"x": x[:9]}).tolist()

    expected = results(x.astype(np.float32))
    all_data_is_large()
    sizes = []
    monkeypatch.setattr(LazyArray, "__array__", lambda a, *_, **__: sizes.append(len(a)) or a[:])
    assert results(mapped(tmp_path / "x.npy", x)) == expected
    assert max(sizes, default=0) < 100
    with pytest.raises(DataError, match="must fit float32"):
        results(mapped(tmp_path / "huge.npy", np.where(x == 8, 1e300, x)))


@pytest.mark.parametrize("cause", ["lazy data", "a small device"])
def test_a_failed_step_is_taken_back_alike(classifier, all_data_is_large, monkeypatch, cause):
    x = np.random.default_rng(0).normal(size=(3000, 5))
    x[1234, 2] = np.nan

    def halted():
        graph = classifier()
        with pytest.raises(NonFiniteError, match="row 1234") as failure:
            fit(
                graph,
                {"x": x, "y": x[:, :3].argmax(1)},
                optimizer=SGD(0.1),
                batch_size=64,
                epochs=1,
            )
        return str(failure.value), predict(graph, {"x": x[:9]}).tolist()

    expected = halted()
    if cause == "lazy data":
        all_data_is_large()
    else:
        monkeypatch.setattr(stepper, "needs_streaming", lambda *_: True)
        monkeypatch.setattr(batch_sources, "_STRETCH_BYTES", 6000)
    assert halted() == expected
