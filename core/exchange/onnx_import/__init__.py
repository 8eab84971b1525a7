"""Reads an ONNX model as a graph of ordinary nodes. Only reading imports onnx."""

from pathlib import Path

from gradloom.core.base.mapped import release_pages
from gradloom.core.exchange.outcomes import Imported

# In protobuf, a model opens with field 1, its IR version, and goes on with another of its fields.
_IR_VERSION_TAG = 0x08
_FOLLOWING_TAGS = b"\x12\x1a\x22\x28\x32\x3a\x42\x72"


def is_onnx(data: bytes) -> bool:
    """Whether these bytes begin as an ONNX model does."""
    return len(data) > 2 and data[0] == _IR_VERSION_TAG and data[2] in _FOLLOWING_TAGS


def open_onnx(path: Path) -> Imported:
    """Imports a model from its file. Large weights stay on disk, and are mapped.

    Its external data may lie only in the file's own folder.
    """
    from gradloom.core.exchange.onnx_import.importer import import_model
    from gradloom.core.exchange.onnx_import.large_file import read_model_file

    model, weights, digest = read_model_file(path)
    imported = import_model(model, path.parent, weights, digest)
    for array in weights.values():
        release_pages(array)
    return imported
