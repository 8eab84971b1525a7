"""Fixes that keep each step of a sequence from seeing later ones."""

from collections.abc import Iterator

import numpy as np

from gradloom.core.analysis.axes.foresight import Foresight, foresights
from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.fixes import Configure, Fix, Reroute, Step
from gradloom.core.analysis.splices import Before, Instead, Term
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.primitives.views import Slice
from gradloom.core.ir.primitives.windows import Convolution
from gradloom.core.ir.program import Op, Value

_LABEL = "Make it causal"
# One layer that sees all steps hides the next, so each round mends at least one more.
_MOST_ROUNDS = 8


def causal_fix(context: AnalysisContext, leak: Foresight) -> Fix | None:
    """A fix for all the leaks of a graph, which is tried on a copy before it is offered."""
    steps: list[Step] = []
    for _ in range(_MOST_ROUNDS):
        edits = {site.node.id: edit for site, edit in _edits(context, leak) if edit}
        added = [step for edit in edits.values() for step in edit]
        after = context.after(Fix(_LABEL, tuple(added))) if added else None
        if after is None:
            return None
        context, steps = after, steps + added
        if (left := next(foresights(context), None)) is None:
            return Fix(_LABEL, tuple(steps))
        leak = left
    return None


def _edits(context: AnalysisContext, leak: Foresight) -> Iterator[tuple[Site, list[Step]]]:
    is_recurrent = any(context.site(op).node.type in ("LSTM", "GRU", "RNN") for op in leak.suspects)
    for op in context.index.ops:
        if op.result not in leak.before or not op.operands:
            continue
        site, source = context.site(op), op.operands[0]
        if leak.flow.of(source).latest.max() < 0:
            continue
        match op.primitive:
            case Softmax() if site.node.type == "MultiHeadAttention":
                is_own = source.shape[-1] == source.shape[-2] and _has_traced_keys(
                    context, leak, site
                )
                if is_own and not site.node.settings["causal"]:
                    yield site, [Configure(site.node.id, {"causal": True})]
            case Softmax() if op in leak.suspects:
                yield site, _masking(context, leak, site, source)
            case Convolution() if op in leak.suspects:
                yield site, _left_padding(context, leak, site, op, op.primitive)
            case Slice(axis, _, length, -1) if is_recurrent and site.node.type == "SliceRange":
                if length == source.shape[axis] == leak.source.shape[leak.axis]:
                    yield site, [Instead(site.node.id)]


def _has_traced_keys(context: AnalysisContext, leak: Foresight, site: Site) -> bool:
    """Whether it attends to the sequence itself, and not to another, such as an encoder's."""
    port = min(len(site.graph.parents(site.node.id)), 3) - 1  # the fourth is the mask
    keys = context.lowered.results.get(context.feeder(site, port).path)
    return isinstance(keys, Value) and leak.flow.of(keys).latest.max() >= 0


def _masking(context: AnalysisContext, leak: Foresight, site: Site, scores: Value) -> list[Step]:
    """A causal mask before a softmax, in place of one that is the wrong way round."""
    length, node = scores.shape[-1], site.node
    if (
        scores.rank < 3
        or scores.shape[-2] != length
        or node.settings["axis"] not in (-1, scores.rank - 1)
    ):
        return []
    steps: list[Step] = []
    masked, old = leak.flow.of(scores).masked, context.feeder(site, 0)
    if (
        masked.shape[-2:] == (length, length)
        and masked[..., np.tri(masked.shape[-1], k=-1, dtype=bool)].all()
    ):
        parents = old.graph.parents(old.node.id)
        results = [context.lowered.results.get((*old.path[:-1], parent)) for parent in parents]
        learned = [p for p, r in zip(parents, results, strict=True) if r in context.weighted]
        if old.node.type not in ("Where", "Add", "Sub") or len(learned) != 1:
            return []
        steps.append(Reroute(learned[0], ((node.id, 0),)))
    if length == leak.source.shape[leak.axis]:  # by its name, if the Input leaves it open
        declared = context.graph.nodes[context.leaf_of[leak.source].key.node_id].settings["shape"]
        length = declared[leak.axis]
    asking, asked = (Term("Iota", (), {"shape": (length, length), "axis": axis}) for axis in (0, 1))
    lowest = -1e4 if scores.dtype == "float16" else -1e9
    floor = Term("Constant", (), {"value": lowest, "dtype": scores.dtype or "float32"})
    return [
        *steps,
        Before(node.id, 0, Term("Where", (Term("Greater", (asked, asking)), floor, None))),
    ]


def _left_padding(
    context: AnalysisContext, leak: Foresight, site: Site, op: Op, layer: Convolution
) -> list[Step]:
    """All of a convolution's padding before the first step, and none after the last."""
    varying = [axis for axis in (0, 1) if leak.flow.of(op.operands[0]).latest.shape[2 + axis] > 1]
    if len(varying) != 1:
        return []
    rank = 3 if site.node.type == "Conv1D" else 4
    time, padding = varying[0], list(layer.window.padding)
    axis, feeder = rank - 2 + time, context.feeder(site, 0)
    if padding[time]:
        pads = [(2 * padding[time] * (place == axis), 0) for place in range(rank)]
        padding[time] = 0
        unpadded = Configure(site.node.id, {"padding": tuple(padding) if rank == 4 else 0})
        return [unpadded, Before(site.node.id, 0, Term("Pad", settings={"pads": tuple(pads)}))]
    if feeder.node.type != "Pad" or len(pads := list(feeder.node.settings["pads"])) != rank:
        return []
    settings = {"pads": (*pads[:axis], (sum(pads[axis]), 0), *pads[axis + 1 :])}
    # A mirrored or wrapped margin is made of later steps.
    mode = "edge" if feeder.node.settings["mode"] == "edge" else "constant"
    is_done = not pads[axis][1] and mode == feeder.node.settings["mode"]
    return [] if is_done else [Configure(feeder.node.id, {**settings, "mode": mode})]
