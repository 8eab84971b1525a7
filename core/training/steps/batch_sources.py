"""Batch sources, which see to it that the engine holds the rows of the steps that it makes.

A step gathers its batch from a variable by a table of places, whichever source fills that. So
streaming changes neither the program nor any result.
"""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.engine.base import Engine
from gradloom.core.training.steps.data_variables import DataVariable

_STRETCH_BYTES = 8 * 1024**2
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
        self._engine = engine
        self._arrays = {variables[node_id].rows: array for node_id, array in arrays.items()}
        self._held_rows = next(iter(self._arrays)).type.lengths[0]
        for variable in self._arrays:
            engine.reserve(variable)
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
                for variable, array in self._arrays.items():
                    self._engine.write(variable, array[rows])
            count = min(end, self._filled) - self._made
            self._made += count
            yield count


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
