"""The starter for a horizon, for features that are known ahead, and for several series."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.encoders import Encoder
from gradloom.core.data.encoding import FEATURES, feed_encoders
from gradloom.core.data.starter.chain import Chain, layer_width
from gradloom.core.data.starter.series import add_gru
from gradloom.core.data.summary import DataSummary
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.edits.grouping import group
from gradloom.core.edits.interfaces import rename

# Of the calmest series' spread. A window that never moves would otherwise be divided by 0.
_LEAST_SPREAD = 0.5


def needs_forecaster(summary: DataSummary) -> bool:
    fitted = summary.preprocessing
    if fitted is None or summary.feature_dtype != "float32":
        return False
    return fitted.horizon > 1 or bool(fitted.known_ahead or summary.series_spreads)


class Forecaster:
    """A GRU reads the window, and a dense layer adds the effect of each forecast row's plans.

    Where levels wander or differ from series to series, it sees and predicts changes from the
    window's last row. Each series' changes are divided by their usual size.
    """

    def __init__(self, chain: Chain, document: Document, summary: DataSummary) -> None:
        assert summary.preprocessing is not None
        self._chain, self._summary = chain, summary
        self._document, self._graph = document, document.graph
        self._fitted: Preprocessing = summary.preprocessing
        self._encoders = feed_encoders(self._fitted, FEATURES)
        # The targets are the last features.
        self._count = sum(e.width for e in self._encoders[-len(self._fitted.targets) :])
        is_past = [not (e.classes or self._fitted.is_known_ahead(e.name)) for e in self._encoders]
        self._moves = np.repeat(is_past, [e.width for e in self._encoders])
        if not summary.series_spreads:
            self._moves &= np.array(summary.wandering_steps) > 0
        self._level: int | None = None
        self._spread: int | None = None
        self._blocks: dict[str, set[int]] = {}

    def add_body(self) -> None:
        chain, fitted = self._chain, self._fitted
        if fitted.rows_ahead:
            chain.add("SliceRange", "past", axis=1, stop=fitted.window)
        if self._moves.any():
            self._add_changes()
        seen = chain.last
        add_gru(chain, self._summary.feature_shape, self._summary.split_sizes[0])
        memory, chain.last = chain.last, seen
        self._take_targets("history")
        chain.add("Flatten", "lags")
        chain.combine("Concat", "memory_and_lags", memory)
        self._graph.set_settings(chain.last, {"axis": 1})
        chain.add("Dense", "steps", units=fitted.steps_forecast * self._count, init="zeros")
        chain.add("Reshape", "by_step", shape=(-1, fitted.steps_forecast, self._count))
        if fitted.rows_ahead:
            steps = chain.last
            with self._block("effect_of_plans"):
                self._add_plans(memory)
            chain.combine("Add", "with_effect", steps)
        if self._moves[-self._count :].any():
            self._add_level()
        shape = (*self._summary.target_shape, *[self._count] * bool(fitted.labels)) or (1,)
        if shape != (fitted.steps_forecast, self._count):
            chain.add("Reshape", "scores" if fitted.labels else "estimate", shape=(-1, *shape))

    def finish(self, loss: int, target: int) -> None:
        """Adapt the loss, and fold the longer sums into blocks."""
        if self._fitted.labels and self._fitted.horizon > 1:
            self._graph.set_settings(loss, {"axis": -1})  # there may be as many steps as classes
        elif self._spread is not None and self._moves[-self._count :].any():
            with self._block("error_in_own_scale"):
                self._add_relative_loss(target)
        for name, members in self._blocks.items():
            call = group(self._document, self._graph, members)
            rename(self._document, self._graph.nodes[call].name, name)

    @contextmanager
    def _block(self, name: str) -> Iterator[None]:
        before = set(self._graph.nodes)
        yield
        self._blocks[name] = self._graph.nodes.keys() - before

    def _add_relative_loss(self, target: int) -> None:
        """A second loss in each series' own scale, or the largest alone would be learned."""
        assert self._spread is not None
        chain, prediction = self._chain, self._chain.last
        chain.combine("Sub", "error", target)
        chain.add("Reshape", "error_by_step", shape=(-1, self._fitted.steps_forecast, self._count))
        chain.combine("Div", "relative_error", self._spread)
        chain.add("Square", "squared")
        chain.add("Mean", "mean_square")
        chain.add("Loss", "relative_loss")
        chain.last = prediction

    def _add_changes(self) -> None:
        chain, past = self._chain, self._chain.last
        chain.add("SliceRange", "last_row", axis=1, start=-1)
        last_row = chain.last
        if not self._moves.all():
            chain.scale("level", self._moves.astype(float).tolist())
        self._level, chain.last = chain.last, past
        chain.combine("Sub", "changes", self._level)
        if self._summary.series_spreads:
            changes = chain.last
            with self._block("usual_change"):
                self._add_spread(last_row)
            self._spread, chain.last = chain.last, changes
            chain.combine("Div", "scaled", self._spread)
        else:  # over n steps, a random walk strays by the root of n
            chain.scale("scaled", (1 / self._steps(self._fitted.window / 2)).tolist())

    def _add_spread(self, last_row: int) -> None:
        """The usual size of each column's changes: in this window, and at least in its series."""
        chain, spreads = self._chain, self._summary.series_spreads
        figures = np.array(list(spreads.values()))
        least = _LEAST_SPREAD * np.where(figures > 0, figures, 1 / _LEAST_SPREAD).min(axis=0)
        chain.add("Abs", "sizes")
        chain.add("Mean", "mean_size", axes=(1,), keepdims=True)
        if not self._moves.all():
            chain.scale("moving_size", self._moves.astype(float).tolist())
        floor = self._constant("least_spread", np.where(self._moves, least, 1))
        chain.combine("Maximum", "window_spread", floor)
        names = [encoder.name for encoder in self._encoders]
        if self._fitted.series_id not in names:
            return
        index = names.index(self._fitted.series_id)
        start, labels = _width(self._encoders[:index]), self._encoders[index].classes
        table = np.array([spreads.get(label, 0 * least) for label in labels]) * self._moves
        own, chain.last = chain.last, last_row
        chain.add("SliceRange", "series", axis=2, start=start, stop=start + len(labels))
        chain.combine("MatMul", "series_spread", self._constant("spreads", table))
        chain.combine("Maximum", "spread", own)

    def _add_plans(self, memory: int) -> None:
        chain, units = self._chain, layer_width(self._summary.split_sizes[0])
        chain.last = memory
        chain.add("Dense", "context", units=units)
        chain.add("Reshape", "context_row", shape=(-1, 1, units))
        context, chain.last = chain.last, chain.first
        chain.add("SliceRange", "known_ahead", axis=1, start=self._fitted.window)
        chain.add("Dense", "plans", units=units)
        chain.combine("Add", "plans_in_context", context)
        chain.add("ReLU", "plans_relu")
        chain.add("Dense", "effect", units=self._count, init="zeros")

    def _add_level(self) -> None:
        assert self._level is not None
        chain, change = self._chain, self._chain.last
        if self._spread is None:
            steps = self._steps((self._fitted.steps_forecast + 1) / 2)
            chain.scale("change", steps[-self._count :].tolist())
        else:
            chain.last = self._spread
            self._take_targets("target_spread")
            self._spread = chain.last
            chain.combine("Mul", "change", change)
        change, chain.last = chain.last, self._level
        self._take_targets("last_value")
        chain.combine("Add", "forecast", change)

    def _steps(self, count: float) -> Array:
        """How far each wandering column strays in so many steps, and 1 for the others."""
        return np.where(self._moves, np.array(self._summary.wandering_steps) * math.sqrt(count), 1)

    def _take_targets(self, name: str) -> None:
        if self._count < len(self._moves):
            self._chain.add("SliceRange", name, axis=2, start=-self._count)

    def _constant(self, name: str, values: Array) -> int:
        rounded = np.array([float(f"{value:.3g}") for value in values.flat]).reshape(values.shape)
        return self._graph.add_node("Constant", name, {"value": rounded.tolist()}).id


def _width(encoders: Sequence[Encoder]) -> int:
    return sum(encoder.width for encoder in encoders)
