"""Loads npy, npz and IDX files. A header is checked before room is set aside for its array."""

import gzip
import io
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from gradloom.core.base.array_cache import Entry, cached, can_keep, new_array, release_pages
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.lazy_arrays import is_too_large_to_hold
from gradloom.core.base.limits import MAX_RANK, format_bytes
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.readers.usual_names import SPLITS, parse_name

_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP_MAGIC = b"\x1f\x8b"
_MOST_INFLATION = 1032  # deflate cannot pack tighter
_LONGEST_HEADER = 1 << 20
_CHUNK_BYTES = 1 << 22
_MOST_CHANNELS = 4

_Stream = IO[bytes] | gzip.GzipFile


class _Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_fortran: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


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
    return _cached(_read_npy, path)[""]


def load_idx(path: Path) -> Array:
    return _cached(_read_idx, path)[""]


def load_npz(path: Path) -> dict[str, Array]:
    return _cached(_read_npz, path)


def _cached(read: Callable[[Path], dict[str, Array]], path: Path) -> dict[str, Array]:
    """The cache holds a copy, since a file that is rewritten under its map crashes the process."""
    return dict(cached(read.__name__, lambda: Entry(read(path)), [path]).arrays)


def _read_npy(path: Path) -> dict[str, Array]:
    with _opened(path) as (stream, most_bytes):
        header = _npy_header(stream, most_bytes, "It")
        is_mappable = header.dtype.isnative and not isinstance(stream, gzip.GzipFile)
        if is_mappable and is_too_large_to_hold(header.size) and not can_keep(header.size):
            _require_length(header, most_bytes - stream.tell(), "It")
            order: Literal["C", "F"] = "F" if header.is_fortran else "C"
            in_place = np.memmap(path, header.dtype, "r", stream.tell(), header.shape, order)
            return {"": np.asarray(in_place)}
        return {"": _filled(_room(header, "It"), stream, header)}


def _read_idx(path: Path) -> dict[str, Array]:
    with _opened(path) as (stream, most_bytes):
        magic = stream.read(4)
        if not _is_idx_magic(magic):
            raise DataError("It is not an IDX file.")
        shape = np.frombuffer(_exactly(stream, 4 * magic[3]), ">u4").tolist()
        header = _Header(tuple(shape), np.dtype(_IDX_DTYPES[magic[2]]))
        _require_length(header, most_bytes, "It")
        array = _filled(_room(header, "It"), stream, header)
        if stream.read(1):  # reaching the end also makes gzip compare its checksum
            raise DataError("It is longer than its header says, so it is damaged. Copy it again.")
        return {"": array}


def _read_npz(path: Path) -> dict[str, Array]:
    with _damage_explained(), zipfile.ZipFile(path) as archive:
        members = {
            member.filename.removesuffix(".npy"): member
            for member in archive.infolist()
            if member.filename.endswith(".npy") and not member.filename.startswith("__MACOSX/")
        }
        if not members:
            raise DataError("It holds no arrays. If it is an archive of other files, unpack it.")
        headers, starts = {}, {}
        for name, member in members.items():
            is_locked = member.flag_bits & 1
            if is_locked or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise DataError("It is not packed as NumPy packs. Save it again with numpy.savez.")
            with archive.open(member) as stream:
                most_bytes = min(member.file_size, member.compress_size * _MOST_INFLATION)
                headers[name] = _npy_header(stream, most_bytes, f"Its array {name!r:.60}")
                starts[name] = stream.tell()
        arrays = _rooms(headers)
        for name, member in members.items():
            with archive.open(member) as stream:
                stream.seek(starts[name])
                _filled(arrays[name], stream, headers[name])
        return {name: arrays[name] for name in members}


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


def _npy_header(stream: _Stream, most_bytes: int, subject: str) -> _Header:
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
    found = _Header(tuple(map(int, shape)), dtype, is_fortran)
    _require_length(found, most_bytes, subject)
    return found


def _require_length(header: _Header, most_bytes: int, subject: str) -> None:
    if len(header.shape) > MAX_RANK:
        raise DataError(f"{subject} has {len(header.shape)} axes, and the limit is {MAX_RANK}.")
    if header.size > most_bytes:
        raise DataError(
            f"{subject} is cut short: its header promises {format_bytes(header.size)} of "
            "values. Copy or download the file again."
        )


def _room(header: _Header, subject: str) -> Array:
    """An array to read into. Pictures with their channels last are held with them first."""
    shape, dtype = header.shape, header.dtype.newbyteorder("=")
    if 0 in shape:
        return np.empty(0, dtype)
    if header.is_fortran:
        return new_array(shape[::-1], dtype, subject).T
    if len(shape) == 4 and shape[3] <= _MOST_CHANNELS < shape[1]:
        return np.moveaxis(new_array((shape[0], shape[3], *shape[1:3]), dtype, subject), 1, 3)
    return new_array(shape, dtype, subject)


def _rooms(headers: dict[str, _Header]) -> dict[str, Array]:
    """Those of x_train and x_test follow each other, so that joining them takes no copy."""
    groups: dict[object, list[str]] = {}
    order = (None, *SPLITS)
    for name in sorted(headers, key=lambda name: order.index(parse_name(name).split)):
        shape, dtype, is_fortran = headers[name]
        is_alone = is_fortran or not shape or 0 in shape
        key = name if is_alone else (parse_name(name).stem, shape[1:], dtype)
        groups.setdefault(key, []).append(name)
    arrays = {}
    for names in groups.values():
        first, subject = headers[names[0]], f"Its array {names[0]!r:.60}"
        if len(names) == 1:
            arrays[names[0]] = _room(first, subject)
            continue
        ends = np.cumsum([headers[name].shape[0] for name in names])
        whole = _room(first._replace(shape=(int(ends[-1]), *first.shape[1:])), subject)
        arrays |= dict(zip(names, np.split(whole, ends[:-1]), strict=True))
    return arrays


def _filled(array: Array, stream: _Stream, header: _Header) -> Array:
    report, done = reporter("Reading arrays", header.size), 0
    for chunk in _chunks(array.T if header.is_fortran else array):
        values = np.frombuffer(_exactly(stream, chunk.nbytes), header.dtype)
        chunk[...] = values.reshape(chunk.shape)
        release_pages(array)
        report(done := done + chunk.nbytes)
    return array


def _chunks(array: Array) -> Iterator[Array]:
    """Views of a few MB, in row-major order."""
    if array.nbytes <= _CHUNK_BYTES or not array.ndim:
        yield array
    elif step := _CHUNK_BYTES * len(array) // array.nbytes:
        yield from (array[start : start + step] for start in range(0, len(array), step))
    else:
        for row in range(len(array)):
            yield from _chunks(array[row, ...])
