"""Instruction selection for attention."""

from collections.abc import Sequence

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions.attention import Attend, AttendGradient
from gradloom.core.engine.plan.instructions.reductions import Reduce
from gradloom.core.engine.plan.selection.dispatch import result_buffer, select
from gradloom.core.engine.plan.views import View
from gradloom.core.ir.primitives.attention import Attention, AttentionGradient
from gradloom.core.ir.program import Op, Value

_ENOUGH_HEADS = 8
"""With so many heads in a batch, sharing out their keys too is not worth adding up the splits."""
_MIN_SPLIT_KEYS = 128


@select.register
def _(primitive: Attention, e: Emitter, op: Op, *operands: View) -> tuple[View, ...]:
    out, statistics = _heads_side_by_side(e, op.result), result_buffer(e, op.results[1])
    queries, keys, values = _separate([_with_adjacent_features(e, view) for view in operands])
    e.emit(Attend(out, statistics, queries, keys, values, primitive.causal))
    return out, statistics


@select.register
def _(primitive: AttentionGradient, e: Emitter, op: Op, *operands: View) -> tuple[View, ...]:
    upstream, result, statistics, *rest = (_with_adjacent_features(e, view) for view in operands)
    queries, keys, values = _separate(rest)
    gradients = [_heads_side_by_side(e, value) for value in op.results]
    of_queries, of_keys, of_values = _separate(gradients)
    splits = _split_count(keys, e.tuning.max_splits)
    shape = splits, *queries.shape
    partial = of_queries.broadcast(shape) if splits == 1 else e.temporary(shape, "float32")
    read = upstream, result, e.dense(statistics), queries, keys, values
    e.emit(AttendGradient(partial, of_keys, of_values, *read, primitive.causal))
    if splits > 1:
        total = e.temporary((1, queries.size), "float32")
        e.emit(Reduce("add", total, e.dense(partial, (1, splits, queries.size))))
        e.copy(of_queries, e.dense(total, queries.shape))
    return tuple(gradients)


def _heads_side_by_side(e: Emitter, value: Value) -> View:
    """A buffer that lies as (batch, time, heads, head size), as the next product reads it."""
    batch, heads, time, size = value.type.lengths
    return e.temporary((batch, time, heads, size), value.dtype).transposed((0, 2, 1, 3))


def _with_adjacent_features(e: Emitter, view: View) -> View:
    return view if view.strides[-1] == 1 else e.dense(view)


def _separate(operands: Sequence[View]) -> Sequence[View]:
    """Queries, keys and values, which may have come as one."""
    if len(operands) == 3:
        return operands
    heads = operands[0].shape[1] // 3
    return [operands[0].sliced(1, part * heads, heads) for part in range(3)]


def _split_count(keys: View, limit: int) -> int:
    batch, heads, length, _ = keys.shape
    if batch * heads >= _ENOUGH_HEADS:
        return 1
    return max(min(limit // (batch * heads), length // _MIN_SPLIT_KEYS), 1)
