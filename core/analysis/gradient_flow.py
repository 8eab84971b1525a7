"""Finds the parameters that no gradient reaches, and the operation that cuts each off."""

from collections.abc import Iterable, Sequence

from gradloom.core.analysis.index import ProgramIndex, function_of
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.primitives.storage import Constant
from gradloom.core.ir.program import Op, Value


class GradientFlow:
    """Which values receive a gradient from the `roots`, and why the others do not."""

    def __init__(self, index: ProgramIndex, ops: Sequence[Op], roots: Iterable[Value]) -> None:
        self.roots = set(roots)
        self.reached = set(self.roots)
        self._cuts: dict[Value, tuple[Op, str]] = {}
        self._index = index
        for op in reversed(ops):
            self._visit(op)
        for op in reversed(index.ops):  # outer loops first
            if isinstance(op.primitive, Loop):
                self._enter(op, op.primitive)

    def _enter(self, op: Op, loop: Loop) -> None:
        """Marks the values of a loop's body, once it is known what reaches the loop itself."""
        ends = zip(loop.body.results, op.results, strict=False)
        inside = {inner for inner, outer in ends if outer in self.reached}
        paths = [
            path
            for member in reversed(loop.body.ops)
            for path in member.primitive.gradient_paths(member)
        ]
        paths += zip(loop.body.results, loop.arguments.carried, strict=False)
        count = 0
        while len(inside) > count:
            count = len(inside)
            for operand, result in paths:
                if result in inside:
                    inside.add(operand)
        self.reached |= inside

    def cut(self, value: Value) -> tuple[Op, str] | None:
        """The operation that keeps the gradient from this value, and what it does to it.

        None if the value gets a gradient, or does not lead to a root at all.
        """
        return None if value in self.reached else self._cuts.get(value)

    def _visit(self, op: Op) -> None:
        downstream = next((self._cuts[r] for r in op.results if r in self._cuts), None)
        if downstream is None and self.reached.isdisjoint(op.results):
            return
        reason = _why_always_zero(op, self._index)
        paths = () if reason else op.primitive.gradient_paths(op)
        self.reached.update([operand for operand, result in paths if result in self.reached])
        passed = {operand for operand, _ in paths}
        for operand in op.operands:
            # Of several cuts in a row, the one nearest to the parameter is the cause.
            if operand.type.may_be_float and operand not in passed:
                self._cuts[operand] = op, reason or "passes no gradient back"
            elif downstream is not None or not operand.type.may_be_float:
                self._cuts[operand] = downstream or (op, "passes no gradient back")


def _why_always_zero(op: Op, index: ProgramIndex) -> str | None:
    """Why a differentiable operation has a gradient of zero for every input, if it has."""
    primitive = op.primitive
    if isinstance(primitive, Softmax | CrossEntropy) and op.operands[0].shape[-1] == 1:
        return "takes a softmax over a single unit, which is always 1"
    if function_of(op) == "multiply":
        factors = [maker.primitive for maker in map(index.maker, op.operands) if maker is not None]
        if any(isinstance(factor, Constant) and not factor.array.any() for factor in factors):
            return "multiplies by 0"
    return None
