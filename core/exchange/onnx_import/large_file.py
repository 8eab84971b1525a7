"""Reads a large ONNX file with its weights mapped, so that none is ever held twice.

Protobuf would copy them as it parses. So they are cut out of its bytes first, and go to a file of
our own, where they are aligned and no later export over the model can change them.
"""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from gradloom.core.base.dtypes import FLOATS, Array, aligned_copy, numpy_dtype
from gradloom.core.base.limits import MAX_RANK, require_memory
from gradloom.core.base.mapped import (
    LARGE_BYTES,
    MappedFile,
    byte_blocks,
    mapped_copies,
    release_pages,
)
from gradloom.core.exchange.onnx_import.model_file import (
    damaged,
    dtype_name,
    external_range,
    parse_model,
)
from gradloom.core.exchange.onnx_seams import has_seams

# The numbers of these fields in a model, a graph and a tensor.
_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
"""By wire type."""
_LEAST_BYTES = 1 << 14


class ModelFile(NamedTuple):
    """An ONNX file as it was read, with its large weights apart from the model."""

    model: onnx.ModelProto
    weights: dict[str, Array]
    """The initializers that have been read already, by name. The model may lack their bytes."""
    digest: str | None
    """Of the graph as it was written, if the model lacks any of it and has seams to check."""


class _Field(NamedTuple):
    number: int
    """0 unless it holds bytes or a message."""
    whole: Array
    content: Array


def read_model_file(path: Path) -> ModelFile:
    data = np.asarray(MappedFile.open(path))
    taken: list[Array | None] = []
    graphs: list[Array] = []
    if len(data) <= LARGE_BYTES:
        model = parse_model(data.tobytes())
    else:
        parts = []
        for field in _fields(data):
            if field.number == _GRAPH:
                graphs.append(field.content)
                parts.append(_slim_graph(field.content, taken))
            else:
                parts.append(field.whole.tobytes())
        release_pages(data)
        model = parse_model(b"".join(parts))
    digest = _digest(graphs) if graphs and has_seams(model) else None
    return ModelFile(model, _weights(model, taken, path.parent), digest)


def _slim_graph(graph: Array, taken: list[Array | None]) -> bytes:
    """The graph's field without its large raw data. `taken` gets each initializer's, or None."""
    parts = []
    for field in _fields(graph):
        if field.number != _INITIALIZER:
            parts.append(field.whole.tobytes())
            continue
        members = list(_fields(field.content))
        raw = [member.content for member in members if member.number == _RAW_DATA]
        is_taken = len(raw) == 1 and len(raw[0]) >= _LEAST_BYTES
        taken.append(raw[0] if is_taken else None)
        kept = (m.whole.tobytes() for m in members if not (is_taken and m.number == _RAW_DATA))
        parts.append(_delimited(_INITIALIZER, b"".join(kept)))
        release_pages(field.whole)
    return _delimited(_GRAPH, b"".join(parts))


def _weights(model: onnx.ModelProto, taken: list[Array | None], folder: Path) -> dict[str, Array]:
    """The large initializers of floats. Others get their bytes back, to read as usual."""
    found: dict[str, Array] = {}
    files: dict[Path, Array] = {}
    names: set[str] = set()
    for place, tensor in enumerate(model.graph.initializer):
        raw = given = taken[place] if taken else None
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            path, offset, length = external_range(tensor, folder)
            if length >= _LEAST_BYTES:
                if path not in files:
                    files[path] = np.asarray(MappedFile.open(path))
                raw = files[path][offset : offset + length]
        if raw is not None and tensor.name not in names and _is_plain(tensor, len(raw)):
            dtype = numpy_dtype(dtype_name(tensor.data_type))
            found[tensor.name] = raw.view(dtype).reshape(tuple(tensor.dims))
        elif given is not None:
            tensor.raw_data = given.tobytes()
        names.add(tensor.name)
    return dict(zip(found, _copies(list(found.values())), strict=True))


def _is_plain(tensor: onnx.TensorProto, nbytes: int) -> bool:
    if (dtype := dtype_name(tensor.data_type)) not in FLOATS:
        return False
    is_shaped = len(tensor.dims) <= MAX_RANK and min(tensor.dims, default=0) > 0
    return is_shaped and math.prod(tensor.dims) * numpy_dtype(dtype).itemsize == nbytes


def _copies(arrays: list[Array]) -> list[Array]:
    if (size := sum(array.nbytes for array in arrays)) > LARGE_BYTES:
        try:
            return mapped_copies(arrays)
        except OSError:  # the disk is full
            require_memory(size, "Holding the weights")
    return [aligned_copy(array) for array in arrays]


def _digest(graphs: list[Array]) -> str:
    digest = hashlib.sha256()
    for block in (block for graph in graphs for block in byte_blocks(graph)):
        digest.update(block.data)
        release_pages(block)
    return digest.hexdigest()


def _fields(message: Array) -> Iterator[_Field]:
    """The fields of a protobuf message, as views of its bytes."""
    data, place = message.data, 0
    while (start := place) < len(data):
        tag, place = _varint(data, place)
        if (kind := tag & 7) == _VARINT:
            length, place = 0, _varint(data, place)[1]
        elif kind == _DELIMITED:
            length, place = _varint(data, place)
        else:
            length = _FIXED_SIZES.get(kind, len(data))
        if (place := place + length) > len(data):
            raise damaged("its bytes cannot be decoded")
        number = tag >> 3 if kind == _DELIMITED else 0
        yield _Field(number, message[start:place], message[place - length : place])


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """A number of seven bits a byte, the lowest first, and the place after it."""
    number = 0
    for count, byte in enumerate(data[start : start + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, start + count + 1
    raise damaged("its bytes cannot be decoded")


def _delimited(number: int, content: bytes) -> bytes:
    head, length = bytearray([number << 3 | _DELIMITED]), len(content)
    while length >= 0x80:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + content
