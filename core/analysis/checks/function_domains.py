"""Where each elementwise function, or its slope, stops being finite."""

from collections.abc import Sequence
from typing import NamedTuple

from gradloom.core.analysis.index import function_of
from gradloom.core.analysis.ranges.interval import Interval, are_probabilities
from gradloom.core.ir.program import Op


class Hazard(NamedTuple):
    operand: int
    complaint: str
    is_certain: bool
    floor: float | None = None
    """A guard keeps the operand above this."""
    ceiling: float | None = None


def _below(x: Interval, start: float, is_open: bool, complaint: str) -> Hazard | None:
    if x.low > start or (x.low == start and (not is_open or (start == 0 and x.is_positive))):
        return None
    is_all_outside = x.high < start or (is_open and x.high == start)
    return Hazard(0, complaint, x.attained or is_all_outside, floor=start)


def _zero(x: Interval, operand: int, complaint: str) -> Hazard | None:
    if not x.may_be_zero or x.is_positive:
        return None
    is_certain = x.number == 0 or (x.attained and 0 in (x.low, x.high))
    return Hazard(operand, complaint, is_certain, floor=0.0 if x.low == 0 else None)


def hazard_of(op: Op, operands: Sequence[Interval]) -> Hazard | None:
    x = operands[0]
    match function_of(op):
        case "log":
            return _below(x, 0, True, "the log of 0 is infinite, and that of less is NaN")
        case "log1p":
            return _below(x, -1, True, "log1p of -1 is infinite, and of less is NaN")
        case "sqrt":
            return _below(x, 0, False, "the square root of a negative number is NaN")
        case "divide" | "remainder" | "integer_divide" | "integer_remainder":
            return _zero(operands[1], 1, "dividing by 0 has no finite result")
        case "power":
            exponent = operands[1]
            is_whole = exponent.number is not None and exponent.number % 1 == 0
            complaint = "a fractional power of a negative number is NaN"
            found = None if is_whole else _below(x, 0, False, complaint)
            if found is None and exponent.low < 0:
                found = _zero(x, 0, "a negative power of 0 is infinite")
            return found and found._replace(
                is_certain=found.is_certain and exponent.number is not None
            )
        case "binary_cross_entropy" if not are_probabilities(x):
            is_certain = x.attained or x.high < 0 or x.low > 1
            return Hazard(0, "it needs probabilities from 0 to 1", is_certain, 0.0, 1.0)
    return None


def has_steep_zero(op: Op, operands: Sequence[Interval]) -> bool:
    """Whether it is finite at 0, which its operand can reach, but its slope there is not."""
    function, x = function_of(op), operands[0]
    is_root = function == "sqrt" or (function == "power" and 0 < operands[1].low < 1)
    return is_root and x.may_be_zero and not x.is_positive
