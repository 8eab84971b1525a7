"""The rule for overwriting with a graph file: only another one, and without losing weights."""

import json
import re
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path

from gradloom.core.base.errors import FileError
from gradloom.core.document.document import Document
from gradloom.core.document.model import Model
from gradloom.core.formats import tensor_files
from gradloom.core.formats.document_file import load_document, staged
from gradloom.core.formats.output_file import OutputFile, is_same_file, start_of

_HEADING = re.compile(r'\s*\{\s*"format"\s*:\s*"gradloom"')


class Weights(IntEnum):
    """The weights that a document holds, in the order of the work that went into them."""

    UNTRAINED = 0
    GIVEN = 1
    """Imported, or set by hand."""
    TRAINED = 2


def weights_of(model: Model) -> Weights:
    """The kind of weights that the model itself holds, whatever its runs do."""
    if model.progress.step:
        return Weights.TRAINED
    graph = model.graph
    is_given = any("trainable" in graph.node(key.node_id).settings for key in model.values)
    return Weights.GIVEN if is_given else Weights.UNTRAINED


def most_weights(document: Document) -> Weights:
    """The highest kind of weights in the document or any of its runs."""
    if document.lacks_weights:  # it still counts the steps that its lost weights took
        return Weights.UNTRAINED
    return max(map(weights_of, (document, *(run.setup for run in document.runs.values()))))


def graph_objection(path: Path, new: Weights) -> str | None:
    """Why the file should not give way to a graph with these weights."""
    if not _is_graph_file(path):
        return "It is not a Gradloom graph file."
    try:
        for entry in tensor_files.listed_in(path):
            tensor_files.find(path.resolve(), entry)
    except FileError as error:
        return f"{error} Saving over the graph would lose those weights for good."
    if new is Weights.TRAINED:
        return None
    try:
        old = most_weights(load_document(path))
    except FileError:
        return "It is a graph file that cannot be opened, and may hold trained weights."
    if old <= new:
        return None
    held = "trained weights" if old is Weights.TRAINED else "weights that were imported or set"
    return f"It holds {held}, which the new graph lacks."


def require_apart_from_data(path: Path, data: Iterable[str | Path | None]) -> None:
    """Refuse to save over the data. Nothing overrules this, as the graph would be its own data."""
    if any(is_same_file(path, other) for other in filter(None, data)):
        raise FileError(f"That would overwrite '{path}', the graph's data. Choose another name.")


def write_graph(document: Document, output: OutputFile) -> list[Path]:
    """Returns the tensor file that it put beside the graph file, if it needed one."""
    with staged(document, output.path) as data:
        output.write(data)
    found = tensor_files.found_for(output.path.resolve())
    return found if output.path.is_symlink() else [output.path.with_name(f.name) for f in found]


def _is_graph_file(path: Path) -> bool:
    start = start_of(path)
    if _HEADING.match(start):
        return True
    try:  # a JSON tool may have sorted its keys
        return start.lstrip().startswith("{") and (
            json.loads(path.read_bytes()).get("format") == "gradloom"
        )
    except (ValueError, RecursionError):
        return False
