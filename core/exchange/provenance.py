"""Stamps exports, so that one is later known as Gradloom's own, unedited, and trained or not."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

_KEY, _UNTRAINED = "gradloom.weights", "untrained"
_SEAL = b"# Exporting again replaces this file only while it is unedited. Checksum: "
_LENGTH_BYTES = 8
_LONGEST_HEADER = 100_000_000  # as the safetensors format limits it


def marked(data: bytes, format_name: str, is_trained: bool) -> bytes:
    """A file's contents with the mark of its format. A NeuZephyr file has no room for one."""
    state = "trained" if is_trained else _UNTRAINED
    if format_name == "pytorch":
        return data + b"\n\n" + _seal(data + b"\n\n")
    if format_name == "onnx":
        return data + _onnx_mark(state)
    if format_name == "safetensors":
        end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
        header = json.loads(data[_LENGTH_BYTES:end])
        # Sorted, since the library writes the entries in any order.
        header["__metadata__"] = dict(
            sorted({**header.get("__metadata__", {}), _KEY: state}.items())
        )
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % _LENGTH_BYTES)  # the tensors stay aligned
        return len(text).to_bytes(_LENGTH_BYTES, "little") + text + data[end:]
    return data


def script_text(path: Path) -> bytes:
    """A script as it was written, even if version control has changed its line endings."""
    return path.read_bytes().replace(b"\r\n", b"\n")


def is_sealed(script: bytes) -> bool:
    """Whether a script is just as it was exported."""
    source, found, _ = script.rpartition(_SEAL)
    return bool(found) and script.rstrip() == (source + _seal(source)).rstrip()


def safetensors_metadata(path: Path) -> dict[str, object] | None:
    """None for a file of another format."""
    with path.open("rb") as stream, suppress(ValueError, TypeError, AttributeError, RecursionError):
        length = int.from_bytes(stream.read(_LENGTH_BYTES), "little")
        if length <= _LONGEST_HEADER:
            return dict(json.loads(stream.read(length)).get("__metadata__") or {})
    return None


def has_marked_weights(path: Path) -> bool:
    return _KEY in (safetensors_metadata(path) or {})


def is_marked_untrained(path: Path, format_name: str) -> bool:
    if format_name == "safetensors":
        return (safetensors_metadata(path) or {}).get(_KEY) == _UNTRAINED
    if format_name != "onnx":
        return False
    mark = _onnx_mark(_UNTRAINED)
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - len(mark), 0))
        return stream.read() == mark


def _seal(source: bytes) -> bytes:
    return _SEAL + hashlib.sha256(source).hexdigest()[:16].encode() + b"\n"


def _onnx_mark(state: str) -> bytes:
    """One more metadata entry: protobuf merges messages that follow each other."""
    import onnx

    entry = onnx.StringStringEntryProto(key=_KEY, value=state)
    return bytes(onnx.ModelProto(metadata_props=[entry]).SerializeToString())
