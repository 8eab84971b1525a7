"""Finds out what can run here, and picks the engine for a program."""

import gc
import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from gradloom.core.base.errors import DeviceError
from gradloom.core.base.limits import GpuMemoryError, require_gpu_memory
from gradloom.core.engine.base import Engine, Executable, log
from gradloom.core.engine.cuda import requirements
from gradloom.core.ir.primitives.attention import Attention
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.recurrence import Recurrence, RecurrenceGradient
from gradloom.core.ir.primitives.reductions import MatMul
from gradloom.core.ir.primitives.windows import Convolution
from gradloom.core.ir.program import Op, Program

Prepared = TypeVar("Prepared")

# Below about this many multiply-adds a run, launches cost a GPU more than it saves.
_MIN_GPU_WORK = 20_000_000
# Starting CUDA takes a second or more, in which a CPU makes about this many.
_MIN_GPU_JOB = 100_000_000_000
# What `auto` leaves for CUDA graphs, kernels and small tables, which take their memory later.
_SPARE_GPU_BYTES = 48 << 20

_is_gpu_withheld = ContextVar("is_gpu_withheld", default=False)


@dataclass(frozen=True)
class DeviceStatus:
    name: str
    available: bool
    detail: str
    """What it is, or why it is not available."""
    problem: str | None = None
    cure: str | None = None

    @property
    def explanation(self) -> str:
        return f"{self.detail}. {self.cure}" if self.cure else self.detail


class GpuWantedError(Exception):
    """`auto` would have taken the GPU, but that was withheld."""


def describe_devices() -> list[DeviceStatus]:
    cores = os.cpu_count() or 1
    return [DeviceStatus("cpu", True, f"{cores} logical core{'s' * (cores > 1)}"), gpu_status()]


@cache
def gpu_status() -> DeviceStatus:
    if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1" and requirements.has_extra():
        return DeviceStatus("cuda", True, "numba's CUDA simulator")
    found = requirements.usable_card()
    if isinstance(found, requirements.Problem):
        return DeviceStatus("cuda", False, found.cause, found.code, found.cure)
    toolkit = requirements.installed_toolkit()
    assert toolkit is not None
    if (cause := _numba_fault()) is not None:
        cure = requirements.repair_advice(toolkit)
        return DeviceStatus(
            "cuda", False, f"numba-cuda cannot start ({cause})", "broken-extra", cure
        )
    return DeviceStatus("cuda", True, f"{found}, with CUDA {toolkit.major}")


def _numba_fault() -> str | None:
    try:
        from gradloom.cuda_kernels.runtime import cuda

        return None if cuda.is_available() else " ".join(str(cuda.cuda_error()).split())
    except Exception as error:  # a broken install can raise anything
        return " ".join(str(error).split())


def is_worth_a_gpu(work: int, runs: int) -> bool:
    """Whether so many runs, of so many multiply-adds each, repay starting a GPU.

    What has run before does not count, so that a job gets the same device, and result, each time.
    """
    return work >= _MIN_GPU_WORK and work * runs >= _MIN_GPU_JOB


def may_use_a_gpu(device: str, work: int, runs: int) -> bool:
    """Whether `on_device` would try a GPU for such a job. It starts none."""
    return device == "cuda" or (
        device == "auto"
        and is_worth_a_gpu(work, runs)
        and requirements.has_extra()
        and not isinstance(requirements.usable_card(), requirements.Problem)
    )


def on_device(
    device: str, program: Program, prepare: Callable[[Engine[Any]], Prepared], runs: int = 1
) -> Prepared:
    """What `prepare` makes of a fresh engine. It must take all the memory that the job will need.

    "auto" chooses by the size of `program` and the number of its `runs`. If the GPU's memory then
    proves too small, `prepare` is called again, with a CPU's engine.
    """
    if device == "cuda":
        if not gpu_status().available:
            raise DeviceError(f"Cannot run on cuda: {gpu_status().explanation}")
        if (fault := _first_use_fault()) is not None:
            raise DeviceError(f"Cannot run on cuda. {fault}")
        return prepare(cuda_engine())
    if device != "auto" or not (
        is_worth_a_gpu(work_in(program), runs) and requirements.has_extra()
    ):
        return prepare(cpu_engine())
    if _is_gpu_withheld.get():
        raise GpuWantedError
    try:
        return _with_room_to_spare(prepare) if _gpu_is_sound() else prepare(cpu_engine())
    except GpuMemoryError as error:
        log.warning("Using the CPU. %s", str(error))  # a record must not keep the engine alive
    prepared = prepare(cpu_engine())
    _release_gpu_memory()
    return prepared


def load_on(device: str, program: Program) -> Executable:
    """A program that is to run once, on an engine of its own."""
    return on_device(device, program, lambda engine: engine.load(program))


@contextmanager
def gpu_withheld() -> Iterator[None]:
    """Has `auto` raise GpuWantedError where it would start CUDA, for another process to do that."""
    token = _is_gpu_withheld.set(True)
    try:
        yield
    finally:
        _is_gpu_withheld.reset(token)


def _with_room_to_spare(prepare: Callable[[Engine[Any]], Prepared]) -> Prepared:
    engine = cuda_engine()
    prepared = prepare(engine)
    require_gpu_memory(_SPARE_GPU_BYTES, "The rest of this job", str, engine.free_memory)
    return prepared


def _release_gpu_memory() -> None:
    """Gives back what an abandoned engine took, which other programs may want."""
    gc.collect()
    with suppress(GpuMemoryError):  # there may be no room even for a context
        cuda_engine().free_memory()


def cpu_engine() -> Engine[Any]:
    from gradloom.core.engine.cpu.engine import CpuEngine

    return CpuEngine()


def cuda_engine() -> Engine[Any]:
    from gradloom.core.engine.cuda.engine import CudaEngine

    return CudaEngine()


@cache
def _gpu_is_sound() -> bool:
    if not (status := gpu_status()).available:
        if status.problem not in ("no-driver", "no-card"):
            log.warning("Using the CPU, since %s", status.explanation)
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


def work_in(program: Program) -> int:
    return sum(map(work_of, program.ops))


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
