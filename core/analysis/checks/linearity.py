"""Checks for layers that follow each other with nothing to bend them, and so act as one."""

from collections.abc import Iterator
from typing import NamedTuple

from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.findings import Finding
from gradloom.core.analysis.fixes import Fix, NewNode, Reroute
from gradloom.core.analysis.heads.head import head_at, tensor_at
from gradloom.core.analysis.index import function_of, is_view
from gradloom.core.base.errors import listed
from gradloom.core.ir.primitives.elementwise import Cast, Detach
from gradloom.core.ir.primitives.indexing import Gather
from gradloom.core.ir.primitives.loop import Loop
from gradloom.core.ir.primitives.reductions import MatMul, Sum
from gradloom.core.ir.primitives.views import Broadcast, Concat, Reshape, Slice, Transpose
from gradloom.core.ir.primitives.windows import Convolution, MaxPool, SumPool, TransposedConvolution
from gradloom.core.ir.program import Op, Value
from gradloom.core.ir.types import Dim

_PRODUCTS = (MatMul, Convolution, TransposedConvolution)
_LINEAR = (Reshape, Transpose, Broadcast, Slice, Concat, Cast, Detach, Sum, SumPool, Gather)
# Attention and recurrent layers begin and end with projections, by design.
_PLAIN_LAYERS = (
    *("Dense", "EnsembleDense", "MatMul", "DotGeneral"),
    *("Conv1D", "Conv2D", "ConvTranspose2D"),
)
_AFTER_ACTIVATION = ("GlobalAvgPool", "AvgPool2D", "Mean", "Sum", "Flatten", "Dropout")
# Of fewer ReLUs than this, too many may start dead.
_FEWEST_RELUS = 8


class _Flow(NamedTuple):
    """How a value depends on the data."""

    is_linear: bool
    depth: int = 0
    """The most trainable layers on a way to it."""
    layer: Op | None = None
    """The layer whose result it is, but for a bias, Dropout or its shape."""


def missing_nonlinearities(context: AnalysisContext) -> Iterator[Finding]:
    flows, layers = _flows(context)
    if all(flows[op.result].depth < 2 for op in layers):
        return
    reported: set[Op] = set()
    for loss in context.graph.losses():
        scores = _scores(context, context.site_at((loss.id,)), layers)
        if scores in flows and flows[scores].is_linear and flows[scores].depth > 1:
            behind = context.index.upstream([scores])
            chain = [op for op in layers if op.result in behind]
            if not reported.issuperset(chain) and not _is_factored(context, chain, layers):
                reported.update(chain)
                yield _linear_model(context, chain, layers, flows)
    for second, data in layers.items():
        first = flows[data].layer
        if first and second not in reported and _collapse(context, first, second, layers):
            one, other = context.site(first), context.site(second)
            message = (
                f"{one.title} feeds {other.title} with no activation between them, so the two can "
                "do no more than one layer."
            )
            fix = _activations(context, [second], layers)
            yield Finding("no-nonlinearity", "info", [one.name, other.name], message, fix)


def _flows(context: AnalysisContext) -> tuple[dict[Value, _Flow], dict[Op, Value]]:
    """The flow of each value that varies with its row, and the data of each trainable layer."""
    flows = {value: _Flow(True) for value, leaf in context.leaf_of.items() if leaf.role == "input"}
    layers: dict[Op, Value] = {}
    for op in context.lowered.builder.ops:
        data = [operand for operand in op.operands if operand in flows]
        primitive = op.primitive
        # A batch's statistics become constants once training is over.
        if not data or (isinstance(primitive, Sum) and 0 in primitive.axes):
            continue
        flow = flows[data[0]]
        if len(data) > 1:
            is_linear = all(flows[operand].is_linear for operand in data)
            flow = _Flow(is_linear, max(flows[operand].depth for operand in data))
        if not _is_linear(op, data, flow):
            flow = _Flow(False, flow.depth)
        elif isinstance(primitive, _PRODUCTS):
            is_trainable = any(o not in flows and o in context.differentiable for o in op.operands)
            if is_trainable and context.trains_through(op.result):
                layers[op] = data[0]
            flow = _Flow(flow.is_linear, flow.depth + (op in layers), op if op in layers else None)
        elif flow.layer and not (is_view(op) or function_of(op) in ("add", "multiply")):
            flow = flow._replace(layer=None)
        flows.update(dict.fromkeys(op.results, flow))
    return flows, layers


def _is_linear(op: Op, data: list[Value], flow: _Flow) -> bool:
    function = function_of(op)
    if isinstance(op.primitive, Loop):
        return False
    if not op.result.type.may_be_float:  # such as a step of one-hot encoding
        return not flow.depth and not any(operand.type.may_be_float for operand in data)
    if isinstance(op.primitive, _PRODUCTS) or function == "multiply":
        return len(data) == 1
    if function in ("divide", "select"):
        return op.operands[1 if function == "divide" else 0] not in data
    return function in ("add", "subtract", "negate") or isinstance(op.primitive, _LINEAR)


def _scores(context: AnalysisContext, loss: Site, layers: dict[Op, Value]) -> Value | None:
    """What a loss judges, before the last activation and the loss's own arithmetic."""
    if (head := head_at(context, loss)) is not None:
        return tensor_at(context, head.scores)
    judged = context.index.upstream(context.values_of([loss.node.id]))
    own = [op for op in layers if op.result in judged]
    if not own:
        return None
    behind = context.index.upstream([own[-1].result])
    after = (op for op in context.index.ops if op.results and op.result in judged)
    is_bent_later = any(
        isinstance(op.primitive, (MatMul, MaxPool, Loop)) and op.result not in behind
        for op in after
    )
    return None if is_bent_later or any(op.result not in behind for op in own) else own[-1].result


def _width(op: Op, value: Value) -> Dim:
    return value.shape[-1 if isinstance(op.primitive, MatMul) else 1] if value.rank else 1


def _narrows(first: Op, second: Op, layers: dict[Op, Value]) -> bool:
    """Whether two layers pass through fewer values than they take and give."""
    widths = (
        _width(first, layers[first]),
        _width(first, first.result),
        _width(second, second.result),
    )
    taken, middle, given = (width if isinstance(width, int) else 0 for width in widths)
    return middle < min(taken, given)


def _is_factored(context: AnalysisContext, chain: list[Op], layers: dict[Op, Value]) -> bool:
    """Whether it is one map of low rank, such as an adapter, or an autoencoder that does PCA."""
    if len(chain) != 2 or not _narrows(chain[0], chain[1], layers):
        return False
    first, second = chain
    has_bias = any(function_of(op) == "add" for op in context.index.readers(first.result))
    return not has_bias or _width(first, layers[first]) == _width(second, second.result)


def _collapse(context: AnalysisContext, first: Op, second: Op, layers: dict[Op, Value]) -> bool:
    """Whether two adjacent layers look like a slip, and not like the factors of one."""
    sites = context.site(first), context.site(second)
    if any(s.node.type not in _PLAIN_LAYERS or s.node.settings.get("groups", 1) > 1 for s in sites):
        return False
    value = layers[second]
    while value is not first.result:  # a result that is also used elsewhere has its own purpose
        if len(context.index.readers(value)) > 1:
            return False
        op = context.index.producer[value]
        value = max(op.operands, key=lambda v: (v in context.weighted, not context.leaf_behind(v)))
        if context.index.positions[op] <= context.index.positions[first]:
            return False
    return not _narrows(first, second, layers)


def _linear_model(
    context: AnalysisContext, chain: list[Op], layers: dict[Op, Value], flows: dict[Value, _Flow]
) -> Finding:
    names = list(dict.fromkeys(context.site(op).name for op in chain))
    message = (
        f"There is no activation between the layers {listed(names, most=4)}, so together they are "
        "one linear layer. However long it trains, the model can draw only straight lines."
    )
    later = [op for op in chain if flows[layers[op]].depth]
    return Finding(
        "no-nonlinearity", "warning", names, message, _activations(context, later, layers)
    )


def _activations(context: AnalysisContext, later: list[Op], layers: dict[Op, Value]) -> Fix | None:
    """A fix that puts an activation before each of these layers."""
    widths = [_width(op, layers[op]) for op in later]
    is_narrow = any(isinstance(width, int) and width < _FEWEST_RELUS for width in widths)
    activation = "Tanh" if is_narrow else "ReLU"
    ends: dict[int, dict[tuple[int, int], str]] = {}
    for op in later:
        site = context.site(op)
        port = context.port_of(site, layers[op])
        if port is None and site.node.type not in ("MatMul", "DotGeneral"):
            port = 0
        if port is None:
            return None
        # Other Calls of the subgraph may get the raw data there.
        while (source := context.feeder(site, port)).node.type == "Argument":
            site, arguments = context.site_at(site.path[:-1]), source.graph.of_type("Argument")
            port = arguments.index(source.node)
            if len(site.graph.parents(site.node.id)) != len(arguments):
                return None
        # After a mean, an activation would come too late to tell its terms apart.
        while (
            source.node.type in _AFTER_ACTIVATION
            and len(source.graph.children(source.node.id)) == 1
        ):
            site, port, source = source, 0, context.feeder(source, 0)
        ends.setdefault(source.node.id, {})[site.node.id, port] = site.name
    steps = (
        Reroute(source, tuple(ports), (NewNode(activation),)) for source, ports in ends.items()
    )
    names = [name for ports in ends.values() for name in ports.values()]
    return Fix(f"Insert a {activation} before {listed(names, most=3)}", tuple(steps))
