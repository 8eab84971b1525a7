"""The types and leaves of a graph, or of a subgraph by itself, before anything runs."""

from functools import cached_property

from gradloom.core.base.errors import GraphError, suggestion
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_leaf, input_values
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.differentiate import influenced_by
from gradloom.core.ir.program import Value
from gradloom.core.ir.trees import Tree, flatten, map_tree
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.input_binding import array_type
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Leaf, Lowered


class Structure:
    """A cache of the lowering of one revision of a graph."""

    def __init__(self, document: Document, graph: GraphModel) -> None:
        self._document = document
        self.graph = graph
        self.revision = graph.revision
        self._lowered: Lowered | None = None
        self._values_revision = -1
        self._fed_types: dict[int, TensorType] = {}
        self._influenced: set[Value] | None = None

    @property
    def lowered(self) -> Lowered:
        """The lowering, with Inputs as declared unless a weight's type needs their values."""
        types = self._fed_types
        if self._values_revision != self._document.values.revision and self._may_need_values:
            self._values_revision = self._document.values.revision
            types = {n: array_type(value) for n, value in input_values(self._document).items()}
        if self._lowered is None or types != self._fed_types:
            fed = lower(self.graph, Feeder(types)) if types else self._declared
            self._lowered = max(self._declared, fed, key=_typed_weights)
            self._fed_types, self._influenced = types, None
        return self._lowered

    def leaves(self) -> list[Leaf]:
        return list(self.lowered.leaves.values())

    def leaf(self, path: Path, part: str) -> Leaf | None:
        node = self.graph.node(path[-1])
        if node.type == "Input":  # needs no lowering, which keeps building a big graph linear
            return input_leaf(node)
        return self.lowered.leaves_at.get(path, {}).get(part)

    def type_of(self, path: Path) -> Tree[TensorType] | None:
        result = self.lowered.results.get(path)
        return None if result is None else map_tree(lambda value: value.type, result)

    def depends_on_weights(self, path: Path) -> bool:
        lowered = self.lowered
        if self._influenced is None:
            weights = lowered.trainable_values().values()
            self._influenced = influenced_by(lowered.builder.ops, weights)
        return not self._influenced.isdisjoint(flatten(lowered.results.get(path, ())))

    def locate(self, name: str) -> tuple[Path, str]:
        """The node, and the part of it, that a name such as 'call/hidden.weight' means."""
        if (path := self.graph.path_of(name)) is not None:
            return path, ""
        owner, _, part = name.rpartition(".")
        if part and (path := self.graph.path_of(owner)) is not None:
            if part in self.lowered.leaves_at.get(path, {}):
                return path, part
            self.lowered.require(self.graph.ancestors(path[:1]))
        known = [*self.graph.nodes.by_name, *(leaf.name for leaf in self.leaves())]
        raise GraphError(f"There is no node named '{name}'.{suggestion(name, known)}")

    def settable(self) -> list[Leaf]:
        """The leaves that can be set: Inputs as they are declared, and parameters."""
        return [
            input_leaf(self.graph.nodes[leaf.key.node_id]) if leaf.role == "input" else leaf
            for leaf in self.leaves()
            if leaf.role != "statistic"
        ]

    @cached_property
    def _declared(self) -> Lowered:
        return lower(self.graph)

    @cached_property
    def _may_need_values(self) -> bool:
        declared = self._declared
        is_open = any(leaf.type.dtype is None for leaf in declared.leaves.values())
        return self.graph.name is None and (is_open or bool(declared.problems))


def _typed_weights(lowered: Lowered) -> int:
    weights = (leaf for leaf in lowered.leaves.values() if leaf.role != "input")
    return sum(leaf.type.dtype is not None for leaf in weights)
