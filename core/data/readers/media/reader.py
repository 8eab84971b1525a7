"""Reads a folder or zip of pictures or recordings, labelled by subfolders, names or a table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed
from gradloom.core.base.formatting import counted
from gradloom.core.data.readers.arrays.columns import LABEL, text_column
from gradloom.core.data.readers.arrays.reader import read_array_folder
from gradloom.core.data.readers.arrays.tables import rows_by_part
from gradloom.core.data.readers.images.reader import read_pictures
from gradloom.core.data.readers.joining import joined_columns
from gradloom.core.data.readers.label_keys import label_key
from gradloom.core.data.readers.media.folders import (
    MediaFolder,
    classes_and_splits,
    open_folder,
    shown,
)
from gradloom.core.data.readers.media.label_files import Labels, chosen_labels, noticed_labels
from gradloom.core.data.readers.media.label_tables import (
    LabelTable,
    Reader,
    by_file,
    likely_target,
    split_column,
    unmatched_notes,
    with_class_column,
)
from gradloom.core.data.readers.media.medium import PICTURES, RECORDINGS, medium_among
from gradloom.core.data.readers.media.name_classes import classes_in_names
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.sounds.reader import read_recordings
from gradloom.core.data.table import Column, Table, name_key

READERS = {PICTURES: read_pictures, RECORDINGS: read_recordings}
"""Each gives a table of the files alone, and the places of those that could be read."""

# Large sets come in several folders that are no classes.
_BATCH_NAME = re.compile(r"(?<![a-z])(part|batch|fold|chunk|shard|images?)[-_ ]*[0-9]+$", re.I)


def read_media(read_labels: Reader, request: ReadRequest) -> Table:
    """A Table of files and labels. A folder without media may hold IDX or npy files instead."""
    expected = medium_among(request.kinds.values())
    with open_folder(request.path, request.notes, expected) as folder:
        if not folder.places:
            if request.path.is_dir() and (arrays := read_array_folder(request)) is not None:
                return arrays
            raise DataError(
                "It holds no pictures or recordings. Choose a folder of PNG, JPEG, BMP, GIF, TIFF "
                "or WebP files, or of WAV, FLAC, OGG or MP3 files, with a subfolder for each "
                "class, or choose a single data file."
            )
        if expected not in (None, folder.medium):
            raise DataError(f"It holds {folder.medium.noun}s, but {expected.noun}s are needed.")
        names = [shown(place) for place in folder.places]
        classes, splits = classes_and_splits(folder.places)
        has_classes = not all(map(_BATCH_NAME.search, filter(None, set(classes))))
        labels = _labels(read_labels, request, folder, has_classes)
        for each in labels.tables:
            request.notes.extend(f"In {each.title}: {note}" for note in each.table.notes)
            request.notes.extend(unmatched_notes(each, names))
        files = list(map(folder.file, folder.places))
        table, kept = READERS[folder.medium](files, names, request)
    table = replace(table, parts=rows_by_part([splits[row] for row in kept], [1] * len(kept)))
    if labels.tables:
        table = labelled(table, labels.tables, np.array(kept), names, request)
        return replace(table, reading=replace(table.reading, labels=labels.path))
    if folder.medium.names_give_classes and not (has_classes or folder.is_one_file):
        classes = classes_in_names([place[-1] for place in folder.places], request) or classes
    name = _expected_name([c for c in set(classes) if c], request, table.names) or LABEL
    if not (any(classes) and request.wants(name)):
        return table
    column = text_column(name, np.array(classes)[kept], request, is_label=True)
    if loose := [names[row] for row in kept if not classes[row]]:
        request.notes.append(f"Outside the class folders, so unlabelled: {listed(loose, 5)}.")
    return replace(table, columns=[*table.columns, column], suggested_target=name)


def _expected_name(labels: Sequence[str], request: ReadRequest, found: Sequence[str]) -> str | None:
    """The name of a column that training had and these files lack, if these are its labels.

    So a model that learned from a table can be scored on class folders, and the reverse.
    """
    keys, taken = set(map(label_key, labels)), set(map(name_key, found))
    for name, known in request.known_labels.items():
        shared = keys.intersection(map(label_key, known))
        if name_key(name) not in taken and 2 * len(shared) > len(keys):
            return name
    return None


def _named_as_expected(columns: Sequence[Column], request: ReadRequest) -> Iterator[Column]:
    found = [column.name for column in columns]
    names = [_expected_name(column.labels, request, found) for column in columns]
    for column, name in zip(columns, names, strict=True):
        if name is None or names.count(name) > 1 or request.kind_of(column.name):
            yield column
        else:
            request.notes.append(f"Column {column.name!r:.60} is taken as {name!r:.60}.")
            yield replace(column, name=name)


def _labels(read: Reader, request: ReadRequest, folder: MediaFolder, has_classes: bool) -> Labels:
    """The chosen table; or those that are noticed, unless the subfolders give what is wanted."""
    if request.reading.labels is not None:
        return chosen_labels(read, request, folder)
    kind = folder.medium.kind
    # Predicting asks for identifiers as text, and does as well without them.
    needed = (n for n in request.only or () if request.kind_of(n) not in (kind, "text"))
    wanted = set(map(name_key, needed)) - {kind}
    is_settled = request.only is not None and (not wanted or (has_classes and LABEL in wanted))
    if is_settled or folder.is_one_file:
        return Labels()
    notes: list[str] = []
    try:
        labels = noticed_labels(read, request, folder, notes, bool(wanted) or not has_classes)
    except DataError:
        if has_classes:
            return Labels()
        raise
    titles = listed([each.title for each in labels.tables], 3)
    has_wanted = any(name_key(c.name) in wanted for each in labels.tables for c in each.others)
    if has_classes and not has_wanted:
        if labels.tables and request.only is None:
            request.notes.append(
                f"The subfolders give the classes. To use {titles}, choose it as the labels file."
            )
        return Labels()
    request.notes.extend(notes)
    if labels.tables and (request.only is None or has_wanted or LABEL in wanted):
        request.notes.append(f"The labels are read from {titles}.")
    return labels


def labelled(
    table: Table,
    labels: Sequence[LabelTable],
    order: Array,
    names: Sequence[str],
    request: ReadRequest,
) -> Table:
    """A table of the files at the places in `order`, with the columns that label them."""
    named = np.concatenate([each.matches.files for each in labels])
    groups = zip(*(each.others for each in labels), strict=True)
    others = [reduce(joined_columns, group) for group in groups]
    others = [c for c in others if name_key(c.name) != name_key(table.names[0])]
    noun = labels[0].medium.noun
    columns, notes = by_file(others, named, order, names, noun)
    has_row = np.isin(order, named)
    if len(lacking := order[~has_row]):
        notes.append(
            f"No row names {counted(len(lacking), noun)}: "
            f"{listed([names[place] for place in lacking], 3)}."
        )
    request.notes.extend(notes)
    # A test folder often comes without its answers.
    parts = {part: rows for part, rows in table.parts.items() if has_row[rows].any()}
    columns = list(_named_as_expected(with_class_column(columns), request))
    if found := split_column(columns):
        columns.remove(found[0])
        parts = rows_by_part(found[1], [1] * len(order))
        request.notes.append(f"Column {found[0].name!r:.60} gives the split.")
    reading = replace(
        labels[0].table.reading,
        image_shape=table.reading.image_shape,
        image_transform=table.reading.image_transform,
    )
    return replace(
        table,
        columns=[*table.columns, *columns],
        reading=reading,
        parts=parts,
        suggested_target=likely_target(columns),
        sheets=labels[0].table.sheets,
    )
