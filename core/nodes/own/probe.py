"""Finds out whether a user's node type has weights, which decides whether it can be frozen."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from gradloom.core.ir.program import Value
from gradloom.core.ir.types import DtypeError, Shape, ShapeError, TensorType
from gradloom.core.nodes.declaration import NodeBuilder, NodeError

_SAMPLE_SHAPES = ((2, 12), (2, 12, 12), (2, 12, 12, 12))


def may_have_weights(
    function: Callable[..., object], expand: Callable[..., Value], ports: int
) -> bool:
    """True unless it is seen to work without any, on some sample inputs."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is not None and "weight" in code.co_names:  # perhaps only under some settings
        return True
    for shape in _SAMPLE_SHAPES:
        b = _Weightless()
        with suppress(ShapeError, DtypeError, NodeError):
            expand(b, *(Value(TensorType(shape, "float32"), b) for _ in range(ports)))
            return False
    return True


class _Weightless(NodeBuilder):
    training = False

    def resolve(self, shape: Shape) -> Shape:
        return shape

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise NodeError("needs more than its inputs")

    parameter = statistic = record = random_key = fed = argument = call = _refuse
