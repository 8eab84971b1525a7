"""The personal palette: blocks kept as graph files in the user's data folder."""

import os
from pathlib import Path
from urllib.parse import quote, unquote

from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.document.document import Document
from gradloom.core.formats.document_file import load_document, remove_document

_SUFFIX = ".gradloom.json"


class BlockLibrary:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._verdicts: dict[tuple[Path, int], bool] = {}

    def scan(self) -> tuple[list[str], list[str]]:
        """The names of the sound blocks, and what is wrong with any newly found damaged."""
        names, errors = [], []
        for name, path in self._files().items():
            try:
                version = path, path.stat().st_mtime_ns
            except OSError:
                continue
            if version not in self._verdicts:
                try:
                    self._verdicts[version] = bool(self.load(name))
                except GradloomError as error:
                    self._verdicts[version] = False
                    errors.append(f"The saved block '{name}' is skipped. {error}")
            if self._verdicts[version]:
                names.append(name)
        return sorted(names, key=str.casefold), errors

    def load(self, name: str) -> Document:
        block = load_document(self._path(name))
        if not block.graph.nodes or block.graph.of_type("Input"):
            raise FileError(f"'{self._path(name)}' holds no block.")
        return block

    def path_for(self, name: str) -> Path:
        """Where to save a block, in a folder that exists."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FileError(f"Cannot make '{self._folder}': {error.strerror}.") from None
        return self._path(name)

    def remove(self, name: str) -> None:
        try:
            remove_document(self._path(name))
        except OSError as error:
            raise FileError(f"Cannot remove the block '{name}': {error.strerror}.") from None

    def _files(self) -> dict[str, Path]:
        paths = sorted(self._folder.glob(f"*{_SUFFIX}")) if os.access(self._folder, os.R_OK) else []
        return {unquote(path.name.removesuffix(_SUFFIX)): path for path in paths}

    def _path(self, name: str) -> Path:
        escaped = "".join(c if c.isalnum() or c == " " else quote(c, safe="") for c in name)
        return self._files().get(name, self._folder / f"{escaped}{_SUFFIX}")
