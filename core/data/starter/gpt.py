"""The starter for running text: a small GPT, drawn as blocks and sized to the text."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from gradloom.core.base.optimizers import AdamW
from gradloom.core.base.schedules import CosineDecay
from gradloom.core.data.starter.drawing import ACROSS, DOWN, Drawing
from gradloom.core.data.summary import DataSummary
from gradloom.core.document.document import Document
from gradloom.core.document.notes import Note
from gradloom.core.document.state import TrainingSettings

_HEADS, _WIDENING = 4, 4
_BATCH_SIZE, _MOST_STEPS, _FEWEST_STEPS, _EPOCHS = 12, 2000, 400, 8
_PASSES = 40
"""How often a short text is read. Patience ends the run once it is being learned by heart."""


class _Size(NamedTuple):
    layers: int
    width: int
    rate: float


_SIZES = {500_000: _Size(4, 128, 2e-3), 50_000: _Size(3, 96, 3e-3), 0: _Size(2, 64, 3e-3)}
"""By the fewest tokens to train on."""


def draw_gpt(document: Document, summary: DataSummary, base: TrainingSettings) -> None:
    """Draw the model into an empty document, and give it its training settings."""
    size = next(size for fewest, size in _SIZES.items() if summary.token_counts[0] >= fewest)
    (steps,) = summary.feature_shape
    _draw_feed_forward(Drawing(document, "Feed forward"), size.width)
    _draw_block(Drawing(document, "Transformer block"))
    top, tokens = Drawing(document), {"shape": ("batch", "time")}
    table: dict[str, Any] = {"size": size.width, "init": "glorot"}
    ids = top.add((0, 0), "Input", "tokens", **summary.bound("features") | tokens)
    meaning = top.add((1, 0), "Embedding", "meaning", ids, count=summary.classes, **table)
    places = top.add((0, 1), "Iota", "places", shape=("time",), dtype="int64")
    position = top.add((1, 1), "Embedding", "position", places, count=steps, **table)
    x = top.add((2, 0), "Add", "embedded", meaning, position)
    for layer in range(size.layers):
        x = top.add((3 + layer, 0), "Call", f"block {layer + 1}", x, subgraph="Transformer block")
    last = 2 + size.layers
    x = top.add((last - 2, 1), "LayerNorm", "norm", x)
    scores = top.add((last - 1, 1), "Dense", "scores", x, units=summary.classes)
    top.add((last, 1), "Output", "logits", scores)
    target = top.add((last - 1, 2), "Input", "next tokens", **summary.bound("target") | tokens)
    top.add((last, 2), "CrossEntropy", "loss", scores, target, axis=-1)
    about = (
        f"Reads up to {steps:,} characters, and at each one scores what may come next.\n"
        "Open a block to see its attention, which looks only backwards.\n"
        "Train it, and try it in the Write panel."
    )
    document.add_note(Note(about, 0, 2 * DOWN, min(last - 1, 4) * ACROSS - 32, 120))
    document.training = _settings(size, summary, base)


def _draw_block(block: Drawing) -> None:
    x = block.add((0, 0), "Argument", "x")
    y = block.add((1, 0), "LayerNorm", "norm 1", x)
    y = block.add((2, 0), "MultiHeadAttention", "attention", y, heads=_HEADS, causal=True)
    x = block.add((3, 0), "Add", "shortcut 1", y, x)
    y = block.add((1, 1.25), "LayerNorm", "norm 2", x)
    y = block.add((2, 1.25), "Call", "feed forward", y, subgraph="Feed forward")
    block.add((4, 1.25), "Output", "result", block.add((3, 1.25), "Add", "shortcut 2", y, x))


def _draw_feed_forward(block: Drawing, width: int) -> None:
    x = block.add((0, 0), "Argument", "x")
    x = block.add((1, 0), "Dense", "widen", x, units=_WIDENING * width)
    x = block.add((2, 0), "GELU", "activation", x)
    block.add((4, 0), "Output", "result", block.add((3, 0), "Dense", "narrow", x, units=width))


def _settings(size: _Size, summary: DataSummary, base: TrainingSettings) -> TrainingSettings:
    a_pass = summary.token_counts[0] / (_BATCH_SIZE * summary.feature_shape[0])
    steps = min(max(_PASSES * a_pass, _FEWEST_STEPS), _MOST_STEPS)
    return replace(
        TrainingSettings(seed=base.seed, device=base.device, validation=base.validation),
        optimizer=AdamW(size.rate, beta2=0.99, weight_decay=0.1),
        batch_size=_BATCH_SIZE,
        epochs=_EPOCHS,
        steps_per_epoch=5 * math.ceil(steps / _EPOCHS / 5),
        schedule=CosineDecay(_EPOCHS, 0.1),
        warmup_steps=round(steps / 20),
        clip_norm=1.0,
        patience=3 if summary.split_sizes[1] else None,
    )
