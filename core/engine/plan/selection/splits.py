"""Sums over many lines in splits, which run side by side and are then added up."""

from gradloom.core.engine.plan.emitter import Emitter
from gradloom.core.engine.plan.instructions.reductions import Reduce
from gradloom.core.engine.plan.views import View

_MIN_SPLIT_SIZE = 1 << 14


def split_count(e: Emitter, limit: int, size: int) -> int:
    """The splits for a sum over `size` elements: a power of two, which threads share evenly."""
    splits = max(min(limit, size // _MIN_SPLIT_SIZE, e.tuning.max_splits), 1)
    return 1 << (splits.bit_length() - 1)


def sum_of_splits(e: Emitter, partial: View) -> View:
    """The sum over the first axis."""
    splits, *shape = partial.shape
    if splits == 1:
        return e.dense(partial, shape)
    total = e.temporary((1, partial.size // splits), partial.dtype)
    e.emit(Reduce("add", total, e.dense(partial, (1, splits, total.size))))
    return e.dense(total, shape)
