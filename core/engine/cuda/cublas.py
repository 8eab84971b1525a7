"""Calls cuBLAS, where it is installed, on the engine's stream."""

import ctypes
import os
from collections.abc import Callable
from ctypes import c_int, c_longlong, c_size_t, c_void_p
from dataclasses import dataclass
from functools import partial
from typing import Any

from gradloom.core.base.errors import DeviceError
from gradloom.core.engine.cuda import driver
from gradloom.core.engine.cuda.gemm import Gemm, Matrices
from gradloom.core.engine.plan.views import View
from gradloom.cuda_kernels.runtime import SIMULATED, DeviceArray

LEAST_WORK = 1 << 22
"""With fewer multiply-adds, our one launch with its epilogue is preferred to two."""

_WORKSPACE_BYTES = 32 << 20
_PEDANTIC_MATH = 2  # never TF32
_ROUTINES = {
    "float32": ("cublasSgemmStridedBatched", ctypes.c_float),
    "float64": ("cublasDgemmStridedBatched", ctypes.c_double),
}


@dataclass(frozen=True)
class Cublas:
    library: Any
    handle: c_void_p
    workspace: DeviceArray
    least_work: int

    def bind(self, gemm: Gemm, address: Callable[[View], int]) -> Callable[[], None]:
        def placed(matrices: Matrices) -> tuple[object, ...]:
            start = c_void_p(address(matrices.start))
            return start, c_int(matrices.leading), c_longlong(matrices.batch_stride)

        routine, number = _ROUTINES[gemm.c.start.dtype]
        return partial(
            _call,
            self.library,
            routine,
            self.handle,
            *map(c_int, (gemm.a.is_transposed, gemm.b.is_transposed, gemm.m, gemm.n, gemm.k)),
            ctypes.pointer(number(1)),
            *placed(gemm.a),
            *placed(gemm.b),
            ctypes.pointer(number(0)),
            *placed(gemm.c),
            c_int(gemm.batches),
        )


@driver.using_gpu()
def load() -> Cublas | None:
    """None if it is absent or turned off."""
    library = None if os.environ.get("GRADLOOM_CUBLAS") == "0" else _find_library()
    if library is None:
        return None
    handle, workspace = c_void_p(), driver.zeroed_bytes(_WORKSPACE_BYTES)
    _call(library, "cublasCreate_v2", ctypes.pointer(handle))
    _call(library, "cublasSetStream_v2", handle, c_void_p(driver.stream_handle()))
    # Setting the stream drops the workspace, without which cuBLAS would allocate during a capture.
    room = c_void_p(driver.address_of(workspace)), c_size_t(_WORKSPACE_BYTES)
    _call(library, "cublasSetWorkspace_v2", handle, *room)
    _call(library, "cublasSetMathMode", handle, c_int(_PEDANTIC_MATH))
    return Cublas(library, handle, workspace, LEAST_WORK)


def _find_library() -> Any:
    if SIMULATED:
        return None
    from cuda import pathfinder

    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
    except pathfinder.DynamicLibNotFoundError:
        return None


def _call(library: Any, routine: str, *arguments: object) -> None:
    if status := getattr(library, routine)(*arguments):
        raise DeviceError(
            f"The GPU failed: {routine} gave status {status}. "
            "Set GRADLOOM_CUBLAS=0 to do without cuBLAS."
        )
