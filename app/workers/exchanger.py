"""Reads and writes other formats for the window. Both can take long, and may run the engine."""

from pathlib import Path

from gradloom.core.document.document import Document
from gradloom.core.exchange.files import Opened, Written, open_model, write_model
from gradloom.core.layout.arrange import place_missing


class Exchanger:
    def read(self, path: Path) -> Opened:
        opened = open_model(path)
        place_missing(opened.document)
        return opened

    def write(
        self, document: Document, path: Path, format_name: str, approved: list[Path]
    ) -> Written:
        return write_model(document, path, format_name, approved=approved)
