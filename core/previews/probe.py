"""Computes any values of a graph in inference mode, whatever is wrong with the rest of it."""

import math
from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis.index import ProgramIndex, is_view
from gradloom.core.base.dtypes import Array
from gradloom.core.base.garbage import collection_paused
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import required_value, stored_value
from gradloom.core.engine.base import Executable
from gradloom.core.engine.devices import cpu_engine
from gradloom.core.engine.plan.faults import KernelFaultError
from gradloom.core.graph.keys import LeafKey, Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.primitives.indexing import Length
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.reductions import MatMul
from gradloom.core.ir.primitives.storage import Read, Variable
from gradloom.core.ir.primitives.windows import Convolution, TransposedConvolution
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import RANDOM_STATE, Feeder, Leaf

# Work is counted in multiply-adds. Moving an element, or starting a kernel, takes as long as these.
_ELEMENT_WORK, _KERNEL_WORK = 50, 1000
# A plan reaches twice as far into the program as is asked, and this much further.
_SPARE_WORK, _SPARE_OPS = 20_000_000, 400
# The most elements in one tensor, in all the weights, and in the values that are kept in case.
_MOST_ELEMENTS, _MOST_WEIGHTS, _MOST_SPARE_ELEMENTS = 1 << 26, 1 << 27, 1 << 24
_MOST_PLANS = 4


class Weights:
    """An engine that holds a document's weights, for several probes to share."""

    def __init__(self, document: Document) -> None:
        self.engine = cpu_engine()
        self.document = document
        self._fresh: set[Variable] = set()
        self._sources: dict[Variable, Array | int] = {}

    def follow(self, document: Document) -> None:
        """Take the weights of a document with the same graph, as they are needed."""
        self.document = document
        self._fresh.clear()

    def write(self, leaves: Iterable[Leaf]) -> None:
        for leaf in leaves:
            if (variable := leaf.variable) in self._fresh:
                continue
            # Stored arrays are never changed in place, and starting values follow from the seed.
            stored, held = stored_value(self.document, leaf), self._sources.get(variable)
            is_same_start = stored is None and isinstance(held, int) and held == self.document.seed
            if not is_same_start and (stored is None or stored is not held):
                self.engine.write(variable, required_value(self.document, leaf))
                self._sources[variable] = self.document.seed if stored is None else stored
            self._fresh.add(variable)


class _Plan(NamedTuple):
    executable: Executable
    leaves: list[Leaf]
    reach: int
    """The place of the last operation that it may run."""
    faults: frozenset[Path]
    """The nodes that it leaves out."""


class Probe:
    """A graph, lowered for Inputs of given types.

    A value cannot be computed if it depends on a faulty node or on an Input without a type, if it
    lies inside a loop, or if it would take the program beyond `most_work` or too much memory.
    """

    def __init__(
        self, graph: GraphModel, types: Mapping[int, TensorType], weights: Weights, most_work: float
    ) -> None:
        self.types = types
        self.lowered = lowered = lower(graph, Feeder(types, draws_afresh=True), training=False)
        self.ops = lowered.builder.ops
        self.inputs = {
            n: lowered.leaf_values[k] for n in types if (k := LeafKey(n)) in lowered.leaves
        }
        self.draw = 0
        """Which noise a generator gets."""
        self._weights = weights
        self._plans: list[_Plan] = []
        self._places: dict[Value, int] = {}
        self._work_until: list[int] = []
        unset = {
            lowered.leaf_values[key]
            for key, leaf in lowered.leaves.items()
            if leaf.role == "input" and key.node_id not in types
        }
        work = weight_count = 0
        for place, op in enumerate(self.ops):
            is_typed = all(v.dtype and v.type.is_concrete and v not in unset for v in op.results)
            is_ready = all(operand in self._places for operand in op.operands)
            if is_typed and is_ready and not isinstance(op.primitive, Length):  # of an open axis
                elements, cost = sum(result.type.size for result in op.results), _work(op)
                read = elements * isinstance(op.primitive, Read)
                is_small = elements <= _MOST_ELEMENTS and weight_count + read <= _MOST_WEIGHTS
                if is_small and work + cost <= most_work:
                    work, weight_count = work + cost, weight_count + read
                    self._places.update(dict.fromkeys(op.results, place))
            self._work_until.append(work)

    @cached_property
    def index(self) -> ProgramIndex:
        return ProgramIndex(self.ops)

    def can_compute(self, value: Value) -> bool:
        return value in self._places

    def run(
        self, feeds: Mapping[int, Array], wanted: Iterable[Value], likely: Collection[Value]
    ) -> dict[Value, Array]:
        """Those of the wanted values that can be computed for these feeds.

        A new plan also gives the `likely` values that cost little more, so as to serve later calls.
        """
        values = {value for value in wanted if value in self._places}
        engine, faults = self._weights.engine, frozenset[Path]()
        for node_id in self.inputs:
            engine.write(self.lowered.leaves[LeafKey(node_id)].variable, feeds[node_id])
        if self.lowered.is_random:
            engine.write(
                RANDOM_STATE, np.array([self._weights.document.seed, self.draw], np.uint64)
            )
        while values:
            plan = self._plan(values, likely, faults)
            self._weights.write(plan.leaves)
            try:
                plan.executable.run()
            except KernelFaultError as fault:
                if (origin := fault.site.origin) is None or origin.path in faults:
                    raise
                faults |= {origin.path}
                values -= self._spoiled_by(faults)
            else:
                return {value: _output(plan.executable, value) for value in values}
        return {}

    def _spoiled_by(self, faults: Collection[Path]) -> set[Value]:
        """All that follows from these nodes, or from the loops that hold them."""
        spoiled = (
            result
            for op in self.ops
            if op.origin is not None
            for path in faults
            if op.origin.path == (path[: len(op.origin.path)] if _is_loop(op) else path)
            for result in op.results
        )
        return self.index.downstream(spoiled) if faults else set()

    def _plan(
        self, values: set[Value], likely: Collection[Value], faults: frozenset[Path]
    ) -> _Plan:
        needed = max(map(self._places.__getitem__, values))
        for plan in self._plans:
            is_lean = plan.reach <= self._reach(self._reach(needed))
            if is_lean and plan.faults == faults and values <= plan.executable.plan.outputs.keys():
                return plan
        reach, spoiled = self._reach(needed), self._spoiled_by(faults)
        spare = [v for v in likely if self._places.get(v, math.inf) <= reach and v not in spoiled]
        spare.sort(key=lambda value: abs(self._places[value] - needed))
        outputs = dict.fromkeys(sorted(values, key=self._places.__getitem__))
        room = _MOST_SPARE_ELEMENTS
        for value in spare:
            if (room := room - value.type.size) >= 0:
                outputs[value] = None
        self._plans = [self._load(outputs, reach, faults), *self._plans[: _MOST_PLANS - 1]]
        return self._plans[0]

    def _reach(self, place: int) -> int:
        affordable = bisect_right(self._work_until, 2 * self._work_until[place] + _SPARE_WORK) - 1
        return min(affordable, 2 * place + _SPARE_OPS)

    @collection_paused()
    def _load(self, outputs: Iterable[Value], reach: int, faults: frozenset[Path]) -> _Plan:
        program = self.lowered.builder.finish({value: value for value in outputs})
        read = {op.primitive.variable for op in program.ops if isinstance(op.primitive, Read)}
        stored = (leaf for leaf in self.lowered.leaves.values() if leaf.role != "input")
        leaves = [leaf for leaf in stored if leaf.variable in read]
        return _Plan(self._weights.engine.load(program), leaves, reach, faults)


def _output(executable: Executable, value: Value) -> Array:
    view = executable.plan.outputs[value]
    memory = executable.placement.memory_of(view.buffer)
    dtype = "float32" if value.dtype in ("float16", "bfloat16") else str(value.dtype)
    return executable.engine.fetch(memory, view.byte_offset, view.shape, dtype)


def _is_loop(op: Op) -> bool:
    return isinstance(op.primitive, Loop)


def _work(op: Op) -> int:
    """Roughly the most multiply-adds that an operation can take."""
    primitive, elements = op.primitive, sum(result.type.size for result in op.results)
    moving = _KERNEL_WORK + _ELEMENT_WORK * elements
    if isinstance(primitive, Loop):
        blocks = filter(None, (primitive.condition, primitive.body))
        return moving + int(primitive.length) * sum(_work(inner) for b in blocks for inner in b.ops)
    if isinstance(primitive, MatMul):
        return moving + elements * op.operands[0].type.lengths[-1]
    if isinstance(primitive, Convolution | TransposedConvolution):
        smaller = elements if isinstance(primitive, Convolution) else op.operands[0].type.size
        return moving + smaller * math.prod(op.operands[1].type.lengths[1:])
    is_free = is_view(op) and elements == op.operands[0].type.size
    return _KERNEL_WORK if is_free else moving
