"""A row as a form, what the user has entered in it, and what the model gets of that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from gradloom.core.base.dtypes import Array
from gradloom.core.evaluation.tokens import Tokens

FieldKind = Literal["number", "date", "category", "token"]


class Cell(NamedTuple):
    """One value of a form."""

    field: str
    place: int = 0
    """Among the field's cells: a step of a series, or an element of an array."""


@dataclass(frozen=True)
class Field:
    """A column of the data, with one row's values as its file would hold them."""

    name: str
    kind: FieldKind
    cells: tuple[str, ...]
    """None at all if there are too many to edit."""
    across: int = 1
    """How many of them stand side by side."""
    labels: tuple[str, ...] = ()
    hint: str = ""
    """What training had, such as '32.1 to 59.6'."""
    may_be_empty: bool = True


@dataclass(frozen=True, eq=False)
class PictureField:
    """A column of pictures, with one row's, and the look of a drawing that is like them."""

    name: str
    pixels: Array
    """uint8 (channels, height, width)."""
    paper: tuple[int, ...]
    ink: tuple[int, ...]
    """Red, green and blue up to 255, as is `paper`."""
    pen: float
    """The width of a stroke, in pixels."""
    can_match: bool
    """Whether the data's pictures are figures on a plain ground, which another can be made like."""
    is_predictable: bool
    """Whether `predict` takes a picture of any size for it."""


class TextField(NamedTuple):
    """A column of texts, with one row's."""

    name: str
    text: str
    tokens: Tokens
    note: str = ""
    """On what the model cannot read of it."""


@dataclass(frozen=True, eq=False)
class RecordingField:
    """A column of recordings, with one row's spectrogram."""

    name: str
    picture: Array
    """uint8 (3, bands, frames)."""
    extent: str
    note: str = ""


@dataclass(frozen=True, eq=False)
class RowForm:
    fields: tuple[Field, ...]
    pictures: tuple[PictureField, ...]
    texts: tuple[TextField, ...] = ()
    recordings: tuple[RecordingField, ...] = ()


class Stroke(NamedTuple):
    points: tuple[tuple[float, float], ...]
    """Across and down, in the picture's pixels."""
    erases: bool = False


@dataclass(frozen=True)
class Sketch:
    """Strokes on a ground."""

    ground: Literal["blank", "row"] | Path | bytes = "blank"
    """Or a picture's file, or that file's content."""
    strokes: tuple[Stroke, ...] = ()
    is_matched: bool = False
    """Whether to give it the place, size and colours that the data's figures have."""


@dataclass(frozen=True)
class Draft:
    """What the user has changed in a form."""

    cells: Mapping[Cell, str] = field(default_factory=dict)
    sketches: Mapping[str, Sketch] = field(default_factory=dict)
    texts: Mapping[str, str] = field(default_factory=dict)
    recordings: Mapping[str, Path] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class EncodedDraft:
    own: Mapping[str, Array]
    """As `Example.own`. It lacks the entries that have errors."""
    errors: Mapping[Cell, str]
    warnings: Mapping[str, str]
    """By field, as are the pictures."""
    grounds: Mapping[str, Array]
    """What lies under each sketch's strokes, as uint8 (channels, height, width)."""
    seen: Mapping[str, Array]
    """Each sketch as the model gets it, in the same form."""
    texts: Mapping[str, TextField] = field(default_factory=dict)
    recordings: Mapping[str, RecordingField] = field(default_factory=dict)
    """Of the texts and recordings, those that the draft has."""
