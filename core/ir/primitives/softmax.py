"""Softmax and cross-entropy over the last axis, fused so that large logits stay finite."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.base.dtypes import FLOATS, INTEGERS
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.differentiate import Differentiable
from gradloom.core.ir.program import NonDifferentiable, Op, Value
from gradloom.core.ir.types import (
    ShapeError,
    TensorType,
    format_shape,
    require_dtype,
    shapes_match,
)


@dataclass(frozen=True)
class Softmax(Differentiable):
    log: bool = False

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        require_dtype(operands[0].dtype, FLOATS)
        return operands[0]

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        if self.log:
            return upstream - b.apply("exp", op.result) * b.sum(upstream, [-1], keepdims=True)
        return op.result * (upstream - b.sum(upstream * op.result, [-1], keepdims=True))


@dataclass(frozen=True)
class CrossEntropy(Differentiable):
    """[logits, labels]: the negative log-probability of each row's label."""

    def infer(self, operands: Sequence[TensorType]) -> TensorType:
        logits, labels = operands
        if not shapes_match(logits.shape[:-1], labels.shape):
            raise ShapeError(
                "it takes one class number for each row of logits, "
                f"so the labels must have shape {format_shape(logits.shape[:-1])}"
            )
        if logits.shape[-1] == 0:
            raise ShapeError("it needs at least one class")
        require_dtype(logits.dtype, FLOATS, "the first input (the logits)")
        require_dtype(labels.dtype, INTEGERS, "the second input (the class labels)")
        return TensorType(logits.shape[:-1], logits.dtype)

    def carries_gradient(self, operand: int) -> bool:
        return operand == 0

    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value:
        return b.emit(CrossEntropyGradient(), *op.operands, upstream)


@dataclass(frozen=True)
class CrossEntropyGradient(NonDifferentiable):
    """[logits, labels, upstream]: (softmax - one-hot) times each row's upstream gradient."""

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (operands[0],)
