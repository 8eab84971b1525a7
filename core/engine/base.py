"""The Engine class that the back ends share: variables, one arena, and running plans."""

import logging
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from gradloom.core.base.dtypes import HALVES, Array, numpy_dtype, working_dtype
from gradloom.core.base.garbage import collection_paused
from gradloom.core.base.limits import require_memory
from gradloom.core.engine.plan import Plan, plan_program
from gradloom.core.engine.plan.emitter import Tuning
from gradloom.core.engine.plan.faults import KernelFaultError, empty_fault_table, first_fault
from gradloom.core.engine.plan.views import Buffer
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Program
from gradloom.core.ir.types import format_shape

log = logging.getLogger("gradloom")

Memory = TypeVar("Memory")
Item = TypeVar("Item")


def as_bytes(array: Array) -> Array:
    """A flat view of a C-ordered array."""
    return array.reshape(-1).view(np.uint8)


@dataclass(frozen=True)
class Placement(Generic[Memory]):
    """The allocations of device memory that one plan runs in."""

    arena: Memory
    constants: Memory
    faults: Memory
    variable: Callable[[Variable], Memory]

    def memory_of(self, buffer: Buffer) -> Memory:
        if buffer.variable is not None:
            return self.variable(buffer.variable)
        return self.arena if buffer.constant is None else self.constants


class Engine(ABC, Generic[Memory]):
    """Holds variables on one device and runs programs over them. A variable starts as zeros."""

    device: ClassVar[str]
    tuning = Tuning()

    def __init__(self) -> None:
        self._variables: dict[Variable, Memory] = {}
        self._arena: tuple[int, Memory] | None = None
        self._setups: weakref.WeakSet[BoundSetup] = weakref.WeakSet()
        self._sources: set[Variable] = set()
        """The variables from which the set-ups that are up to date made their results."""

    def write(self, variable: Variable, array: Array) -> None:
        """Overwrite a variable, or just the first rows of a row-major one."""
        if variable.order is not None:
            array = array.transpose(variable.order)
        data = np.asarray(array, numpy_dtype(working_dtype(variable.type.dtype)))
        if data.size > variable.type.size:
            raise AssertionError(f"{data.shape} does not fit {variable}.")
        self.note_change((variable,))
        if data.size:
            self.upload_array(self._memory(variable), data)

    def upload_array(self, memory: Memory, array: Array) -> None:
        """Copy an array of any strides to the start of an allocation, in row-major order."""
        self.upload(memory, as_bytes(np.asarray(array, order="C")))

    def share(self, variable: Variable, array: Array) -> None:
        """Like `write`, for data that no program changes. Call it before loading any."""
        self.write(variable, array)

    def read(self, variable: Variable, rows: int | None = None) -> Array:
        """A copy of a variable, or of the first rows of a row-major one.

        The array keeps the variable's order in memory, so neither this nor writing it transposes.
        """
        shape = variable.type.lengths if rows is None else (rows, *variable.type.lengths[1:])
        memory, dtype = self._memory(variable), str(variable.type.dtype)
        if (order := variable.order) is None:
            return self.fetch(memory, 0, shape, dtype)
        stored = self.fetch(memory, 0, tuple(shape[axis] for axis in order), dtype)
        return stored.transpose(np.argsort(order))

    def fetch(self, memory: Memory, start: int, shape: tuple[int, ...], dtype: str) -> Array:
        array = np.empty(shape, numpy_dtype(working_dtype(dtype)))
        if array.size:
            self.download(memory, start, as_bytes(array))
        if dtype not in HALVES:
            return array
        with np.errstate(all="ignore"):
            return array.astype(numpy_dtype(dtype))

    def retire(self) -> None:  # noqa: B027
        """Promise to write and run nothing more, so that `read` may give its memory away."""

    @collection_paused()
    def load(self, program: Program) -> "Executable":
        return self.bind(plan_program(program, self.tuning))

    @collection_paused()
    def bind(self, plan: Plan) -> "Executable":
        """Give memory and kernels to a plan made with this `tuning`. It can serve many engines."""
        if self._arena is None or self._arena[0] < plan.arena_size:
            self._require(plan.arena_size, "Running this graph", plan.largest_tensors)
            self._arena = self.allocate_arena(plan.arena_size)
        results = sum(view.size * view.buffer.itemsize for view in plan.outputs.values())
        require_memory(results, "Returning the results of this graph", plan.largest_tensors)
        made = {v: self._allocate_for(v) for v in plan.setup.results} if plan.setup else {}
        placement = Placement(
            self._arena[1],
            self.memory_holding(plan.constants),
            self.memory_holding(empty_fault_table(plan.fault_sites)),
            lambda variable: made[variable] if variable in made else self._memory(variable),
        )
        setup = None
        if plan.setup is not None:
            setup = BoundSetup(self.link(plan.setup.plan, placement), plan.setup.sources)
            self._setups.add(setup)
        return Executable(self, plan, placement, self.link(plan, placement), setup)

    def set_up(self, setup: "BoundSetup") -> None:
        setup.launch(1)
        self._sources |= setup.sources
        setup.is_stale = False

    def note_change(self, variables: Iterable[Variable]) -> None:
        """Have the set-ups that read any of these run again when they are next needed."""
        if self._sources and (changed := self._sources.intersection(variables)):
            self._sources -= changed
            for setup in self._setups:
                setup.is_stale |= not changed.isdisjoint(setup.sources)

    @property
    def holds_setups(self) -> bool:
        return bool(self._sources)

    def allocate_arena(self, nbytes: int) -> tuple[int, Memory]:
        """At least so many bytes for temporaries, which need not be zeroed, and their number."""
        return nbytes, self.allocate(nbytes)

    def memory_holding(self, array: Array) -> Memory:
        memory = self.allocate(array.nbytes)
        if array.size:
            self.upload(memory, as_bytes(array))
        return memory

    def _memory(self, variable: Variable) -> Memory:
        memory = self._variables.get(variable)
        if memory is None:
            memory = self._variables[variable] = self._allocate_for(variable)
        return memory

    def _allocate_for(self, variable: Variable) -> Memory:
        nbytes = variable.type.size * numpy_dtype(working_dtype(variable.type.dtype)).itemsize
        self._require(nbytes, f"A tensor of shape {format_shape(variable.type.shape)}", str)
        return self.allocate(nbytes)

    def _require(self, nbytes: int, subject: str, detail: Callable[[], str]) -> None:
        require_memory(nbytes, subject, detail, self.free_memory)

    @abstractmethod
    def free_memory(self) -> int: ...

    @abstractmethod
    def allocate(self, nbytes: int) -> Memory:
        """Zeroed memory, aligned for any dtype."""

    @abstractmethod
    def upload(self, memory: Memory, data: Array) -> None:
        """Copy bytes to the start of an allocation."""

    @abstractmethod
    def download(self, memory: Memory, start: int, into: Array) -> None:
        """Copy bytes out of an allocation, once all earlier runs have ended."""

    @abstractmethod
    def link(self, plan: Plan, placement: Placement[Memory]) -> Callable[[int], None]:
        """Bind the plan to kernels and memory. The result runs it a number of times."""


@dataclass(eq=False)
class BoundSetup:
    launch: Callable[[int], None]
    sources: frozenset[Variable]
    is_stale: bool = True


@dataclass(frozen=True, eq=False)
class Executable:
    """An executable: a planned program, bound to an engine's kernels and memory."""

    engine: Engine[Any]
    plan: Plan
    placement: Placement[Any]
    launch: Callable[[int], None]
    setup: BoundSetup | None

    def run(self, repeats: int = 1, check: bool = True) -> None:
        """Runs it. A bad value raises KernelFaultError, after an unspecified number of repeats."""
        if self.setup is not None and self.setup.is_stale:
            self.engine.set_up(self.setup)
        if self.engine.holds_setups:
            self.engine.note_change(self.plan.changed)
        try:
            self.launch(repeats)
        finally:  # a fault that Ctrl-C left in the table would be blamed on the next run
            fault = self._take_fault()
        if fault is not None and check:
            raise fault

    def outputs(self) -> dict[Hashable, Array]:
        """Copies of the last run's outputs. Take them before the engine runs anything else."""
        outputs = {}
        for key, view in self.plan.outputs.items():
            memory, dtype = self.placement.memory_of(view.buffer), self.plan.output_dtypes[key]
            outputs[key] = self.engine.fetch(memory, view.byte_offset, view.shape, dtype)
        return outputs

    def _take_fault(self) -> KernelFaultError | None:
        if not (sites := self.plan.fault_sites):
            return None
        table = self.engine.fetch(self.placement.faults, 0, (len(sites) + 1, 2), "int64")
        if not table[0, 0]:
            return None
        self.engine.upload(self.placement.faults, as_bytes(empty_fault_table(sites)))
        return first_fault(sites, table)


def with_progress(kernels: Sequence[Item], device: str) -> Iterator[Item]:
    """Yield kernels that are about to be compiled, telling whoever listens how far that is."""
    message = f"Compiling {device} kernels for first use"
    for done, kernel in enumerate(kernels):
        log.info(message, extra={"progress": (done, len(kernels))})
        yield kernel
    if kernels:
        log.info(message, extra={"progress": (len(kernels), len(kernels))})
