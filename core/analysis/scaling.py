"""The scale of the data that reaches the layers and the losses, and the edits that change it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.data_stats import DataStats, Moments, moments_of
from gradloom.core.analysis.data_uses import Comparison, comparisons, input_behind, layer_inputs
from gradloom.core.analysis.fixes import Configure, Fix, NewNode, Reroute, ResetWeights, Step
from gradloom.core.analysis.index import function_of, is_view
from gradloom.core.base.dtypes import FLOATS, Array
from gradloom.core.document.document import Document
from gradloom.core.ir.primitives.elementwise import Cast
from gradloom.core.ir.primitives.views import Broadcast
from gradloom.core.ir.primitives.windows import MaxPool
from gradloom.core.ir.program import Value
from gradloom.core.lowering.lowered import Leaf

# The analysis runs at every edit.
_MOST_JUDGED = 32
_BRIGHTEST = 255
_FEWEST_PIXELS, _MOST_COLOURS = 48, 4
# A column that is nearly always the same would otherwise get huge values.
_MOST_DEVIATIONS = 20
_MOST_TARGET_COLUMNS = 32
_BOUNDED_HEAD = 100
_HEAD_MARGIN = 0.1


@dataclass(frozen=True, eq=False)
class Scale:
    """The figures of some data: for each place along one axis, or for all of it together."""

    moments: Moments
    axis: int = -1
    """Counted from the end."""
    row_size: int = 1

    @property
    def low(self) -> float:
        return float(self.moments.lows.min())

    @property
    def high(self) -> float:
        return float(self.moments.highs.max())

    @cached_property
    def pooled(self) -> Moments:
        means, deviations = self.moments[2:]
        deviation = math.sqrt(np.mean(deviations**2) + means.var())
        return Moments(*np.array([[self.low], [self.high], [means.mean()], [deviation]]))

    @cached_property
    def has_one_unit(self) -> bool:
        """Whether all columns span much the same, as pixels do, among which a few stay dark."""
        lows, highs = self.moments[:2]
        is_wide = 2 * (highs - lows) >= self.high - self.low
        has_ground = max(np.mean(lows == self.low), np.mean(highs == self.high)) > 0.7
        is_picture = self.row_size >= _FEWEST_PIXELS and has_ground and is_wide.mean() > 0.3
        return bool(is_picture or is_wide.all())

    @property
    def columns(self) -> Moments:
        """The figures to judge it by."""
        return self.pooled if self.has_one_unit else self.moments


@dataclass
class ScaledInput:
    """The data of one Input, where it enters some layers."""

    source: Leaf
    layer: Site
    scale: Scale
    dtype: str | None
    node: int | None
    """The node that gives these values, if the top graph has one."""
    ports: list[tuple[int, int]] = field(default_factory=list)

    def standardising(self, document: Document) -> Fix | None:
        """A fix on the way to these layers only, since a loss may want the data raw."""
        scale = self.scale
        if self.node is None or self.dtype not in FLOATS:
            return None
        lows, highs, means, deviations = scale.columns
        is_pixels = scale.has_one_unit and scale.low == 0 and 1 < scale.high <= _BRIGHTEST
        if is_pixels or not np.isfinite(means + deviations).all():
            divisor = float(f"{max(-scale.low, scale.high):.3g}")
            label, nodes = f"Divide by {divisor:g}", [NewNode("ScalarDiv", {"scalar": divisor})]
            return _fix(document, label, [Reroute(self.node, tuple(self.ports), tuple(nodes))])
        spread = np.maximum(deviations, (highs - lows) / (2 * _MOST_DEVIATIONS))
        shape = -1, *[1] * (-1 - scale.axis)
        shift = _arithmetic("Sub", means.reshape(shape), self.dtype)
        division = _arithmetic("Div", np.where(spread, spread, 1).reshape(shape), self.dtype)
        label, nodes = "Standardise each column", [shift, division]
        if len(means) == 1:
            label = f"Standardise '{self.source.name}'"
            if 4 * abs(means[0]) < spread[0]:
                label, nodes = f"Divide by {spread[0]:.3g}", [division]
        return _fix(document, label, [Reroute(self.node, tuple(self.ports), tuple(nodes))])


class ScaledTarget(NamedTuple):
    """A regression target, as the last layer must give it before the graph's own scaling."""

    source: Leaf
    loss: Site
    scale: Scale
    unscaling: Callable[[], Fix | None]


def scaled_inputs(context: AnalysisContext) -> list[ScaledInput]:
    found: dict[object, ScaledInput | None] = {}
    for op, reader, value in layer_inputs(context):
        layer, raw = context.site(op), _before_thinning(context, value)
        entry = _entry(context, context.site(reader), value)
        key = raw if entry is None else entry[0]
        if key not in found and len(found) < _MOST_JUDGED:
            given = raw if entry is None else context.values_of([entry[0]])[0]
            source = input_behind(context, raw)
            found[key] = None
            if source and (scale := _scale_of(context, given, source)):
                found[key] = ScaledInput(source, layer, scale, given.dtype, entry and entry[0])
        if entry and (known := found.get(key)) and entry[1] not in known.ports:
            known.ports.append(entry[1])
    return [known for known in found.values() if known]


def scaled_targets(context: AnalysisContext) -> Iterator[ScaledTarget]:
    for comparison in islice(comparisons(context), _MOST_JUDGED):
        source = input_behind(context, comparison.target) if comparison.power else None
        known = source and context.stats.get(source.key.node_id)
        sample = context.sample_of(comparison.target) if known else None
        if not source or not known or sample is None or not sample.size or not sample.ndim:
            continue
        head = _head(context, comparison.prediction)
        if head is None:
            continue
        try:
            with np.errstate(all="ignore"):
                wanted = (sample - head.offset) / head.gain
        except ValueError:  # the two do not line up
            continue
        if wanted.size != sample.size:  # a Reshape came between, so rows met other rows
            continue
        moments = moments_of(wanted, _drawn(known, wanted))
        if np.isfinite(moments).all():
            scale, loss = Scale(moments, -1, wanted[0].size), context.site(comparison.op)
            yield ScaledTarget(
                source, loss, scale, partial(_unscaling, context, comparison, head, scale)
            )


def _fix(document: Document, label: str, steps: Sequence[Step]) -> Fix:
    """Weights that were trained to the old scale are a worse start than fresh ones."""
    return Fix(label, (*steps, ResetWeights()) if document.progress.step else tuple(steps))


def _arithmetic(name: str, numbers: Array, dtype: str | None) -> NewNode:
    rounded = np.reshape([float(f"{n:.7g}") for n in numbers.ravel()], numbers.shape)
    if rounded.size == 1:
        return NewNode(f"Scalar{name}", {"scalar": rounded.item()})
    return NewNode(name, {}, {"value": rounded.tolist(), "dtype": dtype})


def _drawn(known: DataStats, sample: Array) -> int:
    has_its_rows = known.sample is not None and len(known.sample) == len(sample)
    return known.drawn if has_its_rows else len(sample)


def _before_thinning(context: AnalysisContext, value: Value) -> Value:
    """The value before any views, dropout and max pooling, which leave the scale as it is."""
    while (op := context.index.producer.get(value)) and op.operands:
        is_thinned = isinstance(op.primitive, MaxPool) or context.site(op).node.type == "Dropout"
        if not is_thinned and not is_view(op):
            break
        value = op.operands[0]
    return value


def _entry(
    context: AnalysisContext, layer: Site, value: Value
) -> tuple[int, tuple[int, int]] | None:
    """The node of the top graph that gives a layer this data, and the port that it feeds."""
    graph, raw = context.graph, _before_thinning(context, value)

    def gives_it(node_id: int) -> bool:
        values = context.values_of([node_id])
        if len(values) != 1 or values[0] in context.weighted:
            return False
        given = _before_thinning(context, values[0])
        x = context.ranges.of[given]
        return given is raw or (x.attained and x == context.ranges.of[raw])

    target = layer.path[0]
    parents = graph.parents(target)
    port = next((port for port, parent in enumerate(parents) if gives_it(parent)), None)
    if port is None:
        return None
    node, raw = parents[port], _before_thinning(context, context.values_of([parents[port]])[0])
    # Dropout harms data that is not centred, and a Flatten hides which axis has the columns.
    while len(graph.edges.out_of(node)) == 1 == len(earlier := graph.parents(node)):
        values = context.values_of(list(earlier))
        if len(values) != 1 or _before_thinning(context, values[0]) is not raw:
            break
        node, target, port = earlier[0], node, 0
    return node, (target, port)


def _scale_of(context: AnalysisContext, value: Value, source: Leaf) -> Scale | None:
    known = context.stats.get(source.key.node_id)
    if known is None:
        return None
    fed = context.lowered.leaf_values[source.key]
    is_fed = context.index.original(value) is context.index.original(fed)
    sample = context.sample_of(value)
    if sample is not None and not (sample.ndim and sample.size):
        return None
    row_size = math.prod(n for n in value.shape[1:] if isinstance(n, int))
    if is_fed and known.moments is not None:
        scale = Scale(known.moments, -1, row_size)
    elif sample is not None:
        scale = Scale(moments_of(sample, _drawn(known, sample)), -1, row_size)
    else:
        scale = None
    if scale is None or not np.isfinite(scale.moments).all():
        x = context.ranges.of[_before_thinning(context, value)]
        bounds = Moments(*np.array([[x.low], [x.high], [np.nan], [np.nan]]))
        return Scale(bounds) if x.attained and x.magnitude < math.inf else None
    last = value.shape[-1] if value.rank > 1 else 1
    if not isinstance(last, int) or (value.rank > 3 and last > _MOST_COLOURS):
        scale = Scale(scale.pooled)  # steps of time, or places in a picture
    # In (batch, time, features), the longer axis 1 holds no channels.
    if sample is not None and value.rank > 2 and scale.has_one_unit and _leads(sample.shape[1:]):
        channels = np.moveaxis(sample, 1, -1)
        by_channel = Scale(moments_of(channels, _drawn(known, sample)), 1 - value.rank)
        is_picture = scale.low == 0 and scale.high <= _BRIGHTEST and row_size >= _FEWEST_PIXELS
        if isinstance(value.shape[1], int) and not (is_picture or by_channel.has_one_unit):
            return by_channel
    return scale


def _leads(row_shape: tuple[int, ...]) -> bool:
    """Whether a row's first axis is short enough to hold its channels."""
    return row_shape[0] <= max(row_shape[1:])


class _Head(NamedTuple):
    """A prediction as `raw * gain + offset`, where those two depend on no weight."""

    raw: Value
    gain: Array
    offset: Array
    is_constant: bool


def _head(context: AnalysisContext, value: Value) -> _Head | None:
    """None if the graph already gives the prediction a scale that is not known."""
    gain, offset, is_constant = np.ones(()), np.zeros(()), True
    while op := context.index.maker(value):
        function = function_of(op)
        fixed = [operand for operand in op.operands if operand not in context.weighted]
        if function == "exp":
            return None
        if isinstance(op.primitive, Cast):
            value = op.operands[0]
            continue
        if function not in ("add", "subtract", "multiply", "divide") or len(fixed) != 1:
            break
        is_second = op.operands[1] is fixed[0]
        learned = op.operands[0 if is_second else 1]
        is_data = input_behind(context, fixed[0]) is not None
        if context.leaf_behind(learned) or context.site(op).node.type == "Dropout":
            break  # a layer built by hand, as in w * x
        number = _unbroadcast_sample(context, fixed[0])
        if number is None or not (is_second or function in ("add", "multiply")):
            return None
        try:
            with np.errstate(all="ignore"):
                if function in ("add", "subtract"):
                    offset = offset + gain * (number if function == "add" else -number)
                else:
                    gain = gain * number if function == "multiply" else gain / number
        except ValueError:
            return None
        value, is_constant = learned, is_constant and not is_data
    is_usable = gain.all() and np.isfinite(gain).all() and np.isfinite(offset).all()
    return _Head(value, gain, offset, is_constant) if is_usable else None


def _unbroadcast_sample(context: AnalysisContext, value: Value) -> Array | None:
    while (op := context.index.producer.get(value)) and isinstance(op.primitive, Broadcast):
        value = op.operands[0]
    sample = context.sample_of(value)
    return None if sample is None else sample.astype(np.float64)


def _unscaling(
    context: AnalysisContext, comparison: Comparison, head: _Head, scale: Scale
) -> Fix | None:
    """A fix that takes a standard prediction to the target's units, and scales the loss back."""
    graph, node = context.graph, _predicting_node(context, comparison)
    if node is None or not head.is_constant:
        return None
    (given,) = context.values_of([node])
    width = len(scale.moments.means)
    has_columns = given.rank == 2 and given.shape[1] == width <= _MOST_TARGET_COLUMNS
    figures = scale.moments if has_columns else scale.pooled
    if not has_columns and head.gain.size * head.offset.size > 1:
        return None
    factor, shift = _mapping(context, head.raw, figures)
    shift = head.gain * shift + head.offset * (1 - factor)
    nodes = [_arithmetic("Mul", factor, given.dtype)]
    nodes += [_arithmetic("Add", shift.ravel(), given.dtype)] if shift.any() else []
    ports = tuple((edge.target, edge.port) for edge in graph.edges.out_of(node))
    steps: list[Step] = [Reroute(node, ports, tuple(nodes))]
    deviations = np.where(figures.deviations, figures.deviations, factor) * np.abs(head.gain)
    steps += _reweighting(context, comparison, math.sqrt(np.mean(deviations**2)))
    return _fix(
        context.document, f"Scale the output of '{graph.nodes[node].name}' to the target", steps
    )


def _mapping(context: AnalysisContext, raw: Value, target: Moments) -> tuple[Array, Array]:
    """The factor and shift that take what a head can give to the target."""
    x, (lows, highs, means, deviations) = context.ranges.of[raw], target
    if x.low < x.high and x.magnitude < _BOUNDED_HEAD:
        spans = np.where(highs > lows, highs - lows, np.abs(highs) + 1)
        factor = spans * (1 + 2 * _HEAD_MARGIN) / (x.high - x.low)
        return factor, lows - _HEAD_MARGIN * spans - x.low * factor
    factor = np.where(deviations, deviations, np.where(means, np.abs(means), 1))
    if abs(x.low) < _BOUNDED_HEAD:  # as after a ReLU, which must still reach the lowest target
        return factor, np.where((lows >= 0) & (lows < factor), 0, lows - _HEAD_MARGIN * factor)
    return factor, means


def _predicting_node(context: AnalysisContext, comparison: Comparison) -> int | None:
    """The first node that gives the prediction, if every Output of it would follow a change."""
    graph, maker = context.graph, context.index.maker(comparison.prediction)
    chain, node = [], context.site(comparison.op).path[0]
    while parents := [
        parent
        for parent in graph.parents(node)
        if [context.index.maker(value) for value in context.values_of([parent])] == [maker]
    ]:
        chain.append(node := parents[0])
    outputs = [output.id for output in graph.of_type("Output")]
    return node if chain and (not outputs or node in graph.ancestors(outputs)) else None


def _reweighting(
    context: AnalysisContext, comparison: Comparison, deviation: float
) -> Sequence[Step]:
    graph, node = context.graph, context.site(comparison.op).path[0]
    steps = []
    for loss in graph.losses():
        between = graph.ancestors([loss.id])
        if node not in between:
            continue
        has_root = any(
            graph.nodes[n].type == "Sqrt" and node in graph.ancestors([n]) for n in between
        )
        size, weight = deviation ** (1 if has_root else comparison.power), loss.settings["weight"]
        # A weight that already makes up for the target's size is no share among several losses.
        if weight > 0 and abs(math.log(weight * size)) >= abs(math.log(weight)):
            steps.append(Configure(loss.id, {"weight": float(f"{weight / size:.3g}")}))
    return steps
