"""A folder of autosaves for each modified document. Its lock tells whether its owner is alive."""

import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import msgspec
from PySide6.QtCore import QLockFile

from gradloom.app.session.writing import save_worker
from gradloom.app.system.state import state_folder
from gradloom.core.base.errors import FileError
from gradloom.core.formats import disk, tensor_files

_KEPT = 2
_ORIGIN = "origin.json"


class AutosaveOrigin(msgspec.Struct, frozen=True):
    """What the document was called, and which file it came from."""

    name: str = "untitled"
    file: str | None = None
    stamp: disk.Stamp | None = None

    @property
    def path(self) -> Path | None:
        return None if self.file is None else Path(self.file)


class Autosaves:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or recovery_folder() / secrets.token_hex(8)
        self._lock = QLockFile(f"{self.folder}.lock")
        self._lock.setStaleLockTime(0)  # only its owner's death makes it stale
        self._last_number = 0
        self._described: AutosaveOrigin | None = None

    @property
    def origin(self) -> AutosaveOrigin:
        try:
            return msgspec.json.decode((self.folder / _ORIGIN).read_bytes(), type=AutosaveOrigin)
        except (OSError, ValueError, msgspec.DecodeError):
            return AutosaveOrigin()  # the work matters more than its name

    @property
    def written_at(self) -> datetime:
        stamps = filter(None, map(disk.stamp_of, self.newest_first()))
        return datetime.fromtimestamp(max((stamp[0] for stamp in stamps), default=0) / 1e9)

    def claim(self) -> bool:
        """Take the lock. False while another window has it."""
        return self._lock.isLocked() or self._lock.tryLock(0)

    def release(self) -> None:
        self._lock.unlock()

    def newest_first(self) -> list[Path]:
        numbered = [path for path in self.folder.glob("*.json") if path.stem.isdecimal()]
        return sorted(numbered, key=lambda path: int(path.stem), reverse=True)

    def next_path(self, origin: AutosaveOrigin) -> Path:
        with disk.naming("write to", self.folder.parent):
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.claim():
                raise FileError("No file can be made there. It may be full or read-only.")
            if origin != self._described or not self.folder.exists():
                self.folder.mkdir(exist_ok=True)
                disk.replace_file(self.folder / _ORIGIN, msgspec.json.encode(origin))
                self._described = origin
        self._last_number = 1 + max(
            [self._last_number, *(int(p.stem) for p in self.newest_first())]
        )
        return self.folder / f"{self._last_number}.json"

    def prune(self) -> None:
        for path in self.newest_first()[_KEPT:]:
            with suppress(OSError):
                path.unlink()
        if files := tensor_files.in_folder(self.folder):
            save_worker().run(tensor_files.remove_unneeded, files)  # a large one takes a while

    def discard(self) -> None:
        # Renamed first, so that a write still under way cannot land in it.
        gone = self.folder.with_suffix(".gone")
        try:
            self.folder.rename(gone)
        except OSError:  # Windows keeps what a recovered document maps, until a later start
            shutil.rmtree(self.folder, ignore_errors=True)
        remove = partial(shutil.rmtree, gone, ignore_errors=True)
        if tensor_files.in_folder(gone):
            threading.Thread(target=remove).start()
        else:
            remove()
        self.release()


def recovery_folder() -> Path:
    return state_folder() / "recovery"


def abandoned() -> list[Autosaves]:
    """The autosaves whose owner is dead, newest first. They must still be claimed."""
    return sorted(_unowned(), key=lambda autosaves: autosaves.written_at, reverse=True)


def _unowned() -> Iterator[Autosaves]:
    with suppress(OSError):
        root = recovery_folder()
        for name in {path.name.partition(".")[0] for path in root.iterdir()} - {""}:
            autosaves = Autosaves(root / name)
            if not autosaves.claim():
                continue
            if autosaves.newest_first():
                autosaves.release()
                yield autosaves
            else:
                autosaves.discard()
