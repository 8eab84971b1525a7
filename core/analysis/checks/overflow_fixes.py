"""Fixes for an Exp or a Cast that overflows, which keep the graph's numbers where they can."""

import math

from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.fixes import Configure, Fix, Step
from gradloom.core.analysis.ranges.interval import Interval
from gradloom.core.analysis.splices import After, Before, Term
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.program import Op, Value

# Well short of float32's limit, since a loss and an optimizer each square what they get.
_LARGEST_EXPONENT = 20


def overflow_fix(context: AnalysisContext, op: Op, limit: float) -> Fix | None:
    """`limit` is the largest operand that has a finite result."""
    site, x = context.site(op), op.operands[0]
    if site.node.type == "Cast":
        return _for_cast(context, site, x, context.ranges.of[x])
    if site.node.type not in ("Exp", "Expm1"):
        return None
    if site.node.type == "Exp" and (fix := _same_numbers(context, site, x.rank)):
        return fix
    ceiling = min(_LARGEST_EXPONENT, math.floor(limit) - 1)
    clip = Before(site.node.id, 0, Term("Clip", settings={"max": ceiling}))
    return Fix(f"Insert Clip(max={ceiling})", (clip,))


def _for_cast(context: AnalysisContext, site: Site, source: Value, x: Interval) -> Fix | None:
    wide = Fix("Stay in float32", (Configure(site.node.id, {"dtype": "float32"}),))
    if context.after(wide) is not None:
        return wide
    # Only a layer's weights can make up for another scale.
    readers = [site.graph.nodes[node] for node in site.graph.children(site.node.id)]
    if x.magnitude == math.inf or not all(node.is_trainable for node in readers):
        return None
    divisor = float(f"{x.magnitude:.3g}")
    floats = None if source.type.may_be_float else Term("Cast", settings={"dtype": "float32"})
    scaled = Term("ScalarDiv", (floats,), {"scalar": divisor})
    return Fix(f"Divide by {divisor:g}", (Before(site.node.id, 0, scaled),))


def _same_numbers(context: AnalysisContext, exp: Site, rank: int) -> Fix | None:
    """A stable form of the softmax, sigmoid, softplus or log-sum-exp that an Exp is part of."""
    graph, own = exp.graph, exp.node.id
    (x,) = graph.parents(own)

    def readers(node: int) -> list[NodeRecord]:
        return [graph.nodes[child] for child in graph.children(node)]

    def is_one(node: int) -> bool:
        value = context.lowered.results.get((*exp.path[:-1], node))
        is_number = isinstance(value, Value) and set(value.shape) <= {1} and value.rank <= rank
        return is_number and isinstance(value, Value) and context.ranges.of[value].number == 1

    def adds_one(node: NodeRecord) -> bool:
        if node.type == "ScalarAdd":
            return bool(node.settings["scalar"] == 1)
        return node.type == "Add" and any(map(is_one, set(graph.parents(node.id)) - {own}))

    def instead(node: NodeRecord, label: str, term: Term) -> Fix | None:
        return Fix(label, (After(node.id, term),)) if graph.children(node.id) else None

    users = readers(own)
    if [node.type for node in users] == ["Log1p"]:
        return instead(users[0], "Use Softplus", Term("Softplus", (x,)))
    total = next((node for node in users if node.type == "Sum" or adds_one(node)), None)
    if total is None or len(ends := readers(total.id)) != 1:
        return None
    end, others = ends[0], [node for node in users if node is not total]
    is_share = end.type == "Div" and graph.parents(end.id) == [own, total.id] and others == [end]
    is_log = end.type == "Log" and not others
    if total.type != "Sum":
        if is_log:
            return instead(end, "Use Softplus", Term("Softplus", (x,)))
        if is_share:
            return instead(end, "Use a Sigmoid", Term("Sigmoid", (x,)))
        is_reciprocal = end.type == "Div" and is_one(graph.parents(end.id)[0]) and not others
        sigmoid = Term("Sigmoid", (Term("Neg", (x,)),))
        return instead(end, "Use a Sigmoid", sigmoid) if is_reciprocal else None
    axes, keeps = total.settings["axes"], total.settings["keepdims"]
    if is_share and axes is not None and len(axes) == 1 and (keeps or axes[0] in (0, -rank)):
        return instead(end, "Use Softmax", Term("Softmax", (x,), {"axis": axes[0]}))
    if not is_log and not (is_share and (keeps or axes is None)):
        return None
    lowered = Term("Sub", (None, Term("Max", settings={"axes": axes, "keepdims": True})))
    raised = Term("Add", (None, Term("Max", (x,), {"axes": axes, "keepdims": keeps})))
    steps: tuple[Step, ...] = (Before(own, 0, lowered), *[After(end.id, raised)] * is_log)
    return Fix("Subtract the maximum", steps)
