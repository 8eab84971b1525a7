"""Applies an instruction's epilogue to one sum, on its way to memory."""

from functools import cache
from typing import Any

from gradloom.cuda_kernels.runtime import Formula, device_function


@cache
def epilogue_function(item: Any) -> Formula:
    def apply_epilogue(total: Any, epilogue: Any, offset: Any, column: int) -> Any:
        """Finishes the sum that belongs `offset` elements into `out`, and at `column` of a row."""
        stages, bias, addend, low, high, gate = epilogue
        has_bias, has_addend, has_relu, has_clip, _, has_gate = stages
        if has_bias:
            total = item(total + bias[column])
        if has_addend:
            total = item(total + addend[offset])
        if has_relu and total <= item(0):
            total = item(0)
        if has_clip and total < low[0]:
            total = low[0]
        if has_clip and total > high[0]:
            total = high[0]
        if has_gate and gate[offset] <= item(0):
            total = item(0)
        return total

    return device_function(apply_epilogue)
