"""Finds, reads and sets a document's knobs: the settings that a sweep can vary."""

from collections.abc import Mapping
from typing import Any

from gradloom.core.errors import DataError, GraphError, suggestion
from gradloom.core.graph.document import Document
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.training_knobs import TRAINING_KNOBS, training_values, with_values
from gradloom.core.graph.variations import Choices, Knob, Variation
from gradloom.core.nodes.settings import Setting

_ALIASES = {"lr": "learning_rate"}
_FIXED = {
    "validation": "trials can be compared only on the same validation rows",
    "device": "it says where trials run, not what they learn",
}


def knob_name(document: Document, knob: Knob) -> str:
    """Like 'learning_rate' or 'hidden.units'; in a subgraph, 'block/layer.units'."""
    if knob.node_id is None:
        return knob.setting
    home = document.graph.owner_of(knob.node_id)
    return f"{_prefix(home)}{home.nodes[knob.node_id].name}.{knob.setting}"


def find_knob(document: Document, text: str) -> Knob:
    text, graph = text.strip(), document.graph
    if (name := _ALIASES.get(text, text)) in TRAINING_KNOBS:
        return Knob(None, name)
    if text in _FIXED:
        raise DataError(f"{text} cannot vary, because {_FIXED[text]}.")
    levels = (*graph.subgraphs.values(), graph)
    nodes = {_prefix(g) + node.name: node for g in levels for node in g.nodes.values()}
    owner, _, setting = (text, "", "") if text in nodes else text.rpartition(".")
    path = graph.path_of(owner)
    node = nodes.get(owner) or (path and graph.node(path[-1]))
    if node:
        declared = node.declaration.settings if node.declaration else {}
        if setting in declared:
            return Knob(node.id, setting)
        known = [f"{owner}.{name}" for name in declared]
        listed = f" It has {', '.join(known)}." if known else f" A {node.type} has none."
        hint = suggestion(text, known) if suggestion(setting, declared) else listed
        raise GraphError(f"{text!r:.80} is no setting of '{node.name}'.{hint}", [node.name])
    known = [f"{name}.{setting}" for name, node in nodes.items() for setting in node.settings]
    hint = suggestion(text, [*TRAINING_KNOBS, *known]) or (
        f" Name a node's as NODE.SETTING, or one of {', '.join(training_knobs(document))}."
    )
    raise GraphError(f"There is no setting {text!r:.80}.{hint}")


def knob_setting(document: Document, knob: Knob) -> Setting | None:
    """Its declaration, or None if its node is gone or has become a type without it."""
    if knob.node_id is None:
        return TRAINING_KNOBS.get(knob.setting)
    if not document.graph.holds(knob.node_id):
        return None
    declaration = document.graph.node(knob.node_id).declaration
    return declaration.settings.get(knob.setting) if declaration else None


def declared_setting(document: Document, knob: Knob) -> Setting:
    if (setting := knob_setting(document, knob)) is None:
        raise GraphError(f"There is no setting {knob.setting!r:.80} to vary.")
    return setting


def marks_of(document: Document) -> dict[Knob, Variation]:
    """The variations that are in force: training settings first, and then by node."""
    knobs = [knob for knob in document.variations if knob_setting(document, knob)]
    knobs.sort(key=lambda knob: (-1 if knob.node_id is None else knob.node_id, knob.setting))
    return {knob: document.variations[knob] for knob in knobs}


def effective_knobs(document: Document) -> set[str]:
    """The training settings that count under some optimizer and schedule that a trial may get."""
    choices = [
        {name: value}
        for name in ("optimizer", "schedule")
        if isinstance(marked := document.variations.get(Knob(None, name)), Choices)
        for value in marked.values
    ]
    setups = (with_values(document.training, choice) for choice in [{}, *choices])
    return {"seed"}.union(*map(training_values, setups))


def training_knobs(document: Document) -> list[str]:
    """The training settings to offer: those that would have an effect, and any that is marked."""
    effective = effective_knobs(document)
    return [n for n in TRAINING_KNOBS if n in effective or Knob(None, n) in document.variations]


def knob_value(document: Document, knob: Knob) -> Any:
    """None for a setting that the present optimizer or schedule lacks."""
    if knob.node_id is not None:
        return document.graph.node(knob.node_id).settings[knob.setting]
    return {"seed": document.seed, **training_values(document.training)}.get(knob.setting)


def apply_values(document: Document, values: Mapping[Knob, Any]) -> None:
    """One edit."""
    training = {knob.setting: value for knob, value in values.items() if knob.node_id is None}
    with document.journal.transaction():
        document.training = with_values(document.training, training)
        document.seed = training.get("seed", document.seed)
        for knob, value in values.items():
            if knob.node_id is not None:
                document.set_settings(knob.node_id, {knob.setting: value})


def _prefix(graph: GraphModel) -> str:
    return "" if graph.name is None else f"{graph.name}/"
