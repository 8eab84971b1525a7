"""Proposes what to do with each column, and what kind of task the target makes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradloom.core.data.encoders import ENCODERS, OneHotEncoder
from gradloom.core.data.identifiers import (
    FEWEST_TELLING_ROWS,
    counts_rows,
    is_identifier,
    is_quantity,
    is_serial,
)
from gradloom.core.data.language import language_source
from gradloom.core.data.prose import is_prose
from gradloom.core.data.readers.media.medium import medium_among
from gradloom.core.data.series.roles import (
    default_window,
    follows_calendar,
    time_of,
    with_clock,
    with_known_ahead,
    with_series_id,
)
from gradloom.core.data.splits.holdouts import propose_holdout
from gradloom.core.data.table import Column, Table, fold
from gradloom.core.data.text_roles import holds_names, words_tell
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import ColumnUse, FileData, Role
from gradloom.core.tasks import CLASSIFICATION, RECONSTRUCTION, REGRESSION, TASKS, Task

_TARGET_NAMES = ("target", "label", "class", "y", "outcome", "species", "survived", "diagnosis")
_WHOLE_PERCENT = re.compile(r"[-+]?[0-9]+ ?%")
_IDENTIFIER = "It looks like an identifier."
_COUNTS_ROWS = "It counts the rows."
_SERIAL = "It looks like a serial number."
_GROUPS = "It groups the rows."
_DATES = "It holds dates."
_DOUBTFUL_DATES = "Its dates could have the day or the month first. Choose the order to use them."
_TEXT = "It is free text."
_NAMES = "It looks like names."
_IDLE_WORDS = "Its words seem to tell nothing more about the target."
_ROWS_A_CLASS = 3
_MOST_WHOLE_CLASSES = 20
_MOST_NUMBERED_CLASSES = 1000
_MOST_ONE_HOT = 200
_SAMPLED_ROWS = 100_000


@dataclass(frozen=True)
class Proposal:
    source: FileData
    reasons: dict[str, str]
    """Why each column that was set aside is."""


def propose(table: Table, source: FileData) -> Proposal:
    """The source with a role for every column, and a task. What it already chose stands."""
    if is_prose(table):
        return Proposal(language_source(table, source), {})
    source = with_series_id(table, source)
    listed = table.require([use.name for use in source.columns])
    chosen = {c.name: use.role for c, use in zip(listed, source.columns, strict=True)}
    free = [column for column in table.columns if column.name not in chosen]
    # The user may have ignored an identifier before it could be proposed.
    unused = [column for column in table.columns if chosen.get(column.name, "ignore") == "ignore"]
    found = {c.name: _reason_to_set_aside(c, source.window > 0) for c in unused}
    reasons = {name: why for name, why in found.items() if why and name not in chosen}
    if (group := table.find(source.holdout.group or "")) and group in free:
        reasons[group.name] = _GROUPS
    if "target" not in chosen.values() and source.needs_target:
        # A running total rises as a serial number does, and an unreadable target is an error.
        candidates = [
            c
            for c in free
            if (reasons.get(c.name) in (None, _SERIAL) and not _has_informative_gaps(c))
            or (c.why_empty and fold(c.name) in _TARGET_NAMES)
        ]
        # Classes may be spelled out as sentences, which then repeat.
        spelled = [c for c in free if reasons.get(c.name) == _TEXT and _repeats(c)]
        candidates += [c for c in spelled if fold(c.name) in _TARGET_NAMES]
        if not candidates and len(table.columns) > 1:
            candidates = sorted(spelled, key=lambda c: len(c.labels))[:1]
        chosen |= {c.name: "target" for c in _guess_target(table, free, candidates)}
    medium = medium_among(c.kind for c in table.columns if chosen.get(c.name) != "ignore")
    if table.row_names and medium:
        beside = [c.name for c in free if c.kind != medium.kind and c.name not in chosen]
        reasons = dict.fromkeys(beside, f"The model takes the {medium.noun}s alone.") | reasons
    roles: dict[str, Role] = {
        name: chosen.get(name, "ignore" if name in reasons else "feature") for name in table.names
    }
    targets = [column for column in table.columns if roles[column.name] == "target"]
    window = source.window
    if targets and not window and not source.is_series:
        texts = [c for c in free if reasons.get(c.name) == _TEXT and c.name not in chosen]
        others = [column for column in table.columns if roles[column.name] == "feature"]
        task = TASKS[source.task] if source.task else _task(table, targets, window)
        if not task.predicts_classes:  # with dates, it may be a series that has remarks
            others += [c for c in free if reasons.get(c.name) == _DATES and c.name not in chosen]
        against = _reasons_against_texts(texts, others, targets, task)
        if source.tokenizer is not None and texts and all(c.kind != "text" for c in others):
            # A pretrained model finds meaning where counting words finds none.
            against[max(texts, key=lambda c: sum(map(len, c.labels))).name] = None
        for name, why in against.items():
            reasons[name], roles[name] = why or _TEXT, "ignore" if why else "feature"
    if "feature" not in roles.values() and not window:
        rising = [name for name, why in reasons.items() if why in (_COUNTS_ROWS, _SERIAL)]
        if counters := [name for name in rising if name not in chosen]:
            roles |= dict.fromkeys(counters, "feature")
        elif [column.is_number for column in targets] == [True]:  # it can only be a series
            window, source = default_window(table.rows), with_clock(table, source)
    # Pictures and arrays keep their shape only on their own, and a series has its own calendar.
    is_plain = all(c.values.ndim == 1 for c in table.columns if roles[c.name] != "ignore")
    if targets and is_plain and not window:
        for column in (c for c in free if reasons.get(c.name) == _DATES and c.name not in chosen):
            if why := _reason_against_dates(column):
                reasons[column.name] = why
            else:
                roles[column.name] = "feature"
    time_column = time_of(table, source)
    is_open = window and time_column and time_column.name not in chosen
    if is_open and time_column and follows_calendar(table, time_column, targets, source.series_id):
        roles[time_column.name] = "feature"
        if source.clock and source.clock not in chosen and reasons.get(source.clock) == _DATES:
            roles[source.clock] = "feature"
    identifiers = {c.name for c in unused if _identifies(c, found[c.name])}
    proposed = replace(
        source,
        columns=tuple(
            ColumnUse(c.name, role, c.kind, role == "ignore" and c.name in identifiers)
            for c, role in zip(table.columns, roles.values(), strict=True)
        ),
        task=source.task or _task(table, targets, window).name,
        window=window,
        reading=replace(
            source.reading,
            labels=table.reading.labels if table.row_names else source.reading.labels,
            image_shape=table.reading.image_shape,
            image_transform=table.reading.image_transform,
        ),
        holdout=replace(source.holdout, ordered=True) if window else source.holdout,
    )
    proposed = propose_holdout(table, with_known_ahead(table, proposed))
    if proposed.series_id:
        reasons[proposed.series_id] = "It tells the series apart."
    if proposed.clock:
        reasons[proposed.clock] = "It puts the rows of a day in order."
    if time_column and proposed.holdout.ordered:
        time = proposed.holdout.drifts_with or time_column.name
        if reasons.get(time) != _DOUBTFUL_DATES:
            reasons[time] = "It puts the rows in order."
    return Proposal(proposed, {n: why for n, why in reasons.items() if roles[n] == "ignore"})


def without_new_columns(table: Table, source: FileData, kept: Preprocessing) -> FileData:
    """The source, ignoring the unlisted dates and texts that a trained model did without."""
    known = {table.find(named.name) for named in source.columns} | {
        table.find(e.name) for e in kept.features
    }
    known |= {table.find(e.name) for e in kept.targets}
    unknown = (c for c in table.columns if c.kind in ("date", "text") and c not in known)
    new = (ColumnUse(c.name, "ignore") for c in unknown)
    return replace(source, columns=(*source.columns, *new))


def _identifies(column: Column, reason: str | None) -> bool:
    if reason == _COUNTS_ROWS:
        return len(np.unique(column.values)) == len(column.values)
    return reason in (_IDENTIFIER, _SERIAL)


def _guess_target(
    table: Table, free: Sequence[Column], candidates: Sequence[Column]
) -> list[Column]:
    if marked := [column for column in free if column.name == table.suggested_target]:
        return marked
    plain = [column for column in candidates if column.values.ndim == 1]
    named = [c for name in _TARGET_NAMES for c in plain if fold(c.name) == name]
    # Beside pictures, the answer comes first, and sizes and other facts follow.
    first = ([c for c in plain if c.kind == "category"] or plain) if table.row_names else []
    return named[:1] or first[:1] or plain[-1:]


def _task(table: Table, targets: Sequence[Column], window: int) -> Task:
    if not targets:
        return RECONSTRUCTION
    if len(targets) == 1 and targets[0].has_labels:
        return CLASSIFICATION
    if len(targets) > 1 or not targets[0].is_number:
        return REGRESSION
    numbers = targets[0].values[np.isfinite(targets[0].values)]
    distinct = np.unique(numbers)
    if len(distinct) == 2 and len(numbers) > 2:
        return CLASSIFICATION
    if window or not len(distinct) or len(numbers) < 3 * len(distinct):
        return REGRESSION
    if (distinct % 1).any():
        typed = targets[0].as_typed if len(distinct) <= _MOST_WHOLE_CLASSES else None
        are_whole_percents = typed and all(_WHOLE_PERCENT.fullmatch(x) for x in typed.labels)
        return CLASSIFICATION if are_whole_percents else REGRESSION
    are_numbered = distinct[0] in (0, 1) and distinct[-1] - distinct[0] == len(distinct) - 1
    says_class = fold(targets[0].name) in ("label", "labels", "class")
    has_media = medium_among(column.kind for column in table.columns) is not None
    expects_classes = says_class or (has_media and not is_quantity(targets[0].name, distinct))
    most = _MOST_NUMBERED_CLASSES if are_numbered and expects_classes else _MOST_WHOLE_CLASSES
    return CLASSIFICATION if len(distinct) <= most else REGRESSION


def _reason_to_set_aside(column: Column, is_series: bool) -> str | None:
    if column.values.ndim > 1:
        return None
    known = column.values[~column.is_missing]
    if not len(known):
        return column.why_empty or "It is empty."
    has_informative_gaps = _has_informative_gaps(column)
    if len(column.values) > 1 and known.min() == known.max() and not has_informative_gaps:
        return "It never varies."
    if column.is_date:
        return _DATES
    sample = known[:_SAMPLED_ROWS]
    if is_identifier(column, sample):
        return _IDENTIFIER
    if column.kind == "text":
        return _TEXT
    if 2 * len(known) < len(column.values) and not has_informative_gaps:
        return f"It is {1 - len(known) / len(column.values):.0%} empty."
    if column.is_number:
        # In a series, a year that counts the rows only says what their order does.
        if counts_rows(sample) and (is_series or not is_quantity(column.name, sample)):
            return _COUNTS_ROWS
        return _SERIAL if is_serial(column.name, sample) else None
    if ENCODERS[column.kind] is not OneHotEncoder:
        return None
    most = min(_MOST_ONE_HOT, max(len(known) // 2, FEWEST_TELLING_ROWS))
    return f"It has {len(column.labels):,} labels." if len(column.labels) > most else None


def _repeats(column: Column) -> bool:
    return len(column.labels) * _ROWS_A_CLASS <= len(column.values)


def _reasons_against_texts(
    texts: Sequence[Column], others: Sequence[Column], targets: Sequence[Column], task: Task
) -> dict[str, str | None]:
    """Why each text is better left out, or None. With no other features, one always stays."""
    if any(column.values.ndim > 1 for column in (*others, *targets)):
        return {}
    plain = [column for column in others if column.kind != "text"]

    def reason(text: Column) -> str | None:
        if plain and holds_names(text):
            return _NAMES
        tells = (words_tell(text, target, task.predicts_classes, plain) for target in targets)
        return None if len(texts) + len(others) == 1 or any(tells) else _IDLE_WORDS

    found = {text.name: reason(text) for text in texts}
    return dict.fromkeys(found) if not others and all(found.values()) else found


def _reason_against_dates(column: Column) -> str | None:
    if (empty := column.is_missing.mean()) > 0.5:
        return f"It is {empty:.0%} empty."
    return _DOUBTFUL_DATES if column.has_doubtful_order else None


def _has_informative_gaps(column: Column) -> bool:
    """Whether a category says something only by where it is missing."""
    if ENCODERS.get(column.kind) is not OneHotEncoder:
        return False
    gaps = int(column.is_missing.sum())
    known = len(column.values) - gaps
    return min(gaps, known) >= FEWEST_TELLING_ROWS and (gaps > known or len(column.labels) == 1)
