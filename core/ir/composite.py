"""Composites: primitives with kernels of their own, which simpler primitives define."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from gradloom.core.base.dtypes import working_dtype
from gradloom.core.ir.differentiate import HasBackward
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import TensorType

if TYPE_CHECKING:
    from gradloom.core.ir.builder import Builder


class Composite(HasBackward):
    """A layer's arithmetic as one primitive, such as attention.

    Training and inference run it whole. The analysis, the previews and the exports read its
    definition, so they need no rule for it. Its results are the definition's, and then whatever its
    gradient needs, such as a row's mean. A gradient flows through the first alone.
    """

    @abstractmethod
    def expand(self, b: Builder, /, *operands: Value) -> Sequence[Value]:
        """Emit its definition."""

    def is_fusible(self, operands: Sequence[TensorType]) -> bool:
        """Whether its kernels take these operands. The definition serves all others."""
        return all(t.size and working_dtype(t.dtype) == "float32" for t in operands)

    def gradient_paths(self, op: Op) -> Sequence[tuple[Value, Value]]:
        return [(operand, op.result) for operand in op.operands if operand.type.may_be_float]
