"""Nodes and edges as plain data, and the tables that index them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from gradloom.core.graph.journal import Journal, JournalTable
from gradloom.core.nodes import NODE_TYPES, NodeType
from gradloom.core.nodes.declaration import GROUP, RATE_MULTIPLIER
from gradloom.core.nodes.plugins import is_other_package
from gradloom.core.nodes.settings import SubgraphName


@dataclass(frozen=True, slots=True)
class NodeRecord:
    """A node: its type's name and its settings."""

    id: int
    name: str
    type: str
    settings: Mapping[str, Any]
    is_bypassed: bool = False
    """It then hands on its first input untouched, and keeps its settings and weights."""
    package: str = ""
    """Its type's. A placeholder keeps it, to say what is missing."""
    outdated: Mapping[str, Any] | None = None
    """A file's settings that the installed version of its package does not take."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Several times quicker to pickle than a dataclass's own way.
        fields = self.id, self.name, self.type, self.settings, self.is_bypassed, self.package
        return NodeRecord, (*fields, self.outdated)

    @property
    def declaration(self) -> NodeType | None:
        """The node's type; None for a placeholder, whose type this version does not know."""
        return NODE_TYPES.get(self.type)

    @property
    def has_other_package(self) -> bool:
        """Whether its type now comes from another package than the one that it was saved with."""
        now = self.declaration.package if self.declaration else ""
        return bool(now) and is_other_package(self.package, now)

    @property
    def is_loss(self) -> bool:
        return self.declaration is not None and self.declaration.is_loss

    @property
    def is_companion_loss(self) -> bool:
        """Whether it only completes another loss, and teaches nothing alone."""
        return self.type == "Disagreement"

    @property
    def can_be_bypassed(self) -> bool:
        declared = self.declaration
        return declared is None or (
            self.type != "WeightOf"
            and declared.has_output
            and not declared.is_source
            and not self.is_loss
        )

    @property
    def has_weights(self) -> bool:
        if self.type == "Formula":
            return bool(self.settings["learnable"])
        return "trainable" in self.settings

    @property
    def is_trainable(self) -> bool:
        return self.has_weights and bool(self.settings["trainable"])

    @property
    def rate_multiplier(self) -> float:
        """The factor on the learning rate of its own weights, or of those in its subgraphs."""
        return float(self.settings.get(RATE_MULTIPLIER.name, 1)) if self.declaration else 1.0

    @property
    def can_join_group(self) -> bool:
        return self.declaration is not None and self.declaration.settings.get(GROUP.name) is GROUP

    @property
    def group(self) -> str:
        """The optimizer group that it names; empty for none."""
        return str(self.settings.get(GROUP.name, "")) if self.can_join_group else ""

    @property
    def callees(self) -> list[str]:
        """The subgraphs that a Call or While names."""
        declared = self.declaration.settings.values() if self.declaration else ()
        return [self.settings[s.name] for s in declared if type(s) is SubgraphName]


@dataclass(frozen=True, slots=True)
class EdgeRecord:
    """An edge from a node's result into a port of another node."""

    id: int
    source: int
    target: int
    port: int

    def __reduce__(self) -> tuple[Any, ...]:
        return EdgeRecord, (self.id, self.source, self.target, self.port)


@dataclass(frozen=True)
class Edge:
    """A wire as users see it, with its ends by name."""

    id: int
    source: str
    target: str
    port: int


@dataclass
class NodeIndex:
    """The nodes of a graph and all its subgraphs, by id."""

    next_node_id: int = 0
    revision: int = 0
    """Grows with every change to any of their nodes or edges."""
    nodes: dict[int, NodeRecord] = field(default_factory=dict)
    homes: dict[int, str | None] = field(default_factory=dict)
    """The subgraph that holds each node; None for the top level."""


class NodeTable(JournalTable[int, NodeRecord]):
    """The nodes of one scope, indexed by name and type."""

    def __init__(self, journal: Journal, node_index: NodeIndex, home: str | None) -> None:
        super().__init__(journal)
        self.by_name: dict[str, NodeRecord] = {}
        self._node_index = node_index
        self._home = home
        self._first_free_number: dict[str, int] = {}
        self._by_type: dict[str, set[int]] = {}
        self._callees: Counter[str] = Counter()

    def of_type(self, type_name: str) -> list[NodeRecord]:
        return [self[node_id] for node_id in sorted(self._by_type.get(type_name, ()))]

    def callees(self) -> list[str]:
        """The subgraphs that these nodes name."""
        return list(+self._callees)

    def automatic_name(self, type_name: str) -> str:
        number = self._first_free_number.get(type_name, 1)
        while f"{type_name}_{number}" in self.by_name:
            number += 1
        self._first_free_number[type_name] = number
        return f"{type_name}_{number}"

    def _reindex(self, old: NodeRecord | None, new: NodeRecord | None) -> None:
        self._node_index.revision += 1
        if old is not None:
            del (
                self.by_name[old.name],
                self._node_index.nodes[old.id],
                self._node_index.homes[old.id],
            )
            self._by_type[old.type].remove(old.id)
            self._callees.subtract(old.callees)
            if new is None or new.name != old.name:
                self._first_free_number.pop(old.name.rpartition("_")[0], None)
        if new is not None:
            self.by_name[new.name] = new
            self._by_type.setdefault(new.type, set()).add(new.id)
            self._callees.update(new.callees)
            self._node_index.nodes[new.id] = new
            self._node_index.homes[new.id] = self._home
            self._node_index.next_node_id = max(self._node_index.next_node_id, new.id + 1)

    def _index_like(self, other: Self) -> None:
        self.by_name = dict(other.by_name)
        self._by_type = {name: set(ids) for name, ids in other._by_type.items()}
        self._callees = Counter(other._callees)
        node_index = self._node_index
        node_index.revision += 1
        node_index.nodes.update(self._entries)
        node_index.homes.update(dict.fromkeys(self._entries, self._home))
        node_index.next_node_id = max(node_index.next_node_id, other._node_index.next_node_id)


class _EdgeIndex:
    def __init__(self, edges: Iterable[EdgeRecord]) -> None:
        self.by_port: dict[int, dict[int, EdgeRecord]] = {}
        self.by_source: dict[int, dict[int, EdgeRecord]] = {}
        for edge in edges:
            self.add(edge)

    def add(self, edge: EdgeRecord) -> None:
        self.by_port.setdefault(edge.target, {})[edge.port] = edge
        self.by_source.setdefault(edge.source, {})[edge.id] = edge

    def remove(self, edge: EdgeRecord) -> None:
        del self.by_port[edge.target][edge.port], self.by_source[edge.source][edge.id]


class EdgeTable(JournalTable[int, EdgeRecord]):
    """The edges of one scope, indexed by their ends."""

    def __init__(self, journal: Journal, node_index: NodeIndex) -> None:
        super().__init__(journal)
        self._node_index = node_index
        self.next_id = 0
        self._index: _EdgeIndex | None = None
        """Made at first need: most copies have none, and it is slow to pickle and to collect."""

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_index": None}

    def into(self, node_id: int) -> Mapping[int, EdgeRecord]:
        """The edges that end at a node, by port."""
        return self._indexed().by_port.get(node_id, {})

    def out_of(self, node_id: int) -> list[EdgeRecord]:
        return [edge for _, edge in sorted(self._indexed().by_source.get(node_id, {}).items())]

    def _indexed(self) -> _EdgeIndex:
        if self._index is None:
            self._index = _EdgeIndex(self._entries.values())
        return self._index

    def _reindex(self, old: EdgeRecord | None, new: EdgeRecord | None) -> None:
        self._node_index.revision += 1
        if new is not None:
            self.next_id = max(self.next_id, new.id + 1)
        if self._index is not None:
            if old is not None:
                self._index.remove(old)
            if new is not None:
                self._index.add(new)

    def _index_like(self, other: Self) -> None:
        self._node_index.revision += 1
        self._index, self.next_id = None, other.next_id
