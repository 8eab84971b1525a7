"""Reads samples as their owner knows the data: as pictures, columns, or one array."""

import math

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.encoders import Standardizer
from gradloom.core.data.encoders.transforms import Affine
from gradloom.core.data.encoding import split_columns
from gradloom.core.previews.data_view import black_and_white, upright
from gradloom.core.training.sampling.sampler import Samples

_WHITE = 255


def as_numbers(samples: Samples) -> Array:
    """One sample a row. A category is its label's index, and a date its days since 1970."""
    if all(isinstance(encoder.transform, Affine) for encoder in samples.encoders):
        return samples.values
    values, parts = samples.values, []
    for encoder, block in zip(samples.encoders, _blocks(samples), strict=True):
        is_done = isinstance(encoder.transform, Affine)
        parts.append(block if is_done else encoder.transform.invert(block).reshape(-1, 1))
    return np.concatenate(parts, axis=1, dtype=np.float64).reshape(*values.shape[:-1], -1)


def as_columns(samples: Samples) -> dict[str, list[object]]:
    """A table of one sample a row, with what each was given in front."""
    count, columns = len(samples.values), {}
    for name, given in samples.conditions.items():
        if given[0].size == 1:
            columns[name] = _cells(given.ravel())
    widths = [encoder.width for encoder in samples.encoders]
    if sum(widths) != samples.values[0].size:
        rows, names = as_numbers(samples).reshape(count, -1), samples.names
        if len(names) != rows.shape[1]:
            names = tuple(f"value {n + 1}" for n in range(rows.shape[1]))
        return columns | dict(zip(names, map(_cells, rows.T), strict=True))
    for encoder, block in zip(samples.encoders, _blocks(samples), strict=True):
        if not isinstance(encoder.transform, Affine):
            columns[encoder.name] = encoder.decode(block).tolist()
        elif encoder.width == 1:
            columns[encoder.name] = _cells(block.ravel())
        else:
            columns |= {f"{encoder.name} {n + 1}": _cells(part) for n, part in enumerate(block.T)}
    return columns


def as_pictures(samples: Samples) -> Array | None:
    """uint8 (count, 1 or 3, height, width), if the samples can be read as pictures."""
    values, encoders = samples.values.astype(np.float32, copy=False), samples.encoders
    if any(encoder.classes or encoder.place_names for encoder in encoders):
        return None
    if len(encoders) == 1 and isinstance(lone := encoders[0], Standardizer) and lone.is_image:
        pixels, (black, white) = values.reshape(-1, *lone.shape), lone.pixel_span
    elif upright(values[0]) is not None:
        pixels, (black, white) = np.array(list(map(upright, values))), black_and_white(values)
    elif values.ndim == 4 and values.shape[1] in (1, 3):
        pixels, (black, white) = values, black_and_white(values)
    else:
        return None
    return np.asarray(np.rint(_WHITE * ((pixels - black) / (white - black)).clip(0, 1)), np.uint8)


def grid_shape(count: int) -> tuple[int, int]:
    """The rows and columns of the squarest grid that holds so many."""
    across = math.ceil(math.sqrt(count))
    return math.ceil(count / across), across


def _blocks(samples: Samples) -> list[Array]:
    return split_columns(samples.values, [encoder.width for encoder in samples.encoders])


def _cells(numbers: Array) -> list[object]:
    """Numbers without the digits that float32 only seems to have."""
    return list(
        (numbers.astype(str).astype(float) if numbers.dtype.kind == "f" else numbers).tolist()
    )
