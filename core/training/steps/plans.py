"""The plans of a graph's steps, each made on first use and kept for later runs.

A plan depends on the graph's structure and on shapes, but on no weight and no row. So another call
of `fit`, a copy of the graph or a trial at another rate only binds it to memory of its own.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace

from gradloom.core.base.dtypes import Array
from gradloom.core.base.garbage import collection_paused
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values
from gradloom.core.document.sources import Augmentation
from gradloom.core.engine.plan import Plan, plan_program
from gradloom.core.engine.plan.emitter import Tuning
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.storage import Assign, Variable
from gradloom.core.ir.program import Program
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.input_binding import array_type
from gradloom.core.training.steps.answer_tables import AnswerTables, comparison
from gradloom.core.training.steps.data_variables import DataVariable
from gradloom.core.training.steps.inferred_scores import Codings, target_codings
from gradloom.core.training.steps.probes import Watch
from gradloom.core.training.steps.program import BatchFeeder, StepProgram, StepTables, scored_loss
from gradloom.core.training.steps.updates import Updater

_MOST_GRAPHS, _MOST_NODES = 8, 20_000
"""Of the graphs whose plans are kept, and in all of them together."""
_MOST_PLANS = 16
"""For one graph."""


@dataclass(frozen=True)
class Feeds:
    """What a graph's Inputs get, by their ids."""

    data: Mapping[int, DataVariable]
    stored: Mapping[int, TensorType]
    batch_size: int
    capacity: int
    """The most steps in a run."""
    augmented: Mapping[int, Augmentation]
    """The changes to make to pictures while training."""
    units: Mapping[int, Array]
    """The factors that turn errors into the data's own units."""
    codings: Codings = ()
    """Of the target of a hand-built loss."""
    stand_ins: Mapping[Path, int] = field(default_factory=dict)
    """The ends of a frozen body, with the ids under which `data` has their results."""
    groups: tuple[str, ...] = ()
    """The optimizer groups, in the order in which they take each batch."""

    @classmethod
    def of(
        cls,
        document: Document,
        arrays: Mapping[int, Array],
        batch_size: int,
        capacity: int,
        augmented: Mapping[int, Augmentation] | None = None,
        units: Mapping[int, Array] | None = None,
        has_classes: bool = False,
    ) -> "Feeds":
        """`has_classes` is set if the data says that its target holds classes."""
        values, graph = input_values(document), document.graph
        return cls(
            {n: DataVariable.of(n, array) for n, array in arrays.items()},
            {n: array_type(value) for n, value in values.items()},
            batch_size,
            capacity,
            augmented or {},
            units or {},
            () if scored_loss(graph) else target_codings(graph, arrays or values, has_classes),
            groups=tuple(group.name for group in document.training.groups_among(graph.groups())),
        )

    @property
    def key(self) -> Hashable:
        units = tuple((n, a.shape, a.dtype, a.tobytes()) for n, a in self.units.items())
        given = self.data, self.stored, self.augmented, self.stand_ins
        tables = (tuple(table.items()) for table in given)
        return *tables, self.batch_size, self.capacity, units, self.codings, self.groups


@dataclass(frozen=True, slots=True)
class Training:
    batch_size: int
    watch: Watch = Watch.NONE


@dataclass(frozen=True, slots=True)
class Evaluation:
    batch_size: int
    is_prepared: bool = False
    """Whether work on the weights alone is done once for many batches."""


@dataclass(frozen=True, slots=True)
class Copying:
    """Copies all that a step changes to a checkpoint, or back."""

    is_back: bool


Routine = Training | Evaluation | Copying


class StepPlans:
    """The programs and plans of one graph on data of one shape. Threads may share it."""

    def __init__(self, graph: GraphModel, feeds: Feeds) -> None:
        self.graph = graph.snapshot()  # plans are made later, and must not see edits
        self.tables = StepTables(feeds.capacity)
        self.comparison = comparison(self.graph, feeds.data or feeds.stored)
        self.answer_tables: AnswerTables | None = None
        """Known once a full batch's evaluation is planned."""
        self._feeds = feeds
        self.first = self.step(feeds.batch_size, training=True)
        self._programs: dict[Hashable, Program] = {}
        self._plans: dict[Hashable, Plan] = {}
        self._lock = threading.Lock()

    def step(self, batch_size: int, training: bool) -> StepProgram:
        """A step of the caller's own."""
        feeds = self._feeds
        feeder = BatchFeeder(
            feeds.data, feeds.stored, self.tables.rows(batch_size), feeds.augmented, feeds.stand_ins
        )
        stores = not training and batch_size == feeds.batch_size
        scoring = feeds.units, self.comparison, stores, feeds.codings
        return StepProgram(self.graph, feeder, self.tables, training, *scoring, feeds.groups)

    @collection_paused()
    def program(self, routine: Routine, updater: Updater, clip_norm: float | None) -> Program:
        key = _key_of(routine, updater, clip_norm)
        with self._lock:
            if key not in self._programs:
                _make_room(self._programs)
                self._programs[key] = self._build(routine, updater, clip_norm)
            return self._programs[key]

    @collection_paused()
    def plan(
        self, routine: Routine, updater: Updater, clip_norm: float | None, tuning: Tuning
    ) -> Plan:
        key = _key_of(routine, updater, clip_norm), tuning
        if (plan := self._plans.get(key)) is None:
            plan = plan_program(self.program(routine, updater, clip_norm), tuning)
            with self._lock:
                _make_room(self._plans)
                self._plans[key] = plan
        return plan

    def state(self, updater: Updater) -> list[Variable]:
        """All that a step changes."""
        lowered = self.first.lowered
        return updater.variables() + [lowered.leaves[key].variable for key in lowered.statistics]

    def _build(self, routine: Routine, updater: Updater, clip_norm: float | None) -> Program:
        if isinstance(routine, Copying):
            return _copying(self.state(updater), routine.is_back)
        if isinstance(routine, Training):
            is_full = routine.batch_size == self._feeds.batch_size
            step = self.first if is_full else self.step(routine.batch_size, training=True)
            return step.finish(updater, clip_norm, routine.watch)
        step = self.step(routine.batch_size, training=False)
        self.answer_tables = step.answer_tables or self.answer_tables
        weights = (leaf.variable for leaf in step.lowered.leaves.values() if leaf.role != "input")
        return replace(step.finish(), frozen=frozenset(weights if routine.is_prepared else ()))


_kept: OrderedDict[Hashable, StepPlans] = OrderedDict()
_kept_lock = threading.Lock()


def step_plans(graph: GraphModel, feeds: Feeds) -> StepPlans:
    """Those of an earlier run on such a graph and such data, or else new ones."""
    key = _structure_of(graph), feeds.key
    with _kept_lock:
        plans = _kept.pop(key, None)
    plans = plans or StepPlans(graph, feeds)
    with _kept_lock:
        _kept[key] = plans
        while len(_kept) > _MOST_GRAPHS or sum(map(_node_count, _kept.values())) > _MOST_NODES:
            _kept.popitem(last=False)
    return plans


def _structure_of(graph: GraphModel) -> str:
    """All that lowering reads. It is text, since equality takes -0.0 for 0.0 and True for 1."""
    return repr(
        [
            (
                scope.name,
                [(n.id, n.name, n.type, n.settings, n.is_bypassed) for n in scope.nodes.values()],
                [(edge.source, edge.target, edge.port) for edge in scope.edges.values()],
            )
            for scope in graph.scopes()
        ]
    )


def _node_count(plans: StepPlans) -> int:
    return len(plans.first.lowered.results)


def _key_of(routine: Routine, updater: Updater, clip_norm: float | None) -> Hashable:
    update = None if isinstance(routine, Evaluation) else (updater.signature, clip_norm)
    return routine, update


def _make_room(table: dict[Hashable, Program] | dict[Hashable, Plan]) -> None:
    if len(table) >= _MOST_PLANS:
        del table[next(iter(table))]


def _copying(state: list[Variable], is_back: bool) -> Program:
    b = Builder()
    for variable in state:
        saved = replace(variable, key=("saved", variable.key))
        source, target = (saved, variable) if is_back else (variable, saved)
        b.emit_all(Assign(target), b.read(source))
    return b.finish({})
