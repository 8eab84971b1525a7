"""Reads a file to predict for, and encodes it as the training rows were."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError, listed
from gradloom.core.base.windows import as_windows
from gradloom.core.data.encoders import Encoder, OneHotEncoder
from gradloom.core.data.encoders.standardizer import trained_scale
from gradloom.core.data.encoding import as_encoders, encode, split_columns
from gradloom.core.data.identifiers import identifiers_of
from gradloom.core.data.missing_marks import without_marks
from gradloom.core.data.plain_rows import arrays_by_name, plain_array, plain_table
from gradloom.core.data.readers.files import naming, read_table
from gradloom.core.data.readers.frames import Readable
from gradloom.core.data.readers.options import require_reading_applies, require_shape_applies
from gradloom.core.data.saved_reading import SavedReadOptions, overlaid
from gradloom.core.data.selection import Selection, select_for
from gradloom.core.data.series.future import Future, future_of
from gradloom.core.data.series.timeline import windows_of
from gradloom.core.data.summary import input_feeds
from gradloom.core.data.table import Column, Table, cell_text
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import DataSource, FileData, Kind, ReadOptions
from gradloom.core.graph.records import NodeRecord
from gradloom.core.lowering.input_binding import fit_rows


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
    origin: Readable,
    reading: ReadOptions,
    kinds: Mapping[str, Kind],
    labels: Mapping[str, Collection[str]],
    orders: Sequence[list[str]],
) -> Table | None:
    """A file without a header, under the names of the first order that is as long as its rows."""
    reading = replace(reading, header=0)
    places = read_table(origin, reading, is_table=True).names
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
    future: Future | None = None
    """For a series, where each example lies. The table then has the rows beyond the file's end."""
    selections: Mapping[int, Selection] = field(default_factory=dict)
    targets: Sequence[Encoder] = ()

    @property
    def steps(self) -> Array:
        """For each example, the step of the model's horizon that answers for its row."""
        return np.zeros(len(self.rows), np.int64) if self.future is None else self.future.steps

    @property
    def turns(self) -> list[Array]:
        """The examples past a series' last target, in groups that each need those before it."""
        if self.future is None or not len(forecasts := np.flatnonzero(self.future.leads)):
            return []
        skipped = (self.future.leads - self.future.steps)[forecasts]
        return np.split(forecasts, np.flatnonzero(np.diff(skipped)) + 1)

    def feed_back(self, examples: Array, answers: Array) -> None:
        """Put the examples' encoded targets, side by side, into the windows that follow them."""
        assert self.future is not None
        places = self.future.origins[examples] + self.future.steps[examples]
        parts = split_columns(answers, [target.width for target in self.targets])
        by_name = {target.name: part for target, part in zip(self.targets, parts, strict=True)}
        for node_id, selection in self.selections.items():
            windows = as_windows(self.arrays[node_id])
            assert windows is not None
            columns = split_columns(windows.rows, [e.width for e in selection.encoders])
            for encoder, column in zip(selection.encoders, columns, strict=True):
                if encoder.name in by_name:
                    column[places] = by_name[encoder.name]


def read_new_rows(
    document: Document,
    needed: Collection[int],
    origin: Readable,
    reading: ReadOptions,
    extra: Sequence[Encoder] = (),
) -> NewRows:
    """A file's rows, encoded for the Inputs among the nodes that are `needed`.

    The columns of the `extra` encoders, such as the target's, are read too if the file has them.
    """
    require_reading_applies(origin, reading)
    if inputs := _column_inputs(document, needed):
        return _rows_by_name(inputs, read_table(origin, reading, is_table=True), origin)
    nodes = feature_inputs(document, needed)
    if document.preprocessing is not None:
        return _encoded(document, document.preprocessing, nodes, origin, reading, extra)
    if arrays := arrays_by_name(nodes, origin):
        with naming(origin):
            arrays = fit_rows(document.graph, arrays)
        columns = [Column(node.name, "array", arrays[node.id]) for node in nodes]
        return _plain_rows(Table(columns, reading), arrays)
    table = plain_table(document, nodes[0], origin, reading, has_target=False)
    array, columns = plain_array(nodes[0], table, origin)
    return _plain_rows(replace(table, columns=columns), {nodes[0].id: array})


def _plain_rows(table: Table, arrays: dict[int, Array]) -> NewRows:
    rows = np.arange(table.rows)
    return NewRows(table.rows, rows, arrays, _identity(table, []), [*table.notes], table)


def _column_inputs(document: Document, needed: Collection[int]) -> list[NodeRecord]:
    """The Inputs, if there are several and each takes one column, as scikit-learn exports them."""
    nodes = [node for node in document.graph.of_type("Input") if node.id in needed]
    is_plain = document.preprocessing is None and document.data_source is None
    are_columns = all(node.settings["shape"][1:] == (1,) for node in nodes)
    return nodes if is_plain and are_columns and len(nodes) > 1 else []


def _rows_by_name(nodes: Sequence[NodeRecord], table: Table, origin: Readable) -> NewRows:
    with naming(origin):
        columns = table.require([node.name for node in nodes])
    arrays: dict[int, Array] = {}
    for node, column in zip(nodes, columns, strict=True):
        arrays[node.id] = plain_array(node, replace(table, columns=[column]), origin)[0]
    return _plain_rows(replace(table, columns=columns), arrays)


def feature_inputs(document: Document, needed: Collection[int]) -> list[NodeRecord]:
    """The Inputs that a further file is to feed."""
    graph, fitted = document.graph, document.preprocessing
    feeds = {n: feed for n, feed in input_feeds(graph).items() if n in needed}
    nodes = [graph.nodes[node_id] for node_id in feeds]
    for node in nodes:
        if feeds[node.id] != "features" and fitted is not None and fitted.targets:
            raise GraphError(f"The output depends on the target, '{node.name}'.", [node.name])
    if fitted is not None:
        return nodes
    if isinstance(document.data_source, FileData):
        raise GraphError("The graph has no fitted preprocessing yet. Train it first.")
    stored = input_values(document)
    inputs = [node for node in graph.of_type("Input") if node.id in needed]
    nodes = [node for node in inputs if node.id in feeds or node.id not in stored]
    if not nodes:
        raise GraphError("The output depends on no Input, so a file has nothing to feed.")
    return nodes


def further_table(
    document: Document,
    fitted: Preprocessing,
    encoders: Mapping[str, Encoder],
    origin: Readable,
    reading: ReadOptions,
    extra: Sequence[Encoder],
) -> Table:
    """A file, read as training's was. It must have the `encoders`' columns, by their names."""
    from gradloom.core.data.readers.lines import read_lines  # which imports polars

    is_one_text = [encoder.kind for encoder in encoders.values()] == ["text"]
    if is_one_text and (lines := read_lines(origin, reading, next(iter(encoders)))):
        return lines
    wanted = {**encoders} | {encoder.name: encoder for encoder in extra}
    kinds: dict[str, Kind] = {name: encoder.kind for name, encoder in wanted.items()}
    source = document.data_source
    for name in _placing(fitted):
        if name != fitted.clock:
            kinds[name] = "date" if name == fitted.time else "category"
        elif name not in kinds:
            kinds[name] = (source.kinds if isinstance(source, FileData) else {}).get(
                name, "category"
            )
    group = source.holdout.group if isinstance(source, FileData) and extra else None
    for name in filter(None, [*identifiers_of(source), group]):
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
    return table


def _placing(fitted: Preprocessing) -> list[str]:
    return [
        name for name in (fitted.series_id, fitted.time, fitted.clock) if name and fitted.window
    ]


def _encoded(
    document: Document,
    fitted: Preprocessing,
    nodes: Sequence[NodeRecord],
    origin: Readable,
    reading: ReadOptions,
    extra: Sequence[Encoder],
) -> NewRows:
    selections = {node.id: select_for(fitted, node, "features") for node in nodes}
    encoders = {e.name: e for selection in selections.values() for e in selection.encoders}
    extra = [*extra, *as_encoders(fitted.targets)] if fitted.horizon else extra
    table = further_table(document, fitted, encoders, origin, reading, extra)
    identifiers = identifiers_of(document.data_source)
    with naming(origin):
        if fitted.window:
            return _windowed(table, fitted, selections, [*identifiers, *_placing(fitted)])
        columns = dict(zip(encoders, matching(table, list(encoders.values())), strict=True))
        arrays = {
            node_id: encode(part.encoders, [columns[e.name] for e in part.encoders])
            for node_id, part in selections.items()
        }
    warnings = [*table.notes]
    for name, encoder in encoders.items():
        warnings += encoder.warnings(columns[name], False)
    identity = _identity(table, identifiers)
    return NewRows(table.rows, np.arange(table.rows), arrays, identity, warnings, table)


def _windowed(
    table: Table, fitted: Preprocessing, selections: Mapping[int, Selection], shown: Sequence[str]
) -> NewRows:
    """A series' windows. The `shown` columns tell the user which row is which."""
    encoders = {e.name: e for selection in selections.values() for e in selection.encoders}
    matching(table, list(encoders.values()))
    future, given = future_of(table, fitted, encoders), table.rows
    table, arrays = future.table, {}
    columns = dict(zip(encoders, matching(table, list(encoders.values())), strict=True))
    for node_id, part in selections.items():
        chosen = [columns[e.name] for e in part.encoders]
        encoded = encode(part.encoders, chosen, future.order, may_be_lazy=False)
        arrays[node_id] = windows_of(encoded, future.origins, part.encoders, fitted)
    warnings, targets = [*table.notes, *future.warnings], as_encoders(fitted.targets)
    for name, encoder in encoders.items():
        column, rows = columns[name], future.windowed_rows
        if any(name == target.name for target in targets):
            rows = future.past_rows
        elif name in fitted.known_ahead:
            rows = np.arange(table.rows)
            warnings += _unplanned(column, encoder, future.rows[future.leads > 0])
        warnings += encoder.warnings(column.take(rows), True)
    warnings += _unseen_plans(columns, fitted, future)
    identity = _identity(table, shown)
    if fitted.horizon:
        if "row" in identity:
            identity["row"][given:] = [None] * (table.rows - given)
        leads = np.full(table.rows, None, object)
        leads[future.rows[future.leads > 0]] = future.leads[future.leads > 0].tolist()
        identity["steps ahead"] = list(leads)
    return NewRows(
        table.rows, future.rows, arrays, identity, warnings, table, future, selections, targets
    )


def _unseen_plans(
    columns: Mapping[str, Column], fitted: Preprocessing, future: Future
) -> list[str]:
    """A warning if the rows to forecast hold values that their own forecasts cannot see."""
    rows = future.rows[future.leads > 0]
    unseen = [
        name
        for name, column in columns.items()
        if not (fitted.is_known_ahead(name) or column.is_missing[rows].all())
    ]
    if not unseen:
        return []
    return [
        f"The rows to forecast have values in {listed(unseen)}, but a forecast sees only the past "
        "of a column that is not known ahead. If these values are planned, train a model that "
        "takes them as known ahead, in the import options or with --known-ahead."
    ]


def _unplanned(column: Column, encoder: Encoder, forecast_rows: Array) -> list[str]:
    """A warning if a column that is known ahead is empty where it is needed."""
    is_a_level = isinstance(encoder, OneHotEncoder) and encoder.missing > 0
    if is_a_level or not (empty := int(column.is_missing[forecast_rows].sum())):
        return []
    return [
        f"The forecast needs {column.name!r:.80}, which is known ahead, but it is empty in "
        f"{empty:,} of the rows to forecast. Fill it in."
    ]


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


def _identity(table: Table, names: Sequence[str]) -> dict[str, list[object]]:
    if table.row_names:
        return {"file": list(table.row_names)}
    identity: dict[str, list[object]] = {"row": list(range(1, table.rows + 1))}
    for column in filter(None, map(table.find, names)):
        identity[column.name] = [cell_text(column, row) for row in range(table.rows)]
    return identity
