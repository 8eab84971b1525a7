"""Finds the images in a folder or archive, and the class and split that subfolders give them."""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from gradloom.core.data.readers.archives import Member, PictureFile, open_members
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.readers.usual_names import SplitName, natural_key, parse_name

PathParts = tuple[str, ...]
"""The steps of a path within the folder."""

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".ods", ".parquet")

# HEIC cannot be read, but is listed so that such photos are named instead of passed over.
_SUFFIXES = re.compile(r"\.(png|jpe?g|jpe|jfif|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf])", re.I)
_SIGNATURES = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP", re.DOTALL)
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "@eadir", "$recycle.bin"}


@dataclass(frozen=True, eq=False)
class PictureFolder:
    """The pictures of a folder or a zip archive in natural order, or a picture on its own."""

    path: Path
    places: Sequence[PathParts]
    tables: Sequence[PathParts] = ()
    """The files among them that may be tables."""
    members: Mapping[PathParts, Member] = field(default_factory=dict)
    is_one_picture: bool = False

    @property
    def name(self) -> str:
        return self.path.stem if self.members else self.path.name

    def file(self, place: PathParts) -> PictureFile:
        if self.members:
            return self.members[place]
        return self.path if self.is_one_picture else self.path.joinpath(*place)


@contextmanager
def open_folder(path: Path, notes: list[str]) -> Iterator[PictureFolder]:
    if path.is_dir():
        yield PictureFolder(path, *_find_files(path, notes))
    elif not _is_archive(path):
        yield PictureFolder(path, [(path.name,)], is_one_picture=True)
    else:
        with open_members(path) as members:
            seen = _in_order([place for place in members if not any(map(is_hidden, place))])
            pictures = [place for place in seen if has_image_suffix(place[-1])]
            yield PictureFolder(path, pictures, [p for p in seen if _is_table(p[-1])], members)


def _is_archive(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) == b"PK\x03\x04"


def has_image_suffix(name: str) -> bool:
    return without_suffix(name := name.strip(" \"'")) != name


def without_suffix(name: str) -> str:
    """A file's name without its ending, if that is a picture's."""
    stem, dot, ending = name.rpartition(".")
    return stem if stem and _SUFFIXES.fullmatch(dot + ending) else name


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def _is_table(name: str) -> bool:
    return name.lower().endswith(TABLE_SUFFIXES)


def file_size(file: PictureFile) -> int:
    with suppress(OSError):
        return file.info.file_size if isinstance(file, Member) else file.stat().st_size
    return 0


def is_image(path: Path) -> bool:
    """Whether a file is an image: by its name, so that a damaged one counts, or its first bytes."""
    if _SUFFIXES.fullmatch(path.suffix):
        return path.is_file() or (path.is_symlink() and not path.exists())
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return _SIGNATURES.match(stream.read(12)) is not None
    except OSError:
        return False


def shown(place: PathParts) -> str:
    """A path as text that any file can hold, and that is the same on every system."""
    return unicodedata.normalize("NFC", os.fsencode("/".join(place)).decode(errors="replace"))


def _find_files(root: Path, notes: list[str]) -> tuple[list[PathParts], list[PathParts]]:
    """The images and the tables below a folder. No folder is entered twice, so loops end."""
    found: list[PathParts] = []
    tables: list[PathParts] = []
    entered = set(root.resolve().parents)
    waiting: deque[PathParts] = deque([()])
    report = reporter("Looking for pictures", 1)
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
            if is_image(path):
                found.append((*place, path.name))
            elif os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises if access is denied
                # Links wait, so that a folder goes by its own name.
                (waiting.append if path.is_symlink() else waiting.appendleft)((*place, path.name))
            elif _is_table(path.name) and os.path.isfile(path):  # noqa: PTH113 - likewise
                tables.append((*place, path.name))
    return _in_order(found), _in_order(tables)


def _in_order(places: Sequence[PathParts]) -> list[PathParts]:
    return sorted(places, key=lambda place: [natural_key(step) for step in place])


def classes_and_splits(places: Sequence[PathParts]) -> tuple[list[str], list[SplitName | None]]:
    """Each image's class and split. The class is empty for one in no class folder."""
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
