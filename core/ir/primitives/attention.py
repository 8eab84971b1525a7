"""Scaled dot-product attention, over tensors of (batch, heads, time, head size)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.ir.builder import Builder
from gradloom.core.ir.composite import Composite
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.program import NonDifferentiable, Op, Value
from gradloom.core.ir.types import TensorType

MAX_HEAD_SIZE = 256
"""The kernels' scratch space holds no larger head. Its products dwarf its scores anyway."""


@dataclass(frozen=True)
class Attention(Composite):
    """[queries, keys, values], or one operand with the heads of all three in that order.

    It saves (batch, heads, 2, queries): each query's largest score, and its softmax's denominator.
    """

    causal: bool
    """Whether query n sees only the keys up to n, however many there are of each."""

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        batch, heads, queries, size = operands[0].lengths
        heads //= 3 if len(operands) == 1 else 1
        out = TensorType((batch, heads, queries, size), operands[0].dtype)
        return out, TensorType((batch, heads, 2, queries), "float32")

    def is_fusible(self, operands: Sequence[TensorType]) -> bool:
        # The definition says what is wrong with operands that do not go together.
        fit = len({(t.dtype, t.shape[:2], t.shape[3]) for t in operands}) == 1
        fit = fit and len({t.shape[2] for t in operands[1:]}) <= 1
        return fit and super().is_fusible(operands) and operands[0].lengths[3] <= MAX_HEAD_SIZE

    def expand(self, b: Builder, /, *operands: Value) -> Sequence[Value]:
        if len(operands) == 1:
            heads = operands[0].type.lengths[1] // 3
            operands = tuple(b.narrow(operands[0], 1, part * heads, heads) for part in range(3))
        queries, keys, values = operands
        scale = 1 / math.sqrt(queries.type.lengths[3])
        scores = b.matmul(queries * scale, b.swap_last_axes(keys))
        if self.causal:
            asking = b.reshape(b.iota(queries.shape[2]), (queries.shape[2], 1))
            scores = b.where(b.iota(keys.shape[2]) > asking, -math.inf, scores)
        return [b.matmul(b.emit(Softmax(), scores), values)]

    def backward(
        self, b: Builder, op: Op, upstream: Sequence[Value | None], wanted: Sequence[bool]
    ) -> Sequence[Value | None]:
        assert upstream[0] is not None
        return b.emit_all(AttentionGradient(self.causal), upstream[0], *op.results, *op.operands)


@dataclass(frozen=True)
class AttentionGradient(NonDifferentiable):
    """[upstream, Attention's results, its operands]: the gradient of each of those operands."""

    causal: bool

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return tuple(operands[3:])
