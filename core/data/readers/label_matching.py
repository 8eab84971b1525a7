"""Finds one file's labels among those of another, or of a model."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from gradloom.core.data.readers.label_keys import LARGEST_EXACT_INTEGER, label_key
from gradloom.core.data.table import TRUTHS, Column, fold, number_label

_PADDED = re.compile(r"'?0[0-9]+")


def match_labels(known: Sequence[str], column: Column) -> list[int | None]:
    """The place in `known` of each of the column's labels, or None."""
    exact = {label: place for place, label in enumerate(known)}
    places = [exact.get(label) for label in column.labels]
    if None not in places:
        return places
    ours, theirs = _numbers(known), column.label_numbers or _numbers(column.labels)
    for match_case in (True,) if column.match_case else (True, False):
        known_keys, keys = (
            [label_key(label, match_case, number) for label, number in zip(*pair, strict=True)]
            for pair in ((known, ours), (column.labels, theirs))
        )
        by_key = _unique_places(known_keys)
        places = [by_key.get(k) if p is None else p for p, k in zip(places, keys, strict=True)]
    # Programs rewrite what passes through them: 007 as 7, yes as TRUE, 2.50 as 2.5, 10% as 0.1.
    by_code = _unique_places([_code(key) for key in known_keys])
    by_value = _unique_places([_value(*pair) for pair in zip(known, ours, strict=True)])
    taken = set(places)  # a file that has both 3.1 and 3.10 means two things by them
    for index, key in enumerate(keys):
        if places[index] is None:
            places[index] = by_code.get(_code(key))
        value = _value(column.labels[index], theirs[index])
        if places[index] is None and (place := by_value.get(value)) is not None:
            is_rewritten = value in (key, known_keys[place])
            places[index] = place if is_rewritten and place not in taken else None
    return places


def _unique_places(keys: Sequence[str]) -> dict[str, int]:
    counts = Counter(keys)
    return {key: place for place, key in enumerate(keys) if counts[key] == 1}


def _code(key: str) -> str:
    if fold(key) in TRUTHS:
        return str(TRUTHS[fold(key)])
    return (key.lstrip("'0") or "0") if _PADDED.fullmatch(key) else key


def _value(label: str, number: float) -> str:
    return label if math.isnan(number) else number_label(number)


def _numbers(labels: Sequence[str]) -> list[float]:
    """The values of labels whose file is not at hand. 1,000 is then a thousand, and 1.000 one."""
    if not any(character.isdigit() for label in labels for character in label):
        return [math.nan] * len(labels)
    import polars as pl

    from gradloom.core.data.readers.tables.spellings import CellMark, parse_formatted

    found = parse_formatted(pl.Series(labels, dtype=pl.String))
    values = found.values
    is_grouped = found.marks == CellMark.COMMA_OR_THOUSANDS
    values[is_grouped] = (1000 * values[is_grouped]).round()
    values[(found.padded_widths > 0) | (abs(values) >= LARGEST_EXACT_INTEGER)] = math.nan
    return list(values.tolist())
