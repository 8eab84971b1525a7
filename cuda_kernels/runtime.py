"""The one place that imports numba.cuda, and what every kernel shares."""

import ctypes
import math
import sys
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

if not hasattr(np, "row_stack"):  # numba-cuda still calls what NumPy 2.5 removed
    vars(np)["row_stack"] = np.vstack

from numba import cuda

__all__ = ["SIMULATED", "THREADS", "cuda"]

DeviceArray: TypeAlias = Any
Kernel: TypeAlias = Any
Formula: TypeAlias = Callable[..., Any]
Function = TypeVar("Function", bound=Callable[..., Any])

SIMULATED: bool = "simulator" in cuda.jit.__module__

# The simulator spends a Python thread on each CUDA thread. Kernels stride over their grid,
# so small launches do the same work there.
THREADS = 4 if SIMULATED else 256
MAX_BLOCKS = 2 if SIMULATED else 1 << 16
# With this many threads at work, splitting each one's share further gains nothing.
ENOUGH_THREADS = 1 << 16


class LaunchConfig(NamedTuple):
    blocks: int
    threads: int


def grid_for(count: int) -> LaunchConfig:
    """A thread for each of `count` items, as far as the grid goes."""
    return LaunchConfig(min(math.ceil(count / THREADS), MAX_BLOCKS), THREADS)


def kernel(function: Callable[..., None], *details: str) -> Kernel:
    """Jits a kernel, labelled for reports with the details that tell it from its siblings."""
    vars(function)["label"] = " ".join([function.__name__, *details])
    return cuda.jit(function)


@cache
def _jitted(function: Formula) -> Any:
    return cuda.jit(device=True)(_with_gpu_math(function) if SIMULATED else function)


def device_function(function: Function) -> Function:
    """Jits a device function once, so that kernels that share it share the work of compiling."""
    return cast("Function", _jitted(function))


def inlined(function: Function) -> Function:
    """A device function that is inlined however long it is, so that arrays stay in registers."""
    jit = cuda.jit(device=True) if SIMULATED else cuda.jit(device=True, forceinline=True)
    return cast("Function", jit(function))


def unrolled(body: Formula, count: int) -> Formula:
    """Calls body(first + n, arguments) for each n below `count`, a power of two, with no loop.

    numba cannot ask for a loop to be unrolled, and the compiler leaves a long one as it is.
    """
    if count == 1:
        return inlined(body)
    half = count // 2
    run_half = unrolled(body, half)

    def run(first: int, arguments: Any) -> None:
        run_half(first, arguments)
        run_half(first + half, arguments)

    return inlined(run)


@cache
def pointer_to(item: Any) -> Formula:
    """A device function that turns an address into something to index."""
    if SIMULATED:
        return lambda address: _HostPointer(int(address), np.dtype(item))
    from numba.cuda import types
    from numba.cuda.extending import intrinsic

    pointer = types.CPointer(getattr(types, np.dtype(item).name))

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(pointer))

    def as_pointer(_context: Any, address: Any) -> Any:
        return pointer(address), emit

    return cast("Formula", intrinsic(as_pointer))


class _HostPointer:
    """A pointer in the simulator, whose device memory is the host's."""

    def __init__(self, address: int, dtype: np.dtype[Any]) -> None:
        self._address, self._dtype = address, dtype

    def _element(self, index: int) -> Any:
        size = self._dtype.itemsize
        memory = (ctypes.c_char * size).from_address(self._address + int(index) * size)
        return np.frombuffer(memoryview(memory), self._dtype)

    def __getitem__(self, index: int) -> Any:
        return self._element(index)[0]

    def __setitem__(self, index: int, value: Any) -> None:
        self._element(index)[0] = value


class _GpuMath:
    """`math` as a GPU has it: results keep their precision, and a bad argument gives NaN."""

    def __getattr__(self, name: str) -> Formula:
        def apply(*operands: Any) -> Any:
            with np.errstate(all="ignore"):
                return getattr(np, name)(*operands)

        return apply if hasattr(np, name) else lambda x: type(x)(getattr(math, name)(x))


def _with_gpu_math(function: Formula) -> Formula:
    """A copy for the simulator, with `_GpuMath`: Python's `math` raises and rounds differently."""
    names = {**function.__globals__, "math": _GpuMath()}
    return FunctionType(function.__code__, names, closure=function.__closure__)


def _shared_array(block: Any, shape: Any, dtype: Any, alignment: int | None = None) -> Any:
    """Replaces the simulator's `shared.array`, in which a race can give two threads one each."""
    caller = sys._getframe(1)
    place = caller.f_code.co_filename, caller.f_lineno
    return block._allocations.setdefault(place, np.empty(shape, dtype))


def _local_array(_thread: Any, shape: Any, dtype: Any, alignment: int | None = None) -> Any:
    """Replaces the simulator's `local.array`, which refuses an alignment."""
    return np.empty(shape, dtype)


if SIMULATED:
    from numba.cuda.simulator.kernelapi import FakeCUDALocal, FakeCUDAShared

    FakeCUDALocal.array = _local_array
    FakeCUDAShared.array = _shared_array


@device_function
def report_fault(faults: DeviceArray, fault: int, value: int) -> None:
    """Notes a bad value in the fault table, whose row 0 says that some row has one."""
    faults[0, 0] = 1
    faults[fault, 0] = 1
    cuda.atomic.max(faults, (fault, 1), value)
