"""The folder of generated sources and compiled kernels. Trouble with it costs only time."""

import hashlib
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import numba

from gradloom import cuda_kernels
from gradloom.core.cache import cache_folder

_COMPILERS = ("numba-cuda", "cuda-core", "nvidia-nvvm", "nvidia-nvjitlink")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def path_for(content: str, suffix: str) -> Path:
    name = hashlib.sha256(content.encode()).hexdigest()[:32]
    return cache_folder() / "cuda" / _edition() / f"{name}{suffix}"


@cache
def _edition() -> str:
    """A hash of all that goes into a kernel."""
    engine = Path(__file__).resolve().parents[1]
    folders = engine / "formulas", engine / "cuda", Path(cuda_kernels.__file__).parent
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    for package in _COMPILERS:
        with suppress(metadata.PackageNotFoundError):
            digest.update(metadata.version(package).encode())
    for folder in folders:
        for source in sorted(folder.glob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def write(path: Path, data: bytes) -> None:
    """Other processes see all of it or none."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(data)
            draft.replace(path)


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def write_sealed(path: Path, data: bytes) -> None:
    write(path, hashlib.sha256(data).digest() + data)


def read_sealed(path: Path) -> bytes | None:
    """None if it is missing or damaged."""
    sealed = read(path)
    checksum, data = sealed[:_CHECKSUM_BYTES], sealed[_CHECKSUM_BYTES:]
    return data if hashlib.sha256(data).digest() == checksum else None
