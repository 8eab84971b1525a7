"""What a loss that is built by hand shows of a model: its prediction, and if it is of classes."""

from typing import NamedTuple

from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.training.steps.answer_tables import comparison

_OF_CLASSES = frozenset({"Softmax", "LogSoftmax", "OneHot"})
_OF_LOGITS = frozenset({"Sigmoid", "Softplus"})


class HandBuilt(NamedTuple):
    prediction: NodeRecord
    has_classes: bool
    is_fitted_as_number: bool
    """Whether the prediction meets the target as it is, so that it is no logit."""


def prediction_node(graph: GraphModel) -> NodeRecord | None:
    """The node whose value is the model's answer: the first Output, or the loss's prediction."""
    output = graph.output_node()
    if output is None or output.type == "Output":
        return output
    by_hand = hand_built(graph)  # what enters such a loss is an error, and no prediction
    return by_hand.prediction if by_hand else output


def hand_built(graph: GraphModel) -> HandBuilt | None:
    compared = comparison(graph, [node.id for node in graph.of_type("Input")])
    if compared is None or not compared.is_inferred:
        return None
    prediction, target = graph.nodes[compared.prediction], graph.nodes[compared.target]
    trained = graph.ancestors([compared.loss])
    # An Output's own Softmax or Sigmoid need not be on the way to the loss.
    start = [prediction.id] if prediction.id in trained else graph.parents(prediction.id)
    between = graph.descendants([*start, target.id]) & trained
    types = {graph.nodes[node_id].type for node_id in between} | {prediction.type}
    is_squashed = not types.isdisjoint(_OF_LOGITS)
    # Log-cosh has a Softplus as well, but of the difference.
    after_target = graph.descendants([target.id])
    squashes_alone = any(
        graph.nodes[node_id].type in _OF_LOGITS for node_id in between - after_target - set(start)
    )
    is_likelihood = "Sigmoid" in types and "Log" in types
    has_classes = not types.isdisjoint(_OF_CLASSES) or is_likelihood or squashes_alone
    return HandBuilt(prediction, has_classes, not (has_classes or is_squashed or "Log" in types))
