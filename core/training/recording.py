"""Gathers a trainer's snapshots into curves, and keeps them in the document as a run."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gradloom.core.document.curves import BY_EPOCH, Curves, Series
from gradloom.core.document.document import Document
from gradloom.core.document.headline import Headline
from gradloom.core.document.runs import Metrics, Outcome, RunRecord
from gradloom.core.document.state import Progress, TrainingSettings
from gradloom.core.edits.differences import differences
from gradloom.core.training.reports import Snapshot

_MOST_NAMED_CHANGES = 3

Layers = Mapping[str, tuple[float, float | None]]
"""The gradient norm and update ratio of each layer, by name."""

_POINTS_FOR_ALL_LAYERS = 16_384
_EMPTY = Series()


class Recording:
    """One run's curves, which carry on from the document's and may span several trainers."""

    def __init__(
        self,
        document: Document,
        settings: TrainingSettings,
        metric: str | None,
        followed: str | None,
    ) -> None:
        """`metric` is that of the epochs' scores, and `followed` that of their headlines."""
        self.settings, self.metric, self.followed = settings, metric, followed
        self.final: Headline | None = None
        """The final score, once the run has one."""
        self.curves = document.curves
        self.run_id: int | None = None
        """Known once it has been kept."""
        self._first_step = max(self.curves.step, document.progress.step)
        self._trainer_progress = Progress()
        earlier = (
            run for run in reversed(document.runs.by_age()) if run.curves.is_like(self.curves)
        )
        self._setup = next((run.setup.without_history(tensors=False) for run in earlier), None)

    def follow(self, setup: Document) -> None:
        """Note the setup that training goes on with. A change is marked on the curves."""
        before, self._setup = self._setup, setup.without_history(tensors=False)
        if before is None or not self.curves.step:
            return
        changes = [
            difference.brief
            for difference in differences(before, setup)
            if difference.kind != "renamed" and difference.subject != "epochs"
        ]
        if len(changes) > _MOST_NAMED_CHANGES:
            changes[_MOST_NAMED_CHANGES:] = [f"and {len(changes) - _MOST_NAMED_CHANGES:,} more"]
        if changes:
            self.curves = self.curves.marked(", ".join(changes))

    def add(self, snapshot: Snapshot, layers: Layers | None = None) -> None:
        self.curves = _extended(self.curves, snapshot, layers or {}, self.metric, self.followed)
        self._trainer_progress = snapshot.progress

    def keep(self, document: Document, outcome: Outcome, trained: Document | None = None) -> None:
        """Store the run so far, once the document has adopted what was learned.

        If it has been edited since the trainer began, `trained` is the copy that was not.
        """
        if self.curves is document.curves and self.run_id is None:
            return  # not one step was made
        setup = (trained or document).without_history()
        # With patience, or after diverging, the weights are those of an earlier step.
        reached, kept = self._trainer_progress, setup.progress
        kept_step = kept.step if kept.optimizer == reached.optimizer else 0
        step = self.curves.step - max(0, reached.step - kept_step)
        if (went_back_to := step if step < self.curves.step else None) != self.curves.kept_step:
            self.curves = replace(self.curves, kept_step=went_back_to)
        document.curves = self.curves
        self._store(document, setup, outcome, step)

    def announce(self, document: Document, trained: Document) -> None:
        """List the run, before any of its weights have come back."""
        self._store(
            document, trained.without_history(tensors=False), "unfinished", self.curves.step
        )

    def so_far(self, run: RunRecord) -> RunRecord:
        """The stored run, with what has been added since."""
        return replace(run, curves=self.curves, figures=_figures(self.curves, self.curves.step))

    def _store(self, document: Document, setup: Document, outcome: Outcome, step: int) -> None:
        runs = document.runs
        setup.training = self.settings
        setup.positions.put_all(
            {n: p for n, p in document.positions.items() if setup.positions.get(n, p) is not p}
        )
        run = None if self.run_id is None else runs.get(self.run_id)
        if run is None:
            self.run_id = runs.next_id
            run = RunRecord(self.run_id, runs.next_name(), setup, first_step=self._first_step)
        runs.keep(
            replace(
                run,
                setup=setup,
                curves=self.curves.compact(),
                # A run that fell back on its start has earned none.
                figures=_figures(self.curves, step) if step > self._first_step else Metrics(),
                outcome=outcome,
                headline=self.final,
                is_edited=run.is_edited or bool(differences(run.setup, setup)),
            )
        )


def _figures(curves: Curves, step: int) -> Metrics:
    """The metrics of the last epoch that had ended by this step."""
    ends = np.concatenate([getattr(curves, name).steps for name in ("epoch", *BY_EPOCH)])
    ends = ends[ends <= step]
    if not len(ends):
        return Metrics()
    end = ends.max()
    values = {name: getattr(curves, name).at(end) for name in BY_EPOCH}
    return Metrics(round(float(curves.epochs_at(end))), **values)


def _extended(
    curves: Curves, snapshot: Snapshot, layers: Layers, metric: str | None, followed: str | None
) -> Curves:
    if followed != curves.headline_metric:
        curves = replace(curves, headline=Series(), validation_headline=Series())
    if metric != curves.metric:
        curves = replace(curves, metric=metric, score=Series(), validation_score=Series())
    progress, epochs = snapshot.progress, snapshot.epochs
    step = max(curves.step + len(snapshot.losses), progress.step)
    ends = [epoch.step + step - progress.step for epoch in epochs]
    last_epoch = max(curves.epochs + len(epochs), progress.epoch)
    at = (snapshot.measurement or progress).step + step - progress.step
    most = max(_POINTS_FOR_ALL_LAYERS // max(len(layers), 8), 64)
    norms, ratios = (
        {
            # The limits differ a little, so that many layers are not all thinned at one moment.
            name: known.get(name, _EMPTY).with_point(at, sizes[i], most - place % 16)
            for place, (name, sizes) in enumerate(layers.items())
        }
        for i, known in enumerate((curves.gradient_norms, curves.update_ratios))
    )
    earlier = _terms_by(list(epochs[-1].loss_terms) if epochs else [], curves.loss_terms)
    terms = {
        name: term.extended(ends, [epoch.loss_terms[name] for epoch in epochs])
        for name, term in earlier.items()
    }
    return Curves(
        metric,
        step,
        epoch=curves.epoch.extended(ends, _counting_to(last_epoch, len(epochs))),
        batch_loss=curves.batch_loss.extended(
            _counting_to(step, len(snapshot.losses)), snapshot.losses
        ),
        loss_terms=terms if epochs else curves.loss_terms,
        marks=curves.marks,
        headline_metric=followed,
        kept_step=curves.kept_step if step == curves.step else None,
        gradient_norms=norms or curves.gradient_norms,
        update_ratios=ratios or curves.update_ratios,
        **{
            name: getattr(curves, name).extended(ends, [getattr(epoch, name) for epoch in epochs])
            for name in BY_EPOCH
        },
    )


def _terms_by(names: list[str], known: Mapping[str, Series]) -> dict[str, Series]:
    """The curves so far of these losses or groups. A lone new name for a lost one is a rename."""
    gone = [term for name, term in known.items() if name not in names]
    is_renamed = len(gone) == 1 and len(names) == len(known)
    return {name: known.get(name, gone[0] if is_renamed else _EMPTY) for name in names}


def _counting_to(last: int, count: int) -> range:
    return range(last - count + 1, last + 1)
