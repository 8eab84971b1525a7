"""Proposes what to do with each column, and what kind of task the target makes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradloom.core.data.table import Column, Table, fold
from gradloom.core.dtypes import Array
from gradloom.core.graph.sources import ColumnUse, FileData, Role, Task

_TARGET_NAMES = ("target", "label", "class", "y", "outcome", "species", "survived", "diagnosis")
_ID_WORDS = re.compile(r"(^|[\W_])(id|uuid|guid)($|[\W_])|^(index|idx|row|no\.?|#|unnamed: 0)$")
_COUNTS_ROWS = "It counts the rows."
_MOST_WHOLE_CLASSES = 20
_MOST_NUMBERED_CLASSES = 1000
_MOST_ONE_HOT = 200
# In fewer rows, any column can look like an identifier.
_FEWEST_TELLING_ROWS = 10
_DEFAULT_WINDOW = 24
_SAMPLED_ROWS = 100_000


@dataclass(frozen=True)
class Proposal:
    source: FileData
    reasons: dict[str, str]
    """Why each column that was set aside is."""


def propose(table: Table, source: FileData) -> Proposal:
    """Columns that `source` lists keep their roles, and its task stands if it has one."""
    listed = table.require([use.name for use in source.columns])
    chosen = {c.name: use.role for c, use in zip(listed, source.columns, strict=True)}
    free = [column for column in table.columns if column.name not in chosen]
    reasons = {c.name: reason for c in free if (reason := _reason_to_set_aside(c)) is not None}
    if "target" not in chosen.values() and source.task != "reconstruction":
        candidates = [c for c in free if c.name not in reasons and not _is_told_by_gaps(c)]
        chosen |= {c.name: "target" for c in _guess_target(table, free, candidates)}
    roles: dict[str, Role] = {
        name: chosen.get(name, "ignore" if name in reasons else "feature") for name in table.names
    }
    targets = [column for column in table.columns if roles[column.name] == "target"]
    window = source.window
    if "feature" not in roles.values() and not window:
        if counters := [n for n, why in reasons.items() if why == _COUNTS_ROWS and n not in chosen]:
            roles |= dict.fromkeys(counters, "feature")
        elif [column.kind for column in targets] == ["number"]:  # it can only be a series
            window = min(_DEFAULT_WINDOW, max(table.rows // 8, 1))
    proposed = replace(
        source,
        columns=tuple(ColumnUse(c.name, roles[c.name], c.kind) for c in table.columns),
        task=source.task or _task(table, targets, window),
        window=window,
        reading=replace(source.reading, image_shape=table.reading.image_shape),
        holdout=replace(source.holdout, ordered=True) if window else source.holdout,
    )
    dates = [column.name for column in table.columns if column.kind == "date"]
    if dates and proposed.holdout.ordered:
        reasons[dates[0]] = "It puts the rows in order."
    return Proposal(proposed, {n: why for n, why in reasons.items() if roles[n] == "ignore"})


def is_named_as_identifier(name: str) -> bool:
    return bool(_ID_WORDS.search(fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def _guess_target(
    table: Table, free: Sequence[Column], candidates: Sequence[Column]
) -> list[Column]:
    if marked := [column for column in free if column.name == table.suggested_target]:
        return marked
    plain = [column for column in candidates if column.values.ndim == 1]
    named = [c for name in _TARGET_NAMES for c in plain if fold(c.name) == name]
    return named[:1] or plain[-1:]


def _task(table: Table, targets: Sequence[Column], window: int) -> Task:
    if not targets:
        return "reconstruction"
    if len(targets) == 1 and targets[0].kind in ("category", "text"):
        return "classification"
    if len(targets) > 1 or targets[0].kind != "number":
        return "regression"
    numbers = targets[0].values[np.isfinite(targets[0].values)]
    distinct = np.unique(numbers)
    if len(distinct) == 2 and len(numbers) > 2:
        return "classification"
    if window or not len(distinct) or (distinct % 1).any() or len(numbers) < 3 * len(distinct):
        return "regression"
    are_numbered = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    says_class = fold(targets[0].name) in ("label", "labels", "class")
    expects_classes = says_class or any(column.kind == "image" for column in table.columns)
    most = _MOST_NUMBERED_CLASSES if are_numbered and expects_classes else _MOST_WHOLE_CLASSES
    return "classification" if len(distinct) <= most else "regression"


def _reason_to_set_aside(column: Column) -> str | None:
    if column.values.ndim > 1:
        return None
    known = column.values[~column.is_missing]
    if not len(known):
        return "It is empty."
    is_told_by_gaps = _is_told_by_gaps(column)
    if len(column.values) > 1 and known.min() == known.max() and not is_told_by_gaps:
        return "It never varies."
    if column.kind == "date":
        return "It holds dates."
    if _is_identifier(column, known[:_SAMPLED_ROWS]):
        return "It looks like an identifier."
    if column.kind == "text":
        return "It is free text."
    if 2 * len(known) < len(column.values) and not is_told_by_gaps:
        return f"It is {1 - len(known) / len(column.values):.0%} empty."
    if column.kind == "number":
        return _COUNTS_ROWS if _counts_rows(known[:_SAMPLED_ROWS]) else None
    most = min(_MOST_ONE_HOT, max(len(known) // 2, _FEWEST_TELLING_ROWS))
    return f"It has {len(column.labels):,} labels." if len(column.labels) > most else None


def _is_told_by_gaps(column: Column) -> bool:
    """A category that would be constant or mostly empty, were missing not a level of its own."""
    if column.kind != "category":
        return False
    gaps = int(column.is_missing.sum())
    known = len(column.values) - gaps
    return min(gaps, known) >= _FEWEST_TELLING_ROWS and (gaps > known or len(column.labels) == 1)


def _is_identifier(column: Column, known: Array) -> bool:
    if not is_named_as_identifier(column.name) or np.mod(known, 1).any():
        return False
    distinct = len(np.unique(known))
    return distinct == len(known) or distinct > _MOST_WHOLE_CLASSES


def _counts_rows(known: Array) -> bool:
    """Also when the count starts over for each group, or skips rows that were deleted."""
    if len(known) < _FEWEST_TELLING_ROWS or np.mod(known, 1).any():
        return False
    has_long_runs = len(np.unique(known)) > min(len(known) // 2, 60)  # unlike hours or months
    is_telling = known.min() <= 1 or len(known) >= 200  # unlike a sorted column of ages
    return has_long_runs and is_telling and float(np.mean(np.diff(known) == 1)) > 0.9
