"""The columns of a data set's rows: each is shown as its file has it, and encodes what is entered.

A column's values pass through its encoder, as those of a file do in `predict`.
"""

import math
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import amount_text
from gradloom.core.base.windows import held_values
from gradloom.core.data import Dataset, read_table
from gradloom.core.data.encoders import DateEncoder, Encoder, Standardizer
from gradloom.core.data.encoders.sound import SoundEncoder
from gradloom.core.data.encoders.standardizer import BRIGHTEST, trained_scale
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.encoders.transforms import Affine
from gradloom.core.data.encoding import FEATURES, feature_arrays
from gradloom.core.data.missing_marks import marks_of
from gradloom.core.data.readers.media.medium import PICTURES
from gradloom.core.data.table import Column
from gradloom.core.document.sources import Kind, ReadOptions
from gradloom.core.evaluation.cases import fixed_sample
from gradloom.core.evaluation.own import cells
from gradloom.core.evaluation.own.drawing import DrawingStyle
from gradloom.core.evaluation.own.recordings import RecordingColumn
from gradloom.core.evaluation.own.records import Field, FieldKind, PictureField, Sketch
from gradloom.core.evaluation.own.texts import TextColumn

_MOST_CELLS = 10_000
_MOST_SEPARATE_NUMBERS = 32
_LEAST_PICTURE_SIDE = 8
_SAMPLED_ROWS, _SAMPLED_ELEMENTS = 300, 1 << 21
# Noise takes a picture's values beyond 0 and 1, by less than this.
_OVERSHOOT = 0.6


@dataclass(frozen=True, eq=False)
class DataColumn:
    """One column, and where it lies in a row of one of the data set's arrays."""

    dataset: Dataset
    array: str
    start: int
    encoder: Encoder

    @property
    def name(self) -> str:
        return self.encoder.name

    def part(self, rows: Array) -> Array:
        """A view of its (rows, steps, width) values."""
        fitted = self.dataset.preprocessing
        steps = rows.reshape(len(rows), fitted.steps or 1 if fitted else 1, -1)
        if fitted and fitted.window and not fitted.is_known_ahead(self.name):
            steps = steps[:, : fitted.window]
        return steps[..., self.start : self.start + self.encoder.width]

    def encoded(self, row: Array) -> Array:
        """Its values in a row, as (steps, *shape)."""
        return self.part(row[None]).reshape(-1, *self.encoder.shape)


class TypedColumn(DataColumn):
    """A column of numbers, dates, labels or tokens."""

    def field(self, row: Array) -> Field:
        encoder, encoded, kind = self.encoder, self.encoded(row), self._kind
        transform, texts, hint = encoder.transform, [], ""
        if kind == "category":
            texts = cells.label_texts(encoder.classes, encoded)
        elif isinstance(encoder, DateEncoder):
            texts, hint = encoder.decode(encoded).tolist(), encoder.span
        elif encoded.size > _MOST_CELLS:
            hint = f"{encoded.size:,} values are too many to edit."
        elif kind == "token":
            texts = [str(int(token)) for token in encoded.ravel()]
            hint = "{:,} to {:,}".format(*self._token_range)
        elif isinstance(transform, Affine) and kind == "date":
            texts = cells.date_texts(transform, encoded)
        elif isinstance(transform, Affine):
            is_constant = len(set(encoder.usual_range or ())) == 1
            texts = cells.number_texts(transform, encoded, self._may_be_empty and not is_constant)
            hint = " to ".join(map(amount_text, encoder.usual_range or ()))
        is_matrix = kind not in ("category", "date") and len(encoder.shape) + (len(encoded) > 1) > 1
        across = encoder.shape[-1] if is_matrix else 1
        labels = encoder.classes
        return Field(self.name, kind, tuple(texts), across, labels, hint, self._may_be_empty)

    def parse(self, text: str, reading: ReadOptions) -> float:
        if self._kind == "category":
            return cells.parse_label(text, self.encoder.classes)
        if self._kind == "token":
            return cells.parse_token(text, *self._token_range)
        if self._kind == "date":
            return cells.parse_date(text, reading.day_first)
        number = cells.parse_number(text, reading.missing)
        if number in marks_of(self.name, reading.missing):
            number = math.nan
        if math.isnan(number) and not self._may_be_empty:
            raise DataError("It needs a number.")
        return number

    def write(self, row: Array, values: Mapping[int, float]) -> str:
        """Encode these raw values, by place, into the row. Gives any warning on them."""
        encoder, encoded, places = self.encoder, self.encoded(row).copy(), list(values)
        raw, warnings = np.array(list(values.values())), []
        if self._kind == "token":
            encoded.flat[places] = raw
        elif self._kind == "category":
            column = Column(self.name, "category", raw.astype(np.int32), encoder.classes)
            encoded[places], warnings = encoder.encode(column), encoder.warnings(column, False)
        elif self._kind == "date":
            column = Column(self.name, "date", raw)
            encoded[places], warnings = encoder.encode(column), encoder.warnings(column, False)
        else:
            whole = encoder.transform.invert(encoded)
            whole.flat[places] = raw
            column = Column(self.name, encoder.kind, whole)
            encoded.flat[places] = encoder.encode(column).flat[places]
            changed = column if encoder.shape else replace(column, values=raw)
            warnings = encoder.warnings(changed, len(encoded) > 1)
        self.part(row[None])[0] = encoded.reshape(len(encoded), -1)
        return " ".join(_in_place(warning, self.name) for warning in warnings)

    @property
    def _kind(self) -> FieldKind:
        if self.dataset.named_arrays[self.array].dtype.kind != "f":
            return "token"
        if self.encoder.classes:
            return "category"
        return "date" if self.encoder.kind == "date" else "number"

    @property
    def _may_be_empty(self) -> bool:
        return self.dataset.preprocessing is not None

    @cached_property
    def _token_range(self) -> tuple[int, int]:
        tokens = held_values(self.dataset.named_arrays[self.array])
        return int(tokens.min()), int(tokens.max())


class PictureColumn(DataColumn):
    """A column of pictures, be they stored flat."""

    @property
    def shape(self) -> tuple[int, int, int]:
        shape = picture_shape(self.encoder.shape, self.encoder.is_image)
        assert shape is not None
        return shape

    def pixels(self, row: Array) -> Array:
        """A row's picture as uint8 (channels, height, width)."""
        return as_bytes(self._shares(self.encoded(row))[0])

    def field(self, row: Array) -> PictureField:
        style = self._style
        paper, ink = (tuple(np.resize(as_bytes(c), 3).tolist()) for c in (style.paper, style.ink))
        can_match, is_predictable = style.usual is not None, len(self.encoder.shape) == 3
        return PictureField(
            self.name, self.pixels(row), paper, ink, style.pen, can_match, is_predictable
        )

    def write(self, row: Array, sketch: Sketch) -> tuple[Array, str]:
        """Encode the sketch into the row. Gives its ground as bytes, and any warning."""
        style, strokes, warning = self._style, sketch.strokes, ""
        is_matched = sketch.is_matched and style.usual is not None
        if sketch.ground == "row":
            ground = self._shares(self.encoded(row))[0]
        elif isinstance(sketch.ground, str):
            ground = style.blank()
            if is_matched:
                style, strokes = style.matched_strokes(strokes)
        elif is_matched:
            fine = self._read(sketch.ground, (self.shape[0], *style.fine_size))
            ground = style.matched_picture(fine.values[0] / BRIGHTEST)
        else:
            ground = self._as_predicted(self._read(sketch.ground, self.shape))
            if style.is_inverted(ground):
                tones = "dark on light" if style.paper.mean() > 0.5 else "light on dark"
                warning = f"The data's pictures are {tones}, and this one is not."
        black, white = self._range
        raw = (style.drawn(ground, strokes) * (white - black) + black).reshape(self.encoder.shape)
        self.part(row[None])[0] = self.encoder.transform.apply(raw[None]).ravel()
        return as_bytes(ground), warning

    def _read(self, picture: Path | bytes, shape: tuple[int, int, int]) -> Column:
        if isinstance(picture, bytes):
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "pasted.png")).write_bytes(picture)
                return self._read(path, shape)
        if not PICTURES.holds(picture):
            raise DataError(f"{picture.name!r:.60} is not a picture.")
        fitted = self.dataset.preprocessing
        scale = trained_scale(fitted) if fitted else "usual"
        reading = replace(self.encoder.read_options(ReadOptions()), image_shape=shape)
        if shape != self.shape and reading.image_transform:  # the same part, in finer pixels
            transform = replace(reading.image_transform, short_side=None)
            reading = replace(reading, image_transform=transform)
        return read_table(picture, reading, pixel_scale=scale).columns[0]

    def _as_predicted(self, column: Column) -> Array:
        if self.dataset.preprocessing is None or not self.encoder.is_image:
            return np.asarray(column.values[0] / BRIGHTEST)
        black, white = self._range
        raw = (self.encoder.stand_in(column) or column).values[0].astype(np.float64)
        return np.asarray((raw - black) / (white - black))

    def _shares(self, encoded: Array) -> Array:
        black, white = self._range
        raw = self.encoder.transform.invert(encoded.reshape(-1, *self.encoder.shape))
        return np.asarray((raw.reshape(-1, *self.shape) - black) / (white - black))

    @cached_property
    def _sample(self) -> Array:
        most = min(_SAMPLED_ROWS, max(_SAMPLED_ELEMENTS // self.encoder.width, 1))
        rows = fixed_sample(self.dataset.split.training, most)
        return self.part(self.dataset.named_arrays[self.array][rows])

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The raw values of black and of white."""
        raw = self.encoder.transform.invert(self._sample.reshape(-1, *self.encoder.shape))
        low, high = float(raw.min()), float(raw.max())
        if low > -_OVERSHOOT and abs(high - 1) < _OVERSHOOT:
            return 0, 1
        if self.encoder.is_image and low > -1 and 1 < high < BRIGHTEST + 1:
            return 0, BRIGHTEST
        return low, high if high > low else low + 1

    @cached_property
    def _style(self) -> DrawingStyle:
        return DrawingStyle.of(self._shares(self._sample).clip(0, 1))


def feature_columns(dataset: Dataset) -> Iterator[DataColumn | TextColumn | RecordingColumn]:
    fitted = dataset.preprocessing
    arrays = feature_arrays(fitted.features) if fitted else {FEATURES: _identities(dataset)}
    for array, encoders in arrays.items():
        start = 0
        may_be_pictures = dataset.named_arrays[array].dtype.kind == "f"
        may_be_pictures &= not (fitted and fitted.window)
        for encoder in encoders:
            is_picture = not encoder.classes and picture_shape(encoder.shape, encoder.is_image)
            if isinstance(encoder, TextEncoder) and encoder.name in dataset.texts:
                yield TextColumn(array, encoder)
            elif isinstance(encoder, SoundEncoder) and may_be_pictures:
                yield RecordingColumn(array, start, encoder)
            else:
                kind = PictureColumn if may_be_pictures and is_picture else TypedColumn
                yield kind(dataset, array, start, encoder)
            start += encoder.width


def picture_shape(shape: tuple[int, ...], is_image: bool = False) -> tuple[int, int, int] | None:
    """The channels, height and width of a row that passes for a picture."""
    if len(shape) == 1 and (side := math.isqrt(shape[0])) ** 2 == shape[0]:
        shape = side, side
    match (1, *shape) if len(shape) == 2 else shape:
        case (1 | 3 as channels, height, width):
            if is_image or min(height, width) >= _LEAST_PICTURE_SIDE:
                return channels, height, width
    return None


def as_bytes(shares: Array) -> Array:
    return np.asarray(np.rint(np.nan_to_num(shares).clip(0, 1) * BRIGHTEST), np.uint8)


def _identities(dataset: Dataset) -> list[Encoder]:
    """Encoders that change nothing, for a bundled set. They know the ranges of training."""
    features, names = dataset.features, dataset.names.features

    def identity(name: str, kind: Kind, values: Array) -> Encoder:
        fitted = Standardizer.fit(Column(name, kind, values), dataset.split.training)
        return replace(fitted, mean=(0.0,), deviation=(1.0,))

    if features.dtype.kind != "f":
        return [identity("token", "array", features)]
    if features.ndim > 2 or features[0].size > _MOST_SEPARATE_NUMBERS:
        return [identity(names[0] if len(names) == 1 else FEATURES, "array", features)]
    columns = features.reshape(len(features), -1).T
    names = names or tuple(f"feature {place}" for place in range(1, len(columns) + 1))
    return [identity(name, "number", values) for name, values in zip(names, columns, strict=True)]


def _in_place(warning: str, name: str) -> str:
    """An encoder's warning on a file, as it reads under the one value that it is about."""
    text = warning.removeprefix(f"Column {name!r:.80} ").removeprefix("is ")
    text = text.replace(", in 1 row", "").replace(" in 1 row", "")
    return text[:1].upper() + text[1:]
