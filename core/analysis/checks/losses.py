"""Checks for scores, targets and indices that do not suit the loss or look-up that gets them."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.findings import Finding
from gradloom.core.analysis.fixes import Configure, Fix, NewNode, Reroute, insertion
from gradloom.core.analysis.heads.head import BCE, CE, MAE, MSE, Head, head_at, tensor_at
from gradloom.core.analysis.heads.recipes import suitable_head
from gradloom.core.analysis.heads.replacement import Recipe, replace_head, resizing, width_of
from gradloom.core.analysis.index import function_of
from gradloom.core.analysis.ranges.interval import Interval, are_probabilities
from gradloom.core.base.formatting import amount_text
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.primitives.indexing import Gather
from gradloom.core.ir.primitives.reductions import Sum
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.program import Value
from gradloom.core.ir.trees import flatten

# Fewer rows may be a trial, or of one class by chance.
_FEWEST_TELLING_ROWS = 16
_DARKEST_WHITE, _BRIGHTEST_WHITE = 15, 255


def _before_dropout(context: AnalysisContext, value: Value) -> Value:
    while (op := context.index.maker(value)) and context.site(op).node.type == "Dropout":
        value = op.operands[0]
    return value


def double_softmaxes(context: AnalysisContext) -> Iterator[Finding]:
    for op in context.index.ops:
        is_binary = function_of(op) == "logit_cross_entropy"
        if not is_binary and not isinstance(op.primitive, CrossEntropy | Softmax):
            continue
        logits = _before_dropout(context, op.operands[0])
        maker = context.index.maker(logits)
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
        fix = _raw_scores(context, squash, second)
        yield Finding("double-softmax", "warning", [squash.name, second.name], message, fix)


def _raw_scores(context: AnalysisContext, squash: Site, second: Site) -> Fix | None:
    if (head := head_at(context, second)) is not None and squash in head.activations:
        return replace_head(context, replace(head, targets=None), Recipe(head.form))
    if squash.node.type not in ("Softmax", "Sigmoid"):
        return None
    reader = second
    while (source := context.feeder(reader, 0)).node.type == "Dropout":
        reader = source
    if source != squash:
        return None
    step = Reroute(squash.graph.parents(squash.node.id)[0], ((second.node.id, 0),))
    return Fix(f"Give '{second.name}' the scores from before '{squash.name}'", (step,))


def binary_targets_out_of_range(context: AnalysisContext) -> Iterator[Finding]:
    """Warns of binary targets outside 0 to 1.

    These do run, unlike a class label without a logit.
    """
    for op in context.index.ops:
        if function_of(op) not in ("binary_cross_entropy", "logit_cross_entropy"):
            continue
        x, site = _occurring(context, op.operands[1], 0, 1), context.site(op)
        if not x.attained or are_probabilities(x):
            continue
        message = (
            f"{site.title} gets targets from {x.low:.4g} to {x.high:.4g}, but needs them from 0 "
            "to 1. Its loss can then fall for ever without the answers getting better."
        )
        nodes, head = [site.name, context.feeder(site, 1).name], head_at(context, site)
        fix = None
        if head is not None and not _needs_only_scaling(context, head):
            fix = suitable_head(context, head)
            nodes += [last.name for last in head.activations]
        if fix is None and 0 < x.high - x.low < math.inf:
            shift = NewNode("ScalarSub", {"scalar": x.low})
            scale = NewNode("ScalarDiv", {"scalar": x.high - x.low})
            fix = insertion(site.graph, site.node.id, 1, "Map the targets to 0 and 1", shift, scale)
        yield Finding("label-out-of-range", "warning", nodes, message, fix)


def _needs_only_scaling(context: AnalysisContext, head: Head) -> bool:
    """Whether the targets are yes or no, or pixels, and the prediction is fit for those."""
    targets, predicted = head.targets, tensor_at(context, head.prediction)
    if targets is None or predicted is None:
        return True
    if targets.kind == "binary":
        is_sigmoid = [site.node.type for site in head.activations] == ["Sigmoid"]
        return is_sigmoid or head.form != BCE
    is_white = _DARKEST_WHITE <= targets.high <= _BRIGHTEST_WHITE
    are_pixels = targets.width != 1 and targets.are_whole and targets.low == 0 and is_white
    return are_pixels or bool(np.isin(targets.rows, (targets.low, targets.high)).all())


def _occurring(context: AnalysisContext, value: Value, low: int, high: int) -> Interval:
    """A value's range. If that only may leave these bounds, the range of its sample."""
    x = context.range_of(value)
    sample = None if x.attained or low <= x.low <= x.high <= high else context.sample_of(value)
    if sample is None or not sample.size or not np.isfinite(sample).all():
        return x
    return Interval(float(sample.min()), float(sample.max()), attained=True)


def single_classes(context: AnalysisContext) -> Iterator[Finding]:
    """Errors for a classifier whose labels are all the same. A GAN's several losses have such."""
    losses = context.graph.main_losses()
    if len(losses) != 1 or _has_varied_targets(context, losses[0]):
        return
    head = head_at(context, context.site_at((losses[0].id,)))
    if head is None or head.form in (MSE, MAE) or head.targets is None:
        return
    if head.form == CE and _ranks_candidates(context, head):
        return
    target, targets = tensor_at(context, head.target), head.targets
    sample = None if target is None else context.sample_of(target)
    rows = _rows_of_data(context, head.target)
    if sample is None or rows < _FEWEST_TELLING_ROWS or not (sample == sample[0]).all():
        return
    first = np.ravel(sample[0])
    is_one_hot = head.form != CE and first.size > 1 and np.count_nonzero(first) == 1 == first.sum()
    label = float(first.argmax() if is_one_hot else first[0])
    if label % 1 or not (is_one_hot or (first == label).all()):
        return
    known, fix = context.stats.get(head.source.node.id), None
    is_named = known is not None and targets.are_whole and 0 <= label < len(known.classes)
    name = repr(known.classes[int(label)]) if known and is_named else amount_text(label)
    message = f"All {rows:,} rows that {head.loss.title} gets have the same label, {name}"
    if not targets.are_whole:
        message += f", because a Cast drops the fractions of the targets {targets.span}"
        fix = suitable_head(context, head)
    message += ". A model that always gives that answer is always right, and has learned nothing."
    yield Finding("single-class", "error", [head.loss.name, head.source.name], message, fix)


def _has_varied_targets(context: AnalysisContext, loss: NodeRecord) -> bool:
    """Whether a built-in loss's targets plainly differ. That is quicker to see than its head."""
    edge = context.graph.edges.into(loss.id).get(1)
    target = edge and context.lowered.results.get((edge.source,))
    sample = context.sample_of(target) if isinstance(target, Value) else None
    return sample is not None and sample.ndim > 0 and bool((sample != sample[:1]).any())


def _ranks_candidates(context: AnalysisContext, head: Head) -> bool:
    """Whether the scores may be those of a row's candidates, of which the first is always right."""
    is_layer = bool(resizing(context, head.scores, 1)) or head.scores.node.type == "Call"
    return not is_layer or any(stage.kind == "shape" for stage in head.stages)


def _rows_of_data(context: AnalysisContext, site: Site) -> int:
    """How many rows of data lie behind a node. A stored example is no data."""
    counts = [0]
    for node_id in context.graph.ancestors([site.node.id]) & context.stats.keys():
        shape, stored = (
            context.stats[node_id].type.lengths,
            context.document.values.get(LeafKey(node_id)),
        )
        if shape and (stored is None or stored.shape != shape):
            counts.append(shape[0])
    return max(counts)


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
        x = _occurring(context, indices, first, length - 1)
        if indices.dtype is None and x.attained and (x.low % 1 or x.high % 1):
            continue  # fractions are told as a conflict of dtypes
        is_all_outside = x.low >= length or x.high < first
        if not is_all_outside and not (x.attained and (x.low < first or x.high >= length)):
            continue
        port = context.port_of(site, indices)
        source = [] if port is None else [context.feeder(site, port).name]
        fix = None if port is None else _remap(context, site, port, x, length)
        if (head := head_at(context, site)) is not None and _needs_new_head(context, head, fix):
            fix = suitable_head(context, head) or fix
            source += [last.name for last in head.activations]
        yield Finding(
            "label-out-of-range",
            "error",
            [site.name, *source],
            f"{site.title} would get the {noun} {x.high if x.high >= length else x.low:.0f}: they "
            f"run from {x.low:.0f} to {x.high:.0f}, but it has room only for {first} to "
            f"{length - 1}.",
            fix,
        )


def _needs_new_head(context: AnalysisContext, head: Head, remap: Fix | None) -> bool:
    """Whether shifting the labels or widening the layer would not do."""
    if head.targets is None:
        return False
    is_gapped = head.targets.step != 1 and head.targets.low < 0
    return remap is None or is_gapped or not head.targets.are_whole or width_of(context, head) == 1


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
    if not site.node.is_loss:  # new texts may hold tokens that these do not
        read = context.index.upstream(flatten(context.lowered.results[site.path]))
        size = max(
            [size, *(s.vocabulary_size for v, s in context.input_stats.items() if v in read)]
        )
    return Fix(
        f"Set the {setting} of '{owner.name}' to {size}",
        (Configure(owner.node.id, {setting: size}),),
    )
