"""Finds the media in a folder or archive, and the class and split that subfolders give them."""

import os
import unicodedata
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from gradloom.core.base.formatting import counted
from gradloom.core.data.readers.archives import MediaFile, Member, open_members
from gradloom.core.data.readers.media.medium import MEDIA, Medium, medium_named, medium_of
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.readers.usual_names import SplitName, natural_key, parse_name

PathParts = tuple[str, ...]
"""The steps of a path within the folder."""

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".ods", ".parquet")

_SYSTEM_NAMES = {"__macosx", "thumbs.db", "@eadir", "$recycle.bin"}


@dataclass(frozen=True, eq=False)
class MediaFolder:
    """The pictures or recordings of a folder or zip archive in natural order, or one alone."""

    path: Path
    medium: Medium
    places: Sequence[PathParts]
    tables: Sequence[PathParts] = ()
    """The files among them that may be tables."""
    members: Mapping[PathParts, Member] = field(default_factory=dict)
    is_one_file: bool = False

    @property
    def name(self) -> str:
        return self.path.stem if self.members else self.path.name

    def file(self, place: PathParts) -> MediaFile:
        if self.members:
            return self.members[place]
        return self.path if self.is_one_file else self.path.joinpath(*place)


@contextmanager
def open_folder(
    path: Path, notes: list[str], expected: Medium | None = None
) -> Iterator[MediaFolder]:
    """Where it holds files of both media, those that are `expected`, or else the commoner."""
    if path.is_dir():
        found, tables = _find_files(path, notes)
        yield MediaFolder(path, *_of_one_medium(found, expected, notes), tables)
    elif not _is_archive(path):
        yield MediaFolder(path, medium_of(path) or MEDIA[0], [(path.name,)], is_one_file=True)
    else:
        with open_members(path) as members:
            seen = _in_order([place for place in members if not any(map(is_hidden, place))])
            found = {place: medium for place in seen if (medium := medium_named(place[-1]))}
            tables = [place for place in seen if _is_table(place[-1])]
            yield MediaFolder(path, *_of_one_medium(found, expected, notes), tables, members)


def _of_one_medium(
    found: Mapping[PathParts, Medium], expected: Medium | None, notes: list[str]
) -> tuple[Medium, list[PathParts]]:
    counts = Counter(found.values())
    chosen = expected if expected and counts[expected] else max(MEDIA, key=counts.__getitem__)
    for other in counts.keys() - {chosen}:
        notes.append(f"Its {chosen.noun}s are read, and not {counted(counts[other], other.noun)}.")
    return chosen, _in_order([place for place, medium in found.items() if medium is chosen])


def _is_archive(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) == b"PK\x03\x04"


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def _is_table(name: str) -> bool:
    return name.lower().endswith(TABLE_SUFFIXES)


def shown(place: PathParts) -> str:
    """A path as text that any file can hold, and that is the same on every system."""
    return unicodedata.normalize("NFC", os.fsencode("/".join(place)).decode(errors="replace"))


def _find_files(root: Path, notes: list[str]) -> tuple[dict[PathParts, Medium], list[PathParts]]:
    """The media and the tables below a folder. No folder is entered twice, so loops end."""
    found: dict[PathParts, Medium] = {}
    tables: list[PathParts] = []
    entered = set(root.resolve().parents)
    waiting: deque[PathParts] = deque([()])
    report = reporter("Looking for files", 1)
    while waiting:
        place = waiting.popleft()
        folder = root.joinpath(*place)
        if (real := folder.resolve()) in entered:
            continue
        entered.add(real)
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            if not place:
                raise
            notes.append(f"The folder {shown(place)!r} was skipped: {error.strerror}.")
            continue
        for path in paths:
            report(0)
            if is_hidden(path.name):
                continue
            if medium := medium_of(path):
                found[*place, path.name] = medium
            elif os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises if access is denied
                # Links wait, so that a folder goes by its own name.
                (waiting.append if path.is_symlink() else waiting.appendleft)((*place, path.name))
            elif _is_table(path.name) and os.path.isfile(path):  # noqa: PTH113 - likewise
                tables.append((*place, path.name))
    return found, _in_order(tables)


def _in_order(places: Sequence[PathParts]) -> list[PathParts]:
    return sorted(places, key=lambda place: [natural_key(step) for step in place])


def classes_and_splits(places: Sequence[PathParts]) -> tuple[list[str], list[SplitName | None]]:
    """Each file's class and split. The class is empty for one in no class folder."""
    folders = _unwrapped([place[:-1] for place in places])
    by_name = _split_folders({folder[0] for folder in folders if folder})
    splits = [by_name.get(folder[0]) if folder else None for folder in folders]
    if by_name:
        folders = _unwrapped(
            [
                _inside(folder) if split else ()
                for folder, split in zip(folders, splits, strict=True)
            ]
        )
    return [shown(folder[:1]) for folder in folders], splits


def _unwrapped(folders: list[PathParts]) -> list[PathParts]:
    """The paths without the leading folders that have no other beside them."""
    while len({folder[0] for folder in folders if folder}) == 1:
        folders = [folder[1:] for folder in folders]
    return folders


def _inside(folder: PathParts) -> PathParts:
    """The path below a split's folder, which unpacking an archive often doubles."""
    return folder[2:] if folder[1:2] == folder[:1] else folder[1:]


def _split_folders(names: set[str]) -> dict[str, SplitName]:
    """The folders that name splits.

    It takes two whose names differ in the split alone: 'train' beside 'car' is a class.
    """
    groups: dict[str, dict[str, SplitName]] = {}
    for name in sorted(names):
        stem, split, _, _ = parse_name(name)
        if split is not None:
            groups.setdefault(stem.casefold(), {})[name] = split
    return next((group for group in groups.values() if len(set(group.values())) > 1), {})
