"""Checks for hidden layers whose units start equal, and so get the same gradients for ever."""

from collections.abc import Iterator

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.findings import Finding
from gradloom.core.analysis.fixes import Configure, Fix
from gradloom.core.analysis.index import function_of, is_alias, is_view
from gradloom.core.document.leaves import stored_value
from gradloom.core.ir.primitives.reductions import MatMul, Sum
from gradloom.core.ir.primitives.windows import Convolution, MaxPool, SumPool
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import product
from gradloom.core.lowering.lowered import Leaf

_FURTHEST = 64


def _is_uniform(context: AnalysisContext, leaf: Leaf | None, axis: int | None = None) -> bool:
    """Whether a parameter's entries along an axis, or all of them, are equal now."""
    if leaf is None or leaf.initializer is None:
        return False
    stored = stored_value(context.document, leaf)
    if stored is None:
        return leaf.initializer.scheme in ("zeros", "ones")
    entries = stored.reshape(-1) if axis is None else stored.swapaxes(axis, 0)
    # The first comparison spares the second for nearly every real layer.
    return bool((entries[:2] == entries[:1]).all() and (entries == entries[:1]).all())


def _weight_axes(op: Op) -> tuple[int, int] | None:
    """For a product with a weight as its second operand: that weight's input and unit axes."""
    if isinstance(op.primitive, MatMul) and op.operands[1].rank == 2:
        return 0, 1
    return (1, 0) if isinstance(op.primitive, Convolution) else None


def _is_zero(context: AnalysisContext, leaf: Leaf) -> bool:
    stored = stored_value(context.document, leaf)
    is_zeros = leaf.initializer is not None and leaf.initializer.scheme == "zeros"
    return is_zeros if stored is None else not stored.any()


def _stays_symmetric(context: AnalysisContext, start: Value, is_zero: bool) -> bool:
    """Whether it leads only into further layers that treat all of its units alike."""
    alike, pending, is_hidden = {start}, [start], False
    while pending and len(alike) < _FURTHEST:
        value = pending.pop()
        for op in context.index.readers(value):
            if context.flow.reached.isdisjoint(op.results) or op.result in alike:
                continue
            axes, function = _weight_axes(op), function_of(op)
            if axes and op.operands[0] is value:
                if not _is_uniform(context, context.leaf_behind(op.operands[1]), axes[0]):
                    return False
                is_hidden = True
                continue
            others = [
                context.leaf_behind(o)
                for o in op.operands
                if o not in alike and product(o.shape) != 1
            ]
            # Operands that are not stored come from these same units, by another branch.
            stored = [leaf for leaf in others if leaf is not None]
            is_pooling = isinstance(op.primitive, MaxPool | SumPool | Sum)
            is_mixed = len(stored) < len(others) and not all(
                _comes_from(context, o, alike)
                for o in op.operands
                if context.leaf_behind(o) is None
            )
            if (
                not (function or is_view(op) or is_pooling)
                or is_mixed
                or op.result in context.flow.roots
            ):
                return False
            if not all(_is_uniform(context, leaf) for leaf in stored):
                return False
            is_zero = is_zero and all(_is_zero(context, leaf) for leaf in stored)
            if function == "relu" and is_zero:
                return True  # a ReLU at exactly 0 passes no gradient, whatever follows it
            is_zero = is_zero and (is_view(op) or (function == "add" and bool(stored)))
            alike.add(op.result)
            pending.append(op.result)
    return is_hidden and not pending


def _comes_from(context: AnalysisContext, value: Value, alike: set[Value], depth: int = 6) -> bool:
    op = context.index.producer.get(value)
    if value in alike or product(value.shape) == 1:
        return True
    if op is None or depth == 0 or not (function_of(op) or is_alias(op)):
        return False
    return all(_comes_from(context, operand, alike, depth - 1) for operand in op.operands)


def symmetric_layers(context: AnalysisContext) -> Iterator[Finding]:
    for op in context.index.ops:
        axes = _weight_axes(op)
        weight = context.leaf_behind(op.operands[1]) if axes else None
        if axes is None or weight is None or not weight.trainable or weight.type.rank < 2:
            continue
        units = weight.type.lengths[axes[1]]
        if (
            units < 2
            or not context.trains_through(op.result)
            or not _is_uniform(context, weight, axes[1])
        ):
            continue
        if _stays_symmetric(context, op.result, _is_zero(context, weight)):
            node = context.graph.owner_of(weight.key.node_id).nodes[weight.key.node_id]
            yield Finding(
                "symmetric-init",
                "warning",
                [weight.owner],
                f"The {units} units of {node.type} '{weight.owner}' start identical and get the "
                "same gradients, so they stay identical and learn no more than one unit would.",
                Fix("Start it at random", (Configure(node.id, {"init": "default"}, restart=True),)),
            )
