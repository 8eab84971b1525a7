"""Gathers the files that a data source reads, to be packed into an exercise."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gradloom.core.base.errors import DataError, GradloomError
from gradloom.core.data import Dataset, load_source, read_table
from gradloom.core.data.readers.arrays.reader import usual_files
from gradloom.core.data.readers.files import format_of, naming
from gradloom.core.data.readers.media.folders import open_folder
from gradloom.core.document.packed import PackedData, require_packable
from gradloom.core.document.sources import FileData, files_of
from gradloom.core.document.state import TrainingSettings
from gradloom.core.evaluation.cases import fixed_sample
from gradloom.core.formats.packing import unpack

_ROWS_COMPARED = 64


def packed_source(source: FileData, settings: TrainingSettings) -> tuple[FileData, PackedData]:
    """The source as it reads its packed files, which are known to give the same data set."""
    original = load_source(source, settings)
    # The tables that lie among pictures may be private, so they go in only if they are needed.
    for with_tables in (False, True):
        with naming(source.origin):
            moved, packed = _packed(source, with_tables)
        is_new = not packed.folder.exists()
        unpack(packed)
        with suppress(GradloomError):
            if _is_same(load_source(moved, settings), original):
                return moved, packed
        if is_new:
            shutil.rmtree(packed.folder, ignore_errors=True)
    raise DataError(
        f"The data in '{source.origin}' reads differently once it is packed, so it needs files "
        "from elsewhere. Put all of its files into one folder, and import that."
    )


def _packed(source: FileData, with_tables: bool) -> tuple[FileData, PackedData]:
    """Files keep their places beside the origin. No folder above them is named."""
    origin, *others = files_of(source)
    groups = {path: list(_files_for(path, source, with_tables)) for path in (origin, *others)}
    places: dict[Path, str] = {}
    for number, (path, files) in enumerate(groups.items()):
        if path.is_relative_to(origin) and path != origin:
            root, home = origin, places[origin]
        else:
            root = Path(os.path.commonpath([path.parent, *(file.parent for file in files)]))
            home = "data" if root == origin.parent or not number else f"data-{number}"
        for file in (path, *files):
            places.setdefault(file, Path(home, file.relative_to(root)).as_posix())
    every = {file for files in groups.values() for file in files}
    require_packable(len(every), sum(file.stat().st_size for file in every))
    packed = PackedData({places[file]: file.read_bytes() for file in every})

    def inside(path: Path | None) -> Path | None:
        return path and packed.folder / places[path]

    return replace(
        source,
        origin=packed.folder / places[origin],
        reading=replace(source.reading, labels=inside(source.reading.labels)),
        holdout=replace(source.holdout, validation_path=inside(source.holdout.validation_path)),
    ), packed


def _files_for(path: Path, source: FileData, with_tables: bool) -> Iterator[Path]:
    """The file or the folder's media, with what its reader finds by itself."""
    if path == source.reading.labels:
        yield path
        return
    reading = source.reading if path == source.origin else replace(source.reading, labels=None)
    table = read_table(path, reading, source.kinds, is_table=source.is_table)
    if table.reading.labels not in (None, reading.labels):
        yield from filter(None, [table.reading.labels])
    if path.is_dir():
        with open_folder(path, []) as folder:
            media = [path.joinpath(*place) for place in folder.places]
            yield from filter(Path.is_file, media) if media else usual_files(path).values()
            yield from (path.joinpath(*place) for place in folder.tables if with_tables)
        return
    yield path
    if with_tables and format_of(path) in ("npy", "idx"):
        yield from usual_files(path.parent).values()
    if table.listing is not None:
        if absolute := next((name for name in table.row_names if Path(name).is_absolute()), None):
            raise DataError(
                f"It lists files by paths on this machine, such as {absolute!r:.120}. Write them "
                "relative to the table."
            )
        yield from (Path(os.path.normpath(path.parent / name)) for name in table.row_names)


def _is_same(packed: Dataset, original: Dataset) -> bool:
    ours, theirs = packed.named_arrays, original.named_arrays
    if {n: a.shape for n, a in ours.items()} != {n: a.shape for n, a in theirs.items()}:
        return False
    rows = fixed_sample(np.arange(len(original.features)), _ROWS_COMPARED)
    return all(map(np.array_equal, packed.split, original.split)) and all(
        np.array_equal(ours[name][rows], theirs[name][rows], equal_nan=True) for name in ours
    )
