"""Describes planned GEMMs in BLAS's terms, and calls cuBLAS for them where it is installed."""

import ctypes
import os
from collections.abc import Callable
from ctypes import c_int, c_longlong, c_size_t, c_void_p
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.base.errors import DeviceError
from gradloom.core.engine.cuda import driver
from gradloom.core.engine.plan.instructions.elementwise import Chain, Link
from gradloom.core.engine.plan.instructions.gemm import Gemm
from gradloom.core.engine.plan.views import Axes, View
from gradloom.cuda_kernels.runtime import SIMULATED, DeviceArray

MIN_WORK = 1 << 22
"""With fewer multiply-adds, our one launch with its epilogue is preferred to two."""

_WORKSPACE_BYTES = 32 << 20
_DEFAULT_MATH = 0
"""It keeps a float32's whole mantissa: only another mode allows TF32."""
_ROUTINES = {
    "float32": ("cublasSgemmStridedBatched", ctypes.c_float),
    "float64": ("cublasDgemmStridedBatched", ctypes.c_double),
}
_LARGEST_INT = 2**31 - 1


class BlasOperand(NamedTuple):
    """A batch of column-major matrices, as BLAS takes them."""

    start: View
    is_transposed: bool
    leading: int
    batch_stride: int


class BlasCall(NamedTuple):
    """A batched GEMM, c (m, n) = a (m, k) x b (k, n). Read column-major, out is right x left."""

    m: int
    n: int
    k: int
    batches: int
    a: BlasOperand
    b: BlasOperand
    c: BlasOperand

    @property
    def work(self) -> int:
        return self.m * self.n * self.k * self.batches


def blas_call_for(gemm: Gemm) -> BlasCall | None:
    """The call, if rows, depth and batch each have one stride, as a convolution's have not."""
    out, axes = gemm.out, gemm.axes
    splits, columns, depth = out.shape[0], gemm.right.axes(-1, None), gemm.split_depth
    if out.dtype not in FLOATS or not out.is_dense or splits * depth != axes.left_depth.size:
        return None
    if (splits > 1 and axes.out_batch.size > 1) or min(gemm.right.strides) < 0:
        return None

    def matrices(
        view: View, batch: Axes, down: Axes, across: Axes, along: Axes
    ) -> BlasOperand | None:
        if down.step is None or across.step is None or along.step is None or batch.step is None:
            return None
        stride = along.step * depth if splits > 1 else batch.step
        if down.step == 1 and down.size <= across.step <= _LARGEST_INT:
            return BlasOperand(view, False, across.step, stride)
        if across.step == 1 and across.size <= down.step <= _LARGEST_INT:
            return BlasOperand(view, True, down.step, stride)
        return None

    a = matrices(gemm.right, axes.right_batch, columns, axes.right_depth, axes.right_depth)
    b = matrices(gemm.left, axes.left_batch, axes.left_depth, axes.left_rows, axes.left_depth)
    sizes = m, n, _, _ = columns.size, axes.out_rows.size, depth, splits * axes.out_batch.size
    if a is None or b is None or max(sizes) > _LARGEST_INT:
        return None
    return BlasCall(*sizes, a, b, BlasOperand(out, False, m, m * n))


def epilogue_of(gemm: Gemm) -> Chain | None:
    """The GEMM's epilogue as a chain that works in place, since cuBLAS has none."""
    out, e = gemm.out, gemm.epilogue
    operands = [out, *(view.broadcast(out.shape) for view in e.views())]
    others = iter(range(1, len(operands)))
    links: list[Link] = []
    latest = 0
    for formula, stage, views in (
        ("add", e.bias, 1),
        ("add", e.addend, 1),
        ("relu", e.relu, 0),
        ("clip", e.low, 2),
        ("relu_gradient", e.gate, 1),
    ):
        if stage:
            taken = latest, *islice(others, views)
            latest = len(operands) + len(links)
            links.append(Link(formula, taken, out.dtype, out.buffer.origin))
    return Chain((out,), tuple(operands), tuple(links), (latest,)) if links else None


@dataclass(frozen=True)
class Cublas:
    library: Any
    handle: c_void_p
    workspace: DeviceArray
    min_work: int

    def bind(self, call: BlasCall, address: Callable[[View], int]) -> Callable[[], None]:
        def placed(matrices: BlasOperand) -> tuple[object, ...]:
            start = c_void_p(address(matrices.start))
            return start, c_int(matrices.leading), c_longlong(matrices.batch_stride)

        routine, number = _ROUTINES[call.c.start.dtype]
        return partial(
            _call,
            self.library,
            routine,
            self.handle,
            *map(c_int, (call.a.is_transposed, call.b.is_transposed, call.m, call.n, call.k)),
            ctypes.pointer(number(1)),
            *placed(call.a),
            *placed(call.b),
            ctypes.pointer(number(0)),
            *placed(call.c),
            c_int(call.batches),
        )


@driver.using_gpu()
def load() -> Cublas | None:
    """cuBLAS, ready for the engine's stream; None if it is absent or turned off."""
    library = None if os.environ.get("GRADLOOM_CUBLAS") == "0" else _find_library()
    if library is None:
        return None
    handle, workspace = c_void_p(), driver.zeroed_bytes(_WORKSPACE_BYTES)
    _call(library, "cublasCreate_v2", ctypes.pointer(handle))
    _call(library, "cublasSetStream_v2", handle, c_void_p(driver.stream_handle()))
    # Setting the stream drops the workspace, without which cuBLAS would allocate during a capture.
    memory = c_void_p(driver.address_of(workspace)), c_size_t(_WORKSPACE_BYTES)
    _call(library, "cublasSetWorkspace_v2", handle, *memory)
    _call(library, "cublasSetMathMode", handle, c_int(_DEFAULT_MATH))
    return Cublas(library, handle, workspace, MIN_WORK)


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
