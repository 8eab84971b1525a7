"""Replaces layers that a model writes out as small operators with the nodes that they amount to."""

from collections.abc import Mapping, Sequence

from gradloom.core.exchange.onnx_import.recognition.activations import activation
from gradloom.core.exchange.onnx_import.recognition.attention import attention
from gradloom.core.exchange.onnx_import.recognition.layers import (
    dense,
    layer_norm,
    own_columns,
    own_matrix,
)
from gradloom.core.exchange.onnx_import.recognition.rewriting import Rewriter
from gradloom.core.exchange.onnx_import.recognition.simplifying import (
    merged_moves,
    positions,
    scalar_arithmetic,
)
from gradloom.core.exchange.onnx_import.values import DraftNode, DynamicLength


def recognise(ends: Sequence[DraftNode], axes: Mapping[str, DynamicLength]) -> None:
    """Rewires the drafts between a model's Inputs and Outputs. They compute what they did."""
    rewriter = Rewriter(ends, axes)
    layers = (scalar_arithmetic, activation, layer_norm, own_columns, own_matrix, dense, attention)
    # Reshapes that cancel out bring the Transposes around them together.
    for rule in (*layers, merged_moves, merged_moves, positions):
        rewriter.apply(rule)
