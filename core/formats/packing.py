"""Puts a document's packed data into its file, and unpacks it into the cache on opening."""

import secrets
from contextlib import suppress
from pathlib import Path

from gradloom.core.base.errors import FileError
from gradloom.core.document.document import Document
from gradloom.core.document.packed import PackedData, packed_digest, unpacked_folder
from gradloom.core.document.sources import files_of
from gradloom.core.formats import disk
from gradloom.core.formats.graph_file.entries import PackedEntry


def packed_entry(document: Document) -> PackedEntry | None:
    """The packed data, for as long as the document or its lesson reads it."""
    fixed = document.lesson and document.lesson.data
    paths = files_of(fixed.source if fixed else None) + files_of(document.data_source)
    if (digest := next(filter(None, map(packed_digest, paths)), None)) is None:
        return None
    packed = document.packed_data
    if packed is None or packed.digest != digest:  # pickling has left it behind
        packed = _read_back(unpacked_folder(digest))
    if packed.digest != digest:
        raise FileError("Its unpacked data has been changed or removed. Open the exercise again.")
    return PackedEntry(digest=digest, files=dict(sorted(packed.files.items())))


def packed_of(entry: PackedEntry) -> PackedData:
    packed = PackedData(entry.files)
    if packed.digest != entry.digest:
        raise FileError("The data that is packed into it has been changed or damaged.")
    unpack(packed)
    return packed


def unpack(packed: PackedData) -> None:
    """Make its folder hold these files and no others. Those that are right are left alone."""
    folder = packed.folder
    with disk.naming("unpack the data into", folder):
        for name in _names_in(folder) - packed.files.keys():
            if not name.rpartition("/")[2].startswith("."):  # which another process is writing
                (folder / name).unlink(missing_ok=True)
        for name, content in packed.files.items():
            with suppress(OSError):
                if (folder / name).read_bytes() == content:
                    continue
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            _write(folder / name, content)


def _write(path: Path, content: bytes) -> None:
    """In one move, as another process may be reading it. A cache needs no flush to disk."""
    partial = path.with_name(f".{secrets.token_hex(8)}")
    partial.write_bytes(content)
    partial.replace(path)


def _names_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def _read_back(folder: Path) -> PackedData:
    return PackedData({name: (folder / name).read_bytes() for name in _names_in(folder)})
