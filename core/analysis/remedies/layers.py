"""Remedies in a model's hidden layers: activations, starting weights, width and Dropout."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.findings import Finding
from gradloom.core.analysis.fixes import Configure, Fix, NewNode, ResetWeights, Step, insertion
from gradloom.core.base.errors import listed
from gradloom.core.document.document import Document
from gradloom.core.edits.freezing import is_frozen
from gradloom.core.edits.rewiring import change_type
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord

SQUASHING = ("Sigmoid", "Tanh", "HardSigmoid", "Softmax")
_WIDTHS = ("units", "filters")
_AMPLE_WIDTH = 32
_WIDENING = 4
_DEEP = 5
"""From this many layers on, a signal fades through the default starting weights."""
_HEAVY_DROPOUT, _USUAL_DROPOUT = 0.5, 0.2


@dataclass(frozen=True)
class ChangeType:
    """An edit that makes a node one of another type."""

    node: int
    type: str

    def apply(self, document: Document) -> None:
        change_type(document, self.node, self.type)


def swap_activations(document: Document, old: Collection[str], new: str) -> Fix | None:
    """A fix that replaces the hidden activations of some types, and resets the weights."""
    nodes = _hidden_activations(document, old)
    if not nodes:
        return None
    steps: list[Step] = [ChangeType(node.id, new) for node in nodes]
    layers = _layers(document.graph)
    is_imported = any(key.is_start for key in document.values)
    if len(layers) >= _DEEP and not is_imported:
        steps += [Configure(layer.id, {"init": _scheme_for([new])}) for layer in layers]
    kinds = " and ".join(dict.fromkeys(node.type for node in nodes))
    steps += [ResetWeights()] * bool(document.progress.step)
    return Fix(f"Use {new} in place of the hidden {kinds}", tuple(steps))


def reinitialize(document: Document, scheme: str | None = None) -> Fix | None:
    """A fix that draws all trainable layers afresh, by a scheme that suits their activations."""
    graph = document.graph
    layers = _layers(graph)
    if scheme is None:
        kinds = [node.type for node in _hidden_activations(document, (*SQUASHING, "ReLU"))]
        scheme = _scheme_for(kinds) if len(layers) >= _DEEP else "default"
    steps: list[Step] = [Configure(layer.id, {"init": scheme}, restart=True) for layer in layers]
    steps += [ResetWeights()] * bool(document.progress.step)
    name = "the default" if scheme == "default" else f"the '{scheme}'"
    return Fix(f"Draw new starting weights by {name} scheme", tuple(steps)) if layers else None


def candidates(context: AnalysisContext) -> Iterator[Finding]:
    document = context.document
    yield from _starting_weights(document)
    yield from _activations(document)
    yield from _dropout(document.graph)
    yield from _frozen(document)
    if not _reconstructs(context):  # its narrow layer is the point of an autoencoder
        yield from _width(document.graph)


def _starting_weights(document: Document) -> Iterator[Finding]:
    layers = _layers(document.graph)
    odd = [n for n in layers if n.settings["init"] in ("zeros", "ones", "normal")]
    given = [n for n in layers if any(key.node_id == n.id for key in document.values)]
    if odd:
        how = f"starts from {odd[0].settings['init']!r} weights"
    elif given:
        how = "starts from the weights that were stored in it"
    elif len(layers) >= _DEEP and all(n.settings["init"] == "default" for n in layers):
        how = f"is the first of {len(layers)} layers that each start too small for such a depth"
    else:
        return
    culprits = odd or given or layers
    message = f"'{culprits[0].name}' {how}, and training does not recover from that start."
    yield _cause(document.graph, "bad-initialization", culprits, message, reinitialize(document))


def _activations(document: Document) -> Iterator[Finding]:
    graph = document.graph
    if nodes := _hidden_activations(document, SQUASHING):
        message = (
            f"The hidden activation of {_names(nodes)} flattens out, so little gradient reaches "
            "the layers before it."
        )
        fix = swap_activations(document, SQUASHING, "ReLU")
        yield _cause(graph, "vanishing-gradient", nodes, message, fix)
    if nodes := _hidden_activations(document, ["ReLU"]):
        message = (
            f"The hidden activation of {_names(nodes)} passes no gradient below 0, so units that "
            "end up there stop learning."
        )
        fix = swap_activations(document, ["ReLU"], "LeakyReLU")
        yield _cause(graph, "dead-units", nodes, message, fix)


def _dropout(graph: GraphModel) -> Iterator[Finding]:
    nodes = [node for node in _active(graph) if node.type == "Dropout" and node.settings["rate"]]
    last = [node for node in nodes if not _is_hidden(graph, node)]
    if last:
        message = f"Dropout {_names(last)} comes after the last layer, so it erases the answers."
        steps = tuple(Configure(node.id, {"rate": 0.0}) for node in last)
        fix = Fix(f"Turn off Dropout {_names(last)}", steps)
        yield _cause(graph, "too-much-regularization", last, message, fix)
    elif heavy := [node for node in nodes if node.settings["rate"] >= _HEAVY_DROPOUT]:
        message = (
            f"Dropout {_names(heavy)} drops {heavy[0].settings['rate']:.0%} of its values, which "
            "leaves this model too little to learn from."
        )
        steps = tuple(Configure(node.id, {"rate": _USUAL_DROPOUT}) for node in heavy)
        fix = Fix(f"Lower the Dropout rate to {_USUAL_DROPOUT}", steps)
        yield _cause(graph, "too-much-regularization", heavy, message, fix)


def _frozen(document: Document) -> Iterator[Finding]:
    stored = {key.node_id for key in document.values}
    frozen = [
        node
        for node in _active(document.graph)
        if node.settings.get("trainable") is False and node.id not in stored
    ]
    if frozen:
        message = f"The weights of {_names(frozen)} are frozen at their random starting values."
        steps = tuple(Configure(node.id, {"trainable": True}) for node in frozen)
        fix = Fix(f"Unfreeze {_names(frozen)}", steps)
        yield _cause(document.graph, "dead-parameter", frozen, message, fix)


def _width(graph: GraphModel) -> Iterator[Finding]:
    layers = _layers(graph)
    widths = {
        node.id: (setting, node.settings[setting])
        for node in layers
        for setting in _WIDTHS
        if node.settings.get(setting, _AMPLE_WIDTH) < _AMPLE_WIDTH and _is_hidden(graph, node)
    }
    if widths:
        narrow = sorted((graph.node(n) for n in widths), key=lambda node: widths[node.id][1])
        setting, least = widths[narrow[0].id]
        size = min(max(least * _WIDENING, _AMPLE_WIDTH // 2), _AMPLE_WIDTH)
        narrow = [node for node in narrow if widths[node.id][1] < size]
        steps = tuple(Configure(node.id, {widths[node.id][0]: size}) for node in narrow)
        message = f"With {setting} of {least}, '{narrow[0].name}' is too narrow for this data."
        fix = Fix(f"Widen {_names(narrow)} to {size} {setting}", steps)
        yield _cause(graph, "too-narrow", narrow, message, fix)
    elif len(layers) == 1 and (layer := layers[0]).type == "Dense":
        message = f"'{layer.name}' is the only layer, and this data is not linear."
        hidden = NewNode("Dense", {"units": _AMPLE_WIDTH}), NewNode("ReLU")
        label = f"Add a hidden layer of {_AMPLE_WIDTH} units with a ReLU"
        if (scope := graph.owner_of(layer.id)).parents(layer.id):
            fix = insertion(scope, layer.id, 0, label, *hidden)
            yield _cause(graph, "too-narrow", layers, message, fix)


def _reconstructs(context: AnalysisContext) -> bool:
    """Whether a loss compares the prediction with the model's own input."""
    graph = context.graph
    for loss in graph.losses():
        sides = [
            graph.ancestors([parent]) & set(context.stats) for parent in graph.parents(loss.id)
        ]
        if len(sides) == 2 and any(
            np.array_equal(np.ravel(features), np.ravel(target))
            for a in sides[0]
            for b in sides[1]
            if (features := context.stats[a].sample) is not None
            and (target := context.stats[b].sample) is not None
        ):
            return True
    return False


def _active(graph: GraphModel) -> list[NodeRecord]:
    """The nodes that training runs, those of subgraphs too."""
    needed = graph.ancestors(loss.id for loss in graph.losses())
    nodes = [node for node in graph.topological_order() if node.id in needed]
    called: set[str] = set()
    for node in nodes:  # it grows as Calls are met
        for name in sorted(set(node.callees) & set(graph.subgraphs) - called):
            called.add(name)
            nodes += graph.subgraphs[name].topological_order()
    return [node for node in nodes if not node.is_bypassed]


def _layers(graph: GraphModel) -> list[NodeRecord]:
    """The trainable nodes with a matrix of weights."""
    return [
        node
        for node in _active(graph)
        if node.settings.get("trainable") is True
        and "init" in node.settings
        and node.type != "Embedding"
        and (node.type != "Parameter" or len(node.settings["shape"]) > 1)
    ]


def _is_hidden(graph: GraphModel, node: NodeRecord) -> bool:
    """Whether another layer comes after this node."""
    scope = graph.owner_of(node.id)
    later = [scope.nodes[n] for n in scope.descendants([node.id]) - {node.id}]
    if any("init" in n.settings or n.callees or n.type == "MatMul" for n in later):
        return True
    calls = [call for call in _active(graph) if scope.name in call.callees]
    return any(_is_hidden(graph, call) for call in calls)


def _hidden_activations(document: Document, types: Collection[str]) -> list[NodeRecord]:
    """Not those of a frozen, pretrained body, whose weights suit no others."""
    graph = document.graph
    nodes = [node for node in _active(graph) if node.type in types]
    if document.weights.starts():
        nodes = [n for n in nodes if not is_frozen(graph, graph.owner_of(n.id).ancestors([n.id]))]
    return [node for node in nodes if not _is_gate(graph, node) and _is_hidden(graph, node)]


def _is_gate(graph: GraphModel, node: NodeRecord) -> bool:
    """Whether it weighs another computed value, as in an LSTM or in attention."""
    scope = graph.owner_of(node.id)
    readers = [scope.nodes[n] for n in scope.children(node.id)]
    readers += [
        scope.nodes[n] for r in readers if r.type == "Dropout" for n in scope.children(r.id)
    ]
    return any(
        reader.type in ("Mul", "MatMul", "DotGeneral")
        and all(scope.parents(parent) or scope.name for parent in scope.parents(reader.id))
        for reader in readers
    )


def _scheme_for(activations: Sequence[str]) -> str:
    return "glorot" if activations and set(activations) <= set(SQUASHING) else "he"


def _names(nodes: Sequence[NodeRecord]) -> str:
    return listed([node.name for node in nodes], most=3)


def _cause(
    graph: GraphModel, code: str, nodes: Sequence[NodeRecord], message: str, fix: Fix | None
) -> Finding:
    names = [node.name for node in nodes if node.id in graph.nodes]
    return Finding(code, "warning", names or [graph.losses()[0].name], message, fix)
