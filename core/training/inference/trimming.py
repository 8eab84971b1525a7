"""Spares a graph the padding at the end of short texts.

An Input that names its padding and leaves its length open gives the same answer at any length
that holds the text. So rows are run in groups, each at the shortest of a few lengths.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import row_blocks
from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.program import Value
from gradloom.core.lowering.lower import lower

_SHORTEST, _RUNG = 8, 1.4
_TOKENS_A_BATCH = 256
"""Enough for a matrix product to run at full speed."""


@dataclass(frozen=True)
class Trimming:
    """The Input whose padding can be cut off."""

    input_id: int
    padding: int
    time_axes: tuple[tuple[int, ...], ...]
    """For each result, the axes that are as long as the Input."""

    @classmethod
    def of(cls, graph: GraphModel, fed: Collection[int], ends: Sequence[Path]) -> "Trimming | None":
        """None unless one of the `fed` Inputs has padding, and an open length of its own."""
        inputs = [graph.nodes[node_id] for node_id in sorted(fed)]
        padded = [node for node in inputs if node.settings["padding"] is not None]
        if len(padded) != 1 or len(shape := padded[0].settings["shape"]) != 2:
            return None
        lengths = [length for node in inputs for length in node.settings["shape"]]
        if not all(isinstance(length, str) for length in shape) or lengths.count(shape[1]) > 1:
            return None
        known = lower(graph, training=False, only=[p[0] for p in ends]).results if ends else {}
        results = [known.get(path) for path in ends]
        shapes = [result.shape for result in results if isinstance(result, Value)]
        if len(shapes) < len(ends) or any(
            not (isinstance(length, int) or length in shape) for own in shapes for length in own
        ):
            return None
        axes = (tuple(n for n, length in enumerate(own) if length == shape[1]) for own in shapes)
        return cls(padded[0].id, padded[0].settings["padding"], tuple(axes))

    def lengths(self, tokens: Array, most_kinds: int | None = None) -> Array:
        """The length at which to run each row. It follows from that row and the array's width."""
        width = tokens.shape[1]
        ladder = [width]
        while len(ladder) != most_kinds and ladder[-1] > _SHORTEST:
            ladder.append(int(ladder[-1] / _RUNG))
        rungs, lengths = np.array(ladder[::-1]), np.empty(len(tokens), np.int32)
        for block in row_blocks(len(tokens), width):
            is_token = np.asarray(tokens[block]) != self.padding
            used = (is_token * np.arange(1, width + 1)).max(axis=1)
            lengths[block] = rungs[np.searchsorted(rungs, used)]
        return lengths

    def cut(self, feeds: Mapping[int, Array], length: int) -> dict[int, Array]:
        return {**feeds, self.input_id: np.ascontiguousarray(feeds[self.input_id][:, :length])}

    def restored(self, results: Sequence[Array], width: int) -> Iterator[Array]:
        """The results at the Input's whole width, with zeros at the steps that were cut off."""
        for result, axes in zip(results, self.time_axes, strict=True):
            gaps = [(0, (width - n) * (axis in axes)) for axis, n in enumerate(result.shape)]
            yield np.pad(result, gaps) if axes else result


def trimmed(graph: GraphModel, feeds: Mapping[int, Array]) -> dict[int, Array]:
    """One batch, without the steps that are padding in all its rows, where the graph allows it."""
    if (trimming := Trimming.of(graph, feeds, ())) is None:
        return dict(feeds)
    return trimming.cut(feeds, int(trimming.lengths(feeds[trimming.input_id]).max(initial=1)))


def rows_a_batch(length: int) -> int:
    return max(_TOKENS_A_BATCH // length, 1)
