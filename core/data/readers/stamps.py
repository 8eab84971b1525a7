"""Stamps that tell whether a data source's files have changed, without reading them."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gradloom.core.data.readers.media.medium import medium_of
from gradloom.core.document.sources import DataSource, files_of

# Most of a large folder, which is then spared a closer look.
_USUAL_SUFFIXES = (".png", ".jpg", ".jpeg", ".wav")


def data_stamp(source: DataSource | None) -> str:
    """A hash that changes once a file, or a medium in a folder, is written, moved or removed."""
    states = [sorted(_states(path)) for path in files_of(source)]
    return hashlib.sha256(ascii(states).encode()).hexdigest()


def _states(path: Path) -> Iterator[tuple[str, int, int, int]]:
    for name in _media(path) if os.path.isdir(path) else [str(path)]:  # noqa: PTH112 (no raise)
        with suppress(OSError, ValueError):  # reading says what is wrong with it
            status = os.stat(name)  # noqa: PTH116 (several times as fast)
            yield name, status.st_mtime_ns, status.st_size, status.st_ino


def _media(root: Path) -> Iterator[str]:
    """The pictures and recordings below a folder. Others do not count, such as a saved model."""
    entered = set(map(str, Path(os.path.realpath(root)).parents))
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in entered:  # a loop of links
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in names:
            file = f"{folder}{os.sep}{name}"
            if name[0] != "." and (name.endswith(_USUAL_SUFFIXES) or medium_of(Path(file))):
                yield file
