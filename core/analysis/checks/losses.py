"""Checks for scores, targets and indices that do not suit the loss or look-up that gets them."""

import math
from collections.abc import Iterator

from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.findings import Finding
from gradloom.core.analysis.fixes import Configure, Fix, NewNode, Reroute, insertion
from gradloom.core.analysis.index import function_of
from gradloom.core.analysis.ranges.interval import Interval, are_probabilities
from gradloom.core.ir.primitives.indexing import Gather
from gradloom.core.ir.primitives.reductions import Sum
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.trees import flatten


def double_softmaxes(context: AnalysisContext) -> Iterator[Finding]:
    for op in context.index.ops:
        is_binary = function_of(op) == "logit_cross_entropy"
        if not is_binary and not isinstance(op.primitive, CrossEntropy | Softmax):
            continue
        logits, maker = op.operands[0], context.index.maker(op.operands[0])
        if not maker or not context.trains_through(logits):
            continue
        is_share = type(context.ranges.reduction_of_first_operand(maker)) is Sum
        is_softmax = is_share or maker.primitive == Softmax()
        # A Softmax over gates is a design; only one over another softmax is a slip.
        is_slip = is_softmax or not isinstance(op.primitive, Softmax)
        if not is_slip or not are_probabilities(context.ranges.of[logits]):
            continue
        second, squash = context.site(op), context.site(maker)
        kind = "sigmoid" if is_binary else "softmax"
        message = (
            f"{squash.title} squeezes the scores between 0 and 1, but {second.title} applies a "
            f"{kind} itself, so it can never become confident."
        )
        if not is_binary and is_softmax and isinstance(classes := logits.shape[-1], int):
            message += f" Cross-entropy cannot fall below {math.log1p((classes - 1) / math.e):.2f}."
        fix = None
        if squash.node.type in ("Softmax", "Sigmoid") and context.feeder(second, 0) == squash:
            step = Reroute(squash.graph.parents(squash.node.id)[0], ((second.node.id, 0),))
            fix = Fix(f"Give '{second.name}' the scores from before '{squash.name}'", (step,))
        yield Finding("double-softmax", "warning", [squash.name, second.name], message, fix)


def binary_targets_out_of_range(context: AnalysisContext) -> Iterator[Finding]:
    """Warns of binary targets outside 0 to 1.

    These do run, unlike a class label without a logit.
    """
    for op in context.index.ops:
        if function_of(op) not in ("binary_cross_entropy", "logit_cross_entropy"):
            continue
        x, site = context.ranges.of[op.operands[1]], context.site(op)
        if not x.attained or are_probabilities(x):
            continue
        fix = None
        if 0 < x.high - x.low < math.inf:
            shift = NewNode("ScalarSub", {"scalar": x.low})
            scale = NewNode("ScalarDiv", {"scalar": x.high - x.low})
            fix = insertion(site.graph, site.node.id, 1, "Map the targets to 0 and 1", shift, scale)
        message = (
            f"{site.title} gets targets from {x.low:.4g} to {x.high:.4g}, but needs them from 0 "
            "to 1. Its loss can then fall for ever without the answers getting better."
        )
        nodes = [site.name, context.feeder(site, 1).name]
        yield Finding("label-out-of-range", "warning", nodes, message, fix)


def labels_out_of_range(context: AnalysisContext) -> Iterator[Finding]:
    for op in context.index.ops:
        if isinstance(op.primitive, CrossEntropy):
            length, noun = op.operands[0].shape[-1], "class label"
        elif isinstance(op.primitive, Gather):
            length, noun = op.operands[0].shape[op.primitive.axis], "index"
        else:
            continue
        indices, site = op.operands[1], context.site(op)
        if not isinstance(length, int) or 0 in indices.shape:
            continue
        first = 0
        if site.node.type == "Gather":  # which counts negative indices from the end
            (indices,) = flatten(context.lowered.results[context.feeder(site, 1).path])
            first = -length
        x = context.ranges.of[indices]
        is_all_outside = x.low >= length or x.high < first
        if not is_all_outside and not (x.attained and (x.low < first or x.high >= length)):
            continue
        port = context.port_of(site, indices)
        source = [] if port is None else [context.feeder(site, port).name]
        yield Finding(
            "label-out-of-range",
            "error",
            [site.name, *source],
            f"{site.title} would get the {noun} {x.high if x.high >= length else x.low:.0f}: they "
            f"run from {x.low:.0f} to {x.high:.0f}, but it has room only for {first} to "
            f"{length - 1}.",
            None if port is None else _remap(context, site, port, x, length),
        )


def _remap(context: AnalysisContext, site: Site, port: int, x: Interval, length: int) -> Fix | None:
    if x.high - x.low < length:
        label = f"Count from 0: {'subtract' if x.low > 0 else 'add'} {abs(x.low):.0f}"
        shift = NewNode("ScalarSub" if x.low > 0 else "ScalarAdd", {"scalar": abs(x.low)})
        return insertion(site.graph, site.node.id, port, label, shift)
    owner = context.feeder(site, 0) if site.node.is_loss else site
    setting = next(
        (name for name in ("units", "count", "classes") if name in owner.node.settings), None
    )
    if setting is None or x.low < 0:
        return None
    size = int(x.high) + 1
    return Fix(
        f"Set the {setting} of '{owner.name}' to {size}",
        (Configure(owner.node.id, {setting: size}),),
    )
