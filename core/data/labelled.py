"""Makes a data set of rows that come with their targets: a further file, or arrays by Input.

Nothing is fitted to them. All that have a target are test rows. Of arrays, those that the model
was trained on are also the training rows, so that a baseline can learn from them.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed, suggestion
from gradloom.core.base.formatting import counted
from gradloom.core.base.windows import take_rows
from gradloom.core.data.bundled import bundled_names
from gradloom.core.data.dataset import Dataset
from gradloom.core.data.encoders import Encoder, OneHotEncoder
from gradloom.core.data.encoders.transforms import UNSEEN
from gradloom.core.data.encoding import FEATURES, TARGET, as_encoders
from gradloom.core.data.new_rows import (
    feature_inputs,
    further_table,
    matching,
)
from gradloom.core.data.plain_rows import arrays_by_name, plain_array, plain_table
from gradloom.core.data.preparation import prepare
from gradloom.core.data.readers.files import naming, read_table
from gradloom.core.data.readers.frames import Frame, Readable
from gradloom.core.data.readers.label_matching import match_labels
from gradloom.core.data.readers.media.medium import medium_among
from gradloom.core.data.readers.options import require_reading_applies
from gradloom.core.data.selection import select_for
from gradloom.core.data.splits.fingerprints import hash_arrays
from gradloom.core.data.splits.history import ARRAYS, FILE_NAMES, trained_on
from gradloom.core.data.splits.repeats import chance_of_match
from gradloom.core.data.splits.sampling import Split
from gradloom.core.data.summary import DataNames
from gradloom.core.data.table import Column, Table, as_labels
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import (
    BundledData,
    ColumnUse,
    FileData,
    Holdout,
    Origin,
    ReadOptions,
    Role,
)
from gradloom.core.document.state import TrainingSettings
from gradloom.core.lowering.input_binding import fit_rows

_MOST_CLASSES = 10_000
_USUAL_TARGETS = ("target", "label", "class", "y")


@dataclass(frozen=True, eq=False)
class LabelledRows:
    dataset: Dataset
    warnings: list[str]
    trained_rows: int
    """How many of them the model was trained on."""
    feeds: Mapping[int, Array] | None = None
    """By Input, for rows that no preprocessing has encoded."""


def origin_for(origin: Readable) -> Origin:
    """What a source calls it. A DataFrame has only a name."""
    return Path(origin.name) if isinstance(origin, Frame) else origin


def labelled_file(
    document: Document, needed: Collection[int], origin: Readable, reading: ReadOptions
) -> LabelledRows:
    """A file's rows, read as `predict` reads them, for a model that has its preprocessing."""
    require_reading_applies(origin, reading)
    fitted, source = document.preprocessing, document.data_source
    assert fitted is not None
    parts = (select_for(fitted, node, FEATURES) for node in feature_inputs(document, needed))
    used = {encoder.name: encoder for part in parts for encoder in part.encoders}
    all_encoders = as_encoders(fitted.features + fitted.targets)
    table = further_table(document, fitted, used, origin, reading, all_encoders)
    with naming(origin):
        targets = [_target_column(table, target) for target in as_encoders(fitted.targets)]
        columns = dict(zip(used, matching(table, list(used.values())), strict=True))
        warnings = [*table.notes, *_lacking_note([target.is_missing for target in targets])]
        is_known = ~np.any([target.is_missing for target in targets], axis=0)
        scored = np.flatnonzero(np.broadcast_to(is_known, table.rows))
        for name, encoder in used.items():
            column = columns[name] if len(scored) == table.rows else columns[name].take(scored)
            warnings += encoder.warnings(column, fitted.window > 0)
        features = [e for e in fitted.features if e.name in used or table.find(e.name)]
        ahead = tuple(e.name for e in features if e.name in fitted.known_ahead)
        fitted = replace(fitted, features=tuple(features), known_ahead=ahead)
        if fitted.labels:
            targets[0], fitted, notes = _with_classes(targets[0], fitted)
            warnings += notes
        columns |= {column.name: column for column in targets}
        own = source if isinstance(source, FileData) else FileData(origin_for(origin))
        taken, like = _as_source(table, columns, own, fitted, origin)
        dataset = prepare(taken, like, TrainingSettings(validation=0), fitted)
    assert dataset.preprocessing is fitted
    if (unscored := len(scored) - len(dataset.features)) and fitted.window:
        warnings.append(f"Without a whole window, and so not scored: {counted(unscored, 'row')}.")
    trained = _trained_rows(document, dataset, [columns[name] for name in used])
    examples = np.arange(len(dataset.features))
    held_out = replace(dataset, split=Split(examples[:0], examples[:0], examples))
    return LabelledRows(held_out, warnings, trained)


def _trained_rows(document: Document, dataset: Dataset, features: Sequence[Column]) -> int:
    assert dataset.partition is not None
    assert dataset.row_names is not None
    rows = dataset.row_names.rows

    def chance() -> float:
        # A series' fingerprints each cover several rows.
        return 0 if dataset.timeline else chance_of_match(features, rows)

    return max(
        len(trained_on(document.split_history.rows.get(key), own, chance))
        for key, own in dataset.partition.history.rows.items()
        if key != FILE_NAMES  # which other pictures may have too
    )


def _target_column(table: Table, target: Encoder) -> Column:
    """By its name; or the one that a folder or an array file marks as its answer."""
    column = table.find(target.name) or table.find(table.suggested_target or target.name)
    if (
        column is None
        and (medium := medium_among(c.kind for c in table.columns))
        and table.row_names
    ):
        raise DataError(
            f"It lacks the target, {target.name!r:.80}, so there are no right answers to compare "
            f"with. Choose a folder of {medium.noun}s with a subfolder for each class, or use "
            "predict instead."
        )
    if column is None:
        raise DataError(
            f"It lacks the target, {target.name!r:.80}, so there are no right answers to compare "
            f"with.{suggestion(target.name, table.names)} Add that column, or use predict instead."
        )
    if column.is_missing.all():
        why = column.why_empty or "Fill it in, or use predict instead."
        # Words in a column of numbers are read as missing too.
        lack = "is empty in every row" if target.classes else "has no number in any row"
        raise DataError(f"The target, {target.name!r:.80}, {lack}. {why}")
    if not target.classes:
        target.raw_values(column)  # it refuses words, and another shape
    return replace(column, name=target.name)


def _with_classes(column: Column, fitted: Preprocessing) -> tuple[Column, Preprocessing, list[str]]:
    """The target by the model's classes, after which come those that the model does not have."""
    (encoder,) = fitted.targets
    assert isinstance(encoder, OneHotEncoder)
    column, known = as_labels(column), encoder.labels
    places = encoder.raw_values(column)
    is_new = places == UNSEEN
    found, among_new = np.unique(column.values[is_new], return_inverse=True)
    new = tuple(column.labels[place] for place in found)
    if not (places >= 0).any():
        raise DataError(
            f"The target, {column.name!r:.80}, holds {listed(new, 5)}, but the model's classes are "
            f"{listed(known, 5)}. Use the same labels as in training."
        )
    places = np.array(places, np.int32)
    places[is_new] = len(known) + among_new
    require_two_classes(places[places >= 0], known, f"The target, {column.name!r:.80},")
    encoder = replace(encoder, labels=known + new, counts=encoder.counts + (0,) * len(new))
    target = Column(column.name, "category", places, encoder.labels)
    return target, replace(fitted, targets=(encoder,)), _unknown_note(new, len(among_new))


def _unknown_note(labels: Sequence[str], rows: int) -> list[str]:
    return [
        f"The target holds {listed(labels, 5)}, for which the model has no class, in "
        f"{counted(rows, 'row')}. Each counts as a wrong prediction."
    ] * bool(labels)


def require_two_classes(classes: Array, labels: Sequence[str], subject: str) -> None:
    if len(found := np.unique(classes)) == 1:
        label = labels[found[0]] if found[0] < len(labels) else str(found[0])
        raise DataError(
            f"{subject} holds only one class, {label!r:.80}. A model that always gave that answer "
            "would seem perfect, so an evaluation needs rows of at least two classes."
        )


def _as_source(
    table: Table,
    columns: Mapping[str, Column],
    own: FileData,
    fitted: Preprocessing,
    origin: Readable,
) -> tuple[Table, FileData]:
    """The columns under the model's names, and a source that holds nothing out of them."""
    columns = {name: replace(column, name=name) for name, column in columns.items()}
    roles: dict[str, Role] = {encoder.name: "feature" for encoder in fitted.features}
    roles |= {encoder.name: "target" for encoder in fitted.targets}
    group = table.find(own.holdout.group) if own.holdout.group else None
    is_grouped = group is not None and len(np.unique(group.values)) > 1
    placing = [fitted.time, fitted.clock, fitted.series_id]
    others = placing if fitted.window else [own.holdout.group] * is_grouped
    for name in filter(None, (*roles, *others)):
        if name not in columns and (column := table.find(name)) is not None:
            columns[name] = replace(column, name=name)
    # The time comes first, as a source goes by its first column of dates.
    names = sorted(roles.keys() | columns.keys(), key=lambda name: (name != fitted.time, name))
    uses = [
        ColumnUse(n, roles.get(n, "ignore"), columns[n].kind if n in columns else None)
        for n in names
    ]
    holdout = Holdout(bool(fitted.window), group=own.holdout.group if is_grouped else "")
    source = replace(
        own,
        origin=origin_for(origin),
        columns=tuple(uses),
        task=fitted.task,
        window=fitted.window,
        horizon=fitted.horizon,
        series_id=fitted.series_id or "",
        known_ahead=fitted.known_ahead,
        clock=fitted.clock if fitted.clock in columns else None,
        holdout=replace(holdout, groups_copies=own.holdout.groups_copies),
    )
    return Table(list(columns.values()), table.reading, (), table.row_names), source


def _lacking_note(are_missing: Sequence[Array]) -> list[str]:
    lacking = int(np.any(are_missing, axis=0).sum())
    verbs = "has no target and is" if lacking == 1 else "have no target and are"
    return [f"{counted(lacking, 'row')} {verbs} not scored."] * bool(lacking)


def plain_file(
    document: Document,
    needed: Collection[int],
    origin: Readable,
    reading: ReadOptions,
    target_name: str | None,
) -> tuple[dict[int, Array], Column, list[str]]:
    """For a model without preprocessing: a file's numbers as they are, its target, and notes."""
    require_reading_applies(origin, reading)
    nodes = feature_inputs(document, needed)
    if arrays := arrays_by_name(nodes, origin):
        table = read_table(origin, reading, is_table=True)
        with naming(origin):
            if not (name := target_name or table.suggested_target):
                raise DataError(
                    "It lacks the target, so there are no right answers to compare with. Add an "
                    "array called 'labels', or use predict instead."
                )
            return arrays, table.require([name])[0], []
    (node,) = nodes
    table = plain_table(document, node, origin, reading, has_target=True)
    with naming(origin):
        known = table.require([target_name]) if target_name else []
    known += filter(
        None, map(table.find, (table.suggested_target or "", names_of(document).target))
    )
    target = [*known, *filter(None, map(table.find, _USUAL_TARGETS)), table.columns[-1]][0]
    notes = [] if known else [f"Column {target.name!r:.80} is taken as the target."]
    others = replace(table, columns=[column for column in table.columns if column is not target])
    try:
        return {node.id: plain_array(node, others, origin)[0]}, target, [*table.notes, *notes]
    except (DataError, IndexError):
        if not notes:
            raise
        plain_array(node, table, origin)  # its error says more, unless all columns are features
    with naming(origin):
        raise DataError(
            "It lacks the target, so there are no right answers to compare with. Add it as the "
            "last column, or use predict instead."
        )


def plain_target(column: Column, known: Sequence[str]) -> Array:
    """A target as numbers, with NaN for none. A `known` class stands for its index."""
    are_own_indices = list(known) == [str(index) for index in range(len(known))]
    is_numbered = not are_own_indices and all(x.removeprefix("-").isdecimal() for x in known)
    if is_numbered and not column.has_labels:  # such as the classes 1, 2 and 3
        column = as_labels(column)
    if not column.has_labels:
        return column.values
    places = match_labels(known, column) if known else [None] * len(column.labels)
    numbers = []
    for label, place in zip(column.labels, places, strict=True):
        if place is None and (is_numbered or not label.isdecimal()):
            wanted = f"has the classes {listed(known, 5)}" if known else "knows only numbers"
            raise DataError(f"The target holds {label!r:.80}, but the model {wanted}.")
        numbers.append(int(label) if place is None else place)
    return np.asarray(np.array([*numbers, np.nan])[column.values])


def names_of(document: Document) -> DataNames:
    """What the model calls its target and its classes."""
    source = document.data_source
    if document.preprocessing is not None:
        return replace(DataNames.of(document.preprocessing), features=())
    if isinstance(source, BundledData):
        return bundled_names(source)
    return DataNames(classes=document.labels)


def labelled_arrays(
    document: Document,
    features: Mapping[int, Array],
    target: Array | None,
    scores: int | None,
    are_own: bool = False,
) -> LabelledRows:
    """Arrays as the Inputs get them. Without a target, they are to be reconstructed.

    `scores` counts a classifier's outputs for one row, which its classes cannot outnumber.
    If they `are_own`, the model was fitted to them, so no match with its rows is by chance.
    """
    feeds, warnings = fit_rows(document.graph, dict(sorted(features.items()))), []
    rows, names = len(next(iter(feeds.values()))), names_of(document)
    if not rows:
        raise DataError("The data has no rows.")
    if target is not None and not (has_target := _is_known(target)).all():
        if not has_target.any():
            raise DataError("The target is missing in every row.")
        warnings += _lacking_note([~has_target])
        feeds = {n: take_rows(array, np.flatnonzero(has_target)) for n, array in feeds.items()}
        target, rows = target[has_target], int(has_target.sum())
    parts = list(feeds.values())
    columns = [Column("", "array", part) for part in parts]
    trained = trained_on(
        document.split_history.rows.get(ARRAYS),
        hash_arrays(parts, rows),
        None if are_own else lambda: chance_of_match(columns, np.arange(rows)),
    )
    joined = (
        parts[0] if len(parts) == 1 else np.hstack([part[:].reshape(rows, -1) for part in parts])
    )
    arrays = {FEATURES: joined}
    if target is not None:
        arrays[TARGET] = target if scores is None else _as_classes(target, names.classes, scores)
    if scores is not None and scores > 1 and target is not None:
        beyond = arrays[TARGET][arrays[TARGET] >= scores]
        warnings += _unknown_note(list(map(str, np.unique(beyond))), len(beyond))
    dataset = Dataset(
        "arrays", arrays, Split(trained, trained[:0], np.arange(rows)), given_names=names
    )
    return LabelledRows(dataset, warnings, len(trained), feeds)


def _is_known(target: Array) -> Array:
    return np.asarray(np.isfinite(target).reshape(len(target), -1).all(axis=1))


def _as_classes(target: Array, labels: Sequence[str], scores: int) -> Array:
    if target.dtype.kind == "f" and target.min() >= 0 and target.max() <= 1:
        target = target > 0.5  # a soft yes or no
    if (wrong := target[(target < 0) | (target % 1 != 0)]).size:
        raise DataError(f"The target holds {wrong[0]}, but classes are whole numbers from 0.")
    if target.max() >= max(scores, _MOST_CLASSES):
        raise DataError(
            f"The target holds {target.max():,.0f}, but the model has far fewer classes. "
            "They are numbered from 0."
        )
    classes = target.astype(np.int64)
    require_two_classes(classes, labels, "The target")
    return classes
