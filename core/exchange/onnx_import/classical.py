"""The operators of the domain ai.onnx.ml that scikit-learn's networks and linear models need."""

import math

import numpy as np

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.exchange.onnx_import.builder import DraftBuilder
from gradloom.core.exchange.onnx_import.operation import Operation, converts
from gradloom.core.exchange.onnx_import.values import Operand, StaticValue, UnsupportedError, fixed

_TRANSFORMS = {"NONE": None, "SOFTMAX": "Softmax", "LOGISTIC": "Sigmoid"}


def _listed(o: Operation, attribute: str, dtype: str | None) -> StaticValue:
    return StaticValue.of(np.array(o.get(attribute, []), dtype), attribute)


@converts("ai.onnx.ml.Scaler")
def _scaler(d: DraftBuilder, o: Operation) -> Operand:
    x = o[0] if o[0].dtype in FLOATS else d.cast(o[0], "float32")
    centred = d.add("Sub", x, _listed(o, "offset", x.dtype))
    return d.cast(d.add("Mul", centred, _listed(o, "scale", x.dtype)), "float32")


@converts("ai.onnx.ml.Normalizer")
def _normalizer(d: DraftBuilder, o: Operation) -> Operand:
    x, kind = d.cast(o[0], "float32"), o.get("norm", "MAX")
    before, reduction = {"MAX": (None, "Max"), "L1": ("Abs", "Sum"), "L2": ("Square", "Sum")}[kind]
    norm = d.add(reduction, d.add(before, x) if before else x, axes=[-1], keepdims=True)
    norm = d.add("Where", d.add("Equal", norm, 0), 1, norm)
    return d.add("Div", x, d.add("Sqrt", norm) if kind == "L2" else norm)


@converts("ai.onnx.ml.Binarizer")
def _binarizer(d: DraftBuilder, o: Operation) -> Operand:
    x = o[0] if o[0].dtype in FLOATS else d.cast(o[0], "float64")
    return d.cast(d.add("Greater", x, o.get("threshold", 0.0)), o[0].dtype)


@converts("ai.onnx.ml.Imputer")
def _imputer(d: DraftBuilder, o: Operation) -> Operand:
    x, kind = o[0], "float" if o[0].dtype in FLOATS else "int64"
    mark = o.get(f"replaced_value_{kind}", 0)
    is_missing = d.add("NotEqual", x, x) if math.isnan(mark) else d.add("Equal", x, mark)
    return d.add("Where", is_missing, _listed(o, f"imputed_value_{kind}s", x.dtype), x)


@converts("ai.onnx.ml.ArrayFeatureExtractor")
def _array_feature_extractor(d: DraftBuilder, o: Operation) -> Operand:
    picked = d.add("Gather", o[0], d.add("Reshape", o[1], shape=[-1]), axis=-1)
    return d.reshape(picked, (1, *picked.shape)) if len(picked.shape) == 1 else picked


@converts("ai.onnx.ml.ZipMap")
def _zip_map(d: DraftBuilder, o: Operation) -> Operand:
    """The probabilities as they are. Their Output gets the labels."""
    if o.scope.given:
        raise UnsupportedError("it gives dictionaries, which are not tensors")
    o.unread -= {"classlabels_strings", "classlabels_int64s"}
    return o[0]


def _linear(d: DraftBuilder, o: Operation) -> tuple[Operand, Operand]:
    """A linear model's scores, before and after its post_transform."""
    if (transform := o.get("post_transform", "NONE")) not in _TRANSFORMS:
        raise UnsupportedError(f"its post_transform {transform!r:.80} is not supported")
    x = d.cast(o[0], "float32")
    x = d.reshape(x, (1, *x.shape)) if len(x.shape) == 1 else x
    weight = _listed(o, "coefficients", "float32").array.reshape(-1, fixed(x.shape[-1])).T
    bias = _listed(o, "intercepts", "float32").array
    tensors = {"weight": weight} | ({"bias": bias} if bias.size else {})
    scores = d.add("Dense", x, tensors=tensors, units=weight.shape[1], bias=bool(bias.size))
    node_type = _TRANSFORMS[transform]
    return scores, d.add(node_type, scores) if node_type else scores


@converts("ai.onnx.ml.LinearRegressor")
def _linear_regressor(d: DraftBuilder, o: Operation) -> Operand:
    if o.get("post_transform", "NONE") != "NONE":
        raise UnsupportedError("its post_transform is not supported")
    o.unread.discard("targets")  # the coefficients tell it
    return _linear(d, o)[0]


@converts("ai.onnx.ml.LinearClassifier")
def _linear_classifier(d: DraftBuilder, o: Operation) -> list[Operand]:
    o.unread.discard("multi_class")  # which says only how it was fitted
    (scores, transformed), classes = _linear(d, o), _listed(o, "classlabels_ints", "int64")
    if fixed(scores.shape[-1]) < 2 or classes.shape != scores.shape[-1:]:
        raise UnsupportedError("it needs a whole number and a row of coefficients for each class")
    return [d.add("Gather", classes, d.add("ArgMax", scores, axis=-1)), transformed]
