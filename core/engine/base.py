"""The Engine class that the back ends share: variables, one arena, and running plans."""

import logging
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np

from gradloom.core.base.dtypes import HALVES, Array, numpy_dtype, working_dtype
from gradloom.core.base.garbage import collection_paused
from gradloom.core.base.limits import require_memory
from gradloom.core.base.mapped import release_pages
from gradloom.core.engine.plan import Plan, plan_program
from gradloom.core.engine.plan.emitter import Tuning
from gradloom.core.engine.plan.faults import KernelFaultError, empty_fault_table, first_fault
from gradloom.core.engine.plan.memory import ALIGNMENT
from gradloom.core.engine.plan.planner import Setup
from gradloom.core.engine.plan.views import Buffer
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Program
from gradloom.core.ir.types import TensorType, format_shape

log = logging.getLogger("gradloom")

Memory = TypeVar("Memory")
Item = TypeVar("Item")
FrozenValues: TypeAlias = Callable[[Variable], Array]
Reader: TypeAlias = Callable[[], Array]
Writer: TypeAlias = Callable[[Array], None]

# Vectors that straddle cache lines slow a product by half, but a huge table is not worth a copy.
_MAX_BYTES_REALIGNED = 1 << 24
_SETUP_BYTES = 1 << 23
"""Of the weights that are held at once both as they were loaded and as a set-up packs them."""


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
        self._held: weakref.WeakValueDictionary[Variable, Memory] = weakref.WeakValueDictionary()
        """The set-ups' results and the final weights that some executable still uses."""

    def write(self, variable: Variable, array: Array) -> None:
        """Overwrite a variable, or just the first rows of a row-major one."""
        if variable.order is not None:
            array = array.transpose(variable.order)
        data = np.asarray(array, numpy_dtype(working_dtype(variable.type.dtype)))
        if data.size > (size := variable.type.size):
            raise AssertionError(f"{data.shape} does not fit {variable}.")
        self.note_change((variable,))
        if data.size:
            self.upload_array(self._memory(variable, zeroed=data.size < size), data)

    def clear(self, variable: Variable) -> None:
        """Fill a variable with zeros."""
        if variable in self._variables:
            zero = np.zeros((), working_dtype(variable.type.dtype))
            self.write(variable, np.broadcast_to(zero, variable.type.lengths))

    def reserve(self, variable: Variable) -> None:
        """Let a variable start as anything, since no part of it is read before it is written."""
        self._memory(variable, zeroed=False)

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
        return stored.transpose([order.index(axis) for axis in range(len(order))])

    def fetch(self, memory: Memory, start: int, shape: tuple[int, ...], dtype: str) -> Array:
        array = np.empty(shape, numpy_dtype(working_dtype(dtype)))
        if array.size:
            self.download(memory, start, as_bytes(array))
        if dtype not in HALVES:
            return array
        with np.errstate(all="ignore"):
            return array.astype(numpy_dtype(dtype))

    def reader(self, memory: Memory, start: int, shape: tuple[int, ...], dtype: str) -> Reader:
        """`fetch`, made ready to be called often."""
        return partial(self.fetch, memory, start, shape, dtype)

    def writer(self, memory: Memory, tensor: TensorType) -> Writer:
        """A function that fills an allocation from an array of this type."""
        dtype = numpy_dtype(working_dtype(tensor.dtype))
        return lambda array: self.upload_array(memory, np.asarray(array, dtype))

    def variable_writer(self, variable: Variable) -> Writer:
        """`write` for the whole of a row-major variable that no set-up reads, made ready."""
        return self.writer(self._memory(variable), variable.type)

    def retire(self) -> None:
        """Promise to write and run nothing more, so that `read` may give its memory away."""

    @collection_paused()
    def load(self, program: Program, values: FrozenValues | None = None) -> "Executable":
        """Plan and bind a program.

        With `values`, its frozen variables hold those for good, and it stands apart from the
        engine's own variables: its set-up runs at once, and its memory lasts only as long as it
        does. Such executables share their weights, so `values` must agree with earlier calls.
        """
        plan = plan_program(program, self.tuning)
        return self.bind(plan) if values is None else self._bind_apart(plan, program.frozen, values)

    @collection_paused()
    def bind(self, plan: Plan) -> "Executable":
        """Give memory and kernels to a plan made with this `tuning`. It can serve many engines."""
        largest = plan
        if plan.setup is not None and plan.setup.plan.arena_size > plan.arena_size:
            largest = plan.setup.plan
        if self._arena is None or self._arena[0] < largest.arena_size:
            self._arena = self._arena_for(largest)
        _require_results(plan)
        made = self._results_of(plan.setup) if plan.setup else {}
        self._held.update(made)
        placement = self._placement(
            plan, self._arena[1], lambda v: made[v] if v in made else self._memory(v)
        )
        setup = None
        if plan.setup is not None:
            setup = BoundSetup(self.link(plan.setup.plan, placement), plan.setup.sources)
            self._setups.add(setup)
        return Executable(self, plan, placement, self.link(plan, placement), setup)

    def _bind_apart(
        self, plan: Plan, frozen: frozenset[Variable], values: FrozenValues
    ) -> "Executable":
        self._require(plan.arena_size, "Running this graph", plan.largest_tensors)
        _require_results(plan)
        own = {v: self._weight(v, values, is_kept=True) for v in plan.variables & frozen}
        own |= self._run_for_good(plan.setup, values) if plan.setup else {}
        own |= {variable: self._allocate_for(variable) for variable in plan.variables - own.keys()}
        placement = self._placement(plan, self.allocate_arena(plan.arena_size)[1], own.__getitem__)
        return Executable(self, plan, placement, self.link(plan, placement), None)

    def _run_for_good(self, setup: Setup, values: FrozenValues) -> dict[Variable, Memory]:
        """A set-up's results, of which it makes those that no other executable holds."""
        results = self._results_of(setup)
        if missing := {variable for variable in results if variable not in self._held}:
            arena = self._arena_for(setup.plan)[1]
            for part in setup.parts_for(missing, _SETUP_BYTES):
                self._run_part(part, results, values, arena)
            self._held.update(results)  # only now, as Ctrl-C could have left them half made
        return results

    def _run_part(
        self, part: Plan, results: dict[Variable, Memory], values: FrozenValues, arena: Memory
    ) -> None:
        """Run part of a set-up, and let go of the weights that only it reads."""
        arrays = {v: values(v) for v in part.variables - results.keys() if v not in self._held}
        sources = part.variables - results.keys()
        memories = results | {v: self._weight(v, arrays.__getitem__, False) for v in sources}
        self.link(part, self._placement(part, arena, memories.__getitem__))(1)
        for array in arrays.values():
            release_pages(array)

    def _results_of(self, setup: Setup) -> dict[Variable, Memory]:
        held = {variable: self._held.get(variable) for variable in setup.results}
        return {
            v: self._allocate_for(v) if memory is None else memory for v, memory in held.items()
        }

    def _weight(self, variable: Variable, values: FrozenValues, is_kept: bool) -> Memory:
        if (memory := self._held.get(variable)) is None:
            array = np.asarray(values(variable))
            is_misaligned = array.ctypes.data % ALIGNMENT != 0
            if is_kept and is_misaligned and array.nbytes <= _MAX_BYTES_REALIGNED:
                self.write(variable, array)
            else:
                self.share(variable, array)
            release_pages(array)  # if it is read in place, they come back as they are needed
            memory = self._held[variable] = self._memory(variable)
            del self._variables[variable]
        return memory

    def _arena_for(self, plan: Plan) -> tuple[int, Memory]:
        self._require(plan.arena_size, "Running this graph", plan.largest_tensors)
        return self.allocate_arena(plan.arena_size)

    def _placement(
        self, plan: Plan, arena: Memory, variable: Callable[[Variable], Memory]
    ) -> Placement[Memory]:
        faults = self.memory_holding(empty_fault_table(plan.fault_sites))
        return Placement(arena, self.memory_holding(plan.constants), faults, variable)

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

    def allocate_unzeroed(self, nbytes: int) -> Memory:
        return self.allocate(nbytes)

    def allocate_arena(self, nbytes: int) -> tuple[int, Memory]:
        """At least so many bytes for temporaries, which need not be zeroed, and their number."""
        return nbytes, self.allocate(nbytes)

    def memory_holding(self, array: Array) -> Memory:
        memory = self.allocate(array.nbytes)
        if array.size:
            self.upload(memory, as_bytes(array))
        return memory

    def _memory(self, variable: Variable, zeroed: bool = True) -> Memory:
        memory = self._variables.get(variable)
        if memory is None:
            memory = self._variables[variable] = self._allocate_for(variable, zeroed)
        return memory

    def _allocate_for(self, variable: Variable, zeroed: bool = True) -> Memory:
        nbytes = variable.type.size * numpy_dtype(working_dtype(variable.type.dtype)).itemsize
        self._require(nbytes, f"A tensor of shape {format_shape(variable.type.shape)}", str)
        return self.allocate(nbytes) if zeroed else self.allocate_unzeroed(nbytes)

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


def _require_results(plan: Plan) -> None:
    results = sum(view.size * view.buffer.itemsize for view in plan.outputs.values())
    require_memory(results, "Returning the results of this graph", plan.largest_tensors)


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
            fault = self._take_fault() if self.plan.fault_sites and self._has_fault() else None
        if fault is not None and check:
            raise fault

    def outputs(self) -> dict[Hashable, Array]:
        """Copies of the last run's outputs. Take them before the engine runs anything else."""
        return {key: self.engine.fetch(*self._place_of(key)) for key in self.plan.outputs}

    def reader(self, key: Hashable) -> Reader:
        """A function that copies one of the last run's outputs."""
        return self.engine.reader(*self._place_of(key))

    def is_known(self, key: Hashable) -> bool:
        """Whether an output is the set-up's work, so that no run computes it."""
        setup = self.plan.setup
        return setup is not None and self.plan.outputs[key].buffer.variable in setup.results

    def writer(self, variable: Variable) -> Writer:
        """A function that overwrites a row-major variable which is not frozen."""
        if variable not in self.plan.variables or not variable.type.size:
            return lambda array: None
        return self.engine.writer(self.placement.variable(variable), variable.type)

    def _place_of(self, key: Hashable) -> tuple[Any, int, tuple[int, ...], str]:
        view, dtype = self.plan.outputs[key], self.plan.output_dtypes[key]
        return self.placement.memory_of(view.buffer), view.byte_offset, view.shape, dtype

    @cached_property
    def _has_fault(self) -> Reader:
        return self.engine.reader(self.placement.faults, 0, (), "int64")

    def _take_fault(self) -> KernelFaultError:
        sites = self.plan.fault_sites
        table = self.engine.fetch(self.placement.faults, 0, (len(sites) + 1, 2), "int64")
        self.engine.upload(self.placement.faults, as_bytes(empty_fault_table(sites)))
        return first_fault(sites, table)


def with_progress(kernels: Sequence[Item], device: str) -> Iterator[Item]:
    """Yield kernels that are about to be compiled, telling whoever listens how far that is."""
    message = f"Compiling {device} kernels for first use"
    for done, kernel in enumerate(kernels):
        log.info(message, extra={"progress": (done, len(kernels)), "is_compiling": True})
        yield kernel
    if kernels:
        log.info(message, extra={"progress": (len(kernels), len(kernels)), "is_compiling": True})
