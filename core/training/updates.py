"""Appends the optimizer step to a program, and moves its state in and out of an engine."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any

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


def resumed_progress(document: Document, optimizer: Optimizer) -> Progress:
    """Where training with this optimizer goes on from."""
    same = document.progress.optimizer == optimizer.name
    return document.progress if same else Progress(optimizer.name, draws=document.progress.draws)


class Updater:
    """The optimizer's side of training some leaves, for up to `capacity` steps a run."""

    def __init__(
        self, document: Document, optimizer: Optimizer, leaves: Iterable[Leaf], capacity: int
    ) -> None:
        self._optimizer = optimizer
        self._leaves = {leaf.key: leaf for leaf in leaves}
        self._resumed: dict[LeafKey, Moments] = {}
        if document.progress.optimizer == optimizer.name:
            self._resumed = {
                key: moments
                for key, leaf in self._leaves.items()
                if (moments := document.moments.get(key)) is not None
                and [m.shape for m in moments.arrays] == [leaf.type.shape] * optimizer.moment_count
            }
        # Bias corrections depend on a parameter's age, so each age has its own coefficients.
        ages = sorted({self._age(key) for key in self._leaves})
        table = TensorType((capacity, COEFFICIENT_COUNT), "float64")
        self._tables = {age: Variable(("coefficients", i), table) for i, age in enumerate(ages)}

    @cached_property
    def signature(self) -> Hashable:
        """A key that is equal for two updaters that append the same operations."""
        tables = [
            (leaf.variable, self._tables[self._age(key)]) for key, leaf in self._leaves.items()
        ]
        return self._optimizer.rule, tuple(tables)

    def retune(self, optimizer: Optimizer) -> None:
        """Other settings of the same type of optimizer change only the coefficients."""
        if optimizer.name != self._optimizer.name:
            raise DataError(
                f"A run with {self._optimizer.name} cannot go on with {optimizer.name}. "
                "Start a new one."
            )
        self._optimizer = optimizer

    def variables(self) -> list[Variable]:
        """All that a step changes."""
        return [v for leaf in self._leaves.values() for v in (leaf.variable, *self._moments(leaf))]

    def append(self, b: Builder, gradients: Mapping[LeafKey, Value], cursor: Value) -> None:
        """Emit the step that takes row `cursor` of the coefficients."""
        rows: dict[tuple[int, str | None], Value] = {}
        for key, leaf in self._leaves.items():
            age, dtype = self._age(key), working_dtype(leaf.type.dtype)
            if (age, dtype) not in rows:
                rows[age, dtype] = b.cast(b.gather(b.read(self._tables[age]), cursor), dtype)
            b.origin = Origin((*key.calls, key.node_id), leaf.owner)
            step = OptimizerStep(self._optimizer.rule, leaf.variable, self._moments(leaf))
            b.emit_all(step, gradients[key], rows[age, dtype])
            b.origin = None

    def write_moments(self, engine: Engine[Any], resumes: bool = True) -> None:
        for key, leaf in self._leaves.items():
            for index, variable in enumerate(self._moments(leaf)):
                resumed = self._resumed.get(key) if resumes else None
                fresh = np.broadcast_to(np.float32(0), leaf.type.lengths)
                engine.write(variable, resumed.arrays[index] if resumed else fresh)

    def write_coefficients(self, engine: Engine[Any], done: int, rate_factors: Array) -> None:
        """Prepare a step for each factor, after the `done` that this updater has already made."""
        for age, table in self._tables.items():
            steps: Array = np.arange(len(rate_factors)) + (age + done + 1)
            engine.write(table, self._optimizer.coefficients(steps, rate_factors))

    def write_first_coefficients(
        self, engine: Engine[Any], optimizer: Optimizer, done: int, steps: int
    ) -> None:
        """Prepare steps with other settings, as if the moments had been zeros `done` steps ago."""
        for table in self._tables.values():
            engine.write(table, optimizer.coefficients(np.arange(steps) + (done + 1)))

    def learned(self, engine: Engine[Any], done: int, progress: Progress) -> Checkpoint:
        values = {key: engine.read(leaf.variable) for key, leaf in self._leaves.items()}
        moments = {
            key: Moments(self._age(key) + done, tuple(map(engine.read, self._moments(leaf))))
            for key, leaf in self._leaves.items()
        }
        return Checkpoint(values, moments, progress)

    def _age(self, key: LeafKey) -> int:
        return self._resumed[key].steps if key in self._resumed else 0

    def _moments(self, leaf: Leaf) -> tuple[Variable, ...]:
        count = self._optimizer.moment_count
        tensor = TensorType(leaf.type.shape, working_dtype(leaf.type.dtype))
        return tuple(Variable(("moment", n, leaf.key), tensor, leaf.order) for n in range(count))
