"""Launches of the optimizer step."""

from collections.abc import Sequence

import numpy as np

from gradloom.core.engine.cuda.arguments import (
    Addresses,
    FaultTable,
    Launch,
    scalar_type,
)
from gradloom.core.engine.cuda.launches.dispatch import launch_for
from gradloom.core.engine.plan.instructions.optimizers import Update
from gradloom.core.engine.update_rules import UPDATE_RULES
from gradloom.cuda_kernels import (
    optimizers,
)
from gradloom.cuda_kernels.runtime import MAX_BLOCKS, THREADS, LaunchConfig


@launch_for.register
def _(instruction: Update) -> Launch:
    return launch_for_updates([instruction])


def launch_for_updates(updates: Sequence[Update]) -> Launch:
    """One launch for updates that share a rule and a dtype, where none reads another's writes."""
    rows, chunks = [], []
    for row, update in enumerate(updates):
        # The gradient stands in for a moment that the rule lacks, and is only read.
        moments = (*update.moments, update.gradient, update.gradient)[:2]
        rows.append((update.weight, update.gradient, *moments, update.coefficients))
        starts = np.arange(0, update.weight.size, optimizers.CHUNK, dtype=np.int64)
        ends = np.minimum(starts + optimizers.CHUNK, update.weight.size)
        chunks.append(np.stack(np.broadcast_arrays(row, starts, ends, update.fault), axis=1))
    table, first = np.concatenate(chunks), updates[0]
    rule, item = UPDATE_RULES[first.rule], scalar_type(first.weight)
    return Launch(
        optimizers.update_kernel(rule, len(first.moments), item),
        LaunchConfig(min(len(table), MAX_BLOCKS), THREADS),
        (Addresses(rows), table, FaultTable()),
    )
