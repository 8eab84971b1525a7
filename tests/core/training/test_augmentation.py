import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gradloom.core import SGD, ComputeGraph
from gradloom.core.api.functions import document_of
from gradloom.core.document.sources import Augmentation, EncodedAugmentation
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
        return np.rint(self.exact_batch(done, steps)) + np.float32(0)

    def exact_batch(self, done=0, steps=1):
        self.stepper.train(BatchIndices(self.rows.rows.repeat(steps, axis=0)), done)
        (copied,) = self.stepper.learned(done + steps, Progress()).values.values()
        return copied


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


def warped(picture, zoom, angle, down, across, is_flipped):
    """Bilinear sampling in float64, as a sum of tents."""
    height, width = picture.shape[1:]
    y, x = np.mgrid[:height, :width] - (np.array([height, width])[:, None, None] - 1) / 2
    points = zoom * np.exp(1j * angle) * ((-x if is_flipped else x) + 1j * y)

    def tents(offsets, length):
        places = np.clip(offsets + (length - 1) / 2, 0, length - 1)
        return np.maximum(1 - np.abs(places[..., None] - np.arange(length)), 0)

    rows, columns = tents(points.imag + down, height), tents(points.real + across, width)
    return np.einsum("yxi,yxj,cij->cyx", rows, columns, picture)


def test_crops_and_rotations_are_bilinear_samplings_within_their_limits():
    """The first two channels hold each pixel's place, and so show the draws."""
    noise = np.random.default_rng(0).random((200, 1, 11, 13)) * 10
    places = np.broadcast_to(np.mgrid[-5:6, -6:7], (200, 2, 11, 13))
    images = np.concatenate([places, noise], axis=1).astype(np.float32)
    copier = Copier(images, Augmentation(flip=True, crop=0.4, rotate=30))
    draws = []
    for image, changed in zip(images, copier.exact_batch(), strict=True):
        points = changed[1] + 1j * changed[0].astype(np.float64)
        middle, turn = points[5, 6], (points[6, 6] - points[4, 6]) / 2j
        is_flipped = (points[5, 7] - points[5, 5]).real < 0
        draw = abs(turn), np.angle(turn), middle.imag, middle.real, is_flipped
        np.testing.assert_allclose(changed, warped(image, *draw), atol=1e-3)
        draws.append(draw)
    zooms, angles, downs, acrosses, flips = np.array(draws).T
    shares = (1 - zooms) / 0.4, (np.degrees(angles) + 30) / 60
    shares += downs / (1 - zooms) / 11 + 0.5, acrosses / (1 - zooms) / 13 + 0.5
    for share in shares:
        assert np.abs(np.sort(share) - np.linspace(0, 1, 200)).max() < 0.12
        assert -0.01 < share.min() < share.max() < 1.01
    assert np.abs(np.corrcoef([*shares, flips]) - np.eye(5)).max() < 0.25


@pytest.mark.parametrize("luma", [(0.299, 0.587, 0.114), (1,)])
def test_colours_change_as_pixels_do_however_they_were_standardised(luma):
    """The middle shades are never clipped, and show the factors. The last picture row is."""
    rng, luma = np.random.default_rng(0), np.array(luma)
    black, white = -1 - luma[:, None, None], 3 * luma[:, None, None]
    pixels = rng.uniform(0.35, 0.5, (100, len(luma), 4, 5))
    pixels[:, :, -1, :2] = rng.integers(0, 2, (100, len(luma), 2))
    change = EncodedAugmentation(colour=0.3, black=(*black.flat,), white=(*white.flat,))
    found = Copier((black + pixels * (white - black)).astype(np.float32), change).exact_batch()
    factors = []
    for before, after in zip(pixels, (found - black) / (white - black), strict=True):
        greys = [np.tensordot(luma, x, 1) for x in (before, after)]
        gain, offset = np.polyfit(greys[0][:-1].ravel(), greys[1][:-1].ravel(), 1)
        brightness = gain + offset / greys[0].mean()
        for _ in range(8):  # clipping lowers the mean that the contrast turns on
            bright = np.clip(before * brightness, 0, 1)
            mean = np.tensordot(luma, bright, 1).mean()
            brightness = gain + offset * brightness / mean
        expected = np.clip(mean + gain / brightness * (bright - mean), 0, 1)
        grey, saturation = np.tensordot(luma, expected, 1), 1
        if len(luma) == 3:
            saturation = np.ptp((after - greys[1])[0, :-1]) / np.ptp((expected - grey)[0, :-1])
        np.testing.assert_allclose(
            after, np.clip(grey + saturation * (expected - grey), 0, 1), atol=1e-3
        )
        factors.append((brightness, gain / brightness, saturation)[: 1 + min(len(luma), 2)])
    np.testing.assert_allclose(np.min(factors, axis=0), 0.72, atol=0.021)
    np.testing.assert_allclose(np.max(factors, axis=0), 1.28, atol=0.021)
