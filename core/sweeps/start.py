"""The document that all trials start from, and what tells one sweep from another."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import cast

import msgspec
import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GradloomError, GraphError
from gradloom.core.base.lazy_arrays import LazyArray, blocks_of
from gradloom.core.base.windows import Windows
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import TARGET, as_encoders
from gradloom.core.data.splits.sampling import random_split
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import (
    hyperparameter_name,
    hyperparameter_setting,
    search_space_of,
)
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.search_space import Hyperparameter, distribution_text
from gradloom.core.document.state import Progress, TrainingSettings
from gradloom.core.formats.graph_file.entries import NodeEntry, SetupEntry, SubgraphEntry
from gradloom.core.formats.graph_file.to_file import leaf_entries, to_file
from gradloom.core.graph.generators import find_gan
from gradloom.core.lowering.input_binding import fit_rows
from gradloom.core.nodes.settings import Number
from gradloom.core.training.headline import HeadlineChoice, has_class_target
from gradloom.core.training.steps.answer_tables import comparison
from gradloom.core.training.steps.plans import Feeds, StepPlans
from gradloom.core.training.steps.program import scored_loss

_ALWAYS_SPELLED = 10
"""So many training settings are in every digest. Later ones count only if they are set."""
_LATER_SETTINGS = {
    "label_smoothing": 0,
    "rate_multiplier": 1,
    "group": "",
    "approximate": False,
    "gives_cell": False,
    "labels": (),
    "padding": None,
}
"""Node settings that older studies lack, with the values at which they stay out of a digest."""


def starting_point(document: Document) -> Document:
    """The document that every trial starts from.

    No trial gets a head start. Frozen weights always stay. If every trial can use them, so do
    the weights as they were imported, and those that were set and not trained since.
    """
    document.require_tensors()
    start = document.without_history()
    if not all(
        _suits_any_weights(document, hyperparameter) for hyperparameter in search_space_of(document)
    ):
        start.reset_training(keep_starts=False)
    elif document.progress.step:
        start.reset_training()
    start.progress = Progress()
    for table in (start.gradients, start.moments, start.search_space):
        for key in list(table):
            table.put(key, None)  # type: ignore[arg-type]
    return start


def data_owner(document: Document) -> Document:
    """The document to load the trials' data for. Weights that stay need their preprocessing."""
    start = starting_point(document)
    return document if start.values else start


def sweep_metric(document: Document, dataset: Dataset | None) -> str:
    """The name of the metric that trials are ranked by, or "loss" if the graph has none."""
    graph, chosen = document.graph, document.training.metric
    if find_gan(graph) is not None:
        raise GraphError(
            "A sweep ranks its trials by a score or a loss, and a GAN's losses do not say how good "
            "its samples are. Compare the samples of a few runs, or ask the doctor."
        )
    scored = scored_loss(graph)
    try:
        arrays = fit_rows(graph, dataset.arrays(graph)) if dataset else {}
        own: str | None
        if scored:
            own, compared = scored[1].name, comparison(graph, arrays)
        else:
            size = min(document.training.batch_size, len(dataset.features)) if dataset else 1
            feeds = Feeds.of(document, arrays, size, 1, has_classes=has_class_target(dataset))
            plans = StepPlans(graph, feeds)
            own, compared = plans.first.metric, plans.comparison
    except GradloomError:  # each trial meets the same, unless its values mend it
        return chosen or (scored[1].name if scored else "loss")
    split = dataset.split if dataset else random_split(1, TrainingSettings(validation=0.0))
    return HeadlineChoice(graph, compared, own, arrays, dataset).headline(chosen, split) or "loss"


def fingerprint(document: Document, dataset: Dataset | None, prune: bool) -> dict[str, str]:
    """Digests of all that decides the scores: not layout, paths, devices or the trial count.

    Saved studies hold these digests, so those of an unchanged sweep must never change.
    """
    start = starting_point(document)
    file = to_file(start.without_history(tensors=False), Path())
    scopes: list[SetupEntry | SubgraphEntry] = [file, *file.subgraphs]
    structure = [(list(map(_essentials, scope.nodes)), scope.edges) for scope in scopes]
    graph = structure, [subgraph.name for subgraph in file.subgraphs]
    data: list[object] = []
    if dataset is not None:
        data += *{**dataset.named_arrays, TARGET: dataset.target}.values(), *dataset.split
        data += _spelled(dataset.preprocessing), dataset.augmentation.digest_text.encode()
    search_space = search_space_of(document).items()
    return {
        "graph": _digest(_spelled_graph(graph, start)),
        "training settings": _digest([start.seed, _spelled_settings(start.training), prune]),
        "data": _digest(data),
        "variations": _digest(
            (hyperparameter_name(document, k), distribution_text(v)) for k, v in search_space
        ),
    }


def _spelled_graph(graph: tuple[object, ...], start: Document) -> Iterator[bytes]:
    """The JSON of `graph` with the values as its last item, a tensor at a time to spare memory."""
    yield msgspec.json.encode((*graph, []), order="deterministic").removesuffix(b"]]")
    for index, entry in enumerate(leaf_entries(start, start.values)):
        yield b"," * bool(index)
        yield msgspec.json.encode(entry, order="deterministic")
    yield b"]]"


def _essentials(node: NodeEntry) -> tuple[object, ...]:
    settings = dict(node.settings)
    if node.type == "CrossEntropy" and settings["axis"] is None:
        del settings["axis"]  # left to the shapes, it adds nothing to what they say
    for name in _LATER_SETTINGS.keys() & settings.keys():
        if settings[name] == _LATER_SETTINGS[name]:
            del settings[name]
    return node.id, node.name, node.type, settings, node.bypassed is True


def _spelled_settings(settings: TrainingSettings) -> bytes:
    settings = replace(settings, device="auto")
    parts = (
        f"{part.name}={getattr(settings, part.name)!a}"
        for place, part in enumerate(fields(settings))
        if place < _ALWAYS_SPELLED or getattr(settings, part.name) != part.default
    )
    return f"TrainingSettings({', '.join(parts)})".encode()


def _spelled(fitted: Preprocessing | None) -> bytes | None:
    """The preprocessing as text for a digest, with only what shapes the encoded rows."""
    if fitted is None:
        return None
    features, targets = (
        f"({', '.join(e.digest_text for e in as_encoders(group))}{',' * (len(group) == 1)})"
        for group in (fitted.features, fitted.targets)
    )
    columns = f"features={features}, targets={targets}"
    series = f"window={fitted.window}, time={fitted.time!a}"
    if fitted.horizon or fitted.series_id or fitted.known_ahead:
        series += f", {(fitted.horizon, fitted.series_id, fitted.known_ahead)!a}"
    return f"Preprocessing(task={fitted.task!a}, {columns}, {series})".encode()


def _suits_any_weights(document: Document, hyperparameter: Hyperparameter) -> bool:
    """Whether the same weights fit, and mean the same, at each of its values."""
    if hyperparameter.node_id is None:
        return hyperparameter.setting != "seed"
    return hyperparameter.setting == "trainable" or isinstance(
        hyperparameter_setting(document, hyperparameter), Number
    )


def _digest(parts: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray | Windows | LazyArray):
            digest.update(f"{part.dtype}{part.shape}".encode())
            for block in blocks_of(cast(Array, part)) if part.ndim else [np.asarray(part)]:
                digest.update(block.reshape(-1).view(np.uint8).data)
        else:
            digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return digest.hexdigest()
