"""Reverse-mode differentiation: extends a program with the operations that give its gradients."""

from collections.abc import Iterable, Sequence

from gradloom.core.ir.builder import Builder
from gradloom.core.ir.program import Op, Value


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
        if any(upstream) and any(wanted):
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
