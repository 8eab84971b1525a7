"""Finds a program's attentions, and works out the weights that one token gives the others."""

import math
from collections.abc import Sequence

from gradloom.core.analysis.index import ProgramIndex
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.attention import Attention
from gradloom.core.ir.primitives.reductions import MatMul
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.program import Op, Value


def split_heads(b: Builder, op: Op) -> Sequence[Value]:
    """A fused attention's queries, keys and values, each as (batch, heads, time, size)."""
    if len(op.operands) == 3:
        return op.operands
    heads = op.operands[0].type.lengths[1] // 3
    return [b.narrow(op.operands[0], 1, part * heads, heads) for part in range(3)]


def attention_rows(b: Builder, ops: Sequence[Op], tokens: Value, place: Value) -> dict[Op, Value]:
    """Emit each attention's weights for the token at this place, as (heads, tokens).

    One that is drawn by hand is a Softmax of (tokens, tokens) that goes into a product.
    """
    index, length = ProgramIndex(ops), tokens.type.lengths[1]
    varying = index.downstream([tokens])
    multiplied = index.upstream(op.operands[0] for op in ops if op.primitive == MatMul())
    rows = {}
    for op in ops:
        if op.result not in varying:
            continue
        b.origin = op.origin
        if isinstance(op.primitive, Attention):
            if all(operand.shape[2] == length for operand in op.operands):
                rows[op] = _fused_row(b, op, op.primitive.causal, place)
        elif op.primitive == Softmax() and op.result.shape[-2:] == (length, length):  # noqa: SIM102
            if op.result in multiplied:
                rows[op] = b.gather(op.result, place, -2)
    return {op: b.reshape(row, (row.type.size // length, length)) for op, row in rows.items()}


def _fused_row(b: Builder, op: Op, is_causal: bool, place: Value) -> Value:
    """The kernel stores no weights, so this row's are computed again."""
    queries, keys, _ = split_heads(b, op)
    query = b.gather(queries, b.reshape(place, (1,)), 2) * (1 / math.sqrt(keys.type.lengths[3]))
    scores = b.matmul(query, b.swap_last_axes(keys))
    if is_causal:
        scores = b.where(b.iota(keys.shape[2]) > place, -math.inf, scores)
    return b.emit(Softmax(), scores)
