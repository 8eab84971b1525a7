"""The fault table, in which kernels, which cannot raise, note bad values for the host to read.

Row 0 says whether anything is wrong. Each fault site has a row (raised, largest bad value); taking
the largest makes the message the same whatever order threads run in.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import RunError
from gradloom.core.ir.program import Origin


class FaultKind(Enum):
    """What a kernel can find wrong. Each value is the message."""

    INDEX = "'{name}' got the index {value}, which is outside an axis of length {limit}."
    LABEL = (
        "'{name}' got the class label {value}, but its logits have {limit} classes, "
        "so labels must run from 0 to {last}."
    )
    ZERO_DIVISOR = "'{name}' divides an integer by zero."
    ENDLESS_LOOP = (
        "'{name}' still wants to go on after its max_iterations of {limit}. "
        "Raise that, or check its cond."
    )
    NON_FINITE = "An update made a weight of '{name}' NaN or infinite."


@dataclass(frozen=True)
class FaultSite:
    kind: FaultKind
    origin: Origin | None
    limit: int = 0


class KernelFaultError(RunError):
    def __init__(self, site: FaultSite, value: int) -> None:
        name = site.origin.name if site.origin else "the trainer"
        message = site.kind.value.format(
            name=name, value=value, limit=site.limit, last=site.limit - 1
        )
        super().__init__(message, [name] if site.origin else [])
        self.site = site
        self.value = value

    def __reduce__(self) -> tuple[type["KernelFaultError"], tuple[FaultSite, int]]:
        return type(self), (self.site, self.value)


def empty_fault_table(sites: Sequence[FaultSite]) -> Array:
    table = np.zeros((len(sites) + 1, 2), np.int64)
    table[:, 1] = np.iinfo(np.int64).min
    return table


def first_fault(sites: Sequence[FaultSite], table: Array) -> KernelFaultError:
    """The earliest site that raised; later ones may only have seen its consequences."""
    index = int(np.argmax(table[1:, 0]))
    return KernelFaultError(sites[index], int(table[index + 1, 1]))
