"""Where files that can be made or fetched again are kept."""

import os
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path


def cache_folder() -> Path:
    if chosen := os.environ.get("GRADLOOM_CACHE_DIR"):
        return Path(chosen)
    try:
        usual = _usual_folder()
    except RuntimeError:  # this user has no home
        usual = Path(os.devnull)
    return usual if _can_write(usual) else _private_temporary_folder() or usual


def _usual_folder() -> Path:
    try:
        import platformdirs
    except ImportError:  # the GPU check also runs from a bare checkout
        return Path.home() / ".cache" / "gradloom"
    return platformdirs.user_cache_path("gradloom", appauthor=False)


def _can_write(folder: Path) -> bool:
    nearest = next(filter(os.path.exists, (folder, *folder.parents)), folder)
    return folder.is_absolute() and nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _private_temporary_folder() -> Path | None:
    """A temporary folder of this user's alone, if one can be had.

    The cache holds machine code, so no one else may have made the folder or can write in it.
    """
    if sys.platform == "win32":
        return None
    with suppress(OSError):
        folder = Path(tempfile.gettempdir(), f"gradloom-cache-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700:
            return folder
    return None
