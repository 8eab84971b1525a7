"""What every reader gives: named columns of equal length, as the file holds them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed, suggestion
from gradloom.core.base.lazy_arrays import by_blocks
from gradloom.core.base.windows import take_rows
from gradloom.core.document.images import ImageTransform
from gradloom.core.document.sources import LABELLED_KINDS, Kind, PixelRange, ReadOptions

Part = Literal["validation", "test"]

TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}

_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[-_.]+(?=[^\W_])")


@dataclass(frozen=True, eq=False)
class TypedLabels:
    """A way to read a column of numbers again as labels, in which 10% and 1E1 stay as typed."""

    values: Array
    """The numbers whose rows they have."""
    read: Callable[[], "Column"]


class Clip(NamedTuple):
    """A recording in one channel, at full scale, without the silence around it."""

    samples: Array
    """int16. Empty if the recording is silent."""
    rate: int
    seconds: float
    """Of the whole recording."""


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table. `values` has one entry a row, and depends on the kind.

    number: float32 where that loses nothing that matters, else float64; NaN where missing.
    date: float64 days since 1970, in UTC if it names a time zone; NaN where missing.
    category, text: int32 places in `labels`; -1 where missing.
    array: any numbers, (rows, ...). image: uint8 or float32, (rows, channels, height, width).
    sound: (rows, 2), a checksum of each of the `clips`.
    """

    name: str
    kind: Kind
    values: Array
    labels: Sequence[str] = ()
    """Each once, in natural order, in its commonest spelling."""
    label_numbers: Sequence[float] = ()
    """What each label means by its file's decimal mark, or NaN. Empty if the file has no mark."""
    match_case: bool = False
    """Whether labels that differ only in case are different labels."""
    typed: TypedLabels | None = None
    pixel_range: PixelRange | None = None
    """The stored values that became 0 and 255, if they were fitted to deep images."""
    image_transform: ImageTransform | None = None
    """What images were brought to their shape with. None stretches."""
    why_empty: str = ""
    """A sentence, if the file shows why every value is missing."""
    utc_offsets: Array | None = None
    """If dates name time zones: the days to add to each for the time as it was written."""
    has_doubtful_order: bool = False
    """Whether it was a guess that its dates have the day, or the month, first."""
    clips: Sequence[Clip] = ()
    """The waveforms of a column of sound, which differ in length."""

    def take(self, rows: Array) -> "Column":
        offsets = None if self.utc_offsets is None else self.utc_offsets[rows]
        values = take_rows(self.values, rows) if self.values.ndim > 1 else self.values[rows]
        clips = [self.clips[row] for row in np.arange(len(self.clips))[rows]] if self.clips else ()
        return replace(self, values=values, utc_offsets=offsets, clips=clips)

    @property
    def has_labels(self) -> bool:
        return self.kind in LABELLED_KINDS

    @property
    def is_number(self) -> bool:
        return self.kind == "number"

    @property
    def is_date(self) -> bool:
        return self.kind == "date"

    @property
    def is_image(self) -> bool:
        return self.kind == "image"

    @property
    def written_days(self) -> Array:
        """Its dates by the clock that each was written in."""
        return self.values if self.utc_offsets is None else self.values + self.utc_offsets

    @cached_property
    def date_form(self) -> Literal["day", "time", "both"]:
        """Whether its dates are whole days, times of day alone, or have both parts."""
        seconds = np.rint(self.written_days[~self.is_missing] * 86_400)
        if seconds.any() and not (seconds % 86_400).any():
            return "day"
        return "time" if ((seconds >= 0) & (seconds <= 86_400)).all() else "both"

    @property
    def as_typed(self) -> "Column | None":
        """Its numbers as labels in the file's own spellings, if those may be other than plain."""
        is_current = self.typed is not None and self.typed.values is self.values
        return self.typed.read() if self.typed and is_current else None

    @property
    def is_missing(self) -> Array:
        """Whether each row lacks its value."""
        if self.has_labels:
            return self.values < 0
        if self.values.dtype.kind != "f":
            return np.zeros(len(self.values), bool)
        if not (axes := tuple(range(1, self.values.ndim))):
            return np.asarray(np.isnan(self.values))
        return by_blocks(lambda block: np.asarray(np.isnan(block).any(axis=axes)), self.values)


class Listing(NamedTuple):
    """The rows of a file that lists pictures. It may name one twice, or one that is not there."""

    names: Sequence[str]
    rows: Array
    """For each, the table's row with that picture, or -1."""


@dataclass(frozen=True, eq=False)
class Table:
    columns: Sequence[Column]
    reading: ReadOptions = field(default_factory=ReadOptions)
    """How it was read, with what was worked out filled in."""
    notes: Sequence[str] = ()
    """Sentences on what was skipped, merged or taken as missing, each naming its place."""
    row_names: Sequence[str] = ()
    """For pictures and recordings, each one's path within the folder."""
    parts: dict[Part, Array] = field(default_factory=dict)
    """The rows that the source itself sets apart, as a `test` folder or an `x_test` array does."""
    suggested_target: str | None = None
    """The column that the source marks as the answer, such as a folder's class."""
    sheets: Sequence[str] = ()
    """All of a workbook's."""
    listing: Listing | None = None

    @property
    def rows(self) -> int:
        return len(self.columns[0].values)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def find(self, name: str) -> Column | None:
        """The column of that name; else the only one whose name has the same key."""
        alike = self._by_key.get(name_key(name), [])
        exact = [column for column in alike if column.name == name]
        return next(iter(exact or (alike if len(alike) == 1 else [])), None)

    def require(self, names: Sequence[str]) -> list[Column]:
        found = {name: column for name in names if (column := self.find(name)) is not None}
        # One column 'a' cannot stand in for both 'a' and 'A'.
        uses = Counter(found.values())
        found = {name: c for name, c in found.items() if uses[c] == 1 or c.name == name}
        if absent := [name for name in names if name not in found]:
            unused = set(self.names) - {column.name for column in found.values()}
            raise DataError(
                f"It has no column{'s' * (len(absent) > 1)} {listed(absent)}."
                f"{suggestion(absent[0], sorted(unused))} Its columns are {listed(self.names)}."
            )
        return [found[name] for name in names]

    @cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        groups: dict[str, list[Column]] = {}
        for column in self.columns:
            groups.setdefault(name_key(column.name), []).append(column)
        return groups


class AmbiguityError(DataError):
    """A file that could mean two things. Each choice is a value for one field of `ReadOptions`."""

    def __init__(self, message: str, option: str, choices: dict[str, object]) -> None:
        super().__init__(message)
        self.option = option
        self.choices = choices
        """By a label that shows what the choice means, such as '1,234 is 1234'."""


def fold(text: str) -> str:
    """A key that is equal for words that differ only in case and spacing."""
    return " ".join(text.split()).casefold()


def name_key(name: str) -> str:
    """One key for 'Bill length', 'bill_length' and 'bill.length', as programs rewrite headers."""
    return _BETWEEN_WORDS.sub(" ", fold(name))


def number_label(number: float) -> str:
    """The plain spelling of a number, for a label that nobody typed."""
    return str(int(number)) if number == int(number) and abs(number) < 1e16 else str(number)


def require_values(columns: Sequence[Column]) -> None:
    for column in columns:
        if column.why_empty:
            raise DataError(f"Column {column.name!r:.80} cannot be used. {column.why_empty}")


def as_labels(column: Column) -> Column:
    """The column as a category, in which each different number is a label."""
    if column.has_labels:
        return column
    if not column.is_number:
        raise DataError(f"Column {column.name!r:.80} holds {column.kind}s, which are no classes.")
    if (typed := column.as_typed) is not None:
        return typed
    is_known = np.isfinite(column.values)
    numbers = np.unique(column.values[is_known])
    places = np.where(is_known, np.searchsorted(numbers, column.values), -1).astype(np.int32)
    return Column(column.name, "category", places, [number_label(float(str(n))) for n in numbers])


def cell_text(column: Column, row: int) -> str:
    value = column.values[row]
    if column.clips:
        return f"{column.clips[row].seconds:.2f} s, {column.clips[row].rate / 1000:g} kHz"
    if column.values.ndim > 1:
        return " × ".join(map(str, value.shape))
    if column.has_labels:
        return column.labels[value] if value >= 0 else ""
    if np.isnan(value):
        return ""
    if not column.is_date:
        return str(value).removesuffix(".0")
    # Every cell of a column gets one form, so that other programs can parse it.
    days = value if column.utc_offsets is None else value + column.utc_offsets[row]
    if column.date_form == "time":
        return "24:00" if days >= 1 else moment_text(max(days, 0))
    text = date_text(days)
    return f"{text} 00:00:00" if column.date_form == "both" and " " not in text else text


def moment_text(days: float) -> str:
    """A date, or a time of day if it has none."""
    if not 0 <= days < 1:
        return date_text(days)
    return (date_text(days).partition(" ")[2] or "00:00:00").removesuffix(":00")


def date_text(days: float) -> str:
    try:
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(float(days) * 86_400))
    except OverflowError:
        return f"day {days:.6g}"
    return moment.isoformat(" ").removesuffix(" 00:00:00")
