"""Spells a layer's parameter in the layout that it has on the canvas, for a WeightOf."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from gradloom.core.exchange.pytorch.step import Weight
from gradloom.core.lowering.lowered import Leaf


def held_parameter(weights: Mapping[str, Weight], leaf: Leaf) -> str | None:
    """The expression for a parameter, if it is among a module's weights."""
    for key, weight in weights.items():
        if isinstance(weight.source, Leaf) and weight.source.key == leaf.key:
            return f"self.{key}{_undoing(weight, leaf.type.rank)}"
    return None


def transposed(expression: str, rank: int) -> str:
    """The expression with its first two axes swapped."""
    swap = _swap(rank)
    return expression.removesuffix(swap) if expression.endswith(swap) else expression + swap


def _swap(rank: int) -> str:
    return ".T" if rank == 2 else ".transpose(0, 1)"


def _undoing(weight: Weight, rank: int) -> str:
    if isinstance(weight.arrange, partial):  # a transposed convolution's swap_channels
        groups = weight.arrange.keywords["groups"]
        by_group = f".unflatten(0, ({groups}, -1)).transpose(1, 2).flatten(0, 1)"
        return _swap(rank) if groups == 1 else by_group
    return _swap(rank) if weight.arrange is np.transpose and rank > 1 else ""
