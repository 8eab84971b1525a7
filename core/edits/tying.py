"""Edits that put a layer's weight on a wire: for a penalty, or to tie another layer to it."""

from gradloom.core.edits.grouping import add_wired
from gradloom.core.graph.model import GraphModel

PENALTIES = {"L2": "sum(w^2)", "L1": "sum(abs(w))"}
PENALTY_WEIGHT = 1e-4


def weight_node(graph: GraphModel, layer: int, part: str, transposed: bool = False) -> int:
    """A WeightOf that gives this parameter. It is added, unless there is one."""
    settings = {"part": part, "transposed": transposed}
    for child in map(graph.node, graph.children(layer)):
        if child.type == "WeightOf" and child.settings == settings:
            return child.id
    name = f"{graph.nodes[layer].name} {part}{' T' * transposed}"
    return add_wired(graph, "WeightOf", name, [layer], **settings)


def penalize(graph: GraphModel, layer: int, kind: str) -> list[int]:
    """Add a penalty on a layer's weight to the losses. Gives its nodes in order."""
    owner, weight = graph.nodes[layer], weight_node(graph, layer, "weight")
    term = add_wired(graph, "Formula", f"{owner.name} {kind}", [weight], expression=PENALTIES[kind])
    name = f"{owner.name} penalty"
    loss = add_wired(graph, "Loss", name, [term], weight=PENALTY_WEIGHT, group=owner.group)
    return [weight, term, loss]


def tie(graph: GraphModel, layer: int, owner: int, transposed: bool) -> int:
    """Make a layer use another's weight. Gives the WeightOf between them."""
    weight = weight_node(graph, owner, "weight", transposed)
    graph.connect(weight, layer, 1)
    return weight
