"""Compiles each kernel once, and keeps the machine code in the user's cache folder."""

import ctypes
import hashlib
import pickle
import re
import sys
import threading
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numba
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from gradloom.core.base import cache as user_cache
from gradloom.core.engine import cache_files
from gradloom.core.engine.base import log, with_progress
from gradloom.core.engine.cpu.intrinsics import NULL, Address
from gradloom.core.engine.cpu.target import DESCRIPTION

KernelBody: TypeAlias = Callable[[Address, int, int], None]
KernelFactory: TypeAlias = Callable[..., KernelBody]

# The imports that can put code into a kernel. A kernel's module takes only a type from this one.
_ENGINE_IMPORT = re.compile(
    r"^from (gradloom\.core\.engine\.(?!cpu\.compiler)[\w.]+) import", re.MULTILINE
)

# ctypes lets go of the GIL for the length of the call.
_KernelPointer = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)


class Kernel(NamedTuple):
    """Names a compiled kernel: its factory and what to specialise it for, such as dtypes."""

    factory: KernelFactory
    variant: tuple[str | int, ...] = ()

    @property
    def name(self) -> str:
        return "_".join(map(str, (self.factory.__name__, *self.variant)))


_compiled: dict[Kernel, Any] = {}
_lock = threading.RLock()


def load_kernels(kernels: Iterable[Kernel]) -> None:
    """Loads kernels from the cache, compiling those that it lacks."""
    with _lock:
        entries = {kernel: _CacheEntry(kernel) for kernel in kernels if kernel not in _compiled}
        for kernel in with_progress([k for k, e in entries.items() if e.code is None], "CPU"):
            _compile(kernel, entries[kernel])
        for kernel, entry in entries.items():  # the rest only have to be loaded
            _compile(kernel, entry)


def loaded_address(kernel: Kernel) -> Address:
    """The kernel's entry point; NULL until it has been loaded."""
    return _compiled[kernel].address if kernel in _compiled else NULL


def entry_point(kernel: Kernel) -> KernelBody:
    """The kernel as a function that Python can call."""
    load_kernels([kernel])
    return _KernelPointer(loaded_address(kernel))


class _CacheEntry:
    """One kernel's machine code on disk, in the role of numba's cache, which checks nothing."""

    def __init__(self, kernel: Kernel) -> None:
        identity = f"{source_digest(kernel.factory.__module__)} {kernel.variant}"
        suffix = hashlib.sha256(identity.encode()).hexdigest()[:16]
        self._path = cache_folder() / f"{kernel.name}-{suffix}.nbc"
        self.code = cache_files.read_checked(self._path)

    def load_overload(self, signature: Any, context: Any) -> Any:
        if self.code is None:
            return None
        context.refresh()
        try:
            return CompileResult._rebuild(context, *pickle.loads(self.code))
        except Exception:  # a real fault recurs when it is compiled
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that hold in this process alone
            return
        try:
            cache_files.write_checked(self._path, dumps(result._reduce()))
        except Exception:  # the kernel still works
            log.debug("A CPU kernel could not be saved.", exc_info=True)


def _compile(kernel: Kernel, entry: _CacheEntry) -> None:
    if kernel in _compiled:
        return
    body = kernel.factory(*kernel.variant)
    # A name of its own keeps each variant's symbols apart from those that other processes saved.
    body.__name__ = body.__qualname__ = kernel.name
    function = CFunc(body, ((numba.int64,) * 3, numba.void), {}, {"error_model": "numpy"})
    function._cache = entry
    function.compile()
    _compiled[kernel] = function


@cache
def cache_folder() -> Path:
    """The folder for this processor's kernels, as this version of numba compiles them."""
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {DESCRIPTION}".encode())
    return user_cache.cache_folder() / "kernels" / digest.hexdigest()[:16]


@cache
def source_digest(module: str) -> str:
    """A hash of a module and all that it imports from the engine, so no kernel outlives an edit."""
    source = Path(str(sys.modules[module].__file__)).read_text("utf-8")
    imported = sorted({*_ENGINE_IMPORT.findall(source)})
    return hashlib.sha256(" ".join([source, *map(source_digest, imported)]).encode()).hexdigest()
