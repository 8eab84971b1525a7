"""Numbers that stand for a missing value, such as -999: finds likely ones, and applies chosen ones.

A mark is only ever pointed out. It could be a real value, and to drop the extremes of a target
unasked would flatter the model.
"""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.data.table import Column, Table, TypedLabels, name_key, number_label

_NINES = re.compile(r"9{2,}(\.9+)?|9{2,}[78]")
_FEWEST_CELLS = 3
_SAMPLED_ROWS = 5000
# How many of the lowest and of the highest values are tried together, as -999 and 9999 may be.
_ENDS = (2, 1), (1, 2), (1, 1), (2, 0), (0, 2), (1, 0), (0, 1)
# The gap to the other values, in widths of their range.
_GAP_OF_NEGATIVES, _GAP_OF_NINES, _GAP_OF_ANY, _GAP_AMONG_FEW = 1, 1.5, 10, 10
_MANY_VALUES, _FEW_VALUES = 10, 3
# Beside values from 0 up, a negative one stands out by this many of their steps, or counts.
_STANDS_OUT = 3


@dataclass(frozen=True)
class LikelyMark:
    value: str
    columns: tuple[str, ...]
    cells: int
    spellings: tuple[str, ...]
    """What to add to `ReadOptions.missing`. They name the columns if others could hold it."""

    @property
    def note(self) -> str:
        options = " ".join(f"--missing {shlex.quote(text)}" for text in self.spellings)
        return (
            f"{self.value} recurs far from all other values in {listed(self.columns, 5)} "
            f"({counted(self.cells, 'cell')}), so it probably marks missing values. It counts as "
            f"a number unless you read it as missing, in the import options or with {options}."
        )


def likely_marks(table: Table, names: Sequence[str] | None = None) -> list[LikelyMark]:
    """Those in the named columns, or in all."""
    columns = table.columns if names is None else filter(None, map(table.find, names))
    numbers = [column for column in columns if column.is_number]
    own = {column: _marks_in(column.values) for column in numbers}
    marks = []
    for value in sorted({value for values in own.values() for value in values}):
        # Once it is known from one column, less evidence will do in another.
        marked = [c for c in numbers if value in own[c] or _lies_apart(value, c.values)]
        text, others = number_label(value), (c for c in table.columns if c not in marked)
        is_ambiguous = any(_could_hold(column, value) for column in others)
        spellings = tuple(f"{c.name}={text}" for c in marked) if is_ambiguous else (text,)
        cells = sum(int(np.count_nonzero(c.values == value)) for c in marked)
        marks.append(LikelyMark(text, tuple(c.name for c in marked), cells, spellings))
    return marks


def _marks_in(values: Array) -> list[float]:
    ends = np.fmin.reduce(values), np.fmax.reduce(values)
    if not any(end and np.count_nonzero(values == end) >= _FEWEST_CELLS for end in ends):
        return []
    # A sample with both ends clears most columns, without sorting them whole.
    if (step := len(values) // _SAMPLED_ROWS) > 1:
        sample = np.concatenate([values[::step], np.repeat(ends, len(values[::step]))])
        if not _outlying(sample):
            return []
    return _outlying(values)


def _outlying(values: Array) -> list[float]:
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    for lows, highs in _ENDS:
        if len(distinct) < lows + highs + _FEW_VALUES:
            continue
        rest = slice(lows, len(distinct) - highs)
        places = [*range(lows), *range(-highs, 0)]
        if all(counts[place] >= _FEWEST_CELLS for place in places):
            found = [float(str(distinct[place])) for place in places]  # float32's -9.9 is -9.9
            ratios = counts[places] / counts[rest][:_FEW_VALUES].max()
            others = distinct[rest].astype(np.float64)
            if all(_is_far(*pair, others) for pair in zip(found, ratios, strict=True)):
                return found
    return []


def _is_far(value: float, count_ratio: float, others: Array) -> bool:
    """`others` are the column's other values, in order. The ratio is to the lowest ones' counts."""
    low, high = float(others[0]), float(others[-1])
    gap, width = max(low - value, value - high), high - low
    is_nines = bool(_NINES.fullmatch(number_label(abs(value))))
    if value == 0 or not (is_nines or value % 1 == 0):
        return False
    if len(others) < _MANY_VALUES:  # only a scale, such as 1 to 5, tells what does not belong
        is_scale = not (others % 1).any() and width < 2 * len(others)
        return is_scale and (is_nines or value < 0) and gap > _GAP_AMONG_FEW * width
    if value < 0 <= low:
        step = float(np.median(np.diff(others[:_MANY_VALUES])))
        if gap >= _STANDS_OUT * step or count_ratio >= _STANDS_OUT:
            return True
    least = _GAP_OF_NEGATIVES if value < min(low, 0) else _GAP_OF_NINES if is_nines else _GAP_OF_ANY
    return gap > least * width


def _lies_apart(value: float, values: Array) -> bool:
    """Whether the column has the value, however rarely, and far from its others."""
    if not (is_mark := values == value).any():
        return False
    others = np.unique(values[~is_mark & np.isfinite(values)]).astype(np.float64)
    return len(others) >= _FEW_VALUES and _is_far(value, 0, others)


def _could_hold(column: Column, value: float) -> bool:
    if column.has_labels:
        return number_label(value) in column.labels
    if not column.is_number:
        return False
    low, high = float(np.fmin.reduce(column.values)), float(np.fmax.reduce(column.values))
    # A further file may reach a little farther, but not below 0 if this one never does.
    reach = high - low
    return (0 if low >= 0 else low - reach) <= value <= high + reach


def marks_of(name: str, missing: Sequence[str]) -> list[float]:
    """The numbers that these spellings make missing in a column."""
    shared = [number for text in missing if (number := _number(text)) is not None]
    return list(dict.fromkeys([*shared, *_own_marks(name, missing)]))


def without_marks(table: Table, missing: Sequence[str]) -> Table:
    """The table with the marks of single columns, spelt COLUMN=NUMBER, missing.

    The readers see to the spellings that hold for every column.
    """
    if not _named_marks(missing):
        return table
    return replace(table, columns=[_without(c, _own_marks(c.name, missing)) for c in table.columns])


def require_marked_columns(table: Table, missing: Sequence[str]) -> None:
    for column in table.require([name for name, _ in _named_marks(missing)]):
        if not (column.is_number or column.has_labels):
            raise DataError(f"Column {column.name!r:.80} holds no numbers to read as missing.")


def _number(text: str) -> float | None:
    with suppress(ValueError):
        if np.isfinite(number := float(text.replace("\N{MINUS SIGN}", "-").replace(",", "."))):
            return number
    return None


def _named_marks(missing: Sequence[str]) -> list[tuple[str, float]]:
    pairs = (text.rpartition("=")[::2] for text in missing)
    return [
        (name, number) for name, text in pairs if name and (number := _number(text)) is not None
    ]


def _own_marks(name: str, missing: Sequence[str]) -> list[float]:
    return [mark for owner, mark in _named_marks(missing) if name_key(owner) == name_key(name)]


def _without(column: Column, marks: list[float]) -> Column:
    if marks and column.has_labels:
        is_kept = np.array([_number(label) not in marks for label in column.labels], bool)
        places = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), -1).astype(np.int32)
        return replace(
            column,
            values=places[column.values],
            labels=list(compress(column.labels, is_kept)),
            label_numbers=list(compress(column.label_numbers, is_kept)),
        )
    if not (marks and column.is_number):
        return column
    with np.errstate(over="ignore"):
        is_mark = np.isin(column.values, np.array(marks, column.values.dtype))
    values, typed = np.where(is_mark, np.nan, column.values), column.typed
    labels = typed and TypedLabels(values, lambda: _without(typed.read(), marks))
    return replace(column, values=values, typed=labels)
