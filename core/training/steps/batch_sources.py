"""Batch sources, which see to it that the engine holds the rows of the steps that it makes.

A step gathers its batch from a variable by a table of places, whichever source fills that. So
streaming changes neither the program nor any result.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import Recipe, as_lazy, reader_of
from gradloom.core.engine.base import Engine
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.storage import Assign, Variable
from gradloom.core.ir.program import Program
from gradloom.core.training.steps.data_variables import DataVariable

_STRETCH_BYTES = 4 * 1024**2
_LARGEST = float(np.finfo(np.float32).max)
_SHARE_OF_GPU = 0.5


class BatchSource(Protocol):
    def start(self, rows: Array) -> Array:
        """Begins a run of steps on these (steps, batch) rows. Gives their places in the engine."""

    def stretches(self, steps: int) -> Iterator[int]:
        """Cuts the run's next steps into stretches, and has each one's rows ready as it yields."""


class HeldBatches:
    """The whole data set lies in the engine. The CPU's reads it in place, unless it `copies`."""

    def __init__(
        self,
        engine: Engine[Any],
        variables: Mapping[int, DataVariable],
        arrays: Mapping[int, Array],
        copies: bool,
    ) -> None:
        for node_id, array in arrays.items():
            for variable, rows in variables[node_id].contents(array).items():
                (engine.write if copies else engine.share)(variable, rows)

    def start(self, rows: Array) -> Array:
        return rows

    def stretches(self, steps: int) -> Iterator[int]:
        yield steps


class StreamedBatches:
    """The engine holds the batches of a few steps, and is refilled for each stretch."""

    def __init__(
        self,
        engine: Engine[Any],
        variables: Mapping[int, DataVariable],
        arrays: Mapping[int, Array],
    ) -> None:
        self._refills = [_Refill(engine, variables[n].rows, array) for n, array in arrays.items()]
        self._held_rows = next(iter(variables.values())).rows.type.lengths[0]
        self.start(np.empty((0, 1), np.int64))

    def start(self, rows: Array) -> Array:
        self._rows, self._made, self._filled = rows, 0, 0
        self._held_steps = self._held_rows // rows.shape[1]
        return np.arange(rows.size).reshape(rows.shape) % (self._held_steps * rows.shape[1])

    def stretches(self, steps: int) -> Iterator[int]:
        end = self._made + steps
        while self._made < end:
            if self._made == self._filled:
                self._filled += self._held_steps
                rows = self._rows[self._made : self._filled].ravel()
                for refill in self._refills:
                    refill(rows)
            count = min(end, self._filled) - self._made
            self._made += count
            yield count


class _Refill:
    """Puts an array's rows at the start of a variable. The engine scales them, if it can."""

    def __init__(self, engine: Engine[Any], variable: Variable, array: Array) -> None:
        self._engine, self._variable = engine, variable
        lazy = as_lazy(array)
        self._read, scaling = (lazy and lazy.recipe) or Recipe(reader_of(array))
        self._scaling = scaling and engine.load(_scaling_program(variable, *scaling))
        self._write_whole = engine.variable_writer(variable)

    def __call__(self, rows: Array) -> None:
        if len(rows) == self._variable.type.lengths[0]:
            self._write_whole(self._read(rows))
        else:
            self._engine.write(self._variable, self._read(rows))
        if self._scaling:
            self._scaling.run()


def _scaling_program(variable: Variable, mean: Array, factor: Array) -> Program:
    b = Builder()
    raw = b.read(variable)
    wide = (b.cast(raw, "float64") - b.constant(mean, "float64")) * b.constant(factor, "float64")
    scaled = b.cast(b.apply("minimum", b.apply("maximum", wide, -_LARGEST), _LARGEST), "float32")
    b.emit_all(Assign(variable), b.where(b.apply("absolute", raw) <= _LARGEST, scaled, 0))
    return b.finish({})


def streamed_steps(arrays: Mapping[int, Array], batch_size: int, capacity: int) -> int:
    """How many steps' batches the engine holds while it streams."""
    batch_bytes = batch_size * sum(array.nbytes // max(len(array), 1) for array in arrays.values())
    return min(max(_STRETCH_BYTES // max(batch_bytes, 1), 1), capacity)


def suits_device(arrays: Mapping[int, Array], engine: Engine[Any]) -> bool:
    """Whether the engine can hold these plain arrays whole. The CPU's needs no copy of them."""
    size = sum(array.nbytes for array in arrays.values())
    if engine.device == "cpu" or size <= _STRETCH_BYTES:
        return True
    return size <= _SHARE_OF_GPU * engine.free_memory()
