"""A thin layer over the CUDA driver: memory, the stream and graph capture, or their simulation."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from gradloom.core.base import limits
from gradloom.core.base.errors import DeviceError, GradloomError
from gradloom.cuda_kernels.runtime import SIMULATED, DeviceArray, Kernel, LaunchConfig, cuda

_lock = threading.RLock()


@contextmanager
def using_gpu() -> Iterator[None]:
    """Lets in one thread at a time: a capture would record what others put on the stream.

    The driver, NVVM and the linker each raise their own errors; users get a DeviceError.
    """
    try:
        with _lock:
            _enter_context()
            yield
    except GradloomError:
        raise
    except Exception as error:
        raise _failure(" ".join(str(error).split())[:300] or type(error).__name__) from error


def _enter_context() -> None:
    """Each thread has a current context of its own, and a new thread has none."""
    if not SIMULATED:
        cuda.current_context()


def _failure(cause: str) -> GradloomError:
    if "CUDA_ERROR_OUT_OF_MEMORY" in cause:
        return limits.GpuMemoryError("There is too little free GPU memory.")
    return DeviceError(f"The GPU failed: {cause}")


@cache
def stream() -> Any:
    """The one stream on which everything runs, in order."""
    return cuda.stream()


def free_memory() -> int:
    """It first gives back what numba has yet to free, which may be a fifth of the card."""
    if SIMULATED:
        return limits.free_memory()
    context = cuda.current_context()
    context.deallocations.clear()
    return int(context.get_memory_info().free)


def zeroed_bytes(nbytes: int) -> DeviceArray:
    if SIMULATED:
        return cuda.to_device(np.zeros(nbytes, np.uint8))
    memory = cuda.device_array(nbytes, np.uint8, stream=stream())
    # It is freed by whichever thread drops it, which may never have used the GPU.
    weakref.finalize(memory, _enter_context).atexit = False
    cuda.cudadrv.driver.device_memset(memory, 0, nbytes, stream=stream())
    return memory


def typed_view(
    memory: DeviceArray, start: int, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> DeviceArray:
    """Part of an allocation as a dense array."""
    template = np.broadcast_to(np.empty((), dtype), shape)
    end = start + template.size * dtype.itemsize
    if SIMULATED:
        return type(memory)(memory._ary[start:end].view(dtype).reshape(shape))
    strides = [dtype.itemsize]
    for length in reversed(shape[1:]):
        strides.insert(0, strides[0] * length)
    part = memory.gpu_data.view(start, max(end, start + 1))
    return type(memory)(shape, tuple(strides), dtype, gpu_data=part)


def address_of(memory: DeviceArray) -> int:
    return int(memory._ary.ctypes.data if SIMULATED else memory.__cuda_array_interface__["data"][0])


def stream_handle() -> int:
    return 0 if SIMULATED else int(stream())


def launch(kernel: Kernel, config: LaunchConfig, arguments: Any) -> None:
    kernel[config.blocks, config.threads, stream()](*arguments)


class CapturedGraph:
    """Launches recorded once and replayed with one call, since each costs Python tens of µs."""

    def __init__(self, launch_all: Callable[[], None]) -> None:
        from cuda.bindings import driver

        self._driver = driver
        self._stream = driver.CUstream(stream_handle())
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        # Freeing memory during a capture would spoil it.
        with cuda.defer_cleanup():
            _checked(driver.cuStreamBeginCapture(self._stream, mode))
            try:
                launch_all()
            finally:
                graph = _checked(driver.cuStreamEndCapture(self._stream))
        self._executable = _checked(driver.cuGraphInstantiate(graph, 0))
        _checked(driver.cuGraphDestroy(graph))
        weakref.finalize(self, driver.cuGraphExecDestroy, self._executable).atexit = False

    def replay(self) -> None:
        _checked(self._driver.cuGraphLaunch(self._executable, self._stream))


def _checked(reply: tuple[Any, ...]) -> Any:
    status, *results = reply
    if int(status) != 0:
        raise _failure(status.name)
    return results[0] if results else None
