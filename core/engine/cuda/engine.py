"""Binds a plan's launches to device memory, and runs them on one stream."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from gradloom.core.base.dtypes import Array, numpy_dtype
from gradloom.core.base.errors import DeviceError
from gradloom.core.base.limits import require_gpu_memory
from gradloom.core.engine.base import Engine, Placement, log
from gradloom.core.engine.cuda import compiler, cublas, driver
from gradloom.core.engine.cuda.arguments import Addresses, Argument, FaultTable, Launch
from gradloom.core.engine.cuda.replay import (
    BoundLaunch,
    Step,
    StepSequence,
    conditional_loop,
    fixed_loop,
)
from gradloom.core.engine.cuda.schedule import Scheduled, ScheduledLoop, launches_in, schedule
from gradloom.core.engine.plan import Plan
from gradloom.core.engine.plan.emitter import Tuning
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.views import View
from gradloom.core.engine.verification import CUBLAS_TRIAL, compare
from gradloom.cuda_kernels.runtime import SIMULATED, DeviceArray

_BYTE, _WORD = np.dtype(np.uint8), np.dtype(np.int64)


@cache
def trusted_cublas() -> cublas.Cublas | None:
    """cuBLAS, if it is present and agrees with our own GEMM, also when it is captured."""
    try:
        library = cublas.load()
        if library is None:
            return None
        eager = replace(library, min_work=0)
        own, blas = partial(CudaEngine, lambda: None), partial(CudaEngine, lambda: eager)
        result = compare(CUBLAS_TRIAL, own, blas, large=not SIMULATED)
        if result.passed:
            return library
        cause = result.detail
    except DeviceError as error:
        cause = str(error)
    log.warning("Not using cuBLAS, which failed a trial against Gradloom's own product. %s", cause)
    return None


class CudaEngine(Engine[DeviceArray]):
    device = "cuda"
    tuning = Tuning(max_splits=128, min_chain_size=0, winograd=False, many_threads=True)

    def __init__(self, library: Callable[[], cublas.Cublas | None] = trusted_cublas) -> None:
        super().__init__()
        self._library = library

    @driver.using_gpu()
    def free_memory(self) -> int:
        return driver.free_memory()

    def _require(self, nbytes: int, subject: str, detail: Callable[[], str]) -> None:
        require_gpu_memory(nbytes, subject, detail, self.free_memory)

    @driver.using_gpu()
    def allocate(self, nbytes: int) -> DeviceArray:
        # The spare bytes give an empty tensor an address too.
        return driver.zeroed_bytes(nbytes + 8)

    @driver.using_gpu()
    def upload(self, memory: DeviceArray, data: Array) -> None:
        driver.typed_view(memory, 0, data.shape, _BYTE).copy_to_device(data, stream=driver.stream())

    @driver.using_gpu()
    def download(self, memory: DeviceArray, start: int, into: Array) -> None:
        source = driver.typed_view(memory, start, into.shape, _BYTE)
        source.copy_to_host(into, stream=driver.stream())
        driver.stream().synchronize()

    @driver.using_gpu()
    def link(self, plan: Plan, placement: Placement[DeviceArray]) -> Callable[[int], None]:
        library = self._library()
        scheduled = schedule(plan.instructions, library.min_work if library else None)
        compiler.prepare(launches_in(scheduled))
        binder = _Binder(self, placement, len(plan.fault_sites), library)
        return StepSequence(binder.steps(scheduled)).run


class _Binder:
    def __init__(
        self,
        engine: CudaEngine,
        placement: Placement[DeviceArray],
        sites: int,
        library: cublas.Cublas | None,
    ) -> None:
        self._engine = engine
        self._placement = placement
        self._library = library
        self._faults = driver.typed_view(placement.faults, 0, (sites + 1, 2), _WORD)
        self._tables: dict[tuple[tuple[int, ...], np.dtype[Any], bytes], DeviceArray] = {}

    def steps(self, scheduled: Sequence[Scheduled]) -> list[Step]:
        steps: list[Step] = []
        for member in scheduled:
            if isinstance(member, Launch):
                kernel, arguments = compiler.compiled(member), self._bind(member.arguments)
                steps.append(BoundLaunch(partial(driver.launch, kernel, member.config, arguments)))
            elif isinstance(member, ScheduledLoop):
                test, body, repeat = self.steps(member.test), self.steps(member.body), member.repeat
                if repeat.trips is None:
                    steps += conditional_loop(test, body, partial(self._goes_on, repeat))
                else:
                    steps += fixed_loop(body, repeat.trips)
            else:
                assert self._library is not None
                steps.append(BoundLaunch(self._library.bind(member, self._address)))
        return steps

    def _goes_on(self, loop: Repeat) -> bool:
        flag, fetch = loop.goes_on, self._engine.fetch
        holds = fetch(self._placement.memory_of(flag.buffer), flag.byte_offset, (), "bool")
        return bool(holds) and not fetch(self._placement.faults, 0, (), "int64")

    def _address(self, view: View) -> int:
        return driver.address_of(self._placement.memory_of(view.buffer)) + view.byte_offset

    def _bind(self, argument: Argument) -> object:
        if isinstance(argument, View):
            memory = self._placement.memory_of(argument.buffer)
            dtype = numpy_dtype(argument.dtype)
            return driver.typed_view(memory, argument.byte_offset, argument.shape, dtype)
        if isinstance(argument, Addresses):
            argument = np.array([list(map(self._address, row)) for row in argument.rows], _WORD)
        if isinstance(argument, np.ndarray):
            key = argument.shape, argument.dtype, argument.tobytes()
            if key not in self._tables:
                memory = self._engine.memory_holding(argument)
                self._tables[key] = driver.typed_view(memory, 0, argument.shape, argument.dtype)
            return self._tables[key]
        if isinstance(argument, tuple):
            return tuple(map(self._bind, argument))
        return self._faults if isinstance(argument, FaultTable) else argument
