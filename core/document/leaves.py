"""Reading and setting the stored tensors of Inputs, Parameters and layers."""

import math
import zlib

import numpy as np

from gradloom.core.base.dtypes import FLOATS, Array, as_array, convert, dtype_for, numpy_dtype
from gradloom.core.base.errors import DataError
from gradloom.core.base.limits import require_memory
from gradloom.core.base.mapped import require_intact
from gradloom.core.document.model import Model
from gradloom.core.document.state import whole_number
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.types import TensorType, format_shape, shapes_match
from gradloom.core.lowering.lowered import Leaf
from gradloom.core.nodes.initializers import unit_uniform

# Keeps `randomize(seed=0)` from repeating the draws behind the starting weights.
_RANDOMIZE_STREAM = 1


def stored_value(model: Model, leaf: Leaf) -> Array | None:
    """The value that was set or learned, unless it no longer fits the leaf."""
    try:
        return _converted_value(model, leaf)
    except DataError:
        return None


def fitting_value(model: Model, leaf: Leaf) -> Array | None:
    """The stored array itself, in any dtype, if it has the leaf's shape."""
    key, values = leaf.key, model.values
    if (stored := values.get(key)) is None:
        keys = (key.start, key.shared, key.shared.start) if key.calls else (key.start,)
        stored = next((values[other] for other in keys if other in values), None)
    return stored if stored is not None and shapes_match(stored.shape, leaf.type.shape) else None


def _converted_value(model: Model, leaf: Leaf) -> Array | None:
    stored = fitting_value(model, leaf)
    if stored is None or stored.dtype == numpy_dtype(dtype := leaf.type.dtype or dtype_for(stored)):
        return stored  # in whatever order it has in memory
    return convert(stored, dtype, f"'{leaf.name}'")


def leaf_value(model: Model, leaf: Leaf) -> Array | None:
    """The leaf's current value; None for an Input that has not been set. Do not write to it."""
    if (stored := stored_value(model, leaf)) is not None:
        require_intact([stored])
    if stored is not None or leaf.initializer is None:
        return stored
    model.require_tensors()
    shape, seeds = _shape_to_fill(model, leaf), _seeds(model.seed, leaf)
    return leaf.initializer.draw(shape, seeds, leaf.type.dtype or "float32")


def required_value(model: Model, leaf: Leaf) -> Array:
    """The value to compute with. One that a change of dtype cannot hold is an error."""
    stored = _converted_value(model, leaf)
    value = leaf_value(model, leaf) if stored is None else stored
    if value is None:
        raise unset_input(leaf.name)
    require_intact([value])
    return value


def unset_input(name: str) -> DataError:
    return DataError(f"Input '{name}' has no value. Feed it data, or set or randomize it.", [name])


def input_leaf(node: NodeRecord) -> Leaf:
    """The leaf of an Input as declared."""
    declared = TensorType(node.settings["shape"], node.settings["dtype"])
    return Leaf(LeafKey(node.id), node.name, declared, "input")


def input_values(model: Model) -> dict[int, Array]:
    """The value of each Input that has one, by node id."""
    inputs = model.graph.of_type("Input")
    values = {node.id: stored_value(model, input_leaf(node)) for node in inputs}
    return {node_id: value for node_id, value in values.items() if value is not None}


def leaf_gradient(model: Model, leaf: Leaf) -> Array | None:
    gradient = model.gradients.get(leaf.key)
    if gradient is None or not leaf.trainable or gradient.shape != leaf.type.shape:
        return None
    dtype = leaf.type.dtype or dtype_for(gradient)
    return convert(gradient, dtype, f"'{leaf.name}'", may_overflow=True)


def fitted(leaf: Leaf, values: object) -> Array:
    """`values` in the leaf's dtype, checked against its shape."""
    subject = f"'{leaf.name}'"
    array = as_array(values, subject)
    if not shapes_match(array.shape, leaf.type.shape):
        raise DataError(
            f"{subject} has shape {format_shape(leaf.type.shape)}, "
            f"but the values for it have shape {format_shape(array.shape)}.",
            [leaf.name],
        )
    return convert(array, leaf.type.dtype or dtype_for(array), subject)


def set_leaf(model: Model, leaf: Leaf, values: object) -> None:
    model.values.put(leaf.key, fitted(leaf, values).copy())


def fill_leaf(model: Model, leaf: Leaf, value: float) -> None:
    number = convert(value, leaf.type.dtype or "float32", f"'{leaf.name}'")
    if number.ndim:
        raise DataError(f"'{leaf.name}' can be filled with one number, not an array.", [leaf.name])
    set_leaf(model, leaf, np.broadcast_to(number, _shape_to_fill(model, leaf)))


def randomize_leaf(model: Model, leaf: Leaf, seed: int) -> None:
    """Draw a leaf uniformly from (0, 1], differently for each. An integer leaf becomes 0."""
    seeds = [*_seeds(whole_number("seed", seed, 0), leaf), _RANDOMIZE_STREAM]
    dtype = leaf.type.dtype or "float32"
    if dtype not in FLOATS:
        fill_leaf(model, leaf, 0)
        return
    shape = _shape_to_fill(model, leaf)
    uniform = unit_uniform(seeds, math.prod(shape)).reshape(shape)
    # float16 would round the smallest draws down to 0.
    smallest = 2.0**-14 if dtype == "float16" else 0
    set_leaf(model, leaf, np.maximum(uniform, smallest).astype(numpy_dtype(dtype)))


def _seeds(seed: int, leaf: Leaf) -> list[int]:
    return [
        seed,
        leaf.key.node_id,
        zlib.crc32(leaf.key.part.encode()),
        *(n + 1 for n in leaf.key.calls),
    ]


def _shape_to_fill(model: Model, leaf: Leaf) -> tuple[int, ...]:
    """A concrete shape. A named axis has the length that a set value gives it, or else 1."""
    shape = leaf.type.lengths
    if not leaf.type.is_concrete:
        stored = stored_value(model, leaf)
        known = _named_lengths(model)
        if stored is not None:
            return stored.shape
        shape = tuple(n if isinstance(n, int) else known.get(n, 1) for n in leaf.type.shape)
    if min(shape, default=0) < 0:
        message = f"'{leaf.name}' has the shape {format_shape(shape)}; no length can be below 0."
        raise DataError(message, [leaf.name])
    # Values are drawn as float64, through one temporary of the same size.
    # An empty axis does not excuse the others, as NumPy still works out their strides.
    count = math.prod(length or 1 for length in shape)
    require_memory(16 * count, f"'{leaf.name}', of shape {format_shape(shape)},")
    return shape


def _named_lengths(model: Model) -> dict[str, int]:
    lengths: dict[str, int] = {}
    for key, value in model.values.items():
        node = model.graph.nodes.get(key.node_id)
        if node is not None and node.type == "Input":
            declared = zip(node.settings["shape"], value.shape, strict=False)
            lengths.update({name: length for name, length in declared if isinstance(name, str)})
    return lengths
