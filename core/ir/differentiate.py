"""Reverse-mode differentiation: extends a program with the operations that give its gradients."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from gradloom.core.ir.program import Op, Primitive, Value
from gradloom.core.ir.types import TensorType

if TYPE_CHECKING:
    from gradloom.core.ir.builder import Builder


class HasBackward(Primitive):
    """A primitive of any number of results, with a gradient rule written in primitives."""

    @abstractmethod
    def backward(
        self, b: Builder, op: Op, upstream: Sequence[Value | None], wanted: Sequence[bool]
    ) -> Sequence[Value | None]:
        """Build the gradient of each wanted operand from those of the results."""


class Differentiable(HasBackward):
    """A primitive of one result, whose rule gives the gradient of one operand at a time."""

    @abstractmethod
    def infer(self, operands: Sequence[TensorType]) -> TensorType: ...

    @abstractmethod
    def gradient(self, b: Builder, op: Op, upstream: Value, operand: int) -> Value: ...

    def carries_gradient(self, operand: int) -> bool:
        return True

    def result_types(self, operands: Sequence[TensorType]) -> tuple[TensorType, ...]:
        return (self.infer(operands),)

    def gradient_paths(self, op: Op) -> Sequence[tuple[Value, Value]]:
        (result,) = op.results
        if not result.type.may_be_float:
            return ()
        return [
            (operand, result)
            for index, operand in enumerate(op.operands)
            if operand.type.may_be_float and self.carries_gradient(index)
        ]

    def backward(
        self, b: Builder, op: Op, upstream: Sequence[Value | None], wanted: Sequence[bool]
    ) -> Sequence[Value | None]:
        (gradient,) = upstream
        return [
            self.gradient(b, op, gradient, index)
            if gradient is not None and is_wanted and self.carries_gradient(index)
            else None
            for index, is_wanted in enumerate(wanted)
        ]


def influenced_by(ops: Iterable[Op], sources: Iterable[Value]) -> set[Value]:
    """The sources, and every value from which a gradient can flow back to one."""
    influenced = set(sources)
    for op in ops:
        if not influenced.isdisjoint(op.operands):
            paths = op.primitive.gradient_paths(op)
            influenced.update(result for operand, result in paths if operand in influenced)
    return influenced


def backpropagate(
    b: Builder, ops: Sequence[Op], seeds: Iterable[tuple[Value, Value]], sources: Iterable[Value]
) -> dict[Value, Value]:
    """The gradient of each value between the sources and the seeds, (value, gradient) pairs."""
    influenced = influenced_by(ops, sources)
    gradients: dict[Value, Value] = {}

    def accumulate(value: Value, gradient: Value | None) -> None:
        if gradient is not None and value in influenced:
            gradients[value] = gradients[value] + gradient if value in gradients else gradient

    for value, seed in seeds:
        accumulate(value, seed)
    outer_origin = b.origin
    for op in reversed(ops):
        upstream = [gradients.get(result) for result in op.results]
        wanted = [operand in influenced for operand in op.operands]
        if any(upstream) and any(wanted) and isinstance(op.primitive, HasBackward):
            b.origin = op.origin
            flowing = op.primitive.backward(b, op, upstream, wanted)
            for operand, gradient in zip(op.operands, flowing, strict=True):
                accumulate(operand, gradient)
    b.origin = outer_origin
    return gradients


def differentiate(
    b: Builder, targets: Iterable[Value], sources: Iterable[Value]
) -> dict[Value, Value]:
    """Gradients of the sum of all elements of the targets, for everything built so far."""
    forward = list(b.ops)
    seeds = [(t, b.full(t.shape, 1, t.dtype)) for t in targets if t.type.may_be_float]
    return backpropagate(b, forward, seeds, sources)
