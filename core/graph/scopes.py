"""Where the editor is: at the top level, or in a subgraph as one Call or While runs it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.nodes.settings import SubgraphName


class Door(NamedTuple):
    """The way into a subgraph: a node, and its setting that names one. It outlasts renames."""

    node_id: int
    setting: str


Route = tuple[Door, ...]


def doors_of(node: NodeRecord) -> list[Door]:
    settings = node.declaration.settings.values() if node.declaration else ()
    return [Door(node.id, s.name) for s in settings if isinstance(s, SubgraphName)]


@dataclass(frozen=True)
class Level:
    graph: GraphModel
    route: Route = ()

    @property
    def path(self) -> Path:
        return tuple(door.node_id for door in self.route)

    @property
    def callers(self) -> list[NodeRecord]:
        """The Calls and Whiles that lead here, outermost first."""
        return [self.graph.owner_of(node_id).nodes[node_id] for node_id in self.path]

    def path_to(self, node_id: int) -> Path:
        return (*self.path, node_id)

    def stand_in(self, spot: "Spot") -> int | None:
        """The spot's node if it lies here, or else the Call or While here that holds it."""
        depth = len(self.route)
        is_within = spot.level.route[:depth] == self.route
        return spot.level.path_to(spot.node_id)[depth] if is_within else None

    def through(self, door: Door) -> "Level | None":
        """None if the node is not here, or names no subgraph that exists."""
        node = self.graph.nodes.get(door.node_id)
        subgraph = self.graph.subgraphs.get(node.settings[door.setting]) if node else None
        return None if subgraph is None else Level(subgraph, (*self.route, door))

    def inside(self, node: NodeRecord) -> list["Level"]:
        return [inner for door in doors_of(node) if (inner := self.through(door))]


def follow(root: GraphModel, route: Route) -> Level:
    """The level at the end of a route, or the last one on it that still exists."""
    level = Level(root)
    for door in route:
        if (inner := level.through(door)) is None:
            break
        level = inner
    return level


def routes_into(root: GraphModel) -> dict[str | None, Route]:
    """A shortest way into each subgraph that the top level leads to."""
    levels = [Level(root)]
    routes: dict[str | None, Route] = {}
    for level in levels:
        for node in level.graph.by_age() if level.graph.nodes.callees() else ():
            for inner in level.inside(node):
                if inner.graph.name not in routes:
                    routes[inner.graph.name] = inner.route
                    levels.append(inner)
    return routes


class Spot(NamedTuple):
    level: Level
    node_id: int


def owner_path(root: GraphModel, name: str) -> Path | None:
    """Of the node 'call/inner', or of the one that holds the parameter 'call/inner.weight'."""
    return root.path_of(name) or root.path_of(name.rpartition(".")[0])


def locate(root: GraphModel, name: str) -> Spot | None:
    """Where the node or parameter that a finding names is shown."""
    path = owner_path(root, name)
    if path is None:
        return None
    level = Level(root)
    for caller, inner in pairwise(path):
        level = next(
            inside
            for inside in level.inside(level.graph.nodes[caller])
            if inner in inside.graph.nodes
        )
    return Spot(level, path[-1])
