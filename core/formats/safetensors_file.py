"""Safetensors files, read as mapped arrays and written a block at a time.

The safetensors library copies every tensor, in both directions, and NumPy's side of it lacks
bfloat16.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Annotated, NamedTuple

import msgspec
import numpy as np

from gradloom.core.base.dtypes import Array, numpy_dtype
from gradloom.core.base.errors import FileError
from gradloom.core.base.mapped import ALIGNMENT, MappedFile, Region, write_elements
from gradloom.core.formats.disk import require_regular

_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_CODES = {name: code for code, name in _DTYPES.items()}
_METADATA = "__metadata__"
_LENGTH_BYTES = 8
_LONGEST_HEADER = 100_000_000  # as the format limits it
_NOT_SAFETENSORS = "It is not a safetensors file."

_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Entry(msgspec.Struct):
    """A tensor in the header. Its offsets count from the header's end."""

    dtype: str
    shape: tuple[_Count, ...]
    data_offsets: tuple[_Count, _Count]


class Safetensors(NamedTuple):
    """The contents of a safetensors file."""

    tensors: dict[str, Array]
    """Mapped and read-only."""
    metadata: dict[str, str]


def open_safetensors(path: Path) -> Safetensors:
    """Map a file, reading only its header. Errors give the cause; `disk.naming` adds the name."""
    entries, metadata, start = _read_header(path)
    file = MappedFile.open(path)
    needed = start + max((entry.data_offsets[1] for entry in entries.values()), default=0)
    if file.size < needed:
        raise FileError(f"It is cut short: it has {file.size:,} of its {needed:,} bytes.")
    tensors = {name: _tensor(file, start, name, entry) for name, entry in entries.items()}
    return Safetensors(tensors, metadata)


def read_metadata(path: Path) -> dict[str, str]:
    return _read_header(path)[1]


def write_safetensors(
    stream: IO[bytes], tensors: Mapping[str, Array], metadata: Mapping[str, str]
) -> None:
    """The format allows no padding, so the tensors that keep the next one aligned come first."""
    names = sorted(tensors, key=lambda name: (-math.gcd(tensors[name].nbytes, ALIGNMENT), name))
    header: dict[str, object] = {_METADATA: metadata}
    offset = 0
    for name in names:
        array = tensors[name]
        header[name] = _Entry(
            _CODES[array.dtype.name], array.shape, (offset, offset + array.nbytes)
        )
        offset += array.nbytes
    text = msgspec.json.encode(header)
    text += b" " * (-(_LENGTH_BYTES + len(text)) % ALIGNMENT)
    stream.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
    for name in names:
        write_elements(stream, tensors[name])


def _read_header(path: Path) -> tuple[dict[str, _Entry], dict[str, str], int]:
    """The tensors' entries, the metadata, and the offset at which the elements start."""
    require_regular(path.stat())
    with path.open("rb") as stream:
        start = stream.read(_LENGTH_BYTES)
        if not start:
            raise FileError("It is empty.")
        if start == b"version ":
            raise FileError("It is only a Git LFS pointer. Fetch the file with 'git lfs pull'.")
        length = int.from_bytes(start, "little")
        if length > _LONGEST_HEADER:
            raise FileError(_NOT_SAFETENSORS)
        text = stream.read(length)
    if len(text) < length and text[:1] in b"{":
        raise FileError("It is cut short, inside its header.")
    try:
        header = msgspec.json.decode(text, type=dict[str, object])
        metadata = msgspec.convert(header.pop(_METADATA, None) or {}, dict[str, str])
        return msgspec.convert(header, dict[str, _Entry]), metadata, _LENGTH_BYTES + length
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise FileError(_NOT_SAFETENSORS) from None


def _tensor(file: MappedFile, start: int, name: str, entry: _Entry) -> Array:
    subject = f"Its tensor {name!r:.80}"
    if entry.dtype not in _DTYPES:
        raise FileError(f"{subject} has the dtype {entry.dtype:.20}, which Gradloom cannot read.")
    dtype, (begin, end) = numpy_dtype(_DTYPES[entry.dtype]), entry.data_offsets
    if end - begin != math.prod(entry.shape) * dtype.itemsize:
        raise FileError(f"{subject} has {end - begin:,} bytes, which do not fit its shape.")
    try:
        if begin == end:
            return np.empty(entry.shape, dtype)
        return file.array(Region(start + begin, dtype, entry.shape))
    except (ValueError, OverflowError):
        raise FileError(f"{subject} has a shape that is too large.") from None
