"""Reads a table that lists pictures or recordings, with those in the place of their names."""

import os
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gradloom.core.base.errors import DataError, listed
from gradloom.core.data.readers.media.folders import PathParts, is_hidden, shown
from gradloom.core.data.readers.media.label_tables import (
    LabelTable,
    Reader,
    has_media_endings,
    is_named_for_files,
    match_table,
    medium_listed,
    read_plainly,
    sampled_names,
    unmatched_notes,
)
from gradloom.core.data.readers.media.matching import ABSENT, FileIndex, steps_of
from gradloom.core.data.readers.media.medium import MEDIA, Medium, medium_among, medium_named
from gradloom.core.data.readers.media.reader import READERS, labelled
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.usual_names import parse_name
from gradloom.core.data.table import Column, Listing, Table

_DEEPEST, _MOST_FOLDERS = 3, 2000
# Names without an ending are taken for files only in so narrow a table, and if nearly all fit.
_MOST_COLUMNS_BESIDE_BARE_NAMES, _LEAST_SHARE_OF_BARE_NAMES = 3, 0.9


def read_with_files(read: Reader, request: ReadRequest, home: Path) -> Table:
    """A table as `read` gives it, or with its files if it lists some near the folder `home`."""
    expected = medium_among(request.kinds.values())
    is_expected = expected is not None
    if not is_expected and request.only is not None:
        return read(request)
    table = read_plainly(read, request)
    if is_expected and any(column.values.ndim > 1 for column in table.columns):
        return read(request)  # the pixels themselves, as lists in a Parquet file
    free = [
        c for c in table.columns if request.kind_of(c.name) in (None, expected and expected.kind)
    ]
    keys = [c for c in free if request.kind_of(c.name)] or list(filter(has_media_endings, free))
    is_sure = is_expected or bool(keys)
    if not is_sure and len(table.columns) <= _MOST_COLUMNS_BESIDE_BARE_NAMES:
        keys = list(filter(is_named_for_files, free))
    if not (keys := keys or free * is_expected):
        return table
    medium = expected or medium_listed(keys[0])
    places = _places(keys, home, _DEEPEST if is_sure else 1, [medium] if medium else MEDIA)
    counts = Counter(medium_named(place[-1]) for place in places)
    medium = medium or max(MEDIA, key=counts.__getitem__)
    places, noun = [place for place in places if medium.has_suffix(place[-1])], medium.noun
    index = FileIndex([(home.name, *place) for place in places], medium)
    labels = match_table(request.path.name, table, read, request, index, (home.name,), keys)
    if labels is not None and (is_sure or labels.share_found >= _LEAST_SHARE_OF_BARE_NAMES):
        return _with_files(labels, request, home, places)
    if not is_sure:
        return table
    named = (
        f"Column {keys[0].name!r:.60} names {noun}s such as {listed(sampled_names(keys[0])[:1])}, "
        "but they are not in its folder or below"
        if has_media_endings(keys[0])
        else f"No column names a {noun} in its folder or below"
    )
    note = f"{named}. To use {noun}s, choose their folder as the data, with this labels file."
    if is_expected:
        raise DataError(note)
    return replace(table, notes=[*table.notes, note])


def _with_files(
    labels: LabelTable, request: ReadRequest, home: Path, places: Sequence[PathParts]
) -> Table:
    """One row for each file, in the order in which the table first names them."""
    medium = labels.medium
    names = [shown(place).replace("//", "/") for place in places]
    request.notes.extend([*labels.table.notes, *unmatched_notes(labels, names)])
    order = [place for place in dict.fromkeys(labels.matches.files) if place != ABSENT]
    if not order:
        raise DataError(f"No {medium.noun} that it names was found: {listed(labels.names, 3)}.")
    files = [home.joinpath(*places[place]) for place in order]
    alone, kept = READERS[medium](files, [names[place] for place in order], request)
    used = np.array(order)[kept]
    column = replace(alone.columns[0], name=request.name_for(medium.kind) or labels.key.name)
    table = labelled(replace(alone, columns=[column]), [labels], used, names, request)
    rows = np.full(len(places) + 1, ABSENT)  # the last is for ABSENT itself
    rows[used] = np.arange(len(used))
    return replace(table, listing=Listing(labels.names, rows[labels.matches.files]))


def _places(
    columns: Sequence[Column], home: Path, deepest: int, media: Sequence[Medium]
) -> list[PathParts]:
    """The files that the columns may mean. Folders are searched unless every path is right."""
    named = [
        _place(name, home)
        for column in filter(has_media_endings, columns)
        for name in column.labels
    ]
    found = {place for place in named if place is not None}
    if None in named or not named:
        known = {os.path.normpath(home.joinpath(*place)) for place in found}
        nearby = _nearby(home, deepest, media)
        found |= {p for p in nearby if os.path.normpath(home.joinpath(*p)) not in known}
    return sorted(found)


def _place(name: str, home: Path) -> PathParts | None:
    text = name.strip().replace("\\", "/")
    # Merely looking at a network path makes Windows sign in to the other machine.
    if text.startswith(("//", "/??/")) or not medium_named(text):
        return None
    place = Path(text).parts if Path(text).is_absolute() else steps_of(text)
    return place if os.path.isfile(home.joinpath(*place)) else None  # noqa: PTH113 (no raise)


def _nearby(home: Path, deepest: int, media: Sequence[Medium]) -> list[PathParts]:
    """The files a few folders down; failing those, in a folder such as 'images' beside it."""
    found = _below(home, [()], deepest, media)
    if found or deepest < _DEEPEST:
        return found
    with suppress(OSError):
        names = [p.name for p in home.parent.iterdir() if parse_name(p.name).side == "features"]
        return _below(home, [("..", name) for name in sorted(names)], deepest + 1, media)
    return []


def _below(
    home: Path, starts: Sequence[PathParts], deepest: int, media: Sequence[Medium]
) -> list[PathParts]:
    found, waiting = [], deque(starts)
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            break
        place = waiting.popleft()
        with suppress(OSError), os.scandir(home.joinpath(*place)) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if is_hidden(entry.name):
                    continue
                if medium_named(entry.name) in media:
                    found.append((*place, entry.name))
                elif len(place) < deepest and entry.is_dir():
                    waiting.append((*place, entry.name))
    return found
