"""What the analysis needs to know about arrays of data, with no more than a sample of the rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from gradloom.core.analysis.ranges.interval import Interval, array_range
from gradloom.core.base.array_cache import Entry, derived, digest_of
from gradloom.core.base.dtypes import Array, dtype_for
from gradloom.core.base.lazy_arrays import as_lazy, blocks_of, read_rows, recipe_of, row_blocks
from gradloom.core.base.windows import as_windows, held_values
from gradloom.core.ir.types import TensorType

Key = TypeVar("Key")

# The window sends the statistics to a worker at every edit.
_SAMPLE_BYTES, _WIDEST_SAMPLED_ROW = 1 << 18, 1 << 14
_FEWEST_SAMPLED_ROWS, _MOST_SAMPLED_ROWS = 32, 2048
_ROWS_A_RARE_CLASS = 16
_MEASURED_ELEMENTS, _MOST_MEASURED_COLUMNS = 1 << 20, 10_000
_MOST_COUNTED_ELEMENTS, _MOST_CLASSES = 1 << 21, 1 << 16
# NumPy reduces short rows slowly, so they are laid side by side up to this width.
_FOLDED_WIDTH = 4096
_BLOCK_ELEMENTS = 1 << 15
_MOST_ELEMENTS_AT_ONCE = 1 << 23
"""Less than any lazy array has, so that its statistics are those of a plain one."""


class ColumnName(NamedTuple):
    """What a place of an array's last axis is in the user's file."""

    name: str
    label: str | None = None
    """The category that a one-hot place stands for."""
    place: int | None = None
    """Its number within a column that holds several numbers a row."""
    mean: float = 0.0
    deviation: float = 1.0
    """The file holds `value * deviation + mean`."""
    part: str | None = None
    """What it tells of a date, such as Monday."""

    @property
    def title(self) -> str:
        if self.part is not None:
            return f"{self.name!r:.80} ({self.part})"
        return f"{self.name!r:.80}" + ("" if self.place is None else f"[{self.place}]")


class Repeats(NamedTuple):
    """The validation or test rows, set apart by the user, that repeat training rows."""

    part: str
    repeated: int
    rows: int
    relabelled: int
    """How many of the repeats have a target that none of their originals has."""
    example: tuple[str, str]
    """The names of one repeat and of its original."""


class Moments(NamedTuple):
    """The figures of each place of a last axis. A column with a NaN has NaN for its bounds."""

    lows: Array
    highs: Array
    means: Array
    deviations: Array
    """The bounds are exact, and these two are of a sample."""


@dataclass(frozen=True)
class DataStats:
    """An array's type, range and column statistics. An array of one axis is one column."""

    type: TensorType
    range: Interval
    has_zero: bool
    sample: Array | None = field(default=None, compare=False, repr=False)
    """A copy of some rows, the same ones in all arrays of a data set. It is the whole array if
    that is small, and None if a row is as large as a photo."""
    drawn: int = 0
    """How many of the sample's first rows are a fair draw. The rest hold the columns' extremes
    and the rare classes."""
    moments: Moments | None = field(default=None, compare=False, repr=False)
    """None for an Input's stored value, and for rows too wide to be a table's."""
    class_counts: tuple[int, ...] = field(default=(), repr=False)
    """How often 0, 1, 2 and so on occur in all rows, if it holds only small whole numbers."""
    columns: tuple[ColumnName, ...] = field(default=(), repr=False)
    """One for each place of the last axis. Pictures have none, nor has data without a file."""
    classes: tuple[str, ...] = field(default=(), repr=False)
    """A target's labels by index, as its file spells them."""
    repeats: tuple[Repeats, ...] = field(default=(), repr=False)
    """Those of the data set that it belongs to."""
    padding: int | None = None
    """If its rows are texts, the token that fills them up."""
    vocabulary_size: int = 0
    """If so, the tokens that an Embedding must have, also for new texts."""

    def taken(self, places: Sequence[int], row_shape: tuple[int, ...]) -> "DataStats":
        """Those of some places of the last axis, with each row in a new shape."""
        sample, moments, bounds = self.sample, self.moments, self.range
        if sample is not None:
            sample = np.take(sample, places, axis=-1).reshape(len(sample), *row_shape)
        if moments is not None:
            moments = Moments(*(np.take(figures, places) for figures in moments))
            if not bounds.nan:
                bounds = array_range(np.concatenate([moments.lows, moments.highs]))
        is_flat = row_shape[-1] == len(places)
        return replace(
            self,
            type=TensorType((self.type.shape[0], *row_shape), self.type.dtype),
            range=bounds,
            has_zero=self.has_zero and bounds.may_be_zero,
            sample=sample,
            moments=moments if is_flat else None,
            class_counts=(),
            columns=tuple(self.columns[p] for p in places) if self.columns and is_flat else (),
        )


def stats_of(array: Array, columns: bool = True) -> DataStats:
    return input_stats({0: array}, columns)[0]


def input_stats(arrays: Mapping[Key, Array], columns: bool = True) -> dict[Key, DataStats]:
    """The statistics of a data set's arrays. Those of one length are sampled at the same rows.

    Without `columns` they have no `moments`, and no check judges their columns.
    """
    stats: dict[Key, DataStats] = {}
    by_length: dict[int, dict[Key, Array]] = {}
    for key, array in arrays.items():
        if array.ndim and array.size:
            by_length.setdefault(len(array), {})[key] = array
        else:
            stats[key] = _plain_stats(array, array_range(array))
    with np.errstate(all="ignore"):
        for rows, group in by_length.items():
            stats |= _group_stats(group, rows, columns)
    return {key: stats[key] for key in arrays}


def moments_of(sample: Array, drawn: int) -> Moments:
    """Those of a sample, of which the first `drawn` rows are a fair draw."""
    with np.errstate(all="ignore"):
        table = _table(sample).astype(np.float64)
        return Moments(table.min(axis=0), table.max(axis=0), *_spread(sample[:drawn]))


def _plain_stats(array: Array, bounds: Interval, has_zero: bool | None = None) -> DataStats:
    if has_zero is None:
        has_zero = bounds.may_be_zero and (0 in (bounds.low, bounds.high) or not array.all())
    return DataStats(TensorType(array.shape, dtype_for(array)), bounds, has_zero)


def _group_stats(arrays: Mapping[Key, Array], rows: int, columns: bool) -> dict[Key, DataStats]:
    widths = {key: array.size * array.dtype.itemsize // rows for key, array in arrays.items()}
    widest = max((width for width in widths.values() if width <= _WIDEST_SAMPLED_ROW), default=1)
    room = min(max(_SAMPLE_BYTES // widest, _FEWEST_SAMPLED_ROWS), _MOST_SAMPLED_ROWS)
    stats: dict[Key, DataStats] = {}
    extremes: list[int] = []
    rare: list[int] = []
    for key in sorted(arrays, key=widths.__getitem__):  # a target's rows matter most
        array, values = arrays[key], held_values(arrays[key])
        is_large = values.size > _MOST_ELEMENTS_AT_ONCE or as_lazy(values) is not None
        spare = room // 2 if rows > room else 0
        found = _kept_extremes(values, spare) if is_large else (*_extremes(values, spare), None)
        lows, highs, holders, has_zero = found
        windows = as_windows(array)
        bounds = array_range(np.concatenate([lows, highs]))
        if bounds.nan:
            bounds = _range_in_blocks(values) if is_large else array_range(values)
        known = _plain_stats(values, bounds, has_zero)
        counts = _class_counts(values, known.range)
        whole = TensorType(array.shape, known.type.dtype)
        stats[key] = replace(known, type=whole, class_counts=tuple(counts.tolist()))
        if columns and len(lows) <= _MOST_MEASURED_COLUMNS:
            count = min(max(_MEASURED_ELEMENTS * rows // array.size, 1), _MOST_SAMPLED_ROWS)
            moments = Moments(lows, highs, *_spread(array[_draw(rows, count)]))
            stats[key] = replace(stats[key], moments=moments)
        extremes += holders if windows is None else windows.holding(holders)
        if rows > room and array.size == rows and len(counts) and windows is None:
            rare += _rare_rows(array[:].reshape(rows), counts, room)
    first = [*extremes[:2], *rare[: room // 4], *extremes[2:], *rare[room // 4 :]]
    special = np.array(list(dict.fromkeys(first))[: room // 2], np.int64)
    drawn = _draw(rows, room - len(special))
    picked = np.concatenate([drawn, np.setdiff1d(special, drawn, assume_unique=True)])
    return {
        key: replace(known, sample=arrays[key][picked], drawn=len(drawn))
        if widths[key] <= _WIDEST_SAMPLED_ROW
        else known
        for key, known in stats.items()
    }


def _table(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)


def _draw(rows: int, count: int) -> Array:
    """Rows at random, since evenly spaced ones can fall in step with classes that take turns."""
    if count >= rows:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def _spread(rows: Array) -> tuple[Array, Array]:
    """Each column's mean and deviation. Measured from its first value, a constant's is just 0."""
    table = _table(rows)
    first = table[0].astype(np.float64)
    first[~np.isfinite(first)] = 0
    mean, square = np.zeros((2, len(first)))
    step = max(_BLOCK_ELEMENTS // len(first), 1)  # so that the temporaries stay in the cache
    for start in range(0, len(table), step):
        gaps = table[start : start + step].astype(np.float64)
        gaps -= first
        mean += np.einsum("ij->j", gaps) / len(table)
        square += np.einsum("ij,ij->j", gaps, gaps) / len(table)
    return first + mean, np.sqrt(np.maximum(square - mean * mean, 0))


def _extremes(array: Array, room: int) -> tuple[Array, Array, list[int]]:
    """Each column's least and greatest value, and rows that hold them, the farthest first."""
    table = _table(array.astype(np.float32) if array.dtype.name.endswith("float16") else array)
    length, width = table.shape
    fold = min(max(_FOLDED_WIDTH // width, 1), length) if table.flags.c_contiguous else 1
    whole, rest = table[: length - length % fold], table[length - length % fold :]
    bounds, holders = [], []
    for better, best in ((np.minimum, np.argmin), (np.maximum, np.argmax)):
        partial = better.reduce(whole.reshape(-1, fold * width)).reshape(fold, width)
        partial[: len(rest)] = better(partial[: len(rest)], rest)
        bounds.append(better.reduce(partial).astype(np.float64))
        wanted = [best(bounds[-1]), *(range(width) if 2 * width <= room else ())] if room else []
        starts = best(partial[:, wanted], axis=0)
        holders.append(
            [s + fold * best(table[s::fold, c]) for s, c in zip(starts, wanted, strict=True)]
        )
    places = np.array(holders, np.int64).T.ravel()
    return bounds[0], bounds[1], (places // (length // len(array))).tolist()


def _kept_extremes(array: Array, room: int) -> tuple[Array, Array, list[int], bool]:
    """Those of a large array, which the data cache keeps if the array comes from there."""

    def make() -> Entry:
        lows, highs, *facts = _extremes_in_blocks(array, room)
        return Entry({"lows": lows, "highs": highs}, facts)

    source, rows, scaling = recipe_of(array)
    figures = [digest_of(each) for each in (rows, *(scaling or ()))]
    entry = derived(("extremes and zeros", room, array.dtype, figures), [source], make)
    holders, has_zero = entry.facts
    return entry.arrays["lows"].copy(), entry.arrays["highs"].copy(), holders, has_zero


def _extremes_in_blocks(array: Array, room: int) -> tuple[Array, Array, list[int], bool]:
    """As `_extremes`, with the first row that holds each, and whether any value is 0."""
    parts = list(row_blocks(len(array), array.size // len(array)))
    bounds: Array = np.empty(0)
    homes: Array = np.empty(0, np.intp)
    has_zero = False
    for number, part in enumerate(parts):
        lows, highs, _ = _extremes(block := read_rows(array, part), 0)
        has_zero = has_zero or not block.all()
        found = np.stack([lows, -highs])  # so that less is farther in both
        if not number:
            bounds, homes = found, np.zeros(found.shape, np.intp)
        homes[~(found >= bounds) & ~np.isnan(bounds)] = number
        bounds = np.minimum(bounds, found)
    width, holders = bounds.shape[1], []
    columns = [(column, column) for column in range(width if 2 * width <= room else 0)]
    for pair in [tuple(bounds.argmin(axis=1)), *columns] if room else []:
        for side, (column, best) in enumerate(zip(pair, (np.argmin, np.argmax), strict=True)):
            block = array[part := parts[homes[side, column]]]
            cells = _table(block)[:, column]
            holders.append(part.start + int(best(cells)) // (len(cells) // len(block)))
    return bounds[0], -bounds[1], holders, has_zero


def _range_in_blocks(array: Array) -> Interval:
    """That of an array with NaN."""
    known = (block[~np.isnan(block)] for block in blocks_of(array))
    ends = [end for numbers in known if numbers.size for end in (numbers.min(), numbers.max())]
    return array_range(np.array([*ends, np.nan]))


def _class_counts(array: Array, bounds: Interval) -> Array:
    is_small = bounds.low >= 0 and bounds.high < _MOST_CLASSES and not bounds.nan
    is_few = array.size <= max(_MOST_COUNTED_ELEMENTS, len(array))
    if is_small and is_few and bounds.low.is_integer() and bounds.high.is_integer():
        whole = (values := array[:]).astype(np.intp, copy=False)
        if array.dtype.kind in "biu" or np.array_equal(whole, values):
            return np.bincount(whole.ravel())
    return np.zeros(0, np.int64)


def _rare_rows(labels: Array, counts: Array, room: int) -> list[int]:
    """Rows of the classes that a draw would hardly meet: one of each, then a second, and so on."""
    is_rare = (counts > 0) & (counts * room < 2 * _ROWS_A_RARE_CLASS * len(labels))
    if not is_rare.any():
        return []
    labels = labels.astype(np.uint16)  # these sort in linear time
    rows = np.flatnonzero(is_rare[labels])
    rows = rows[np.argsort(labels[rows], kind="stable")]
    sizes = counts[is_rare]
    order = np.argsort(sizes, kind="stable")
    turns = np.arange(min(math.ceil(room / len(sizes)), _ROWS_A_RARE_CLASS))[:, None]
    places = ((np.cumsum(sizes) - sizes)[order] + turns)[turns < sizes[order]]
    return list(rows[places[:room]].tolist())
