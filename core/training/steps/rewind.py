"""Finds where a non-finite value began, by replaying the failing step with every value watched."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from gradloom.core.analysis import Finding
from gradloom.core.analysis.findings import Impact
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import RunError
from gradloom.core.base.formatting import number_text
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.reductions import Extreme
from gradloom.core.ir.primitives.storage import Constant
from gradloom.core.ir.program import Op, Value, live_ops
from gradloom.core.training.steps.program import StepProgram
from gradloom.core.training.steps.turns import Turn

_MOST_ROWS_LISTED = 8
_KINDS: tuple[Literal["minimum", "maximum"], ...] = ("minimum", "maximum")


class NonFiniteError(RunError):
    """Training halted just before a step that gave NaN or infinity. `finding` says where."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message, finding.nodes)
        self.finding = finding

    def __reduce__(self) -> tuple[type["NonFiniteError"], tuple[Finding]]:
        return type(self), (self.finding,)


@dataclass(frozen=True)
class _Seen:
    low: float
    high: float

    @property
    def is_nan(self) -> bool:
        return math.isnan(self.low)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    def __str__(self) -> str:
        low, high = number_text(float(self.low), 4), number_text(float(self.high), 4)
        return "NaN" if self.is_nan else f"values from {low} to {high}"


class Replay:
    """A failing step, rebuilt to find its first value that is not finite.

    `program` is the step up to the update that ends one of its turns, counted from 0. It yields
    the extremes of every float tensor. It does make the updates of the turns before that one.
    """

    def __init__(
        self, graph: GraphModel, step: StepProgram, turn: int, update: Callable[[Turn], None]
    ) -> None:
        self._graph, self._step, self._turn = graph, step, step.turns[turn]
        b, built, start = step.lowered.builder, step.lowered.builder.ops, 0
        b.ops = []
        for taken in step.turns[: turn + 1]:
            b.ops += built[start : taken.end]
            start = taken.end
            if taken is not self._turn:
                update(taken)
        ends = [*self._turn.losses.values(), *self._turn.gradients.values()]
        ops = live_ops([op for op in b.ops if op.results], ends)
        self._producer = {result: op for op in ops for result in op.results}
        self._order = {op: place for place, op in enumerate(ops)}
        extremes: dict[Hashable, Value] = {}
        for value in [v for op in ops for v in op.results[: _lasting(op)]]:
            if value.type.may_be_float and value.type.size:
                for kind in _KINDS:
                    extremes[value, kind] = b.emit(Extreme(kind, tuple(range(value.rank))), value)
        self.program = b.finish(extremes)
        self._seen: dict[Value, _Seen] = {}

    def finds_cause(self, extremes: Mapping[Hashable, Array]) -> bool:
        """Take the program's outputs. Whether a loss or a gradient of the turn is not finite."""
        for value in self._producer:
            if (value, "minimum") in extremes:
                low, high = (float(extremes[value, kind].reshape(())) for kind in _KINDS)
                self._seen[value] = _Seen(low, high)
        return bool(self._bad([*self._turn.losses.values(), *self._turn.gradients.values()]))

    def finding(self, step: int, rows: Array | None, updated: str | None) -> Finding:
        """Describe the failure. `updated` names the node whose weight the update spoilt, if any."""
        losses = self._bad(self._turn.losses.values())
        gradients = self._bad(self._turn.gradients.values())
        if losses or gradients:
            nodes, cause = self._describe(self._origin((losses or gradients)[0]), bool(losses))
        else:
            nodes = [updated] if updated else []
            cause = (
                f"The gradients were finite, but the update made a weight of '{updated}' overflow. "
                "Lower the learning rate."
            )
        where = "" if rows is None else f", on {_listed_rows(rows)}"
        message = f"Training stopped at step {step}{where}. {cause} The last good weights are kept."
        impact: Impact = "training-loss-nan" if losses else "gradient-poison"
        return Finding("non-finite", "error", nodes, message, None, "observed", impact)

    def _bad(self, values: Iterable[Value]) -> list[Value]:
        return [v for v in values if v in self._seen and not self._seen[v].is_finite]

    def _origin(self, value: Value) -> Op:
        """Follows the bad value upstream, to the first operation whose operands were all finite."""
        masks = self._find_masks()
        while True:
            op = self._producer[value]
            bad = [v for v in self._bad(op.operands) if v not in masks]
            if not bad:
                return op
            value = min(
                bad, key=lambda v: (not self._seen[v].is_nan, self._order[self._producer[v]])
            )

    def _find_masks(self) -> set[Value]:
        """The values whose infinities all come from constants, and so are there on purpose."""
        masks: set[Value] = set()
        for value in self._bad(self._producer):
            op = self._producer[value]
            bad = self._bad(op.operands)
            is_given = isinstance(op.primitive, Constant) or (bad and masks.issuperset(bad))
            if is_given and not self._seen[value].is_nan:
                masks.add(value)
        return masks

    def _describe(self, op: Op, is_forward: bool) -> tuple[list[str], str]:
        if op.origin is None:
            return [], "The data holds NaN or infinity."
        path, name = op.origin.path, op.origin.name
        scope = self._graph.owner_of(path[-1])
        node = scope.nodes[path[-1]]
        if not scope.parents(node.id):
            return [name], f"{node.type} '{name}' itself holds NaN or infinity."
        parents = [(*path[:-1], parent) for parent in scope.parents(node.id)]
        results = [self._step.lowered.results[parent] for parent in parents]
        operands = [
            f"{seen} from '{self._graph.name_of(parent)}'"
            for parent, result in zip(parents, results, strict=True)
            if isinstance(result, Value)
            and (seen := self._seen.get(self._turn.renewed.get(result, result)))
        ]
        made = "NaN" if self._seen.get(op.result, _Seen(0, 0)).is_nan else "infinity"
        subject = "gave" if is_forward else "gave a gradient of"
        given = f", given {' and '.join(operands)}" if operands else ""
        which = "forward" if is_forward else "backward"
        return [name], f"In the {which} pass, {node.type} '{name}' {subject} {made}{given}."


def _lasting(op: Op) -> int | None:
    """How many of an operation's results are whole: a loop's history may have unwritten rows."""
    return len(op.primitive.body.results) if isinstance(op.primitive, Loop) else None


def _listed_rows(rows: Array) -> str:
    shown = ", ".join(map(str, sorted(rows.tolist())[:_MOST_ROWS_LISTED]))
    more = len(rows) - _MOST_ROWS_LISTED
    rest = f" and {more} more" if more > 0 else ""
    return f"{'rows' if len(rows) > 1 else 'row'} {shown}{rest} (from 0)"
