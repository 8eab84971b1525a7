"""Where the user's columns, or the pixels of a picture, lie in the rows that Inputs get."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import INTEGERS, Array
from gradloom.core.base.formatting import number_text
from gradloom.core.data.encoders import DateEncoder, Encoder
from gradloom.core.data.encoders.sound import lone_sound
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.encoding import unscaled
from gradloom.core.data.table import date_text
from gradloom.core.document.preprocessing import Preprocessing

Feeds = Mapping[int, Array]
"""Rows by the id of their Input."""

_LEAST_PICTURE_SIDE = 8
_DIGITS = 5


@dataclass(frozen=True, eq=False)
class _Part:
    """A column as one Input gets it."""

    name: str
    node_id: int
    places: Array
    """(steps, width), into the flattened row."""
    encoder: Encoder | None


class Columns:
    """The columns of a model's data, in the data's order, whether or not an Input takes them.

    A cell is one step of one column. Cells are numbered column by column.
    """

    def __init__(
        self,
        feeds: Feeds,
        encoders: Mapping[int, Sequence[Encoder]],
        fitted: Preprocessing | None,
        names: Sequence[str] = (),
        input_names: Mapping[int, str] | None = None,
    ) -> None:
        """Without `fitted`, the `names` are those of the places along the rows' last axis.

        Inputs that each have data of their own go by their `input_names` instead.
        """
        self._encoders, self._window = encoders, fitted.steps if fitted else 0
        self._fitted, self._input_names = fitted, input_names or {}
        self.text_inputs = {
            node_id: group[0]
            for node_id, group in encoders.items()
            if group and isinstance(group[0], TextEncoder) and not self._window
        }
        """The encoder of each Input that takes a text."""
        self._shapes = {rows.shape[1:] for rows in feeds.values()}
        self._given_names, self._are_tokens = names, not any(map(is_float, feeds.values()))
        parts = [part for n, rows in feeds.items() for part in self._parts(n, rows)]
        taken = {encoder.name: encoder for group in encoders.values() for encoder in group}
        order = {encoder.name: n for n, encoder in enumerate(fitted.features if fitted else ())}
        listed = [(order[part.encoder.name] if part.encoder else 0, part.name) for part in parts]
        listed += [(number, name) for name, number in order.items() if name not in taken]
        self.names = tuple(dict.fromkeys(name for _, name in sorted(listed, key=lambda x: x[0])))
        self.steps = max(len(part.places) for part in parts)
        self.steps_ahead = fitted.rows_ahead if fitted else 0
        self.cells = {n: np.zeros(rows[0].size, np.int64) for n, rows in feeds.items()}
        """By Input, the cell of each element of a flattened row."""
        numbers = {name: number for number, name in enumerate(self.names)}
        for part in parts:
            steps = np.arange(len(part.places))[:, None]
            self.cells[part.node_id][part.places] = numbers[part.name] * self.steps + steps
        self._part_named = {part.name: part for part in reversed(parts)}

        row, encoder = next(iter(feeds.values()))[0], next(iter(taken.values()), None)
        is_whole = (
            len(taken) <= 1
            and not (self._window or self.text_inputs or self._input_names)
            and not (encoder and (encoder.classes or encoder.place_names))
        )
        is_picture = is_whole and (row.ndim == 3 or is_float(row))
        self.pixels = pixel_places(row.shape) if is_picture else None
        """If a row can be shown as a picture: (channels, height, width), into the flattened row."""
        self.sound = None if self._window else lone_sound(list(taken.values()))
        """If a row is one recording. Its spectrogram is then the picture."""
        if self.sound is not None:
            self.pixels = np.arange(self.sound.width).reshape(1, *self.sound.shape)[:, ::-1]
        self.is_only_picture = self.pixels is not None and (row.ndim == 3 or bool(self.sound))

    def _parts(self, node_id: int, rows: Array) -> Iterator[_Part]:
        places = np.arange(rows[0].size)
        if not (encoders := self._encoders[node_id]):
            yield from self._array_parts(node_id, places.reshape(rows.shape[1:]), None)
            return
        ends = np.cumsum([encoder.width for encoder in encoders])[:-1]
        blocks = np.split(places.reshape(self._window or 1, -1), ends, axis=1)
        for encoder, block in zip(encoders, blocks, strict=True):
            is_cell = encoder.classes or encoder.place_names or encoder.width == 1
            if self._window or is_cell or encoder.kind in ("text", "sound"):
                yield _Part(encoder.name, node_id, block, encoder)
            else:
                yield from self._array_parts(node_id, block.reshape(encoder.shape), encoder)

    def _array_parts(self, node_id: int, places: Array, encoder: Encoder | None) -> Iterator[_Part]:
        """An array's last axis holds its columns, and the one before that its steps."""
        own_name = self._input_names.get(node_id)
        if places.ndim > 2:
            name = encoder.name if encoder else own_name or "picture"
            yield _Part(name, node_id, places.reshape(1, -1), encoder)
            return
        places, names = np.atleast_2d(places), () if encoder or own_name else self._given_names
        if len(names) == places.size:  # a file's columns, whatever shape the Input gives them
            places = places.reshape(1, -1)
        if len(set(names)) != (count := places.shape[1]):
            if encoder is None:
                stem = "position" if self._are_tokens and len(places) == 1 else "feature"
                # A token and its place in the mask mean nothing apart.
                are_aligned = stem == "position" and len(self._shapes) == 1 and count > 1
                stem = stem if are_aligned else own_name or stem
            else:
                stem = encoder.name + (" at position" if encoder.dtype in INTEGERS else "")
            names = [f"{stem} {number}" for number in range(1, count + 1)] if count > 1 else [stem]
        for number, name in enumerate(names):
            yield _Part(name, node_id, places[:, number : number + 1], encoder)

    def totals(self, amounts: Feeds) -> Array:
        """Amounts for the elements of a row, summed into (columns, steps)."""
        totals = np.zeros(len(self.names) * self.steps)
        for node_id, amount in amounts.items():
            totals += np.bincount(self.cells[node_id], amount.ravel(), len(totals))
        return totals.reshape(-1, self.steps)

    def in_own_units(self, node_id: int, row: Array) -> Array:
        """An Input's row, flattened, with each scaled column as the file holds it."""
        encoders = self._encoders[node_id]
        return (unscaled(encoders, row) if encoders else row.astype(np.float64)).ravel()

    def texts(self, row: Feeds) -> list[str]:
        """Each column's value in a batch of one; of a series, the latest."""
        values = {node_id: self.in_own_units(node_id, array) for node_id, array in row.items()}
        parts = map(self._part_named.get, self.names)
        return [_text(p.encoder, values[p.node_id][self._latest(p)]) if p else "" for p in parts]

    def _latest(self, part: _Part) -> Array:
        fitted = self._fitted
        is_past = fitted and fitted.window and not fitted.is_known_ahead(part.name)
        return np.asarray(part.places[fitted.window - 1 if fitted and is_past else -1])


def is_float(array: Array) -> bool:
    return array.dtype.kind not in "iub"


def pixel_places(shape: tuple[int, ...]) -> Array | None:
    """A row's places as (channels, height, width), if it is a picture, be it a flattened square."""
    places = np.arange(math.prod(shape))
    if len(shape) == 1 and math.isqrt(shape[0]) ** 2 == shape[0]:
        shape = (math.isqrt(shape[0]),) * 2
    if len(shape) == 2 and min(shape) >= _LEAST_PICTURE_SIDE:
        shape = (1, *shape)
    if len(shape) != 3:
        return None
    has_channels_last = shape[0] not in (1, 3) and shape[2] in (1, 3)
    return np.moveaxis(places.reshape(shape), -1 if has_channels_last else 0, 0)


def _text(encoder: Encoder | None, values: Array) -> str:
    if encoder is not None and encoder.classes:
        if values.max() > 0:
            return encoder.classes[int(values.argmax())]
        return "missing" if values.any() else "unseen"
    if isinstance(encoder, DateEncoder):
        return str(encoder.decode(values[None])[0]) or "missing"
    if len(values) > 1:
        return ""
    value = float(values[0])
    if encoder is None:
        return number_text(value) if value % 1 else f"{value:z.0f}"
    if encoder.kind == "date":
        return date_text(round(value * 24) / 24)  # float32 has blurred the minutes
    if encoder.width > 1:
        return number_text(value, _DIGITS, thousands="")
    encoded = encoder.transform.apply(values)
    text = number_text(float(encoder.decode(encoded).item()), _DIGITS, thousands="")
    return text if encoded.any() else f"{text} (mean)"  # which stands in for a missing value
