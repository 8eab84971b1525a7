"""Reading and replacing whole files. Errors give the cause; `naming` adds the name."""

import os
import re
import secrets
import shutil
import socket
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from gradloom.core.base.errors import FileError, GradloomError
from gradloom.core.base.limits import MAX_FILE_BYTES, format_bytes, require_memory

FilePath = str | os.PathLike[str]
Stamp = tuple[int, int, int]
"""Differs once a file has been written to or replaced."""

_TEMPORARY = ".tmp"
_LONGEST_SAVE_SECONDS = 24 * 3600


@contextmanager
def naming(action: str, path: FilePath) -> Iterator[Path]:
    """Name the file in errors. Yields the real path, so that a save replaces no link."""
    failed = f"Cannot {action} '{path}'."
    try:
        file = Path(os.path.realpath(path))
    except (TypeError, ValueError):
        raise FileError(f"Cannot {action} {path!r:.200}. It is not a file's path.") from None
    try:
        yield file
    except GradloomError as error:
        raise FileError(f"{failed} {error}", error.nodes) from None
    except OSError as error:
        raise FileError(f"{failed} {error.strerror or error}.") from error
    except MemoryError:
        raise FileError(f"{failed} There is not enough free memory.") from None


def read_file(path: Path) -> bytes:
    status = path.stat()
    require_regular(status)
    require_size(status.st_size)
    # The bytes, their text and the decoded tensors are all held at once.
    require_memory(4 * status.st_size, "Reading it")
    return path.read_bytes()


def require_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        limit = format_bytes(MAX_FILE_BYTES)
        raise FileError(f"It takes {format_bytes(size)}; a graph file can take at most {limit}.")


def require_writable(path: Path) -> None:
    if path.exists():
        require_regular(path.stat())
        # A rename would replace a read-only file without complaint.
        if not os.access(path, os.W_OK):
            raise FileError("The file is read-only.")
    if not path.parent.is_dir():
        raise FileError(f"There is no folder '{path.parent}'.")
    if not os.access(path.parent, os.W_OK):
        raise FileError(f"The folder '{path.parent}' is read-only.")


def replace_file(path: Path, data: bytes) -> None:
    with replacing(path) as stream:
        stream.write(data)


@contextmanager
def replacing(path: Path, like: Path | None = None) -> Iterator[IO[bytes]]:
    """Write atomically: `path` holds either its old contents or all of the new.

    It keeps its permissions, or takes those of `like`.
    """
    require_writable(path)
    remove_leftovers(path.parent)  # first, since they may be what fills the disk
    temporary, like = temporary_in(path.parent, _TEMPORARY), like or path
    try:
        with temporary.open("xb") as stream:
            if like.exists():
                shutil.copymode(like, temporary)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def flush_folder(folder: Path) -> None:
    """Make the renames so far outlast a power cut, on a system that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def stamp_of(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def temporary_in(folder: Path, suffix: str) -> Path:
    """A new hidden name that tells the machine and the process which made it."""
    return folder / f"{_temporary_prefix()}{os.getpid()}-{secrets.token_hex(8)}{suffix}"


def leftovers(folder: Path, suffix: str, also_own: bool = False) -> list[Path]:
    """The temporary files whose process has ended. Those of another machine go by their age."""
    found = []
    with suppress(OSError):
        for path in folder.glob(f".gradloom-*{suffix}"):
            if parts := re.fullmatch(r"(\.gradloom-[0-9a-f]{8}-)([0-9]{1,9})-.*", path.name):
                writer, stamp = int(parts[2]), stamp_of(path)
                is_old = stamp is not None and time.time() - stamp[0] / 1e9 > _LONGEST_SAVE_SECONDS
                has_ended = parts[1] == _temporary_prefix() and (
                    also_own if writer == os.getpid() else not _is_running(writer)
                )
                found += [path] * (is_old or has_ended)
    return found


def remove_leftovers(folder: Path) -> None:
    """Remove the temporary files of processes that were killed while saving."""
    for temporary in leftovers(folder, _TEMPORARY):
        with suppress(OSError):
            temporary.unlink()


def _temporary_prefix() -> str:
    return f".gradloom-{zlib.crc32(socket.gethostname().encode()):08x}-"


def _is_running(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def require_regular(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device or a pipe"
        raise FileError(f"It is {kind}, not a file.")
