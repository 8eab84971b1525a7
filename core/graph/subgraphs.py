"""Which subgraphs call which: recursion, and how large a Call grows when it is expanded."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple, Protocol

from gradloom.core.graph.records import NodeRecord, NodeTable


class _HasNodes(Protocol):
    nodes: NodeTable


class Extent(NamedTuple):
    """The number of nodes and the depth of Calls in an expansion."""

    nodes: int
    nesting: int


def call_chain(
    subgraphs: Mapping[str, _HasNodes], callees: Iterable[str], goal: str
) -> list[str] | None:
    """A chain of subgraphs that leads from one of `callees` to `goal`, if there is one."""
    callers: dict[str, str | None] = dict.fromkeys(callees)
    pending = list(callers)
    while pending:
        name = pending.pop()
        if name == goal:
            chain = [name]
            while (caller := callers[chain[-1]]) is not None:
                chain.append(caller)
            return chain[::-1]
        for callee in subgraphs[name].nodes.callees() if name in subgraphs else ():
            if callee not in callers:
                callers[callee] = name
                pending.append(callee)
    return None


def first_cycle(subgraphs: Mapping[str, _HasNodes]) -> dict[str, str]:
    """Subgraphs that call each other in a ring, each with the one that it calls."""
    try:
        TopologicalSorter({name: s.nodes.callees() for name, s in subgraphs.items()}).prepare()
    except CycleError as error:
        return {caller: callee for callee, caller in pairwise(error.args[1])}
    return {}


class Extents:
    """Measures expansions without making them, so that one that doubles at each level is cheap."""

    def __init__(self, subgraphs: Mapping[str, _HasNodes]) -> None:
        self._subgraphs = subgraphs
        self._known: dict[str, Extent] = {}

    def of(self, node: NodeRecord) -> Extent:
        """The extent that the subgraphs of a Call or While add."""
        for name in node.callees:
            self._measure(name)
        return self._total(node.callees)

    def _measure(self, first: str) -> None:
        pending = [first]
        while pending:
            name = pending.pop()
            if name in self._known or name not in self._subgraphs:
                continue
            nodes = self._subgraphs[name].nodes
            waiting = [c for c in nodes.callees() if c in self._subgraphs and c not in self._known]
            if waiting:
                pending += [name, *waiting]
            else:
                inner = self._total(callee for node in nodes.values() for callee in node.callees)
                self._known[name] = Extent(len(nodes) + inner.nodes, 1 + inner.nesting)

    def _total(self, names: Iterable[str]) -> Extent:
        extents = [self._known[name] for name in names if name in self._known]
        return Extent(sum(e.nodes for e in extents), max((e.nesting for e in extents), default=0))
