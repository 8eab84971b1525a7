"""Instructions that follow indices which come from data."""

from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.engine.plan.instructions.base import Instruction
from gradloom.core.engine.plan.views import View

SORT_DIGITS = 256
RUN_CHUNK = 64


@dataclass(frozen=True)
class Take(Instruction):
    """out[o, i, :] = source[o, indices[i], :]."""

    out: View
    source: View
    indices: View
    fault: int


@dataclass(frozen=True)
class TakeSum(Instruction):
    """out[i, :] = the sum of source[indices[i, j], :], in the order of j."""

    out: View
    source: View
    indices: View
    fault: int


@dataclass(frozen=True)
class SortIndices(Instruction):
    """A stable sort: keys = indices[order]. A bad index counts as `length`, and so comes last."""

    order: View
    keys: View
    indices: View
    length: int
    counts: View | None = None
    """On a GPU, room for each block's count of each of SORT_DIGITS."""
    spare: View | None = None
    """On a GPU, room for the order between two passes."""

    def written(self) -> Sequence[View]:
        return self.order, self.keys, *self.views()[3:]


@dataclass(frozen=True)
class SumRuns(Instruction):
    """Sums source[o, order[p], :] over each run of equal keys, in order, into out[o, key, :].

    The source's middle axes count as one, and have any strides. Runs of `length` are skipped.
    """

    out: View
    source: View
    order: View
    keys: View
    length: int
    is_compact: bool
    """Whether a sum goes to the place of its run's first key instead, and zeros to the others."""
    chunk_sums: View | None = None
    """On a GPU, room for the sum of each RUN_CHUNK places, by which long runs are summed."""

    def written(self) -> Sequence[View]:
        return self.out, *self.views()[4:]


@dataclass(frozen=True)
class PutRow(Instruction):
    """out[index, :] = source."""

    out: View
    source: View
    index: View
    fault: int
