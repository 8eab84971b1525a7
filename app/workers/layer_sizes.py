"""A measurement's parameters gathered into layers, which is how the Gradients panel shows them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gradloom.core.graph.keys import Path
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.scopes import owner_path
from gradloom.core.training.reports import Measurement

# Beyond this, the layers inside each Call or While share a line.
_MOST_NESTED_LAYERS = 4


@dataclass(frozen=True)
class LayerSizes:
    """The sizes of one layer's gradient and update."""

    gradient_norm: float
    update_ratio: float | None
    """The norm of the step over that of the weights; None while they are all zero."""


def layer_sizes(graph: GraphModel, measurement: Measurement) -> dict[str, LayerSizes]:
    """Each layer's sizes by its name, from the inputs to the loss."""
    paths = {name: path for name in measurement.gradient_norms if (path := owner_path(graph, name))}
    depth = 1 if len(set(paths.values())) > _MOST_NESTED_LAYERS else None
    layers: dict[Path, list[str]] = {}
    for name, path in paths.items():
        layers.setdefault(path[:depth], []).append(name)
    return {graph.name_of(path): _sizes(measurement, names) for path, names in layers.items()}


def _sizes(measurement: Measurement, parameters: Sequence[str]) -> LayerSizes:
    gradient, update, weight = (
        math.hypot(*(norms.get(name, 0.0) for name in parameters))
        for norms in (
            measurement.gradient_norms,
            measurement.update_norms,
            measurement.weight_norms,
        )
    )
    return LayerSizes(gradient, update / weight if weight else None)
