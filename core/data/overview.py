"""A small picture of a table, for `gradloom data` and the import dialog."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.table import Column, Part, Table
from gradloom.core.document.sources import Kind, ReadOptions

_HEAD_ROWS = 20
_IMAGES = 24
_BINS = 16
_LABELS_NAMED = 4
_SAMPLED_ELEMENTS = 1_000_000


@dataclass(frozen=True)
class ColumnOverview:
    name: str
    kind: Kind
    missing: int
    mean: float | None
    """Of numbers, arrays and pictures."""
    distinct: int | None
    """None for arrays and pictures."""
    histogram: tuple[int, ...]
    span: str
    """The range, the commonest labels, or the size."""


@dataclass(frozen=True, eq=False)
class Overview:
    rows: int
    columns: list[ColumnOverview]
    reading: ReadOptions
    notes: list[str]
    sheets: list[str]
    parts: dict[Part, int]
    head: list[list[str]]
    """The first rows. A missing cell is empty."""
    images: list[tuple[Array, str]]
    """uint8 (channels, height, width), each with its label or name."""


def overview(table: Table) -> Overview:
    shown = range(min(table.rows, _HEAD_ROWS))
    return Overview(
        table.rows,
        [_describe(column) for column in table.columns],
        table.reading,
        list(table.notes),
        list(table.sheets),
        {part: len(rows) for part, rows in table.parts.items()},
        [[cell_text(column, row) for column in table.columns] for row in shown],
        _images(table),
    )


def cell_text(column: Column, row: int) -> str:
    value = column.values[row]
    if column.values.ndim > 1:
        return " × ".join(map(str, value.shape))
    if column.kind in ("category", "text"):
        return column.labels[value] if value >= 0 else ""
    if np.isnan(value):
        return ""
    return _date_text(value) if column.kind == "date" else str(value).removesuffix(".0")


def _describe(column: Column) -> ColumnOverview:
    name, kind, missing = column.name, column.kind, int(column.is_missing.sum())
    if kind in ("category", "text"):
        counts = np.bincount(column.values + 1, minlength=len(column.labels) + 1)[1:]
        commonest = np.argsort(-counts, kind="stable")[:_BINS]
        span = ", ".join(column.labels[place][:40] for place in commonest[:_LABELS_NAMED])
        span += ", …" * (len(counts) > _LABELS_NAMED)
        histogram = tuple(counts[commonest].tolist())
        return ColumnOverview(name, kind, missing, None, len(counts), histogram, span)
    is_plain = column.values.ndim == 1
    values = column.values
    if not is_plain:
        values = values[:: min(-(-values.size // _SAMPLED_ELEMENTS), len(values))]
    known = values[np.isfinite(values)]
    if not len(known):
        return ColumnOverview(name, kind, missing, None, 0, (), "")
    low, high = float(known.min()), float(known.max())
    with np.errstate(all="ignore"):
        mean = float(known.mean(dtype=np.float64))
        places = np.nan_to_num((known.astype(np.float64) - low) / (high - low)) * _BINS
    histogram = tuple(np.bincount(np.minimum(places.astype(int), _BINS - 1), None, _BINS).tolist())
    span = " to ".join(_date_text(x) if kind == "date" else f"{x:.6g}" for x in (low, high))
    return ColumnOverview(
        name,
        kind,
        missing,
        mean if kind != "date" and np.isfinite(mean) else None,
        len(np.unique(known)) if is_plain else None,
        histogram,
        span if is_plain else f"{cell_text(column, 0)} values, {span}",
    )


def _date_text(days: float) -> str:
    try:
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(float(days) * 86_400))
    except OverflowError:
        return f"day {days:.6g}"
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def _images(table: Table) -> list[tuple[Array, str]]:
    images = next((column.values for column in table.columns if column.kind == "image"), None)
    if images is None:
        return []
    rows = np.unique(np.linspace(0, table.rows - 1, _IMAGES).astype(int))
    samples = images[rows]
    if samples.dtype != np.uint8:
        samples = np.nan_to_num(samples.astype(np.float64), posinf=0, neginf=0)
        samples = (255 * (samples - samples.min()) / (np.ptp(samples) or 1)).astype(np.uint8)
    label = table.find(table.suggested_target or "")
    if label is not None:
        return [(sample, cell_text(label, row)) for sample, row in zip(samples, rows, strict=True)]
    names = [table.row_names[row] if table.row_names else "" for row in rows]
    return list(zip(samples, names, strict=True))
