"""Finds what lies between the last layer and each loss, in hand-built graphs and Calls too."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.heads.targets import Targets, targets_of
from gradloom.core.analysis.index import function_of
from gradloom.core.analysis.ranges.interval import limits
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.primitives.reductions import Sum
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Dim
from gradloom.core.nodes import Family

CE, MSE, MAE = "CrossEntropy", "MeanSquaredError", "MeanAbsoluteError"
BCE, LOGIT_BCE = "BinaryCrossEntropy", "BinaryCrossEntropyWithLogits"
LOG_LOSS = "log loss"
"""The hand-built sum of the targets times the logarithms of the predictions."""

Port = tuple[int, int]
StageKind = Literal["activation", "scaling", "shape", "dropout", "norm", "wire"]

_LONGEST = 24
_FAR = 1e30
_KINDS: dict[str, StageKind] = {
    **dict.fromkeys(("Reshape", "Flatten", "Transpose"), "shape"),
    **dict.fromkeys(("BatchNorm", "LayerNorm"), "norm"),
    "Dropout": "dropout",
    "Cast": "wire",
    "Output": "wire",
}
_ROW_WISE = (Family.ACTIVATIONS, Family.ARITHMETIC, Family.LOGIC, Family.REDUCTIONS)
_SCALINGS = ("Neg", "ScalarAdd", "ScalarSub", "ScalarMul", "ScalarDiv", "Add", "Sub", "Mul", "Div")
_CONVERSIONS = ("Cast", "Reshape", "Flatten")
_AVERAGING = ("Mean", "Sum", "Neg", "ScalarMul", "ScalarDiv", "Reshape", "Flatten")


@dataclass(frozen=True)
class Stage:
    """A node after the last layer, or the few that make a hand-built activation."""

    kind: StageKind
    site: Site
    """The last of its nodes."""
    entries: tuple[Port, ...]
    """The ports that take the result of the stage before it."""


@dataclass(frozen=True)
class Head:
    """A loss that compares a prediction with targets, and the way from the last layer to it."""

    loss: Site
    form: str
    """The type of the built-in loss that it is or is built like, or LOG_LOSS."""
    scores: Site
    """The last layer, or whatever else the stages start from."""
    stages: tuple[Stage, ...]
    prediction: Site
    target: Site
    source: Site
    """The target before any Cast, Reshape or OneHot."""
    targets: Targets | None
    """What `source` gives, if that is known."""

    @property
    def activations(self) -> list[Site]:
        return [stage.site for stage in self.stages if stage.kind == "activation"]

    @property
    def names(self) -> list[str]:
        """Those of its layer, activations and loss."""
        return list(dict.fromkeys(s.name for s in (self.scores, *self.activations, self.loss)))

    @property
    def takes_scores(self) -> bool:
        """Whether the loss applies the softmax or sigmoid itself."""
        return self.form in (CE, LOGIT_BCE)

    @property
    def is_hand_built(self) -> bool:
        return self.loss.node.type == "Loss"


def tensor_at(context: AnalysisContext, site: Site) -> Value | None:
    result = context.lowered.results.get(site.path)
    return result if isinstance(result, Value) else None


def is_activation(node: NodeRecord) -> bool:
    return node.declaration is not None and node.declaration.family is Family.ACTIVATIONS


def is_bounded(context: AnalysisContext, value: Value | None) -> bool:
    """Whether anything but its dtype limits a value, on either side."""
    if value is None:
        return False
    bounds, (lowest, highest) = context.ranges.of[value], limits(value.dtype)
    return bounds.low > max(lowest, -_FAR) or bounds.high < min(highest, _FAR)


def heads_of(context: AnalysisContext) -> Iterator[Head]:
    """One for each loss whose operands have shapes, even if they do not fit each other."""
    for node in context.graph.losses():
        if (head := head_at(context, context.site_at((node.id,)))) is not None:
            yield head


def trained_heads(context: AnalysisContext) -> Iterator[tuple[Head, Value]]:
    """The heads that can run and that train some weights, each with its prediction."""
    for head in heads_of(context):
        predicted = tensor_at(context, head.prediction)
        can_run = head.loss.node.id not in context.lowered.problems
        if predicted is not None and can_run and predicted in context.differentiable:
            yield head, predicted


def head_at(context: AnalysisContext, loss: Site) -> Head | None:
    node, compared = loss.node, None
    if len(loss.path) > 1 or not node.is_loss or loss.graph.empty_ports(node.id):
        return None
    if node.type == "Loss":
        compared = _hand_built(context, context.feeder(loss, 0))
    elif node.type in (CE, MSE, MAE, BCE, LOGIT_BCE):
        compared = node.type, context.feeder(loss, 0), context.feeder(loss, 1)
    return None if compared is None else _head(context, loss, *compared)


def _head(
    context: AnalysisContext, loss: Site, form: str, prediction: Site, target: Site
) -> Head | None:
    predicted, wanted = tensor_at(context, prediction), tensor_at(context, target)
    if form in (MSE, MAE) and predicted not in context.weighted:
        prediction, target, predicted, wanted = target, prediction, wanted, predicted
    if predicted is None or wanted is None or not predicted.rank:
        return None
    if predicted not in context.weighted or wanted in context.weighted:
        return None
    stages, scores = list[Stage](), prediction
    while len(stages) < _LONGEST and (found := _stage_of(context, scores)):
        stages.append(found[0])
        scores = found[1]
    is_column = wanted.shape[1:] == (1,)
    source, are_labels = target, form == CE and (wanted.rank < predicted.rank or is_column)
    while source.node.type in (*_CONVERSIONS, "OneHot") and not source.node.is_bypassed:
        earlier = context.feeder(source, 0)
        value = tensor_at(context, earlier)
        if source.node.type == "OneHot":
            are_labels = True
        elif source.node.type != "Cast" and value and value.shape[1:] not in ((), (1,)):
            break
        source = earlier
    value = tensor_at(context, source)
    targets = None if value is None else targets_of(context, value, are_labels)
    return Head(loss, form, scores, tuple(reversed(stages)), prediction, target, source, targets)


def _stage_of(context: AnalysisContext, site: Site) -> tuple[Stage, Site] | None:
    """The stage that ends at a node, and the node that it starts from."""
    node, graph = site.node, site.graph
    if node.is_bypassed or node.type in _KINDS:
        kind = "wire" if node.is_bypassed else _KINDS[node.type]
        return Stage(kind, site, ((node.id, 0),)), context.feeder(site, 0)
    if node.type == "Call":
        name = node.callees[0]
        outputs = graph.subgraphs[name].of_type("Output")
        calls = [n for scope in graph.scopes() for n in scope.of_type("Call") if name in n.callees]
        # An edit of a subgraph with several Calls would change the hidden layers too.
        if len(outputs) != 1 or len(calls) != 1:
            return None
        return Stage("wire", site, ()), context.site_at((*site.path, outputs[0].id))
    if node.type == "Argument":
        call, arguments = context.site_at(site.path[:-1]), graph.of_type("Argument")
        if len(call.graph.parents(call.node.id)) != len(arguments):
            return None
        port = arguments.index(node)
        return Stage("wire", site, ((call.node.id, port),)), context.feeder(call, port)
    return _function_of_one(context, site)


def _is_plain_function(node: NodeRecord) -> bool:
    family = node.declaration and node.declaration.family
    return family in _ROW_WISE or (family is Family.OWN and "trainable" not in node.settings)


def _function_of_one(context: AnalysisContext, end: Site) -> tuple[Stage, Site] | None:
    """The fewest nodes without weights that compute a node from a single one of its shape."""
    graph, result = end.graph, tensor_at(context, end)
    frontier, inside = {end.node.id: result}, list[int]()
    while len(inside) < _LONGEST and result is not None:
        last = graph.nodes[max(frontier, key=lambda n: _position(context, frontier[n]))]
        if not _is_plain_function(last):
            return None
        del frontier[last.id]
        inside.append(last.id)
        for parent in graph.parents(last.id):
            if graph.nodes[parent].type != "Constant":
                frontier[parent] = tensor_at(context, context.site_at((*end.path[:-1], parent)))
        if not frontier or not context.weighted.issuperset(frontier.values()):
            return None
        (start, value), *others = frontier.items()
        if not others and value is not None and value.shape == result.shape:
            entries = [(e.target, e.port) for e in graph.edges.out_of(start) if e.target in inside]
            is_reciprocal = last.type == "Div" and entries != [(last.id, 0)]
            is_scaling = len(inside) == len(entries) == 1 and last.type in _SCALINGS
            kind: StageKind = "scaling" if is_scaling and not is_reciprocal else "activation"
            return Stage(kind, end, tuple(entries)), context.site_at((*end.path[:-1], start))
    return None


def _position(context: AnalysisContext, value: Value | None) -> int:
    op = None if value is None else context.index.producer.get(value)
    return -1 if op is None else context.index.positions[op]


def _hand_built(context: AnalysisContext, site: Site) -> tuple[str, Site, Site] | None:
    """The form, prediction and target of a loss that is spelt out in nodes."""
    form = None
    while (value := tensor_at(context, site)) is not None:
        kind, parents = site.node.type, site.graph.parents(site.node.id)
        operands = [context.feeder(site, port) for port in range(len(parents))]
        is_square = kind == "Square" or (kind == "Mul" and parents[0] == parents[1])
        if kind == "Pow" and (exponent := tensor_at(context, operands[1])) is not None:
            is_square = context.ranges.of[exponent].number == 2
        if site.node.is_bypassed or kind in _AVERAGING or (kind == "Sqrt" and form is None):
            pass
        elif form is None and (is_square or kind == "Abs"):
            form = MSE if is_square else MAE
        elif form is not None:
            return (form, operands[0], operands[1]) if kind == "Sub" else None
        elif kind in ("Add", "Sub") and value in context.weighted:
            return _both_logs(context, operands)
        else:
            return _log_term(context, site)
        site = operands[0]
    return None


def _log_term(context: AnalysisContext, site: Site) -> tuple[str, Site, Site] | None:
    """For `target * Log(prediction)`, with or without a guard against 0."""
    while site.node.type == "Neg":
        site = context.feeder(site, 0)
    if site.node.type != "Mul":
        return None
    factors = (context.feeder(site, port) for port in (0, 1))
    target, log = sorted(factors, key=lambda s: tensor_at(context, s) in context.weighted)
    while target.node.type == "Neg":
        target = context.feeder(target, 0)
    while log.node.type == "Neg":
        log = context.feeder(log, 0)
    if log.node.type != "Log":
        return (LOG_LOSS, log, target) if log.node.type == "LogSoftmax" else None
    prediction = context.feeder(log, 0)
    is_padded = prediction.node.type == "ScalarAdd" and prediction.node.settings["scalar"] > 0
    if is_padded or prediction.node.type == "Clip":
        prediction = context.feeder(prediction, 0)
    return LOG_LOSS, prediction, target


def _both_logs(context: AnalysisContext, terms: list[Site]) -> tuple[str, Site, Site] | None:
    """For `y * Log(p) + (1 - y) * Log(1 - p)`, where the second term comes from the first's."""
    first, second = (_log_term(context, term) for term in terms)
    if first is None or second is None:
        return None
    for (_, *plain), (_, *other) in ((first, second), (second, first)):
        pairs = zip(plain, other, strict=True)
        if all(a.node.id in a.graph.ancestors(a.graph.parents(b.node.id)) for a, b in pairs):
            return BCE, plain[0], plain[1]
    return None


def softmax_length(context: AnalysisContext, value: Value | None) -> Dim | None:
    """How many values add up to 1, if a softmax gives them, be it hand-built; else None."""
    maker = None if value is None else context.index.maker(value)
    if maker is None:
        return None
    if maker.primitive == Softmax():
        return maker.result.shape[-1]
    total = context.ranges.reduction_of_first_operand(maker)
    if function_of(maker) == "divide" and type(total) is Sum and len(total.axes) == 1:
        is_share = context.ranges.of[maker.operands[0]].low >= 0
        return maker.result.shape[total.axes[0]] if is_share else None
    return None
