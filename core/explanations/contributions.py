"""Splits an answer's distance from a typical row's among the columns.

Floats go by integrated gradients. Integers have no gradient, so they are swapped in one by one, in
several orders, which estimates their Shapley values. A text starts empty, and gains its words.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.explanations.columns import Columns, Feeds, is_float
from gradloom.core.explanations.network import Network
from gradloom.core.explanations.records import ExplainedText, Method
from gradloom.core.explanations.words import TokenizedText, word_contributions

_WORK = 400_000_000
"""The multiply-adds that a row's passes may take, unless that leaves fewer than the least."""
_STEPS = 32, 256
_ORDERS = 2, 32
_ROWS_AT_ONCE = 256
_MOST_UNEXPLAINED = 0.2
"""If gradients miss more than this share, the model jumps, as at a comparison."""
_ROUNDING = 1e-5


@dataclass(frozen=True, eq=False)
class Attribution:
    """The attribution of one of a row's answers."""

    network: Network
    columns: Columns
    place: int
    label: int

    def of(
        self, row: Feeds, typical: Feeds, texts: Mapping[str, str]
    ) -> tuple[Array, Method, list[ExplainedText]]:
        """The contributions as (columns, steps), the method that found them, and the words' own.

        `typical` has the mean of each float Input, and some rows of each other.
        """
        encoders = self.columns.text_inputs
        floats = [n for n, array in row.items() if is_float(array) and n not in encoders]
        integers = [n for n in row if n not in floats and n not in encoders]
        halfway = {**row, **{node_id: typical[node_id] for node_id in floats}}
        wordless = {n: e.rows([""]).reshape(row[n].shape) for n, e in encoders.items()}
        totals = self._occlusion(typical, halfway | wordless, integers)
        passages = self._passages(halfway, texts) if encoders else []
        for passage in passages:
            totals[self.columns.names.index(passage.column)] = sum(w.value for w in passage.words)
        if not floats and not integers:
            return totals, "Shapley values", passages
        if floats and (smooth := self._integrated_gradients(halfway, row, floats)) is not None:
            return totals + smooth, "integrated gradients", passages
        return totals + self._occlusion(halfway, row, floats), "occlusion", passages

    def _passages(self, row: Feeds, texts: Mapping[str, str]) -> list[ExplainedText]:
        encoders = self.columns.text_inputs

        def answer_to(ids: Mapping[str, Array]) -> Array:
            count = len(next(iter(ids.values())))
            feeds = {n: np.broadcast_to(a, (count, *a.shape[1:])) for n, a in row.items()}
            feeds |= {n: ids[e.name].reshape(feeds[n].shape) for n, e in encoders.items()}
            return self._values(feeds)

        tokenized = {e.name: TokenizedText.of(e, texts[e.name]) for e in encoders.values()}
        return word_contributions(list(tokenized.values()), answer_to, self.network.work_on(row))

    def _values(self, feeds: Feeds) -> Array:
        return self.network.answers(feeds)[:, self.place, self.label]

    def _integrated_gradients(
        self, start: Feeds, end: Feeds, moving: Collection[int]
    ) -> Array | None:
        """By the midpoint rule. None if the gradients do not account for the change."""
        count = int(np.clip(_WORK // (3 * self.network.work), *_STEPS))
        shares = (np.arange(count) + 0.5) / count
        moves = {n: end[n].astype(np.float64) - start[n].astype(np.float64) for n in moving}
        path = {n: np.broadcast_to(row, (count, *row.shape[1:])) for n, row in start.items()}
        path |= {n: start[n] + np.multiply.outer(shares, move[0]) for n, move in moves.items()}
        gradients = self.network.gradients(path, self.place, self.label)
        with np.errstate(all="ignore"):
            totals = self.columns.totals({n: g.mean(0) * moves[n] for n, g in gradients.items()})
        before, after = self._values(start)[0], self._values(end)[0]
        missed, size = after - before - totals.sum(), np.abs(totals).sum()
        slack = _ROUNDING * max(abs(before), abs(after))
        if not np.isfinite(size) or not abs(missed) <= _MOST_UNEXPLAINED * size + slack:
            return None
        # The error of the quadrature is shared out, so that the sum is exact.
        return totals + missed * np.abs(totals) / size if size else totals

    def _occlusion(self, starts: Feeds, end: Feeds, moving: Collection[int]) -> Array:
        """The mean change as each cell goes from a start to the end, in seeded random orders."""
        cells = self.columns.cells
        totals = np.zeros((len(self.columns.names), self.columns.steps))
        if not moving:
            return totals
        moved = np.unique(np.concatenate([cells[node_id] for node_id in moving]))
        pairs = int(np.clip(_WORK // (self.network.work * (len(moved) + 1)), *_ORDERS)) // 2
        random = np.random.default_rng(0)
        orders = [random.permutation(moved) for _ in range(pairs)]
        orders = [either for order in orders for either in (order, order[::-1])]
        turns = np.zeros((len(orders), totals.size), np.int64)
        np.put_along_axis(turns, np.array(orders), np.arange(len(moved)), axis=1)
        walks, dones = np.divmod(np.arange(len(orders) * (len(moved) + 1)), len(moved) + 1)
        values = []
        for first in range(0, len(walks), _ROWS_AT_ONCE):
            walk, done = (whole[first : first + _ROWS_AT_ONCE] for whole in (walks, dones))
            feeds = {n: np.broadcast_to(row, (len(walk), *row.shape[1:])) for n, row in end.items()}
            for n in moving:
                has_moved = turns[walk[:, None], cells[n]] < done[:, None]
                start = starts[n][walk % len(starts[n])]
                feeds[n] = np.where(has_moved.reshape(start.shape), end[n], start)
            values.append(self._values(feeds))
        changes = np.diff(np.concatenate(values).reshape(len(orders), -1))
        np.add.at(totals.reshape(-1), np.array(orders), changes / len(orders))
        return totals
