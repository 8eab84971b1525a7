"""Data files that travel inside a graph file, and the place where they are unpacked."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath

from gradloom.core.base.cache import cache_folder
from gradloom.core.base.errors import FileError
from gradloom.core.base.limits import format_bytes

MOST_PACKED_BYTES, MOST_PACKED_FILES = 100 * 1024**2, 50_000
_PREFIX = "packed:"
_REFERENCE = re.compile(rf"{_PREFIX}([0-9a-f]{{32}})/(.*)", re.DOTALL)


@dataclass(frozen=True, eq=False)
class PackedData:
    """Files by their relative paths, with slashes."""

    files: Mapping[str, bytes] = field(repr=False)

    def __post_init__(self) -> None:
        require_packable(len(self.files), sum(map(len, self.files.values())))
        for name in self.files:
            _require_inside(name)

    @cached_property
    def digest(self) -> str:
        """It names the folder, so equal data is unpacked once, and other data never replaces it."""
        digest = hashlib.sha256()
        for name, content in sorted(self.files.items()):
            digest.update(f"{name}\0{len(content)}\0".encode(errors="replace"))
            digest.update(content)
        return digest.hexdigest()[:32]

    @property
    def folder(self) -> Path:
        return unpacked_folder(self.digest)


def require_packable(files: int, size: int) -> None:
    if files > MOST_PACKED_FILES or size > MOST_PACKED_BYTES:
        raise FileError(
            f"The data is {format_bytes(size)} in {files:,} file{'s' * (files != 1)}. An exercise "
            f"holds at most {format_bytes(MOST_PACKED_BYTES)} in {MOST_PACKED_FILES:,} files."
        )


def unpacked_folder(digest: str) -> Path:
    return cache_folder().absolute() / "exercises" / digest


def packed_digest(path: Path) -> str | None:
    """The digest of the packed data which a path leads into, if it does."""
    root = unpacked_folder("")
    steps = path.relative_to(root).parts if path.is_relative_to(root) else ()
    return steps[0] if len(steps) > 1 else None


def packed_reference(path: Path) -> str | None:
    """How a graph file names a packed file, which is the same on every machine."""
    if (digest := packed_digest(path)) is None:
        return None
    return f"{_PREFIX}{digest}/{path.relative_to(unpacked_folder(digest)).as_posix()}"


def referenced_path(stored: str) -> Path | None:
    """The reverse of `packed_reference`."""
    if (found := _REFERENCE.fullmatch(stored)) is None:
        return None
    _require_inside(found[2])
    return unpacked_folder(found[1]) / found[2]


def _require_inside(name: str) -> None:
    """Refuse a name that could lead out of its folder, on any system."""
    steps = name.split("/")
    is_odd = any(not step.strip(". ") or PureWindowsPath(step).drive for step in steps)
    if is_odd or "\\" in name or "\0" in name:
        raise FileError(f"The packed file {name!r:.120} has no plain name within its folder.")
