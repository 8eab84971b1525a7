"""Reads a table whose rows name pictures or recordings, and lays its columns out by file."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.data.identifiers import words_of
from gradloom.core.data.readers.arrays.columns import LABEL
from gradloom.core.data.readers.media.folders import PathParts
from gradloom.core.data.readers.media.matching import ABSENT, FileIndex, Matches
from gradloom.core.data.readers.media.medium import Medium, medium_among, medium_named
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.usual_names import SplitName, parse_name
from gradloom.core.data.table import AmbiguityError, Column, Table, TypedLabels, cell_text
from gradloom.core.document.sources import Kind

Reader = Callable[[ReadRequest], Table]

_FILE_WORDS = {
    *("file", "filename", "fname", "path", "filepath"),
    *("image", "img", "imagename", "imageid", "photo", "picture", "pic"),
    *("audio", "sound", "recording", "clip", "wav"),
}
_NAME_WORDS = {"id", "name"}
_CLASS_NAMES = {"category", "breed", "species", "diagnosis", "class name", "label name"}
_NAMES_TRIED = 200


@dataclass(frozen=True, eq=False)
class LabelTable:
    """A table, and the file that each of its rows names."""

    title: str
    table: Table
    key: Column
    """The column of names."""
    names: list[str]
    matches: Matches
    medium: Medium

    @property
    def others(self) -> list[Column]:
        return [column for column in self.table.columns if column is not self.key]

    @property
    def share_found(self) -> float:
        return 1 - self.matches.files.count(ABSENT) / len(self.names)


def is_named_for_files(column: Column) -> int:
    """2 for a column such as 'filename', 1 for one such as 'id', and else 0."""
    words = set(words_of(column.name).split())
    return 2 if words & _FILE_WORDS else int(bool(words & _NAME_WORDS))


def sampled_names(column: Column) -> list[str]:
    """Different cells from all over a column that could hold file names."""
    if column.values.ndim > 1:
        return []
    if column.has_labels:
        return list(column.labels[:: len(column.labels) // _NAMES_TRIED + 1])
    rows = range(0, len(column.values), len(column.values) // _NAMES_TRIED + 1)
    return [name for name in dict.fromkeys(cell_text(column, row) for row in rows) if name]


def medium_listed(column: Column) -> Medium | None:
    """The medium whose endings most of a column's cells have."""
    names = sampled_names(column) if column.has_labels else []
    counts = Counter(map(medium_named, names))
    return next((medium for medium, count in counts.items() if 2 * count > len(names)), None)


def has_media_endings(column: Column) -> bool:
    return medium_listed(column) is not None


def read_plainly(read: Reader, request: ReadRequest) -> Table:
    """All of a table's columns. A first line that names a file is no header."""
    kinds = {name: kind for name, kind in request.kinds.items() if not medium_among([kind])}
    request = replace(request, kinds=kinds, only=None)
    headless = replace(request, reading=replace(request.reading, header=0))
    try:
        table = read(request)
    except AmbiguityError as doubt:
        if doubt.option != "header" or 0 not in doubt.choices.values():
            raise
        try:
            table = read(headless)
        except DataError:
            raise doubt from None
        key = next(filter(has_media_endings, table.columns), None)
        if key is None:
            raise
        if medium_named(cell_text(key, 0)):
            return table
        line = next(line for line in doubt.choices.values() if isinstance(line, int) and line)
        return read(replace(request, reading=replace(request.reading, header=line)))
    keys = list(filter(has_media_endings, table.columns))
    if keys and request.reading.header is None:
        if medium_named(keys[0].name):
            return read(headless)
        if table.notes and table.reading.header == 1:  # which is then no guess to tell of
            return read(replace(request, reading=replace(request.reading, header=1)))
    return table


def match_table(
    title: str,
    table: Table,
    read: Reader,
    request: ReadRequest,
    index: FileIndex,
    home: PathParts,
    keys: Sequence[Column] = (),
) -> LabelTable | None:
    """The table that `read` gave for the request, by its files. None if it names none."""
    if (key := _key_column(keys or table.columns, index)) is None:
        return None
    # Labels merge their spellings, and numbers lose their zeros. A header that names no file,
    # above cells that do, is no guess to tell of.
    if key.kind != "text" or (table.notes and not index.named(key.name)):
        with suppress(DataError):
            reading = replace(request.reading, header=table.reading.header)
            kinds: dict[str, Kind] = {**request.kinds, key.name: "text"}
            again = read_plainly(read, replace(request, reading=reading, kinds=kinds))
            table, (key,) = again, again.require([key.name])
    names = [cell_text(key, row) for row in range(table.rows)]
    split = parse_name(title.rpartition("/")[2].rpartition(".")[0]).split
    return LabelTable(title, table, key, names, index.match(names, home, split), index.medium)


def _key_column(columns: Sequence[Column], index: FileIndex) -> Column | None:
    """The column that names the most files. Row numbers and classes can pass for 1.png."""
    counts = {}
    for column in columns:
        if column.has_labels:
            names: Sequence[str] = column.labels
        elif any(map(index.named, sampled_names(column))):
            firsts = np.unique(column.values, return_index=True)[1]
            names = [cell_text(column, row) for row in firsts]
        else:
            continue
        counts[column] = sum(bool(index.named(name)) for name in names)
    most = max(counts.values(), default=0)
    return max(
        (column for column, count in counts.items() if 2 * count > most),
        key=lambda c: (has_media_endings(c), is_named_for_files(c), counts[c]),
        default=None,
    )


def taken(column: Column, rows: Array) -> Column:
    """The cells of these rows, and a missing one for each that is ABSENT."""
    values = column.values[rows]
    if (is_absent := rows == ABSENT).any():
        values = values if column.has_labels else values.astype(np.result_type(values, np.float32))
        values[is_absent] = -1 if column.has_labels else np.nan
    offsets = None if column.utc_offsets is None else column.utc_offsets[rows]
    if column.has_labels:  # a class that no file has would still get its place in the model
        used = np.unique(values[values >= 0])
        numbers = [column.label_numbers[place] for place in used] if column.label_numbers else ()
        places = np.where(values < 0, -1, np.searchsorted(used, values)).astype(np.int32)
        labels = [column.labels[place] for place in used]
        return replace(column, values=places, labels=labels, label_numbers=numbers)
    typed = column.typed
    if typed is not None:
        read = typed.read
        typed = TypedLabels(values, cache(lambda: taken(read(), rows)))
    return replace(column, values=values, typed=typed, utc_offsets=offsets)


def by_file(
    columns: Sequence[Column], files: Array, order: Array, names: Sequence[str], noun: str
) -> tuple[list[Column], list[str]]:
    """The columns with one cell for each file in `order`, and notes on repeated rows.

    `files` has each row's file. Where two rows of one file disagree, its cell is missing.
    """
    rows = np.flatnonzero(files != ABSENT)
    firsts = np.full(len(names), ABSENT)
    firsts[files[rows[::-1]]] = rows[::-1]
    repeats = rows[firsts[files[rows]] != rows]
    laid_out, notes = [], []
    for column in columns:
        own, disputed = _sources(column, files, firsts, repeats)
        result = taken(column, own[order])
        # A row number differs in every repeat, and says nothing about the file.
        if len(disputed) and not _counts_rows(column):
            examples = listed([names[place] for place in disputed], 3)
            doubt = f"Rows that name the same {noun} differ in {column.name!r:.60}"
            notes.append(f"{doubt}, so it is taken as missing for {examples}.")
            if 2 * len(disputed) > len(rows) - len(repeats):
                why = f"{doubt}, as for {examples}. Give each {noun} one row."
                result = replace(result, why_empty=why)
        laid_out.append(result)
    if len(repeats) and not notes:
        examples = listed([names[place] for place in np.unique(files[repeats])], 3)
        notes.append(f"Named in more than one row, and used once: {examples}.")
    return laid_out, notes


def _sources(column: Column, files: Array, firsts: Array, repeats: Array) -> tuple[Array, Array]:
    """The row that gives each file its cell, and the files whose rows disagree."""
    own, is_missing, disputed = firsts.copy(), column.is_missing, set()
    for row in repeats[~is_missing[repeats]]:
        file = files[row]
        if is_missing[own[file]]:
            own[file] = row
        elif not np.array_equal(column.values[row], column.values[own[file]]):
            disputed.add(file)
    places = np.array(sorted(disputed), np.int64)
    own[places] = ABSENT
    return own, places


def _counts_rows(column: Column) -> bool:
    return column.is_number and len(column.values) > 2 and bool((np.diff(column.values) == 1).all())


def unmatched_notes(labels: LabelTable, files: Sequence[str]) -> list[str]:
    """Notes on the rows that have no file. It is an error if most could mean several."""
    places, doubts, has_other_folders = labels.matches
    names = [name.replace("\\", "/") for name in labels.names]  # quoting would double them
    notes, noun = [], labels.medium.noun
    if has_other_folders:
        row = next(row for row, place in enumerate(places) if place != ABSENT)
        notes.append(
            f"The folders in {labels.title!r:.80} are not those of the {noun}s, so "
            f"{names[row]!r:.100} is taken to be {files[places[row]]!r:.60}, and so on."
        )
    if doubts:
        row, fitting = next(iter(doubts.items()))
        doubt = (
            f"In {labels.title!r:.80}, {names[row]!r:.60} could be any of "
            f"{listed([files[place] for place in fitting], 3)}"
        )
        if len(doubts) > len(labels.matches.found):
            raise DataError(f"{doubt}. Write each name with its folder and its ending.")
        notes.append(f"{doubt}. Left out for such a doubt: {counted(len(doubts), 'row')}.")
    lacking = [names[r] for r, place in enumerate(places) if place == ABSENT and r not in doubts]
    if lacking:
        notes.append(
            f"No {noun} was found for {counted(len(lacking), 'row')} of {labels.title!r:.80}: "
            f"{listed(lacking, 3)}."
        )
    return notes


def with_class_column(columns: Sequence[Column]) -> list[Column]:
    """The columns, after a label if all but the names mark one class in each row, with 0 and 1."""
    marks = [c for c in columns if c.is_number and np.isin(c.values[~c.is_missing], (0, 1)).all()]
    if len(marks) < 2 or any(_is_named_for_classes(column) for column in columns):
        return list(columns)
    table = np.stack([column.values for column in marks], axis=1)
    is_known = ~np.isnan(table).any(axis=1)
    if not is_known.any() or (table[is_known].sum(axis=1) != 1).any():
        return list(columns)
    values = np.where(is_known, np.nan_to_num(table).argmax(axis=1), -1).astype(np.int32)
    return [Column(LABEL, "category", values, [column.name for column in marks]), *columns]


def split_column(columns: Sequence[Column]) -> tuple[Column, list[SplitName | None]] | None:
    """The column that says 'train', 'valid' or 'test' in every row, and each row's split."""
    for column in columns:
        splits = [parse_name(label).split for label in column.labels[:_NAMES_TRIED]]
        if "training" in splits and None not in splits and 1 < len(set(splits)) == len(splits):
            return column, [splits[place] if place >= 0 else None for place in column.values]
    return None


def likely_target(columns: Sequence[Column]) -> str | None:
    """The only column, or the one whose name says that it is the answer."""
    found = columns if len(columns) == 1 else list(filter(_is_named_for_classes, columns))
    # Of 'label' and 'label_name', the words are the better classes.
    return min(found, key=lambda c: c.kind != "category").name if found else None


def _is_named_for_classes(column: Column) -> bool:
    _, _, side, rest = parse_name(column.name)
    is_coordinate = words_of(column.name) == "y"
    is_usual = side == "target" and rest in ((), ("id",)) and not is_coordinate
    return is_usual or words_of(column.name) in _CLASS_NAMES
