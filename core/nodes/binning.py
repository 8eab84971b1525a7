"""A piecewise-linear embedding of a table's numbers, over bins that are fitted to the data."""

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.ir.primitives.activations import Clip
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import TensorType
from gradloom.core.nodes.declaration import Family, NodeBuilder, node_type
from gradloom.core.nodes.initializers import Initializer
from gradloom.core.nodes.settings import Integer
from gradloom.core.nodes.weights import TRAINABLE, Weights, fixed_length, require_layout

# Every feature starts faint, and one that helps grows fast, so that noise is learned last.
GATE_START, GATE_GAIN = 0.1, 3.0
CURVE_GAIN = 16.0
"""How far a curve rises in all, if each of its weights is 1."""
NARROWEST_BIN = 1e-5


@node_type(
    "PiecewiseLinear",
    Family.LAYERS,
    [
        Integer("bins", 48, "The most bins that a feature's range is cut into.", minimum=1),
        Integer("size", 4, "The number of curves learned for each feature.", minimum=1),
        Integer(
            "features",
            16,
            "The most features that get curves: those with the most distinct values.",
            minimum=1,
        ),
        TRAINABLE,
    ],
    aliases=["Numeric embedding", "PLE", "Bins", "Spline"],
)
def piecewise_linear(
    b: NodeBuilder, x: Value, *, bins: int, size: int, features: int, trainable: bool
) -> Value:
    """Learns curves of a table's numbers, each straight within a bin, so that a network can follow
    sharp thresholds and skewed values. It gives every feature times a learned gate, and then the
    curves. When training starts, the bins are cut to hold equally many training rows."""
    require_layout(x, "batch", "features")
    rows, width = x.shape[0], fixed_length(x.shape[1], "the last axis")
    count = min(features, width)
    own = Weights(b, x, trainable, Initializer("zeros"))
    gate, weight = own.weight(width, part="gate"), own.weight(count, size, bins)
    chosen = _fitted(b, "chosen", TensorType((count,), "int64"), "count")
    edges = _fitted(b, "edges", TensorType((count, bins + 1), x.dtype), "spread")
    shares = _fitted(b, "shares", TensorType((count, 1, bins), x.dtype), "ones")
    low, high = (b.reshape(b.narrow(edges, 1, n, bins), (count, bins, 1)) for n in (0, 1))
    slopes = 1 / b.apply("maximum", high - low, NARROWEST_BIN)
    # With the rows last, the products run along long vectors and their result needs no copy.
    numbers = b.reshape(b.gather(b.swap_last_axes(x), chosen), (count, 1, rows))
    ramps = b.composite(Clip(-0.5, 0.5), (numbers - low) * slopes - 0.5)[0]
    rises = weight * shares * (CURVE_GAIN / bins)
    curves = b.reshape(b.matmul(rises, ramps), (count * size, rows))
    return b.concat([x * (gate * GATE_GAIN + GATE_START), b.swap_last_axes(curves)], 1)


def _fitted(b: NodeBuilder, part: str, tensor: TensorType, start: str) -> Value:
    value = b.statistic(part, tensor, Initializer(start))
    if b.training:
        b.record(part, value)  # so that it is kept with the weights that depend on it
    return value


def fit_bins(rows: Array, count: int, bins: int) -> dict[str, Array]:
    """The node's fitted tensors by part, for the (rows, features) that reach it."""
    ordered = np.sort(np.nan_to_num(rows.T, posinf=0, neginf=0))
    distinct = np.count_nonzero(np.diff(ordered), axis=1)
    chosen = np.sort(np.argsort(-distinct, kind="stable")[:count]).astype(np.int64)
    edges = np.stack([_edges(ordered[n], bins) for n in chosen])
    shares = np.stack([_shares(ordered[n], cuts) for n, cuts in zip(chosen, edges, strict=True)])
    return {"chosen": chosen, "edges": edges, "shares": shares[:, None].astype(edges.dtype)}


def _shares(ordered: Array, edges: Array) -> Array:
    """The rows in each bin, over those of an even split. A row on an edge is half in either bin."""
    ranks = (np.searchsorted(ordered, edges, "left") + np.searchsorted(ordered, edges, "right")) / 2
    return np.asarray(np.diff(ranks) * (len(edges) - 1) / len(ordered))


def _edges(ordered: Array, bins: int) -> Array:
    """The quantiles of sorted values. Bins that ties leave over are empty, and come last."""
    quantiles = ordered[np.linspace(0, len(ordered) - 1, bins + 1).round().astype(int)]
    edges, repeats = np.unique(quantiles, return_counts=True)
    # A common value, such as 0 for "none", is told apart from the very next one.
    after = np.searchsorted(ordered, edges[repeats > 1], side="right")
    edges = np.union1d(edges, ordered[after[after < len(ordered)]])
    return np.pad(edges, (0, bins + 1 - len(edges)), "edge")
