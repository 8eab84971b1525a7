"""Fixes that keep the batch's rows apart: another axis, or a Transpose."""

import math
from collections.abc import Iterator, Sequence

from gradloom.core.analysis.axes.rows import Mixing, RowFlow
from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.fixes import Configure, Fix, Step
from gradloom.core.analysis.splices import After, Before, Instead, Term
from gradloom.core.ir.primitives.reductions import Extreme
from gradloom.core.ir.program import Value

# Mending a Reshape can show that the layer after it runs along the rows, and so on.
_MOST_ROUNDS = 3
_BATCH_FIRST = (
    "LSTM",
    "GRU",
    "RNN",
    "MultiHeadAttention",
    "Conv1D",
    "Conv2D",
    "ConvTranspose2D",
    "MaxPool2D",
    "AvgPool2D",
)


def unmixing(context: AnalysisContext, flow: RowFlow, mixings: Sequence[Mixing]) -> Fix | None:
    """A fix for these mixings, which is tried on a copy before it is offered."""
    others = _nodes(context, flow.mixings) - _nodes(context, mixings)
    fixes: list[Fix] = []
    for _ in range(_MOST_ROUNDS):
        by_node = {context.site(mixing.op).node.id: mixing for mixing in mixings}
        plans = [list(_candidates(context, flow, mixing)) for mixing in by_node.values()]
        for choice in range(max(map(len, plans)) if all(plans) else 0):
            parts = [plan[min(choice, len(plan) - 1)] for plan in plans]
            if (after := context.after(_joined(parts))) is not None:
                following = RowFlow(after)
                if _nodes(after, following.mixings).isdisjoint(by_node):
                    break
        else:
            return None
        context, flow, fixes = after, following, fixes + parts
        mixings = [m for m in flow.mixings if context.site(m.op).node.id not in others]
        if not mixings:
            return _joined(fixes)
    return None


def _nodes(context: AnalysisContext, mixings: Sequence[Mixing]) -> set[int]:
    return {context.site(mixing.op).node.id for mixing in mixings}


def _joined(fixes: Sequence[Fix]) -> Fix:
    return Fix(fixes[0].label, tuple(step for fix in fixes for step in fix.steps))


def _candidates(context: AnalysisContext, flow: RowFlow, mixing: Mixing) -> Iterator[Fix]:
    site = context.site(mixing.op)
    sources = [(*site.path[:-1], parent) for parent in site.graph.parents(site.node.id)]
    operands = [context.lowered.results.get(path) for path in sources]
    x = operands[0] if operands else None
    if not isinstance(x, Value) or x not in flow.rows:
        return
    axis, node = flow.span(x, flow.rows[x][0]).last, site.node
    if mixing.kind == "reshape":
        yield from _for_reshape(flow, site, x, mixing.op.result)
    elif mixing.kind == "softmax":
        yield from _for_softmax(context, site, x, axis)
    elif node.type in _BATCH_FIRST and axis:
        swap = _swap(x.rank, 0, axis)
        before = [Before(node.id, port, swap) for port in range(len(operands))]
        yield Fix("Transpose, so that the batch comes first", (*before, After(node.id, swap)))
    elif node.type == "LayerNorm" and x.rank > 1:
        swap = _swap(x.rank, axis - 1, axis)
        yield Fix(
            "Transpose, so that the features come last",
            (Before(node.id, 0, swap), After(node.id, swap)),
        )
    elif mixing.kind == "attention" and node.type == "MatMul" and x.rank > 2:
        yield from _for_attention(context, flow, site, x.rank)


def _swap(rank: int, first: int, second: int, operand: Term | None = None) -> Term:
    axes = list(range(rank))
    axes[first], axes[second] = second, first
    return Term("Transpose", (operand,), {"axes": tuple(axes)})


def _for_softmax(context: AnalysisContext, site: Site, x: Value, rows: int) -> Iterator[Fix]:
    others = [axis for axis, length in enumerate(x.shape) if axis != rows and length != 1]
    if not others:
        if site.node.type == "Softmax":
            yield Fix("Use a Sigmoid", (Instead(site.node.id, Term("Sigmoid")),))
        return
    has_channels = context.feeder(site, 0).node.type.startswith("Conv") and 1 in others
    axis = 1 if has_channels else others[-1]
    steps: list[Step] = []
    if "axis" in site.node.settings:
        steps.append(Configure(site.node.id, {"axis": axis}))
    elif "axes" in site.node.settings:
        exp = context.index.maker(x)
        shift = exp and context.index.maker(exp.operands[0])
        peak = context.index.maker(shift.operands[-1]) if shift and shift.operands else None
        is_peak = peak and isinstance(peak.primitive, Extreme)
        for owner in [site, *([context.site(peak)] if peak and is_peak else [])]:
            steps.append(Configure(owner.node.id, {"axes": (axis,), "keepdims": True}))
    if steps:
        yield Fix(f"Take the softmax along axis {axis}", tuple(steps))


def _for_attention(context: AnalysisContext, flow: RowFlow, site: Site, rank: int) -> Iterator[Fix]:
    """Swaps time and batch around hand-built attention, from its scores to its weighted sum."""
    scores = context.feeder(site, 0)
    while scores.node.type != "MatMul":
        ports = range(len(scores.graph.parents(scores.node.id)))
        feeders = [context.feeder(scores, port) for port in ports]
        results = [context.lowered.results.get(feeder.path) for feeder in feeders]
        pairs = [
            f
            for f, r in zip(feeders, results, strict=True)
            if isinstance(r, Value) and len(flow.rows.get(r, ())) > 1
        ]
        if not pairs:
            return
        scores = pairs[0]
    before = site.graph.ancestors([scores.node.id])
    if rank == 3 and any(site.graph.nodes[node].type == "Reshape" for node in before):
        return  # the first axis may hold the heads as well
    swap = _swap(rank, 0, rank - 2)
    steps = (
        Before(scores.node.id, 0, swap),
        Before(scores.node.id, 1, _swap(rank, 0, rank - 1)),
        Before(site.node.id, 1, swap),
        After(site.node.id, swap),
    )
    yield Fix("Transpose, so that the batch comes first", steps)


def _for_reshape(flow: RowFlow, site: Site, x: Value, y: Value) -> Iterator[Fix]:
    source, target, rows = flow.lengths.of(x), flow.lengths.of(y), flow.rows[x][0]
    if source is None or target is None or site.node.type not in ("Reshape", "Flatten"):
        return
    node, size = site.node.id, math.prod(source) // flow.count
    if sorted(source) == sorted(target):
        unused = list(range(len(source)))
        axes = [unused.pop([source[a] for a in unused].index(length)) for length in target]
        yield Fix(
            "Use a Transpose instead",
            (Instead(node, Term("Transpose", settings={"axes": tuple(axes)})),),
        )
    label = f"Transpose before '{site.name}'"
    # How many entries lie before each row's, now and as the new shape is read.
    before = size // rows.stride
    wanted = math.prod(target[: target.index(flow.count)]) if flow.count in target else 1
    if rows.reshape is None:
        axis = flow.span(x, rows).last
        others = [a for a in range(len(source)) if a != axis]
        for place in range(len(source)):
            if place != axis and math.prod(source[a] for a in others[:place]) == wanted != before:
                axes = [*others[:place], axis, *others[place:]]
                yield Fix(
                    label, (Before(node, 0, Term("Transpose", settings={"axes": tuple(axes)})),)
                )
    is_known = sum(isinstance(length, str) for length in x.shape) <= 1
    if is_known and before != wanted and 1 in (before, wanted):
        parts = (-1, wanted, size // wanted) if before == 1 else (before, -1, rows.stride)
        unfolded = Term("Reshape", settings={"shape": parts})
        yield Fix(label, (Before(node, 0, _swap(3, 0, 1, unfolded)),))
    if source[0] == flow.count and len(target) == 2:
        yield Fix("Use a Flatten instead", (Instead(node, Term("Flatten")),))
