"""Batch sources, which see to it that the engine holds the rows of the steps that it makes.

A step gathers its batch from a variable by a table of places, whichever source fills that. So
streaming changes no result.
"""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import as_lazy, recipe_of
from gradloom.core.engine.base import Engine
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.training.steps.data_variables import DataVariable, has_usable_source

_STRETCH_BYTES = 4 * 1024**2
_SHARE_OF_MEMORY = 0.5
_REFILL_SECONDS, _SHARE_OF_STEP = 1e-9, 0.04
"""What reading a byte from the cache takes, and how much that may add to a step."""


class BatchSource(Protocol):
    """What puts the rows of each step where the engine reads them."""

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
        self._refills = [_refill(engine, variables[n].rows, array) for n, array in arrays.items()]
        self._held_rows = variables[next(iter(arrays))].rows.type.lengths[0]
        self.start(np.empty((0, 1), np.int64))

    def start(self, rows: Array) -> Array:
        self._rows, self._made, self._filled = rows, 0, 0
        self._held_steps = self._held_rows // rows.shape[1]
        places: Array = np.arange(rows.size) % (self._held_steps * rows.shape[1])
        return places.reshape(rows.shape)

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


def _refill(engine: Engine[Any], variable: Variable, array: Array) -> Callable[[Array], None]:
    """A function that puts some of the array's rows at the start of the variable."""
    read, write_whole = recipe_of(array).read, engine.variable_writer(variable)

    def refill(rows: Array) -> None:
        if len(rows) == variable.type.lengths[0]:
            write_whole(read(rows))
        else:
            engine.write(variable, read(rows))

    return refill


def needs_streaming(arrays: Mapping[int, Array], engine: Engine[Any], seconds_a_row: float) -> bool:
    """Whether the engine is to hold only some batches. The seconds are a step's, on two cores."""
    lazy = [array for array in arrays.values() if as_lazy(array) is not None]
    if not all(map(has_usable_source, lazy)):
        return True
    if engine.device == "cpu" and not lazy:  # it reads plain arrays in place, and mapped ones too
        return False
    size = sum(recipe_of(array).source.nbytes for array in arrays.values())
    if size > _STRETCH_BYTES and size > _SHARE_OF_MEMORY * engine.free_memory():
        return True
    # Streaming leaves no pages of the file in the process, but only a slow model hides its cost.
    refill = _REFILL_SECONDS * sum(map(_row_bytes, arrays.values()))
    pairs_of_cores = max((os.cpu_count() or 1) / 2, 1)  # a step uses all, and a refill one
    return engine.device == "cpu" and refill * pairs_of_cores <= _SHARE_OF_STEP * seconds_a_row


def data_variables(
    arrays: Mapping[int, Array], is_streamed: bool, batch_size: int, capacity: int
) -> dict[int, DataVariable]:
    """`capacity` is the most steps in a run."""
    if not is_streamed:
        return {n: DataVariable.of_source(n, array) for n, array in arrays.items()}
    batch_bytes = batch_size * sum(map(_row_bytes, arrays.values()))
    steps = min(max(_STRETCH_BYTES // max(batch_bytes, 1), 1), capacity)
    return {n: DataVariable.streamed(n, array, steps * batch_size) for n, array in arrays.items()}


def _row_bytes(array: Array) -> int:
    return math.prod(array.shape[1:]) * recipe_of(array).source.dtype.itemsize
