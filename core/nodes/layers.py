"""The plain layers: Dense, Dropout and Embedding."""

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError, TensorType, require_dtype
from gradloom.core.nodes.declaration import Family, NodeBuilder, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.noise import uniform
from gradloom.core.nodes.products import matmul
from gradloom.core.nodes.settings import Dtype, Integer, Number
from gradloom.core.nodes.weights import BIAS, INIT, TRAINABLE, Weights, as_weight, fixed_length


@node_type(
    "Dense",
    Family.LAYERS,
    [Integer("units", 32, "The number of outputs.", minimum=1), BIAS, TRAINABLE, INIT],
    aliases=["Linear", "FC", "Fully connected", "Affine"],
    takes_weight=True,
)
def dense(
    b: NodeBuilder,
    x: Value,
    weight: Value | None = None,
    *,
    units: int,
    bias: bool,
    trainable: bool,
    init: str,
) -> Value:
    """A fully connected layer over the last axis: x @ weight + bias."""
    if x.rank == 0:
        raise ShapeError("it needs at least one axis")
    width = fixed_length(x.shape[-1], "the last axis")
    own = Weights(b, x, trainable, Initializer(init, width, units), weight)
    y = matmul(b, x, own.weight(width, units))
    return y + own.bias(units) if bias else y


@node_type(
    "Dropout",
    Family.LAYERS,
    [Number("rate", 0.5, "The share of values to drop.", bounds=(0, 1))],
)
def dropout(b: NodeBuilder, x: Value, *, rate: float) -> Value:
    """While training, turns a random share of values to 0 and scales the rest up to match."""
    require_dtype(x.dtype, FLOATS)
    if not b.training or rate == 0:
        return x
    kept = b.cast(uniform(b, x.shape) > rate, x.dtype)
    return x * (kept * (1 / (1 - rate)) if rate < 1 else kept)


@node_type(
    "Embedding",
    Family.LAYERS,
    [
        Integer("count", 10, "The number of entries; indices run from 0 to below it.", minimum=1),
        Integer("size", 16, "The length of each entry's vector.", minimum=1),
        Dtype("dtype", "float32", "The element type of the vectors.", options=FLOATS),
        TRAINABLE,
        INIT,
    ],
    aliases=["Lookup"],
    takes_weight=True,
)
def embedding(
    b: NodeBuilder,
    indices: Value,
    weight: Value | None = None,
    *,
    count: int,
    size: int,
    dtype: str,
    trainable: bool,
    init: str,
) -> Value:
    """Looks up a learned vector for each integer, such as a word's number. By default the vectors
    start standard normal."""
    start = Initializer("normal" if init == "default" else init, count, size)
    table = TensorType((count, size), dtype)
    if weight is not None:
        return b.gather(as_weight(weight, table), indices)
    return b.gather(b.parameter("weight", table, start, trainable), indices)
