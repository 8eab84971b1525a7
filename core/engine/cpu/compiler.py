"""Compiles each kernel once, and keeps its object file in the user's cache folder."""

import ctypes
import hashlib
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numba

from gradloom.core.base import cache as user_cache
from gradloom.core.base.garbage import collection_paused
from gradloom.core.engine import cache_files
from gradloom.core.engine.base import with_progress
from gradloom.core.engine.cpu.jit.intrinsics import NULL, Address, KernelBody
from gradloom.core.engine.cpu.jit.machine_code import MachineCode
from gradloom.core.engine.cpu.jit.pipeline import compile_kernel
from gradloom.core.engine.cpu.jit.target import DESCRIPTION

KernelFactory: TypeAlias = Callable[..., KernelBody]

# The one form of import by which a kernel's modules may take code from the rest of Gradloom.
_IMPORT = re.compile(r"\nfrom (gradloom\.[\w.]+) import")

_IMPORTED_AT = time.time()

# Most take a few KB. A model needs some dozens.
_MAX_CACHED_FILES = 8192
_FOLDER_DIGITS = 16

# ctypes lets go of the GIL for the length of the call.
_KernelPointer = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)


class Kernel(NamedTuple):
    """Names a compiled kernel: its factory and what to specialise it for, such as dtypes."""

    factory: KernelFactory
    variant: tuple[str | int, ...] = ()

    @property
    def name(self) -> str:
        return "_".join(map(str, (self.factory.__name__, *self.variant)))


_loaded: dict[Kernel, MachineCode] = {}
_lock = threading.RLock()


def load_kernels(kernels: Iterable[Kernel]) -> None:
    """Loads kernels from the cache, compiling those that it lacks."""
    with _lock:
        paths = {
            kernel: object_path(kernel.name, kernel.factory.__module__, kernel.variant)
            for kernel in kernels
            if kernel not in _loaded
        }
        for kernel, path in paths.items():
            if (code := load_object(path)) is not None:
                _loaded[kernel] = code
        for kernel in with_progress([kernel for kernel in paths if kernel not in _loaded], "CPU"):
            _loaded[kernel] = save_object(paths[kernel], _compile(kernel))


def loaded_address(kernel: Kernel) -> Address:
    """The kernel's entry point; NULL until it has been loaded."""
    return _loaded[kernel].address if kernel in _loaded else NULL


def entry_point(kernel: Kernel) -> KernelBody:
    """The kernel as a function that Python can call."""
    load_kernels([kernel])
    return _KernelPointer(loaded_address(kernel))


def _compile(kernel: Kernel) -> bytes:
    with collection_paused():
        return compile_kernel(kernel.factory(*kernel.variant))


def object_path(name: str, module: str, variant: object) -> Path:
    """Where the cache keeps one variant of the code that a module generates."""
    identity = f"{_source_digest(module)} {variant}"
    return _cache_folder() / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:32]}.o"


def load_object(path: Path) -> MachineCode | None:
    if (object_file := cache_files.read_checked(path)) is None:
        return None
    cache_files.mark_used(path)
    return MachineCode(object_file)


def save_object(path: Path, object_file: bytes) -> MachineCode:
    _trim_cache()
    cache_files.write_checked(path, object_file)
    return MachineCode(object_file)


@cache
def _trim_cache() -> None:
    """Once in each process that adds to it."""
    of_all_versions = _cache_folder().parent.glob("[0-9a-f]" * _FOLDER_DIGITS)
    cache_files.evict(of_all_versions, _MAX_CACHED_FILES)


@cache
def _cache_folder() -> Path:
    """The folder for this processor's kernels, as this version of numba compiles them."""
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {DESCRIPTION}".encode())
    return user_cache.cache_folder() / "kernels" / digest.hexdigest()[:_FOLDER_DIGITS]


def source_modules(module: str) -> list[str]:
    """A module and all of Gradloom that it imports, directly or not."""
    found = [module]
    for each in found:
        found += [imported for imported in _read_source(each)[1] if imported not in found]
    return found


@cache
def _source_digest(module: str) -> str:
    """A hash of all the source that can go into a module's kernels, so none outlives an edit."""
    hashes = (_read_source(each)[0] for each in source_modules(module))
    return hashlib.sha256(b"".join(hashes)).hexdigest()


@cache
def _read_source(module: str) -> tuple[bytes, list[str]]:
    """A module's hash, and the modules that it imports."""
    path = Path(str(sys.modules[module].__file__))
    source = path.read_text("utf-8")
    if _IMPORTED_AT < path.stat().st_mtime < time.time():  # this process runs the older code
        source += str(_IMPORTED_AT)
    return hashlib.sha256(source.encode()).digest(), sorted({*_IMPORT.findall(source)})
