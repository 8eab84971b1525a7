"""Loads npy, npz and IDX files. A header is checked before memory is set aside for its array."""

import gzip
import io
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, Literal

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import MAX_RANK, format_bytes, require_memory
from gradloom.core.data.readers.progress import reporter

_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP_MAGIC = b"\x1f\x8b"
_MOST_INFLATION = 1032  # deflate cannot pack tighter
_LONGEST_HEADER = 1 << 20
_CHUNK_BYTES = 1 << 22
_COPIES = 2  # joining parts or changing the layout makes another

_Stream = IO[bytes] | gzip.GzipFile


def is_idx(path: Path) -> bool:
    try:
        with _opened(path) as (stream, _):
            return _is_idx_magic(stream.read(4))
    except DataError:
        return False


def load_array(path: Path) -> Array:
    """An npy or IDX file, whichever it is."""
    return load_idx(path) if is_idx(path) else load_npy(path)


def load_npy(path: Path) -> Array:
    with _opened(path) as (stream, most_bytes):
        return _npy(stream, most_bytes, "It")


def load_idx(path: Path) -> Array:
    with _opened(path) as (stream, most_bytes):
        magic = stream.read(4)
        if not _is_idx_magic(magic):
            raise DataError("It is not an IDX file.")
        shape = np.frombuffer(_exactly(stream, 4 * magic[3]), ">u4").tolist()
        array = _body(stream, tuple(shape), np.dtype(_IDX_DTYPES[magic[2]]), "C", most_bytes, "It")
        if stream.read(1):  # reaching the end also makes gzip compare its checksum
            raise DataError("It is longer than its header says, so it is damaged. Copy it again.")
        return array


def load_npz(path: Path) -> dict[str, Array]:
    with _damage_explained(), zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if member.filename.endswith(".npy") and not member.filename.startswith("__MACOSX/")
        ]
        if not members:
            raise DataError("It holds no arrays. If it is an archive of other files, unpack it.")
        require_memory(_COPIES * sum(member.file_size for member in members), "Unpacking it")
        arrays = {}
        for member in members:
            is_locked = member.flag_bits & 1
            if is_locked or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise DataError("It is not packed as NumPy packs. Save it again with numpy.savez.")
            name = member.filename.removesuffix(".npy")
            with archive.open(member) as stream:
                arrays[name] = _npy(stream, member.file_size, f"Its array {name!r:.60}")
        return arrays


def _is_idx_magic(magic: bytes) -> bool:
    return (
        len(magic) == 4
        and magic[:2] == b"\0\0"
        and magic[2] in _IDX_DTYPES
        and 1 <= magic[3] <= MAX_RANK
    )


@contextmanager
def _opened(path: Path) -> Iterator[tuple[_Stream, int]]:
    """The file's content, unpacked if it is gzipped, and the most bytes that it can hold."""
    size = path.stat().st_size
    with _damage_explained(), path.open("rb") as stream:
        if stream.peek(2).startswith(_GZIP_MAGIC):
            with gzip.GzipFile(fileobj=stream) as unpacked:
                yield unpacked, size * _MOST_INFLATION
        else:
            yield stream, size


@contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise DataError("It is cut short. Copy or download it again.") from None
    except (zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, NotImplementedError, UnicodeError):
        raise DataError("It is damaged or cut short. Copy or download it again.") from None


def _exactly(stream: _Stream, count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise EOFError
    return data


def _npy(stream: _Stream, most_bytes: int, subject: str) -> Array:
    if stream.read(len(np.lib.format.MAGIC_PREFIX)) != np.lib.format.MAGIC_PREFIX:
        raise DataError(f"{subject} is not in NumPy's npy format. Save it with numpy.save.")
    version = _exactly(stream, 2)[0]
    length = int.from_bytes(_exactly(stream, 2 if version == 1 else 4), "little")
    damaged = DataError(f"{subject} has a damaged header. Save it again with numpy.save.")
    if length > _LONGEST_HEADER:
        raise damaged
    # NumPy offers no reader for version 3, which differs from 2 only in being UTF-8.
    text = _exactly(stream, length).decode("utf-8" if version == 3 else "latin-1")
    header = text.encode("latin-1", "backslashreplace")
    try:
        shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(
            io.BytesIO(len(header).to_bytes(4, "little") + header), max_header_size=len(header)
        )
    except (ValueError, TypeError, IndexError, SyntaxError, TokenError, RecursionError):
        raise damaged from None
    if min(shape, default=0) < 0 or dtype.shape or not dtype.itemsize:
        raise damaged
    if dtype.hasobject:
        raise DataError(
            f"{subject} holds pickled Python objects, which could run code and are never loaded. "
            "Save numbers or text instead, as with array.astype(float) or array.astype(str)."
        )
    lengths = tuple(map(int, shape))
    return _body(stream, lengths, dtype, "F" if is_fortran else "C", most_bytes, subject)


def _body(
    stream: _Stream,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    order: Literal["C", "F"],
    most_bytes: int,
    subject: str,
) -> Array:
    if len(shape) > MAX_RANK:
        raise DataError(f"{subject} has {len(shape)} axes, and the limit is {MAX_RANK}.")
    if 0 in shape:
        return np.empty(0, dtype)
    size = math.prod(shape) * dtype.itemsize
    if size > most_bytes:
        raise DataError(
            f"{subject} is cut short: its header promises {format_bytes(size)} of "
            "values. Copy or download the file again."
        )
    require_memory(_COPIES * size, subject)
    raw, report = np.empty(size, np.uint8), reporter("Reading arrays", size)
    for start in range(0, size, _CHUNK_BYTES):
        chunk = raw[start : start + _CHUNK_BYTES]
        chunk[:] = np.frombuffer(_exactly(stream, len(chunk)), np.uint8)
        report(start + len(chunk))
    array = raw.view(dtype).reshape(shape, order=order)
    return array.astype(dtype.newbyteorder("="), copy=False)
