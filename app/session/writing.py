"""Writes a document without holding up the window."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from gradloom.app.workers.client import Worker
from gradloom.app.workers.files import DocumentSnapshot, save_snapshot
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.document import Document
from gradloom.core.formats.disk import Stamp, stamp_of
from gradloom.core.formats.document_file import save_document

# Up to these, saving takes less time than a frame or two.
_MOST_QUICK_NODES = 150
_MOST_QUICK_BYTES = 1 << 19

Written = Callable[[Stamp | None], object]
Failed = Callable[[str], object]


@cache
def save_worker() -> Worker[None]:
    """The worker that saves. All windows share it, and its process starts with the first call."""
    return Worker()


def revision_of(document: Document) -> int:
    """A number that grows whenever there is something new to save."""
    return document.journal.revision + document.runs.journal.revision


def is_quick_to_write(document: Document) -> bool:
    parts = [document, *(run.setup for run in document.runs.values())]
    graphs = [graph for part in parts for graph in (part.graph, *part.graph.subgraphs.values())]
    size = sum(array.nbytes for part in parts for array in part.values.values())
    if document.packed_data is not None:
        size += sum(map(len, document.packed_data.files.values()))
    return sum(len(g.nodes) for g in graphs) <= _MOST_QUICK_NODES and size <= _MOST_QUICK_BYTES


def write_now(
    document: Document, path: Path, written: Written, failed: Failed, is_shared: bool = False
) -> None:
    try:
        save_document(document, path, is_shared)
    except GradloomError as error:
        failed(str(error))
    else:
        written(stamp_of(path))


def write_in_background(
    document: Document, path: Path, written: Written, failed: Failed, is_shared: bool = False
) -> None:
    """Have a worker write the document as it is now, whatever happens to it meanwhile."""
    reply = save_worker().run(save_snapshot, DocumentSnapshot.of(document), path, is_shared)
    reply.then(written, lambda failure: failed(failure.message))
