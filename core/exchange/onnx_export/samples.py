"""The values that an export is tried on: the document's data, stored values, or random ones."""

from collections.abc import Sequence

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array, numpy_dtype
from gradloom.core.base.errors import GradloomError
from gradloom.core.base.limits import require_memory
from gradloom.core.data import load_dataset
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values
from gradloom.core.document.sources import Download, FileData
from gradloom.core.graph.records import NodeRecord
from gradloom.core.lowering.input_binding import fit_rows

_ROWS = 16


def sample_feeds(document: Document, inputs: Sequence[NodeRecord]) -> dict[int, Array]:
    """By node id, as the Inputs receive them on the canvas."""
    feeds = _data_rows(document, inputs) or input_values(document)
    lengths: dict[object, int] = {}
    for node in inputs:
        if node.id in feeds:
            lengths.update(zip(node.settings["shape"], feeds[node.id].shape, strict=True))
    generator = np.random.default_rng(0)
    for node in inputs:
        if node.id not in feeds:
            shape = [
                n if isinstance(n, int) else lengths.get(n, _ROWS) for n in node.settings["shape"]
            ]
            require_memory(8 * np.prod(shape, dtype=object), f"A sample for '{node.name}'")
            dtype = node.settings["dtype"] or "float32"
            # Positive numbers suit roots and logarithms, and 0 and 1 suit nearly any table.
            drawn = (
                generator.random(shape) if dtype in FLOATS else generator.integers(2, size=shape)
            )
            feeds[node.id] = np.asarray(drawn).astype(numpy_dtype(dtype))
    return {node.id: feeds[node.id] for node in inputs}


def _data_rows(document: Document, inputs: Sequence[NodeRecord]) -> dict[int, Array]:
    if isinstance(source := document.data_source, FileData) and isinstance(source.origin, Download):
        return {}  # an export never waits for the network
    first_axes = (length for node in inputs for length in node.settings["shape"][:1])
    count = next((length for length in first_axes if isinstance(length, int)), _ROWS)
    try:
        arrays = load_dataset(document).arrays(document.graph)
        fed = {node.id: arrays[node.id] for node in inputs if node.id in arrays}
        require_memory(count * sum(8 + array[0].nbytes for array in fed.values()), "A sample")
        spread = {n: a[np.linspace(0, len(a) - 1, count).astype(int)] for n, a in fed.items()}
        return fit_rows(document.graph, spread)
    except GradloomError:  # a model is often exported far from its data
        return {}
