"""Picks the rows worth showing, and turns them into words and images."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text
from gradloom.core.data import Dataset
from gradloom.core.data.encoders.sound import lone_sound
from gradloom.core.data.encoding import FEATURES, feed_encoders
from gradloom.core.document.sources import SHAPED_KINDS
from gradloom.core.evaluation.results import Case

_MOST_CASES = 48
_LONGEST_EXCERPT = 300
_MOST_PLACES_TOLD = 12
_LEAST_IMAGE_SIDE = 8
_MOST_IMAGE_SIDE = 128


def fixed_sample(rows: Array, most: int | None) -> Array:
    """A sample that is always the same. An even stride could meet only one class."""
    if most is None or len(rows) <= most:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False))


def excerpt(texts: Mapping[str, str]) -> str | None:
    """A row's texts on one line, cut if they are long. None if it has no text column."""
    line = " · ".join(" ".join(text[: 2 * _LONGEST_EXCERPT].split()) for text in texts.values())
    return line[:_LONGEST_EXCERPT] + "…" * (len(line) > _LONGEST_EXCERPT) if texts else None


@dataclass(frozen=True, eq=False)
class Cases:
    """The picker of cases among `rows`. Its methods take arrays with one entry for each row."""

    dataset: Dataset
    rows: Array

    def wrong_classes(
        self, actual: Array, predicted: Array, confidence: Array, labels: Sequence[str]
    ) -> tuple[Case, ...]:
        """The wrong rows, surest first. A row of several labels goes by its surest wrong one."""
        sureness = np.where(predicted != actual, confidence, 0).max(1)
        return self._worst(sureness, actual, predicted, lambda index: labels[int(index)])

    def wrong_numbers(self, actual: Array, predicted: Array, errors: Array) -> tuple[Case, ...]:
        digits = 4 if actual.shape[1] == 1 else 3
        return self._worst(errors, actual, predicted, partial(amount_text, digits=digits))

    def worst_reconstructions(self, outputs: Array, errors: Array) -> tuple[Case, ...]:
        return self._pairs(_largest(errors), outputs, errors)

    def some_reconstructions(self, outputs: Array, errors: Array) -> tuple[Case, ...]:
        # Shuffled, so that the first few are not all of the class that a file begins with.
        chosen = np.random.default_rng(0).permutation(len(self.rows))[:_MOST_CASES]
        return self._pairs(chosen, outputs, errors)

    def images(self) -> Array | None:
        """Each row as a small uint8 image, if the rows are images."""
        if _image_shape(self.dataset) is None:
            return None
        originals = self.dataset.features[self.rows]
        return self._images(originals, originals)

    def thumbnails(self, side: int) -> Array | None:
        """Like `images`, but no larger than `side`, and without holding all at full size."""
        if _image_shape(self.dataset) is None:
            return None
        parts = []
        for start in range(0, len(self.rows), _MOST_CASES):
            originals = self.dataset.features[self.rows[start : start + _MOST_CASES]]
            parts.append(self._images(originals, originals, side))
        return np.concatenate([part for part in parts if part is not None])

    def _worst(
        self, amounts: Array, actual: Array, predicted: Array, text: Callable[[float], str]
    ) -> tuple[Case, ...]:
        def told(values: Array) -> str:
            rest = " …" if len(values) > _MOST_PLACES_TOLD else ""
            return "; ".join(map(text, values[:_MOST_PLACES_TOLD].tolist())) + rest

        chosen = _largest(amounts)
        originals = self.dataset.features[self.rows[chosen]]
        images = self._images(originals, originals)
        return tuple(
            Case(
                *self._row(index),
                float(amounts[index]),
                told(actual[index]),
                told(predicted[index]),
                None if images is None else images[place],
                text=excerpt(self.dataset.texts_of(int(self.rows[index]))),
            )
            for place, index in enumerate(chosen)
        )

    def _pairs(self, chosen: Array, outputs: Array, errors: Array) -> tuple[Case, ...]:
        originals = self.dataset.features[self.rows[chosen]]

        def drawn(values: Array) -> Sequence[Array] | Array:
            images = self._images(values, originals)
            return [row.ravel() for row in values] if images is None else images

        return tuple(
            Case(*self._row(index), float(errors[index]), original=before, reconstruction=after)
            for index, before, after in zip(
                chosen, drawn(originals), drawn(outputs[chosen]), strict=True
            )
        )

    def _row(self, index: int) -> tuple[int, str]:
        row = int(self.rows[index])
        return row, self.dataset.name_of(row)

    def _images(
        self, values: Array, originals: Array, side: int = _MOST_IMAGE_SIDE
    ) -> Array | None:
        """The rows as small uint8 images, from black to white over the range of `originals`."""
        shape = _image_shape(self.dataset)
        if shape is None or not len(values):
            return None
        if sound := lone_sound(feed_encoders(self.dataset.preprocessing, FEATURES)):
            # Square, as neither axis has a natural length.
            down, across = (
                np.linspace(0, n - 1, min(side, max(shape))).astype(int) for n in sound.shape
            )
            return np.stack([sound.picture(row)[:, down[:, None], across] for row in values])
        for encoder in feed_encoders(self.dataset.preprocessing, FEATURES):  # at most one
            invert = encoder.transform.invert
            is_same, originals = values is originals, invert(originals.reshape(-1, *encoder.shape))
            values = originals if is_same else invert(values.reshape(-1, *encoder.shape))
        low, high = float(originals.min()), float(originals.max())
        stride = math.ceil(max(shape[1:]) / side)
        shares = (values.reshape(-1, *shape)[..., ::stride, ::stride] - low) / (high - low or 1)
        images: Array = np.rint(255 * shares.clip(0, 1)).astype(np.uint8)
        return images


def _largest(amounts: Array) -> Array:
    order = np.argsort(-amounts, kind="stable")[:_MOST_CASES]
    largest: Array = order[amounts[order] > 0]
    return largest


def _image_shape(dataset: Dataset) -> tuple[int, ...] | None:
    """The channels, height and width, if a row is one image, be it a flattened square one."""
    shape, preprocessing = dataset.features.shape[1:], dataset.preprocessing
    if preprocessing is not None:
        first, *others = feed_encoders(preprocessing, FEATURES)
        if preprocessing.window or others or first.kind not in SHAPED_KINDS:
            return None
    if len(shape) == 1 and math.isqrt(shape[0]) ** 2 == shape[0]:
        shape = (math.isqrt(shape[0]),) * 2
    if len(shape) == 2 and min(shape) >= _LEAST_IMAGE_SIDE:
        shape = (1, *shape)
    return shape if len(shape) == 3 and shape[0] in (1, 3) else None
