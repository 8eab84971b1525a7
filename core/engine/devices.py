"""Finds out what can run here, and picks the engine for a program."""

import importlib.util
import math
import os
from dataclasses import dataclass
from functools import cache
from typing import Any

from gradloom.core.base.errors import DeviceError
from gradloom.core.base.extras import install_advice
from gradloom.core.engine.base import Engine, log
from gradloom.core.ir.primitives.attention import Attention
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.recurrence import Recurrence, RecurrenceGradient
from gradloom.core.ir.primitives.reductions import MatMul
from gradloom.core.ir.primitives.windows import Convolution
from gradloom.core.ir.program import Op, Program

# Below about this many multiply-adds a run, launches cost a GPU more than it saves.
_MIN_GPU_WORK = 20_000_000


@dataclass(frozen=True)
class DeviceStatus:
    name: str
    available: bool
    detail: str


def describe_devices() -> list[DeviceStatus]:
    cores = os.cpu_count() or 1
    return [DeviceStatus("cpu", True, f"{cores} logical core{'s' * (cores > 1)}"), gpu_status()]


@cache
def gpu_status() -> DeviceStatus:
    if importlib.util.find_spec("numba_cuda") is None:
        advice = install_advice("cuda")
        return DeviceStatus("cuda", False, f"numba-cuda is not installed ({advice})")
    try:
        from gradloom.core.engine.cuda.driver import describe_gpu
        from gradloom.cuda_kernels.runtime import cuda

        if not cuda.is_available():
            return DeviceStatus("cuda", False, "no NVIDIA GPU with a working driver was found")
        return DeviceStatus("cuda", True, describe_gpu())
    except Exception as error:  # a broken driver or install can raise anything
        return DeviceStatus("cuda", False, f"CUDA could not start ({error})")


def open_engine(device: str, program: Program) -> Engine[Any]:
    """A fresh engine on `device`; "auto" chooses by the size of `program`."""
    if device == "cuda":
        if not gpu_status().available:
            raise DeviceError(f"Cannot run on cuda: {gpu_status().detail}.")
        if (fault := _first_use_fault()) is not None:
            raise DeviceError(f"Cannot run on cuda. {fault}")
        return cuda_engine()
    if device == "auto" and sum(map(work_of, program.ops)) >= _MIN_GPU_WORK and _gpu_is_sound():
        return cuda_engine()
    return cpu_engine()


def cpu_engine() -> Engine[Any]:
    from gradloom.core.engine.cpu.engine import CpuEngine

    return CpuEngine()


def cuda_engine() -> Engine[Any]:
    from gradloom.core.engine.cuda.engine import CudaEngine

    return CudaEngine()


@cache
def _gpu_is_sound() -> bool:
    if not gpu_status().available:
        return False
    if (fault := _first_use_fault()) is not None:
        log.warning("Using the CPU. %s", fault)
    return fault is None


@cache
def _first_use_fault() -> str | None:
    """Compare one training step on the GPU with the CPU's, once a process."""
    from gradloom.core.engine.verification import TRAINING_STEP, compare

    result = compare(TRAINING_STEP, cpu_engine, cuda_engine, large=False)
    return None if result.passed else f"A trial step on the GPU went wrong. {result.detail}"


def work_of(op: Op) -> int:
    """Roughly the multiply-adds of an operation. A While counts for nothing, because a GPU
    waits for the host at each of its iterations."""
    primitive = op.primitive
    if isinstance(primitive, Loop):
        trips = int(primitive.length) if primitive.is_fixed else 0
        return trips * sum(map(work_of, primitive.body.ops))
    elements = sum(result.type.size for result in op.results) if op.operands else 0
    if isinstance(primitive, MatMul):
        return elements * op.operands[0].type.lengths[-1]
    if isinstance(primitive, Attention):
        return 6 * elements * op.operands[-1].type.lengths[2]  # with its gradients
    if isinstance(primitive, Recurrence):
        x, _, _, recurrent, *_ = op.operands
        return op.results[1].type.size * (x.type.lengths[-1] + recurrent.type.lengths[0])
    if isinstance(primitive, RecurrenceGradient):
        _, x, recurrent, *_ = op.operands
        return op.result.type.size * (x.type.lengths[-1] + 2 * recurrent.type.lengths[0])
    if isinstance(primitive, Convolution):
        return 3 * elements * math.prod(op.operands[1].type.lengths[1:])  # with its gradients
    return elements
