"""Softmax and cross-entropy over the last axis, fused so that large logits stay finite."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.base.dtypes import FLOATS, INTEGERS, working_dtype
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.composite import Composite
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
        if b.fuses:
            return b.emit(SoftmaxGradient(self.log), op.result, upstream)
        if self.log:
            return upstream - b.apply("exp", op.result) * b.sum(upstream, [-1], keepdims=True)
        return op.result * (upstream - b.sum(upstream * op.result, [-1], keepdims=True))


@dataclass(frozen=True)
class SoftmaxGradient(NonDifferentiable):
    """[Softmax's result, upstream]: the gradient of its logits."""

    log: bool

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (operands[0],)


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
class ScoredCrossEntropy(Composite):
    """CrossEntropy, with two more results that come out of the same pass.

    One is each row's log-sum-exp in two parts, which round better than their sum: the largest
    logit, and the softmax's denominator. The other is 1 where the label's logit is the first of the
    largest and the loss is a number, and else 0.
    """

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        losses = CrossEntropy().infer(operands)
        statistics = TensorType((*losses.shape, 2), working_dtype(losses.dtype))
        return losses, statistics, TensorType(losses.shape, "float32")

    def is_fusible(self, operands: Sequence[TensorType]) -> bool:
        return super().is_fusible(operands[:1])

    def expand(self, b: Builder, /, *operands: Value) -> Sequence[Value]:
        return [b.emit(CrossEntropy(), *operands)]

    def backward(
        self, b: Builder, op: Op, upstream: Sequence[Value | None], wanted: Sequence[bool]
    ) -> Sequence[Value | None]:
        assert upstream[0] is not None
        return b.emit(CrossEntropyGradient(), *op.operands, upstream[0], op.results[1]), None


@dataclass(frozen=True)
class CrossEntropyGradient(NonDifferentiable):
    """[logits, labels, upstream]: (softmax - one-hot) times each row's upstream gradient.

    ScoredCrossEntropy's log-sum-exps, as a fourth operand, spare it finding them again.
    """

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (operands[0],)
