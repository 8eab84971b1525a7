"""Fits the bins of PiecewiseLinear layers to the training rows, before their first step."""

from collections.abc import Mapping

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import fitting_value
from gradloom.core.graph.keys import Path
from gradloom.core.lowering.lowered import Lowered
from gradloom.core.nodes.binning import fit_bins
from gradloom.core.training.passes import Passes

_MOST_ROWS, _FEWEST_ROWS, _MOST_ELEMENTS = 16_384, 1024, 1 << 24


def with_fitted_bins(
    document: Document, lowered: Lowered, arrays: Mapping[int, Array], training_rows: Array
) -> Document:
    """The document, or a copy in which each layer that is yet to learn has its bins."""
    fitted = document
    for path, leaves in lowered.leaves_at.items():
        if "edges" not in leaves or not arrays or not len(training_rows):
            continue
        # Weights that are stored were learned for the bins as they are.
        if all(fitting_value(fitted, leaves[part]) is not None for part in ("gate", "weight")):
            continue
        width = max(array.size // len(array) for array in arrays.values())
        most = min(max(_MOST_ELEMENTS // max(width, 1), _FEWEST_ROWS), _MOST_ROWS)
        rows = training_rows[:: -(-len(training_rows) // most)]
        reaching = _operand(fitted, path, arrays, rows)
        count, _, bins = leaves["weight"].type.lengths
        fitted = document.copy() if fitted is document else fitted
        for part, value in fit_bins(reaching, count, bins).items():
            fitted.values.put(leaves[part].key, value)
    return fitted


def _operand(document: Document, path: Path, arrays: Mapping[int, Array], rows: Array) -> Array:
    """What a node takes for these rows."""
    (parent,) = document.graph.owner_of(path[-1]).parents(path[-1])
    if parent in arrays:
        return np.asarray(arrays[parent][rows])
    feeds = {node_id: array[rows] for node_id, array in arrays.items()}
    result = Passes("cpu").survey(document, feeds, False, False, skipped=_after(document, path))
    return np.asarray(result.values[(*path[:-1], parent)])


def _after(document: Document, path: Path) -> list[int]:
    return [path[0]] if len(path) == 1 else list(document.graph.children(path[0]))
