"""Automatic fixes: graph edits, held as plain data so that they can cross between processes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.graph.model import GraphModel

_ROW_HEIGHT = 200.0
"""It leaves room for a node with its preview."""


class Step(Protocol):
    """One edit of a fix. It is a frozen dataclass, so that fixes compare and can be pickled."""

    def apply(self, document: Document) -> None: ...


class NewNode(NamedTuple):
    """A node that a fix adds."""

    type: str
    settings: Mapping[str, Any] = {}
    constant: Mapping[str, Any] | None = None
    """The settings of a Constant to connect to its second port."""


@dataclass(frozen=True)
class Reroute:
    """An edit that feeds some ports from `source`, through a chain of new nodes."""

    source: int
    ports: tuple[tuple[int, int], ...]
    """Each is a target node and its port."""
    through: tuple[NewNode, ...] = ()

    def apply(self, document: Document) -> None:
        graph = document.graph.owner_of(self.source)
        replaced = [graph.edges.into(target)[port].source for target, port in self.ports]
        source = self.source
        for place, new in enumerate(self.through, 1):
            share = place / (len(self.through) + 1)
            node = graph.add_node(new.type, settings=new.settings)
            graph.connect(source, node.id, 0)
            source = node.id
            self._place(document, node.id, share, rows_down=place)
            if new.constant is not None:
                constant = graph.add_node("Constant", settings=new.constant)
                graph.connect(constant.id, node.id, 1)
                self._place(document, constant.id, share - 1, rows_down=place)
        for target, port in self.ports:
            if graph.nodes[target].type != "WeightOf":  # which stays with its layer
                graph.connect(source, target, port)
        _remove_unused(document, graph, replaced)

    def _place(self, document: Document, node: int, share: float, rows_down: int) -> None:
        """Positions a new node along the edge and below it, so that it hides neither end."""
        start, end = (document.positions.get(n) for n in (self.source, self.ports[0][0]))
        if start and end:
            x, y = (a + share * (b - a) for a, b in zip(start, end, strict=True))
            document.positions.put(node, (x, y + rows_down * _ROW_HEIGHT))


@dataclass(frozen=True)
class ReplaceLoss:
    """An edit that swaps a loss for a new one, which takes its name and position."""

    loss: int
    new: NewNode
    sources: tuple[int, ...]

    def apply(self, document: Document) -> None:
        graph = document.graph.owner_of(self.loss)
        name, place = graph.nodes[self.loss].name, document.positions.get(self.loss)
        replaced = list(graph.parents(self.loss))
        settings = {**self.new.settings, "group": graph.nodes[self.loss].group}
        document.remove_nodes([self.loss])
        node = graph.add_node(self.new.type, name, settings)
        for port, source in enumerate(self.sources):
            graph.connect(source, node.id, port)
        document.positions.put(node.id, place)
        _remove_unused(document, graph, replaced)


@dataclass(frozen=True)
class Configure:
    """An edit that changes a node's settings."""

    node: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    restart: bool = False
    """Whether its weights go back to their starting values."""

    def apply(self, document: Document) -> None:
        document.set_settings(self.node, self.settings)
        if self.restart:
            document.weights.forget({self.node})


@dataclass(frozen=True)
class SetTraining:
    """An edit that changes some of the training settings."""

    changes: Mapping[str, Any]

    def apply(self, document: Document) -> None:
        settings = document.training
        settings = settings.with_optimizer(self.changes.get("optimizer", settings.optimizer))
        document.training = replace(settings, **self.changes)


@dataclass(frozen=True)
class ResetWeights:
    """An edit that forgets all training, for a fault that has spoiled the weights."""

    def apply(self, document: Document) -> None:
        document.reset_training()


@dataclass(frozen=True)
class UseInstalledType:
    """An edit that makes a node forget what only its type's earlier package or version knew."""

    node: int

    def apply(self, document: Document) -> None:
        node = document.graph.node(self.node)
        package = (node.declaration or node).package
        document.graph.owner_of(node.id).put_node(replace(node, package=package, outdated=None))


@dataclass(frozen=True)
class Fix:
    """The edits that resolve a finding."""

    label: str
    """What it does, as a button would say it."""
    steps: tuple[Step, ...] = field(repr=False)

    def apply_to(self, document: Document) -> None:
        """Make the edits, as one step."""
        try:
            with document.journal.transaction():
                for step in self.steps:
                    step.apply(document)
        except KeyError:
            raise GraphError(
                f"'{self.label}' no longer fits the graph. Analyse it again."
            ) from None


def insertion(graph: GraphModel, target: int, port: int, label: str, *nodes: NewNode) -> Fix:
    """A fix that puts nodes into the edge that ends at a port."""
    source = graph.edges.into(target)[port].source
    return Fix(label, (Reroute(source, ((target, port),), nodes),))


def replacement(
    graph: GraphModel, node: int, source: int, label: str, *nodes: NewNode
) -> Fix | None:
    """A fix that feeds all that reads `node` from `source` instead, through new nodes."""
    ports = tuple((edge.target, edge.port) for edge in graph.edges.out_of(node))
    return Fix(label, (Reroute(source, ports, nodes),)) if ports else None


def _remove_unused(document: Document, graph: GraphModel, candidates: list[int]) -> None:
    """Remove what only the replaced edges needed, short of anything that stores values."""
    while candidates:
        node = graph.nodes.get(candidates.pop())
        if node is None or graph.children(node.id):
            continue
        if not graph.parents(node.id) and node.type != "Constant":
            continue
        if not (node.is_loss or node.callees or "trainable" in node.settings):
            candidates += graph.parents(node.id)
            document.remove_nodes([node.id])
