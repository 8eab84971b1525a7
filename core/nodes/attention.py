"""Attention over sequences of (batch, time, features)."""

from gradloom.core.ir.primitives.attention import Attention
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError, can_match
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.settings import Flag, Integer
from gradloom.core.nodes.weights import (
    INIT,
    TRAINABLE,
    Weights,
    sequence_width,
)


@node_type(
    "MultiHeadAttention",
    Family.LAYERS,
    [
        Integer("heads", 4, "The number of heads; it must divide the width.", minimum=1),
        Flag("causal", False, "Whether each step sees only itself and earlier ones."),
        TRAINABLE,
        INIT,
    ],
    aliases=["Attention", "MHA", "SelfAttention"],
)
def multi_head_attention(
    b: NodeBuilder,
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    *,
    heads: int,
    causal: bool,
    trainable: bool,
    init: str,
) -> Value:
    """Lets each step of (batch, time, width) gather from others. With one input it attends to
    itself. weight holds the query, key and value projections side by side, and output_weight the
    last one."""
    key = key or query
    value = value or key
    width = sequence_width(query)
    for other in (key, value):
        if sequence_width(other) != width or not can_match(other.shape[0], query.shape[0]):
            raise ShapeError("all its inputs need the same batch size and width")
    if width % heads or width == 0:
        raise NodeError(f"has {heads} heads, which must divide its width of {width}")
    own = Weights(b, query, trainable, Initializer(init, width, width))
    weight, bias = own.weight(width, 3 * width), own.bias(3 * width)
    size = width // heads

    def by_head(x: Value, projection: Value, offset: Value) -> Value:
        projected = b.matmul(x, projection) + offset
        count = projection.type.lengths[1] // size
        return b.move_axis(b.reshape(projected, (*x.shape[:2], count, size)), 2, 1)

    if b.fuses and query is key is value:  # one product serves all three
        operands = [by_head(query, weight, bias)]
    else:
        operands = list(map(by_head, (query, key, value), b.split(weight, 3), b.split(bias, 3)))
    gathered = b.move_axis(b.composite(Attention(causal), *operands)[0], 1, 2)
    joined = b.reshape(gathered, query.shape)
    output = b.matmul(joined, own.weight(width, width, part="output_weight"))
    return output + own.bias(width, part="output_bias")
