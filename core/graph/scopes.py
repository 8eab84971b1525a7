"""Scopes: the top level, or a subgraph as one Call or While runs it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.nodes.settings import SubgraphName


class CallSite(NamedTuple):
    """The way into a subgraph: a node, and its setting that names one. It outlasts renames."""

    node_id: int
    setting: str


Route = tuple[CallSite, ...]


def call_sites_of(node: NodeRecord) -> list[CallSite]:
    settings = node.declaration.settings.values() if node.declaration else ()
    return [CallSite(node.id, s.name) for s in settings if isinstance(s, SubgraphName)]


@dataclass(frozen=True)
class Scope:
    """A graph, with the call sites that lead to it."""

    graph: GraphModel
    route: Route = ()

    @property
    def path(self) -> Path:
        return tuple(call_site.node_id for call_site in self.route)

    @property
    def callers(self) -> list[NodeRecord]:
        """The Calls and Whiles that lead here, outermost first."""
        return [self.graph.owner_of(node_id).nodes[node_id] for node_id in self.path]

    def path_to(self, node_id: int) -> Path:
        return (*self.path, node_id)

    def stand_in(self, location: "NodeLocation") -> int | None:
        """The location's node if it lies here, or else the Call or While here that holds it."""
        depth = len(self.route)
        is_within = location.scope.route[:depth] == self.route
        return location.scope.path_to(location.node_id)[depth] if is_within else None

    def through(self, call_site: CallSite) -> "Scope | None":
        """The scope behind a call site; None if its node or subgraph is missing."""
        node = self.graph.nodes.get(call_site.node_id)
        subgraph = self.graph.subgraphs.get(node.settings[call_site.setting]) if node else None
        return None if subgraph is None else Scope(subgraph, (*self.route, call_site))

    def inside(self, node: NodeRecord) -> list["Scope"]:
        return [inner for call_site in call_sites_of(node) if (inner := self.through(call_site))]


def follow(root: GraphModel, route: Route) -> Scope:
    """The scope at the end of a route, or the last one on it that still exists."""
    scope = Scope(root)
    for call_site in route:
        if (inner := scope.through(call_site)) is None:
            break
        scope = inner
    return scope


def routes_into(root: GraphModel) -> dict[str | None, Route]:
    """A shortest way into each subgraph that the top level leads to."""
    scopes = [Scope(root)]
    routes: dict[str | None, Route] = {}
    for scope in scopes:
        for node in scope.graph.by_age() if scope.graph.nodes.callees() else ():
            for inner in scope.inside(node):
                if inner.graph.name not in routes:
                    routes[inner.graph.name] = inner.route
                    scopes.append(inner)
    return routes


class NodeLocation(NamedTuple):
    """A node in a scope."""

    scope: Scope
    node_id: int


def owner_path(root: GraphModel, name: str) -> Path | None:
    """The path of the node 'call/inner', or of the one that holds 'call/inner.weight'."""
    return root.path_of(name) or root.path_of(name.rpartition(".")[0])


def locate(root: GraphModel, name: str) -> NodeLocation | None:
    """Where the node or parameter that a finding names is shown."""
    path = owner_path(root, name)
    if path is None:
        return None
    scope = Scope(root)
    for caller, inner in pairwise(path):
        scope = next(
            inside
            for inside in scope.inside(scope.graph.nodes[caller])
            if inner in inside.graph.nodes
        )
    return NodeLocation(scope, path[-1])
