"""How an Input's data lies in the engine, and how a step takes its batch from there."""

from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.windows import as_windows
from gradloom.core.ir.builder import Builder
from gradloom.core.ir.primitives.storage import Variable
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.input_binding import array_type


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
        whole = array_type(array)
        held = TensorType((held_rows, *whole.shape[1:]), whole.dtype)
        return cls(whole, Variable(("data", node_id), held))

    def contents(self, array: Array) -> dict[Variable, Array]:
        """What to put in the engine for this array."""
        if (windows := as_windows(array)) is None or self.starts is None:
            return {self.rows: array}
        return {self.rows: windows.rows, self.starts: windows.starts}

    def batch(self, b: Builder, examples: Value) -> Value:
        if self.starts is None:
            return b.gather(b.read(self.rows), examples)
        _, length, width = self.type.lengths
        starts = b.reshape(b.gather(b.read(self.starts), examples), (*examples.shape, 1))
        windows = b.gather(b.read(self.rows), starts + b.iota(length))
        if not self.ahead:
            return windows
        is_shown = np.ones((length, width), bool)
        is_shown[-self.ahead :] = self.is_known_ahead
        return b.where(b.constant(is_shown, "bool"), windows, 0)
