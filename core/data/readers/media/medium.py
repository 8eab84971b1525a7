"""The kinds of file of which a data set has one for each row: pictures and recordings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gradloom.core.document.sources import Kind

_SIGNATURE_BYTES = 12


@dataclass(frozen=True)
class Medium:
    """A kind of file, and how to know one."""

    kind: Kind
    """Of the column that such files make. It is also that column's usual name."""
    noun: str
    suffixes: tuple[str, ...]
    signatures: bytes
    """A pattern of a file's first bytes."""
    names_give_classes: bool = False
    """Whether files that lie in no class folder are labelled by how their names begin."""

    def has_suffix(self, name: str) -> bool:
        stem, dot, ending = name.strip(" \"'").rpartition(".")
        return bool(stem) and dot + ending.lower() in self.suffixes

    def holds(self, path: Path) -> bool:
        """Whether the file is one."""
        return medium_of(path) == self  # it may be a copy from a worker

    @cached_property
    def _signatures(self) -> re.Pattern[bytes]:
        return re.compile(self.signatures, re.DOTALL)


def _dotted(endings: str) -> tuple[str, ...]:
    return tuple(f".{ending}" for ending in endings.split())


# HEIC, M4A and WMA cannot be read, but are listed so that such files are named, not passed over.
PICTURES = Medium(
    "image",
    "picture",
    _dotted("png jpg jpeg jpe jfif bmp gif tif tiff webp pbm pgm ppm pnm avif heic heif"),
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP",
)
RECORDINGS = Medium(
    "sound",
    "recording",
    _dotted("wav wave flac ogg oga opus mp3 aif aiff aifc au caf w64 m4a aac wma amr weba"),
    rb"(RIF[FX]|RF64)....WAVE|fLaC[\0\x80]|OggS\0|ID3[\2-\4]\0|FORM....AIF[FC]|....ftypM4A",
    names_give_classes=True,
)
MEDIA = PICTURES, RECORDINGS

_BY_SUFFIX = {suffix: medium for medium in MEDIA for suffix in medium.suffixes}


def medium_of(path: Path) -> Medium | None:
    """A file's medium: by its name, so that a damaged one counts, or else by its first bytes."""
    if medium := _BY_SUFFIX.get(path.suffix.lower()):
        return medium if path.is_file() or (path.is_symlink() and not path.exists()) else None
    try:
        if not path.is_file():
            return None
        with path.open("rb") as stream:
            start = stream.read(_SIGNATURE_BYTES)
    except OSError:
        return None
    return next((medium for medium in MEDIA if medium._signatures.match(start)), None)


def medium_named(name: str) -> Medium | None:
    """The medium that a name's ending shows."""
    return next((medium for medium in MEDIA if medium.has_suffix(name)), None)


def medium_among(kinds: Iterable[Kind | None]) -> Medium | None:
    """The medium that gives one of these kinds of column."""
    wanted = set(kinds)
    return next((medium for medium in MEDIA if medium.kind in wanted), None)


def without_suffix(name: str) -> str:
    """A file's name without its ending, if that is a medium's."""
    stem, dot, ending = name.rpartition(".")
    return stem if stem and dot + ending.lower() in _BY_SUFFIX else name
