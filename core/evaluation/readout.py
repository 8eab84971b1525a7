"""What a classifier's output holds: scores or probabilities, and where its classes lie."""

from dataclasses import dataclass

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.ranges.interval import are_probabilities
from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import elements
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder
from gradloom.core.nodes.losses import AMBIGUOUS_AXIS


@dataclass(frozen=True)
class Readout:
    are_probabilities: bool
    class_axis: int = -1
    has_one_each: bool = False
    """Whether each value is an answer of its own, such as a yes or no for a pixel."""


def readout(document: Document, output: NodeRecord, loss: NodeRecord | None) -> Readout:
    """How to read a classifier's output.

    It goes by primitives and ranges, so a Reshape or a Call after a Sigmoid hides nothing.
    `output` is known to give one tensor, and `loss` compares a prediction with a target.
    """
    graph = document.graph
    lowered = lower(graph, Feeder(is_final=True), training=False)
    lowered.require(graph.ancestors([output.id]))
    context, value = (
        AnalysisContext(document, lowered, {}, inference=True),
        lowered.tensor(output.id),
    )
    is_bounded = are_probabilities(context.ranges.of[value])
    if loss is None or loss.is_bypassed or (loss.id,) not in lowered.results:
        problem = lowered.problems.get(loss.id) if loss else None
        if problem and problem.code == AMBIGUOUS_AXIS and value.rank > 2:
            raise GraphError(problem.message, problem.nodes)
        return Readout(is_bounded, _softmax_axis(context, value))
    parents = graph.parents(loss.id)
    prediction, target = map(lowered.tensor, parents)
    if loss.type == "CrossEntropy" and value.shape == prediction.shape:
        return Readout(is_bounded, lowered.settings_of(loss)["axis"])
    maker = context.index.maker(value)
    is_one_choice = (maker is not None and isinstance(maker.primitive, Softmax)) or any(
        graph.nodes[node_id].type == "OneHot" for node_id in graph.ancestors(parents[1:])
    )
    is_taken_as_such = loss.type == "BinaryCrossEntropy" and maker is context.index.maker(
        prediction
    )
    return Readout(
        is_bounded or is_taken_as_such,
        _softmax_axis(context, value),
        has_one_each=elements(value.shape) == elements(target.shape) and not is_one_choice,
    )


def _softmax_axis(context: AnalysisContext, value: Value) -> int:
    """The axis of the Softmax or LogSoftmax that gives this value, or else the last."""
    if (maker := context.index.maker(value)) is None:
        return -1
    site = context.site(maker)
    if site.node.type not in ("Softmax", "LogSoftmax"):
        return -1
    made, axis = context.lowered.results.get(site.path), int(site.node.settings["axis"])
    original = context.index.original
    is_as_made = isinstance(made, Value) and original(made) is original(value)
    return axis if is_as_made and axis % value.rank else -1
