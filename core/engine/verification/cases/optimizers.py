"""Cases for the optimizer step, alone and after a backward pass."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from gradloom.core.base.optimizers import OPTIMIZERS, SGD, Adam, Optimizer
from gradloom.core.engine.verification.comparison import (
    FLOATS,
    CaseBuilder,
    VerificationCase,
    for_dtypes,
)
from gradloom.core.ir.differentiate import differentiate
from gradloom.core.ir.primitives.softmax import CrossEntropy
from gradloom.core.ir.primitives.storage import Assign, OptimizerStep
from gradloom.core.ir.program import Value


def _step(b: CaseBuilder, optimizer: Optimizer, weight: Value, gradient: Value) -> None:
    variable = next(v for v in b.arrays if v.type is weight.type)
    shape, dtype = weight.type.lengths, str(weight.dtype)
    moments = [b.holding(b.draw(shape, dtype, 0.1, 1)) for _ in range(optimizer.moment_count)]
    row = b.constant(optimizer.coefficients(np.array([3]))[0], dtype)
    b.emit_all(OptimizerStep(optimizer.rule, variable, tuple(moments)), gradient, row)


def _update(optimizer: Optimizer, dtype: str, b: CaseBuilder) -> list[Value]:
    for shape in ([b.sized(19, 70_001)], [1], [2, 3]):
        _step(b, optimizer, b.random(shape, dtype), b.random(shape, dtype))
    return []


def _embedding(optimizer: Optimizer, dtype: str, b: CaseBuilder) -> list[Value]:
    count, tokens = b.sized(19, 1009), [b.sized(2, 7), b.sized(3, 101)]
    table = b.random([count, b.sized(2, 37)], dtype)
    pooled = b.mean(b.gather(table, b.random(tokens, "int64", 0, count // 2)), [1])
    gradient = differentiate(b, [pooled * pooled], [table])[table]
    _step(b, optimizer, table, gradient)
    return [b.sum(gradient * gradient)]


def _training_step(b: CaseBuilder) -> list[Value]:
    rows, features, hidden = b.sized(5, 131), b.sized(4, 67), b.sized(3, 37)
    x, labels = b.random([rows, features], "float32"), b.random([rows], "int64", 0, 3)
    weights = [b.random(s, "float32", -1, 1) for s in ([features, hidden], [hidden], [hidden, 3])]
    logits = b.matmul(b.apply("relu", b.matmul(x, weights[0]) + weights[1]), weights[2])
    loss = b.mean(b.emit(CrossEntropy(), logits, labels))
    gradients = differentiate(b, [loss], weights)
    for weight in weights:
        _step(b, Adam(0.05), weight, gradients[weight])
    counter = b.holding(np.zeros((), np.int64))
    b.emit_all(Assign(counter), b.read(counter) + 1)
    return [loss]


# Two repeats, so that a GPU also captures and replays the step.
TRAINING_STEP = VerificationCase("training step", _training_step, repeats=2)


def cases() -> Iterator[VerificationCase]:
    for name, kind in OPTIMIZERS.items():
        yield from for_dtypes(name, partial(_update, kind(0.1)), FLOATS)
    for optimizer in SGD(0.1), Adam(0.1):
        name = f"embedding {optimizer.name}"
        yield from for_dtypes(name, partial(_embedding, optimizer), FLOATS)
    yield TRAINING_STEP
