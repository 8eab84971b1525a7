"""Measures the time and memory that each node takes in a real training step."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gradloom.core.analysis.costs import NodeCost, example_types, summarize
from gradloom.core.base.dtypes import Array
from gradloom.core.base.garbage import collection_paused
from gradloom.core.data import Dataset
from gradloom.core.document.document import Document
from gradloom.core.document.state import TrainingSettings
from gradloom.core.engine.base import Executable
from gradloom.core.engine.plan import Plan
from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.instructions.control import Repeat
from gradloom.core.engine.plan.memory import view_uses
from gradloom.core.graph.keys import Path
from gradloom.core.ir.types import tensor_bytes
from gradloom.core.lowering.input_binding import array_type, fit_rows
from gradloom.core.training.batches import BatchIndices
from gradloom.core.training.inspection.attribution import NO_NODE, path_of, shares, with_phases
from gradloom.core.training.steps.program import StepProgram
from gradloom.core.training.steps.stepper import Stepper
from gradloom.core.training.trainer import Trainer

Clock = Callable[[], float]

_MOST_REPEATS = 64
_SECONDS_A_PART = 3e-4
_SECONDS_A_RUN = 0.02
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 15
_SECONDS_IN_ALL = 1.0


@dataclass(frozen=True)
class StepCost:
    """A node's time and memory in one step. The phases are in seconds."""

    forward: float = 0.0
    backward: float = 0.0
    update: float = 0.0
    working_bytes: int = 0
    """Of the values and gradients that it stores, although others reuse their room."""
    state_bytes: int = 0
    """Of its weights, running statistics and optimizer moments."""

    @property
    def seconds(self) -> float:
        return self.forward + self.backward + self.update

    @property
    def memory_bytes(self) -> int:
        return self.working_bytes + self.state_bytes

    def __add__(self, other: "StepCost") -> "StepCost":
        return StepCost(**{name: own + vars(other)[name] for name, own in vars(self).items()})


@dataclass(frozen=True)
class StepProfile:
    """The costs of a training step, node by node."""

    nodes: list[NodeCost]
    """As in the model summary, and last the one that stands for no node."""
    costs: Mapping[Path, StepCost]
    """That of a Call or While includes its nodes'. The empty path has the total."""
    device: str
    batch_size: int | None
    """None without data, when a step takes the stored values."""
    arena_bytes: int
    """The working memory that the step needs, given reuse."""

    def cost_at(self, path: Path) -> StepCost:
        return self.costs.get(path, StepCost())


def profile_step(
    document: Document, data: Dataset | Mapping[int, Array], clock: Clock = time.perf_counter
) -> StepProfile:
    """Profile a step on a copy. Raises whatever the next step of training would."""
    graph, settings = document.graph, document.training
    trainer = Trainer(document, data, replace(settings, epochs=max(settings.epochs, 1)))
    trainer.advance(1)
    settings = replace(settings, device=trainer.device)  # `auto` goes by the whole run's length
    del trainer
    dataset = data if isinstance(data, Dataset) else None
    arrays = fit_rows(graph, data.arrays(graph) if isinstance(data, Dataset) else data)
    rows = dataset.split.training if dataset else np.arange(len(next(iter(arrays.values()), [0])))
    batch_size = min(settings.batch_size, len(rows))
    changes = (dataset.augmented(graph), dataset.units(graph)) if dataset else (None, None)
    stepper = _IdleStepper(document, arrays, settings, batch_size, _MOST_REPEATS, 1, *changes)
    step, executable = stepper.load_step(batch_size)
    indices = BatchIndices(np.resize(rows, (_MOST_REPEATS, batch_size)))
    times = _Stopwatch(executable, clock).measure(lambda: stepper.ready(indices))
    costs: dict[Path, StepCost] = defaultdict(StepCost)
    for path, cost in (
        *_time_costs(executable.plan, times),
        *_working_memory(executable.plan),
        *_state_memory(step, settings),
    ):
        for depth in range(len(path) + 1):
            costs[path[:depth]] += cost
    types = example_types(document, {n: array_type(array) for n, array in arrays.items()})
    nodes = [*summarize(graph, types).nodes, NodeCost(NO_NODE, "(no node)", "", None)]
    return StepProfile(
        nodes,
        dict(costs),
        stepper.device,
        batch_size if arrays else None,
        executable.plan.arena_size,
    )


class _IdleStepper(Stepper):
    """Steps with a learning rate of 0, so that no amount of timing makes the weights diverge."""

    def load_step(self, batch_size: int) -> tuple[StepProgram, Executable]:
        step = self._plans.step(batch_size, training=True)
        program = step.finish(self._updater, self._settings.clip_norm)
        return step, self._engine.load(with_phases(program, step.losses, step.gradients.values()))

    def ready(self, indices: BatchIndices) -> None:
        self._updater.write_coefficients(self._engine, range(indices.steps), np.zeros_like)
        self._start(indices, 0)


class _Stopwatch:
    def __init__(self, executable: Executable, clock: Clock) -> None:
        self._executable, self._clock = executable, clock
        self._nothing = self._linked([])
        self._parts = [self._linked([member]) for member in executable.plan.instructions]

    @collection_paused()
    def measure(self, ready: Callable[[], None]) -> list[float]:
        """Each instruction's seconds, scaled so that together they take as long as a whole step.

        Instructions run in their order, since each overwrites what earlier ones no longer need.
        `ready` prepares for up to _MOST_REPEATS steps.
        """
        self._round(ready, 1, [1] * len(self._parts))  # fills the caches
        whole, *alone = self._round(ready, 1, [1] * len(self._parts))
        steps = _repeats(_SECONDS_A_RUN, whole)
        repeats = [
            _repeats(_SECONDS_A_PART, seconds) if _can_repeat(instruction) else 1
            for instruction, seconds in zip(self._executable.plan.instructions, alone, strict=True)
        ]
        rounds: list[list[float]] = []
        until = self._clock() + _SECONDS_IN_ALL
        while len(rounds) < (_MOST_ROUNDS if self._clock() < until else _FEWEST_ROUNDS):
            rounds.append(self._round(ready, steps, repeats))
        whole, *alone = map(statistics.median, zip(*rounds, strict=True))
        scale = whole / (sum(alone) or 1)
        return [seconds * scale for seconds in alone]

    def _round(self, ready: Callable[[], None], steps: int, repeats: Sequence[int]) -> list[float]:
        """The seconds of a whole step, and then those of each instruction."""
        overhead = statistics.median(self._timed(self._nothing, 1) for _ in range(7))

        def net(launch: Callable[[int], None], count: int) -> float:
            return max(self._timed(launch, count) - overhead, 0) / count

        ready()
        whole = net(self._executable.launch, steps)
        self._executable.run(
            0
        )  # raises any fault, after which the engine would have cut work short
        ready()
        return [whole, *map(net, self._parts, repeats)]

    def _timed(self, launch: Callable[[int], None], count: int) -> float:
        started = self._clock()
        launch(count)
        self._executable.engine.fetch(
            self._executable.placement.faults, 0, (), "int64"
        )  # waits for it
        return self._clock() - started

    def _linked(self, instructions: Sequence[Instruction]) -> Callable[[int], None]:
        executable = self._executable
        plan = replace(executable.plan, instructions=instructions)
        return executable.engine.link(plan, executable.placement)


def _repeats(wanted: float, seconds: float) -> int:
    return min(max(int(wanted / max(seconds, 1e-9)), 1), _MOST_REPEATS)


def _can_repeat(instruction: Instruction) -> bool:
    """Whether an instruction gives the same result when run again.

    Not if it overwrites one of its operands, as adding 1 to the cursor does.
    """
    if isinstance(instruction, Repeat):
        return False
    places = [
        view.buffer.variable or (view.buffer.is_temporary, view.buffer.start)
        for view in instruction.views()
    ]
    written = [view.buffer for view in instruction.written()]
    return all(places.count(buffer.variable or (True, buffer.start)) == 1 for buffer in written)


def _time_costs(plan: Plan, times: Sequence[float]) -> Iterator[tuple[Path, StepCost]]:
    for instruction, seconds in zip(plan.instructions, times, strict=True):
        for (path, phase), share in shares(instruction, plan.fault_sites).items():
            yield path, StepCost(**{phase: seconds * share})  # type: ignore[arg-type]


def _working_memory(plan: Plan) -> Iterator[tuple[Path, StepCost]]:
    for buffer in {view.buffer for views in view_uses(plan.instructions) for view in views}:
        if buffer.is_temporary:
            yield path_of(buffer.origin), StepCost(working_bytes=buffer.nbytes)


def _state_memory(step: StepProgram, settings: TrainingSettings) -> Iterator[tuple[Path, StepCost]]:
    for key, leaf in step.lowered.leaves.items():
        if leaf.role != "input":
            moments = settings.optimizer_of(step.groups.get(key, "")).moment_count
            copies = 1 + moments * (key in step.gradients)
            yield (*key.calls, key.node_id), StepCost(state_bytes=copies * tensor_bytes(leaf.type))
