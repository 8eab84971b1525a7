"""Keeps the targets of a scikit-learn regressor apart, and marks them as numbers."""

import onnx

from gradloom.core.document.document import Document
from gradloom.core.edits.grouping import add_wired


def _is_network(model: onnx.ModelProto) -> bool:
    """Whether it ends as skl2onnx's MLPRegressor does, which puts all targets in one column."""
    graph = model.graph
    ending = [node.op_type for node in graph.node[-3:]]
    if model.producer_name != "skl2onnx" or ending != ["MatMul", "Add", "Reshape"]:
        return False
    shapes = [list(t.int64_data) for t in graph.initializer if t.name in graph.node[-1].input[1:]]
    return shapes == [[-1, 1]]


def is_regressor(model: onnx.ModelProto) -> bool:
    is_linear = any(node.op_type == "LinearRegressor" for node in model.graph.node[-1:])
    return _is_network(model) or (is_linear and model.producer_name == "skl2onnx")


def with_a_row_each(model: onnx.ModelProto) -> onnx.ModelProto:
    if not _is_network(model):
        return model
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    last = copy.graph.node[-1]
    last.op_type = "Identity"
    del last.input[1:]
    return copy


def add_squared_error(document: Document, targets: int) -> str:
    """Adds the loss, without which several outputs would pass for scores of classes."""
    graph = document.graph
    (prediction,) = graph.parents(graph.of_type("Output")[0].id)
    target = add_wired(
        graph, "Input", "target", (), shape=("batch", targets), dtype=None, feed="target"
    )
    add_wired(graph, "MeanSquaredError", "loss", [prediction, target])
    return f"The model predicts {targets} numbers for each row, so it has got a loss for numbers."
