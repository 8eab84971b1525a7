"""Draws as many samples as can be shown, in the form that suits the data."""

from itertools import islice

import numpy as np

from gradloom.core.data import Dataset
from gradloom.core.data.encoding import unscaled
from gradloom.core.document.document import Document
from gradloom.core.evaluation.cases import fixed_sample
from gradloom.core.evaluation.results import AxisRange
from gradloom.core.previews.data_view import DataView
from gradloom.core.previews.samples.forms import as_columns, as_pictures
from gradloom.core.previews.samples.records import (
    SamplePictures,
    SamplePoints,
    SampleSheet,
    SampleTable,
)
from gradloom.core.previews.tensors import value_text
from gradloom.core.training.sampling.extraction import TrainingData
from gradloom.core.training.sampling.sampler import DEFAULT_COUNT, Sampler, Samples

_MOST_ELEMENTS, _MOST_PICTURES, _MOST_POINTS, _MOST_ROWS = 1 << 21, 400, 3000, 1000
_USUAL_POINTS, _REAL_POINTS, _MOST_COLUMNS = 600, 1000, 100


def sample_sheet(
    document: Document, dataset: Dataset | None, count: int | None, seed: int
) -> SampleSheet:
    """Samples to show. Without a `count`, there are as many as suit their form."""
    sampler = Sampler(document, TrainingData.of(dataset, document.graph))
    model, view = sampler.model, None
    if dataset is not None and model.real in (parts := dataset.selections(document.graph)):
        view = DataView(dataset, parts[model.real])
    shown: SamplePictures | SamplePoints | SampleTable
    if sampler.size == 2 and not any(encoder.classes for encoder in model.encoders):
        count = min(count or _USUAL_POINTS, _MOST_POINTS)
        shown = _points(sampler.draw(count, seed), view)
    else:
        count = min(count or DEFAULT_COUNT, _MOST_ROWS, max(_MOST_ELEMENTS // sampler.size, 1))
        samples = sampler.draw(count, seed)
        is_flat = samples.values.ndim == 2 and view is not None and not view.is_picture
        if (images := None if is_flat else as_pictures(samples)) is None:
            shown = SampleTable(dict(islice(as_columns(samples).items(), _MOST_COLUMNS)))
        else:
            count = min(count, _MOST_PICTURES)
            shown = SamplePictures(images[:count], _captions(samples))
    return SampleSheet(shown, count, document.progress.step, sampler.is_untrained)


def _captions(samples: Samples) -> tuple[str, ...]:
    given = {name: a.ravel().tolist() for name, a in samples.conditions.items() if a[0].size == 1}
    return tuple(
        ", ".join(f"{name} {value_text(value)}" for name, value in zip(given, row, strict=True))
        for row in zip(*given.values(), strict=True)
    )


def _points(samples: Samples, view: DataView | None) -> SamplePoints:
    made, real = samples.values.reshape(-1, 2).astype(np.float64), np.empty((0, 2))
    if view is not None and view.size == 2:
        rows = fixed_sample(view.dataset.split.training, _REAL_POINTS)
        real = view.selection.of({n: a[rows] for n, a in view.dataset.named_arrays.items()})
        real = unscaled(samples.encoders, real) if samples.encoders else real.reshape(-1, 2)
    names = list(as_columns(samples))[-2:]
    # Axes that follow the real rows hold still during training.
    spanned = np.concatenate([real, 1.2 * real - 0.2 * real.mean(0)]) if len(real) else made
    x, y = (AxisRange.around(name, spanned[:, axis]) for axis, name in enumerate(names))
    return SamplePoints(x, y, made, real)
