"""The example that the editor shows: a row of the data, or one that the user has made up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import require_memory
from gradloom.core.data import Dataset
from gradloom.core.data.encoding import TARGET
from gradloom.core.data.selection import select_for
from gradloom.core.data.summary import input_feeds
from gradloom.core.graph.model import GraphModel
from gradloom.core.lowering.input_binding import fit_rows

NO_TARGET = "Your own example has no true answer, so it has no loss."


@dataclass(frozen=True, eq=False)
class Example:
    """A row, with any of its arrays replaced."""

    index: int = 0
    """Into the data set's arrays."""
    own: Mapping[str, Array] = field(default_factory=dict)
    """Encoded rows, without their first axis, by the name of the data set's array."""
    own_texts: Mapping[str, str] = field(default_factory=dict)
    """The texts that those encode, by column."""

    @property
    def has_target(self) -> bool:
        """Whether the row's target still belongs to it."""
        return not self.own

    def arrays(self, dataset: Dataset) -> dict[str, Array]:
        """The data set's arrays with this example as their only row."""
        index = min(self.index, len(dataset.features) - 1)
        rows = {name: array[index : index + 1] for name, array in dataset.named_arrays.items()}
        fitting = (n for n, row in self.own.items() if n in rows and row.shape == rows[n].shape[1:])
        return rows | {name: self.own[name][None].astype(rows[name].dtype) for name in fitting}

    def texts(self, dataset: Dataset) -> dict[str, str]:
        """Its text columns as they were written."""
        texts = dataset.texts_of(min(self.index, len(dataset.features) - 1))
        return {name: self.own_texts.get(name, text) for name, text in texts.items()}

    def feeds(self, graph: GraphModel, dataset: Dataset | None) -> dict[int, Array]:
        """A batch of one for each Input that the data feeds. With no data, stored values serve."""
        if dataset is None:
            return {}
        arrays = self.arrays(dataset)
        return fit_rows(
            graph, {n: part.of(arrays) for n, part in dataset.selections(graph).items()}
        )

    def batch(self, graph: GraphModel, dataset: Dataset | None) -> "Batch":
        """As `feeds`, but repeated to fill a fixed batch size, and without what cannot be fed."""
        if dataset is None:
            return Batch({}, {})
        arrays, (feeds, unfed) = self.arrays(dataset), Batch({}, {})
        for node_id, feed in input_feeds(graph).items():
            try:
                part = select_for(dataset.preprocessing, graph.nodes[node_id], feed)
                if part.array == TARGET and TARGET in arrays and not self.has_target:
                    unfed[node_id] = NO_TARGET
                else:
                    feeds |= fit_rows(graph, {node_id: part.of(arrays)})
            except DataError as error:
                unfed[node_id] = str(error)
        declared = (graph.nodes[node_id].settings["shape"][0] for node_id in feeds)
        size = next((length for length in declared if isinstance(length, int)), 1)
        require_memory(size * sum(row.nbytes for row in feeds.values()), f"A batch of {size:,}")
        return Batch({n: row.repeat(max(size, 1), axis=0) for n, row in feeds.items()}, unfed)


class Batch(NamedTuple):
    """What the Inputs get of an example, by node id."""

    feeds: dict[int, Array]
    unfed: dict[int, str]
    """Why the others that the data should feed get nothing."""
