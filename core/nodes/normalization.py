"""Layers that standardise their input, and then scale and shift it by learned amounts."""

import math

from gradloom.core.ir.primitives.batch_norm import BatchNorm, per_channel
from gradloom.core.ir.primitives.layer_norm import LayerNorm
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError, TensorType
from gradloom.core.nodes.declaration import Family, NodeBuilder, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.settings import Number
from gradloom.core.nodes.weights import TRAINABLE, Weights, fixed_length

_EPS = Number("eps", 1e-5, "Added to the variance, so that it is never 0.", bounds=(0, math.inf))
_RUNNING = {"running_mean": Initializer("zeros"), "running_var": Initializer("ones")}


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
    weight, bias = own.weight(channels), own.bias(channels)
    vector = TensorType((channels,), x.dtype)
    running = [b.statistic(part, vector, start) for part, start in _RUNNING.items()]
    if b.training and trainable and not b.has_lone_row:
        y, *updated = b.composite(BatchNorm(momentum, eps), x, weight, bias, *running)
        for part, value in zip(_RUNNING, updated, strict=False):
            b.record(part, value)
        return y
    scale, shift, mean = (per_channel(b, value, x) for value in (weight, bias, running[0]))
    centred, variance = x - mean, per_channel(b, running[1], x)
    return centred * (scale / b.apply("sqrt", variance + eps)) + shift


@node_type("LayerNorm", Family.LAYERS, [_EPS, TRAINABLE], aliases=["LN", "LayerNormalization"])
def layer_norm(b: NodeBuilder, x: Value, *, eps: float, trainable: bool) -> Value:
    """Standardises each row over the last axis."""
    if x.rank == 0:
        raise ShapeError("it needs at least one axis")
    width = fixed_length(x.shape[-1], "the last axis")
    own = Weights(b, x, trainable, Initializer("ones"))
    return b.composite(LayerNorm(eps), x, own.weight(width), own.bias(width))[0]
