"""Cases for BatchNorm."""

from collections.abc import Callable, Iterator
from functools import partial

from gradloom.core.engine.verification.comparison import CaseBuilder, VerificationCase
from gradloom.core.ir.primitives.activations import Clip
from gradloom.core.ir.primitives.batch_norm import BatchNorm
from gradloom.core.ir.program import Value

_Activation = Callable[[CaseBuilder, Value], Value]

_ACTIVATIONS: dict[str, _Activation] = {
    "a ReLU": lambda b, y: b.apply("relu", y),
    "a clip": lambda b, y: b.composite(Clip(-1, 1), y)[0],
    "a residual": lambda b, y: y + b.random(y.type.lengths, "float32"),
}


def _batch_norm(activation: _Activation, b: CaseBuilder) -> list[Value]:
    x = b.random([b.sized(5, 2003), channels := b.sized(3, 37)], "float32", 1, 5)
    vectors = [b.random([channels], "float32", low=0.5) for _ in range(4)]
    y, running_mean, running_var, _ = b.composite(BatchNorm(0.1, 1e-5), x, *vectors)
    return [*b.with_gradients(activation(b, y)), running_mean, running_var]


def cases() -> Iterator[VerificationCase]:
    for name, activation in _ACTIVATIONS.items():
        yield VerificationCase(f"batch norm and {name}", partial(_batch_norm, activation))
