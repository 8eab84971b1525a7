"""Operators that work along axes: reductions, softmaxes, CumSum, TopK and Einsum."""

import math
from collections.abc import Container

import numpy as np

from gradloom.core.base.dtypes import FLOATS, HALVES
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.functions import by_definition
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.shapes import as_matrix
from gradloom.core.exchange.onnx_import.values import (
    DraftNode,
    DynamicLength,
    Operand,
    UnsupportedError,
    fixed,
)
from gradloom.core.ir.types import normalize_axis

_UNNAMED = "76543210"
"""Letters for the axes that '...' stands for, which line up at their ends."""


@converts("Einsum")
def _einsum(d: DraftBuilder, o: Operation) -> Operand:
    """Einsum as DotGenerals from left to right."""
    terms, result = _letters(o.get("equation"), [len(x.shape) for x in o.operands])
    x, ours = _summed(d, o[0], terms[0], result + "".join(terms[1:]))
    for index in range(1, len(terms)):
        later = result + "".join(terms[index + 1 :])
        y, theirs = _summed(d, o[index], terms[index], ours + later)
        shared = [letter for letter in ours if letter in theirs]
        kept = [letter for letter in shared if letter in later]
        batch, reduced = (
            [[term.index(letter) for letter in letters] for term in (ours, theirs)]
            for letters in (kept, [letter for letter in shared if letter not in later])
        )
        x = d.add("DotGeneral", x, y, batch_axes=batch, reduce_axes=reduced)
        ours = "".join([*kept, *(letter for letter in ours + theirs if letter not in shared)])
    return d.transpose(x, [ours.index(letter) for letter in result])


def _letters(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """Einsum's subscripts: a letter for each axis of each operand, and of the result."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    terms = [
        term.replace("...", _UNNAMED[len(_UNNAMED) - rank + len(term) - 3 :])
        for term, rank in zip(given.split(","), ranks, strict=True)
    ]
    if list(map(len, terms)) != ranks:
        raise UnsupportedError("its equation does not fit its inputs")
    if any(len(set(term)) < len(term) for term in terms):
        raise UnsupportedError("it takes a diagonal")
    used = "".join(terms)
    if not arrow:
        result = "..." + "".join(sorted(c for c in used if c.isalpha() and used.count(c) == 1))
    return terms, result.replace("...", "".join(c for c in _UNNAMED if c in used))


def _summed(d: DraftBuilder, x: Operand, term: str, needed: Container[str]) -> tuple[Operand, str]:
    axes = [axis for axis, letter in enumerate(term) if letter not in needed]
    left = "".join(letter for letter in term if letter in needed)
    return d.add("Sum", x, axes=axes) if axes else x, left


# Each as the node before the reduction, the reduction, and the node after it.
_REDUCTIONS = {
    "ReduceSum": (None, "Sum", None),
    "ReduceMean": (None, "Mean", None),
    "ReduceMax": (None, "Max", None),
    "ReduceMin": (None, "Min", None),
    "ReduceProd": (None, "Prod", None),
    "ReduceL1": ("Abs", "Sum", None),
    "ReduceL2": ("Square", "Sum", "Sqrt"),
    "ReduceSumSquare": ("Square", "Sum", None),
    "ReduceLogSum": (None, "Sum", "Log"),
    "ReduceLogSumExp": (None, "LogSumExp", None),
}


@converts(*_REDUCTIONS)
def _reduce(d: DraftBuilder, o: Operation) -> Operand:
    before, kind, after = _REDUCTIONS[o.node.op_type]
    x, keepdims = o[0], bool(o.get("keepdims", 1))
    axes = sorted({normalize_axis(axis, len(x.shape)) for axis in o.integers(1, "axes")})
    if not o.get("noop_with_empty_axes", 0) and not axes:
        axes = list(range(len(x.shape)))
    if x.dtype not in FLOATS and (after or kind in ("Mean", "LogSumExp")):
        x = d.cast(x, "float64")
    x = d.cast(x, "int32") if x.dtype == "bool" else x
    x = _widened(d, x) if after or kind == "LogSumExp" else x
    x = d.add(before, x) if before else x
    if axes:
        kept = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes]
        if any(x.shape[axis] == 0 for axis in axes):
            x = d.cast(d.full(kept, _of_nothing(kind, o[0].dtype), o[0].dtype), x.dtype)
        elif kind in ("Prod", "LogSumExp"):
            x = d.reshape((_product if kind == "Prod" else _log_sum_exp)(d, x, axes), kept)
        else:
            x = d.add(kind, x, axes=axes, keepdims=keepdims)
    return d.cast(d.add(after, x) if after else x, o[0].dtype)


def _of_nothing(kind: str, dtype: str | None) -> float:
    if dtype in FLOATS:
        low, high = -math.inf, math.inf
    else:
        low, high = (
            (0, 1) if dtype == "bool" else (np.iinfo(str(dtype)).min, np.iinfo(str(dtype)).max)
        )
    return {"Sum": 0, "Prod": 1, "Mean": math.nan, "Min": high}.get(kind, low)


def _product(d: DraftBuilder, x: Operand, axes: list[int]) -> Operand:
    """Multiplies the halves of each axis until one entry is left."""
    for axis in axes:
        while (length := fixed(x.shape[axis])) > 1:
            half = length // 2
            paired = d.add("Mul", d.cut(x, axis, 0, half), d.cut(x, axis, half, 2 * half))
            x = (
                d.add("Concat", paired, d.cut(x, axis, -1, None), axis=axis)
                if length % 2
                else paired
            )
    return x


def _log_sum_exp(d: DraftBuilder, x: Operand, axes: list[int]) -> Operand:
    peak = d.add("Detach", d.add("Max", x, axes=axes, keepdims=True))
    peak = d.add("Where", d.add("Less", d.add("Abs", peak), math.inf), peak, 0)
    total = d.add("Sum", d.add("Exp", d.add("Sub", x, peak)), axes=axes, keepdims=True)
    return d.add("Add", d.add("Log", total), peak)


@converts("ArgMax", "ArgMin")
def _position(d: DraftBuilder, o: Operation) -> Operand:
    x, axis, keepdims = o[0], o.get("axis", 0), bool(o.get("keepdims", 1))
    if not o.get("select_last_index", 0):
        return d.add(o.node.op_type, x, axis=axis, keepdims=keepdims)
    from_end = d.add(o.node.op_type, d.cut(x, axis, -1, None, -1), axis=axis, keepdims=keepdims)
    return d.add("Sub", fixed(x.shape[axis]) - 1, from_end)


@converts("Softmax", "LogSoftmax")
def _softmax(d: DraftBuilder, o: Operation) -> Operand:
    x, axis = o[0], o.get("axis", -1 if o.opset >= 13 else 1)
    if o.scope.given and o.opset >= 13 and o.node.op_type == "Softmax" and x.dtype in HALVES:
        # The node rounds once, at its end. The standard's definition rounds each step.
        return by_definition(d, o)[0]
    if o.opset >= 13 or axis in (-1, len(x.shape) - 1):
        if o.node.op_type == "LogSoftmax":
            return log_softmax(d, o, x, axis)
        return d.add(o.node.op_type, x, axis=axis)
    return d.reshape(d.add(o.node.op_type, as_matrix(d, x, axis), axis=1), x.shape)


def log_softmax(d: DraftBuilder, o: Operation, x: Operand, axis: int) -> Operand:
    """LogSoftmax, to the standard's precision.

    The node rounds a log-probability within 1e-7 of 0 to 0. The standard asks for its digits, so a
    model that is only run, and never shown, gets the longer form that keeps them.
    """
    if not o.scope.given or 0 in x.shape:
        return d.add("LogSoftmax", x, axis=axis)
    wide = _widened(d, x)
    shifted = d.add("Sub", wide, d.add("Max", wide, axes=[axis], keepdims=True))
    is_peak = d.add("Equal", shifted, 0)
    others, peaks = (
        d.add("Sum", terms, axes=[axis], keepdims=True)
        for terms in (
            d.add("Where", is_peak, 0, d.add("Exp", shifted)),
            d.cast(is_peak, wide.dtype),
        )
    )
    beyond_one = d.add("Add", others, d.add("Sub", peaks, 1))
    return d.cast(d.add("Sub", shifted, d.add("Log1p", beyond_one)), x.dtype)


def written_out_log_softmax(shifted: Operand, logarithm: Operand) -> int | None:
    """The axis, if `shifted - logarithm` is s - log(sum(exp(s)))."""
    chain = [logarithm]
    for type_name in ("Log", "Sum", "Exp"):
        if not isinstance(link := chain[-1], DraftNode) or link.type != type_name:
            return None
        chain.append(link.parents[0])
    total = chain[1].settings if isinstance(chain[1], DraftNode) else {}
    is_one_axis = total["keepdims"] and len(total["axes"] or ()) == 1
    return total["axes"][0] if is_one_axis and chain[-1] is shifted else None


def _widened(d: DraftBuilder, x: Operand) -> Operand:
    return d.cast(x, "float32") if x.dtype in HALVES else x


@converts("CumSum")
def _cumulative_sum(d: DraftBuilder, o: Operation) -> Operand:
    axis, is_reversed = o.integers(1)[0], o.get("reverse", 0)
    x = d.cut(o[0], axis, -1, None, -1) if is_reversed else o[0]
    y = d.add("CumSum", x, axis=axis, exclusive=bool(o.get("exclusive", 0)))
    return d.cut(y, axis, -1, None, -1) if is_reversed else y


@converts("TopK")
def _top_k(d: DraftBuilder, o: Operation) -> list[Operand]:
    x, axis, largest = o[0], o.get("axis", -1), bool(o.get("largest", 1))
    o.unread.discard("sorted")  # without it any order will do
    (wanted,) = o.lengths(1) if o.has(1) else [o.get("k")]
    is_sort = isinstance(wanted, DynamicLength) and wanted == x.shape[axis]
    k = None if is_sort else fixed(wanted)
    if k is not None and k < 0:
        raise UnsupportedError("its k is negative")
    return [d.add(kind, x, k=k, axis=axis, largest=largest) for kind in ("TopK", "ArgTopK")]
