"""Keeps what was decoded from files, for as long as they and the options stay the same."""

import hashlib
import json
import logging
import os
import secrets
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.core.base.array_cache import folder as folders
from gradloom.core.base.array_cache.files import (
    WritableMap,
    bytes_of,
    new_file,
    open_file,
    place_in_cache,
)
from gradloom.core.base.dtypes import Array
from gradloom.core.base.mapped import ALIGNMENT, MappedFile

LEAST_BYTES_READ, FEWEST_FILES_READ = 16 * 1024**2, 200
"""Less than both is read again about as quickly."""

_LEAST_PACKED_BYTES = 256 * 1024
"""From here on, a small file may unpack to a large array, which is kept after all."""

_CHECKED_PLACES, _CHECKED_BYTES = 64, 256
_WAITING_SECONDS = 0.1

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Entry:
    """What the cache keeps under one key: decoded arrays, and facts about them."""

    arrays: Mapping[str, Array]
    """Those from `new_array` are kept where they are. Kept arrays are read-only."""
    facts: Any = None
    """Plain data. It goes through JSON, so tuples come back as lists, and keys as text."""
    other_keys: Sequence[object] = field(default=(), repr=False)
    """Keys that would give the same, such as one that spells out what was detected."""


def cached(key: object, make: Callable[[], Entry], files: Iterable[Path] | None = None) -> Entry:
    """What `make` gives: from the cache, if it has run for this key and these same `files`.

    The key's `repr` must hold all else that the result depends on. Trouble with the cache costs
    only time and memory. Little from a few small files is not kept, nor what changes meanwhile.
    """
    paths = list(files or ())
    stamp, size = _stamp(paths)
    is_small = files is not None and size < LEAST_BYTES_READ and len(paths) < FEWEST_FILES_READ
    if is_small and size < _LEAST_PACKED_BYTES:
        return _as_if_kept(make())
    index = _index_path(key, stamp)
    if (entry := _load(index)) is not None:
        return entry
    with nullcontext() if is_small else _turn(index):
        if (entry := _load(index)) is not None:
            return entry
        entry = _as_if_kept(make())
        is_slight = is_small and not any(map(place_in_cache, entry.arrays.values()))
        if is_slight or _stamp(paths)[0] != stamp:
            return entry
        with suppress(OSError):
            if _store(entry, [index, *(_index_path(other, stamp) for other in entry.other_keys)]):
                return _load(index) or entry
        return entry


def kept_entry(key: object, files: Iterable[Path]) -> Entry | None:
    """What `cached` has kept for this key and these files, if anything."""
    stamp, size = _stamp(list(files))
    return (
        _load(_index_path(key, stamp))
        if size >= min(LEAST_BYTES_READ, _LEAST_PACKED_BYTES)
        else None
    )


def derived(key: object, sources: Sequence[Array], make: Callable[[], Entry]) -> Entry:
    """What `make` gives for these arrays. It is kept if they are large, and kept themselves."""
    identities = list(map(identity_of, sources))
    if None in identities or sum(array.nbytes for array in sources) < LEAST_BYTES_READ:
        return _as_if_kept(make())
    return cached((key, identities), make)


def digest_of(array: Array | None) -> str:
    """An array, such as one of row numbers, as a part of a key."""
    return "" if array is None else hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()


def identity_of(array: Array) -> str | None:
    """Text that stands for a kept array's values, for the key of something made from them."""
    place = place_in_cache(array)
    return None if place is None or isinstance(place[0], WritableMap) else repr(_layout(array))


def _as_if_kept(entry: Entry) -> Entry:
    return Entry(entry.arrays, json.loads(json.dumps(entry.facts)), entry.other_keys)


def _stamp(paths: Sequence[Path]) -> tuple[str, int]:
    """A hash that changes with the files, even if their dates are set back, and their size."""
    digest, size = hashlib.sha256(), 0
    for path in paths:
        state: object = None
        with suppress(OSError, ValueError):  # reading says what is wrong with it
            status = path.stat()
            state = status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
            size += status.st_size
        digest.update(ascii((os.fspath(path), state)).encode())
    return digest.hexdigest(), size


@cache
def _code_version() -> str:
    """A hash of the code that decodes, so that no entry outlives a change to it."""
    digest, core = hashlib.sha256(), Path(__file__).parents[2]
    patterns = "data/**/*.py", "base/array_cache/*.py", "analysis/data_stats.py"
    for path in sorted(path for pattern in patterns for path in core.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _index_path(key: object, stamp: str) -> Path:
    name = hashlib.sha256(ascii((_code_version(), key, stamp)).encode()).hexdigest()[:32]
    return folders.data_cache_folder() / f"{folders.PREFIX}{name}{folders.INDEX_SUFFIX}"


@contextmanager
def _turn(index: Path) -> Iterator[None]:
    """Waits while another process makes the same entry. A listener to the log can cancel that."""
    path = index.with_suffix(folders.LOCK_SUFFIX)
    with ExitStack() as stack:
        with suppress(OSError):
            folders.made_folder()
            descriptor = folders.open_own(path, os.O_RDWR | os.O_CREAT)
            stack.callback(folders.delete_unused, path)
            stack.callback(os.close, descriptor)
            activity, has_waited = "Waiting for another process that reads the same data", False
            while not folders.try_lock(descriptor):
                time.sleep(_WAITING_SECONDS)
                _log.info(activity, extra={"progress": (0, 1)})
                has_waited = True
            if has_waited:
                _log.info(activity, extra={"progress": (1, 1)})
        yield


def _load(index: Path) -> Entry | None:
    """None if the entry is absent, or any of it is gone or damaged."""
    try:
        with os.fdopen(folders.open_own(index), "rb") as stream:
            listed, body, checksum = stream.read().splitlines()
        if int(checksum) != zlib.crc32(listed + body):
            return None
        checks, (layouts, facts) = json.loads(listed), json.loads(body)
        files = {name: bytes_of(open_file(index.with_name(name))) for name in checks}
        if any(_check(file) != checks[name] for name, file in files.items()):
            return None
        arrays: dict[str, Array] = {
            name: np.ndarray(shape, np.lib.format.descr_to_dtype(dtype), files.get(file), *place)
            for name, (file, shape, dtype, *place) in layouts.items()
        }
    except (OSError, ValueError, TypeError):
        return None
    with suppress(OSError):
        os.utime(index)
    return Entry(arrays, facts)


def _check(file: Array) -> list[int]:
    """Its size, and a checksum of a sample."""
    starts = np.linspace(0, max(len(file) - _CHECKED_BYTES, 0), _CHECKED_PLACES).astype(int)
    return [len(file), zlib.crc32(b"".join(file[s:][:_CHECKED_BYTES].data for s in starts))]


def _layout(array: Array) -> list[object]:
    file, start = _place(array)
    dtype = np.lib.format.dtype_to_descr(array.dtype)
    return [_name(file), array.shape, dtype, start, array.strides]


def _place(array: Array) -> tuple[WritableMap | MappedFile, int]:
    if (place := place_in_cache(array)) is None:
        raise FileNotFoundError("The cache's folder has changed.")
    return place


def _name(file: WritableMap | MappedFile) -> str:
    assert file.path is not None
    return file.path.name


def _store(entry: Entry, indexes: Sequence[Path]) -> bool:
    """Writes the arrays and then the indexes, so that a kill leaves no half of an entry."""
    folder = indexes[0].parent
    if sum(array.nbytes for array in entry.arrays.values()) > folders.size_limit(folder):
        return False
    arrays = _on_disk(entry.arrays)
    files = [_place(array)[0] for array in arrays.values() if array.size]
    drafts = {file for file in files if isinstance(file, WritableMap)}
    for draft in drafts:
        draft.flush()
    listed = json.dumps({_name(file): _check(bytes_of(file)) for file in set(files)}).encode()
    layouts = {
        name: _layout(a) if a.size else [None, a.shape, a.dtype.str] for name, a in arrays.items()
    }
    body = json.dumps([layouts, entry.facts]).encode()
    for index in indexes:
        _write(index, b"%s\n%s\n%d" % (listed, body, zlib.crc32(listed + body)))
        for draft in drafts:
            draft.removal.detach()
    folders.make_room(folder)
    return True


def _on_disk(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """The arrays, with those that lie elsewhere copied into one new file."""
    starts, size = {}, 0
    for name, array in arrays.items():
        if array.size and place_in_cache(array) is None:
            starts[name], size = size, size + -(-array.nbytes // ALIGNMENT) * ALIGNMENT
    placed = dict(arrays)
    if starts:
        file = new_file(size)
        for name, start in starts.items():
            placed[name] = np.ndarray(arrays[name].shape, arrays[name].dtype, file, start)
            placed[name][...] = arrays[name]
    return placed


def _write(index: Path, content: bytes) -> None:
    draft = index.with_name(f"{folders.PREFIX}{secrets.token_hex(12)}{folders.LOCK_SUFFIX}")
    try:
        with os.fdopen(
            folders.open_own(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb"
        ) as stream:
            folders.try_lock(stream.fileno())
            stream.write(content)
        draft.replace(index)
    finally:
        folders.delete_unused(draft)
