"""Layers that standardise their input, and then scale and shift it by learned amounts."""

import math
from collections.abc import Sequence

from gradloom.core.ir.primitives.layer_norm import LayerNorm
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError, TensorType, product
from gradloom.core.nodes.declaration import Family, NodeBuilder, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.settings import Number
from gradloom.core.nodes.weights import TRAINABLE, Weights, fixed_length

_EPS = Number("eps", 1e-5, "Added to the variance, so that it is never 0.", bounds=(0, math.inf))


def _statistics(b: NodeBuilder, x: Value, axes: Sequence[int]) -> tuple[Value, Value, Value]:
    """The mean, x less that mean, and the variance."""
    mean = b.mean(x, axes, keepdims=True)
    centred = x - mean
    return mean, centred, b.mean(centred * centred, axes, keepdims=True)


@node_type(
    "BatchNorm",
    Family.LAYERS,
    [
        Number("momentum", 0.1, "Each batch's share in the running statistics.", bounds=(0, 1)),
        _EPS,
        TRAINABLE,
    ],
    aliases=["BN", "BatchNormalization"],
)
def batch_norm(b: NodeBuilder, x: Value, *, momentum: float, eps: float, trainable: bool) -> Value:
    """Standardises each channel (axis 1) over the batch. Inference uses the running_mean and
    running_var gathered in training instead. When frozen it always uses those, and keeps them."""
    if x.rank < 2:
        raise ShapeError("it needs a batch axis and a channel axis")
    channels = fixed_length(x.shape[1], "the channel axis")
    own = Weights(b, x, trainable, Initializer("ones"))
    column = (channels, *[1] * (x.rank - 2))
    scale, shift = b.reshape(own.weight(channels), column), b.reshape(own.bias(channels), column)
    vector = TensorType((channels,), x.dtype)
    running_mean = b.statistic("running_mean", vector, Initializer("zeros"))
    running_var = b.statistic("running_var", vector, Initializer("ones"))
    if not (b.training and trainable) or b.has_lone_row:
        centred, variance = x - b.reshape(running_mean, column), b.reshape(running_var, column)
    else:
        axes = [0, *range(2, x.rank)]
        mean, centred, variance = _statistics(b, x, axes)
        count = product(x.shape[axis] for axis in axes)
        if isinstance(count, int) and count > 1:  # a lone row says nothing about the spread
            for part, old, seen in (
                ("running_mean", running_mean, mean),
                ("running_var", running_var, variance * (count / (count - 1))),
            ):
                b.record(part, old + momentum * (b.reshape(seen, [channels]) - old))
    return centred * (scale / b.apply("sqrt", variance + eps)) + shift


@node_type("LayerNorm", Family.LAYERS, [_EPS, TRAINABLE], aliases=["LN", "LayerNormalization"])
def layer_norm(b: NodeBuilder, x: Value, *, eps: float, trainable: bool) -> Value:
    """Standardises each row over the last axis."""
    if x.rank == 0:
        raise ShapeError("it needs at least one axis")
    width = fixed_length(x.shape[-1], "the last axis")
    own = Weights(b, x, trainable, Initializer("ones"))
    return LayerNorm(eps).expand(b, x, own.weight(width), own.bias(width))[0]
