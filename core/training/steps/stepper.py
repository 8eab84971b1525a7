"""Runs many steps at a time on an engine, and can take the last of those runs back."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gradloom.core.analysis import Finding
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import GraphError
from gradloom.core.base.interrupts import interrupt_deferred
from gradloom.core.base.limits import GpuMemoryError
from gradloom.core.base.optimizers import Optimizer
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import fitting_value, leaf_value, required_value
from gradloom.core.document.sources import Augmentation
from gradloom.core.document.state import Checkpoint, Group, Progress, TrainingSettings
from gradloom.core.document.untrained import lost_tensors
from gradloom.core.engine.base import Engine, Executable
from gradloom.core.engine.devices import cpu_engine, on_device
from gradloom.core.engine.plan import Plan
from gradloom.core.graph.keys import LeafKey
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Program
from gradloom.core.lowering.lowered import RANDOM_STATE, Leaf
from gradloom.core.training.batches import BatchIndices
from gradloom.core.training.frozen_body.body import FrozenBody
from gradloom.core.training.reports import Measurement
from gradloom.core.training.steps.answer_tables import AnswerTables
from gradloom.core.training.steps.batch_sources import (
    BatchSource,
    HeldBatches,
    StreamedBatches,
    data_variables,
    needs_streaming,
)
from gradloom.core.training.steps.bound import BoundSteps, keep_spare, take_spare
from gradloom.core.training.steps.costs import Costs, estimate_costs
from gradloom.core.training.steps.plans import (
    Copying,
    Evaluation,
    Feeds,
    Routine,
    Training,
    step_plans,
)
from gradloom.core.training.steps.probes import Watch, measurement
from gradloom.core.training.steps.program import CURSOR
from gradloom.core.training.steps.rewind import Replay
from gradloom.core.training.steps.stall import are_unchanged, relative_change, stall_finding
from gradloom.core.training.steps.updates import Optimizers, Updater, resumed_progress

# 2 ** 64 over the golden ratio, whose multiples set neighbouring seeds far apart.
_GOLDEN = 0x9E3779B97F4A7C15
_RATE_SAMPLES = 64
_CHECKPOINT_SHARE = 0.02
"""Of a run's time. A rewind makes the steps since the last one again."""
_QUICK_REPLAY = 0.05
_SHORTEST_GAP, _FIRST_GAP, _LATEST_FIRST = 0.25, 2.0, 5.0
"""Seconds between checkpoints. The first also has to be planned, and to touch fresh memory."""
_REUSED_BYTES, _REUSED_STEP = 1 << 20, 1e-4
"""Up to so much data and weights, and seconds a step, copying beats binding the plans anew."""
_ZERO = np.zeros((), np.int64)


class Logs(NamedTuple):
    """The loss and the score of each step of a run of steps."""

    losses: Array
    scores: Array
    measurements: Mapping[int, Measurement] = {}
    """By the place of their step, from 1."""
    terms: tuple[tuple[str, Array], ...] = ()
    """In training on several losses, each one's name and values; or each group's."""

    def part(self, start: int, end: int | None = None) -> "Logs":
        terms = tuple((name, values[start:end]) for name, values in self.terms)
        return Logs(self.losses[start:end], self.scores[start:end], {}, terms)


class _Stretch(NamedTuple):
    """All that it takes to make a run of steps again."""

    indices: BatchIndices
    done: int
    optimizers: Optimizers
    seconds: float
    """Of all steps from the checkpoint to its end."""


class Stepper:
    """Holds the weights and the data on an engine, and the executables that train and evaluate."""

    def __init__(
        self,
        document: Document,
        arrays: Mapping[int, Array],
        settings: TrainingSettings,
        batch_size: int,
        capacity: int,
        steps_per_epoch: int,
        augmented: Mapping[int, Augmentation] | None = None,
        units: Mapping[int, Array] | None = None,
        evaluates_often: bool = False,
        most_watched: Watch = Watch.HEALTH,
        has_classes: bool = False,
        body: FrozenBody | None = None,
    ) -> None:
        """By Input id, `augmented` gives the changes to make to its pictures while training, and
        `units` the factors that turn its errors into the data's own units. With `evaluates_often`,
        the weights are folded and packed before they are evaluated. The steps read what a `body`
        gives, and do not compute it."""
        self._settings = settings
        self._steps_per_epoch = steps_per_epoch
        self._start_progress = resumed_progress(document, settings.optimizer)
        # With the default training seed of 0, `fit` draws what `forward` would.
        self._seed = (document.seed + settings.seed * _GOLDEN) % 2**64
        self.capacity = capacity
        self._evaluation = Evaluation(batch_size, evaluates_often)
        given, arrays = arrays, body.feeds() if body else arrays
        unused = body.unused if body else frozenset()
        typed = {**given, **arrays}  # lowering needs the type of an Input that no step reads
        feeds = Feeds.of(document, typed, batch_size, capacity, augmented, units, has_classes)
        groups = tuple(group.name for group in settings.groups_among(feeds.groups))
        feeds = replace(feeds, stand_ins=body.stand_ins if body else {}, groups=groups)
        self._optimizers = {name: settings.optimizer_of(name) for name in ("", *groups)}
        self._data = feeds.data
        self._plans = plans = step_plans(document.graph, feeds)
        self._tables, self.comparison = plans.tables, plans.comparison
        self.metric = plans.first.metric
        lowered = plans.first.lowered
        leaves = lowered.leaves
        if not plans.first.gradients:
            raise GraphError(
                "No gradient reaches any trainable weight, so there is nothing to train. "
                "Wire a layer or a Parameter to the loss, and check that it is not frozen."
            )
        values = {
            key: required_value(document, leaf)
            for key, leaf in leaves.items()
            if key.node_id not in given and leaf.type.dtype is not None
        }
        self.trained = trained = [leaves[key] for key in plans.first.gradients]
        self.draws_weights = any(fitting_value(document, leaf) is None for leaf in trained)
        """Whether some layer starts untrained."""
        self._updater = Updater(document, self._optimizers, trained, capacity, plans.first.groups)
        self._replaced = {key: values[key] for key in lost_tensors(document, lowered)}
        """Once they are stored, these no longer count as lost."""
        values = {key: value for key, value in values.items() if key not in unused}
        self.is_random = lowered.is_random
        self._statistics = [leaves[key] for key in lowered.statistics]
        self.changing = trained + self._statistics
        self.start_values = {leaf.key: values[leaf.key] for leaf in self.changing}
        self._displaced: list[dict[Variable, Array]] = []
        program = plans.program(Training(batch_size), self._updater, settings.clip_norm)
        self._purpose = self._updater.signature, settings.clip_norm

        def settle_on(engine: Engine[Any]) -> Costs:
            # The costs are those of plain data, so that streaming changes nothing that they space.
            plan = plans.plan(
                Training(batch_size), self._updater, settings.clip_norm, engine.tuning
            )
            sizes, moments = [leaf.type for leaf in trained], settings.optimizer.moment_count
            costs = estimate_costs(program, plan, batch_size, sizes, moments)
            is_streamed = needs_streaming(arrays, engine, costs.step / batch_size)
            data = {**feeds.data, **data_variables(arrays, is_streamed, batch_size, capacity)}
            is_plain = data == feeds.data and not is_streamed
            self._plans = (
                plans if is_plain else step_plans(document.graph, replace(feeds, data=data))
            )
            spare = (
                take_spare(plans, self._purpose) if is_plain and engine.device == "cpu" else None
            )
            self._bound = spare or BoundSteps(engine)
            self._engine = engine = self._bound.engine
            held = sum(array.nbytes for array in (*arrays.values(), *values.values()))
            is_small = held <= _REUSED_BYTES and costs.step <= _REUSED_STEP
            self._is_reusable = is_small and engine.device == "cpu" and is_plain
            if engine.device != "cpu":
                self._reserve(batch_size, most_watched)
            engine.reserve(self._tables.rows(batch_size))
            self._updater.reserve_tables(engine)
            self._source: BatchSource = (
                StreamedBatches(engine, data, arrays)
                if is_streamed
                else HeldBatches(engine, data, arrays, copies=self._is_reusable)
            )
            for key, value in values.items():
                engine.write(leaves[key].variable, value)
            if spare or self._start_progress.step:  # or else they are the zeros that they start as
                self._updater.write_moments(engine)
            self._executable(Training(batch_size))
            return costs

        self.costs = self._own_costs = on_device(
            settings.device, program, settle_on, settings.epochs * steps_per_epoch
        )
        if body is not None:
            self.expect_work(body.work)
        self._has_saved = False
        """Until then, the starting values stand in for a checkpoint."""
        self._stretches: list[_Stretch] = []
        """Those since the checkpoint."""
        self._marked = 0
        self._is_rewinding = False

    def expect_work(self, work: int) -> None:
        """Have `costs` reckon with a frozen body that takes so much work to give a row."""
        self.costs = self._own_costs.with_work(work, self._evaluation.batch_size)

    def _reserve(self, batch_size: int, most_watched: Watch) -> None:
        """Take the memory of every later routine now, since a run cannot change its device.

        The largest arena comes first, so that none is outgrown. Shorter batches fit in it too.
        """
        steps = (Training(batch_size, watch) for watch in Watch if watch <= most_watched)
        routines: list[Routine] = [*steps, self._evaluation, Copying(is_back=False)]
        for routine in sorted(routines, key=lambda routine: -self._plan(routine).arena_size):
            self._executable(routine)

    @property
    def device(self) -> str:
        return self._engine.device

    @property
    def optimizer(self) -> Optimizer:
        return self._settings.optimizer

    def retune(self, optimizer: Optimizer, groups: tuple[Group, ...] | None = None) -> None:
        groups = self._settings.groups if groups is None else groups
        settings = replace(self._settings, optimizer=optimizer, groups=groups)
        optimizers = {name: settings.optimizer_of(name) for name in self._optimizers}
        self._updater.retune(optimizers)
        self._settings, self._optimizers = settings, optimizers

    def mark(self) -> None:
        """Make the present state the one that `rewind` returns to.

        Steps repeat exactly, so a checkpoint every so often and the steps since then will do.
        """
        gap = max(self.costs.checkpoint / _CHECKPOINT_SHARE, _SHORTEST_GAP)
        if not self._has_saved:
            gap = max(gap, _FIRST_GAP, min(self.costs.snapshot / _CHECKPOINT_SHARE, _LATEST_FIRST))
        if self._seconds_to_replay >= gap:
            self._executable(Copying(is_back=False)).run()
            self._has_saved, self._stretches = True, []
        self._marked = len(self._stretches)

    @property
    def _seconds_to_replay(self) -> float:
        return self._stretches[-1].seconds if self._stretches else 0

    def finishing(
        self, batch_size: int, watched: Mapping[int, Watch]
    ) -> AbstractContextManager[None]:
        """A context for `train`, in which Ctrl-C waits for the steps if a rewind would be slow."""
        if self._seconds_to_replay < _QUICK_REPLAY:
            return nullcontext()
        for watch in (Watch.NONE, *watched.values()):  # it must not wait for a compiler as well
            self._executable(Training(batch_size, watch))
        return interrupt_deferred()

    def rewind(self) -> None:
        """Return to the mark."""
        self._is_rewinding = True
        del self._stretches[self._marked :]
        if self._has_saved:
            self._executable(Copying(is_back=True)).run()
        else:
            for leaf in self.changing:
                self._engine.write(leaf.variable, self.start_values[leaf.key])
            self._updater.write_moments(self._engine)
        for indices, done, optimizers, _ in self._stretches:
            self._updater.retune(optimizers)
            self._prepare(indices, done)
            self._run(Training(indices.batch_size), indices.steps)
        self._updater.retune(self._optimizers)
        self._is_rewinding = False

    def settle(self) -> None:
        """Finish putting weights back, if an interrupt has cut that short."""
        self._put_back()
        if self._is_rewinding:
            self.rewind()

    def train(self, indices: BatchIndices, done: int, watched: Mapping[int, Watch] = {}) -> Logs:
        """Make these steps, after the `done` so far. Some are `watched`, by their place from 1."""
        started, size = time.perf_counter(), indices.batch_size
        self._prepare(indices, done)
        made, measurements = 0, {}
        for place, watch in sorted(watched.items()):
            if place - 1 > made:
                self._run(Training(size), place - 1 - made)
            self._run(probed := Training(size, watch), 1)
            step, made = self._start_progress.step + done + place, place
            measurements[place] = measurement(step, self._bound.outputs(probed))
        if indices.steps > made:
            self._run(Training(size), indices.steps - made)
        tables = self._plans.first.term_tables.items()
        terms = tuple((name, self._engine.read(table, indices.steps)) for name, table in tables)
        losses, scores, *_ = self._logs(indices)
        seconds = self._seconds_to_replay + time.perf_counter() - started
        self._stretches.append(_Stretch(indices, done, self._optimizers, seconds))
        return Logs(losses, scores, measurements, terms)

    def diagnose(
        self, indices: BatchIndices, done: int, updated: str | None, rows: Array | None = None
    ) -> Finding:
        """Replay the first of these steps, without its update, to find what is not finite.

        `rows` are the numbers by which to name its rows, if those are others.
        """
        for number, turn in enumerate(self._plans.first.turns):
            built = self._plans.step(indices.batch_size, training=True)
            update = partial(
                built.update, updater=self._updater, clip_norm=self._settings.clip_norm
            )
            replay = Replay(self._plans.graph, built, number, update)
            self._prepare(indices, done)
            next(self._source.stretches(1))
            with self._setting_aside(self._updater.variables() if number else ()):
                executable = self._load_once(replay.program)
                executable.run()
                outputs = executable.outputs()
            owners = [built.lowered.leaves[key].owner for key in turn.gradients]
            if replay.finds_cause(outputs) or updated in owners:
                break
        step = self._start_progress.step + done + 1
        rows = indices.rows[0] if rows is None and self._data else rows
        return replay.finding(step, rows, updated)

    def _load_once(self, program: Program) -> Executable:
        """A program whose changes do not matter. If it outgrows the GPU, it runs on a copy."""
        try:
            return self._engine.load(program)
        except GpuMemoryError:
            executable = cpu_engine().load(program)
        setup = executable.plan.setup
        for variable in executable.plan.variables - (setup.results if setup else frozenset()):
            executable.engine.write(variable, self._engine.read(variable))
        return executable

    def evaluate(self, indices: BatchIndices) -> Logs:
        is_full = indices.batch_size == self._evaluation.batch_size
        self._start(indices, 0)
        routine = self._evaluation if is_full else Evaluation(indices.batch_size)
        self._run(routine, indices.steps)
        return self._logs(indices)

    @property
    def answer_tables(self) -> AnswerTables | None:
        """Where evaluating stores the predictions and targets, if the graph has such."""
        self._executable(self._evaluation)
        return self._plans.answer_tables

    def answers(self, indices: BatchIndices) -> list[Array]:
        """Each full batch's loss and score, and its prediction and target if they are stored."""
        tables, logs = self.answer_tables, self.evaluate(indices)
        stored = (tables.predictions, tables.targets) if tables else ()
        return [
            logs.losses,
            logs.scores,
            *(self._engine.read(table, indices.steps) for table in stored),
        ]

    def untrained_values(self, document: Document) -> dict[LeafKey, Array]:
        """Freshly drawn weights, as if nothing had been learned or imported."""
        fresh = document.without_history(tensors=False)
        drawn = {leaf.key: leaf_value(fresh, leaf) for leaf in self.changing}
        return {key: value for key, value in drawn.items() if value is not None}

    @contextmanager
    def holding(self, values: Mapping[LeafKey, Array]) -> Iterator[None]:
        """Put these weights in the place of the present ones for a while."""
        others = {leaf.variable: values[leaf.key] for leaf in self.changing if leaf.key in values}
        with self._setting_aside(others):
            for variable, value in others.items():
                self._engine.write(variable, value)
            yield

    @contextmanager
    def restarted(self, values: Mapping[LeafKey, Array]) -> Iterator[None]:
        """For `try_steps`: start from these weights, or the present ones, and then undo it all."""
        with self._setting_aside(self._plans.state(self._updater)):
            for leaf in self.changing:
                if leaf.key in values:
                    self._engine.write(leaf.variable, values[leaf.key])
            self._updater.write_moments(self._engine, resumes=False)
            yield

    def try_steps(self, indices: BatchIndices, done: int, optimizer: Optimizer) -> Logs:
        """Make steps of a trial, at a constant rate."""
        self._updater.write_first_coefficients(self._engine, optimizer, done, indices.steps)
        self._start(indices, done)
        self._run(Training(indices.batch_size), indices.steps)
        return self._logs(indices)

    @contextmanager
    def _setting_aside(self, variables: Iterable[Variable]) -> Iterator[None]:
        depth = len(self._displaced)
        self._displaced.append({variable: self._engine.read(variable) for variable in variables})
        try:
            yield
        finally:
            self._put_back(depth)

    def _put_back(self, depth: int = 0) -> None:
        while len(self._displaced) > depth:
            for variable, value in self._displaced[-1].items():
                self._engine.write(variable, value)
            self._displaced.pop()

    def learned(self, done: int, progress: Progress, is_last: bool = False) -> Checkpoint:
        """With `is_last` it gives its own memory away, and is of no more use."""
        if is_last and not self._is_reusable:
            self._engine.retire()
        learned = self._updater.learned(self._engine, done, progress)
        statistics = {leaf.key: self._engine.read(leaf.variable) for leaf in self._statistics}
        if is_last and self._is_reusable:
            keep_spare(self._plans, self._purpose, self._bound)
        return replace(learned, values={**self._replaced, **learned.values, **statistics})

    def stall(self, done: int) -> Finding | None:
        """A finding if the `done` steps have left the weights as they were."""
        smallest_first = sorted(self.trained, key=lambda leaf: leaf.type.size)
        if not done or not are_unchanged(self._starts_and_ends(smallest_first)):
            return None
        rates = self.rate_factor(done), max(leaf.rate_multiplier for leaf in self.trained)
        return stall_finding(self.trained[0].owner, done, self._settings, *rates)

    def rate_factor(self, done: int) -> float:
        """The most that the schedule and the warm-up left of the rate in the `done` steps."""
        return float(self._rate_factors(np.linspace(0, done - 1, _RATE_SAMPLES)).max())

    def movement(self) -> float:
        """How far the weights are from the starting ones, as a share of their size."""
        return relative_change(self._starts_and_ends(self.trained))

    def weight_norm(self, leaf: Leaf) -> float:
        """That of its starting value."""
        return float(np.linalg.norm(self.start_values[leaf.key].astype(np.float64).ravel()))

    def _starts_and_ends(self, leaves: Iterable[Leaf]) -> Iterator[tuple[Array, Array]]:
        for leaf in leaves:
            yield self.start_values[leaf.key], self._engine.read(leaf.variable)

    def _rate_factors(self, done: Array) -> Array:
        """The learning rate's factor for the step that follows each of these counts."""
        settings = self._settings
        made = done + self._start_progress.step
        factors: Array = np.minimum((made + 1) / max(settings.warmup_steps, 1), 1)
        if settings.schedule is not None:
            with np.errstate(over="ignore"):  # a schedule can be over in next to no time
                factors *= settings.schedule.factors(made / self._steps_per_epoch)
        return factors

    def _prepare(self, indices: BatchIndices, done: int) -> None:
        steps = range(done, done + indices.steps)
        self._updater.write_coefficients(self._engine, steps, self._rate_factors)
        self._start(indices, done)

    def _start(self, indices: BatchIndices, done: int) -> None:
        if self.is_random:
            state = [self._seed, self._start_progress.draws + done]
            self._engine.write(RANDOM_STATE, np.array(state, np.uint64))
        places = self._source.start(indices.rows)
        if self._data:
            self._engine.write(self._tables.rows(indices.batch_size), places)
        self._engine.write(CURSOR, _ZERO)

    def _run(self, routine: Routine, steps: int) -> None:
        """Make the next of the steps that `_start` was given."""
        executable = self._executable(routine)
        for count in self._source.stretches(steps):
            executable.run(count)

    def _logs(self, indices: BatchIndices) -> Logs:
        losses = self._engine.read(self._tables.losses, indices.steps)
        return Logs(losses, self._engine.read(self._tables.scores, indices.steps))

    def _executable(self, routine: Routine) -> Executable:
        return self._bound.executable(routine, self._plan)

    def _plan(self, routine: Routine) -> Plan:
        clip_norm, tuning = self._settings.clip_norm, self._engine.tuning
        return self._plans.plan(routine, self._updater, clip_norm, tuning)
