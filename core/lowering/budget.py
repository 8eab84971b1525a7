"""Holds lowering to the limits, so that a small graph cannot expand into endless work."""

import math
from collections.abc import Iterable
from heapq import nlargest

from gradloom.core.base.limits import (
    MAX_ELEMENTS,
    MAX_NESTING,
    MAX_NODES,
    format_bytes,
    reachable_memory,
    require_memory,
)
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.graph.subgraphs import Extents
from gradloom.core.ir.types import TensorType, format_shape, tensor_bytes
from gradloom.core.lowering.lowered import Leaf
from gradloom.core.nodes.declaration import NodeError

_TOO_MANY = f"expands the graph beyond the limit of {MAX_NODES:,} nodes"


class Budget:
    """A count of the nodes that lowering may still expand."""

    def __init__(self, graph: GraphModel) -> None:
        self._extents = Extents(graph.subgraphs)
        self._nodes = len(graph.nodes)
        # A node whose dtypes conflict is expanded twice.
        self._work_left = 2 * MAX_NODES

    def reserve(self, node: NodeRecord) -> NodeError | None:
        """Why the subgraphs of a top-level node cannot be expanded, if they cannot."""
        if not node.callees:
            return None
        extent = self._extents.of(node)
        if extent.nesting > MAX_NESTING:
            return NodeError(f"nests subgraphs beyond the limit of {MAX_NESTING} deep", "too-large")
        if self._nodes + extent.nodes > MAX_NODES:
            return NodeError(_TOO_MANY, "too-large")
        self._nodes += extent.nodes
        return None

    def spend(self, work: int) -> None:
        """Count what cannot be reserved ahead: members of tuples, formulas, second attempts."""
        self._work_left -= work
        if self._work_left < 0:
            raise NodeError(
                f"{_TOO_MANY}, counting the members of tuples and the steps of formulas",
                "too-large",
            )


def require_countable(tensors: Iterable[TensorType]) -> None:
    for tensor in tensors:
        # Even an empty array has strides, which must fit 64 bits.
        if math.prod([n for n in tensor.shape if n and isinstance(n, int)]) > MAX_ELEMENTS:
            raise NodeError(
                f"makes a tensor of shape {format_shape(tensor.shape)}, which no memory can hold: "
                "the limit is 2**53 elements",
                "too-large",
            )


def require_room(leaves: Iterable[Leaf]) -> None:
    """Refuse weights that each fit in memory, but not all together."""
    sizes = {leaf.name: tensor_bytes(leaf.type) for leaf in leaves if leaf.role != "input"}

    def largest() -> str:
        names = nlargest(3, sizes, key=sizes.__getitem__)
        listed = ", ".join(f"'{name}' ({format_bytes(sizes[name])})" for name in names)
        return f"The largest tensors are {listed}."

    require_memory(sum(sizes.values()), "Holding the weights", largest, reachable_memory)
