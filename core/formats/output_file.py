"""The guard on every file that a command writes, so that a slip of the hand loses no work."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from gradloom.core.base.errors import FileError
from gradloom.core.formats import disk

_START_BYTES = 1 << 16

Objection = Callable[[Path], str | None]
"""Given a file that holds something, says why it should not be replaced, if it should not."""


class OverwriteError(FileError):
    """A refusal to replace a file, which the user may overrule."""


class OutputFile:
    """A file that is to be written. Make it before anything is read, as it notes the file's state.

    Call `check` before long work, and again at the moment of writing.
    """

    def __init__(self, path: Path, force: bool = False) -> None:
        self.path, self._force = path, force
        self._stamp = disk.stamp_of(path)
        self.is_written = False

    def check(self, objection: Objection, inputs: Iterable[str | Path | None] = ()) -> None:
        """Refuse a path that may not be written. `inputs` are the files that the command reads."""
        with disk.naming("save", self.path) as file:
            disk.require_writable(file)
            reason = None if self._force else self._reason(objection, inputs)
        if reason is not None:
            raise OverwriteError(f"That would overwrite '{self.path}'. {reason}")

    def write(self, data: bytes) -> None:
        """Replace the file, unless it has changed since this object last saw it."""
        self.check(lambda _: None)
        with disk.naming("save", self.path) as file:
            disk.replace_file(file, data)
        self._stamp, self.is_written = disk.stamp_of(self.path), True

    def _reason(self, objection: Objection, inputs: Iterable[str | Path | None]) -> str | None:
        stamp = disk.stamp_of(self.path)
        if stamp is None or is_blank(self.path):
            return None
        if stamp != self._stamp:
            return "Something else has written to it in the meantime."
        if any(is_same_file(self.path, other) for other in filter(None, inputs)):
            return "It is one of the files that are being read."
        return None if self.is_written else objection(self.path)


def is_same_file(path: Path, other: str | Path) -> bool:
    with suppress(OSError, ValueError):
        return path.samefile(other)
    return False


def is_blank(path: Path) -> bool:
    return path.stat().st_size < _START_BYTES and not path.read_bytes().strip()


def start_of(path: Path, size: int = _START_BYTES) -> str:
    """The text that a file begins with, in whichever Unicode encoding it has."""
    with path.open("rb") as stream:
        start = stream.read(size)
    return start.decode(json.detect_encoding(start), "replace")
