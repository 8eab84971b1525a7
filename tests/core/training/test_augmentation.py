import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gradloom.core import SGD, ComputeGraph
from gradloom.core.api.functions import document_of
from gradloom.core.document.sources import Augmentation
from gradloom.core.document.state import Progress, TrainingSettings
from gradloom.core.training.batches import BatchIndices
from gradloom.core.training.steps.stepper import Stepper

BOTH = Augmentation(flip=True, shift=2)


def pictures(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def variants(picture, augmentation):
    """Every allowed outcome, by NumPy's padding and slicing."""
    most, (height, width) = augmentation.shift, picture.shape[-2:]
    padded = np.pad(picture, ((0, 0), (most, most), (most, most)), "edge")
    offsets, steps = range(2 * most + 1), (1, -1) if augmentation.flip else (1,)
    return {
        padded[:, down : down + height, across : across + width][..., ::step].tobytes(): (
            down,
            across,
            step,
        )
        for down, across, step in itertools.product(offsets, offsets, steps)
    }


class Copier:
    """One step of gradient descent leaves in a Parameter exactly the batch that it was fed."""

    def __init__(self, images, augmentation, seed=0, draws=0):
        g = ComputeGraph(device="cpu", seed=seed)
        fed = g.add_input(("batch", *images.shape[1:]), name="x")
        g.add_node("MeanSquaredError", g.add_node("Parameter", shape=images.shape), fed)
        document = document_of(g)
        document.progress = replace(document.progress, draws=draws)
        settings = TrainingSettings(SGD(images.size / 2), device="cpu")
        node = document.graph.of_type("Input")[0].id
        self.rows = BatchIndices(np.arange(len(images))[None])
        self.stepper = Stepper(
            document, {node: images}, settings, len(images), 4, 1, {node: augmentation}
        )

    def batch(self, done=0, steps=1):
        self.stepper.train(BatchIndices(self.rows.rows.repeat(steps, axis=0)), done)
        (copied,) = self.stepper.learned(done + steps, Progress()).values.values()
        return np.rint(copied) + np.float32(0)


@pytest.mark.parametrize(
    "augmentation", [BOTH, Augmentation(flip=True), Augmentation(shift=1), Augmentation()]
)
def test_each_picture_is_a_flip_and_shift_of_its_source_and_all_are_equally_likely(augmentation):
    images = pictures(200, 3, 5, 6)
    copier = Copier(images, augmentation)
    allowed = [variants(image, augmentation) for image in images]
    seen = Counter(
        options[changed.tobytes()]
        for step in range(25)
        for options, changed in zip(allowed, copier.batch(step), strict=True)
    )
    assert len(seen) == (1 + augmentation.flip) * (2 * augmentation.shift + 1) ** 2
    expected = 5000 / len(seen)
    assert all(abs(count - expected) < 4.5 * expected**0.5 for count in seen.values())


def test_a_shift_beyond_the_picture_stays_within_it():
    images, far = pictures(30, 1, 2, 3), Augmentation(shift=9)
    for image, changed in zip(images, Copier(images, far).batch(), strict=True):
        assert changed.tobytes() in variants(image, far)


def test_draws_depend_on_the_seed_and_the_step_alone():
    images = pictures(8, 1, 5, 6)
    third = Copier(images, BOTH).batch(steps=3)
    assert np.array_equal(third, Copier(images, BOTH).batch(done=2))
    assert np.array_equal(third, Copier(images, BOTH, draws=2).batch())
    assert not np.array_equal(third, Copier(images, BOTH).batch(done=1))
    assert not np.array_equal(third, Copier(images, BOTH, seed=1).batch(done=2))


def test_validation_sees_the_pictures_as_they_are():
    images = pictures(8, 1, 5, 6)
    copier = Copier(images, BOTH)
    copied = copier.batch()
    assert copier.stepper.is_random
    (loss,) = copier.stepper.evaluate(copier.rows).losses
    assert loss == pytest.approx(np.mean((copied - images) ** 2), rel=1e-3)
    assert loss > 1


def test_an_autoencoders_target_moves_with_its_input():
    images, g = pictures(8, 1, 5, 6), ComputeGraph(device="cpu")
    x, y = (g.add_input(("batch", 1, 5, 6), name=name) for name in "xy")
    offset = g.add_node("Parameter", shape=(1,))
    g.add_node("MeanSquaredError", g.add_node("Add", x, offset), y)
    document = document_of(g)
    arrays = {node.id: images for node in document.graph.of_type("Input")}
    settings, rows = TrainingSettings(SGD(0.5), device="cpu"), BatchIndices(np.arange(8)[None])
    stepper = Stepper(document, arrays, settings, 8, 1, 1, dict.fromkeys(arrays, BOTH))
    stepper.train(rows, 0)
    assert stepper.train(rows, 1).losses[0] < 1e-6
