"""A kernel launch and its arguments, before they are bound to device memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gradloom.core.base.dtypes import Array, numpy_dtype
from gradloom.core.engine.plan.views import View
from gradloom.cuda_kernels.runtime import Kernel, LaunchConfig

_MAX_32_BIT_ELEMENTS = 1 << 31


@dataclass(frozen=True)
class FaultTable:
    """Stands for the plan's fault table."""


@dataclass(frozen=True)
class Addresses:
    """Stands for a table of where these views begin."""

    rows: Sequence[Sequence[View]]


Argument: TypeAlias = "View | Array | FaultTable | Addresses | int | tuple[Argument, ...]"
"""A view is dense. An array is a table to copy to the device."""


class Launch(NamedTuple):
    kernel: Kernel
    config: LaunchConfig
    arguments: tuple[Argument, ...]


def span(view: View) -> View:
    """The flat range of its buffer that a strided view lies in."""
    low, high = view.bounds if view.size else (0, -1)
    return View(view.buffer, (high - low + 1,), (1,), low)


def scalar_type(view: View) -> Any:
    return numpy_dtype(view.dtype).type


def word_for(spans: Iterable[View]) -> Any:
    """The narrowest type that can index them all. A GPU's 64-bit arithmetic is much slower."""
    return np.uint32 if all(view.size <= _MAX_32_BIT_ELEMENTS for view in spans) else np.uint64
