"""A place in one batch's way through the graph: forward to the loss, and then backward."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from gradloom.app.workers.engine import PassReport
from gradloom.core.analysis.report import Outline
from gradloom.core.graph.keys import Path


class WalkStop(NamedTuple):
    """One node of a walk, in one direction."""

    path: Path
    is_backward: bool

    def is_seen_from(self, scope: Path) -> bool:
        """Whether it lies in this scope or one around it. The inside of a Call is stepped over."""
        return scope[: len(self.path) - 1] == self.path[:-1]


@dataclass(frozen=True, eq=False)
class Walk:
    """A pass that was run at once, and is shown a node at a time."""

    whole: PassReport
    stops: list[WalkStop]
    index: int = 0

    @classmethod
    def through(cls, report: PassReport, scope: Path) -> "Walk":
        """A walk from the first node of a scope. The pass must have given some node a value."""
        paths = list(report.result.values)
        stops = [WalkStop(path, is_backward=False) for path in paths]
        stops += [
            WalkStop(p, is_backward=True) for p in reversed(paths) if p in report.result.gradients
        ]
        here = (index for index, stop in enumerate(stops) if stop.path[:-1] == scope)
        return cls(report, stops, next(here, 0))

    @property
    def stop(self) -> WalkStop:
        return self.stops[self.index]

    def moved(self, direction: int, scope: Path) -> "Walk | None":
        """The walk one stop on or back; None at either end."""
        ahead = range(self.index + direction, len(self.stops) if direction > 0 else -1, direction)
        index = next((i for i in ahead if self.stops[i].is_seen_from(scope)), None)
        return None if index is None else replace(self, index=index)

    def place(self) -> tuple[int, int]:
        """The stop's number from 1, and the count of this scope's stops in this direction."""
        now = self.stop
        peers = [
            stop
            for stop in self.stops
            if stop.is_backward == now.is_backward and stop.path[:-1] == now.path[:-1]
        ]
        return peers.index(now) + 1, len(peers)

    def reached(self, outline: Outline) -> PassReport:
        """The report, less all that lies ahead."""
        passed, result = self.stops[: self.index + 1], self.whole.result
        values = {s.path: result.values[s.path] for s in passed if not s.is_backward}
        gradients = {s.path: result.gradients[s.path] for s in passed if s.is_backward}
        # The nodes inside a While are no stops, so their weights are reached at the end.
        is_done = self.index == len(self.stops) - 1
        keys = {leaf.key for path in gradients for leaf in outline.leaves_at(path)}
        of_leaves = {k: g for k, g in result.leaf_gradients.items() if is_done or k in keys}
        readouts = {
            path: (value, gradient if path in gradients else "")
            for path, (value, gradient) in self.whole.readouts.items()
            if path in values
        }
        shown = replace(result, values=values, gradients=gradients, leaf_gradients=of_leaves)
        return PassReport(shown, readouts)
