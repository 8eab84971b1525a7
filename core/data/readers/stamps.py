"""Stamps that tell whether a data source's files have changed, without reading them."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gradloom.core.data.readers.images.folders import is_image
from gradloom.core.document.sources import DataSource, files_of

# Most of a large folder, which is then spared a closer look.
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")


def data_stamp(source: DataSource | None) -> str:
    """A hash that changes once a file, or an image in a folder, is written, moved or removed."""
    states = [sorted(_states(path)) for path in files_of(source)]
    return hashlib.sha256(ascii(states).encode()).hexdigest()


def _states(path: Path) -> Iterator[tuple[str, int, int, int]]:
    for name in _images(path) if os.path.isdir(path) else [str(path)]:  # noqa: PTH112 (no raise)
        with suppress(OSError, ValueError):  # reading says what is wrong with it
            status = os.stat(name)  # noqa: PTH116 (several times as fast)
            yield name, status.st_mtime_ns, status.st_size, status.st_ino


def _images(root: Path) -> Iterator[str]:
    """The images below a folder. Other files do not count, such as a model saved among them."""
    entered = set(map(str, Path(os.path.realpath(root)).parents))
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in entered:  # a loop of links
            folders.clear()
            continue
        entered.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in names:
            file = f"{folder}{os.sep}{name}"
            if name[0] != "." and (name.endswith(_IMAGE_SUFFIXES) or is_image(Path(file))):
                yield file
