"""Reads a table that has a column of picture files, with the pictures in that column's place."""

import os
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gradloom.core.base.errors import DataError, listed
from gradloom.core.data.readers.images.folders import PathParts, has_image_suffix, is_hidden, shown
from gradloom.core.data.readers.images.label_tables import (
    LabelTable,
    Reader,
    has_picture_endings,
    is_named_for_files,
    match_table,
    read_plainly,
    sampled_names,
    unmatched_notes,
)
from gradloom.core.data.readers.images.matching import ABSENT, PictureIndex, steps_of
from gradloom.core.data.readers.images.reader import labelled, read_pictures
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.usual_names import parse_name
from gradloom.core.data.table import Column, Listing, Table

_DEEPEST, _MOST_FOLDERS = 3, 2000
# Names without an ending are taken for pictures only in so narrow a table, and if nearly all fit.
_MOST_COLUMNS_BESIDE_BARE_NAMES, _LEAST_SHARE_OF_BARE_NAMES = 3, 0.9


def read_with_pictures(read: Reader, request: ReadRequest, home: Path) -> Table:
    """A table as `read` gives it, or with its pictures if it lists some near the folder `home`."""
    is_expected = request.image_name is not None
    if not is_expected and request.only is not None:
        return read(request)
    table = read_plainly(read, request)
    if is_expected and any(column.values.ndim > 1 for column in table.columns):
        return read(request)  # the pixels themselves, as lists in a Parquet file
    free = [c for c in table.columns if request.kind_of(c.name) in (None, "image")]
    keys = [c for c in free if request.kind_of(c.name)] or list(filter(has_picture_endings, free))
    is_sure = is_expected or bool(keys)
    if not is_sure and len(table.columns) <= _MOST_COLUMNS_BESIDE_BARE_NAMES:
        keys = list(filter(is_named_for_files, free))
    if not (keys := keys or free * is_expected):
        return table
    places = _places(keys, home, _DEEPEST if is_sure else 1)

    index = PictureIndex([(home.name, *place) for place in places])
    labels = match_table(request.path.name, table, read, request, index, (home.name,), keys)
    if labels is not None and (is_sure or labels.share_found >= _LEAST_SHARE_OF_BARE_NAMES):
        return _with_pictures(labels, request, home, places)
    if not is_sure:
        return table
    named = (
        f"Column {keys[0].name!r:.60} names pictures such as {listed(sampled_names(keys[0])[:1])}, "
        "but they are not in its folder or below"
        if has_picture_endings(keys[0])
        else "No column names a picture in its folder or below"
    )
    note = f"{named}. To use pictures, choose their folder as the data, with this labels file."
    if is_expected:
        raise DataError(note)
    return replace(table, notes=[*table.notes, note])


def _with_pictures(
    labels: LabelTable, request: ReadRequest, home: Path, places: Sequence[PathParts]
) -> Table:
    """One row for each picture, in the order in which the table first names them."""
    names = [shown(place).replace("//", "/") for place in places]
    request.notes.extend([*labels.table.notes, *unmatched_notes(labels, names)])
    order = [place for place in dict.fromkeys(labels.matches.pictures) if place != ABSENT]
    if not order:
        raise DataError(f"No picture that it names was found: {listed(labels.names, 3)}.")
    files = [home.joinpath(*places[place]) for place in order]
    pictures, kept = read_pictures(files, [names[place] for place in order], request)
    used = np.array(order)[kept]
    column = replace(pictures.columns[0], name=request.image_name or labels.key.name)
    table = labelled(replace(pictures, columns=[column]), [labels], used, names, request)
    rows = np.full(len(places) + 1, ABSENT)  # the last is for ABSENT itself
    rows[used] = np.arange(len(used))
    return replace(table, listing=Listing(labels.names, rows[labels.matches.pictures]))


def _places(columns: Sequence[Column], home: Path, deepest: int) -> list[PathParts]:
    """The pictures that the columns may mean. Folders are searched unless every path is right."""
    named = [
        _place(name, home)
        for column in filter(has_picture_endings, columns)
        for name in column.labels
    ]
    found = {place for place in named if place is not None}
    if None in named or not named:
        known = {os.path.normpath(home.joinpath(*place)) for place in found}
        nearby = _nearby(home, deepest)
        found |= {p for p in nearby if os.path.normpath(home.joinpath(*p)) not in known}
    return sorted(found)


def _place(name: str, home: Path) -> PathParts | None:
    text = name.strip().replace("\\", "/")
    # Merely looking at a network path makes Windows sign in to the other machine.
    if text.startswith(("//", "/??/")) or not has_image_suffix(text):
        return None
    place = Path(text).parts if Path(text).is_absolute() else steps_of(text)
    return place if os.path.isfile(home.joinpath(*place)) else None  # noqa: PTH113 (no raise)


def _nearby(home: Path, deepest: int) -> list[PathParts]:
    """The pictures a few folders down; failing those, in a folder such as 'images' beside it."""
    found = _below(home, [()], deepest)
    if found or deepest < _DEEPEST:
        return found
    with suppress(OSError):
        names = [p.name for p in home.parent.iterdir() if parse_name(p.name).side == "features"]
        return _below(home, [("..", name) for name in sorted(names)], deepest + 1)
    return []


def _below(home: Path, starts: Sequence[PathParts], deepest: int) -> list[PathParts]:
    found, waiting = [], deque(starts)
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            break
        place = waiting.popleft()
        with suppress(OSError), os.scandir(home.joinpath(*place)) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if is_hidden(entry.name):
                    continue
                if has_image_suffix(entry.name):
                    found.append((*place, entry.name))
                elif len(place) < deepest and entry.is_dir():
                    waiting.append((*place, entry.name))
    return found
