"""The training loop, which `fit`, the command line, a sweep's trials and the window all iterate.

It yields about every 50 ms, so that whoever drives it can watch, pause or stop.
"""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis import Finding, Fix, split_muted
from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.run import (
    context_of,
    dead_parameter_names,
    training_errors,
)
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DeviceError, GradloomError, GraphError, RunError
from gradloom.core.base.garbage import collection_paused
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.data import Dataset
from gradloom.core.data.splits.partition import Partition
from gradloom.core.data.splits.sampling import Split, random_split
from gradloom.core.document.curves import Curves
from gradloom.core.document.document import Document
from gradloom.core.document.headline import Headline
from gradloom.core.document.runs import Outcome
from gradloom.core.document.state import Checkpoint, Group, Progress, TrainingSettings
from gradloom.core.document.value_ranges import Ranges
from gradloom.core.engine.plan.faults import FaultKind, KernelFaultError
from gradloom.core.graph.generators import find_gan
from gradloom.core.lowering.input_binding import fit_rows
from gradloom.core.tasks import ACCURACY, METRICS, PERPLEXITY
from gradloom.core.tasks.formulas import perplexity_of
from gradloom.core.training.batches import Batches, BatchIndices
from gradloom.core.training.bins import with_fitted_bins
from gradloom.core.training.cache_filling import CacheFiller, body_for_run
from gradloom.core.training.data_facts import DataFacts, facts_of
from gradloom.core.training.diagnosis.adversarial import (
    NO_PATIENCE,
    GanJudge,
    likeness_of,
    stands_for_gan,
)
from gradloom.core.training.diagnosis.assessment import Assessment, Assessor, Part
from gradloom.core.training.diagnosis.causes import health_fix
from gradloom.core.training.diagnosis.divergence import DivergenceGuard
from gradloom.core.training.diagnosis.health import Health
from gradloom.core.training.diagnosis.judge import Judge, Judgement, too_short
from gradloom.core.training.diagnosis.trend import LossTrend
from gradloom.core.training.headline import HeadlineChoice, has_class_target, has_plain_log_loss
from gradloom.core.training.inference.input_ranges import trained_ranges
from gradloom.core.training.means import Means
from gradloom.core.training.monitor import Monitor
from gradloom.core.training.recording import Recording
from gradloom.core.training.reports import EpochReport, RunResult, Snapshot
from gradloom.core.training.sampling.likeness import Likeness
from gradloom.core.training.scoring import Scorer
from gradloom.core.training.steps.probes import Watch
from gradloom.core.training.steps.rewind import NonFiniteError
from gradloom.core.training.steps.stepper import Logs, Stepper
from gradloom.core.training.steps.updates import resumed_progress
from gradloom.core.training.validation import Validator
from gradloom.core.training.verdict import FEWEST_STEPS

_CALL_SECONDS = 0.05
# The engine holds a table of all the rows that one run of steps takes.
_MOST_STEPS_A_RUN, _MOST_ROWS_A_RUN = 4096, 1 << 18
_BATCHES_TO_PREPARE = 4
"""With so many to validate, it pays to fold and pack the weights for them."""


class _Best(NamedTuple):
    """The best epoch so far, for early stopping."""

    rank: tuple[float, ...]
    report: EpochReport
    learned: Checkpoint


class Trainer:
    """One run of `settings.epochs` more epochs; an unfinished one counts as the first.

    `data` is a data set, or arrays by Input id. With none, each epoch is one step on the stored
    values. Iterate `run()`, and then ask for the `result()`. The document is left alone until it
    is given to `conclude`, or `learned()` to its `adopt`.

    `watch` adds the statistics that the window shows. `record` gathers the curves, which
    `conclude` and `checkpoint` then store as a run. Without `judged`, it ends with no verdict and
    none of the findings that come with one. A `split` takes the place of the data's own, and a
    `headline` that of the metric that suits the task.
    """

    @collection_paused()
    def __init__(
        self,
        document: Document,
        data: Dataset | Mapping[int, Array],
        settings: TrainingSettings,
        watch: bool = False,
        record: bool = False,
        judged: bool = True,
        split: Split | None = None,
        headline: str | None = None,
    ) -> None:
        dataset = data if isinstance(data, Dataset) else None
        arrays = data.arrays(document.graph) if isinstance(data, Dataset) else data
        arrays = fit_rows(document.graph, arrays)
        self._document = document.copy()
        self._document.training = settings
        self._dataset, self._facts, self._is_judged = dataset, facts_of(arrays), judged
        self._context = self._analyzed(columns=judged)
        _require_trainable(self._context)
        self._data = {document.graph.nodes[n].name: array for n, array in arrays.items()}
        partition = None if dataset is None else dataset.partition
        if split is not None:
            partition = None
        elif not arrays:
            split = random_split(1, replace(settings, validation=0.0))
        elif dataset is not None:
            split = dataset.split
        elif settings.validation or settings.epochs:
            partition = _partition(document, self._facts, settings)
            split = partition.split
        else:  # no row is held out or trained on, so none needs a fingerprint
            split = random_split(len(next(iter(arrays.values()))), settings)
        self.split = split
        self._split_history = None if partition is None else partition.history
        self.notes = [] if partition is None else list(partition.shortfalls)
        """Sentences on a split that is smaller than the settings ask for."""
        self._gan, self._arrays = find_gan(self._document.graph), arrays
        if self._gan is not None and settings.patience is not None:
            self.notes.append(NO_PATIENCE)
            settings = replace(settings, patience=None)
        self._batches = Batches(split, settings, dataset.rows_a_pass if dataset else None)
        self._preprocessing = dataset.preprocessing if dataset else None
        self.steps_per_epoch = self._batches.steps_per_epoch
        # It does not follow the epochs, so that a longer run can use a shorter one's plans.
        batch_size = self._batches.batch_size
        self._capacity = min(math.ceil(_MOST_ROWS_A_RUN / batch_size), _MOST_STEPS_A_RUN)
        fitted = with_fitted_bins(document, self._context.lowered, arrays, split.training)
        augmented = dataset.augmented(document.graph) if dataset else {}
        body, self.cache_note = body_for_run(fitted, arrays, augmented, settings.device)
        """A sentence on why the frozen layers run in every epoch, if the user can change that."""
        self._filling = None if body is None else CacheFiller(body, self._batches)
        self._stepper = Stepper(
            fitted,
            arrays,
            settings,
            batch_size,
            self._capacity,
            self.steps_per_epoch,
            augmented,
            dataset.units(document.graph) if dataset else None,
            len(split.validation) >= _BATCHES_TO_PREPARE * batch_size,
            Watch.DISPLAY if watch else Watch.HEALTH,
            has_class_target(dataset),
            body,
        )
        self.groups = [group.name for group in settings.groups_among(document.graph.groups())]
        """The optimizer groups, in the order of their turns."""
        self.metric = self._stepper.metric
        """That of the epochs' scores: accuracy or RMSE."""
        self._choice = HeadlineChoice(
            self._document.graph, self._stepper.comparison, self.metric, arrays, dataset
        )
        self.headline = headline or self._choice.headline(settings.metric, split)
        """The metric that the run leads with."""
        self._chosen, self._is_shown = settings.metric, record or watch
        is_wanted = self._is_shown or (self._chosen and (judged or settings.patience))
        self.followed = self.headline if is_wanted and self.headline != self.metric else None
        """The headline, if each epoch is scored by it as well. That takes some time."""
        self.progress = resumed_progress(document, settings.optimizer)
        if self.progress.position >= self._batches.epoch_rows:  # the data has shrunk
            self.progress = replace(self.progress, position=0)
        self.final_epoch = self.progress.epoch + settings.epochs
        self._first_step = self.progress.step
        self._means = Means()
        self._steps_a_call = _CALL_SECONDS / 2 / self._stepper.costs.step
        self._halt: RunError | None = None
        self._has_failed = self._is_set_back = False
        self.last_epoch: EpochReport | None = None
        self._stall: Finding | None = None
        self._patience = settings.patience
        self._best: _Best | None = None
        self._steps_planned = planned = settings.epochs * self.steps_per_epoch
        excused = partial(dead_parameter_names, self._context)
        self._health = Health(self._stepper.trained, excused, self._stepper.weight_norm)
        self._monitor = Monitor(self._stepper, self._health, batch_size, planned, watch)
        self._trend = LossTrend()
        self._loss_name = document.graph.losses()[0].name
        name_of = dataset.name_of if dataset else "row {}".format
        self._validator = Validator(
            self._stepper, self._batches, self._capacity, self._data, self._loss_name, name_of
        )
        self._steps_before = max(document.progress.step, document.curves.step)
        self._fixes: dict[str, Fix | None] = {}
        self._recording = (
            Recording(document, settings, self.metric, self.followed) if record else None
        )
        self._guard = DivergenceGuard(self._document, self._stepper, self._batches, self._trend)
        self._assessor = Assessor(self._document, self._stepper, self._batches, arrays, dataset)
        # Of a large vocabulary, only the likeliest token and the loss leave the engine.
        self._scores_by_loss = self.headline == PERPLEXITY.name and (
            has_plain_log_loss(document.graph) or not self._assessor.reads_probabilities
        )
        if self._chosen and self._chosen != self.metric and not self._scores_by_loss:
            self._assessor.require_answers_for(METRICS[self._chosen])
        has_threshold = document.threshold is not None
        self._scorer = Scorer(
            self._assessor,
            self._validator,
            self._batches,
            self.metric,
            self.followed,
            has_threshold,
            self._scores_by_loss,
        )
        is_unobserved = settings.patience is None and not self._scorer.reads_answers
        self._spans_epochs = self._batches.spans_epochs and is_unobserved
        self._groups = None if partition is None else partition.groups
        self._owes_verdict, self._owes_score = judged, True
        self._final: Headline | None = None
        self._judgement: Judgement | None = None

    def _analyzed(self, columns: bool) -> AnalysisContext:
        """The graph on this data. Only a verdict needs the `columns`' statistics."""
        if self._dataset is not None and columns:
            return context_of(
                self._document, self._dataset.summary.input_stats(self._document.graph)
            )
        return context_of(self._document, self._facts.stats(columns))

    @property
    def device(self) -> str:
        return self._stepper.device

    @property
    def finished(self) -> bool:
        """Whether it has made its last epoch, or its patience has run out."""
        waited = self.progress.epoch - self._best.report.epoch if self._best else 0
        return self.progress.epoch >= self.final_epoch or waited >= (self._patience or math.inf)

    @property
    def is_filling(self) -> bool:
        """Whether the frozen layers are part of the way through their one pass over the rows."""
        return self._filling is not None and self._filling.progress is not None

    @property
    def has_ended(self) -> bool:
        """Whether it has finished, or halted before a step that gives NaN or infinity."""
        return self.finished or isinstance(self._halt, NonFiniteError)

    @property
    def curves(self) -> Curves:
        """The document's, with this run's added if it is recorded."""
        return (self._recording or self._document).curves

    @property
    def findings(self) -> list[Finding]:
        """What the run has found so far, less what the document mutes. The result has more."""
        halt = [self._halt.finding] if isinstance(self._halt, NonFiniteError) else []
        stall = [self._stall] if self._stall else []
        found = self._validator.findings + list(map(self._with_fix, self._health.findings)) + stall
        found = found if self._gan is None else list(filter(stands_for_gan, found))
        diverged = [self._guard.finding] if self._guard.finding else []
        # A validation loss that rose with the training loss shows no memorising, and patience
        # goes back to before it rose.
        if diverged or self._patience is not None:
            found = [finding for finding in found if finding.code != "overfitting"]
        return halt + diverged + split_muted(self._document, found)[0]

    def _with_fix(self, finding: Finding) -> Finding:
        if finding.code not in self._fixes:
            self._fixes[finding.code] = health_fix(self._document, finding.code)
        return replace(finding, fix=self._fixes[finding.code])

    def run(self, stride: int | None = None) -> Iterator[Snapshot]:
        """Train until the run has ended. A snapshot also ends after every `stride` steps.

        NaN and divergence are outcomes, which `result` tells. Any other failure is raised.
        """
        while not self.has_ended:
            try:
                if stride is None:
                    snapshot = self.advance()
                else:
                    snapshot = self.advance(stride - self._steps_done % stride)
            except NonFiniteError:
                return
            except GradloomError:
                self._has_failed = True
                raise
            if self._recording is not None:
                self._recording.add(snapshot)
            yield snapshot

    @contextmanager
    def as_if_ended(self) -> Iterator[None]:
        """Assess and judge the weights that it would keep if it ended now."""
        with self._stepper.holding(self._best.learned.values if self._best else {}):
            yield

    def assess(self, part: Part, most_rows: int | None = None) -> Assessment | None:
        """The present weights' score on a fixed sample of a part; None if that has no rows.

        Large predictions, such as pictures, make the sample smaller than `most_rows`.
        """
        # Running text is assessed by perplexity anyway.
        other = None if self.headline in (self.metric, PERPLEXITY.name) else self.headline
        return self._assessor.assess(part, most_rows, other)

    def class_name(self, assessment: Assessment, index: int) -> str:
        """A class that is among an assessment's right answers, as the data has it."""
        return self._assessor.class_name(assessment, index)

    def judge(self, tries_rates: bool = True) -> Judgement:
        """The verdict and the findings for the weights as they stand, even if epochs remain.

        Once the run has ended, these are the weights that it keeps. Without `tries_rates`, no
        other rate is tried, and so none is blamed.
        """
        if self._gan is not None:
            return GanJudge(
                self._document,
                self._gan,
                self.likeness(),
                self._steps_before + self._steps_done,
                self.findings,
                self.last_epoch.loss_terms if self.last_epoch else {},
                self._context if self._is_judged else self._analyzed(columns=True),
            ).judgement()
        kept = self._guard.verdict or (self._best.learned if self._best and self.finished else None)
        return Judge(
            self._document,
            self._stepper,
            self._assessor,
            self._batches,
            self.findings,
            lambda: self._context if self._is_judged else self._analyzed(columns=True),
            kept.values if kept else {},
            self._steps_before,
            self._steps_done,
            self._steps_planned,
            self._guard.swing,
            self._chosen or self._choice.for_rare_classes or self._threshold_metric,
        ).judgement(tries_rates)

    def likeness(self) -> Likeness | None:
        """For a GAN, how like the training rows its present samples are."""
        if self._gan is None:
            return None
        present = self._document.without_history()
        if self._steps_done:
            present.adopt(self.learned())
        return likeness_of(present, self._gan, self._arrays, self._batches.training_rows)

    @property
    def _threshold_metric(self) -> str | None:
        return None if self._document.threshold is None else ACCURACY.name

    def final_score(self) -> Headline | None:
        """A finished run's headline on the validation rows, with its interval."""
        if not (self._owes_score and self.finished):
            return self._final
        self._owes_score = False  # an interrupt gives it up
        kept = self._best.report if self._best else self.last_epoch
        if kept is None or kept.validation_loss is None or self._guard.verdict is not None:
            return None
        if self.headline is not None:
            judged = self._judgement.validation if self._judgement else None
            fitted = self._preprocessing
            with self.as_if_ended():
                self._final = self._scorer.final(
                    self.headline,
                    judged.reading if judged else None,
                    self._groups,
                    is_series=fitted is not None and bool(fitted.window),
                )
        if self._scores_by_loss:
            score = perplexity_of(kept.validation_loss)
            known = self._final and self._final.as_interval_of(score)
            self._final = known or Headline(PERPLEXITY.name, score)
        elif self._final is not None and self.headline == self.metric:
            self._final = self._final.as_interval_of(kept.validation_score)
        return self._final

    def _unscored_judgement(self) -> Judgement | None:
        """That of a few uneventful steps, which are not worth planning an evaluation for."""
        # A layer that is new since the last run has had only this one's steps.
        steps = self._steps_done + (0 if self._stepper.draws_weights else self._steps_before)
        is_imported = self._document.is_trained and not self._steps_before
        is_eventful = self.findings or self._trend.has_fallen or not self._trend.is_calm
        if steps >= FEWEST_STEPS or is_imported or is_eventful or len(self.split.validation):
            return None
        return Judgement(too_short(steps, self._trend.figures), [])

    def result(self) -> RunResult:
        if self._owes_verdict and self.has_ended:
            self._owes_verdict = False  # an interrupt gives it up
            self._judgement = self._unscored_judgement() or self.judge()
        if self._is_shown:
            self.final_score()
        findings = self._judgement.findings if self._judgement else self.findings
        if not self._document.allows_fixes:
            findings = list(map(Finding.without_fix, findings))
        halt = findings[0] if isinstance(self._halt, NonFiniteError) else None
        has_diverged = self._guard.verdict is not None or self._is_set_back
        is_early = self.finished and self.progress.epoch < self.final_epoch
        outcome: Outcome = "finished" if self.finished else "unfinished"
        if halt or has_diverged or self._has_failed:
            outcome = "halted"
        elif is_early:
            outcome = "stopped early"
        best = self._best if self.finished and not has_diverged else None
        return RunResult(
            outcome,
            self._steps_done,
            findings,
            self.last_epoch,
            best.report if best else None,
            is_early,
            has_diverged,
            halt,
            self._guard.finding if self._guard.verdict is not None else None,
            self._judgement.verdict if self._judgement else None,
            self._final,
        )

    def conclude(self, document: Document) -> RunResult:
        """End the run, finished or not, and put its weights and its record into the document."""
        learned = self.learned()
        self._is_set_back = not self.finished and learned.progress != self.progress
        result = self.result()
        self._keep(document, learned, result.outcome)
        return result

    def checkpoint(self, document: Document) -> Document:
        """A copy of the document with the run so far, which is fit to save while it goes on."""
        copy = document.copy()
        self._keep(copy, self.learned(is_checkpoint=True), "unfinished")
        return copy

    def _keep(self, document: Document, learned: Checkpoint, outcome: Outcome) -> None:
        # A run that has gained nothing leaves the weights as they are, and so an untrained graph.
        if learned.progress.step and learned.progress != document.progress:
            document.adopt(learned)
        if self._recording is not None:
            self._recording.final = self._final
            self._recording.keep(document, outcome)

    def learned(self, is_checkpoint: bool = False, is_last: bool = False) -> Checkpoint:
        """The weights now; or with `patience`, at the end or for a checkpoint, the best epoch's.

        The last good weights take the place of any that have diverged. With `is_last` they are not
        copied, and the trainer is of no more use.
        """
        self._stepper.settle()
        best = self._best.learned if self._best and (self.finished or is_checkpoint) else None
        fallback = self._guard.fallback(best, is_checkpoint) if self._steps_done else None
        learned = (
            fallback or best or self._stepper.learned(self._steps_done, self.progress, is_last)
        )
        has_trained = self._steps_done and learned.progress != self._document.progress
        history = self._split_history if has_trained else None
        return replace(
            learned,
            preprocessing=self._preprocessing,
            split_history=history,
            input_ranges=self._input_ranges,
        )

    @cached_property
    def _input_ranges(self) -> dict[int, Ranges]:
        return trained_ranges(self._document, self._facts, self._batches.training_rows)

    def retune(self, optimizer: Optimizer, groups: tuple[Group, ...] | None = None) -> None:
        """Go on with other learning rates, or other settings of the same types of optimizer."""
        self._stepper.retune(optimizer, groups)

    def fill_cache(self) -> Iterator[tuple[int, int]]:
        """Run the frozen body on every row ahead of training. Yields the rows done, and all."""
        return iter(()) if self._filling is None else self._filling.fill()

    def advance(self, max_steps: int | None = None) -> Snapshot:
        """Train for about 50 ms.

        The good steps before a failing one are returned as usual; the next call then raises.
        """
        if self._halt is not None:
            raise self._halt
        deadline = time.perf_counter() + _CALL_SECONDS
        last_step = math.inf if max_steps is None else self.progress.step + max_steps
        losses, epochs = [np.empty(0)], list[EpochReport]()
        while not self.finished and self._halt is None and self.progress.step < last_step:
            share_left = (deadline - time.perf_counter()) / _CALL_SECONDS
            if share_left < 0.1 and len(losses) > 1:
                break
            wanted = min(self._steps_a_call * share_left, last_step - self.progress.step)
            to_look = self._guard.next_look - self._steps_done
            steps, before = min(max(int(wanted), 1), self._capacity, to_look), self.progress
            logs, batch_size = self._train(steps, steps >= int(wanted), is_alone=max_steps == 1)
            losses.append(logs.losses)
            epochs += self._account(before, logs, batch_size)
            if self.finished:
                self._guard.conclude(self._best and self._best.learned)
            elif isinstance(self._halt, NonFiniteError) and self._steps_done:
                self._guard.conclude_halt()
            elif self._steps_done == self._guard.next_look:
                self._guard.look(self._steps_done, self.progress)
        if self.finished and len(losses) > 1:
            self._stall = self._stepper.stall(self._steps_done)
        displayed = self._monitor.take_displayed()
        filled = None
        if self._filling is not None:
            filled = self._filling.progress
            self._stepper.expect_work(self._filling.work)
        snapshot = Snapshot(
            self.progress, np.concatenate(losses), epochs, displayed, self.findings, filled
        )
        if self._halt is not None and not len(snapshot.losses):
            raise self._halt
        return snapshot

    @property
    def _steps_done(self) -> int:
        return self.progress.step - self._first_step

    def _train(self, max_steps: int, is_timed: bool, is_alone: bool) -> tuple[Logs, int]:
        """Make one run of steps, up to any that fails. Returns their logs and batch size."""
        before, done = self.progress, self._steps_done
        last_epoch = self.final_epoch - 1 if self._spans_epochs else 0
        indices = self._batches.training(before.epoch, before.position, max_steps, last_epoch)
        if self._filling is not None:
            indices = self._filling.prepared(indices)
        watched = self._monitor.watches(done, indices.steps, indices.batch_size, is_alone)
        self._stepper.mark()
        try:
            with self._stepper.finishing(indices.batch_size, watched):
                started = time.perf_counter()
                logs = self._attempt(indices, done, watched)
                if isinstance(logs, Logs):
                    self.progress = self._after(indices)
            if not isinstance(logs, Logs):
                indices, logs = self._replay_until_failure(indices, watched)
                self.progress = self._after(indices)
            elif is_timed and indices.steps == max_steps:
                elapsed = max(time.perf_counter() - started, 1e-6)
                self._steps_a_call = indices.steps * _CALL_SECONDS / elapsed
        except BaseException:
            if self.progress is before:  # interrupted between the weights and the counters
                self._stepper.rewind()
            raise
        self._trend.add(logs.losses)
        self._monitor.follow(done, logs, indices.batch_size)
        return logs, indices.batch_size

    def _account(self, before: Progress, logs: Logs, batch_size: int) -> Iterator[EpochReport]:
        """Share these steps' logs among its epochs, and close those that they ended."""
        rows, start = self._batches.epoch_rows, 0
        for ended in range(1, self.progress.epoch - before.epoch + 1):
            end = (ended * rows - before.position) // batch_size
            self._means.add(logs.part(start, end), batch_size)
            yield self._close_epoch(before.epoch + ended, before.step + end)
            start = end
        self._means.add(logs.part(start), batch_size)

    def _attempt(
        self, indices: BatchIndices, done: int, watched: Mapping[int, Watch] = {}
    ) -> Logs | KernelFaultError | None:
        """These steps' logs, or their fault, or None if only a loss was not finite."""
        try:
            logs = self._stepper.train(indices, done, watched)
        except KernelFaultError as fault:
            return fault
        return logs if np.isfinite(logs.losses).all() else None

    def _replay_until_failure(
        self, indices: BatchIndices, watched: Mapping[int, Watch]
    ) -> tuple[BatchIndices, Logs]:
        """Find the failing step one at a time, then redo exactly the good ones before it."""
        self._stepper.rewind()
        done = self._steps_done
        for good in range(indices.steps):
            failing = BatchIndices(indices.rows[good : good + 1])
            if not isinstance(failure := self._attempt(failing, done + good), Logs):
                break
        else:
            raise DeviceError("A step failed once but not on replay, so the device is unreliable.")
        self._stepper.rewind()
        indices = BatchIndices(indices.rows[:good])
        logs = self._stepper.train(indices, done, {n: w for n, w in watched.items() if n <= good})
        if failure is not None and failure.site.kind is not FaultKind.NON_FINITE:
            self._halt = failure
        else:
            updated = failure.nodes[0] if failure else None
            finding = self._diagnose(failing, done + good, updated)
            self._halt = NonFiniteError(self._with_bad_row(finding, failing.rows[0]))
        return indices, logs

    def _diagnose(self, failing: BatchIndices, done: int, updated: str | None) -> Finding:
        rows = failing.rows[0]
        if self._filling is None or self._filling.body.is_finite(rows):
            return self._stepper.diagnose(failing, done, updated)
        # It began in the frozen body or before it, which only a step that runs the body can show.
        arrays = {n: np.asarray(array[rows]) for n, array in self._facts.arrays.items()}
        settings = replace(self._document.training, device="cpu")
        whole = Stepper(self._document, arrays, settings, len(rows), 1, 1)
        return whole.diagnose(BatchIndices(np.arange(len(rows))[None]), done, updated, rows)

    def _with_bad_row(self, finding: Finding, rows: Array) -> Finding:
        """The finding, with the row named if the data is at fault."""
        array = self._data.get(finding.nodes[0]) if finding.nodes else None
        if array is None:
            return finding
        is_bad = ~np.isfinite(array[rows].astype(np.float64)).reshape(len(rows), -1).all(axis=1)
        advice = f" Fill in or leave out row {rows[is_bad].min()}, and any like it."
        return replace(finding, message=finding.message + advice) if is_bad.any() else finding

    def _after(self, indices: BatchIndices) -> Progress:
        now = self.progress
        ended, position = divmod(now.position + indices.rows.size, self._batches.epoch_rows)
        draws = now.draws + indices.steps * self._stepper.is_random
        return Progress(now.optimizer, now.step + indices.steps, now.epoch + ended, position, draws)

    def _close_epoch(self, epoch: int, step: int) -> EpochReport:
        trained, self._means = self._means, Means()
        report = EpochReport(epoch, step, *trained.result(self.metric), None, None, trained.terms())
        # Held-out rows would only tell how the contest stands.
        self.last_epoch = report = report if self._gan else self._scorer.completed(report)
        self._health.epoch_ended(report, self._loss_name)
        rank = self._rank(report)
        if self._patience is not None and (self._best is None or rank < self._best.rank):
            self._best = _Best(rank, report, self._stepper.learned(self._steps_done, self.progress))
        return report

    def _rank(self, report: EpochReport) -> tuple[float, ...]:
        """A sort key by the chosen metric and then the loss. Validation figures come first."""
        is_validated = report.validation_loss is not None
        loss = report.loss if report.validation_loss is None else report.validation_loss
        score = report.leading_score(is_followed=self.followed is not None)
        if self._chosen is None or score is None:
            return not is_validated, math.inf, loss
        return not is_validated, METRICS[self._chosen].rank(score), loss


def _partition(document: Document, facts: DataFacts, settings: TrainingSettings) -> Partition:
    """Split the rows. Arrays that the prediction depends on are features, and the rest targets."""
    graph = document.graph
    output = graph.output_node()
    needed = graph.ancestors([output.id]) if output else set()
    return facts.partition(needed, settings, document.split_history)


def _require_trainable(context: AnalysisContext) -> None:
    if errors := training_errors(context):
        more = f" ({len(errors) - 1} more to fix.)" if len(errors) > 1 else ""
        raise GraphError(errors[0].message + more, errors[0].nodes)
    if not context.graph.main_losses():
        raise GraphError(
            "The graph has no loss, so there is nothing to train by. Add a loss such as "
            "CrossEntropy or MeanSquaredError, and wire the prediction and target to it."
        )
