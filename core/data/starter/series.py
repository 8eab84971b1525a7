"""The starters for windows of a series."""

import math

from gradloom.core.data.starter.chain import Chain, add_head, layer_width
from gradloom.core.data.summary import DataSummary
from gradloom.core.tasks import TASKS


def add_gru(chain: Chain, shape: tuple[int, ...], rows: int) -> None:
    chain.add("GRU", "memory", units=layer_width(rows) // 2)
    chain.add("SliceRange", "last_step", axis=1, start=-1)
    chain.add("Flatten", "flatten")


def add_forecaster_of_changes(chain: Chain, summary: DataSummary) -> None:
    """A model of differences: it sees each row less the last, and starts out repeating the last.

    A level that wanders leaves the range that training saw, but its changes do not.
    """
    steps, window = summary.wandering_steps, summary.feature_shape[0]
    chain.add("SliceRange", "last_row", axis=1, start=-1)
    if not all(steps):
        chain.scale("wandering", [float(step > 0) for step in steps])
    level, chain.last = chain.last, chain.first
    chain.combine("Sub", "changes", level)
    # Over n steps, a random walk strays by the root of n.
    chain.scale("scale", [1 / (step * math.sqrt(window / 2)) if step else 1 for step in steps])
    add_gru(chain, summary.feature_shape, summary.split_sizes[0])
    count = math.prod(summary.target_shape)  # the targets are the last features
    is_class = TASKS[summary.task].predicts_classes
    if is_class or len(summary.target_shape) > 1 or not any(steps[-count:]):
        add_head(chain, summary)
        return
    chain.add("Dense", "change", units=count, init="zeros")
    chain.scale("step", [step or 1 for step in steps[-count:]])
    change, chain.last = chain.last, level
    if count < len(steps):
        chain.add("SliceRange", "last_target", axis=2, start=-count)
    chain.add("Flatten", "last_value")
    chain.combine("Add", "estimate", change)
