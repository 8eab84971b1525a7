"""Attention over sequences of (batch, time, features)."""

import math

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.ir.primitives.attention import Attention
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import ShapeError, can_match, format_shape
from gradloom.core.nodes.declaration import Family, NodeBuilder, NodeError, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.padding import HIDDEN_SCORE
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
    mask: Value | None = None,
    *,
    heads: int,
    causal: bool,
    trainable: bool,
    init: str,
) -> Value:
    """Lets each step of (batch, time, width) gather from others. With one input it attends to
    itself. weight holds the query, key and value projections side by side, and output_weight the
    last one. The mask is (batch, keys), or broadcasts to (batch, heads, queries, keys). One of
    bools or integers hides the keys where it is 0, and one of floats is added to the scores.
    Without a mask, padded steps are hidden. A step that sees no key gathers zeros."""
    key = key or query
    value = value or key
    width = sequence_width(query)
    for other in (key, value):
        if sequence_width(other) != width or not can_match(other.shape[0], query.shape[0]):
            raise ShapeError("all its inputs need the same batch size and width")
    if width % heads or width == 0:
        raise NodeError(f"has {heads} heads, which must divide its width of {width}")
    if mask is None and (padding := b.paddings.of_sequence(key)):
        mask = padding.kept(b)
    own = Weights(b, query, trainable, Initializer(init, width, width))
    weight, bias = own.weight(width, 3 * width), own.bias(3 * width)
    size = width // heads

    def by_head(x: Value, projection: Value, offset: Value) -> Value:
        projected = b.matmul(x, projection) + offset
        count = projection.type.lengths[1] // size
        return b.move_axis(b.reshape(projected, (*x.shape[:2], count, size)), 2, 1)

    if b.fuses and mask is None and query is key is value:  # one product serves all three
        operands = [by_head(query, weight, bias)]
    else:
        operands = list(map(by_head, (query, key, value), b.split(weight, 3), b.split(bias, 3)))
    if mask is None:
        gathered = b.composite(Attention(causal), *operands)[0]
    else:
        gathered = _masked_attention(b, mask, causal, *operands)
    joined = b.reshape(b.move_axis(gathered, 1, 2), query.shape)
    output = b.matmul(joined, own.weight(width, width, part="output_weight"))
    output += own.bias(width, part="output_bias")
    return b.paddings.mark(output, b.paddings.of_sequence(query))


def _masked_attention(
    b: NodeBuilder, mask: Value, causal: bool, queries: Value, keys: Value, values: Value
) -> Value:
    """Scaled dot-product attention with a mask, over (batch, heads, time, head size)."""
    given, wanted = mask.shape, (*queries.shape[:3], keys.shape[2])
    if mask.rank == 2:
        mask = b.reshape(mask, (given[0], 1, 1, given[1]))
    pairs = zip(mask.shape, wanted, strict=False)
    if mask.rank != 4 or not all(own == 1 or can_match(own, length) for own, length in pairs):
        raise ShapeError(
            f"its mask must be (batch, keys) or broadcast to {format_shape(wanted)}, "
            f"and is {format_shape(given)}"
        )
    is_padding = len(given) == 2 and mask.dtype not in FLOATS and not causal
    if b.fuses and is_padding and queries.dtype == "float32":
        return _padded_attention(b, b.cast(mask, "bool"), queries, keys, values)
    zero = b.constant(0, queries.dtype)
    if mask.dtype in FLOATS:
        offsets = b.cast(mask, queries.dtype)
    else:
        offsets = b.where(b.cast(mask, "bool"), zero, -math.inf)
    if causal:
        asking = b.reshape(b.iota(queries.shape[2]), (queries.shape[2], 1))
        offsets = b.where(b.iota(keys.shape[2]) > asking, -math.inf, offsets)
    # A softmax over nothing but -inf would be NaN, and so would every gradient.
    sees = b.sum(b.cast(offsets > -math.inf, "int32"), [-1], keepdims=True) > 0
    scale = 1 / math.sqrt(queries.type.lengths[3])
    scores = b.matmul(queries * scale, b.swap_last_axes(keys)) + b.where(sees, offsets, zero)
    return b.where(sees, b.matmul(b.emit(Softmax(), scores), values), zero)


def _padded_attention(
    b: NodeBuilder, is_kept: Value, queries: Value, keys: Value, values: Value
) -> Value:
    """Attention in the fused kernels, which know no mask and store no scores.

    Each head gets one more feature: 1 in the queries, and hugely negative in the hidden keys.
    """
    size, zero = queries.type.lengths[3], b.constant(0, "float32")
    sees = b.sum(b.cast(is_kept, "int32"), [-1], keepdims=True) > 0
    offsets = b.where(sees, b.where(is_kept, zero, HIDDEN_SCORE), zero)

    def widened(x: Value, feature: Value) -> Value:
        return b.concat([x, b.broadcast(feature, (*x.shape[:3], 1))], 3)

    operands = (
        widened(queries * math.sqrt((size + 1) / size), b.constant(1, "float32")),
        widened(keys, b.swap_last_axes(offsets)),
        widened(values, zero),
    )
    gathered = b.composite(Attention(causal=False), *operands)[0]
    return b.where(sees, b.narrow(gathered, 3, 0, size), zero)
