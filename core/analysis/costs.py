"""What each node costs for one example, in a forward pass as deployed."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from gradloom.core.analysis.index import ProgramIndex, is_view
from gradloom.core.base.errors import DataError
from gradloom.core.base.garbage import collection_paused
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_leaf, input_values
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.primitives.elementwise import Elementwise
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.reductions import ArgExtreme, Extreme, MatMul, Sum
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.primitives.windows import Convolution, MaxPool, SumPool, TransposedConvolution
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.trees import Tree, flatten, map_tree
from gradloom.core.ir.types import TensorType, elements, tensor_bytes
from gradloom.core.lowering.input_binding import array_type, row_type
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Lowered

# For each element: the maximum, a subtraction, exp, the sum, and a division or subtraction.
_SOFTMAX_STEPS = 5


def operations(op: Op) -> int:
    """How much arithmetic an operation does.

    A multiplication and an addition count as one each; moving, casting and looking up values as
    none.
    """
    match op.primitive:
        case Elementwise():
            return elements(op.result.shape)
        case Sum() | Extreme() | ArgExtreme():
            return elements(op.operands[0].shape)
        case Softmax() | CrossEntropy():
            return _SOFTMAX_STEPS * elements(op.operands[0].shape)
        case MatMul():
            return 2 * elements(op.result.shape) * elements(op.operands[0].shape[-1:])
        case Convolution():
            return 2 * elements(op.result.shape) * elements(op.operands[1].shape[1:])
        case TransposedConvolution():
            return 2 * elements(op.operands[0].shape) * elements(op.operands[1].shape[1:])
        case SumPool(window) | MaxPool(window):
            return elements(op.result.shape) * math.prod(window.kernel)
        case _:
            return 0


@dataclass(frozen=True)
class Cost:
    """Counts of parameters, operations and bytes, which add up."""

    trainable: int = 0
    frozen: int = 0
    operations: int = 0
    weight_bytes: int = 0
    """Of parameters and running statistics."""
    output_bytes: int = 0
    """A node that only hands on or reshapes a tensor takes none."""

    @property
    def parameters(self) -> int:
        return self.trainable + self.frozen

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(**{name: own + vars(other)[name] for name, own in vars(self).items()})


@dataclass(frozen=True)
class NodeCost:
    """One row of the model summary."""

    path: Path
    name: str
    """Inside a subgraph, like 'call/inner'."""
    type: str
    output: Tree[TensorType] | None
    """None for a node that cannot run."""
    cost: Cost = Cost()
    """That of a Call or While includes its nodes'. Shared weights count where first used."""


@dataclass(frozen=True)
class ModelSummary:
    """The cost of each node, and the total."""

    nodes: list[NodeCost]
    """In running order, each Call or While followed by its own."""
    total: Cost
    is_upper_bound: bool
    """Whether a While is counted at the most iterations that it may make."""
    obstacle: str
    """Why the first node that cannot run does not; empty if all do."""


def example_types(document: Document, data: Mapping[int, TensorType]) -> dict[int, TensorType]:
    """Each Input's type for one example. `data` gives the type of its whole data, where known."""
    known = {node_id: array_type(value) for node_id, value in input_values(document).items()}
    inputs = document.graph.of_type("Input")
    for node_id, whole in data.items():
        with suppress(DataError):
            known[node_id] = row_type(document.graph.nodes[node_id], whole)
    declared = {node.id: input_leaf(node).type for node in inputs}
    lengths = {
        name: length
        for node_id, fed in known.items()
        for name, length in zip(declared[node_id].shape, fed.shape, strict=True)
        if isinstance(length, int)
    }
    lengths |= {tensor.shape[0]: 1 for tensor in declared.values() if tensor.shape}
    return {
        node_id: TensorType(
            tuple(n if isinstance(n, int) else lengths.get(n, 1) for n in tensor.shape),
            tensor.dtype or known.get(node_id, tensor).dtype,
        )
        for node_id, tensor in declared.items()
    }


@collection_paused()
def summarize(graph: GraphModel, types: Mapping[int, TensorType]) -> ModelSummary:
    """The model summary. `types` come from `example_types`."""
    lowered = lower(graph, Feeder(types), training=False)
    index = ProgramIndex(lowered.builder.ops)
    costs: dict[Path, Cost] = defaultdict(Cost)
    for path, cost in (
        *_weights(lowered),
        *_arithmetic(lowered.builder.ops, 1),
        *_outputs(lowered, index),
    ):
        for depth in range(len(path) + 1):
            costs[path[:depth]] += cost
    nodes = [
        NodeCost(
            path,
            graph.name_of(path),
            graph.owner_of(path[-1]).nodes[path[-1]].type,
            map_tree(lambda v: v.type, lowered.results[path]) if path in lowered.results else None,
            costs[path],
        )
        for path in _in_order(graph, lowered)
    ]
    may_stop = (isinstance(op.primitive, Loop) and not op.primitive.is_fixed for op in index.ops)
    obstacle = next((problem.message for problem in lowered.problems.values()), "")
    return ModelSummary(nodes, costs[()], any(may_stop), obstacle)


def _in_order(graph: GraphModel, lowered: Lowered) -> list[Path]:
    places: dict[Path, int] = {(n.id,): i for i, n in enumerate(graph.topological_order())}
    for path in lowered.results:
        for depth in range(1, len(path) + 1):
            places.setdefault(path[:depth], len(places))
    return sorted(places, key=lambda path: [places[path[: d + 1]] for d in range(len(path))])


def _weights(lowered: Lowered) -> Iterator[tuple[Path, Cost]]:
    counted = set()
    for path, leaves in lowered.leaves_at.items():
        for leaf in leaves.values():
            if leaf.role != "input" and leaf.key not in counted:
                counted.add(leaf.key)
                size = elements(leaf.type.shape)
                trainable, frozen = size * leaf.trainable, size * (leaf.role == "frozen")
                yield path, Cost(trainable, frozen, weight_bytes=tensor_bytes(leaf.type))


def _arithmetic(ops: Sequence[Op], repeats: int) -> Iterator[tuple[Path, Cost]]:
    for op in ops:
        if isinstance(loop := op.primitive, Loop):
            length = elements((loop.length,))
            yield from _arithmetic(loop.body.ops, repeats * length)
            if loop.condition is not None:
                yield from _arithmetic(loop.condition.ops, repeats * (length + 1))
        elif op.origin is not None and (count := operations(op)):
            yield op.origin.path, Cost(operations=repeats * count)


def _outputs(lowered: Lowered, index: ProgramIndex) -> Iterator[tuple[Path, Cost]]:
    """The bytes of each node's result.

    A tensor counts for the first node in running order that gives it.
    """
    counted = {v for key, v in lowered.leaf_values.items() if lowered.leaves[key].role != "input"}
    for path, result in lowered.results.items():
        values: list[Value] = flatten(result)
        for value in values:
            while (op := index.producer.get(value)) and is_view(op):
                value = op.operands[0]
            if op is not None and value not in counted:
                counted.add(value)
                yield path, Cost(output_bytes=tensor_bytes(value.type))
