"""The starter for recordings."""

import math
from dataclasses import replace

from gradloom.core.base.optimizers import AdamW
from gradloom.core.base.schedules import CosineDecay
from gradloom.core.data.encoding import FEATURES, feed_encoders
from gradloom.core.data.starter.chain import Chain
from gradloom.core.data.summary import DataSummary
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.state import TrainingSettings

_CONVOLUTION = {"filters": 64, "kernel": 5, "padding": 2, "bias": False}
_STRIDES = 1, 2, 2
_BATCH_SIZE, _STEPS_WANTED = 32, 700
_FEWEST_EPOCHS, _MOST_EPOCHS = 10, 100


def is_sound(fitted: Preprocessing | None) -> bool:
    """Whether the features are recordings alone."""
    return [e.kind for e in feed_encoders(fitted, FEATURES)] == ["sound"]


def add_time_convolutions(chain: Chain, shape: tuple[int, ...], rows: int) -> None:
    """Convolutions along time, with the bands as channels. The pooling finds a sound anywhere."""
    for number, stride in enumerate(_STRIDES, 1):
        name = f"conv{number}"
        chain.add("Conv1D", name, stride=stride, **_CONVOLUTION)
        chain.add("BatchNorm", f"{name}_norm")
        chain.add("ReLU", f"{name}_relu")
    chain.add("GlobalMaxPool", "pool")
    chain.add("Dropout", "dropout", rate=0.25)


def sound_settings(summary: DataSummary, base: TrainingSettings) -> TrainingSettings:
    """A rate that falls to 0, which leaves less to the seed than stopping early does."""
    steps_per_epoch = math.ceil(summary.split_sizes[0] / _BATCH_SIZE)
    epochs = min(max(_STEPS_WANTED // steps_per_epoch, _FEWEST_EPOCHS), _MOST_EPOCHS)
    plain = TrainingSettings(AdamW(3e-3), _BATCH_SIZE, epochs, base.seed, base.device)
    return replace(plain, validation=base.validation, schedule=CosineDecay(epochs))
