"""The part of a data set that an Input receives: one array, or some of its columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from gradloom.core.analysis import DataStats
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed, suggestion
from gradloom.core.base.lazy_arrays import is_too_large_to_hold, lazy_map
from gradloom.core.base.windows import as_windows
from gradloom.core.data.encoders import Encoder
from gradloom.core.data.encoding import FEATURES, feed_arrays, row_shape
from gradloom.core.data.table import name_key
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.graph.records import NodeRecord


@dataclass(frozen=True)
class Selection:
    array: str
    """The name of the data set's array that it is taken from."""
    encoders: Sequence[Encoder] = ()
    places: Sequence[int] | None = None
    """Along that array's last axis; None for all of it."""
    steps: tuple[int, ...] = ()
    """The axis of a series' window, or of its horizon, if it has one."""

    def of(self, arrays: Mapping[str, Array]) -> Array:
        """Where there is no target, the features serve as one."""
        whole = arrays[self.array if self.array in arrays else FEATURES]
        if self.places is None:
            return whole
        if (windows := as_windows(whole)) is not None:
            return windows.of_places(self.places).as_array()
        size = whole.nbytes // whole.shape[-1] * len(self.places)
        return lazy_map(self._taken, whole) if is_too_large_to_hold(size) else self._taken(whole)

    def _taken(self, rows: Array) -> Array:
        return np.ascontiguousarray(rows[..., self.places]).reshape(len(rows), *self._shape)

    def stats(self, by_array: Mapping[str, DataStats]) -> DataStats:
        whole = by_array[self.array]
        return whole if self.places is None else whole.taken(self.places, self._shape)

    @property
    def _shape(self) -> tuple[int, ...]:
        shape = row_shape(self.encoders)
        return (*self.steps, math.prod(shape)) if self.steps else shape


def select(fitted: Preprocessing | None, feed: str, names: Sequence[str]) -> Selection:
    """These columns of a feed; with none named, its first array."""
    arrays = feed_arrays(fitted, feed) if fitted else {feed: ()}
    homes = {e.name: (array, n) for array, group in arrays.items() for n, e in enumerate(group)}
    known = list(homes)
    homes = {name_key(name): home for name, home in homes.items()} | homes
    chosen = []
    for name in names:
        if (home := homes.get(name, homes.get(name_key(name)))) is None:
            among = f"They are {listed(known)}." if known else "This data has no named columns."
            raise DataError(
                f"{name!r:.80} is not among the {feed} columns.{suggestion(name, known)} {among}"
            )
        chosen.append(home)
    array, *others = list(dict.fromkeys(array for array, _ in chosen)) or arrays
    if chosen and others:
        raise DataError(f"{listed(names)} are of different types, so they need separate Inputs.")
    encoders, numbers = arrays[array], [number for _, number in chosen]
    if fitted is None or numbers in ([], list(range(len(encoders)))):
        return Selection(array, encoders)
    steps = fitted.steps if feed == FEATURES else fitted.horizon * (fitted.horizon > 1)
    starts = [0, *accumulate(encoder.width for encoder in encoders)]
    return Selection(
        array,
        [encoders[number] for number in numbers],
        [place for number in numbers for place in range(starts[number], starts[number + 1])],
        (steps,) if steps else (),
    )


def select_for(fitted: Preprocessing | None, node: NodeRecord, feed: str) -> Selection:
    try:
        return select(fitted, feed, node.settings["columns"])
    except DataError as error:
        raise DataError(f"Input '{node.name}' cannot be fed: {error}", [node.name]) from None
