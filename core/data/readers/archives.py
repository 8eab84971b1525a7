"""Reads the files of a zip archive where they are, without unpacking it."""

import io
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal

from gradloom.core.base.errors import DataError, FileError
from gradloom.core.base.limits import format_bytes

_LARGEST_MEMBER = 1 << 29
_IS_LOCKED, _HAS_UTF8_NAME = 0x1, 0x800


@dataclass(frozen=True)
class Member:
    """A file in an open archive. It can be read from any thread."""

    archive_path: Path
    name: str
    info: zipfile.ZipInfo = field(repr=False, compare=False)
    archive: zipfile.ZipFile = field(repr=False, compare=False)
    lock: threading.Lock = field(repr=False, compare=False)

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        size = self.info.file_size
        if self.info.flag_bits & _IS_LOCKED:
            raise DataError("it is locked with a password, so unpack the archive first")
        if size > _LARGEST_MEMBER:
            raise DataError(f"it unpacks to more than {format_bytes(_LARGEST_MEMBER)}")
        # Python unpacks the other methods without a limit.
        if self.info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DataError("it is packed in an unusual way, so unpack the archive first")
        try:
            with self.lock, self.archive.open(self.info) as stream:
                return io.BytesIO(stream.read(size))
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError):
            raise DataError("it is damaged or cut short") from None


MediaFile = Path | Member


def file_size(file: MediaFile) -> int:
    with suppress(OSError):
        return file.info.file_size if isinstance(file, Member) else file.stat().st_size
    return 0


@contextmanager
def open_members(path: Path) -> Iterator[dict[tuple[str, ...], Member]]:
    """An archive's files, by the steps of their paths."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise FileError("It is an archive that is damaged or cut short.") from None
    with archive:
        lock, members = threading.Lock(), {}
        for info in archive.infolist():
            name = _name_of(info).replace("\\", "/")
            place = tuple(step for step in name.split("/") if step not in ("", "."))
            if place and not name.endswith("/"):
                members[place] = Member(path, name, info, archive, lock)
        yield members


def _name_of(info: zipfile.ZipInfo) -> str:
    """macOS and Linux write names in UTF-8 without saying so."""
    if info.flag_bits & _HAS_UTF8_NAME:
        return info.filename
    try:
        return info.filename.encode("cp437").decode()
    except UnicodeError:
        return info.filename
