"""Finds a graph's prediction and target, and has each evaluated step store them for the host."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from gradloom.core.graph.generators import find_gan
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.primitives.reductions import ArgExtreme
from gradloom.core.ir.primitives.storage import AssignRow, Variable
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lowered import Lowered

_MOST_STORED = 1 << 16
"""The elements in a table, unless one batch has more."""
_MOST_SCORES_A_BATCH = 1 << 20
"""Beyond this, as in a language model, only the chosen classes leave the device."""

Form = Literal["scores", "choices", "logits", "probabilities", "values"]
"""A score for each class; the class chosen; a yes's logit, or its probability; anything else."""

_FORMS: dict[str, Form] = {
    "CrossEntropy": "scores",
    "BinaryCrossEntropyWithLogits": "logits",
    "BinaryCrossEntropy": "probabilities",
}


class Comparison(NamedTuple):
    """The nodes that give the prediction and the target."""

    prediction: int
    target: int
    loss: int
    is_inferred: bool = False
    """Whether the loss is built by hand, so that these are only the likeliest nodes."""


class AnswerTables(NamedTuple):
    """The variables that hold the last few steps' predictions and targets."""

    predictions: Variable
    """For "scores", the classes are on the last axis."""
    targets: Variable
    form: Form

    @property
    def steps(self) -> int:
        return self.predictions.type.lengths[0]


def comparison(graph: GraphModel, fed: Collection[int]) -> Comparison | None:
    """What the first loss with a target compares. `fed` are the Inputs that hold examples."""
    if find_gan(graph) is not None:
        return None
    losses = graph.losses()
    for loss in losses:
        if len(parents := graph.parents(loss.id)) == 2:
            first, second = parents
            is_swapped = _has_weights(graph, [second]) and not _has_weights(graph, [first])
            if is_swapped and loss.type not in _FORMS:
                first, second = second, first
            return Comparison(first, second, loss.id)
    trained = graph.ancestors(loss.id for loss in losses)
    inputs = sorted(trained.intersection(fed))
    outputs = [p for output in graph.of_type("Output")[:1] for p in graph.parents(output.id)]
    for output in outputs:
        model = graph.ancestors([output])
        if any(graph.nodes[n].type == "Input" or _is_weighted(graph, n) for n in model - trained):
            break
        # An autoencoder's target is its own input, which the loss then reads past the model.
        redrawn = [n for n in inputs if (set(graph.children(n)) & trained) - model]
        if len(targets := [n for n in inputs if n not in model] or redrawn) == 1:
            return Comparison(output, targets[0], losses[0].id, True)
    found = [(node, n) for n in inputs if (node := _meeting(graph, n, inputs, trained)) is not None]
    return Comparison(*found[0], losses[0].id, True) if len(found) == 1 else None


def compared_values(
    graph: GraphModel, lowered: Lowered, compared: Comparison
) -> tuple[Value, Value, Form] | None:
    """A step's prediction and target and the prediction's form, if the two can be compared."""
    b, loss = lowered.builder, graph.nodes[compared.loss]
    prediction, target = (lowered.results.get((node,)) for node in compared[:2])
    if not isinstance(prediction, Value) or not isinstance(target, Value) or not target.type.size:
        return None
    form = _FORMS.get(loss.type, "values")
    if form == "scores":
        prediction = b.move_axis(prediction, lowered.settings_of(loss)["axis"], -1)
    elif prediction.type.size != target.type.size:
        if prediction.rank > 2 and prediction.shape[2:] == target.shape[1:]:
            prediction = b.move_axis(prediction, 1, -1)
        if not prediction.rank or prediction.type.size != target.type.size * prediction.shape[-1]:
            return None
        form = "scores"
    elif compared.is_inferred and _is_squashed(graph, compared):
        form = "logits"
    return prediction, target, form


def store_answers(
    graph: GraphModel, lowered: Lowered, compared: Comparison, cursor: Value, capacity: int
) -> AnswerTables | None:
    """Emit the effects that store a step's prediction and target, if the two can be compared."""
    if (found := compared_values(graph, lowered, compared)) is None:
        return None
    b, (prediction, target, form) = lowered.builder, found
    if form == "scores" and prediction.type.size > _MOST_SCORES_A_BATCH:
        prediction, form = b.emit(ArgExtreme("max", prediction.rank - 1), prediction), "choices"
    steps = min(max(_MOST_STORED // max(prediction.type.size, 1), 1), capacity)
    row = cursor if steps == capacity else b.apply("minimum", cursor, steps - 1)
    tables = []
    for name, value in (("predictions", prediction), ("targets", target)):
        tables.append(Variable(name, TensorType((steps, *value.shape), value.dtype)))
        b.emit_all(AssignRow(tables[-1]), row, value)
    return AnswerTables(tables[0], tables[1], form)


def _is_weighted(graph: GraphModel, node_id: int) -> bool:
    node = graph.nodes[node_id]
    return bool(node.callees) or "trainable" in node.settings


def _has_weights(graph: GraphModel, nodes: list[int]) -> bool:
    return any(_is_weighted(graph, node_id) for node_id in graph.ancestors(nodes))


def _meeting(graph: GraphModel, target: int, inputs: list[int], trained: set[int]) -> int | None:
    """The last node that all of the model's answers pass before they meet this Input."""
    after = graph.descendants([target]) & trained
    answering = graph.descendants(n for n in inputs if n != target)
    met = {parent for node in after for parent in graph.parents(node)} & answering - after
    if not met:
        return None
    shared = set.intersection(*(graph.ancestors([node]) for node in met)) & answering
    last = [node for node in shared if shared.isdisjoint(graph.children(node))]
    while len(last) == 1 and graph.nodes[last[0]].type == "Log":
        last = list(graph.parents(last[0]))
    return last[0] if len(last) == 1 and _has_weights(graph, last) else None


def _is_squashed(graph: GraphModel, compared: Comparison) -> bool:
    """Whether a hand-built loss takes the prediction as a logit."""
    between = graph.descendants(graph.children(compared.prediction))
    between &= graph.ancestors([compared.loss])
    return any(graph.nodes[node].type in ("Sigmoid", "Softplus") for node in between)
