"""Opens a model by its content, whatever its name, and writes one in any format."""

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from gradloom.core.base.errors import FileError
from gradloom.core.document.document import Document
from gradloom.core.document.threshold import STALE_THRESHOLD
from gradloom.core.document.untrained import untrained_notes
from gradloom.core.exchange import provenance
from gradloom.core.exchange.hub.names import (
    CONFIG,
    is_hub_name,
    model_folder,
    naming_hint,
    repository_name,
)
from gradloom.core.exchange.neuzephyr.parsing import is_neuzephyr
from gradloom.core.exchange.outcomes import Exported
from gradloom.core.formats import disk, tensor_files
from gradloom.core.formats.document_file import read_document
from gradloom.core.formats.examples import bundled_name, open_document
from gradloom.core.formats.graph_output import (
    Weights,
    graph_objection,
    most_weights,
    weights_of,
    write_graph,
)
from gradloom.core.formats.output_file import OutputFile

NATIVE = "gradloom"
HUB = "huggingface"
"""A pretrained model's config and safetensors. It is read, and never written."""
_START_BYTES = 1 << 16


@dataclass(frozen=True)
class Format:
    """A file format's name for people, and its suffix."""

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
    """A document as opened, with the format it came from and notes on the import."""

    document: Document
    format: str = NATIVE
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Written:
    """The files that an export wrote, its notes, and how far it is from the graph."""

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
    """A file's format; None if it holds no model, or cannot be read."""
    if model_folder(path) is not None:
        return HUB
    with suppress(OSError, ValueError):
        if path.is_file():
            return _detect(_start(path), path)
    return None


def open_model(spec: disk.FilePath) -> Opened:
    """Opens a file in any format that can be read, 'example:NAME', or a pretrained model.

    That is a folder, or 'hf:OWNER/NAME', which is downloaded unless it is in the cache.
    """
    if isinstance(spec, str) and bundled_name(spec) is not None:
        return Opened(open_document(spec))
    with disk.naming("open", spec) as file:
        if is_hub_name(spec) or (Path(spec) / CONFIG).is_file() or model_folder(Path(spec)):
            return _open_pretrained(spec)
        if not file.exists() and (hint := naming_hint(str(spec))):
            raise FileError(f"No such file or directory.{hint}")
        if file.is_dir() and not any(file.glob("*.json")) and any(file.glob("*.safetensors")):
            raise FileError(f"It has weights, but no {CONFIG} that says what model they are for.")
        if tensor_files.id_of(file):
            raise FileError("It holds only a graph's weights. Open the graph file beside it.")
        disk.require_regular(file.stat())
        found = _detect(_start(file), Path(spec))
        data = b"" if found == "onnx" else disk.read_file(file)
        if found == "onnx":
            from gradloom.core.exchange.onnx_import import open_onnx

            disk.require_size(file.stat().st_size)
            imported = open_onnx(file)
        elif found == "neuzephyr":
            from gradloom.core.exchange.neuzephyr.reading import read_neuzephyr

            imported = read_neuzephyr(data)
        elif found is None and data.strip():
            raise FileError("It is not a Gradloom graph file, an ONNX model or a NeuZephyr file.")
        else:
            document = read_document(file, data)
            missing = document.missing_tensors
            return Opened(document, notes=[] if missing is None else [missing.message])
        imported.document.start_from_values()
        return Opened(imported.document, found, imported.notes)


def _open_pretrained(spec: disk.FilePath) -> Opened:
    from gradloom.core.exchange.hub.reader import read_folder

    if is_hub_name(spec):
        from gradloom.core.exchange.hub.download import downloaded

        folder = downloaded(repository_name(str(spec)))
    else:
        folder = model_folder(Path(spec)) or Path(spec)
    imported = read_folder(folder)
    imported.document.start_from_values()
    return Opened(imported.document, HUB, imported.notes)


def export_paths(path: Path, format_name: str) -> dict[Path, str]:
    """The files that writing to `path` makes, each with its format. The main one is first."""
    if format_name != "pytorch":
        return {path: format_name}
    name = path.name if path.name.lower().endswith(".py") else f"{path.name}.py"
    return {path.parent / name: "pytorch", path.parent / f"{name[:-3]}.safetensors": "safetensors"}


def write_model(
    document: Document,
    path: Path,
    format_name: str,
    inputs: Iterable[str | Path] = (),
    approved: Collection[Path] = (),
    generator_only: bool = False,
) -> Written:
    """Saves or exports a document, or with `generator_only` a VAE's decoder or a GAN's generator.

    Each file is replaced whole, and none unless all can be.

    One that is `approved` is replaced whatever it holds. Any other is refused if it is among the
    `inputs`, or if work would be lost.
    """
    inputs = list(inputs)
    with disk.naming("write", path) as file:
        if format_name != NATIVE:
            document.require_tensors()
        about: list[str] = []
        if format_name != NATIVE or generator_only:
            from gradloom.core.exchange.generators import model_to_export

            holds_training = format_name in ("pytorch", "safetensors")
            document, about = model_to_export(document, generator_only, holds_training)
        untrained = [] if format_name == NATIVE else untrained_notes(document)
        if untrained and format_name == "onnx":  # the other formats can be trained on
            raise FileError(untrained[0])
        disk.require_writable(file)
    formats = export_paths(path, format_name)
    outputs = [OutputFile(target, target in approved) for target in formats]
    for output in outputs:
        output.check(partial(_other_kind, format_name=formats[output.path]), inputs)
    if format_name == NATIVE:
        outputs[0].check(partial(graph_objection, new=most_weights(document)))
        if generator_only:
            from gradloom.core.layout.arrange import place_missing

            place_missing(document)
        return Written([path, *write_graph(document, outputs[0])], about, None)
    with disk.naming("write", path):
        exported = _export(document, format_name, path.name)
    contents = dict(zip(formats, exported.files.values(), strict=True))
    for output in outputs:
        output.check(partial(objection, document=document, formats=formats, contents=contents))
    is_trained = weights_of(document) > Weights.UNTRAINED
    # The main file comes last, so that it never refers to a companion that is not there.
    for output in reversed(outputs):
        output.write(provenance.marked(contents[output.path], formats[output.path], is_trained))
    stale = [STALE_THRESHOLD] * document.is_threshold_stale
    return Written(list(formats), untrained + about + exported.notes + stale, exported.difference)


def objection(
    path: Path, document: Document, formats: Mapping[Path, str], contents: Mapping[Path, bytes]
) -> str | None:
    """Why one of an export's files should not be replaced. `contents` are the new, if known."""
    format_name, main, new = formats[path], next(iter(formats)), contents.get(path)
    if format_name == NATIVE:
        return graph_objection(path, most_weights(document))
    if reason := _other_kind(path, format_name):
        return reason
    if format_name == "pytorch":
        script = provenance.script_text(path)
        is_own = script == new or provenance.is_sealed(script)
        return None if is_own else "It is a script that Gradloom did not write, or was edited."
    is_trained = weights_of(document) > Weights.UNTRAINED
    if path != main and not _are_weights_of(main, path, contents.get(main)):
        reason = f"The weights of '{main.name}' go there, and it holds others."
    elif not is_trained and not provenance.is_marked_untrained(path, format_name):
        reason = "It may hold trained weights, and this model is untrained."
    if reason and new is not None:
        is_same = path.read_bytes() in (new, provenance.marked(new, format_name, is_trained))
        return None if is_same else reason
    return reason


def _other_kind(path: Path, format_name: str) -> str | None:
    if format_name == NATIVE:
        return graph_objection(path, Weights.TRAINED)
    if tensor_files.id_of(path):
        return "It is the tensor file of a graph."
    if format_name == "safetensors":
        if model_folder(path) and not provenance.has_marked_weights(path):
            return "It holds the weights of a pretrained model, which go by other names."
        is_same = provenance.safetensors_metadata(path) is not None
    else:  # without a name to go by; a script is told by its contents, once they are known
        is_same = format_name == "pytorch" or _detect(_start(path), Path()) == format_name
    return None if is_same else f"It is not in the {FORMATS[format_name].title} format."


def _are_weights_of(script: Path, weights: Path, new_script: bytes | None) -> bool:
    """Whether both were exported together."""
    if not script.is_file():
        return False
    text = provenance.script_text(script)
    if provenance.is_sealed(text):
        return provenance.has_marked_weights(weights)
    # An export without marks, which is known only if its script would be written the same now.
    return text == new_script and provenance.safetensors_metadata(weights) == {"format": "pt"}


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_START_BYTES)


def _detect(start: bytes, path: Path) -> str | None:
    """The format of a file's first bytes.

    The name decides only whose reader explains a file that looks like none.
    """
    if is_neuzephyr(start):
        return "neuzephyr"
    if start.decode(json.detect_encoding(start), "replace").lstrip().startswith("{"):
        return NATIVE
    from gradloom.core.exchange.onnx_import import is_onnx

    if is_onnx(start):
        return "onnx"
    return {".json": NATIVE, ".onnx": "onnx"}.get(path.suffix.casefold())


def _export(document: Document, format_name: str, name: str) -> Exported:
    if format_name == "onnx":
        from gradloom.core.exchange.onnx_export import write_onnx

        return write_onnx(document, name)
    if format_name == "neuzephyr":
        from gradloom.core.exchange.neuzephyr.writing import write_neuzephyr

        return write_neuzephyr(document, name)
    from gradloom.core.exchange.pytorch import write_pytorch, write_safetensors

    return (write_pytorch if format_name == "pytorch" else write_safetensors)(document, name)
