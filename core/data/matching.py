"""Finds the columns that a model was trained on in a new file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gradloom.core.data.files import read_table
from gradloom.core.data.table import Column, Table
from gradloom.core.graph.preprocessing import Encoding, Preprocessing, Scaling
from gradloom.core.graph.sources import DataSource, FileData, Kind, Origin, Reading

BRIGHTEST = 255


def matching(table: Table, encodings: Sequence[Encoding]) -> list[Column]:
    """By name. Pictures and arrays are named by their container, so a lone one matches any."""
    shaped = [column for column in table.columns if column.values.ndim > 1]
    if len(encodings) == len(shaped) == 1 and encodings[0].kind in ("image", "array"):
        return [_in_trained_units(shaped[0], encodings[0])]
    return table.require([encoding.name for encoding in encodings])


def _in_trained_units(column: Column, encoding: Encoding) -> Column:
    """Pixels run from 0 to 1 in some files, and to 255 in others."""
    if column.kind != "image" or not isinstance(encoding, Scaling):
        return column
    were_shares = min(encoding.mean) >= 0 and max(encoding.mean) + max(encoding.deviation) <= 1.5
    if column.values.dtype == np.uint8:
        is_scaled_down = were_shares and column.values.max() > 1
        return (
            replace(column, values=column.values / np.float32(BRIGHTEST))
            if is_scaled_down
            else column
        )
    were_bytes = min(encoding.mean) > 1 and max(encoding.mean) < BRIGHTEST
    are_shares = column.values.min() >= 0 and column.values.max() <= 1
    return (
        replace(column, values=column.values * BRIGHTEST) if were_bytes and are_shares else column
    )


def column_orders(source: DataSource | None, fitted: Preprocessing) -> list[list[str]]:
    """What a file without names may hold: every column, all but the target, or the features."""
    uses = source.columns if isinstance(source, FileData) else ()
    is_listed = any(use.role == "feature" for use in uses)
    orders = [[use.name for use in uses], [use.name for use in uses if use.role != "target"]]
    return [*orders * is_listed, [feature.name for feature in fitted.features]]


def by_position(
    origin: Origin,
    reading: Reading,
    kinds: Mapping[str, Kind],
    labels: Mapping[str, Collection[str]],
    orders: Sequence[list[str]],
) -> Table | None:
    """A file without a header, under the names of the first order that is as long as its rows."""
    reading = replace(reading, header=0)
    places = read_table(origin, reading).names
    names = next((order for order in orders if len(order) == len(places)), None)
    if names is None:
        return None
    pairs = list(zip(places, names, strict=True))
    kinds = {place: kinds[name] for place, name in pairs if name in kinds}
    labels = {place: labels[name] for place, name in pairs if name in labels}
    table = read_table(origin, reading, kinds, known_labels=labels)
    notes = ["It has no header, so its columns are matched by position."] * (names != places)
    return replace(
        table,
        columns=[replace(c, name=name) for c, name in zip(table.columns, names, strict=True)],
        notes=[*notes, *table.notes],
    )
