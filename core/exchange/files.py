"""Opens a model by its content, whatever its name, and writes one in any format."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gradloom.core.errors import FileError
from gradloom.core.exchange.neuzephyr.parsing import is_neuzephyr
from gradloom.core.exchange.outcomes import Exported
from gradloom.core.formats import disk
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.formats.examples import EXAMPLE_PREFIX, open_document
from gradloom.core.graph.document import Document
from gradloom.core.graph.untrained import untrained_notes

NATIVE = "gradloom"
_START_BYTES = 1 << 16


@dataclass(frozen=True)
class Format:
    title: str
    suffix: str


FORMATS = {
    NATIVE: Format("Gradloom", "gradloom.json"),
    "onnx": Format("ONNX", "onnx"),
    "pytorch": Format("PyTorch", "py"),
    "safetensors": Format("Safetensors", "safetensors"),
    "neuzephyr": Format("NeuZephyr", "neuzephyr.json"),
}


@dataclass(frozen=True, eq=False)
class Opened:
    document: Document
    format: str = NATIVE
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Written:
    paths: list[Path]
    notes: list[str]
    difference: float | None

    @property
    def summary(self) -> str:
        wrote = f"Wrote {' and '.join(repr(path.name) for path in self.paths)}."
        if self.difference is None:
            return wrote
        return f"{wrote}\nThe largest difference from the graph's results is {self.difference:.2g}."


def format_for_name(path: Path) -> str | None:
    name = path.name.casefold()
    named = (key for key, known in FORMATS.items() if name.endswith(f".{known.suffix}"))
    return next(named, NATIVE if name.endswith(".json") else None)


def detect_format(path: Path) -> str | None:
    """None for a file that holds no model, or cannot be read."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as stream:
                return _detect(stream.read(_START_BYTES), path)
    return None


def open_model(spec: disk.FilePath) -> Opened:
    """A file in any format that can be read, or an example such as 'example:digits'."""
    if isinstance(spec, str) and spec.startswith(EXAMPLE_PREFIX):
        return Opened(open_document(spec))
    with disk.naming("open", spec) as file:
        data = disk.read_file(file)
        found = _detect(data[:_START_BYTES], Path(spec))
        if found == "onnx":
            from gradloom.core.exchange.onnx_import import read_onnx

            imported = read_onnx(data, file.parent)
        elif found == "neuzephyr":
            from gradloom.core.exchange.neuzephyr.reading import read_neuzephyr

            imported = read_neuzephyr(data)
        elif found is None and data.strip():
            raise FileError("It is not a Gradloom graph file, an ONNX model or a NeuZephyr file.")
        else:
            return Opened(decode_document(data, file.parent))
        imported.document.start_from_values()
        return Opened(imported.document, found, imported.notes)


def write_model(
    document: Document, path: Path, format_name: str, spared: Iterable[str | Path] = ()
) -> Written:
    """Each file is replaced whole, and none unless all can be. The `spared` never are."""
    spared = list(spared)
    with disk.naming("write", path) as file:
        _require_replaceable(file, spared)
        untrained = [] if format_name == NATIVE else untrained_notes(document)
        if untrained and format_name == "onnx":  # the other formats can be trained on
            raise FileError(untrained[0])
        exported = _export(document, format_name, path.name, file.parent)
        paths = [path.with_name(name) for name in exported.files]
        targets = [written.resolve() for written in paths]
        for target in targets:
            _require_replaceable(target, spared)
        # The main file comes last, so that it never refers to a companion that is not there.
        for target, data in reversed(list(zip(targets, exported.files.values(), strict=True))):
            disk.replace_file(target, data)
    return Written(paths, untrained + exported.notes, exported.difference)


def is_same_file(path: Path, other: str | Path) -> bool:
    with suppress(OSError, ValueError):
        return path.samefile(other)
    return False


def _require_replaceable(target: Path, spared: Iterable[str | Path]) -> None:
    disk.require_writable(target)
    for other in spared:
        if is_same_file(target, other):
            raise FileError(f"That would overwrite '{other}'. Choose another name.")


def _detect(start: bytes, path: Path) -> str | None:
    """The name decides only whose reader explains a file that looks like none."""
    if is_neuzephyr(start):
        return "neuzephyr"
    if start.decode(json.detect_encoding(start), "replace").lstrip().startswith("{"):
        return NATIVE
    from gradloom.core.exchange.onnx_import import is_onnx

    if is_onnx(start):
        return "onnx"
    return {".json": NATIVE, ".onnx": "onnx"}.get(path.suffix.casefold())


def _export(document: Document, format_name: str, name: str, folder: Path) -> Exported:
    if format_name == "onnx":
        from gradloom.core.exchange.onnx_export import write_onnx

        return write_onnx(document, name)
    if format_name == "neuzephyr":
        from gradloom.core.exchange.neuzephyr.writing import write_neuzephyr

        return write_neuzephyr(document, name)
    if format_name == NATIVE:
        return Exported({name: encode_document(document, folder)})
    from gradloom.core.exchange.pytorch import write_pytorch, write_safetensors

    return (write_pytorch if format_name == "pytorch" else write_safetensors)(document, name)
