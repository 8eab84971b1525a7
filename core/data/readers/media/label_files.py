"""The tables that label a folder's files: the one that was chosen, or those that are noticed."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gradloom.core.base.errors import DataError, FileError, GradloomError, listed
from gradloom.core.data.readers.archives import MediaFile, Member, file_size
from gradloom.core.data.readers.media.folders import (
    TABLE_SUFFIXES,
    MediaFolder,
    PathParts,
    shown,
)
from gradloom.core.data.readers.media.label_tables import (
    LabelTable,
    Reader,
    has_media_endings,
    match_table,
    read_plainly,
)
from gradloom.core.data.readers.media.matching import FileIndex
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.usual_names import parse_name
from gradloom.core.data.table import AmbiguityError, Table

_LABEL_WORDS = {"annotations", "annotation", "metadata", "truth", "groundtruth"}
_ANSWER_WORDS = {"submission", "prediction", "predictions", "results"}
_MOST_TABLES_TRIED = 12
_BYTES_TRIED, _BYTES_TRIED_A_FILE = 1 << 22, 1 << 10
# Any table's row numbers match some of 1.png, 2.png and so on.
_LEAST_SHARE, _LEAST_SHARE_OF_BARE_NAMES = 0.5, 0.9


class _Candidate(NamedTuple):
    title: str
    file: MediaFile
    home: PathParts
    """Its folder, from the one that was read. Empty if it lies outside."""


class Labels(NamedTuple):
    """Tables with the same columns, of which no two name one file."""

    tables: Sequence[LabelTable] = ()
    path: Path | None = None
    """The one table's file, unless that is in an archive."""


def chosen_labels(read: Reader, request: ReadRequest, folder: MediaFolder) -> Labels:
    path = request.reading.labels
    assert path is not None
    noun = folder.medium.noun
    is_inside = path.is_relative_to(folder.path)
    home = (folder.name, *path.parent.relative_to(folder.path).parts) if is_inside else ()
    try:
        table, labels = _read(read, request, _Candidate(path.name, path, home), _index(folder))
    except AmbiguityError as doubt:
        raise AmbiguityError(
            f"In {path.name!r:.80}: {doubt}", doubt.option, doubt.choices
        ) from None
    except (GradloomError, OSError) as error:
        kind = DataError if isinstance(error, DataError) else FileError
        cause = f"{error.strerror}." if isinstance(error, OSError) else error
        raise kind(f"Its labels in '{path}' cannot be read. {cause}") from None
    if labels is None:
        raise DataError(
            f"No column of {path.name!r:.80} names its {noun}s, which are called "
            f"{listed([shown(place) for place in folder.places], 2)}. "
            f"The columns are {listed(table.names, 10)}."
        )
    if not labels.others:
        raise DataError(f"{path.name!r:.80} names the {noun}s, but has no column of labels.")
    if not labels.matches.found and not labels.matches.doubts:
        raise DataError(f"No row of {path.name!r:.80} names one of its {noun}s.")
    return Labels([labels], path)


def noticed_labels(
    read: Reader, request: ReadRequest, folder: MediaFolder, notes: list[str], is_needed: bool
) -> Labels:
    """The tables in or beside a folder that name its files. It asks if two compete.

    Unless one `is_needed`, those beside the folder are opened only if their names say labels.
    """
    likely = (c for c in _candidates(folder) if is_needed or c.home or _says_labels(c.title))
    candidates = sorted(likely, key=lambda c: not _says_labels(c.title))
    request = replace(request, is_silent=True)
    index = _index(folder) if candidates else FileIndex([], folder.medium)
    noun = folder.medium.noun
    found: list[tuple[_Candidate, LabelTable]] = []
    for candidate in candidates[:_MOST_TABLES_TRIED]:
        try:
            labels = _read(read, request, candidate, index)[1]
        except (GradloomError, OSError) as error:
            if _says_labels(candidate.title):
                notes.append(
                    f"{candidate.title!r:.80} may hold labels, but was not read. {error} "
                    "To use it, choose it as the labels file."
                )
            continue
        if labels is not None and _is_convincing(candidate, labels, len(index)):
            found.append((candidate, labels))
    if not found:
        return Labels()

    def rank(pair: tuple[_Candidate, LabelTable]) -> tuple[bool, int]:
        return bool(pair[0].home), len(pair[1].matches.found)

    (first, best), *rest = sorted(found, key=rank, reverse=True)
    tables, covered = [best], best.matches.found
    for other, labels in rest:
        if covered.isdisjoint(labels.matches.found):
            if [c.name for c in labels.others] == [c.name for c in best.others]:
                tables.append(labels)
                covered |= labels.matches.found
        elif rank((other, labels)) == rank((first, best)):
            paths = {c.title: c.file for c in (first, other) if isinstance(c.file, Path)}
            doubt = f"Both {first.title!r:.80} and {other.title!r:.80} name its {noun}s."
            if len(paths) < 2:
                raise DataError(f"{doubt} Unpack one, and choose it as the labels file.")
            choices: dict[str, object] = {f"Use {title}": path for title, path in paths.items()}
            raise AmbiguityError(f"{doubt} Choose the labels file.", "labels", choices)
        else:
            notes.append(f"{other.title!r:.80} also names some of the {noun}s, and is not used.")
    return Labels(tables, first.file if len(tables) == 1 and isinstance(first.file, Path) else None)


def _index(folder: MediaFolder) -> FileIndex:
    return FileIndex([(folder.name, *place) for place in folder.places], folder.medium)


def _read(
    read: Reader, request: ReadRequest, candidate: _Candidate, index: FileIndex
) -> tuple[Table, LabelTable | None]:
    title, file, home = candidate
    if isinstance(file, Member):
        with tempfile.TemporaryDirectory() as scratch:
            (copy := Path(scratch, "table")).write_bytes(file.open("rb").read())
            table, labels = _read(read, request, candidate._replace(file=copy), index)
            for column in labels.others if labels else ():
                _ = column.as_typed  # which reads the file again, and keeps the result
            return table, labels
    reading = replace(request.reading, labels=None, image_shape=None, image_transform=None)
    request = replace(request, path=file, reading=reading, notes=[])
    table = read_plainly(read, request)
    return table, match_table(title, table, read, request, index, home)


def _candidates(folder: MediaFolder) -> Iterator[_Candidate]:
    found = [
        _Candidate(shown(place), folder.file(place), (folder.name, *place[:-1]))
        for place in folder.tables
    ]
    with suppress(OSError):
        found += [
            _Candidate(path.name, path, ())
            for path in sorted(folder.path.parent.iterdir())
            if path.suffix.lower() in TABLE_SUFFIXES and path.name[0] != "." and path.is_file()
        ]
    most_bytes = _BYTES_TRIED + _BYTES_TRIED_A_FILE * len(folder.places)
    split = parse_name(folder.name).split
    for candidate in found:
        name = parse_name(Path(candidate.title).stem)
        is_for_another = not candidate.home and split and name.split not in (None, split)
        is_prose = candidate.title.lower().endswith(".txt") and not _says_labels(candidate.title)
        is_answers = not _ANSWER_WORDS.isdisjoint(name.rest)
        if not (is_for_another or is_prose or is_answers or file_size(candidate.file) > most_bytes):
            yield candidate


def _says_labels(title: str) -> bool:
    _, split, side, rest = parse_name(Path(title).stem)
    return side == "target" or (split is not None and not rest) or bool(_LABEL_WORDS & set(rest))


def _is_convincing(candidate: _Candidate, labels: LabelTable, files: int) -> bool:
    """Whether a table that nobody chose is about these files, and is not a model's answers."""
    names = [column.name.partition(" ")[0] for column in labels.others]
    if not names or "prediction" in names:
        return False
    if labels.matches.has_other_folders and not (candidate.home or _says_labels(candidate.title)):
        return False
    shares = len(labels.matches.found) / files, labels.share_found
    if has_media_endings(labels.key) or _says_labels(candidate.title):
        return max(shares) >= _LEAST_SHARE
    return min(shares) >= _LEAST_SHARE_OF_BARE_NAMES
