"""Decides which of a graph file's tensors go into a tensor file, and names them by content."""

import hashlib
from collections.abc import Mapping, Sequence

from msgspec import UNSET

from gradloom.core.base import mapped
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.document.state import Moments
from gradloom.core.formats.graph_file.entries import TensorEntry
from gradloom.core.formats.graph_file.tensors import (
    MOST_NUMBERS,
    bare_entry,
    tensor_array,
    tensor_entry,
)
from gradloom.core.ir.types import format_shape

_DIGEST_DIGITS = 32
_MOST_REMEMBERED = 1 << 15

_digests: dict[tuple[str, mapped.Region], str] = {}

Stored = Mapping[str, Array] | None
"""The tensors of a graph's tensor files by name; None if those cannot be used."""


class TensorCollector:
    """Makes the entries for a file's weights, and fills in the large ones once it has seen all."""

    def __init__(self) -> None:
        self._large: list[tuple[TensorEntry, Array]] = []

    def entry(self, array: Array) -> TensorEntry:
        if array.size <= MOST_NUMBERS:
            return tensor_entry(array)
        entry = bare_entry(array)
        self._large.append((entry, array if array.dtype.isnative else array.astype(entry.dtype)))
        return entry

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for _, array in self._large)

    @property
    def is_large(self) -> bool:
        return self.nbytes > mapped.LARGE_BYTES

    def embed(self) -> None:
        for entry, array in self._large:
            entry.base64 = tensor_entry(array).base64

    def store(self) -> dict[str, Array]:
        """Make the entries refer to a tensor file. Returns what that must hold, each only once."""
        stored: dict[str, Array] = {}
        distinct = {id(array): array for _, array in self._large}.values()
        names: dict[int, tuple[str, bool]] = {}
        # Transposes come last, since a tied layer's may be of a tensor that is stored anyway.
        for array in sorted(distinct, key=mapped.is_transpose):
            if mapped.is_transpose(array) and (name := _digest(array.T)) in stored:
                names[id(array)] = name, True
            else:
                stored.setdefault(name := _digest(array), array)
                names[id(array)] = name, False
        for entry, array in self._large:
            entry.stored, is_transposed = names[id(array)]
            entry.transposed = is_transposed or UNSET
        return stored


def array_of(entry: TensorEntry, stored: Stored) -> Array | None:
    """An entry's array; None if it is in a tensor file that cannot be used."""
    if entry.stored is UNSET:
        return tensor_array(entry)
    if entry.numbers is not UNSET or entry.base64 is not UNSET:
        raise DataError("A tensor with 'stored' can have neither 'numbers' nor 'base64'.")
    if stored is None:
        return None
    if entry.stored not in stored:
        raise DataError(f"No file in 'tensor_files' has the tensor {entry.stored!r:.80}.")
    array = stored[entry.stored].T if entry.transposed is True else stored[entry.stored]
    if (array.dtype.name, list(array.shape)) != (entry.dtype, entry.shape):
        raise DataError(
            f"It is {entry.dtype:.20} {format_shape(entry.shape)}, but the tensor file holds "
            f"{array.dtype.name} {format_shape(array.shape)}."
        )
    return array


def moments_of(
    steps: int, entries: Sequence[TensorEntry], stored: Stored, optimizer: str
) -> Moments | None:
    arrays = [array for entry in entries if (array := array_of(entry, stored)) is not None]
    return Moments(steps, tuple(arrays), optimizer) if len(arrays) == len(entries) else None


def _digest(array: Array) -> str:
    """A mapped array is hashed once in a process, however often it is autosaved."""
    if (location := mapped.location_of(array)) is None:
        return _hashed(array)
    key = location[0].token, location[1]  # not the file, which this would keep open
    _digests[key] = digest = _digests.pop(key, None) or _hashed(array)
    if len(_digests) > _MOST_REMEMBERED:
        del _digests[next(iter(_digests))]
    return digest


def _hashed(array: Array) -> str:
    digest = hashlib.sha256(f"{array.dtype.name}{array.shape}".encode())
    for block in mapped.byte_blocks(array):
        digest.update(block.data)
    return digest.hexdigest()[:_DIGEST_DIGITS]
