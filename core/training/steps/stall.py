"""Notices a run that left every weight as it was, and names the likely cause."""

import math
from collections.abc import Iterable

import numpy as np

from gradloom.core.analysis import Finding
from gradloom.core.base.dtypes import Array
from gradloom.core.document.state import TrainingSettings

# About one rounding of float32, as a share of a tensor's largest weight.
_NEGLIGIBLE_CHANGE = 1e-7
_NEGLIGIBLE_RATE_FACTOR = 1e-3


def are_unchanged(pairs: Iterable[tuple[Array, Array]]) -> bool:
    """Whether each tensor is the same before and after. It stops at the first that has moved."""
    for before, after in pairs:
        rounding = _NEGLIGIBLE_CHANGE if before.dtype != np.float64 else np.finfo(np.float64).eps
        with np.errstate(all="ignore"):
            change = float(np.abs(after - before).max(initial=0))
            if not change <= rounding * float(np.abs(before).max(initial=0)):
                return False
    return True


def relative_change(pairs: Iterable[tuple[Array, Array]]) -> float:
    """The length of the change from before to after, over that of the tensors before."""
    change = size = 0.0
    for before, after in pairs:
        start = before.astype(np.float64).ravel()
        gap = after.astype(np.float64).ravel() - start
        change += float(np.einsum("i,i", gap, gap))
        size += float(np.einsum("i,i", start, start))
    return math.sqrt(change / (size or 1))


def stall_finding(
    node: str, steps: int, settings: TrainingSettings, factor: float, multiplier: float
) -> Finding:
    """The finding for weights that did not move.

    `factor` is the most that the schedule and the warm-up left of the learning rate, and
    `multiplier` the largest rate multiplier of a weight.
    """
    rate = settings.optimizer.lr
    if rate == 0:
        cause = "The learning rate is 0. Raise it."
    elif multiplier < _NEGLIGIBLE_RATE_FACTOR:
        cause = f"No layer has a rate_multiplier above {multiplier:g}. Raise it."
    elif factor < _NEGLIGIBLE_RATE_FACTOR:
        culprit = settings.schedule.name if settings.schedule else "warm-up"
        culprit += " with warm-up" * bool(settings.schedule and settings.warmup_steps)
        cause = (
            f"{culprit[0].upper()}{culprit[1:]} holds the learning rate of {rate:g} down to "
            f"{rate * factor:.2g}. Change it or turn it off to train on."
        )
    else:
        clipping = f" and clipping at {settings.clip_norm:g}" if settings.clip_norm else ""
        cause = (
            f"Their gradients are 0, or with a learning rate of {rate * factor:.2g}{clipping} "
            "each step is too small for the weights' dtype to hold."
        )
    message = f"The weights are as they were before {steps:,} step{'s' * (steps != 1)}. {cause}"
    return Finding("weights-unchanged", "warning", [node], message, confidence="observed")
