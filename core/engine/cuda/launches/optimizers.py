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
from gradloom.core.engine.plan.instructions.optimizers import Update, UpdateRows
from gradloom.core.engine.update_rules import UPDATE_RULES
from gradloom.cuda_kernels import (
    optimizers,
)
from gradloom.cuda_kernels.runtime import MAX_BLOCKS, THREADS, LaunchConfig, grid_for

# So many threads read a row in whole cache lines, and more would only repeat the search for it.
_MAX_ROW_LANES = 32


@launch_for.register
def _(update: UpdateRows) -> Launch:
    weight, (rows, width) = update.weight, update.weight.shape
    tables = (weight, *update.moments, weight, weight)[:3]  # the weight stands in for a moment
    lanes, rule = min(width, _MAX_ROW_LANES), UPDATE_RULES[update.rule]
    given = tables, update.gradient, update.keys, update.coefficients
    return Launch(
        optimizers.update_rows_kernel(rule, len(update.moments), scalar_type(weight)),
        grid_for(rows * lanes),
        (*given, lanes, FaultTable(), update.fault),
    )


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
