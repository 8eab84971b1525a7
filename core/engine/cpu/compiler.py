"""Compiles each kernel once, and keeps the machine code in the user's cache folder."""

import ctypes
import hashlib
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator
from numba.core.ccallback import CFunc

from gradloom.core import cache as user_cache
from gradloom.core.engine.base import with_progress
from gradloom.core.engine.cpu.target import DESCRIPTION

KernelBody: TypeAlias = Callable[[int, int, int], None]

# ctypes lets go of the GIL for the length of the call.
_KernelPointer = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)


class Kernel(NamedTuple):
    """A builder and what to specialise it for, such as a formula and dtypes by name."""

    builder: Callable[..., KernelBody]
    variant: tuple[str | int, ...] = ()
    reassociates: bool = False
    """Lets sums vectorise. The order is still fixed, and NaN and infinity are still honoured."""

    @property
    def name(self) -> str:
        return "_".join(map(str, (self.builder.__name__, *self.variant)))


_compiled: dict[Kernel, Any] = {}
_lock = threading.RLock()


def addresses(kernels: Iterable[Kernel]) -> dict[Kernel, int]:
    """The kernels' entry points, compiling those that the cache lacks."""
    wanted = list(dict.fromkeys(kernels))
    with _lock:
        missing = [kernel for kernel in wanted if kernel not in _compiled]
        if missing:
            cached = _cached_names()
            for kernel in with_progress([k for k in missing if k.name not in cached], "CPU"):
                _compile(kernel)
            for kernel in missing:  # the rest only have to be read
                _compile(kernel)
    return {kernel: _compiled[kernel].address for kernel in wanted}


def loaded_address(kernel: Kernel) -> int:
    """0 until `addresses` has been asked for it."""
    return _compiled[kernel].address if kernel in _compiled else 0


def entry_point(kernel: Kernel) -> KernelBody:
    """For calling it from Python."""
    return _KernelPointer(addresses([kernel])[kernel])


def _compile(kernel: Kernel) -> None:
    if kernel in _compiled:
        return
    body = kernel.builder(*kernel.variant)
    # A name of its own gives each variant its own cache file, so processes cannot mix them up.
    body.__name__ = body.__qualname__ = kernel.name
    options = {"error_model": "numpy", "fastmath": {"reassoc"} if kernel.reassociates else False}
    signature = numba.void(numba.int64, numba.int64, numba.int64)
    try:
        function = CFunc(body, (signature.args, signature.return_type), {}, options)
        function._cache = _KernelCache(body)
        function.compile()
        _compiled[kernel] = function
    except Exception:
        # A damaged or unwritable cache costs time, not the run. A real fault recurs just below.
        with suppress(OSError):
            for path in cache_folder().glob(f"*.{kernel.name}-*"):
                path.unlink()
        _compiled[kernel] = numba.cfunc(signature, **options)(body)


class _OwnFolder(InTreeCacheLocator):  # type: ignore[misc]
    def get_cache_path(self) -> str:
        return str(cache_folder())


class _InOwnFolder(CompileResultCacheImpl):  # type: ignore[misc]
    """numba would fall back on other folders, where a kernel outlives edits to its helpers."""

    _locator_classes = (_OwnFolder,)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _InOwnFolder

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """numba's own hashes the closure, whose intrinsics pickle differently in each process."""
        return signature, codegen.magic_tuple()


def _cached_names() -> set[str]:
    """numba calls a kernel's index MODULE.NAME-LINE.PYTHON.nbi."""
    with suppress(OSError):
        return {path.name.split(".")[1].split("-")[0] for path in cache_folder().glob("*.*.nbi")}
    return set()


@cache
def cache_folder() -> Path:
    """Named by a hash of the sources, as numba does not notice edits to helpers in other files."""
    engine = Path(__file__).resolve().parents[1]
    sources = [*engine.glob("formulas/*.py"), *engine.glob("cpu/**/*.py")]
    sources.append(engine / "plan" / "instructions.py")
    digest = hashlib.sha256(f"{engine} {numba.__version__} {DESCRIPTION}".encode())
    for source in sorted(sources):
        digest.update(source.read_bytes())
    return user_cache.cache_folder() / "kernels" / digest.hexdigest()[:16]
