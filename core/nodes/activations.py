"""Activations: the non-linear steps between layers."""

import math

from gradloom.core.ir.primitives.activations import Gelu, Swish
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.program import Value
from gradloom.core.nodes.declaration import Family, NodeBuilder, node_type, unary
from gradloom.core.nodes.padding import HIDDEN_SCORE, kept_by_all
from gradloom.core.nodes.settings import Flag, Integer, Number

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805
GELU_CUBIC, GELU_SLOPE = 0.044715, math.sqrt(2 / math.pi)

_GATE_OFFSET = Number("beta", 0.5, "The gate's value at x = 0.")
_CLASS_AXIS = Integer("axis", -1, "The axis along which the probabilities add up to 1.")


unary(
    "ReLU",
    Family.ACTIVATIONS,
    "relu",
    "Keeps positive values and turns the rest to 0.",
    aliases=["Rectifier"],
)
unary(
    "Sigmoid",
    Family.ACTIVATIONS,
    "sigmoid",
    "Squeezes values between 0 and 1: 1 / (1 + e^-x).",
    aliases=["Logistic"],
)
unary("Tanh", Family.ACTIVATIONS, "tanh", "Squeezes values between -1 and 1.")
unary("Softplus", Family.ACTIVATIONS, "softplus", "A smooth ReLU: log(1 + exp(x)).")


@node_type(
    "GELU",
    Family.ACTIVATIONS,
    [Flag("approximate", False, "Whether to use the approximation by tanh, as GPT-2 does.")],
)
def gelu(b: NodeBuilder, x: Value, *, approximate: bool) -> Value:
    """x times the chance that a standard normal number lies below x."""
    if approximate:  # (1 + tanh(u)) / 2 is sigmoid(2u)
        return x * b.apply("sigmoid", x * (x * x * (2 * GELU_SLOPE * GELU_CUBIC) + 2 * GELU_SLOPE))
    return b.composite(Gelu(), x)[0]


@node_type("Swish", Family.ACTIVATIONS, aliases=["SiLU"])
def swish(b: NodeBuilder, x: Value) -> Value:
    """x times sigmoid(x), also called SiLU."""
    return b.composite(Swish(), x)[0]


@node_type("LeakyReLU", Family.ACTIVATIONS, [Number("alpha", 0.01, "The slope below 0.")])
def leaky_relu(b: NodeBuilder, x: Value, *, alpha: float) -> Value:
    """Keeps positive values and scales the rest by alpha."""
    return b.where(x > 0, x, x * alpha)


@node_type("ELU", Family.ACTIVATIONS, [Number("alpha", 1.0, "How far below 0 the output goes.")])
def elu(b: NodeBuilder, x: Value, *, alpha: float) -> Value:
    """Keeps positive values and maps the rest to alpha * (exp(x) - 1)."""
    positive = x > 0
    # The unused branch must not overflow, or its gradient would be 0 times infinity.
    return b.where(positive, x, alpha * b.apply("expm1", b.where(positive, 0, x)))


@node_type("SELU", Family.ACTIVATIONS)
def selu(b: NodeBuilder, x: Value) -> Value:
    """An ELU scaled so that values of mean 0 and deviation 1 keep both from layer to layer."""
    return elu(b, x, alpha=SELU_ALPHA) * SELU_SCALE


@node_type("Mish", Family.ACTIVATIONS)
def mish(b: NodeBuilder, x: Value) -> Value:
    """x times tanh(softplus(x)): a smooth ReLU that dips a little below 0."""
    return x * b.apply("tanh", b.apply("softplus", x))


@node_type(
    "SoftClip",
    Family.ACTIVATIONS,
    [Number("limit", 3.0, "The size that no output exceeds.", bounds=(1e-3, 1e3))],
    aliases=["Smooth clip"],
)
def soft_clip(b: NodeBuilder, x: Value, *, limit: float) -> Value:
    """Keeps small values and bends large ones towards a limit: limit * tanh(x / limit). It tames
    outliers, and keeps their order."""
    return b.apply("tanh", x / limit) * limit


@node_type(
    "HardSigmoid", Family.ACTIVATIONS, [Number("alpha", 0.2, "The gate's slope."), _GATE_OFFSET]
)
def hard_sigmoid(b: NodeBuilder, x: Value, *, alpha: float, beta: float) -> Value:
    """A straight-line gate: alpha * x + beta, clipped between 0 and 1."""
    line = x * alpha + beta
    return b.where(line <= 0, 0, b.where(line >= 1, 1, line))


@node_type(
    "HardSwish", Family.ACTIVATIONS, [Number("alpha", 1 / 6, "The gate's slope."), _GATE_OFFSET]
)
def hard_swish(b: NodeBuilder, x: Value, *, alpha: float, beta: float) -> Value:
    """x times HardSigmoid(x)."""
    return x * hard_sigmoid(b, x, alpha=alpha, beta=beta)


@node_type("Softmax", Family.ACTIVATIONS, [_CLASS_AXIS])
def softmax(b: NodeBuilder, x: Value, *, axis: int) -> Value:
    """Turns scores into probabilities that add up to 1."""
    return _softmax(b, Softmax(), x, axis)


@node_type("LogSoftmax", Family.ACTIVATIONS, [_CLASS_AXIS])
def log_softmax(b: NodeBuilder, x: Value, *, axis: int) -> Value:
    """The logarithm of Softmax, computed so that it stays finite."""
    return _softmax(b, Softmax(log=True), x, axis)


def _softmax(b: NodeBuilder, kind: Softmax, x: Value, axis: int) -> Value:
    """Along steps, padding gets no share, and its results are 0."""

    def applied(scores: Value) -> Value:
        return b.move_axis(b.emit(kind, b.move_axis(scores, axis, -1)), -1, axis)

    if not (paddings := b.paddings.along(x, [axis])):
        return applied(x)
    is_kept = kept_by_all(b, paddings, x.rank)
    return b.where(is_kept, applied(b.where(is_kept, x, HIDDEN_SCORE)), 0)
