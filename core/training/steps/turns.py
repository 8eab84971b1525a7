"""The turns of a training step: each group's losses and gradients, one group after another.

A later turn sees the weights that the earlier ones have updated. It computes again only what
depends on those, and so shares the batch, the noise and all other values with the turns before it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.differentiate import backpropagate
from gradloom.core.ir.program import Op, Value, live_ops
from gradloom.core.lowering.lowered import Lowered


@dataclass(frozen=True)
class Turn:
    """One group's part of a step. A graph without groups has one, whose `group` is empty."""

    group: str
    losses: Mapping[int, Value]
    """By node id."""
    gradients: Mapping[LeafKey, Value]
    flowing: Mapping[Value, Value]
    """The gradient at each value of the lowered graph that this turn's losses pass through."""
    renewed: Mapping[Value, Value]
    """What takes the place of each value that an earlier turn's update has outdated."""
    end: int
    """How many of the builder's operations come before its update."""


def take_turns(
    lowered: Lowered, losses: Sequence[NodeRecord], groups: Sequence[str]
) -> Iterator[Turn]:
    """Emit the operations of each of these groups' turns, but for the updates between them."""
    b, trainable = lowered.builder, lowered.trainable_values()
    forward = list(b.ops)
    current = dict(zip(forward, forward, strict=True))
    for group in groups or [""]:
        own = {node.id: lowered.tensor(node.id) for node in losses if node.group == group}
        weights = {k: v for k, v in trainable.items() if not group or lowered.group_of(k) == group}
        needed, renewed = live_ops(forward, list(own.values())), dict[Value, Value]()
        for op in needed:
            if op not in current:
                b.origin = op.origin
                b.emit_all(op.primitive, *(renewed.get(v, v) for v in op.operands))
                b.origin, current[op] = None, b.ops[-1]
            if current[op] is not op:
                renewed.update(zip(op.results, current[op].results, strict=True))
        own = {node_id: renewed.get(loss, loss) for node_id, loss in own.items()}
        seeds = [(v, b.full(v.shape, 1, v.dtype)) for v in own.values() if v.type.may_be_float]
        sources = [renewed.get(weight, weight) for weight in weights.values()]
        flowing = backpropagate(b, [current[op] for op in needed], seeds, sources)
        flowing |= {old: flowing[new] for old, new in renewed.items() if new in flowing}
        gradients = {key: flowing[v] for key, v in weights.items() if v in flowing}
        yield Turn(group, own, gradients, flowing, renewed, len(b.ops))
        if group:
            for op in _downstream(forward, {weights[key] for key in gradients}):
                current.pop(op, None)


def _downstream(ops: Sequence[Op], values: set[Value]) -> Iterator[Op]:
    """The operations that make or depend on these values."""
    for op in ops:
        if not (values.isdisjoint(op.operands) and values.isdisjoint(op.results)):
            values.update(op.results)
            yield op
