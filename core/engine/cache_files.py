"""Reads and writes the files of the kernel caches. Trouble with one costs only time."""

import hashlib
import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def write(path: Path, data: bytes) -> None:
    """Writes atomically, so that other processes see all of it or none."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(data)
            draft.replace(path)


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def write_checked(path: Path, data: bytes) -> None:
    write(path, _checksum(path, data) + data)


def read_checked(path: Path) -> bytes | None:
    """A file's data; None if it is missing or damaged, or was written for another path."""
    whole = read(path)
    checksum, data = whole[:_CHECKSUM_BYTES], whole[_CHECKSUM_BYTES:]
    return data if _checksum(path, data) == checksum else None


def _checksum(path: Path, data: bytes) -> bytes:
    """A hash of the data and of the file's and folder's names, which say what it was made from."""
    return hashlib.sha256(os.fsencode(f"{path.parent.name}/{path.name}\0") + data).digest()


def mark_used(path: Path) -> None:
    """Puts a file at the back of the queue for eviction."""
    with suppress(OSError):
        os.utime(path)


def evict(folders: Iterable[Path], limit: int) -> None:
    """If the folders hold more than `limit` files, deletes the least recently used.

    It leaves half as many, so that most calls need only count them.
    """
    with suppress(OSError):  # such as another process that is doing the same
        folders = list(folders)
        files = [entry for folder in folders for entry in os.scandir(folder) if entry.is_file()]
        if len(files) <= limit:
            return
        files.sort(key=lambda entry: entry.stat().st_mtime, reverse=True)
        for entry in files[limit // 2 :]:
            Path(entry).unlink(missing_ok=True)
        for folder in folders:
            with suppress(OSError):  # only an empty one goes
                folder.rmdir()
