"""Loading and saving documents. Every failure is a FileError that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.base.garbage import collection_paused
from gradloom.core.base.mapped import require_intact
from gradloom.core.document.document import Document
from gradloom.core.document.weights import MissingTensors
from gradloom.core.formats import disk, tensor_files
from gradloom.core.formats.disk import FilePath
from gradloom.core.formats.graph_file.entries import GraphFile
from gradloom.core.formats.graph_file.from_file import from_file
from gradloom.core.formats.graph_file.json_text import format_text, parse_text
from gradloom.core.formats.graph_file.lesson_entries import lesson_entry
from gradloom.core.formats.graph_file.migration import give_runs_their_starts, upgrade_version1
from gradloom.core.formats.graph_file.run_entries import read_history, with_history
from gradloom.core.formats.graph_file.stored_tensors import Stored, TensorCollector
from gradloom.core.formats.graph_file.to_file import to_file
from gradloom.core.formats.packing import packed_entry, packed_of

# A lesson or an exercise is handed out and in as one file, up to this many bytes of tensors.
_MOST_LESSON_BYTES = 256 * 1024**2


def load_document(path: FilePath) -> Document:
    """The document in a file, whose tensor file must be sound."""
    with disk.naming("open", path) as file:
        document = read_document(file)
        if document.missing_tensors and document.missing_tensors.ids:
            raise FileError(document.missing_tensors.cause)
        return document


def read_document(file: Path, data: bytes | None = None) -> Document:
    """The document in a file, perhaps with `missing_tensors`. `data` is the file's, if at hand."""
    data = disk.read_file(file) if data is None else data
    document = decode_document(data, file.parent, file.name)
    # Another program's save may have replaced the pair between the reading of its two files.
    if document.missing_tensors is not None and (newer := disk.read_file(file)) != data:
        return read_document(file, newer)
    return document


def save_document(document: Document, path: FilePath, is_shared: bool = False) -> None:
    """Save all of a document, or leave the old files as they were.

    With `is_shared` it writes no tensor that a file in that folder already holds. That is for a
    folder of Gradloom's own, whose graph files are never moved apart.
    """
    with disk.naming("save", path) as file:
        missing = document.missing_tensors
        if missing and any(entry.id in missing.ids for entry in tensor_files.listed_in(file)):
            raise FileError(
                "The graph was opened without its weights, which saving over it would lose for "
                "good. Save it under another name."
            )
    with staged(document, path, is_shared) as data, disk.naming("save", path):
        disk.replace_file(file, data)


@contextmanager
def staged(document: Document, path: FilePath, is_shared: bool = False) -> Iterator[bytes]:
    """Put a document's tensor file in place, and yield the bytes that are to replace `path`.

    Afterwards the tensor file that is out of use is removed, be it the old or the new.
    """
    with disk.naming("save", path) as file:
        data, needed = _encoded(document, file, is_shared)
        disk.require_writable(file)
    tensor_files.tidy(file.parent)  # first, since leftovers may be what fills the disk
    try:
        with disk.naming("save", path):
            new = [part.path for part in needed if not part.path.exists()]
            tensor_files.note([*tensor_files.found_for(file), *new])
            for part in needed:
                tensor_files.write(part, file)
        yield data
        with disk.naming("save", path):
            for part in needed:  # a save by another program may have removed it meanwhile
                tensor_files.write(part, file)
    finally:
        tensor_files.tidy(file.parent)


def remove_document(file: Path) -> None:
    """Remove a graph file, and its tensor file unless another graph needs that."""
    tensor_files.note(tensor_files.found_for(file))
    file.unlink(missing_ok=True)
    tensor_files.tidy(file.parent)


@collection_paused()
def decode_document(data: bytes, folder: Path = Path(), name: str = "graph") -> Document:
    """The document in the bytes of the file `name`. The paths in it are relative to `folder`."""
    file = parse_text(data)
    stored: dict[str, Array] = {}
    try:
        for entry in file.tensor_files:
            stored |= tensor_files.find(folder / name, entry).tensors
    except FileError as error:
        document = _document(file, folder, None)
        ids = frozenset(entry.id for entry in file.tensor_files)
        document.missing_tensors = MissingTensors(str(error), ids)
        return document
    return _document(file, folder, stored)


@collection_paused()
def encode_document(document: Document, folder: Path = Path()) -> bytes:
    """A graph file that holds all of its tensors itself, however large they are."""
    with _encoding():
        file, collector = _entries(document, folder)
        collector.embed()
        data = format_text(file)
    return _checked(data, folder, {})


@collection_paused()
def _encoded(
    document: Document, path: Path, is_shared: bool
) -> tuple[bytes, list[tensor_files.TensorFile]]:
    for model in (document, *(run.setup for run in document.runs.values())):
        require_intact(model.weights.arrays())
    stored: dict[str, Array] = {}
    needed = []
    with _encoding():
        file, collector = _entries(document, path.parent)
        is_handed_in = document.lesson is not None and not is_shared
        if not collector.is_large or (is_handed_in and collector.nbytes <= _MOST_LESSON_BYTES):
            collector.embed()
        elif is_shared:
            needed = tensor_files.planned_with_sharing(path, stored := collector.store())
        else:
            needed = [tensor_files.planned(path, stored := collector.store())]
        file.tensor_files = [part.entry for part in needed]
        data = format_text(file)
    return _checked(data, path.parent, stored), needed


def _entries(document: Document, folder: Path) -> tuple[GraphFile, TensorCollector]:
    collector = TensorCollector()
    file = to_file(document, folder, collector.entry)
    if document.lesson is not None:
        file.lesson = lesson_entry(document.lesson, document.lesson_progress, folder)
    file.packed_data = packed_entry(document)
    return with_history(file, folder, document, collector.entry), collector


@contextmanager
def _encoding() -> Iterator[None]:
    try:
        yield
    except (GradloomError, TypeError, ValueError) as error:
        raise FileError(f"The document holds something that a file cannot: {error}") from error


def _checked(data: bytes, folder: Path, stored: Stored) -> bytes:
    """Reading it back is the one sure way never to write what loading would refuse."""
    disk.require_size(len(data))
    _document(parse_text(data), folder, stored)
    return data


def _document(file: GraphFile, folder: Path, stored: Stored) -> Document:
    document = from_file(file, folder, stored)
    read_history(file, folder, document, stored)
    if file.packed_data is not None:
        document.packed_data = packed_of(file.packed_data)
    if file.version == 1:
        for setup in (document, *(run.setup for run in document.runs.values())):
            upgrade_version1(setup)
        give_runs_their_starts(document)
    return document
