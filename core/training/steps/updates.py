"""Appends the optimizer step to a program, and moves its state in and out of an engine."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gradloom.core.base.dtypes import Array, working_dtype
from gradloom.core.base.errors import DataError
from gradloom.core.base.optimizers import COEFFICIENT_COUNT, Optimizer
from gradloom.core.document.document import Document
from gradloom.core.document.state import Checkpoint, Moments, Progress
from gradloom.core.engine.base import Engine
from gradloom.core.graph.keys import LeafKey
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.storage import OptimizerStep, Variable
from gradloom.core.ir.program import Origin, Value
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.lowered import Leaf

_STEPS_AHEAD = 1024

Optimizers: TypeAlias = Mapping[str, Optimizer]
"""By group. The empty name has the main one, which is the only one of a graph without groups."""


class _Table(NamedTuple):
    """What the weights that share a table of coefficients have in common."""

    age: int
    """The steps that they have had, on which bias corrections depend."""
    rate_multiplier: float
    group: str


class _Coefficients(NamedTuple):
    """Each table's rows for some steps."""

    optimizers: Optimizers
    steps: range
    rows: Mapping[Variable, Array]

    def covers(self, optimizers: Optimizers, steps: range) -> bool:
        is_inside = self.steps.start <= steps.start and steps.stop <= self.steps.stop
        return is_inside and optimizers is self.optimizers


def resumed_progress(document: Document, optimizer: Optimizer) -> Progress:
    """Where training with this optimizer goes on from."""
    same = document.progress.optimizer == optimizer.name
    return document.progress if same else Progress(optimizer.name, draws=document.progress.draws)


class Updater:
    """The optimizer's side of training some leaves, for up to `capacity` steps a run."""

    def __init__(
        self,
        document: Document,
        optimizers: Optimizers,
        leaves: Iterable[Leaf],
        capacity: int,
        groups: Mapping[LeafKey, str] = {},
    ) -> None:
        self._optimizers, self._groups = optimizers, groups
        self._leaves = {leaf.key: leaf for leaf in leaves}
        self._moments = {
            key: _moments_of(leaf.variable, self.optimizer_of(key).moment_count)
            for key, leaf in self._leaves.items()
        }
        self._resumed: dict[LeafKey, Moments] = {}
        if document.progress.optimizer == optimizers[""].name:
            self._resumed = {
                key: moments
                for key, leaf in self._leaves.items()
                if (moments := document.moments.get(key)) is not None
                and moments.optimizer == self._other_type(key)
                and [m.shape for m in moments.arrays] == [leaf.type.shape] * len(self._moments[key])
            }
        kinds = sorted({self._table(key) for key in self._leaves})
        table = TensorType((capacity, COEFFICIENT_COUNT), "float64")
        self._tables = {k: Variable(("coefficients", i), table) for i, k in enumerate(kinds)}
        self._ahead: _Coefficients | None = None

    @cached_property
    def signature(self) -> Hashable:
        """A key that is equal for two updaters that append the same operations."""
        tables = [
            (leaf.variable, self._tables[self._table(key)]) for key, leaf in self._leaves.items()
        ]
        return tuple(optimizer.rule for optimizer in self._optimizers.values()), tuple(tables)

    def optimizer_of(self, key: LeafKey) -> Optimizer:
        return self._optimizers[self._groups.get(key, "")]

    def retune(self, optimizers: Optimizers) -> None:
        """Other settings of the same types of optimizer change only the coefficients."""
        for group, old in self._optimizers.items():
            if (new := optimizers[group]).name != old.name:
                raise DataError(
                    f"A run with {old.name} cannot go on with {new.name}. Start a new one."
                )
        self._optimizers = optimizers

    def variables(self) -> list[Variable]:
        """All that a step changes."""
        return [v for k, leaf in self._leaves.items() for v in (leaf.variable, *self._moments[k])]

    def append(self, b: Builder, gradients: Mapping[LeafKey, Value], cursor: Value) -> None:
        """Emit the updates by these gradients, which take row `cursor` of the coefficients."""
        rows: dict[tuple[_Table, str | None], Value] = {}
        for key, gradient in gradients.items():
            leaf = self._leaves[key]
            table, dtype = self._table(key), working_dtype(leaf.type.dtype)
            if (table, dtype) not in rows:
                rows[table, dtype] = b.cast(b.gather(b.read(self._tables[table]), cursor), dtype)
            b.origin = Origin((*key.calls, key.node_id), leaf.owner)
            step = OptimizerStep(self.optimizer_of(key).rule, leaf.variable, self._moments[key])
            b.emit_all(step, gradient, rows[table, dtype])
            b.origin = None

    def write_moments(self, engine: Engine[Any], resumes: bool = True) -> None:
        for key, variables in self._moments.items():
            resumed = self._resumed.get(key) if resumes else None
            for index, variable in enumerate(variables):
                if resumed:
                    engine.write(variable, resumed.arrays[index])
                else:
                    engine.clear(variable)

    def reserve_tables(self, engine: Engine[Any]) -> None:
        for table in self._tables.values():
            engine.reserve(table)

    def write_coefficients(
        self, engine: Engine[Any], steps: range, rate_factors: Callable[[Array], Array]
    ) -> None:
        """Prepare these steps, which count from this updater's first as 0."""
        ahead = self._ahead
        if ahead is None or not ahead.covers(self._optimizers, steps):
            # A run's first stretches are short, and a few rows cost about as much as many.
            covered = range(steps.start, steps.stop + (_STEPS_AHEAD if steps.start else 0))
            done = np.arange(covered.start, covered.stop)
            factors = rate_factors(done)
            rows = {
                table: self._optimizers[group].coefficients(done + (age + 1), factors * multiplier)
                for (age, multiplier, group), table in self._tables.items()
            }
            ahead = self._ahead = _Coefficients(self._optimizers, covered, rows)
        first = steps.start - ahead.steps.start
        for table, known in ahead.rows.items():
            engine.write(table, known[first : first + len(steps)])

    def write_first_coefficients(
        self, engine: Engine[Any], optimizer: Optimizer, done: int, steps: int
    ) -> None:
        """Prepare steps with other settings, as if the moments had been zeros `done` steps ago.

        `optimizer` takes the main one's place, and the groups' own rates change in proportion.
        """
        main, numbers = self._optimizers[""], np.arange(steps) + (done + 1)
        ratio = optimizer.lr / main.lr if main.lr else 1.0
        for (_, multiplier, group), table in self._tables.items():
            own = self._optimizers[group]
            used, factor = (optimizer, 1.0) if own is main else (own, ratio)
            engine.write(table, used.coefficients(numbers, multiplier * factor))

    def learned(self, engine: Engine[Any], done: int, progress: Progress) -> Checkpoint:
        values = {key: engine.read(leaf.variable) for key, leaf in self._leaves.items()}
        moments = {
            key: Moments(
                self._age(key) + done, tuple(map(engine.read, variables)), self._other_type(key)
            )
            for key, variables in self._moments.items()
        }
        return Checkpoint(values, moments, progress)

    def _table(self, key: LeafKey) -> _Table:
        return _Table(self._age(key), self._leaves[key].rate_multiplier, self._groups.get(key, ""))

    def _other_type(self, key: LeafKey) -> str:
        """The name of its optimizer, unless the main one is of that type."""
        name = self.optimizer_of(key).name
        return "" if name == self._optimizers[""].name else name

    def _age(self, key: LeafKey) -> int:
        return self._resumed[key].steps if key in self._resumed else 0


@lru_cache(1024)
def _moments_of(weight: Variable, count: int) -> tuple[Variable, ...]:
    tensor = TensorType(weight.type.shape, working_dtype(weight.type.dtype))
    return tuple(Variable(("moment", n, weight.key), tensor, weight.order) for n in range(count))
