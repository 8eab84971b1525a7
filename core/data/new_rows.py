"""Reads a file to predict for, and encodes it as the training rows were."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gradloom.core.base.dtypes import Array, convert
from gradloom.core.base.errors import DataError, GraphError, listed
from gradloom.core.data import series
from gradloom.core.data.encoders import Encoder, Standardizer
from gradloom.core.data.encoders.standardizer import BRIGHTEST, trained_scale
from gradloom.core.data.encoding import encode
from gradloom.core.data.identifiers import identifiers_of
from gradloom.core.data.missing_marks import without_marks
from gradloom.core.data.readers.files import naming, read_table
from gradloom.core.data.readers.options import require_reading_applies, require_shape_applies
from gradloom.core.data.saved_reading import SavedReadOptions, overlaid
from gradloom.core.data.selection import Selection, select_for
from gradloom.core.data.summary import input_feeds
from gradloom.core.data.table import Column, Table, cell_text
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import DataSource, FileData, Kind, Origin, ReadOptions
from gradloom.core.graph.records import NodeRecord


def matching(table: Table, encoders: Sequence[Encoder]) -> list[Column]:
    """The table's column for each encoder: by name, unless a lone image or array can stand in."""
    shaped = [column for column in table.columns if column.values.ndim > 1]
    if len(encoders) == len(shaped) == 1 and (column := encoders[0].stand_in(shaped[0])):
        return [column]
    return table.require([encoder.name for encoder in encoders])


def column_orders(source: DataSource | None, fitted: Preprocessing) -> list[list[str]]:
    """What a file without names may hold: every column, all but the target, or the features."""
    uses = source.columns if isinstance(source, FileData) else ()
    is_listed = any(use.role == "feature" for use in uses)
    orders = [[use.name for use in uses], [use.name for use in uses if use.role != "target"]]
    return [*orders * is_listed, [feature.name for feature in fitted.features]]


def by_position(
    origin: Origin,
    reading: ReadOptions,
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
    named = [replace(c, name=name) for c, name in zip(table.columns, names, strict=True)]
    return without_marks(
        replace(table, columns=named, notes=[*notes, *table.notes]), reading.missing
    )


@dataclass(frozen=True, eq=False)
class NewRows:
    count: int
    """The file's rows."""
    rows: Array
    """Those that the arrays stand for. The first of a series have no window before them."""
    arrays: dict[int, Array]
    identity: dict[str, list[object]]
    """Columns that tell the user which row is which."""
    warnings: list[str]
    table: Table
    """The columns that were read."""
    forecasts: int = 0
    """How many of a series' last rows have no target."""
    selections: Mapping[int, Selection] = field(default_factory=dict)

    def feed_back(self, example: int, answers: Mapping[str, Array]) -> None:
        """Put an example's encoded answers, by target, into the windows that follow it."""
        for node_id, selection in self.selections.items():
            windows, start = self.arrays[node_id], 0
            later = np.arange(example + 1, min(example + 1 + windows.shape[1], len(windows)))
            for encoder in selection.encoders:
                end = start + encoder.width
                if encoder.name in answers:
                    windows[later, example - later, start:end] = answers[encoder.name]
                start = end


def read_new_rows(
    document: Document,
    needed: Collection[int],
    origin: Origin,
    reading: ReadOptions,
    extra: Sequence[Encoder] = (),
) -> NewRows:
    """A file's rows, encoded for the Inputs among the nodes that are `needed`.

    The columns of the `extra` encoders, such as the target's, are read too if the file has them.
    """
    require_reading_applies(origin, reading)
    graph, fitted = document.graph, document.preprocessing
    feeds = {n: feed for n, feed in input_feeds(graph).items() if n in needed}
    nodes = [graph.nodes[node_id] for node_id in feeds]
    for node in nodes:
        if feeds[node.id] != "features" and fitted is not None and fitted.targets:
            raise GraphError(f"The output depends on the target, '{node.name}'.", [node.name])
    if fitted is not None:
        return _encoded(document, fitted, nodes, origin, reading, extra)
    if isinstance(document.data_source, FileData):
        raise GraphError("The graph has no fitted preprocessing yet. Train it first.")
    if len(nodes) != 1:
        raise GraphError(
            f"A graph that was not trained on a file needs one Input to predict from a file, "
            f"but its output depends on {len(nodes)}."
        )
    return _as_they_are(nodes[0], origin, reading)


def _encoded(
    document: Document,
    fitted: Preprocessing,
    nodes: Sequence[NodeRecord],
    origin: Origin,
    reading: ReadOptions,
    extra: Sequence[Encoder],
) -> NewRows:
    selections = {node.id: select_for(fitted, node, "features") for node in nodes}
    encoders = {e.name: e for selection in selections.values() for e in selection.encoders}
    wanted = encoders | {encoder.name: encoder for encoder in extra}
    kinds: dict[str, Kind] = {name: encoder.kind for name, encoder in wanted.items()}
    time = [fitted.time] if fitted.window and fitted.time else []
    kinds |= dict.fromkeys(time, "date")
    source = document.data_source
    identifiers = identifiers_of(source)
    for name in identifiers:
        kinds.setdefault(name, "text")
    labels = {name: e.classes for name, e in wanted.items() if e.classes}

    def read(reading: ReadOptions) -> Table:
        reading = replace(reading, missing=(*reading.missing, *fitted.reading.missing))
        table = read_table(origin, reading, kinds, list(kinds), labels, trained_scale(fitted))
        if table.reading.header != 0:
            return table
        return by_position(origin, reading, kinds, labels, column_orders(source, fitted)) or table

    chosen_reading = source.reading if isinstance(source, FileData) else ReadOptions()
    table = SavedReadOptions(
        read,
        lambda table: all(map(table.find, encoders)),
        overlaid(fitted.reading, chosen_reading),
        {name: bounds for name, e in wanted.items() if (bounds := e.usual_range)},
    ).table(_as_in_training(reading, source, encoders.values()))
    require_shape_applies(reading, table)
    with naming(origin):
        columns = dict(zip(encoders, matching(table, list(encoders.values())), strict=True))
        order = series.time_order(table.find(time[0]) if time else None, table.rows)
        warnings = list(table.notes)
        if fitted.window:
            series.require_window(table.rows, fitted.window)
            warnings.append(f"The first {fitted.window:,} rows have no window, so no prediction.")
        arrays, ends = {}, np.arange(fitted.window, table.rows)
        for node_id, selection in selections.items():
            chosen = [columns[encoder.name] for encoder in selection.encoders]
            arrays[node_id] = encode(selection.encoders, chosen, order)
            if fitted.window:
                arrays[node_id] = series.windows(arrays[node_id], ends, fitted.window)
    targets = [columns[t.name] for t in fitted.targets if fitted.window and t.name in columns]
    known = order[: _rows_before_forecast(targets, order)]
    for name, encoder in encoders.items():
        column = columns[name]
        rows = known if any(column is target for target in targets) else order
        warnings += encoder.warnings(column.take(rows), fitted.window > 0)
    identity = _identity(table, identifiers + time)
    forecasts = min(table.rows - len(known), len(ends))
    return NewRows(
        table.rows, order[ends], arrays, identity, warnings, table, forecasts, selections
    )


def _as_in_training(
    reading: ReadOptions, source: DataSource | None, encoders: Iterable[Encoder]
) -> ReadOptions:
    if isinstance(source, FileData):
        reading = replace(reading, missing=(*reading.missing, *source.reading.missing))
        if reading.match_case is None:
            reading = replace(reading, match_case=bool(source.reading.match_case))
    for encoder in encoders:
        reading = encoder.read_options(reading)
    return reading


def _rows_before_forecast(targets: Sequence[Column], order: Array) -> int:
    if not targets:
        return len(order)
    is_given = np.any([~target.is_missing[order] for target in targets], axis=0)
    return int(np.flatnonzero(is_given).max(initial=-1)) + 1


def _as_they_are(node: NodeRecord, origin: Origin, reading: ReadOptions) -> NewRows:
    """Rows with no preprocessing to go by: the number columns in order, or pixels from 0 to 1."""
    shape = node.settings["shape"][1:]
    if len(shape) == 3 and all(isinstance(length, int) for length in shape) and shape[0] in (1, 3):
        reading = replace(reading, image_shape=shape)
    table = read_table(origin, reading, pixel_scale="usual")
    columns = [column for column in table.columns if column.values.ndim > 1] or [
        column for column in table.columns if column.is_number
    ]
    with naming(origin):
        width = sum(column.values[0].size for column in columns)
        if not all(isinstance(length, int) for length in shape) and len(columns) == 1:
            shape = columns[0].values.shape[1:]
        if not all(isinstance(length, int) for length in shape) or width != math.prod(shape):
            raise DataError(
                f"It has {width:,} numbers a row, but Input '{node.name}' takes "
                f"{' × '.join(map(str, shape)) or 1}."
            )
        if gaps := [column.name for column in columns if column.is_missing.any()]:
            raise DataError(f"Values are missing in {listed(gaps)}, and the graph has no means.")
        for column in columns:  # encoding would clip what overflows
            if column.values.dtype == np.float64:
                convert(column.values, "float32", f"'{node.name}'")
        array = encode([_unscaled(column) for column in columns], columns)
    arrays = {node.id: array.reshape(table.rows, *shape)}
    rows, taken = np.arange(table.rows), replace(table, columns=columns)
    return NewRows(table.rows, rows, arrays, _identity(table, []), [*table.notes], taken)


def _unscaled(column: Column) -> Standardizer:
    divisor = BRIGHTEST if column.is_image and column.values.dtype == np.uint8 else 1
    return Standardizer(column.name, column.kind, (0,), (divisor,), column.values.shape[1:])


def _identity(table: Table, names: Sequence[str]) -> dict[str, list[object]]:
    if table.row_names:
        return {"file": list(table.row_names)}
    identity: dict[str, list[object]] = {"row": list(range(1, table.rows + 1))}
    for column in filter(None, map(table.find, names)):
        identity[column.name] = [cell_text(column, row) for row in range(table.rows)]
    return identity
