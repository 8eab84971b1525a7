"""A quick screen, which spares nearly all sound batches the range checks themselves."""

import math
import threading
from collections.abc import Mapping

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.ranges import COLUMN, VALUE, Limits, corner_places, row_measures, sampled
from gradloom.core.engine.cpu.calls import HostMemory
from gradloom.core.engine.cpu.compiler import Kernel, entry_point
from gradloom.core.engine.cpu.kernels.screening import SUMMARIES, TALLIES, ScreenArgs, screen

_MOST_LANES = 128


class Screen:
    """Holds arrays against limits. All must be like `example`, which may not be empty."""

    def __init__(self, limits: Mapping[str, Limits], example: Array) -> None:
        shape, names = example.shape[1:], row_measures(example[:1])[0]
        columns = [name for name in names if name.startswith(COLUMN)]
        lanes = len(columns) or min(math.prod(shape), _MOST_LANES)
        known = {"mean" if name == VALUE else name: limits.get(name) for name in names}
        table = [known.get(name) or Limits() for name in (*SUMMARIES, *columns)]
        self._memories = [
            HostMemory(np.ascontiguousarray(array))
            for array in (
                sampled(np.arange(len(example), dtype=np.int64), example),
                corner_places(shape).astype(np.int64) if "corners" in names else np.empty(0),
                np.array(table, np.float64).T,
                np.empty(len(SUMMARIES) + 3 * lanes),
                np.empty((TALLIES, len(table))),
            )
        ]
        rows, corners, *tables = self._memories
        arguments = ScreenArgs(
            rows.address,
            len(rows.data),
            math.prod(shape),
            lanes,
            len(table),
            corners.address,
            len(corners.data),
            *(memory.address for memory in tables),
        )
        self._arguments = HostMemory(np.array(arguments, np.int64))
        self._verdict = HostMemory(np.zeros((), np.int64))
        self._kernel = entry_point(Kernel(screen, (example.dtype.name,)))
        self._lock = threading.Lock()

    def passes(self, array: Array) -> bool:
        if not (flags := array.flags).c_contiguous or not flags.aligned:
            array = array.copy()
        with self._lock:
            self._kernel(self._arguments.address, array.ctypes.data, self._verdict.address)
            return bool(self._verdict.data)
