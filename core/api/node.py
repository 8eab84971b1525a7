"""A live view of one node, or of one parameter of a layer."""

from typing import Any

from gradloom.core.api.structure import Structure
from gradloom.core.api.worksheet import Worksheet
from gradloom.core.base.dtypes import Array, numpy_dtype
from gradloom.core.base.errors import GraphError
from gradloom.core.document.leaves import leaf_gradient, leaf_value
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.trees import Tree, flatten, map_tree
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lowered import Leaf


class Node:
    """A node of a graph. For a tuple, `shape`, `dtype`, `value` and `gradient` are tuples too."""

    def __init__(self, worksheet: Worksheet, scope: GraphModel, path: Path, part: str = "") -> None:
        self._worksheet = worksheet
        self._scope = scope
        """The graph or subgraph from which `path` leads here."""
        self._path = path
        self._part = part

    @property
    def id(self) -> int:
        """An id that outlasts renames, saves and loads. A layer's parameters share the layer's."""
        return self._path[-1]

    @property
    def name(self) -> str:
        name = self._name_of(self._record.id)
        return f"{name}.{self._part}" if self._part else name

    @property
    def operation(self) -> str:
        """The node's type."""
        return "Parameter" if self._part else self._record.type

    @property
    def settings(self) -> dict[str, Any]:
        return {} if self._part else dict(self._record.settings)

    @property
    def parents(self) -> list[str]:
        """The names of its operands, in port order."""
        return [] if self._part else list(map(self._name_of, self._graph.parents(self.id)))

    @property
    def children(self) -> list[str]:
        return list(map(self._name_of, [self.id] if self._part else self._graph.children(self.id)))

    @property
    def is_leaf(self) -> bool:
        declaration = self._record.declaration
        return bool(self._part) or (declaration is not None and declaration.is_source)

    @property
    def requires_grad(self) -> bool:
        """Whether a gradient can flow from here back to a trainable weight."""
        leaf = self._leaf
        return leaf.trainable if leaf else self._structure.depends_on_weights(self._path)

    @property
    def shape(self) -> Any:
        """The result's shape, or None while a problem hides it. Axes stay named without a value."""
        known = self._known()
        return None if known is None else map_tree(lambda tensor: tensor.shape, known)

    @property
    def dtype(self) -> Any:
        """A NumPy dtype, or None while it is not known."""
        known = self._known()
        return map_tree(lambda t: t and t.dtype and numpy_dtype(t.dtype), known)

    @property
    def value(self) -> Any:
        """A copy of a leaf's value, or of what the last forward pass computed here."""
        return _copied(self._value())

    @property
    def gradient(self) -> Any:
        """A copy; None where no gradient flows, or before any backward pass."""
        if (leaf := self._leaf) is not None:
            return _copied(leaf_gradient(self._worksheet.document, leaf))
        return _copied(self._worksheet.shown.gradients.get(self._path))

    @property
    def size(self) -> int:
        """The number of elements of a tuple."""
        if self.operation == "Tuple":
            return len(self.parents)
        known = self._type
        if not isinstance(known, tuple):
            self._structure.lowered.require(self._scope.ancestors(self._path[:1]))
            raise GraphError(f"'{self.name}' is not a tuple.", [self.name])
        return len(known)

    def unpack(self) -> list["Node"]:
        """Add an Element node for each element of a tuple."""
        graph, elements = self._graph, []
        with self._worksheet.document.journal.transaction():
            for index in range(self.size):
                element = graph.add_node("Element", settings={"index": index})
                graph.connect(self.id, element.id, 0)
                elements.append(Node(self._worksheet, self._scope, (*self._path[:-1], element.id)))
        return elements

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and other._identity == self._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        if not self._exists:
            return "<removed node>"
        return f"<{self.operation} '{self.name}' {'?' if self.shape is None else self.shape}>"

    @property
    def _identity(self) -> tuple[GraphModel, Path, str]:
        return self._scope, self._path, self._part

    @property
    def _exists(self) -> bool:
        return all(map(self._scope.holds, self._path))

    @property
    def _graph(self) -> GraphModel:
        if not self._exists:
            raise GraphError("That node has been removed from its graph.")
        return self._scope.owner_of(self.id)

    @property
    def _record(self) -> NodeRecord:
        return self._graph.nodes[self.id]

    @property
    def _structure(self) -> Structure:
        return self._worksheet.structure(self._scope)

    @property
    def _leaf(self) -> Leaf | None:
        return self._structure.leaf((*self._path[:-1], self._record.id), self._part)

    @property
    def _type(self) -> Tree[TensorType] | None:
        leaf = self._leaf
        return leaf.type if leaf else self._structure.type_of(self._path)

    def _known(self) -> Tree[TensorType] | None:
        """Its type, taken from its value where the graph alone leaves something open."""
        known = self._type
        if known is not None and all(t.is_concrete and t.dtype for t in flatten(known)):
            return known
        value = self._value()
        return (
            known if value is None else map_tree(lambda a: TensorType(a.shape, a.dtype.name), value)
        )

    def _value(self) -> Tree[Array] | None:
        if (leaf := self._leaf) is not None:
            return leaf_value(self._worksheet.document, leaf)
        return self._worksheet.shown.values.get(self._path)

    def _name_of(self, sibling: int) -> str:
        return self._scope.name_of((*self._path[:-1], sibling))


def _copied(tree: object) -> object:
    return map_tree(lambda array: None if array is None else array.copy(), tree)
