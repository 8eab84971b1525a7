"""Finds the images in a folder, and the class and split that their subfolders give them."""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.readers.usual_names import SplitName, natural_key, parse_name

PathParts = tuple[str, ...]
"""The steps of a path within the folder."""

# HEIC cannot be read, but is listed so that such photos are named instead of passed over.
_SUFFIXES = re.compile(r"\.(png|jpe?g|jpe|jfif|bmp|gif|tiff?|webp|p[bgpn]m|avif|hei[cf])", re.I)
_SIGNATURES = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP", re.DOTALL)
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "@eadir", "$recycle.bin"}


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


def find_images(root: Path, notes: list[str]) -> list[PathParts]:
    """The images below a folder, in natural order. No folder is entered twice, so loops end."""
    found: list[PathParts] = []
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
            if path.name.startswith(".") or path.name.lower() in _SYSTEM_NAMES:
                continue
            if is_image(path):
                found.append((*place, path.name))
            elif os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises if access is denied
                # Links wait, so that a folder goes by its own name.
                (waiting.append if path.is_symlink() else waiting.appendleft)((*place, path.name))
    return sorted(found, key=lambda place: [natural_key(step) for step in place])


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
