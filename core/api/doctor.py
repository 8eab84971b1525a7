"""The public `doctor` function, and its report."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from gradloom.core.analysis import Finding
from gradloom.core.api.compute_graph import ComputeGraph
from gradloom.core.api.functions import Data, document_of, optimizers_of, training_data
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.base.schedules import Schedule
from gradloom.core.cures.examination import Examination
from gradloom.core.cures.report import DEFAULT_SECONDS, SuspectRow
from gradloom.core.document.document import Document
from gradloom.core.document.state import TrainingSettings


@dataclass(frozen=True)
class Report:
    """What `doctor` found, and the mended graph."""

    verdict: str
    """On the graph as it was given, as `fit` words it."""
    summary: str
    causes: list[Finding]
    """One for each edit, in their order, and then those that no edit cures."""
    edits: list[str]
    before: dict[str, float]
    """The score on the held-out rows, by the metric's name. Empty if the graph cannot train."""
    after: dict[str, float]
    suspect_rows: list[SuspectRow] = field(repr=False)
    """The most suspect first."""
    graph: ComputeGraph = field(repr=False)
    """An untrained copy with the edits made."""
    settings: dict[str, Any] = field(repr=False)
    """The arguments of `fit` to train it with."""


def doctor(
    graph: ComputeGraph,
    data: Data | None = None,
    *,
    optimizer: Optimizer | Mapping[str, Optimizer] | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "auto",
    validation: float = 0.0,
    schedule: Schedule | None = None,
    warmup_steps: int = 0,
    clip_norm: float | None = None,
    patience: int | None = None,
    metric: str | None = None,
    steps_per_epoch: int | None = None,
    seconds: float = DEFAULT_SECONDS,
) -> Report:
    """Train candidate cures on copies for up to `seconds`, and report the fewest that work.

    The other arguments are those of `fit`. If the optimizer, the batch size and the epochs are all
    left out, so are the rest but `metric`, and the graph's own training settings count. `graph` is
    not changed.
    """
    document = document_of(graph)
    settings = own = document.training
    if metric is not None:
        settings = replace(own, metric=metric)
    if (optimizer, batch_size, epochs) != (None, None, None):
        main, groups = own.optimizer, own.groups
        if optimizer is not None:
            main, groups = optimizers_of(document, optimizer)
        settings = TrainingSettings(
            main,
            own.batch_size if batch_size is None else batch_size,
            own.epochs if epochs is None else epochs,
            seed,
            graph.device if device == "auto" else device,
            validation,
            schedule,
            warmup_steps,
            clip_norm,
            patience,
            metric,
            groups,
            steps_per_epoch,
        )
    examination = Examination(document, training_data(document, data, settings), settings, seconds)
    for _ in examination.run():
        pass
    found = examination.report()
    mended = document.without_history()
    mended.training = settings
    if found.cure is not None:
        found.cure.apply_to(mended)
    elif mended.progress.step:
        mended.reset_training()
    return Report(
        found.verdict.kind,
        f"{found.verdict.message} {found.summary}",
        list(found.causes),
        [edit.label for edit in found.edits],
        found.scores(found.before),
        found.scores(found.after or found.before),
        list(found.suspect_rows),
        ComputeGraph._around(mended, graph.device),
        _fit_arguments(mended),
    )


def _fit_arguments(document: Document) -> dict[str, Any]:
    settings = document.training
    arguments = {part.name: getattr(settings, part.name) for part in fields(settings)}
    del arguments["groups"]
    if groups := settings.groups_among(document.graph.groups()):
        arguments["optimizer"] = {group.name: settings.optimizer_of(group.name) for group in groups}
    return arguments
