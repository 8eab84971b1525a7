"""Recognises Dense and LayerNorm."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.exchange.onnx_import.recognition.numeric import number, stored
from gradloom.core.exchange.onnx_import.recognition.rewriting import Rewriter
from gradloom.core.exchange.onnx_import.values import DraftNode

_Factors = Counter[DraftNode]
"""A product: each factor with twice its exponent."""
_DEEPEST_PRODUCT = 5


def own_columns(rewriter: Rewriter, draft: DraftNode) -> DraftNode | None:
    """A Parameter of its own for a layer's share of one that is only read in separate parts."""
    if draft.type != "SliceRange" or (whole := draft.parents[0]).type != "Parameter":
        return None
    array, parts = whole.tensors[""], {}
    for reader in rewriter.readers(whole):
        own = reader.settings
        if reader.type != "SliceRange" or own["axis"] not in (-1, array.ndim - 1):
            return None
        parts[reader] = range(array.shape[-1])[own["start"] : own["stop"] : own["step"]]
    is_apart = len(set().union(*parts.values())) == sum(map(len, parts.values()))
    feeds_layer = all(reader.type in ("MatMul", "Add") for reader in rewriter.readers(draft))
    if not (is_apart and feeds_layer and _trains(whole) and parts[draft]):
        return None
    part, d = array.take(parts[draft], -1), rewriter.builder
    d.name = whole.name
    return d.add("Parameter", tensors={"": part}, **{**whole.settings, "shape": part.shape})


def own_matrix(rewriter: Rewriter, last: DraftNode) -> DraftNode | None:
    """A Dense for the product with a Parameter that nothing else reads."""
    if last.type != "MatMul" or (matrix := last.parents[1]).type != "Parameter":
        return None
    x, weight = last.parents[0], matrix.tensors[""]
    if weight.ndim != 2 or x is matrix or not rewriter.is_private(last, [x]):
        return None
    settings = {"units": weight.shape[1], "bias": False, "trainable": _trains(matrix)}
    return rewriter.builder.add("Dense", x, tensors={"weight": weight}, **settings)


def dense(rewriter: Rewriter, last: DraftNode) -> DraftNode | None:
    """A Dense with the Reshapes around it that Gemm needs, or with the bias that is added to it."""
    if last.type == "Reshape" and (layer := last.parents[0]).type == "Dense":
        if (rows := layer.parents[0]).type != "Reshape":
            return None
        x, tensors = rows.parents[0], layer.tensors
        if x.shape[-1:] != rows.shape[-1:] or last.shape != (*x.shape[:-1], layer.shape[-1]):
            return None
    else:
        found = ((a, b) for a, b in _either_way(last, "Add") if a.type == "Dense")
        layer, bias = next(found, (last, last))
        if layer is last or layer.settings["bias"] or (vector := _vector(bias, layer)) is None:
            return None
        if _trains(bias) != _trains(layer):
            return None
        x, tensors = layer.parents[0], {**layer.tensors, "bias": vector}
    if not rewriter.is_private(last, [x]):
        return None
    d = rewriter.builder
    d.name, d.module = layer.name, layer.module
    return d.add("Dense", x, tensors=tensors, **{**layer.settings, "bias": "bias" in tensors})


def layer_norm(rewriter: Rewriter, last: DraftNode) -> DraftNode | None:
    """(x - mean) / sqrt(variance + eps) over the last axis, with any weight and bias."""
    for x, factors, bias in _readings(last):
        spread = next((draft for draft, power in factors.items() if power == -1), None)
        scales = [draft for draft in factors if draft is not spread]
        if spread is None or not _is_variance(spread, x) or len(scales) > 1:
            continue
        if not isinstance(width := x.shape[-1], int) or last.shape != x.shape:
            continue
        tensors = {"weight": np.ones(width, x.dtype), "bias": np.zeros(width, x.dtype)}
        parts = dict(zip(tensors, [*scales, *bias], strict=False))
        vectors = {part: v for part, own in parts.items() if (v := _vector(own, x)) is not None}
        trains = {_trains(draft) for draft in parts.values()}
        is_plain = all(factors[scale] == 2 for scale in scales) and len(bias) <= len(scales)
        if not is_plain or len(vectors) < len(parts) or len(trains) > 1:
            continue
        if (eps := spread.settings["scalar"]) >= 0 and rewriter.is_private(last, [x]):
            d = rewriter.builder
            d.module = spread.module
            d.name = _module_name(spread) or "layer_norm"
            return d.add("LayerNorm", x, tensors=tensors | vectors, eps=eps, trainable=any(trains))
    return None


def _module_name(draft: DraftNode) -> str:
    return ".".join(draft.module or ())


def _readings(last: DraftNode) -> Iterator[tuple[DraftNode, _Factors, list[DraftNode]]]:
    """Each way to read a draft as (x - mean) * factors + bias, where the bias may be missing."""
    sums = [(a, [b]) for a, b in _either_way(last, "Add")] or [(last, [])]
    for product, bias in sums:
        factors = _factors(product)
        for draft, power in factors.items():
            if power == 2 and (x := _centred(draft)):
                yield x, _without(factors, draft), bias
        if bias and bias[0].type == "Sub":  # TensorFlow's x * factors + (bias - mean * factors)
            shift, subtracted = bias[0].parents
            theirs = _factors(subtracted)
            for mean in theirs:
                if theirs[mean] == 2 and _is_row_mean(mean):
                    (x,), rest = mean.parents, _without(theirs, mean)
                    if _factors(product, x) == Counter({**rest, x: 2}):
                        yield x, rest, [shift]


def _without(factors: _Factors, factor: DraftNode) -> _Factors:
    return Counter({draft: power for draft, power in factors.items() if draft is not factor})


def _factors(draft: DraftNode, whole: DraftNode | None = None, depth: int = 0) -> _Factors:
    """A draft as a product, in which `whole` is not taken apart."""
    if number(draft) == 1:
        return Counter()
    if draft is whole or depth > _DEEPEST_PRODUCT:
        return Counter({draft: 2})
    exponent = number(draft.parents[1]) if draft.type == "Pow" else None
    root = {"Sqrt": 0.5, "Rsqrt": -0.5}.get(draft.type, exponent)
    if root in (0.5, -0.5):
        return Counter({draft.parents[0]: round(2 * root)})
    exponents = {"Mul": (1, 1), "Div": (1, -1), "Square": (2,)}.get(draft.type)
    if (exponents := (2,) if exponent == 2 else exponents) is None:
        return Counter({draft: 2})
    factors: _Factors = Counter()
    for parent, times in zip(draft.parents, exponents, strict=False):
        inner = _factors(parent, whole, depth + 1)
        factors.update({factor: power * times for factor, power in inner.items()})
    return factors


def _is_row_mean(draft: DraftNode) -> bool:
    if draft.type != "Mean" or not draft.settings["keepdims"]:
        return False
    return tuple(draft.settings["axes"] or ()) in ((-1,), (len(draft.shape) - 1,))


def _centred(draft: DraftNode) -> DraftNode | None:
    """The x of x - mean(x)."""
    if draft.type != "Sub":
        return None
    x, mean = draft.parents
    return x if _is_row_mean(mean) and mean.parents[0] is x else None


def _is_variance(draft: DraftNode, x: DraftNode) -> bool:
    """Whether it is the variance of x's rows plus a number."""
    if draft.type != "ScalarAdd" or not _is_row_mean(mean := draft.parents[0]):
        return False
    squares = _factors(mean.parents[0])
    return squares.total() == 4 and all(_centred(f) is x and n > 0 for f, n in squares.items())


def _either_way(draft: DraftNode, type_name: str) -> list[tuple[DraftNode, DraftNode]]:
    if draft.type != type_name:
        return []
    left, right = draft.parents
    return [(left, right), (right, left)]


def _vector(draft: DraftNode, x: DraftNode) -> Array | None:
    """A stored tensor with one number for each place of x's last axis."""
    array = stored(draft)
    if array is None or array.ndim > len(x.shape):
        return None
    fits = array.shape[-1:] == x.shape[-1:] == (array.size,)
    return array.ravel().astype(x.dtype) if fits else None


def _trains(draft: DraftNode) -> bool:
    return bool(draft.settings.get("trainable"))
