"""Saving and importing as a worker does them. Both hold the GIL, so a thread would not do."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gradloom.core.document.curves import Curves
from gradloom.core.document.document import Document
from gradloom.core.document.packed import PackedData
from gradloom.core.document.runs import RunRecord
from gradloom.core.exchange.files import Opened, open_model
from gradloom.core.exchange.hub.names import is_hub_name
from gradloom.core.formats import disk
from gradloom.core.formats.document_file import save_document
from gradloom.core.layout.arrange import place_missing


@dataclass(frozen=True)
class DocumentSnapshot:
    """A document with the runs, curves and packed data that pickling leaves out of it."""

    document: Document
    curves: Curves
    runs: Mapping[int, RunRecord]
    packed_data: PackedData | None

    @classmethod
    def of(cls, document: Document) -> "DocumentSnapshot":
        return cls(document, document.curves.compact(), dict(document.runs), document.packed_data)

    def whole(self) -> Document:
        self.document.curves, self.document.packed_data = self.curves, self.packed_data
        self.document.runs.put_all(self.runs)
        return self.document


def save_snapshot(snapshot: DocumentSnapshot, path: Path, is_shared: bool) -> disk.Stamp | None:
    save_document(snapshot.whole(), path, is_shared)
    return disk.stamp_of(path)


def open_snapshot(path: Path) -> DocumentSnapshot:
    return DocumentSnapshot.of(open_model(path).document)


def open_and_place(spec: str | Path, may_download: bool) -> Opened | int:
    """Open a model in any format, and give its nodes positions.

    For one that would have to be downloaded and may not be, it gives the bytes instead.
    """
    if is_hub_name(spec) and not may_download:
        from gradloom.app.workers.pretrained import bytes_to_download

        if size := bytes_to_download(str(spec)):
            return size
    opened = open_model(spec)
    place_missing(opened.document)
    return opened
