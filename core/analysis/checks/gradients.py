"""Checks for parameters that get no gradient, and loss terms that give none."""

from collections.abc import Collection, Iterator

from gradloom.core.analysis.checks.cancellation import canceller
from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.findings import Finding
from gradloom.core.analysis.fixes import Configure, Fix, NewNode, replacement
from gradloom.core.analysis.heads.head import MAE, MSE, heads_of, tensor_at
from gradloom.core.analysis.heads.recipes import suitable_head
from gradloom.core.analysis.heads.replacement import Recipe, replace_head
from gradloom.core.analysis.index import function_of, is_view
from gradloom.core.base.errors import listed
from gradloom.core.graph.keys import LeafKey
from gradloom.core.ir.primitives.reductions import Sum
from gradloom.core.ir.primitives.softmax import CrossEntropy, Softmax
from gradloom.core.ir.program import Op, Value


def dead_parameters(context: AnalysisContext) -> tuple[list[LeafKey], list[Finding]]:
    """The parameters that get no gradient, and the findings about them."""
    graph, lowered = context.graph, context.lowered
    trainable = lowered.trainable_values()
    if not graph.main_losses():
        owners = list(dict.fromkeys(lowered.leaves[key].owner for key in trainable))
        message = (
            "The graph has weights but no loss, so there is nothing to train them by. Add a loss "
            "such as CrossEntropy or MeanSquaredError, and wire the prediction and target to it."
        )
        return list(trainable), [Finding("no-loss", "info", owners, message)] if owners else []

    # While a loss still lacks an edge, that is the one thing to report.
    loss_is_unfinished = any(
        node_id in lowered.problems and lowered.problems[node_id].code == "unconnected-input"
        for node_id in graph.ancestors(loss.id for loss in graph.losses())
    )
    dead, findings = [], []
    behind_softmax: dict[Op, list[str]] = {}
    for key, value in trainable.items():
        leaf, node = lowered.leaves[key], graph.owner_of(key.node_id).nodes[key.node_id]
        if value not in context.flow.reached:
            dead.append(key)
            nodes, cause = [leaf.owner], "no wire leads from it to a loss"
            cut = context.flow.cut(value)
            if cut is not None and _is_single_softmax(cut[0]):
                behind_softmax.setdefault(cut[0], []).append(leaf.owner)
                continue
            if cut is not None:
                nodes = list(dict.fromkeys([leaf.owner, context.site(cut[0]).name]))
                cause = f"on the way to the loss, '{nodes[-1]}' {cut[1]}"
            if cut is not None or not loss_is_unfinished:
                message = f"{node.type} '{leaf.owner}' will never learn: {cause}."
                findings.append(Finding("dead-parameter", "warning", nodes, message))
        elif (op := canceller(context, value)) is not None:
            dead.append(key)
            remover = context.site(op)
            message = (
                f"'{leaf.name}' only adds a shift that {remover.title} removes again, so it gets "
                "no gradient. That does no harm, but it can go."
            )
            can_drop = key.part == "bias" and "bias" in node.settings
            fix = Fix("Drop the bias", (Configure(node.id, {"bias": False}),)) if can_drop else None
            nodes = list(dict.fromkeys([leaf.owner, remover.name]))
            findings.append(Finding("dead-parameter", "info", nodes, message, fix))
    findings += [_single_softmax(context, op, owners) for op, owners in behind_softmax.items()]
    return dead, findings


def _is_single_softmax(op: Op) -> bool:
    return isinstance(op.primitive, Softmax | CrossEntropy) and op.operands[0].shape[-1] == 1


def _single_softmax(context: AnalysisContext, op: Op, owners: list[str]) -> Finding:
    """One finding for all the layers before a softmax over one unit."""
    site, layers = context.site(op), list(dict.fromkeys(reversed(owners)))
    message = (
        f"{site.title} takes a softmax over a single unit, which is always 1 whatever the model "
        f"computes. So {listed(layers, most=3)} will never learn."
    )
    nodes = list(dict.fromkeys([layers[0], site.name, *layers[1:]]))
    return Finding("dead-parameter", "warning", nodes, message, _unblocking(context, site))


def _unblocking(context: AnalysisContext, site: Site) -> Fix | None:
    graph, node, result = site.graph, site.node, tensor_at(context, site)
    for head in heads_of(context):
        if site in (head.loss, *head.activations):
            if head.form not in (MSE, MAE):
                return suitable_head(context, head)
            are_shares = head.targets is None or 0 <= head.targets.low <= head.targets.high <= 1
            return replace_head(context, head, Recipe(head.form, "Sigmoid" if are_shares else None))
    if node.type != "Softmax" or result is None:
        return None
    if result.rank > 2 and result.shape[1] != 1:  # one score a step, as for attention
        return Fix("Take the Softmax along axis 1", (Configure(node.id, {"axis": 1}),))
    label = f"Replace '{site.name}' with a Sigmoid"
    return replacement(graph, node.id, graph.parents(node.id)[0], label, NewNode("Sigmoid"))


def severed_loss_terms(context: AnalysisContext) -> Iterator[Finding]:
    for loss in context.graph.losses():
        parts = _summands(context, context.values_of([loss.id]))
        for term in parts:
            cut = _cut_behind(context, term) if term not in context.differentiable else None
            maker = context.index.producer.get(term)
            if cut is None or maker is None or _is_straight_through(context, cut, parts):
                continue
            cutter, name = context.site(cut).name, context.site(maker).name
            subject = "depends" if name == loss.name else f"has a term, '{name}', that depends"
            yield Finding(
                "severed-loss-term",
                "warning",
                list(dict.fromkeys([cutter, name, loss.name])),
                f"{loss.type} '{loss.name}' {subject} on the weights only through '{cutter}', "
                "which passes no gradient back. Training cannot make it smaller.",
            )


def _summands(context: AnalysisContext, pending: list[Value]) -> dict[Value, None]:
    """In order, the terms that are added up in some values, and the partial sums on the way."""
    found = dict.fromkeys(pending)
    while pending:
        value = pending.pop()
        op = context.index.producer.get(value)
        if op is None or value not in context.differentiable:
            continue
        function, terms = function_of(op), [o for o in op.operands if o in context.weighted]
        is_scaling = function in ("multiply", "divide") and len(terms) == 1
        is_adding = function in ("add", "subtract", "negate") or isinstance(op.primitive, Sum)
        if is_scaling or is_adding or is_view(op):
            pending += [term for term in terms if term not in found]
            found |= dict.fromkeys(terms)
    return found


def _is_straight_through(context: AnalysisContext, cut: Op, parts: Collection[Value]) -> bool:
    """Whether what is cut off is also added in whole, as in `x + Detach(Round(x) - x)`."""
    maker = context.index.maker(cut.operands[0])
    inner = maker.operands if maker and function_of(maker) in ("add", "subtract") else ()
    return any(v in parts and v in context.differentiable for v in (*cut.operands, *inner))


def _cut_behind(context: AnalysisContext, value: Value) -> Op | None:
    """The operation at which the gradient for a weight is lost, upstream of this value."""
    op = context.index.producer.get(value) if value in context.weighted else None
    while op is not None and context.differentiable.isdisjoint(op.operands):
        behind = next((operand for operand in op.operands if operand in context.weighted), None)
        op = context.index.producer.get(behind) if behind else None
    return op
