"""Recognises GELU and Swish by their values, in whatever order their formulas are written."""

import math

import numpy as np

from gradloom.core.exchange.onnx_import.recognition.numeric import SMOOTH, number, smooth_result
from gradloom.core.exchange.onnx_import.recognition.rewriting import Rewriter
from gradloom.core.exchange.onnx_import.values import DraftNode
from gradloom.core.nodes.activations import GELU_CUBIC, GELU_SLOPE

_X = np.concatenate([np.linspace(-8, 8, 66), [-1e4, -30, 30, 1e4]])
_GATES: list[tuple[str, dict[str, bool], np.ndarray]] = [
    ("GELU", {}, (1 + SMOOTH["Erf"](_X / math.sqrt(2))) / 2),
    ("GELU", {"approximate": True}, (1 + np.tanh(GELU_SLOPE * (_X + GELU_CUBIC * _X**3))) / 2),
    ("Swish", {}, SMOOTH["Sigmoid"](_X)),
]
"""Each activation is x times a gate."""
# Exporters round the constants to the model's dtype.
_TOLERANCES = {"float64": 1e-8, "float32": 1e-6, "float16": 2e-4}
_LONGEST_FORMULA = 14


def activation(rewriter: Rewriter, last: DraftNode) -> DraftNode | None:
    if last.dtype not in _TOLERANCES:
        return None
    formula: list[DraftNode] = []
    operands = {last}
    while operands and len(formula) < _LONGEST_FORMULA:
        latest = max(operands, key=lambda draft: draft.serial)
        if latest.type not in SMOOTH or latest.shape != last.shape or latest in formula:
            break
        formula.insert(0, latest)
        operands |= {parent for parent in latest.parents if number(parent) is None}
        operands.remove(latest)
        has_gate = any(draft.type in ("Erf", "Tanh", "Sigmoid") for draft in formula)
        if has_gate and len(operands) == 1:
            (x,) = operands
            if x in formula or x.shape != last.shape or not rewriter.is_private(last, operands):
                break
            found = smooth_result(formula, x, _X) / _X
            for type_name, settings, gate in _GATES:
                if np.abs(found - gate).max() <= _TOLERANCES[last.dtype]:
                    return rewriter.builder.add(type_name, x, tensors=None, **settings)
    return None
