"""The public functions: analyze, fit and predict."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gradloom.core.analysis import Analysis, Finding, analyze_document, input_stats
from gradloom.core.api.compute_graph import ComputeGraph, LastFit
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, FileError, GraphError
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.base.schedules import Schedule
from gradloom.core.data import Dataset, load_dataset, origin_of
from gradloom.core.data.readers.frames import Readable, frame_of
from gradloom.core.document.document import Document
from gradloom.core.document.state import Group, TrainingSettings
from gradloom.core.evaluation.predictions import class_probabilities, predict_file
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.lowering.input_binding import named_arrays
from gradloom.core.training.reports import EpochReport
from gradloom.core.training.steps.rewind import NonFiniteError
from gradloom.core.training.trainer import Trainer

Data = Mapping[str, object]

_MOST_BYTES_KEPT = 1 << 25


@dataclass(frozen=True)
class Run:
    """What one call of `fit` measured."""

    device: str
    metric: str | None
    """What the epochs' scores are: "accuracy", "rmse", or None if no target can be told."""
    losses: list[float] = field(default_factory=list, repr=False)
    """One for each step."""
    epochs: list[EpochReport] = field(default_factory=list, repr=False)
    findings: list[Finding] = field(default_factory=list)
    """What went wrong, and why. A cause has what it explains in its `symptoms`."""
    best_epoch: int | None = None
    """With `patience`, the number of the epoch whose weights were kept."""

    has_diverged: bool = False
    """Whether the graph holds the last good weights, and not those that the run ended with."""
    verdict: str = "too short"
    """One of "learned", "learned little", "did not learn", "overfits", "too good to trust" and
    "too short", for the weights that the graph now holds."""
    summary: str = ""
    """The verdict in a sentence or two, with its figures."""
    headline: str | None = None
    """The metric to judge the run by: the chosen one, or the one that suits the task."""
    _headline_score: float | None = field(default=None, repr=False)

    @property
    def validation(self) -> dict[str, float]:
        """The kept weights' loss, metric and headline on the held-out rows; empty if unknown."""
        if not self.epochs or self.has_diverged:
            return {}
        last = next((e for e in self.epochs if e.epoch == self.best_epoch), self.epochs[-1])
        figures = {"loss": last.validation_loss, self.metric or "": last.validation_score}
        figures.setdefault(self.headline or "", self._headline_score)
        return {name: figure for name, figure in figures.items() if figure is not None}


def document_of(graph: ComputeGraph) -> Document:
    if not isinstance(graph, ComputeGraph):
        raise GraphError(
            f"Expected a ComputeGraph, not {graph!r:.80}. ComputeGraph.load opens one."
        )
    return graph._document


def training_data(
    document: Document, data: Data | None, settings: TrainingSettings
) -> Dataset | dict[int, Array]:
    """The arrays by Input id. With none given, the document's data set, if it has one."""
    if data is not None:
        return named_arrays(document.graph, data)
    if document.data_source is None:
        return {}
    return load_dataset(document, settings)


def optimizers_of(
    document: Document, optimizer: Optimizer | Mapping[str, Optimizer]
) -> tuple[Optimizer, tuple[Group, ...]]:
    """The main optimizer and the groups that `fit` is given. One optimizer serves all groups."""
    names = document.graph.groups()
    if not isinstance(optimizer, Mapping):
        return optimizer, tuple(
            Group(group.name) for group in document.training.groups_among(names)
        )
    if not names:
        raise DataError(
            "The graph has no optimizer groups, so it takes one optimizer. To make some, give its "
            "losses and layers a setting such as group='generator'."
        )
    if set(optimizer) != set(names):
        raise DataError(
            f"optimizer needs one entry for each group that a loss names: {names!r:.200}. "
            f"It has {list(optimizer)!r:.200}."
        )
    first, *others = (Group(name, own) for name, own in optimizer.items())
    return optimizer[first.name], (Group(first.name), *others)


def analyze(graph: ComputeGraph, data: Data | None = None, inference: bool = False) -> Analysis:
    """Find what is wrong with a graph, without running it. `data` is as for `fit`."""
    document = document_of(graph)
    try:
        given = training_data(document, data, document.training)
    except FileError:  # a graph whose data has moved can still be analysed
        given = {}
    if not isinstance(given, Dataset):
        return analyze_document(document, input_stats(given), inference)
    given.selections(document.graph)  # it refuses a column that is not there
    return analyze_document(document, given.summary.input_stats(document.graph), inference)


def fit(
    graph: ComputeGraph,
    data: Data | None,
    *,
    optimizer: Optimizer | Mapping[str, Optimizer],
    batch_size: int,
    epochs: int,
    seed: int = 0,
    device: str = "auto",
    validation: float = 0.0,
    schedule: Schedule | None = None,
    warmup_steps: int = 0,
    clip_norm: float | None = None,
    patience: int | None = None,
    metric: str | None = None,
    steps_per_epoch: int | None = None,
) -> Run:
    """Train `epochs` more epochs, after which the graph holds the weights.

    `data` maps Input names to arrays with one row an example; an Input that it leaves out keeps
    its stored value. None takes the data source of a graph from a file, if it has one.
    A graph with optimizer groups also takes an `optimizer` for each, by name and in turn order.
    `metric` names the headline, such as "auc", which `patience` then goes by.
    `device="auto"` follows the graph's own choice. Diverging or Ctrl-C keeps the last
    good weights; any other failure changes nothing.
    """
    document = document_of(graph)
    device = graph.device if device == "auto" else device
    main, groups = optimizers_of(document, optimizer)
    settings = TrainingSettings(
        main,
        batch_size,
        epochs,
        seed,
        device,
        validation,
        schedule,
        warmup_steps,
        clip_norm,
        patience,
        metric,
        groups,
        steps_per_epoch,
    )
    given = training_data(document, data, settings)
    trainer = Trainer(document, given, settings)
    graph._last_fit = LastFit(settings, _if_small(given))
    for note in trainer.notes:
        warnings.warn(note, stacklevel=2)
    losses: list[float] = []
    reports: list[EpochReport] = []
    try:
        for snapshot in trainer.run():
            losses += snapshot.losses.tolist()
            reports += snapshot.epochs
        result = trainer.result()
        final = None if trainer.headline == trainer.metric else trainer.final_score()
    except KeyboardInterrupt:
        document.adopt(trainer.learned())
        raise
    if result.steps or result.halt:
        document.adopt(trainer.learned(is_last=True))
    if result.halt is not None:
        raise NonFiniteError(result.halt)
    if result.divergence is not None:
        warnings.warn(result.divergence.message, stacklevel=2)
    best = result.best_epoch.epoch if result.best_epoch else None
    assert result.verdict is not None
    return Run(
        trainer.device,
        trainer.metric,
        losses,
        reports,
        result.findings,
        best,
        result.has_diverged,
        result.verdict.kind,
        result.verdict.message,
        trainer.headline,
        None if final is None else final.score,
    )


def _if_small(data: Dataset | dict[int, Array]) -> dict[int, Array] | None:
    if isinstance(data, Dataset) or not data:
        return None
    # A slice keeps the whole of its array alive.
    wholes = (a.base if isinstance(a.base, np.ndarray) else a for a in data.values())
    return data if sum(whole.nbytes for whole in wholes) <= _MOST_BYTES_KEPT else None


def readable(data: object) -> Readable | None:
    """The origin of a path or a DataFrame, and None for anything else."""
    if isinstance(data, str | os.PathLike):
        return origin_of(data if isinstance(data, str) else Path(data))
    return frame_of(data)


def predict(graph: ComputeGraph, data: Any, *, probabilities: bool = False) -> Any:
    """The graph's output, in inference mode, for arrays given by Input name.

    A file, a folder, or a pandas or polars DataFrame goes through the saved preprocessing instead,
    and gives one prediction a row in the target's own labels or units. Doubts about it, such as an
    unseen label, are warnings.

    With `probabilities`, it gives a dictionary instead: by label, each row's probability.
    """
    document = document_of(graph)
    answerer = graph._kept_plans.answerer()
    output: Any
    try:
        if type(data) is dict or (origin := readable(data)) is None:
            (output,), doubts = answerer.answer(data)
            if probabilities:
                predictor = Predictor(document, inference=answerer.inference)
                output, notes = class_probabilities(document, predictor, output)
                doubts = doubts + notes
        else:
            predictions = predict_file(
                document, origin, inference=answerer.inference, probabilities=probabilities
            )
            output = predictions.probabilities if probabilities else predictions.to_array()
            doubts = predictions.warnings
    finally:
        answerer.inference.release_large_plans()
    for warning in doubts:
        warnings.warn(warning, stacklevel=2)
    return output
