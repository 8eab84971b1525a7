"""Upgrades a document that was read from format version 1. Nothing past the loader knows of it."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from gradloom.core.base.dtypes import FLOATS, convert
from gradloom.core.data.table import name_key
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values
from gradloom.core.document.model import Model
from gradloom.core.document.sources import ColumnUse, FileData, Holdout, Role
from gradloom.core.document.split_history import PlainSplit, SplitHistory
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import Shape
from gradloom.core.lowering.input_binding import array_type
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder, Lowered
from gradloom.core.nodes.losses import class_axes


def upgrade_nodes(model: Model) -> None:
    _write_out_infinities(model)
    # A loss that lacks its axis hides the shapes of all that follows it.
    while _set_class_axes(model):
        pass


def _write_out_infinities(model: Model) -> None:
    """Write infinity for a Constant beyond its dtype, as -1e9 is in a float16 mask."""
    for graph in model.graph.scopes():
        for node in graph.of_type("Constant"):
            if (dtype := node.settings["dtype"]) in FLOATS:
                exact = np.array(node.settings["value"], np.float64)
                held = convert(exact, dtype, node.name, may_overflow=True).astype(np.float64)
                if (overflowed := np.isinf(held) & np.isfinite(exact)).any():
                    graph.set_settings(node.id, {"value": np.where(overflowed, held, exact)})


def _set_class_axes(model: Model) -> bool:
    """Set the axis of each CrossEntropy that would not find its old one. True if there was any."""
    root = model.graph
    unset = {
        node.id: parents
        for graph in root.scopes()
        for node in graph.of_type("CrossEntropy")
        if node.settings["axis"] is None and _may_tie(graph, parents := graph.parents(node.id))
    }
    if not unset:
        return False
    stored = {node_id: array_type(array) for node_id, array in input_values(model).items()}
    lowered = lower(root, Feeder(stored, is_final=True))
    axes = _old_axes(lowered, unset)
    for node_id, axis in axes.items():
        root.owner_of(node_id).set_settings(node_id, {"axis": axis})
    return bool(axes)


def _may_tie(graph: GraphModel, parents: list[int]) -> bool:
    """Whether two class axes might fit. Most losses get flat labels, and need no lowering."""
    if len(parents) != 2:
        return False
    labels = graph.nodes[parents[1]]
    return labels.type != "Input" or len(labels.settings["shape"]) > 1


def _old_axes(lowered: Lowered, losses: dict[int, list[int]]) -> dict[int, int]:
    """By the id of a loss, the axis that it took where both fitted, if its other Calls allow it."""
    loss_by_logits = defaultdict(list)
    for loss_id, (logits_id, _) in losses.items():
        loss_by_logits[logits_id].append(loss_id)
    wanted, allowed = defaultdict[int, set[int]](set), {loss_id: {1, -1} for loss_id in losses}
    for (*calls, node_id), logits in lowered.results.items():
        for loss_id in loss_by_logits.get(node_id, ()):
            labels = lowered.results.get((*calls, losses[loss_id][1]))
            if not (isinstance(logits, Value) and isinstance(labels, Value) and logits.rank):
                continue
            fitting = class_axes(logits.shape, labels.shape)
            if logits.rank != 2:  # where axis 1 is the last
                allowed[loss_id] &= set(fitting)
            old = -1 if logits.rank == 3 else 1
            now = lowered.inferred.get((*calls, loss_id), {}).get("axis")
            if (
                len(fitting) > 1
                and _can_be_tied(logits.shape[1:] + labels.shape[1:])
                and now != old
            ):
                wanted[loss_id].add(old)
    return {n: max(axes & allowed[n]) for n, axes in wanted.items() if axes & allowed[n]}


def _can_be_tied(lengths: Shape) -> bool:
    return len({length for length in lengths if isinstance(length, int)}) <= 1


def upgrade_version1(model: Model) -> None:
    """Upgrade the model of the document, or of one of its runs."""
    upgrade_nodes(model)
    _keep_split(model)
    _keep_dates_whole(model)
    _keep_texts_out(model)


def _keep_texts_out(model: Model) -> None:
    """No feature was a text: labels stay labels, and free text is not proposed."""
    source, fitted = model.data_source, model.preprocessing
    if not isinstance(source, FileData) or fitted is None or fitted.window:
        return
    uses = source.columns
    if not source.named("feature"):
        roles: dict[str, Role] = {encoder.name: "feature" for encoder in fitted.features}
        roles |= {encoder.name: "target" for encoder in fitted.targets}
        listed = {name_key(use.name) for use in uses}
        uses += tuple(
            ColumnUse(name, role, has_parts=False)
            for name, role in roles.items()
            if name_key(name) not in listed
        )
    labelled = {name_key(encoder.name) for encoder in fitted.features if encoder.classes}
    uses = tuple(
        replace(use, kind=use.kind or "category") if name_key(use.name) in labelled else use
        for use in uses
    )
    model.data_source = replace(source, columns=uses)
    model.preprocessing = fitted


def _keep_dates_whole(model: Model) -> None:
    """A date feature was one number, and the graph's Input is sized for that."""
    if isinstance(source := model.data_source, FileData):
        uses = (
            replace(use, has_parts=use.role != "feature" or use.kind != "date")
            for use in source.columns
        )
        fitted = model.preprocessing
        model.data_source = replace(source, columns=tuple(uses))
        model.preprocessing = fitted


def give_runs_their_starts(document: Document) -> None:
    """Give imported values to the runs without weights, which version 1 saved without any."""
    holders = [document, *(run.setup for run in document.runs.by_age() if run.has_weights)]
    for run in document.runs.values():
        for holder in () if run.has_weights else holders:
            run.setup.weights.share_starts(holder.weights)


def _keep_split(model: Model) -> None:
    """Keep version 1's split of single rows, whose training rows it did not record."""
    source, holdout = model.data_source, Holdout()
    if isinstance(source, FileData):
        is_ordered = bool(source.holdout.ordered)
        holdout = replace(source.holdout, ordered=is_ordered, group="", groups_copies=False)
        model.data_source = replace(source, holdout=holdout)
    if source is not None and model.progress.step:
        settings = model.training
        is_ordered = bool(holdout.ordered or (isinstance(source, FileData) and source.window))
        drawn = PlainSplit(settings.seed, settings.validation, holdout.test, is_ordered)
        model.split_history = SplitHistory(unlisted=drawn)
