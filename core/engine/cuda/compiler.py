"""Generates and compiles each kernel once for its argument types, and caches it on disk."""

import hashlib
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np

from gradloom import cuda_kernels
from gradloom.core.base.cache import cache_folder
from gradloom.core.base.dtypes import numpy_dtype
from gradloom.core.engine import cache_files
from gradloom.core.engine.base import log, with_progress
from gradloom.core.engine.cuda.arguments import Addresses, Argument, FaultTable, Launch
from gradloom.core.engine.formulas import add
from gradloom.core.engine.plan.views import View
from gradloom.cuda_kernels.block_reduce import block_reducer, lane_position
from gradloom.cuda_kernels.elementwise import chain_source
from gradloom.cuda_kernels.runtime import (
    SIMULATED,
    THREADS,
    Formula,
    Kernel,
    cuda,
    device_function,
    kernel,
)

_COMPILERS = (
    "numba-cuda",
    "cuda-core",
    "nvidia-nvvm",
    "nvidia-nvjitlink",
    "nvidia-cuda-nvcc-cu12",
    "nvidia-nvjitlink-cu12",
)


def _cache_path(content: str, suffix: str) -> Path:
    name = hashlib.sha256(content.encode()).hexdigest()[:32]
    return cache_folder() / "cuda" / _sources_hash() / f"{name}{suffix}"


@cache
def _sources_hash() -> str:
    """A hash of all that goes into a kernel."""
    engine = Path(__file__).resolve().parents[1]
    sources = [engine / "formulas.py", engine / "update_rules.py"]
    for folder in engine / "cuda", Path(cuda_kernels.__file__).parent:
        sources += sorted(folder.rglob("*.py"))
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    for package in _COMPILERS:
        with suppress(metadata.PackageNotFoundError):
            digest.update(metadata.version(package).encode())
    for source in sources:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


class Variant(NamedTuple):
    kernel: Kernel
    signature: tuple[Any, ...]

    @staticmethod
    def of(launch: Launch) -> "Variant":
        from numba.cuda.typing.typeof import typeof

        return Variant(launch.kernel, tuple(typeof(_sample(a)) for a in launch.arguments))


def _sample(argument: Argument) -> object:
    """Something on the host with the type that the argument will have on the device."""
    if isinstance(argument, View):
        return np.empty((2,) * argument.rank, numpy_dtype(argument.dtype))
    if isinstance(argument, FaultTable | Addresses):
        return np.empty((2, 2), np.int64)
    if isinstance(argument, np.ndarray):
        return np.empty((2,) * argument.ndim, argument.dtype)
    return tuple(map(_sample, argument)) if isinstance(argument, tuple) else argument


_compiled: dict[Variant, Kernel] = {}


def prepare(launches: Iterable[Launch]) -> None:
    """Load the launches' kernels, compiling those that the disk lacks."""
    if SIMULATED:
        return
    wanted = [v for v in dict.fromkeys(map(Variant.of, launches)) if v not in _compiled]
    for variant in with_progress([variant for variant in wanted if not _load(variant)], "GPU"):
        _compile(variant)


def compiled(launch: Launch) -> Kernel:
    """The launch's compiled kernel, once it has been prepared."""
    return launch.kernel if SIMULATED else _compiled[Variant.of(launch)]


@contextmanager
def separate_roundings() -> Iterator[None]:
    """Forbids merging a product and a sum into one rounding, except where a kernel asks for it.

    A chain would otherwise differ from its links run one by one. numba has no option for this.
    """
    from numba.cuda.core.compiler_lock import global_compiler_lock
    from numba.cuda.cudadrv import nvvm

    with global_compiler_lock:
        original = nvvm.compile_ir
        nvvm.compile_ir = partial(original, fma=False)
        try:
            yield
        finally:
            nvvm.compile_ir = original


def _new_dispatcher(variant: Variant) -> Kernel:
    return cuda.jit(variant.kernel.py_func, lto=False)


def _compile(variant: Variant) -> None:
    from numba.cuda.serialize import dumps

    dispatcher = _new_dispatcher(variant)
    with separate_roundings():
        code = dispatcher.compile(variant.signature)
    _keep(variant, dispatcher)
    try:
        cache_files.write_checked(_path(variant), dumps(code))
    except Exception:  # the kernel still works
        log.debug("A GPU kernel could not be saved.", exc_info=True)


def _load(variant: Variant) -> bool:
    saved = cache_files.read_checked(_path(variant))
    if saved is None:
        return False
    dispatcher = _new_dispatcher(variant)
    try:
        code = pickle.loads(saved)
        code.bind()
        dispatcher.add_overload(code, variant.signature)
    except Exception:  # such as a driver that refuses it; a real fault recurs when it is compiled
        return False
    _keep(variant, dispatcher)
    return True


def _keep(variant: Variant, dispatcher: Kernel) -> None:
    """Keeps a kernel as `specialize` would: launches take its one overload and compile no other."""
    dispatcher.disable_compile()
    dispatcher._specialized = True
    _compiled[variant] = dispatcher


def _path(variant: Variant) -> Path:
    capability = tuple(cuda.get_current_device().compute_capability)
    return _cache_path(f"{_describe(variant.kernel)} {variant.signature} {capability}", ".bin")


def _describe(captured: object) -> str:
    """Names a function with all that its factory gave it, in the same way in every process."""
    function = getattr(captured, "py_func", captured)
    if not isinstance(function, FunctionType):
        return repr(captured)
    cells = ", ".join(_describe(cell.cell_contents) for cell in function.__closure__ or ())
    return f"{function.__module__}.{function.__qualname__}({cells})"


@cache
def chain_kernel(
    operand_count: int,
    links: tuple[tuple[Formula, tuple[int, ...], str], ...],
    stored: tuple[int, ...],
    summed: tuple[tuple[int, str], ...],
    word: Any,
) -> Kernel:
    """Generates the kernel for a chain of formulas, whatever its shapes and strides.

    A link is a formula, the numbers of the values that it takes, and its result's dtype. A sum is
    the number of a value, and its dtype.
    """
    names: dict[str, Any] = {
        "cuda": cuda,
        "word": word,
        "THREADS": THREADS,
        "lane_position": lane_position,
        "add_lanes": block_reducer(add),
    }
    legend = f"# word: {word.__name__}\n"
    for n, (formula, _, dtype) in enumerate(links):
        names[f"formula_{n}"] = device_function(formula)
        names[f"type_{n}"] = numpy_dtype(dtype).type
        legend += f"# {n}: {formula.__name__}, {numpy_dtype(dtype).name}\n"
    for n, (_, dtype) in enumerate(summed):
        names[f"item_{n}"] = numpy_dtype(dtype).type
        legend += f"# sum {n}: {dtype}\n"
    taken, values = [taken for _, taken, _ in links], [value for value, _ in summed]
    source = legend + chain_source(operand_count, taken, stored, values)
    path = _cache_path(source, ".py")
    if cache_files.read(path) != source.encode():
        cache_files.write(path, source.encode())
    # The file is for tracebacks and readers. What runs is the text in hand.
    names["__name__"] = f"generated_{path.stem}"
    exec(compile(source, path, "exec"), names)
    return kernel(
        names["chain"], *(formula.__name__ for formula, _, _ in links), *["sum"] * len(summed)
    )
