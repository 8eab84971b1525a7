"""Copies whose weights are too large for the clipboard, which then holds only their name."""

import re
import secrets
import shutil
from pathlib import Path

from gradloom.app.session.writing import save_worker
from gradloom.core.base.cache import cache_folder
from gradloom.core.base.errors import FileError
from gradloom.core.document.document import Document
from gradloom.core.formats import disk
from gradloom.core.formats.document_file import load_document, save_document


class LargeCopies:
    """The latest copy too large for the clipboard: in memory, and cached for other windows."""

    def __init__(self) -> None:
        self._latest: dict[str, Document] = {}

    def keep(self, fragment: Document) -> str:
        """Returns the copy's name at once, while a worker writes it."""
        name = secrets.token_hex(8)
        self._latest = {name: fragment}
        save_worker().run(_replace_copy, fragment, _file(name))
        return name

    def fetch(self, name: str) -> Document:
        if name in self._latest:
            return self._latest[name].copy()
        if not re.fullmatch("[0-9a-f]+", name) or not _file(name).exists():
            raise FileError("The copied weights are not ready yet, or are gone. Copy them again.")
        return load_document(_file(name))

    def discard(self) -> None:
        for name in self._latest:
            shutil.rmtree(_file(name).parent, ignore_errors=True)
        self._latest = {}


def _file(name: str) -> Path:
    return cache_folder() / "clipboard" / name / "copy.json"


def _replace_copy(fragment: Document, file: Path) -> None:
    """Earlier copies go first, so a window that is killed leaves one at most."""
    shutil.rmtree(file.parent.parent, ignore_errors=True)
    with disk.naming("copy to", file):
        file.parent.mkdir(mode=0o700, parents=True)
    save_document(fragment, file, is_shared=True)
