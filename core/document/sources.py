"""Where a document's data comes from, and how it is to be read and used."""

import os
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Literal, NamedTuple

from gradloom.core.base.errors import DataError
from gradloom.core.document.images import ImageTransform
from gradloom.core.tasks import TASKS, TaskName

Kind = Literal["number", "category", "date", "text", "array", "image", "sound", "prose"]
Role = Literal["feature", "target", "ignore"]

LABELLED_KINDS: tuple[Kind, ...] = ("category", "text", "prose")
"""The kinds of column whose values are indices into their labels."""
SHAPED_KINDS: tuple[Kind, ...] = ("array", "image", "sound")
"""The kinds of column that have more than one value a row."""

TEXT = "text"
"""The name of the one column, of the kind "prose", that a file of running text is read as."""

PixelRange = tuple[float, float]
"""The values that are black and white in deep images: those with floats, or over 8 bits."""


PAINTED = "painted"
"""The name of the bundled set whose rows are the user's own points."""
MOST_PAINTED_CLASSES = 6
FEWEST_ROWS, MOST_ROWS = 10, 20_000
"""Of a generated set."""


class PaintedPoint(NamedTuple):
    x: float
    y: float
    label: int
    rank: float
    """From 0 to 1. The point is held out if this is below the validation share, so that no other
    point can move it to the other side."""


@dataclass(frozen=True)
class BundledData:
    name: str
    noise: float | None = None
    """The standard deviation of a generated set's noise. None is the set's own, as for `rows`."""
    rows: int | None = None
    points: tuple[PaintedPoint, ...] = field(default=(), repr=False)

    def __hash__(self) -> int:
        return hash((self.name, self.noise, self.rows, len(self.points)))  # they may be thousands

    def __post_init__(self) -> None:
        noise: object = self.noise
        if noise is not None:
            if not isinstance(noise, Real) or not 0 <= float(noise) <= 10:
                raise DataError(f"The noise must be a number from 0 to 10, not {noise!r:.80}.")
            object.__setattr__(self, "noise", float(noise))
        rows: object = self.rows
        if rows is not None:
            if not isinstance(rows, Integral) or not FEWEST_ROWS <= int(rows) <= MOST_ROWS:
                raise DataError(
                    f"The rows must be a whole number from {FEWEST_ROWS} to {MOST_ROWS:,}, "
                    f"not {rows!r:.80}."
                )
            object.__setattr__(self, "rows", int(rows))
        if self.points and self.name != PAINTED:
            raise DataError(f"Only the set {PAINTED!r} has points, not {self.name!r:.80}.")
        for x, y, label, rank in self.points:
            is_placed = abs(x) <= 1e6 and abs(y) <= 1e6
            if not (is_placed and 0 <= label < MOST_PAINTED_CLASSES and 0 <= rank <= 1):
                raise DataError(
                    "A painted point is x and y within a million of 0, a class from 0 to "
                    f"{MOST_PAINTED_CLASSES - 1} and a rank from 0 to 1, not {[x, y, label, rank]}."
                )


@dataclass(frozen=True)
class Download:
    """A public data set in the user's cache. It is fetched only on request."""

    name: str


Origin = Path | Download
"""A path is absolute here; a graph file stores it relative to itself."""


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is None is worked out from the file."""

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    header: int | None = None
    """The line or sheet row, from 1, that names the columns; 0 if none does."""
    day_first: bool | None = None
    """Whether 01/02/2024 is in February."""
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    """Further spellings of a missing cell, such as -999; or age=-1, for one column's number."""
    match_case: bool | None = None
    """Whether labels that differ only in case are different labels."""
    labels: Path | None = None
    """A second file with the targets: an array for an array, or a table for pictures."""
    image_shape: tuple[int, int, int] | None = None
    """The channels (1 or 3), height and width that every image is brought to."""
    image_transform: ImageTransform | None = None
    """How. None stretches to a shape that is given, and crops to one that is worked out."""


@dataclass(frozen=True)
class ColumnUse:
    name: str
    role: Role
    kind: Kind | None = None
    """None takes what the cells suggest."""
    is_identifier: bool = False
    """Whether it was set aside as one. It then comes back beside the predictions."""
    has_parts: bool = True
    """Whether a date gives its hour, weekday and season, and not only its trend."""


@dataclass(frozen=True)
class LeftOutRows:
    """Rows that neither train nor validate, known by their cells in the columns then in use."""

    features: tuple[str, ...]
    targets: tuple[str, ...]
    fingerprints: bytes = field(repr=False)
    """Eight little-endian bytes for each row."""

    def __post_init__(self) -> None:
        if len(self.fingerprints) % 8:
            raise DataError("The fingerprints of rows that are left out take eight bytes each.")

    def __len__(self) -> int:
        return len(self.fingerprints) // 8


@dataclass(frozen=True)
class Holdout:
    """How rows are kept from training. The validation share is a training setting."""

    ordered: bool | None = None
    """Hold out the last rows instead of a stratified sample. None does if the target drifts."""
    test: float = 0.0
    """The share of rows that neither training nor early stopping ever sees."""
    validation_path: Path | None = None
    """A file or folder that holds the validation rows."""
    group: str | None = None
    """Rows with one value in this column stay on one side. None proposes one; empty has none."""
    groups_copies: bool = True
    """Whether equal rows stay on one side."""
    drifts_with: str | None = None
    """The date column whose drift is why the split is ordered."""
    keeps_repeats: bool = True
    """Whether given validation and test rows are scored although they repeat training rows."""
    left_out: tuple[LeftOutRows, ...] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.test < 1:
            raise DataError(f"The test share must be from 0 to below 1, not {self.test}.")

    @property
    def telling_columns(self) -> list[str]:
        """The columns by which the rows that are left out are known."""
        return [name for rows in self.left_out for name in (*rows.features, *rows.targets)]


@dataclass(frozen=True)
class Augmentation:
    """Random changes to each training image, drawn afresh at every step."""

    flip: bool = False
    """Mirror half of them from left to right."""
    shift: int = 0
    """Move each by up to this many pixels, across and down."""
    crop: float = 0.0
    """Cut away up to this share of the width and height, anywhere, and enlarge the rest."""
    rotate: float = 0.0
    """Turn each by up to this many degrees, either way."""
    colour: float = 0.0
    """Change brightness, contrast and saturation, each by up to this share."""

    def __post_init__(self) -> None:
        if not 0 <= self.shift <= 1024:
            raise DataError(f"The shift must be from 0 to 1,024 pixels, not {self.shift}.")
        if not 0 <= self.crop <= 0.9:
            raise DataError(f"The crop is a share from 0 to 0.9, such as 0.3, not {self.crop:g}.")
        if not 0 <= self.rotate <= 180:
            raise DataError(f"The rotation must be from 0 to 180 degrees, not {self.rotate:g}.")
        if not 0 <= self.colour <= 1:
            raise DataError(
                f"The change of colour is a share from 0 to 1, such as 0.2, not {self.colour:g}."
            )

    def __bool__(self) -> bool:
        return any((self.flip, self.shift, self.crop, self.rotate, self.colour))

    @property
    def digest_text(self) -> str:
        """Saved sweeps hold its digest, so a change that is not in use adds nothing to it."""
        used = (f"{k}={v}" for k, v in vars(self).items() if v or k in ("flip", "shift"))
        return f"Augmentation({', '.join(used)})"


@dataclass(frozen=True)
class EncodedAugmentation(Augmentation):
    """For images that are standardised already."""

    black: tuple[float, ...] = (0.0,)
    white: tuple[float, ...] = (1.0,)
    """By channel, what these became."""


@dataclass(frozen=True)
class PretrainedTokenizer:
    """The tokenizer that a pretrained model's weights need, so that none is fitted to the data."""

    definition: str = field(repr=False)
    """The text of a tokenizer.json."""
    padding: int
    longest: int
    """The most tokens that the model takes."""
    is_fixed: bool = False
    """Whether it takes no other number of them."""


@dataclass(frozen=True)
class FileData:
    """A table, an array file or a folder of images."""

    origin: Origin
    columns: tuple[ColumnUse, ...] = ()
    """A column that is not listed is ignored. If no feature is listed, they are proposed."""
    task: TaskName | None = None
    """None takes what the target suggests."""
    window: int = 0
    """For a series: each example is this many rows, and its target is in the row after them.
    For running text, the tokens that a language model sees at once."""
    reading: ReadOptions = field(default_factory=ReadOptions)
    holdout: Holdout = field(default_factory=Holdout)
    augmentation: Augmentation = field(default_factory=Augmentation)
    horizon: int = 0
    """How many rows a series forecasts at once, and beyond a file's end. 0 forecasts one row at a
    time, and only the rows that a file has."""
    series_id: str | None = None
    """The column that tells several series apart. None proposes one; empty has none."""
    known_ahead: tuple[str, ...] | None = None
    """The features whose values are known for the rows that are forecast. None proposes them."""
    clock: str | None = None
    """The column with a series' times of day, if its dates have none."""
    tokenizer: PretrainedTokenizer | None = None
    """None fits one to the training text."""

    def __post_init__(self) -> None:
        if self.horizon < 0:
            raise DataError(f"The horizon cannot be negative, but is {self.horizon}.")
        if self.window < 0:
            raise DataError(f"The window cannot be negative, but is {self.window}.")

    def named(self, role: Role) -> list[str]:
        return [use.name for use in self.columns if use.role == role]

    @property
    def is_series(self) -> bool:
        """Whether it has a window, or a choice for which one is to be proposed."""
        is_set = self.window or self.horizon or self.series_id or self.known_ahead
        return bool(is_set) and not self.is_language

    @property
    def is_table(self) -> bool:
        """Whether its choices are those of a table, so that a text file is read as one."""
        return not self.is_language and bool(self.task or self.columns or self.horizon)

    @property
    def is_language(self) -> bool:
        return self.task is not None and TASKS[self.task].predicts_next

    @property
    def time(self) -> str | None:
        """The first column of dates, which puts a series in order."""
        return next(
            (u.name for u in self.columns if u.kind == "date" and u.name != self.clock), None
        )

    @property
    def predicts_classes(self) -> bool:
        return self.task is not None and TASKS[self.task].predicts_classes

    @property
    def needs_target(self) -> bool:
        return self.task is None or TASKS[self.task].has_target

    @property
    def kinds(self) -> dict[str, Kind]:
        given = {use.name: use.kind for use in self.columns if use.kind is not None}
        return given or ({TEXT: "prose"} if self.is_language else {})

    @property
    def recipe(self) -> object:
        """Equal for two sources if preprocessing that was fitted to one suits the other."""
        used = tuple(use for use in self.columns if use.role != "ignore")
        series = self.window, self.horizon, self.series_id or "", self.known_ahead or ()
        pictures = self.reading.image_shape, self.reading.image_transform
        return used, self.task, series, pictures, self.tokenizer


DataSource = BundledData | FileData


def files_of(source: DataSource | None) -> list[Path]:
    """The user's files and folders that it reads."""
    if not isinstance(source, FileData):
        return []
    named = source.origin, source.reading.labels, source.holdout.validation_path
    return [path for path in named if isinstance(path, Path)]


def moved(source: FileData, path: Path) -> FileData:
    """The source at a new path, with the labels and validation files that have come along.

    One that lay inside a folder is looked for inside it; any other, once it has gone, beside it.
    """
    old = source.origin

    def followed(file: Path | None) -> Path | None:
        if file is None or not isinstance(old, Path) or file.anchor != old.anchor:
            return file
        is_left = os.path.exists(file)  # noqa: PTH110 (Path.exists raises in a forbidden folder)
        if file.is_relative_to(old):
            inside = path / file.relative_to(old)
            return file if is_left and not os.path.exists(inside) else inside  # noqa: PTH110
        beside = os.path.normpath(path.parent / os.path.relpath(file, old.parent))
        return file if is_left else Path(beside)

    return replace(
        source,
        origin=path,
        reading=replace(source.reading, labels=followed(source.reading.labels)),
        holdout=replace(source.holdout, validation_path=followed(source.holdout.validation_path)),
    )
