"""How a model's output turns into a class by its threshold, for those who write that out."""

from dataclasses import dataclass

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.document.threshold import Threshold
from gradloom.core.evaluation.hand_built import prediction_node
from gradloom.core.evaluation.readout import readout
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import product
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder
from gradloom.core.tasks import METRICS
from gradloom.core.training.steps.program import scored_loss


@dataclass(frozen=True)
class Decision:
    """A threshold, and how to read the output that it applies to."""

    threshold: Threshold
    positive: int
    width: int
    """The output's values in a row. A lone one speaks for the second class."""
    are_probabilities: bool


def decision_of(document: Document) -> Decision | None:
    """None without a threshold, and unless the output scores the classes once for each row."""
    graph, threshold, positive = document.graph, document.threshold, document.positive_class
    if threshold is None or positive is None or (output := prediction_node(graph)) is None:
        return None
    scored = scored_loss(graph)
    try:
        lowered = lower(graph, Feeder(is_final=True), training=False)
        lowered.require(graph.ancestors([output.id]))
        if not isinstance(value := lowered.results[output.id,], Value):
            return None
        reading = readout(document, output, scored[0] if scored else None)
    except GraphError:  # the export names the fault
        return None
    width, has_labels = product(value.shape[1:]), document.preprocessing is not None
    if not value.rank or not isinstance(width, int) or value.dtype not in (*FLOATS, None):
        return None
    is_fitted_as_number = scored is not None and not METRICS[scored[1].name].scores_classes
    if width == 1:
        fits = not is_fitted_as_number or (has_labels and reading.are_probabilities)
    else:
        is_one_answer = value.shape[reading.class_axis] == width
        fits = is_one_answer and (has_labels or (width == 2 and not reading.has_one_each))
    return Decision(threshold, positive, width, reading.are_probabilities) if fits else None
