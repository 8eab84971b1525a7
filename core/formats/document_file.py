"""Loading and saving documents. Every failure is a FileError that names the file."""

from pathlib import Path

from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.base.garbage import collection_paused
from gradloom.core.document.document import Document
from gradloom.core.formats import disk
from gradloom.core.formats.disk import FilePath
from gradloom.core.formats.graph_file.from_file import from_file
from gradloom.core.formats.graph_file.json_text import format_text, parse_text
from gradloom.core.formats.graph_file.migration import give_runs_their_starts, upgrade_version1
from gradloom.core.formats.graph_file.run_entries import read_history, with_history
from gradloom.core.formats.graph_file.to_file import to_file


def load_document(path: FilePath) -> Document:
    with disk.naming("open", path) as file:
        return decode_document(disk.read_file(file), file.parent)


def save_document(document: Document, path: FilePath) -> None:
    with disk.naming("save", path) as file:
        disk.replace_file(file, encode_document(document, file.parent))


@collection_paused()
def decode_document(data: bytes, folder: Path = Path()) -> Document:
    """The document in a file's bytes. The data source's path is relative to `folder`."""
    file = parse_text(data)
    document = from_file(file, folder)
    read_history(file, folder, document)
    if file.version == 1:
        for setup in (document, *(run.setup for run in document.runs.values())):
            upgrade_version1(setup)
        give_runs_their_starts(document)
    return document


@collection_paused()
def encode_document(document: Document, folder: Path = Path()) -> bytes:
    try:
        data = format_text(with_history(to_file(document, folder), folder, document))
    except (GradloomError, TypeError, ValueError) as error:
        raise FileError(f"The document holds something that a file cannot: {error}") from error
    # Reading it back is the one sure way never to write what loading would refuse.
    disk.require_size(len(data))
    decode_document(data, folder)
    return data
