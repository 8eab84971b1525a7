"""Matches the arrays of a data set, one row an example, with the Inputs that they feed."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from gradloom.core.base.dtypes import Array, as_array, convert, dtype_for, numpy_dtype
from gradloom.core.base.errors import DataError, suggestion
from gradloom.core.base.lazy_arrays import as_lazy, blocks_of, is_too_large_to_hold, lazy_cast
from gradloom.core.base.windows import as_windows
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.types import BatchAxis, Dim, Shape, TensorType, format_shape, shapes_match


def find_input(graph: GraphModel, name: object) -> NodeRecord:
    node = graph.nodes.by_name.get(name) if isinstance(name, str) else None
    if node is None or node.type != "Input":
        inputs = [node.name for node in graph.of_type("Input")]
        hint = suggestion(str(name), inputs) or f" Its Inputs: {', '.join(inputs) or 'none'}."
        raise DataError(f"The data names '{name}', but the graph has no such Input.{hint}")
    return node


def row_type(node: NodeRecord, data: TensorType) -> TensorType:
    """The type of a batch of `data` as this Input sees it. The first axis counts the rows."""
    declared: Shape = node.settings["shape"]
    row = data.shape[1:]
    if row in ((), (1,)) and declared[1:] in ((), (1,)):
        row = declared[1:]  # a single column may arrive flat or upright
    if not declared or not data.shape or not shapes_match(declared[1:], row):
        raise DataError(
            f"Input '{node.name}' has shape {format_shape(declared)}, but its data has shape "
            f"{format_shape(data.shape)}. The first axis counts the rows; the others must match.",
            [node.name],
        )
    rows: Dim = BatchAxis(declared[0]) if isinstance(declared[0], str) else declared[0]
    return TensorType((rows, *row), node.settings["dtype"] or data.dtype)


def named_arrays(graph: GraphModel, data: Mapping[str, object]) -> dict[int, Array]:
    """The given arrays by the id of their Input."""
    if not isinstance(data, Mapping):
        kind = type(data).__name__
        raise DataError(f"The data must map Input names to arrays, but its type is {kind}.")
    return {
        find_input(graph, name).id: as_array(values, f"'{name}'") for name, values in data.items()
    }


def array_type(array: Array) -> TensorType:
    return TensorType(array.shape, dtype_for(array))


def fit_rows(graph: GraphModel, arrays: Mapping[int, Array]) -> dict[int, Array]:
    """The arrays in their Inputs' shapes and dtypes, checked to have equally many rows."""
    fitted = {}
    for node_id, array in arrays.items():
        node = graph.nodes[node_id]
        batch = row_type(node, array_type(array))
        if (windows := as_windows(array)) is not None:
            rows = convert(windows.rows, str(batch.dtype), f"'{node.name}'")
            fitted[node_id] = replace(windows, rows=rows).as_array()
            continue
        converted = converted_rows(array, str(batch.dtype), f"'{node.name}'")
        fitted[node_id] = converted.reshape(len(array), *batch.lengths[1:])
    counts = {graph.nodes[node_id].name: len(array) for node_id, array in fitted.items()}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"'{name}' has {count}" for name, count in counts.items())
        raise DataError(f"Every Input needs the same number of rows, but {listed}.", counts)
    return fitted


def converted_rows(array: Array, dtype: str, subject: str) -> Array:
    """As `convert`, except that a copy which would be large is lazy."""
    wanted, is_lazy = numpy_dtype(dtype), as_lazy(array) is not None
    if array.dtype == wanted and is_lazy:
        return array
    conversion = partial(convert, dtype=dtype, subject=subject)
    is_ready = array.dtype == wanted and array.flags.c_contiguous
    if (
        is_ready
        or not array.ndim
        or not (is_lazy or is_too_large_to_hold(array.size * wanted.itemsize))
    ):
        return conversion(array)
    if not np.can_cast(array.dtype, wanted):  # a value that does not fit is refused at once
        for block in blocks_of(array):
            conversion(block)
    return lazy_cast(array, wanted)
