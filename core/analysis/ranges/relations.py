"""Signs and bounds that follow from how an operation's two operands are related."""

from collections.abc import Mapping

from gradloom.core.analysis.index import ProgramIndex, function_of, is_alias
from gradloom.core.analysis.ranges.interval import Interval
from gradloom.core.base.dtypes import FLOATS
from gradloom.core.ir.primitives.reductions import Extreme
from gradloom.core.ir.program import Op, Value


class Relations:
    """Narrows an operation's range where its operands depend on each other."""

    def __init__(self, index: ProgramIndex, ranges: Mapping[Value, Interval]) -> None:
        self._index = index
        self._ranges = ranges

    def narrowed(self, op: Op, result: Interval) -> Interval:
        """A tighter range than `result`, which is what intervals alone give."""
        if op.result.dtype not in FLOATS:  # integers wrap around
            return result
        function = function_of(op)
        if (function == "multiply" and self._share_sign(*op.operands)) or (
            function == "subtract" and self._is_spread(*op.operands)
        ):
            return result._replace(low=max(result.low, 0.0), high=max(result.high, 0.0))
        if function == "divide" and self._is_part_of(*op.operands):
            return Interval(
                min(max(result.low, 0.0), 1.0), min(max(result.high, 0.0), 1.0), result.nan
            )
        return result

    def _maker(self, value: Value) -> Op | None:
        """What made a value, looking through rounding, which keeps signs and order."""
        while (op := self._index.producer.get(value)) and is_alias(op):
            value = op.operands[0]
        return op

    def _unscaled(self, value: Value) -> Op | None:
        """What made a value, before any one positive factor."""
        op = self._maker(value)
        if op is not None and function_of(op) in ("multiply", "divide"):
            pairs = [op.operands] + [op.operands[::-1]] * (function_of(op) == "multiply")
            for scaled, factor in pairs:
                if (self._ranges[factor].number or 0) > 0:
                    return self._maker(scaled)
        return op

    def _share_sign(self, left: Value, right: Value) -> bool:
        """Whether two factors have one sign, as in `0.5 * d * d` or `(a - b) * (a - b)`."""
        first, second = self._unscaled(left), self._unscaled(right)
        if first is None or second is None:
            return False
        if function_of(first) is None:
            return first is second and len(first.results) == 1
        return function_of(first) == function_of(second) and first.operands == second.operands

    def _is_spread(self, left: Value, right: Value) -> bool:
        """Whether it is `Max(x) - Min(x)`, along the same axes."""
        first, second = self._index.maker(left), self._index.maker(right)
        if first is None or second is None or not isinstance(first.primitive, Extreme):
            return False
        axes = first.primitive.axes
        kept = tuple(n for axis, n in enumerate(first.result.shape) if axis not in axes)
        return (
            (first.primitive, second.primitive)
            == (Extreme("maximum", axes), Extreme("minimum", axes))
            and first.operands == second.operands
            and left.shape == right.shape
            and (not kept or (self._maker(left), self._maker(right)) == (first, second))
        )

    def _is_part_of(self, part: Value, whole: Value) -> bool:
        """Whether it is `a / (a + b)`, where neither is negative."""
        total = self._maker(whole)
        if total is None or function_of(total) != "add" or part not in total.operands:
            return False
        return all(self._ranges[term].low >= 0 for term in total.operands)
