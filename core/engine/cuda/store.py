"""The folder of generated sources and compiled kernels."""

import hashlib
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import numba

from gradloom import cuda_kernels
from gradloom.core.base.cache import cache_folder

_COMPILERS = ("numba-cuda", "cuda-core", "nvidia-nvvm", "nvidia-nvjitlink")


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
