"""Explains and mends the errors of a loss whose target is missing, or does not fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.findings import Finding
from gradloom.core.analysis.fixes import Configure, Fix, NewNode, Step, insertion
from gradloom.core.analysis.heads.head import CE, Head, head_at, is_activation, tensor_at
from gradloom.core.analysis.heads.recipes import suitable_head
from gradloom.core.analysis.heads.replacement import width_of
from gradloom.core.document.document import Document
from gradloom.core.ir.types import UNKNOWN_LENGTH, Shape, format_shape, quotient
from gradloom.core.nodes.losses import without_axis

_ACROSS, _DOWN = 220.0, 110.0
_ROW_WISE = ("Dense", "Dropout", "BatchNorm", "LayerNorm")


@dataclass(frozen=True)
class WireTarget:
    """An edit that connects an Input to a loss's second port. Given settings, it adds the Input."""

    loss: int
    source: int | Mapping[str, Any]

    def apply(self, document: Document) -> None:
        graph, source = document.graph, self.source
        if not isinstance(source, int):
            name = None if "target" in graph.nodes.by_name else "target"
            source = graph.add_node("Input", name, source).id
            if (place := document.positions.get(self.loss)) is not None:
                document.positions.put(source, (place[0] - _ACROSS, place[1] + _DOWN))
        graph.connect(source, self.loss, 1)


def explained(context: AnalysisContext, loss: Site, error: Finding) -> Finding:
    """An error of a top-level loss, with its deeper cause and fix where those can be told."""
    if error.code == "unconnected-input":
        return replace(error, fix=_wiring(context, loss))
    head = head_at(context, loss)
    if head is None or error.code not in ("shape-mismatch", "dtype-conflict"):
        return error
    if error.code == "shape-mismatch" and (unflattened := _unflattened(context, head)):
        return unflattened
    targets = head.targets
    if targets is None:
        return error
    if head.form == CE and targets.width == 1 and not targets.are_whole:
        guess = "They look like classes that were scaled." * targets.are_class_numbers
        message = (
            f"{loss.title} needs whole class numbers, but '{head.source.name}' holds fractions "
            f"{targets.span}. {guess or 'To predict a quantity, the model needs another loss.'}"
        )
        return replace(error, message=message, fix=suitable_head(context, head))
    has_scores = targets.are_class_numbers and width_of(context, head) == targets.classes
    is_other_form = targets.width != 1 if head.form == CE else has_scores
    if error.fix is None or (is_other_form and error.code == "shape-mismatch"):
        return replace(error, fix=suitable_head(context, head) or error.fix)
    return error


def _unflattened(context: AnalysisContext, head: Head) -> Finding | None:
    """The error for Dense layers that get pictures or sequences, with one target a row."""
    predicted, target = tensor_at(context, head.prediction), tensor_at(context, head.target)
    if predicted is None or target is None or predicted.rank < 3 or not 0 < target.rank < 3:
        return None
    is_one_hot = head.targets is not None and head.targets.kind == "one-hot"
    are_steps = head.form == CE and target.shape[1:] not in ((), (1,)) and not is_one_hot
    if quotient(predicted.shape[1:], target.shape[1:]) == 1 and head.form != CE:
        return None
    if are_steps and target.shape[1:] != predicted.shape[-1:]:
        return None
    site, first = head.scores, None
    while site.node.is_bypassed or site.node.type in _ROW_WISE or is_activation(site.node):
        first = site if site.node.type == "Dense" and not site.node.is_bypassed else first
        site = context.feeder(site, 0)
    source = None if first is None else context.feeder(first, 0)
    data = None if source is None else tensor_at(context, source)
    if first is None or data is None or data.rank < 3:
        return None
    message = (
        f"{first.title} gets {format_shape(data.shape)} and works on the last axis alone, so the "
        f"model gives {format_shape(predicted.shape)}: many answers for each row, where "
        f"'{head.target.name}' has one."
    )
    flatten, fix = NewNode("Flatten"), None
    if site.node.type in ("LSTM", "GRU", "RNN"):
        last = NewNode("SliceRange", {"axis": 1, "start": -1})
        label = f"Take the last step, and insert a Flatten before '{first.name}'"
        fix = insertion(first.graph, first.node.id, 0, label, last, flatten)
    elif all(isinstance(length, int) for length in data.shape[1:]):
        label = f"Insert a Flatten before '{first.name}'"
        fix = insertion(first.graph, first.node.id, 0, label, flatten)
    return Finding("shape-mismatch", "error", [first.name, head.loss.name], message, fix)


def _wiring(context: AnalysisContext, loss: Site) -> Fix | None:
    """A fix that gives a loss its target, if that is all that it lacks."""
    graph, document = context.graph, context.document
    if set(graph.edges.into(loss.node.id)) != {0}:
        return None
    inputs, fitted = graph.of_type("Input"), document.preprocessing
    features = graph.ancestors([loss.node.id])
    others = [node for node in inputs if node.id not in features]
    found = [node for node in others if node.settings["feed"] == "target"]
    found += [n for n in others if not n.settings["feed"] and not graph.children(n.id)]
    if fitted is not None and not fitted.targets:  # the features are what it redraws
        found += [node for node in inputs if node.id in features]
    steps: list[Step] = []
    is_bound = any(node.settings["feed"] for node in inputs)
    if found:
        target = found[0]
        if is_bound and not target.settings["feed"]:
            steps.append(Configure(target.id, {"feed": "target"}))
        label = f"Wire '{target.name}' to '{loss.name}'"
        return Fix(label, (*steps, WireTarget(loss.node.id, target.id)))
    if document.data_source is not None and not is_bound and inputs:
        # Inputs take the feeds by age only while none names one.
        steps.append(Configure(inputs[0].id, {"feed": "features"}))
    settings = {"feed": "target" if is_bound or steps else None, **_target_type(context, loss)}
    return Fix("Add the target's Input", (*steps, WireTarget(loss.node.id, settings)))


def _target_type(context: AnalysisContext, loss: Site) -> dict[str, Any]:
    predicted, fitted = tensor_at(context, context.feeder(loss, 0)), context.document.preprocessing
    shape: Shape = predicted.shape if predicted is not None and predicted.rank else ("batch", 1)
    if fitted is not None and fitted.targets:
        shape = (shape[0], len(fitted.targets))
    dtype = "float32" if predicted is None else predicted.dtype
    if loss.node.type == CE:
        dtype = "int64"
        shape = without_axis(shape, loss.node.settings["axis"] or -1) or shape
    names = ["batch", *(f"axis{axis}" for axis in range(1, len(shape)))]
    lengths = (name if n == UNKNOWN_LENGTH else n for n, name in zip(shape, names, strict=True))
    return {"shape": tuple(n if isinstance(n, int) else str(n) for n in lengths), "dtype": dtype}
