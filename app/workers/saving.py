"""Encodes and writes documents for the window. Encoding holds the GIL, so a thread would not do."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gradloom.core.document.curves import Curves
from gradloom.core.document.document import Document
from gradloom.core.document.runs import RunRecord
from gradloom.core.formats import disk
from gradloom.core.formats.document_file import save_document


@dataclass(frozen=True)
class DocumentSnapshot:
    """A document with the runs and curves that pickling leaves out of it."""

    document: Document
    curves: Curves
    runs: Mapping[int, RunRecord]

    @classmethod
    def of(cls, document: Document) -> "DocumentSnapshot":
        return cls(document, document.curves.compact(), dict(document.runs))


class SaveWorker:
    def write(self, manuscript: DocumentSnapshot, path: Path) -> disk.Stamp | None:
        document = manuscript.document
        document.curves = manuscript.curves
        document.runs.put_all(manuscript.runs)
        save_document(document, path)
        return disk.stamp_of(path)
