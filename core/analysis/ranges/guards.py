"""What a Where's condition says about the values in each of its branches."""

import math
from collections.abc import Mapping

import numpy as np

from gradloom.core.analysis.index import ProgramIndex, function_of, is_alias
from gradloom.core.analysis.ranges.interval import Interval
from gradloom.core.base.dtypes import FLOATS, numpy_dtype, working_dtype
from gradloom.core.ir.primitives.elementwise import Cast
from gradloom.core.ir.primitives.storage import Read
from gradloom.core.ir.program import Value

_DEEPEST_CONDITION = 6

Facts = dict[Value, Interval]


def _beyond(bound: float, direction: float, dtype: str | None) -> float:
    """The next value after `bound`."""
    if dtype is not None and dtype not in FLOATS:
        return bound + direction
    scalar = numpy_dtype(dtype or "float64").type
    if float(scalar(bound)) != bound:
        return bound
    return float(np.nextafter(scalar(bound), scalar(direction * math.inf)))


class Guards:
    """Narrows the ranges in a Where's branches by its condition."""

    def __init__(self, index: ProgramIndex, ranges: Mapping[Value, Interval]) -> None:
        self._index = index
        self._ranges = ranges

    def facts(self, condition: Value, holds: bool, known: Facts | None = None) -> Facts:
        """Narrower ranges for the elements at which the condition is as given."""
        facts = dict(known or {})
        self._learn(condition, holds, facts, _DEEPEST_CONDITION)
        return facts

    def _learn(self, condition: Value, holds: bool, facts: Facts, depth: int) -> None:
        op = self._index.producer.get(self._index.original(condition))
        function = function_of(op)
        if op is None or depth == 0 or len(op.operands) != 2:
            return
        left, right = op.operands
        if function == "bitwise_xor" and self._ranges[right].number == 1:
            self._learn(left, not holds, facts, depth - 1)
        elif function == ("bitwise_and" if holds else "bitwise_or"):
            for part in (left, right):
                self._learn(part, holds, facts, depth - 1)
        elif function == "equal" and not holds:
            for x, other in ((left, right), (right, left)):
                if self._ranges[other].number == 0:
                    self._narrow(x, facts, nonzero=True)
        elif function in ("less", "less_equal"):
            below, above = (left, right) if holds else (right, left)
            # A comparison with NaN fails too, and then says nothing about the other side.
            ceiling, floor = self._ranges[above], self._ranges[below]
            high, low = ceiling.high, floor.low
            if (function == "less") == holds:
                high, low = _beyond(high, -1, self._grid(below)), _beyond(low, 1, self._grid(above))
            if holds or not ceiling.nan:
                self._narrow(below, facts, high=high)
            if holds or not floor.nan:
                self._narrow(above, facts, low=low)

    def _grid(self, value: Value) -> str | None:
        """The dtype to whose numbers a value keeps. A 16-bit one does so only once rounded."""
        op = self._index.producer.get(value)
        is_rounded = op is not None and isinstance(op.primitive, Cast | Read)
        return value.dtype if is_rounded else value.dtype and working_dtype(value.dtype)

    def _narrow(
        self,
        value: Value,
        facts: Facts,
        low: float = -math.inf,
        high: float = math.inf,
        nonzero: bool = False,
    ) -> None:
        value = self._index.original(value)
        known = facts.get(value, self._ranges[value])
        low, high = max(known.low, low), min(known.high, high)
        if low > high:  # no element gets here, so any range is true
            low = high = min(max(low, known.low), known.high)
        nonzero = nonzero or known.nonzero
        facts[value] = known.loosened()._replace(low=low, high=high, nonzero=nonzero)
        op = self._index.producer.get(value)
        if op is not None and is_alias(op):  # rounding leaves the size of a rounded value as it is
            op = self._index.producer.get(op.operands[0])
            op = op if op and op.operands and self._grid(op.operands[0]) == value.dtype else None
        if op is not None and function_of(op) == "absolute":
            self._narrow(op.operands[0], facts, -high, high, nonzero or low > 0)
