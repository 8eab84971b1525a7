"""The methods that a graph and a subgraph share: building, inspecting and setting leaves."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gradloom.core.api.node import Node
from gradloom.core.api.printing import describe_graph, list_nodes
from gradloom.core.api.structure import Structure
from gradloom.core.api.worksheet import Worksheet
from gradloom.core.base.dtypes import as_array, dtype_for
from gradloom.core.base.errors import GraphError, listed
from gradloom.core.document.leaves import fill_leaf, fitted, randomize_leaf, set_leaf
from gradloom.core.edits.tying import weight_node
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import Edge, EdgeRecord
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lowered import Leaf

NodeLike = Node | str


class EditableGraph:
    """The base of ComputeGraph and Subgraph."""

    def __init__(self, worksheet: Worksheet, graph: GraphModel) -> None:
        self._worksheet = worksheet
        self._document = worksheet.document
        self._graph = graph

    # Building

    def add_input(
        self,
        shape_or_array: object,
        requires_grad: bool = False,
        name: str | None = None,
        dtype: Any = ...,
    ) -> Node:
        """Add an Input, or with `requires_grad` a Parameter.

        A tuple is a shape, in which a string names an axis that the data fixes. An array, or a
        leaf of any graph, gives a value. `dtype=None` means not known yet.
        """
        source = shape_or_array
        if isinstance(source, Node):
            requires_grad = requires_grad or source.requires_grad
            dtype = source.dtype if dtype is ... else dtype
            source = source.shape if source.value is None else source.value
        is_int_list = isinstance(source, list) and all(type(n) in (int, str) for n in source)
        if dtype is ... and (is_int_list or type(source) is int):
            raise GraphError(f"{source!r:.80} is ambiguous: give a shape as a tuple, or an array.")
        value = None if isinstance(source, tuple) else as_array(source, f"'{name or 'the Input'}'")
        if dtype is ...:
            is_typed = isinstance(source, np.ndarray | np.generic)
            dtype = dtype_for(value) if value is not None and is_typed else "float32"
        settings = {"shape": source if value is None else value.shape, "dtype": dtype}
        with self._document.journal.transaction():
            node = self._graph.add_node("Parameter" if requires_grad else "Input", name, settings)
            if value is not None:
                tensor = TensorType(value.shape, node.settings["dtype"])
                leaf = Leaf(LeafKey(node.id), node.name, tensor, "input")
                self._document.values.put(leaf.key, fitted(leaf, value).copy())
        return self._node(node.id)

    def add_node(
        self, type: str | Node, /, *inputs: NodeLike, name: str | None = None, **settings: Any
    ) -> Node:
        """Add a node wired to `inputs`. A node of any graph stands for its type and settings.

        An input may be a layer's parameter, such as "hidden.weight". A Formula also takes its
        inputs as keywords, and matches nodes that are named as its inputs are.
        """
        if isinstance(type, Node):
            settings, type = type.settings | settings, type.operation
        if type == "Constant" and isinstance(settings.get("value"), np.ndarray | np.generic):
            settings.setdefault("dtype", dtype_for(np.asarray(settings["value"])))
        named = {k: v for k, v in settings.items() if type == "Formula" and isinstance(v, Node)}
        settings = {key: value for key, value in settings.items() if key not in named}
        with self._document.journal.transaction():
            sources = [self._source_id(source) for source in inputs]
            node = self._graph.add_node(type, name, self._stored_form(settings))
            by_name = {self._graph.nodes[source].name: source for source in sources}
            if type == "Formula" and sorted(by_name) == sorted(ports := self._graph.ports(node.id)):
                sources[: len(ports)] = map(by_name.__getitem__, ports)  # x, y for 'y - x'
            for port, source in enumerate(sources):
                self._graph.connect(source, node.id, port)
            for key, given in named.items():
                if (port := self._port_number(node.id, key)) < len(sources):
                    raise GraphError(f"Formula '{node.name}' is given its input '{key}' twice.")
                self._graph.connect(self._source_id(given), node.id, port)
        return self._node(node.id)

    def add_output(self, input: NodeLike, name: str | None = None) -> Node:
        return self.add_node("Output", input, name=name)

    def connect(self, source: NodeLike, target: NodeLike, port: int | str = 0) -> Edge:
        """Wire `source` into a port of `target`, in place of any wire that the port has.

        A port is a number or a name. A layer's port "weight" replaces the layer's own weight.
        """
        target_id = self._node_id(target)
        number = self._port_number(target_id, port) if isinstance(port, str) else port
        with self._document.journal.transaction():
            edge = self._graph.connect(self._source_id(source), target_id, number)
        return _named(self._graph, edge)

    def disconnect(
        self,
        source: Edge | int | NodeLike,
        target: NodeLike | int | None = None,
        port: int | None = None,
    ) -> None:
        """Remove wires, given as `(edge)`, `(edge_id)`, `(source, target[, port])` or
        `(target, port)`."""
        edges = self._graph.edges
        if isinstance(source, Edge):
            self._require_own(source)
        if isinstance(source, Edge | int):
            edge_id = source.id if isinstance(source, Edge) else source
            found = [edges[edge_id]] if edge_id in edges else []
        elif target is None or isinstance(target, int):
            wired = edges.into(self._node_id(source)).values()
            found = [edge for edge in wired if edge.port == (port if target is None else target)]
        else:
            wired, source_id = edges.into(self._node_id(target)).values(), self._node_id(source)
            found = [e for e in wired if e.source == source_id and port in (None, e.port)]
        if not found:
            given = ", ".join(repr(part) for part in (source, target, port) if part is not None)
            raise GraphError(f"There is no wire to disconnect at {given}.")
        with self._document.journal.transaction():
            for edge in found:
                self._graph.disconnect(edge.id)

    def remove(self, node: NodeLike) -> None:
        """Remove a node with its wires and values."""
        self._document.remove_nodes([self._node_id(node)])

    def rename(self, node: NodeLike, name: str) -> None:
        self._graph.rename(self._node_id(node), name)

    def configure(self, node: NodeLike, /, **settings: Any) -> None:
        """Change a node's settings. Weights whose shape stays the same are kept."""
        self._document.set_settings(self._node_id(node), self._stored_form(settings))

    def subgraph(self, name: str) -> "Subgraph":
        """The subgraph of this name, made empty if it is new. Call and While nodes run one."""
        known = self._graph.subgraphs.get(name) if isinstance(name, str) else None
        return Subgraph(self._worksheet, known or self._graph.add_subgraph(name))

    # Looking

    def __getitem__(self, node: NodeLike) -> Node:
        if isinstance(node, Node):
            if node._scope is not self._graph:
                raise GraphError(
                    f"'{node.name}' belongs to another graph or subgraph.", [node.name]
                )
            return node
        if not isinstance(node, str):
            raise GraphError(f"Expected a node or a node's name, not {node!r:.80}.")
        return Node(self._worksheet, self._graph, *self._structure.locate(node))

    def __contains__(self, node: object) -> bool:
        try:
            return isinstance(node, Node | str) and self[node]._exists
        except GraphError:
            return False

    def __iter__(self) -> Iterator[Node]:
        """The nodes, oldest first."""
        return iter([self._node(node.id) for node in self._graph.by_age()])

    @property
    def edges(self) -> list[Edge]:
        return [_named(self._graph, edge) for _, edge in sorted(self._graph.edges.items())]

    def topological_sort(self) -> list[str]:
        """The node names, each after its parents. Running a graph sorts it anyway."""
        return [node.name for node in self._graph.topological_order()]

    def is_sorted(self) -> bool:
        """Whether the graph has been sorted since its last edit."""
        return self._graph.is_sorted

    def nodes_list(self) -> str:
        """A table of the nodes in running order."""
        return list_nodes([self[name] for name in self.topological_sort()])

    def __str__(self) -> str:
        return describe_graph([self[name] for name in self.topological_sort()])

    # Leaves

    def set_input(self, name: NodeLike, array: object) -> None:
        """Set an Input, a Parameter or a layer's parameter."""
        set_leaf(self._document, self._leaf(name), array)

    def fill(self, name: NodeLike, value: float) -> None:
        """Fill a leaf, or all of a layer's parameters, with one number."""
        with self._document.journal.transaction():
            for leaf in self._leaves(name):
                fill_leaf(self._document, leaf, value)

    def fill_all(self, value: float) -> None:
        """Fill every leaf. Integer leaves drop the number's fraction."""
        number = as_array(value, "fill_all")
        whole = np.trunc(number) if number.dtype.kind == "f" else number
        with self._document.journal.transaction():
            for leaf in self._structure.settable():
                fill_leaf(self._document, leaf, value if leaf.type.may_be_float else whole.item())

    def randomize(self, name: NodeLike, seed: int = 0) -> None:
        """Draw a leaf, or all of a layer's parameters, uniformly from (0, 1]. Integers become 0."""
        with self._document.journal.transaction():
            for leaf in self._leaves(name):
                randomize_leaf(self._document, leaf, seed)

    def randomize_all(self, seed: int = 0) -> None:
        with self._document.journal.transaction():
            for leaf in self._structure.settable():
                randomize_leaf(self._document, leaf, seed)

    @property
    def _structure(self) -> Structure:
        return self._worksheet.structure(self._graph)

    def _node(self, node_id: int) -> Node:
        return Node(self._worksheet, self._graph, (node_id,))

    def _node_id(self, node: NodeLike) -> int:
        found = self[node]
        if found._part and len(found._path) == 1:
            raise GraphError(f"'{found.name}' is a layer's own parameter.", [found.name])
        if len(found._path) > 1:
            home = found._graph.name
            raise GraphError(f"'{found.name}' is inside the subgraph '{home}'.", [found.name])
        return found._record.id

    def _source_id(self, node: NodeLike) -> int:
        """The node to wire from. For a layer's parameter that is a WeightOf, added if need be."""
        found = self[node]
        if not found._part or len(found._path) > 1:
            return self._node_id(found)
        return weight_node(self._graph, found.id, found._part)

    def _port_number(self, node_id: int, name: str) -> int:
        node, ports = self._graph.nodes[node_id], self._graph.ports(node_id)
        if node.declaration and node.declaration.takes_weight:
            ports = (*node.declaration.ports, "weight")
        if name not in ports:
            raise GraphError(
                f"{node.type} '{node.name}' has no input {name!r:.60}. "
                f"Its inputs: {listed(ports) or 'none'}.",
                [node.name],
            )
        return ports.index(name)

    def _stored_form(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings with each Subgraph replaced by its name."""
        for value in settings.values():
            if isinstance(value, Subgraph) and value._worksheet is not self._worksheet:
                raise GraphError(f"The subgraph '{value.name}' belongs to another graph.")
        return {key: v.name if isinstance(v, Subgraph) else v for key, v in settings.items()}

    def _require_own(self, edge: Edge) -> None:
        """Refuse an edge of another scope. Each numbers its own, so the id alone could mislead."""
        homes = [
            scope
            for scope in self._graph.scopes()
            if edge.id in scope.edges and _named(scope, scope.edges[edge.id]) == edge
        ]
        if homes and self._graph not in homes:
            home = "the top level" if homes[0].name is None else f"the subgraph '{homes[0].name}'"
            raise GraphError(f"The wire into '{edge.target}' is in {home}. Disconnect it there.")

    def _leaf(self, name: NodeLike) -> Leaf:
        node = self[name]
        if node._leaf is None:
            owned = ", ".join(f"'{leaf.name}'" for leaf in self._owned(node))
            hint = f" Its parameters are {owned}." if owned else ""
            raise GraphError(
                f"{node.operation} '{node.name}' has no value of its own to set.{hint}", [node.name]
            )
        return node._leaf

    def _leaves(self, name: NodeLike) -> list[Leaf]:
        node = self[name]
        return (node._leaf is None and self._owned(node)) or [self._leaf(node)]

    def _owned(self, node: Node) -> list[Leaf]:
        """A layer's parameters, or all of those inside a Call."""
        depth = len(node._path)
        stored = self._structure.lowered.leaves_at.items()
        owned = [leaves.values() for path, leaves in stored if path[:depth] == node._path]
        return [leaf for leaves in owned for leaf in leaves if leaf.is_parameter]


class Subgraph(EditableGraph):
    """A body for Call and While nodes. It sees only what is passed to its Arguments.

    A value set on one of its leaves is where the weights of every Call start.
    """

    @property
    def name(self) -> str:
        return str(self._graph.name)

    def add_argument(self, shape: object, dtype: Any = "float32", name: str | None = None) -> Node:
        """Add the next positional Argument. None for the shape or dtype takes any."""
        return self.add_node("Argument", name=name, shape=shape, dtype=dtype)


def _named(graph: GraphModel, edge: EdgeRecord) -> Edge:
    return Edge(edge.id, graph.nodes[edge.source].name, graph.nodes[edge.target].name, edge.port)
