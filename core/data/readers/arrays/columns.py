"""Turns an array, with one entry a row, into columns of the kind that it suggests."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from gradloom.core.base.array_cache import is_on_disk, mapped_rows
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.lazy_arrays import blocks_of, by_blocks
from gradloom.core.data.readers.label_keys import LARGEST_EXACT_INTEGER, label_key
from gradloom.core.data.readers.pixels import fitted
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.usual_names import natural_key
from gradloom.core.data.table import Column, TypedLabels, as_labels, fold
from gradloom.core.document.images import STRETCH
from gradloom.core.document.sources import Kind, ReadOptions

IMAGE, LABEL = "image", "label"

_CHANNELS = (1, 3, 4)
_SHORTEST_SIDE = 5
_MISSING_WORDS = ("", "na", "n/a", "nan", "null", "?")
EXACT_IN_FLOAT32 = 2**24


def chosen_kind(name: str, request: ReadRequest, suggested: Kind, *others: Kind) -> Kind:
    """The kind that was asked for, which must be one of these, or else the suggested one."""
    kind = request.kind_of(name) or suggested
    if kind not in (possible := dict.fromkeys((suggested, *others))):
        raise DataError(
            f"{name!r:.60} cannot be read as {kind}. Read it as {' or '.join(possible)}."
        )
    return kind


def is_numeric(array: Array) -> bool:
    return array.dtype.kind in "biuf"


def is_one_hot(array: Array) -> bool:
    return (
        is_numeric(array)
        and array.ndim == 2
        and array.shape[1] > 1
        and all(
            ((block == 0) | (block == 1)).all() and (block.sum(axis=1) == 1).all()
            for block in blocks_of(array)
        )
    )


def looks_like_images(array: Array) -> bool:
    """Whether an array seems to hold images.

    Without 1 or 3 channels to show it, the values must, since a series has such shapes too.
    """
    stack = _channels_first(array) if array.ndim > 2 and is_numeric(array) else None
    if stack is None or min(stack.shape[2:]) < _SHORTEST_SIDE:
        return False
    if array.dtype == np.uint8 or (array.ndim == 4 and stack.shape[1] != 4):
        return True
    height, width = stack.shape[2:]
    if not (height == width >= 8 and array.min() >= 0):
        return False
    return bool(array.max() <= 1 or (array.max() <= 255 and (array[:100] % 1 == 0).all()))


def is_one_image(array: Array, reading: ReadOptions) -> bool:
    """Whether it lacks an axis for rows, going by the shape that images are to have."""
    if reading.image_shape is None:
        return False
    channels, height, width = reading.image_shape
    has_channels_last = array.ndim == 3 and array.shape[2] in _CHANNELS and width not in _CHANNELS
    return has_channels_last or array.shape in ((height, width), (channels, height, width))


def block_column(name: str, array: Array, request: ReadRequest) -> Column:
    """An image or array column, from an array with several numbers a row."""
    stack = _channels_first(array)
    suggested: Kind = "image" if looks_like_images(array) else "array"
    kind = chosen_kind(name, request, suggested, "image", "array")
    if kind == "image" and stack is None:
        raise DataError(
            f"{name!r:.60} cannot be read as pictures, as its shape is {array.shape}. They need "
            "(rows, height, width), or one more axis with 1, 3 or 4 channels."
        )
    values = _finite(name, stack if kind == "image" and stack is not None else array, request)
    if kind == "array":
        return Column(name, kind, _as_type(values, values.dtype, is_row_major=True))
    is_bytes = values.dtype == np.uint8 or (
        values.dtype.kind != "f" and values.min() >= 0 and values.max() <= 255
    )
    pixels = _as_type(values, np.uint8 if is_bytes else np.float32)
    shape, transform = request.reading.image_shape, request.reading.image_transform
    return Column(
        name, kind, fitted(pixels, shape, transform or STRETCH), image_transform=transform
    )


def plain_column(
    name: str, cells: Array, request: ReadRequest, is_label: bool = False, names: Sequence[str] = ()
) -> Column:
    """A column from one value a row. `names` are those of classes that are numbered from 0."""
    if cells.dtype.kind in "US":
        return text_column(name, cells, request, is_label)
    if cells.dtype.kind == "M":
        days = (cells.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        return Column(name, chosen_kind(name, request, "date", "number"), days)
    if cells.dtype.kind == "m":
        cells = cells.astype("m8[us]") / np.timedelta64(1, "s")
    numbers = _finite(name, cells, request)
    if numbers.dtype == np.float16:
        numbers = numbers.astype(np.float32)
    if numbers.dtype.kind != "f":
        largest = max(int(numbers.max()), -int(numbers.min()))
        if largest >= LARGEST_EXACT_INTEGER and request.kind_of(name) != "number":
            return text_column(name, numbers.astype(str), request, is_label=True)
        is_small = largest <= EXACT_IN_FLOAT32
        numbers = numbers.astype(np.float32 if is_small else np.float64)
    if spellings := [n for word in request.reading.missing if (n := _number(word)) is not None]:
        numbers = np.where(np.isin(numbers, np.array(spellings, numbers.dtype)), np.nan, numbers)
    suggested: Kind = "category" if is_label else "number"
    kind = chosen_kind(name, request, suggested, "number", "category", "text")
    column = Column(name, "number", np.ascontiguousarray(numbers))
    if kind == "number":
        return column
    if len(set(names)) == len(names) > 0 and np.isin(numbers, range(len(names))).all():
        return Column(name, kind, numbers.astype(np.int32), names)
    return replace(as_labels(column), kind=kind)


def text_column(name: str, cells: Array, request: ReadRequest, is_label: bool = False) -> Column:
    """A column from strings: labels, unless most are numbers and not known to be labels."""
    distinct, places, counts = np.unique(cells, return_inverse=True, return_counts=True)
    words = [" ".join(word.split()) for word in as_text(distinct)]
    absent = {*map(fold, request.reading.missing), *(("",) if is_label else _MISSING_WORDS)}
    absent -= set(map(fold, request.labels_of(name)))
    is_given = np.array([fold(word) not in absent for word in words])
    numbers = np.array([_number(word) for word in words], np.float64)
    is_number = is_given & np.isfinite(numbers)
    are_numbers = 2 * counts[is_number].sum() > counts[is_given].sum() and not is_label
    suggested: Kind = "number" if are_numbers else "category"
    kind = chosen_kind(name, request, suggested, "number", "category", "text")
    if kind == "number":
        is_stray = is_given & ~is_number
        if len(rows := np.flatnonzero(is_stray[places])):
            first = words[places[rows[0]]]
            _note_stray(name, request, int(rows[0]), first, len(rows), "is not a number")
        values = np.where(is_number, numbers, np.nan)[places]
        relabelled = replace(request, kinds={name: "category"})
        spelled = np.where(is_number, words, "")

        def reread() -> Column:
            return text_column(name, spelled[places], relabelled)

        return Column(name, kind, values, typed=TypedLabels(values, reread))
    match_case = bool(request.reading.match_case)
    keys = words if kind == "text" else [label_key(word, match_case) for word in words]
    spellings: dict[str, Counter[str]] = {}
    for place in np.flatnonzero(is_given):
        spellings.setdefault(keys[place], Counter())[words[place]] += counts[place]
    commonest = {key: used.most_common(1)[0][0] for key, used in spellings.items()}
    order = {key: place for place, key in enumerate(sorted(commonest, key=natural_key))}
    codes = np.where(is_given, [order.get(key, -1) for key in keys], -1).astype(np.int32)
    labels = [commonest[key] for key in order]
    return Column(name, kind, codes[places], labels, match_case=match_case)


def as_text(array: Array) -> list[str]:
    return [
        word.decode(errors="replace") if isinstance(word, bytes) else str(word)
        for word in array.tolist()
    ]


def _note_stray(
    name: str, request: ReadRequest, row: int, first: str, count: int, problem: str
) -> None:
    if request.wants(name):
        request.notes.append(
            f"Row {row + 1:,}, column {name!r:.60}: {first!r:.60} "
            f"{problem}, and counts as missing{f', as do {count - 1:,} more' * (count > 1)}."
        )


def _number(word: str) -> float | None:
    try:
        return None if "_" in word else float(word)  # Python reads 1_2 as 12
    except ValueError:
        return None


def _finite(name: str, array: Array, request: ReadRequest) -> Array:
    """The array in a dtype that the engine knows, with NaN in place of infinity."""
    if not is_numeric(array):
        held = {"c": "complex numbers", "U": "text", "S": "text"}.get(array.dtype.kind, array.dtype)
        raise DataError(f"{name!r:.60} holds {held!s:.60}, but must hold real numbers.")
    if array.dtype.kind != "f":
        return _as_type(array, np.uint8) if array.dtype.kind == "b" else array
    if array.itemsize > 8 or (array.itemsize < 4 and not is_on_disk(array)):
        array = _as_type(array, np.float32 if array.itemsize < 4 else np.float64)
    counts = by_blocks(lambda block: np.isinf(block).reshape(len(block), -1).sum(axis=1), array)
    if not counts.any():
        return array
    row = int(counts.astype(bool).argmax())
    first = next(value for value in np.ravel(array[row]) if np.isinf(value))
    _note_stray(name, request, row, str(first), int(counts.sum()), "is not finite")
    return mapped_rows(lambda block: np.where(np.isinf(block), np.nan, block), array, "finite")


def _as_type(array: Array, dtype: DTypeLike, is_row_major: bool = False) -> Array:
    if array.dtype == dtype and (array.flags.c_contiguous or not is_row_major):
        return array
    return mapped_rows(lambda block: block.astype(dtype), array, np.dtype(dtype).str)


def _channels_first(array: Array) -> Array | None:
    """A view as (rows, channels, height, width), if the shape allows one."""
    if array.ndim == 2:
        side = math.isqrt(array.shape[1])
        return array.reshape(-1, 1, side, side) if side**2 == array.shape[1] else None
    if array.ndim == 3:
        return array[:, None]
    if array.ndim == 4:
        first, last = array.shape[1], array.shape[3]
        if last in _CHANNELS and not (first in _CHANNELS and first < last):
            return array.transpose(0, 3, 1, 2)
        if first in _CHANNELS:
            return array
    return None
