"""Drives a sweep: asks the study for settings, hands them to a pool, and keeps the results."""

import time
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from gradloom.core.base.errors import GradloomError
from gradloom.core.base.extras import require_extra
from gradloom.core.data import Dataset
from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import apply_values
from gradloom.core.document.runs import RunRecord, Trial, TrialState, best_trial
from gradloom.core.document.search_space import CategoricalDistribution
from gradloom.core.document.state import Checkpoint, known_device, whole_number
from gradloom.core.sweeps.addresses import endpoint_of
from gradloom.core.sweeps.archive import StudyFolder
from gradloom.core.sweeps.events import TrialEvent
from gradloom.core.sweeps.messages import SweepSetup, TrialReport, TrialSpec
from gradloom.core.sweeps.pools import LocalPool, RayPool, TrialPool
from gradloom.core.sweeps.space import SearchSpace
from gradloom.core.sweeps.start import fingerprint, starting_point, sweep_metric
from gradloom.core.training.steps.program import scored_loss

_CALL_SECONDS = 0.1
_CHECKPOINTS = 20
_SPARED_SHARE = 0.25
"""Of its epochs, for which no trial is pruned."""


class Sweep:
    """A search over the document's search space, which leaves the document alone.

    `study` is a folder from which a sweep resumes: its ended trials come as the first events.
    `seed` is that of the proposals. It and `device` default to the document's.
    """

    def __init__(
        self,
        document: Document,
        dataset: Dataset | None,
        *,
        trials: int,
        workers: int | None = None,
        ray: str | None = None,
        study: Path | None = None,
        seed: int | None = None,
        prune: bool = True,
        device: str | None = None,
    ) -> None:
        require_extra("optuna", "sweep", "A sweep")
        if ray is not None:
            require_extra("ray", "ray", "A sweep on a cluster")
            endpoint_of(ray)
        from gradloom.core.sweeps.study import OptunaStudy

        self._space = SearchSpace(document)
        self.total = min(whole_number("trials", trials, 1), self._space.size)
        """Fewer than were asked for, if there are no more different ones."""
        workers = None if workers is None else whole_number("workers", workers, 1)
        seed = document.training.seed if seed is None else seed
        self.metric = sweep_metric(document, dataset)
        self._shared = SweepSetup(
            starting_point(document),
            dataset,
            known_device(document.training.device if device is None else device),
            -(-self._most_epochs(document) // _CHECKPOINTS),
        )
        self._prunes = prune
        self.ended: dict[int, RunRecord] = {}
        self.best: RunRecord | None = None
        self._running: dict[int, RunRecord] = {}
        self._events: dict[tuple[str, int], TrialEvent] = {}
        self._pool: TrialPool | None = None
        with ExitStack() as stack:
            self._archive = (
                StudyFolder(study, fingerprint(document, dataset, prune)) if study else None
            )
            if self._archive:
                stack.callback(self._archive.close)
            with self._archive.reading() if self._archive else nullcontext():
                self._study = OptunaStudy(self._space, self.metric, seed, self._archive)
                # A study that names no metric has ranked its trials by that of the loss node.
                scored = scored_loss(document.graph)
                self.metric = self._study.metric or (scored[1].name if scored else "loss")
                self._shared = replace(self._shared, metric=self.metric)
                self._resume()
            self._cut_off = [n for n in sorted(self._study.open) if n <= self.total]
            self.total = max(self.total, len(self.ended) + len(self._cut_off))
            if left := self.total - len(self.ended):
                shared = self._shared
                self._pool = (
                    RayPool(shared, workers, ray) if ray else LocalPool(shared, workers, left)
                )
                stack.callback(self._pool.close)
            self._resources = stack.pop_all()

    @property
    def finished(self) -> bool:
        return len(self.ended) >= self.total and not self._events

    def advance(self) -> list[TrialEvent]:
        """What has happened since the last call. It waits about 0.1 s for something to."""
        if (pool := self._pool) is not None and len(self.ended) < self.total:
            with self._archive.writing() if self._archive else nullcontext():
                self._fill(pool)
                for report in pool.poll(0 if self._events else _CALL_SECONDS):
                    self._hear(pool, report)
        events, self._events = self._events, {}
        return list(events.values())

    def close(self) -> None:
        """Ends the trials that are running. A resumed sweep starts them over."""
        self._pool = None
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _most_epochs(self, document: Document) -> int:
        varied = self._space.distributions.get("epochs")
        if varied is None:
            return whole_number("A sweep's epochs", document.training.epochs, 1)
        return int(
            max(varied.values) if isinstance(varied, CategoricalDistribution) else varied.high
        )

    def _resume(self) -> None:
        for number in self._study.points:
            if self._archive and (number not in self._study.open or self._archive.holds(number)):
                stored = self._archive.load(number)
                kept = stored.setup
                learned = Checkpoint(
                    kept.values,
                    kept.moments,
                    kept.progress,
                    kept.preprocessing,
                    kept.split_history,
                    kept.input_ranges,
                )
                setup = self._setup(number, learned if stored.has_weights else None)
                self._account(number, replace(stored, setup=setup))

    def _fill(self, pool: TrialPool) -> None:
        deadline = time.monotonic() + _CALL_SECONDS
        while pool.has_room and len(self.ended) + len(self._running) < self.total:
            number = self._cut_off.pop(0) if self._cut_off else self._study.propose()
            values = self._space.values(self._study.points[number])
            trial = Trial(1, number, self._space.named(values), metric=self.metric)
            setup = self._setup(number)
            run = RunRecord(number, f"Trial {number}", setup, outcome="unfinished", trial=trial)
            self._running[number] = run
            self._events["began", number] = TrialEvent("began", run)
            pool.start(TrialSpec(number, values))
            if time.monotonic() > deadline:
                break

    def _setup(self, number: int, learned: Checkpoint | None = None) -> Document:
        setup = self._shared.start.without_history(tensors=learned is not None)
        with suppress(GradloomError):  # its worker meets the same, and fails the trial
            apply_values(setup, self._space.values(self._study.points[number]))
        if learned is not None:
            setup.adopt(learned)
        return setup

    def _hear(self, pool: TrialPool, report: TrialReport) -> None:
        number, run = report.number, self._running.get(report.number)
        if run is None or run.trial is None:
            return  # it has been pruned
        if report.curves.step or not report.error:  # a crash has no curves to give
            trial = replace(run.trial, device=report.device)
            run = replace(run, curves=report.curves, figures=report.figures, trial=trial)
        if report.outcome is not None:
            self._end(run, "failed" if report.error else "complete", report)
        elif self._is_pruned(run, report):
            pool.stop(number)
            self._end(run, "pruned", report)
        else:
            self._running[number] = run = _scored(run, "running", report)
            self._events["epoch", number] = TrialEvent("epoch", run)

    def _is_pruned(self, run: RunRecord, report: TrialReport) -> bool:
        if not (self._prunes and report.is_checkpoint) or report.score is None:
            return False
        epoch = report.figures.epoch
        self._study.report(report.number, epoch, report.score)
        is_spared = epoch < _SPARED_SHARE * run.setup.training.epochs
        return not is_spared and self._study.lags(report.number)

    def _end(self, run: RunRecord, state: TrialState, report: TrialReport) -> None:
        number = report.number
        run = replace(
            _scored(run, state, report),
            outcome=report.outcome or "stopped early",
            headline=report.headline,
        )
        if best_trial([run, self.best or run]) is run:
            run = replace(run, setup=self._setup(number, report.learned))
        if self._archive:
            self._archive.store(number, run)
        del self._running[number]
        self._account(number, run)

    def _account(self, number: int, run: RunRecord) -> None:
        """Count an ended trial, and tell the study.

        It comes after storing the run, so that a kill between the two loses nothing.
        """
        assert run.trial is not None
        if number in self._study.open:
            self._study.tell(run.trial)
        self.ended[number] = run
        self._events["ended", number] = TrialEvent("ended", run)
        rivals = [run, self.best] if self.best else [run]
        self.best = best_trial(rivals)
        for beaten in (rival for rival in rivals if rival is not self.best and rival.has_weights):
            self.ended[beaten.id] = beaten.without_weights()
            if self._archive:
                self._archive.store(beaten.id, self.ended[beaten.id])


def _scored(run: RunRecord, state: TrialState, report: TrialReport) -> RunRecord:
    assert run.trial is not None
    return replace(
        run, trial=replace(run.trial, state=state, score=report.score, error=report.error)
    )
