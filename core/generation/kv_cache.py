"""The key-value cache: rewrites a transformer's program to compute one token at a time.

Each value that depends on the tokens has one axis that counts them. The rewritten program has that
axis at length 1, and its attentions read the earlier tokens' keys and values from variables.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gradloom.core.generation.attention_rows import split_heads
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.activations import Activation
from gradloom.core.ir.primitives.attention import Attention
from gradloom.core.ir.primitives.elementwise import Cast, Detach, Elementwise
from gradloom.core.ir.primitives.indexing import Gather
from gradloom.core.ir.primitives.layer_norm import LayerNorm
from gradloom.core.ir.primitives.reductions import Extreme, MatMul, Sum
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.primitives.storage import Assign, AssignRow, Variable
from gradloom.core.ir.primitives.views import Concat, Reshape, Slice, Transpose
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import TensorType


class TokenStep(NamedTuple):
    """What a rewritten program gives for its one token."""

    logits: Value
    attention: dict[Op, Value]
    """Each attention's weights as (heads, context + 1). The token's own weight comes last."""
    caches: list[Variable]


class _MixesTokensError(Exception):
    """An operation other than causal attention reads across tokens, or may do so."""


class _Stepped(NamedTuple):
    """A value for the one token, and the axis that counted the tokens."""

    value: Value
    axis: int


def one_step(
    b: Builder, ops: Sequence[Op], tokens: Value, logits: Value, token: Value, place: Value
) -> TokenStep | None:
    """Emit the work for the `token` at this `place`, or give None if a cache cannot serve.

    `ops` are the builder's own, and make `logits` from a whole context of `tokens`.
    """
    rewriter = _Rewriter(b, place, tokens.type.lengths[1])
    rewriter.stepped[tokens] = _Stepped(b.reshape(token, (1, 1)), 1)
    try:
        for op in ops:
            rewriter.rewrite(op)
    except _MixesTokensError:
        return None
    if logits not in rewriter.stepped or rewriter.stepped[logits].axis != 1:
        return None
    for cache, row in rewriter.rows.items():
        b.emit_all(AssignRow(cache), place, row)
    return TokenStep(rewriter.stepped[logits].value, rewriter.attention, list(rewriter.rows))


def fill_caches(b: Builder, ops: Sequence[Op], caches: Sequence[Variable]) -> None:
    """Emit the effects that store all the keys and values of a program for several tokens."""
    attentions = [op for op in ops if op.primitive == Attention(causal=True)]
    parts = [part for op in attentions for part in split_heads(b, op)[1:]]
    for cache, part in zip(caches, parts, strict=True):
        rows = b.move_axis(b.reshape(part, part.shape[1:]), 1, 0)
        if spare := cache.type.lengths[0] - rows.type.lengths[0]:
            rows = b.concat([rows, b.full((spare, *rows.shape[1:]), 0, rows.dtype)], 0)
        b.emit_all(Assign(cache), rows)


class _Rewriter:
    def __init__(self, b: Builder, place: Value, context: int) -> None:
        self._b, self._place, self._context = b, place, context
        self.stepped: dict[Value, _Stepped] = {}
        self.rows: dict[Variable, Value] = {}
        """What the token adds to each cache."""
        self.attention: dict[Op, Value] = {}

    def rewrite(self, op: Op) -> None:
        if any(operand in self.stepped for operand in op.operands):
            self._b.origin = op.origin
            self.stepped[op.result] = self._stepped(op)

    def _stepped(self, op: Op) -> _Stepped:
        b, primitive = self._b, op.primitive
        first, *others = (self.stepped.get(operand) for operand in op.operands)
        if isinstance(primitive, Elementwise | Cast | Detach | Activation | Concat):
            return self._aligned(op)
        if isinstance(primitive, Gather) and first is None and others[0] is not None:
            indices, axis = others[0]
            return _Stepped(b.emit(primitive, op.operands[0], indices), primitive.axis + axis)
        if isinstance(primitive, Attention):
            return self._attend(op)
        if first is None or any(others):
            raise _MixesTokensError
        x, axis = first
        match primitive:
            case Transpose(axes):
                return _Stepped(b.emit(primitive, x), axes.index(axis))
            case Reshape():
                return self._reshaped(op, first)
            case Slice(axis=cut) if cut != axis:
                pass
            case Sum(axes) | Extreme(axes=axes) if axis not in axes:
                pass
            case Softmax() | LayerNorm() if axis != x.rank - 1:
                pass
            case MatMul() if (
                axis != x.rank - 1 and math.prod(op.operands[1].type.lengths[:-2]) == 1
            ):
                axis += op.result.rank - x.rank
            case _:
                raise _MixesTokensError
        return _Stepped(b.emit(primitive, x, *op.operands[1:]), axis)

    def _aligned(self, op: Op) -> _Stepped:
        """An operation whose operands line up from their last axes."""
        found = (self.stepped[v] for v in op.operands if v in self.stepped)
        from_end, *others = {axis - value.rank for value, axis in found}
        axis = op.result.rank + from_end
        if others or op.primitive == Concat(axis):
            raise _MixesTokensError
        operands = [self._at_place(operand, from_end) for operand in op.operands]
        return _Stepped(self._b.emit(op.primitive, *operands), axis)

    def _at_place(self, value: Value, from_end: int) -> Value:
        """A value for the one token. It may be the same for any text, as the positions' are."""
        if value in self.stepped:
            return self.stepped[value].value
        if value.rank < -from_end or value.shape[from_end] == 1:
            return value
        return self._b.gather(value, self._b.reshape(self._place, (1,)), from_end)

    def _reshaped(self, op: Op, source: _Stepped) -> _Stepped:
        before, lengths = (
            math.prod(source.value.type.lengths[: source.axis]),
            op.result.type.lengths,
        )
        for axis, length in enumerate(lengths):
            if length == self._context and math.prod(lengths[:axis]) == before:
                shape = (*lengths[:axis], 1, *lengths[axis + 1 :])
                return _Stepped(self._b.reshape(source.value, shape), axis)
        raise _MixesTokensError

    def _attend(self, op: Op) -> _Stepped:
        b, found = self._b, [self.stepped.get(operand) for operand in op.operands]
        operands = tuple(each.value for each in found if each and each.axis == 2)
        is_plain = len(operands) == len(found) and op.result.shape[0] == 1
        if not is_plain or op.primitive != Attention(causal=True):
            raise _MixesTokensError
        query, key, value = split_heads(b, replace(op, operands=operands))
        keys, values = self._cached(key), self._cached(value)
        query = query * (1 / math.sqrt(query.type.lengths[3]))
        is_earlier = b.iota(self._context) < self._place
        earlier = b.where(is_earlier, b.matmul(query, b.swap_last_axes(keys)), -math.inf)
        weights = b.emit(Softmax(), b.concat([earlier, b.sum(query * key, [3], True)], 3))
        self.attention[op] = b.reshape(weights, (weights.shape[1], weights.shape[3]))
        recalled = b.matmul(b.narrow(weights, 3, 0, self._context), values)
        return _Stepped(recalled + b.narrow(weights, 3, self._context, 1) * value, 2)

    def _cached(self, part: Value) -> Value:
        """The earlier tokens' keys or values as (heads, context, size), which this one joins."""
        row = self._b.reshape(part, (part.shape[1], part.shape[3]))
        tensor = TensorType((self._context, *row.shape), row.dtype)
        cache = Variable(("key-value cache", len(self.rows)), tensor)
        self.rows[cache] = row
        return self._b.move_axis(self._b.read(cache), 0, 1)
