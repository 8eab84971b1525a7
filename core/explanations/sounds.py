"""Finds the parts of a spectrogram behind an answer, by integrated gradients from silence."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gradloom.core.base.dtypes import Array
from gradloom.core.data.encoders.sound import SoundEncoder
from gradloom.core.data.log_mel import FLOOR
from gradloom.core.explanations.columns import Feeds
from gradloom.core.explanations.network import Network

_WORK = 2_000_000_000
_STEPS = 32, 128
_BLUR = np.array([1, 4, 6, 4, 1]) / 16
"""Neighbouring cells say much the same, and their gradients are noisy."""


def cell_contributions(
    network: Network, encoder: SoundEncoder, row: Feeds, place: int, label: int
) -> Array:
    """(bands, frames), which add up to about the answer's distance from that for silence."""
    silence = encoder.transform.apply(np.full((1, *encoder.shape), FLOOR, np.float32))
    count = int(np.clip(_WORK // (3 * network.work), *_STEPS))
    shares = (np.arange(count) + 0.5) / count
    moves = {n: array[0] - silence.reshape(array.shape[1:]) for n, array in row.items()}
    path = {n: row[n] + np.multiply.outer(shares - 1, move) for n, move in moves.items()}
    gradients = network.gradients(path, place, label)
    parts = ((g.mean(0) * moves[n]).reshape(encoder.shape) for n, g in gradients.items())
    return sum(parts, np.zeros(encoder.shape))


def blurred(cells: Array) -> Array:
    windows = sliding_window_view(np.pad(cells, len(_BLUR) // 2), (len(_BLUR),) * 2)
    return np.asarray(windows @ _BLUR @ _BLUR)
