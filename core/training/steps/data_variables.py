"""How an Input's data lies in the engine, and how a step takes its batch from there."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gradloom.core.base.dtypes import BYTES, Array, dtype_for
from gradloom.core.base.lazy_arrays import Derivation, as_lazy, recipe_of
from gradloom.core.base.windows import as_windows
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.input_binding import array_type

_LARGEST = float(np.finfo(np.float32).max)


class _Scaling(NamedTuple):
    """A lazy array's scaling as plain data, since plans are looked up by it."""

    shape: tuple[int, ...]
    mean: tuple[float, ...]
    factor: tuple[float, ...]
    is_always_finite: bool

    @classmethod
    def of(cls, recipe: Derivation) -> "_Scaling | None":
        if recipe.scaling is None:
            return None
        mean, factor = recipe.scaling
        reach = ((np.abs(mean) + 256**recipe.source.dtype.itemsize) * factor).max()
        is_finite = recipe.source.dtype.kind != "f" and bool(reach < _LARGEST)
        return cls(mean.shape, tuple(mean.flat), tuple(factor.flat), is_finite)

    def apply(self, b: Builder, raw: Value) -> Value:
        mean, factor = (
            b.constant(np.reshape(row, self.shape), "float64") for row in (self.mean, self.factor)
        )
        scaled = (b.cast(raw, "float64") - mean) * factor
        if not self.is_always_finite:
            scaled = b.apply("minimum", b.apply("maximum", scaled, -_LARGEST), _LARGEST)
            scaled = b.where(b.apply("absolute", raw) <= _LARGEST, scaled, 0)
        return b.cast(scaled, "float32")


@dataclass(frozen=True)
class DataVariable:
    """An Input's rows. Those of a series are held once, and each step gathers its windows."""

    type: TensorType
    """Of all examples together."""
    rows: Variable
    starts: Variable | None = None
    """Of the windows, with `ahead` and `is_known_ahead` as in `Windows`."""
    ahead: int = 0
    is_known_ahead: tuple[bool, ...] = ()
    scaling: _Scaling | None = None
    """What each step still has to do to the rows of a lazy array."""
    places: Variable | None = None
    """Each example's row, if those are the rows of a lazy array's source."""

    @classmethod
    def of(cls, node_id: int, array: Array) -> "DataVariable":
        whole = array_type(array)
        if (windows := as_windows(array)) is None:
            return cls(whole, Variable(("data", node_id), whole))
        rows = Variable(("data", node_id), array_type(windows.rows))
        starts = Variable(("starts", node_id), array_type(windows.starts))
        return cls(whole, rows, starts, windows.ahead, windows.is_known_ahead)

    @classmethod
    def streamed(cls, node_id: int, array: Array, held_rows: int) -> "DataVariable":
        """One with room for just so many rows, which a `BatchSource` refills."""
        whole, recipe = array_type(array), recipe_of(array)
        held = TensorType((held_rows, *whole.shape[1:]), _held_dtype(array))
        return cls(whole, Variable(("data", node_id), held), scaling=_Scaling.of(recipe))

    @classmethod
    def of_source(cls, node_id: int, array: Array) -> "DataVariable":
        """As `of`, except that for a lazy array the engine holds what that is made from."""
        if as_lazy(array) is None:
            return cls.of(node_id, array)
        source, rows, _ = recipe_of(array)
        places = None if rows is None else Variable(("places", node_id), array_type(rows))
        return replace(cls.streamed(node_id, array, len(source)), places=places)

    def contents(self, array: Array) -> dict[Variable, Array]:
        """What to put in the engine for this array."""
        if (windows := as_windows(array)) is None or self.starts is None:
            source, rows, _ = recipe_of(array)
            return {self.rows: source} | (
                {} if self.places is None or rows is None else {self.places: rows}
            )
        return {self.rows: windows.rows, self.starts: windows.starts}

    def batch(self, b: Builder, examples: Value) -> Value:
        if self.places is not None:
            examples = b.gather(b.read(self.places), examples)
        if self.starts is None:
            batch = b.cast(b.gather(b.read(self.rows), examples), self.type.dtype)
            return batch if self.scaling is None else self.scaling.apply(b, batch)
        _, length, width = self.type.lengths
        starts = b.reshape(b.gather(b.read(self.starts), examples), (*examples.shape, 1))
        windows = b.gather(b.read(self.rows), starts + b.iota(length))
        if not self.ahead:
            return windows
        is_shown = np.ones((length, width), bool)
        is_shown[-self.ahead :] = self.is_known_ahead
        return b.where(b.constant(is_shown, "bool"), windows, 0)


def has_usable_source(array: Array) -> bool:
    """Whether an engine can take what a lazy array is made from just as it is."""
    source = recipe_of(array).source
    is_plain = isinstance(source, np.ndarray) and source.flags.c_contiguous and source.flags.aligned
    return is_plain and source.dtype == _held_dtype(array)


def _held_dtype(array: Array) -> str:
    is_bytes = recipe_of(array).source.dtype == BYTES and array.dtype == np.float32
    return BYTES if is_bytes else dtype_for(array)
