"""A part of a graph, planned once and then run with whatever weights the document has."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.data import Dataset
from gradloom.core.data.selection import select_for
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values, required_value
from gradloom.core.engine.base import Executable
from gradloom.core.engine.devices import load_on
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.primitives.storage import Read, Variable
from gradloom.core.ir.program import Op, Program, Value, live_ops
from gradloom.core.ir.trees import flatten
from gradloom.core.lowering.input_binding import array_type, fit_rows
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Leaf, Lowered


def feeds_of(
    graph: GraphModel, dataset: Dataset, arrays: Mapping[str, Array], needed: set[int]
) -> dict[int, Array]:
    """What the needed Inputs get of some rows of the data set's arrays."""
    chosen = {
        node_id: select_for(dataset.preprocessing, graph.nodes[node_id], feed).of(arrays)
        for node_id, feed in input_feeds(graph).items()
        if node_id in needed
    }
    return fit_rows(graph, chosen)


def fixed_batch(graph: GraphModel, needed: set[int]) -> int:
    """The only batch size that the needed Inputs take, or 0 if they take any."""
    shapes = (graph.nodes[n].settings["shape"] for n in input_feeds(graph) if n in needed)
    return next((shape[0] for shape in shapes if shape and isinstance(shape[0], int)), 0)


def lower_for(document: Document, feeds: Mapping[int, Array], needed: set[int]) -> Lowered:
    """The needed nodes in inference mode, sized for these feeds and for the stored values."""
    types = {n: array_type(array) for n, array in (input_values(document) | dict(feeds)).items()}
    lowered = lower(document.graph, Feeder(types, to_run=True), training=False, only=needed)
    lowered.require(needed)
    return lowered


def tensors_at(lowered: Lowered, graph: GraphModel, path: Path) -> list[Value]:
    """The tensor that a node gives, or the members of its tuple."""
    if path not in lowered.results or path in lowered.unreadable:
        name = graph.name_of(path)
        reason = "it is inside a While, or its subgraph's Outputs do not need it"
        raise GraphError(f"'{name}' has no one value to map: {reason}.", [name])
    return flatten(lowered.results[path])


def cut_at(ops: Sequence[Op], value: Value, variable: Variable) -> list[Op]:
    """The operations, with `value` read from a variable in place of being computed."""
    cut = [Op(Read(variable), (), (value,), None)]
    for op in ops:
        results = tuple(Value(r.type, r.builder) if r is value else r for r in op.results)
        cut.append(Op(op.primitive, op.operands, results, op.origin))
    return cut


class TensorPlan:
    """Computes one tensor of a lowered graph."""

    def __init__(self, lowered: Lowered, ops: Sequence[Op], wanted: Value, device: str) -> None:
        self.ops = live_ops(ops, [wanted])
        self._wanted, self._device = wanted, device
        read = {op.primitive.variable for op in self.ops if isinstance(op.primitive, Read)}
        self.leaves: list[Leaf] = [x for x in lowered.leaves.values() if x.variable in read]
        """Those that the tensor depends on."""
        self._version: object = None

    def run(self, document: Document, version: int, given: Mapping[Variable, Array]) -> Array:
        """The tensor. What is not `given` is the document's, read again at each new `version`."""
        executable = self._executable
        if version != self._version:
            for leaf in self.leaves:
                if leaf.variable not in given and leaf.type.dtype is not None:
                    executable.engine.write(leaf.variable, required_value(document, leaf))
            self._version = version
        for variable, array in given.items():
            executable.engine.write(variable, array)
        executable.run()
        return executable.outputs()[self._wanted]

    @cached_property
    def _executable(self) -> Executable:
        program = Program(self.ops, {self._wanted: self._wanted})
        return load_on(self._device, program)
