"""Which edges carry gradients back, and the paths that those make."""

from collections.abc import Iterable, Mapping, Sequence

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.graph.keys import Path
from gradloom.core.ir.program import Op
from gradloom.core.ir.trees import flatten

MOST_PATHS = 64

EdgeKey = tuple[Path, int]
"""A node and one of its ports."""


def severing_edges(context: AnalysisContext) -> set[EdgeKey]:
    """The edges that bring floats to a node which passes no gradient back along them."""
    owned: dict[Path, list[Op]] = {}
    for op in context.index.ops:
        path = op.origin.path if op.origin else ()
        for depth in range(1, len(path) + 1):
            owned.setdefault(path[:depth], []).append(op)
    severing = set()
    for path, result in context.lowered.results.items():
        if path in context.lowered.borrowed:
            continue  # its gradient reaches the layer's weight
        reached = set(flatten(result))
        for op in reversed(owned.get(path, ())):
            if not reached.isdisjoint(op.results):
                paths = op.primitive.gradient_paths(op)
                reached.update([operand for operand, end in paths if end in reached])
        for port, parent in enumerate(context.graph.owner_of(path[-1]).parents(path[-1])):
            arriving = flatten(context.lowered.results[(*path[:-1], parent)])
            if reached.isdisjoint(arriving) and any(v.type.may_be_float for v in arriving):
                severing.add((path, port))
    return severing


class Paths(list[list[str]]):
    """Paths between two nodes, as lists of names. `capped` says whether there are more."""

    capped = False


def reachable(onward: Mapping[str, Sequence[str]], start: str) -> set[str]:
    found, pending = {start}, [start]
    while pending:
        new = set(onward.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def reversed_links(onward: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    back: dict[str, list[str]] = {}
    for source, targets in onward.items():
        for target in targets:
            back.setdefault(target, []).append(source)
    return back


def paths_between(onward: Mapping[str, Sequence[str]], start: str, end: str, limit: int) -> Paths:
    # Only nodes that lead to the end are entered, so every walk gives a path.
    useful = reachable(reversed_links(onward), end)
    paths, trail = Paths(), list[str]()
    pending = [(start, 0)] if start in useful else []
    while pending:
        name, depth = pending.pop()
        trail[depth:] = [name]
        if name != end:
            pending += [(n, depth + 1) for n in reversed(onward[name]) if n in useful]
        elif len(paths) == limit:
            paths.capped = True
            break
        else:
            paths.append(list(trail))
    return paths
