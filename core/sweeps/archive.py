"""A study's folder: what it is a study of, Optuna's journal, and a graph file for each trial."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gradloom.core.base.errors import FileError
from gradloom.core.document.document import Document
from gradloom.core.document.runs import RunRecord
from gradloom.core.formats import disk
from gradloom.core.formats.document_file import load_document, save_document

_LABEL = "study.json"
_LOCK = "lock"
_CURE = "Name another folder for the study, or delete this one to start afresh."


class StudyFolder:
    """A study's folder on disk.

    One sweep at a time holds it. Each write is whole or absent, whenever the sweep is killed.
    """

    def __init__(self, folder: Path, fingerprint: Mapping[str, str]) -> None:
        self.folder = folder
        self.journal = folder / "optuna.jsonl"
        with disk.naming("use the study", folder):
            _require_ours(folder)
            folder.mkdir(parents=True, exist_ok=True)
            self._lock = _locked(folder / _LOCK)
            try:
                self._claim(fingerprint)
                self._mend_journal()
            except BaseException:
                self.close()
                raise

    def store(self, number: int, run: RunRecord) -> None:
        holder = Document()
        holder.runs.put(run.id, run)
        save_document(holder, self._file(number), is_shared=True)

    def holds(self, number: int) -> bool:
        return self._file(number).exists()

    def load(self, number: int) -> RunRecord:
        (run,) = load_document(self._file(number)).runs.values()
        return run

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report any failure as a damaged study.

        Optuna takes its journal on trust, so a damaged one can raise anything.
        """
        try:
            yield
        except Exception as error:
            cause = f" {error}" if isinstance(error, FileError) else ""
            raise FileError(f"The study '{self.folder}' is damaged.{cause} {_CURE}") from error

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise FileError(f"Cannot write to '{self.folder}'. {error.strerror}.") from error

    def close(self) -> None:
        self._lock.close()

    def _file(self, number: int) -> Path:
        return self.folder / f"trial-{number}.gradloom.json"

    def _claim(self, fingerprint: Mapping[str, str]) -> None:
        label = self.folder / _LABEL
        if not label.exists():
            disk.replace_file(label, json.dumps(fingerprint, indent=1).encode())
        try:
            found = dict(json.loads(disk.read_file(label)))
        except (ValueError, TypeError, RecursionError):
            raise FileError(f"Its {_LABEL} is damaged. {_CURE}") from None
        if other := [part for part, digest in fingerprint.items() if found.get(part) != digest]:
            raise FileError(f"It is of a sweep that differs in its {' and '.join(other)}. {_CURE}")

    def _mend_journal(self) -> None:
        """Remove a last line that a kill cut short, since Optuna would append to it."""
        if self.journal.exists():
            os.truncate(self.journal, disk.read_file(self.journal).rfind(b"\n") + 1)


def _require_ours(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise FileError("It is a file, and a study is a folder. Choose another name.")
    names = {path.name for path in folder.glob("[!.]*")}
    if _LABEL not in names and names - {_LOCK}:
        raise FileError("The folder holds other files. Name a new or empty one.")


def _locked(path: Path) -> sqlite3.Connection:
    """Lock the folder. SQLite's lock works on every system, and ends with its process."""
    try:
        connection = sqlite3.connect(path, timeout=0, check_same_thread=False)
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise FileError("Another sweep is using it. Wait for that one, or stop it.") from None
        raise FileError(f"It cannot be locked: {error}.") from None
    return connection
