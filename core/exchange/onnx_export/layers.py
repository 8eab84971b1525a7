"""Node types that ONNX has an operator for, so that other tools see a layer and not its parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from gradloom.core.base.dtypes import Array, working_dtype
from gradloom.core.exchange.onnx_export.primitives import average_pool, sliding
from gradloom.core.exchange.onnx_export.writer import Writer
from gradloom.core.ir.primitives.windows import Convolution, SumPool, TransposedConvolution
from gradloom.core.ir.program import Op, Value
from gradloom.core.nodes.convolution import swap_channels
from gradloom.core.nodes.resizing import size_by_axis

Kind = TypeVar("Kind")


@dataclass(frozen=True)
class Layer:
    """One node as its export rule sees it."""

    settings: Mapping[str, Any]
    operands: Sequence[Value]
    inputs: Sequence[str]
    """The names of the operands."""
    weights: Mapping[str, str]
    """By part."""
    array: Callable[[str], Array]
    """The values of a part."""
    ops: Sequence[Op]
    """What it lowered to."""

    def parts(self, *parts: str) -> list[str]:
        """The input, and those of the parts that it has."""
        return [self.inputs[0], *(self.weights[part] for part in parts if part in self.weights)]

    def primitive(self, kind: type[Kind]) -> Kind:
        return next(op.primitive for op in self.ops if isinstance(op.primitive, kind))


Rule = Callable[[Writer, Layer], str | None]
"""Gives the name of the result, or None to leave the node to its primitives."""


def _dense(w: Writer, layer: Layer) -> str | None:
    return w.add("Gemm", *layer.parts("weight", "bias")) if layer.operands[0].rank == 2 else None


def _convolution(w: Writer, layer: Layer) -> str:
    primitive = layer.primitive(Convolution)
    attributes = sliding(primitive.window, layer.operands[0].rank - 2)
    return w.add("Conv", *layer.parts("weight", "bias"), group=primitive.groups, **attributes)


def _transposed_convolution(w: Writer, layer: Layer) -> str:
    primitive, weight = layer.primitive(TransposedConvolution), layer.array("weight")
    reordered = w.store(layer.weights["weight"], swap_channels(weight, primitive.groups))
    extra = layer.settings["output_padding"]
    return w.add(
        "ConvTranspose",
        layer.inputs[0],
        reordered,
        *layer.parts("bias")[1:],
        group=primitive.groups,
        output_padding=(extra, extra) if isinstance(extra, int) else extra,
        **sliding(primitive.window),
    )


def _average_pool(w: Writer, layer: Layer) -> str:
    return average_pool(w, layer.inputs[0], layer.primitive(SumPool).window)


def _global_pool(operator: str) -> Rule:
    def rule(w: Writer, layer: Layer) -> str:
        pooled = w.add(operator, *layer.inputs)
        return pooled if layer.settings["keepdims"] else w.add("Flatten", pooled)

    return rule


def _batch_norm(w: Writer, layer: Layer) -> str:
    inputs = layer.parts("weight", "bias", "running_mean", "running_var")
    eps, momentum = float(layer.settings["eps"]), 1.0 - layer.settings["momentum"]
    return w.add("BatchNormalization", *inputs, epsilon=eps, momentum=momentum)


def _layer_norm(w: Writer, layer: Layer) -> str:
    eps = float(layer.settings["eps"])
    return w.add("LayerNormalization", *layer.parts("weight", "bias"), axis=-1, epsilon=eps)


def _activation(operator: str, *numbers: str) -> Rule:
    def rule(w: Writer, layer: Layer) -> str | None:
        if layer.operands[0].dtype not in ("float32", "float16", "bfloat16"):
            return None  # attributes are float32
        return w.add(operator, *layer.inputs, **{n: float(layer.settings[n]) for n in numbers})

    return rule


def _hard_swish(w: Writer, layer: Layer) -> str | None:
    if (layer.settings["alpha"], layer.settings["beta"]) != (1 / 6, 0.5):
        return None
    return _activation("HardSwish")(w, layer)


def _along_axis(operator: str) -> Rule:
    return lambda w, layer: w.add(operator, *layer.inputs, axis=layer.settings["axis"])


def _gather(w: Writer, layer: Layer) -> str | None:
    is_signed = layer.operands[1].dtype in ("int32", "int64")
    return _along_axis("Gather")(w, layer) if is_signed else None


def _gather_nd(w: Writer, layer: Layer) -> str:
    x, indices = layer.inputs
    indices = indices if layer.operands[1].dtype == "int64" else w.cast(indices, "int64")
    return w.add("GatherND", x, indices, batch_dims=layer.settings["batch_axes"])


def _cumulative_sum(w: Writer, layer: Layer) -> str | None:
    if str(layer.operands[0].dtype).startswith("u"):
        return None  # onnxruntime lacks it
    axis, exclusive = w.constant(layer.settings["axis"]), int(layer.settings["exclusive"])
    return w.add("CumSum", *layer.inputs, axis, exclusive=exclusive)


def _top_k(output: int) -> Rule:
    def rule(w: Writer, layer: Layer) -> str:
        (x,), k, axis = layer.inputs, layer.settings["k"], layer.settings["axis"]
        count = w.axis_of(x, axis) if k is None else w.constant([k])
        results, largest = [w.fresh("values"), w.fresh("indices")], int(layer.settings["largest"])
        return w.add_many("TopK", [x, count], results, axis=axis, largest=largest)[output]

    return rule


def _resize(w: Writer, layer: Layer) -> str | None:
    """Every axis gets a scale or a size, since not all runtimes know the attribute `axes`."""
    x, settings, (source, *like) = layer.operands[0], layer.settings, layer.inputs
    scale, size, axes = (settings[name] for name in ("scale", "size", "axes"))
    places = [axis % x.rank for axis in axes]
    is_fixed = all(isinstance(v.shape[a], int) for v in layer.operands for a in axes)
    # What onnxruntime can do: float32, and interpolation on the last two of four axes.
    is_usual = settings["mode"] == "nearest" or (x.rank == 4 and min(places, default=0) >= 2)
    if not axes or (is_fixed and not (is_usual and working_dtype(x.dtype) == "float32")):
        return None
    if size is None and not like:
        target = [w.constant([scale if a in places else 1 for a in range(x.rank)], "float32")]
    else:
        lengths = [w.axis_of(source, axis) for axis in range(x.rank)]
        for index, axis in enumerate(axes):
            if size is not None:
                lengths[axis] = w.constant([size_by_axis(size, axes)[index]])
                continue
            lengths[axis] = w.axis_of(like[0], axis)
            if scale != 1:
                exact = w.add("Mul", w.cast(lengths[axis], "float32"), w.constant(scale, "float32"))
                lengths[axis] = w.cast(exact, "int64")
        target = ["", w.add("Concat", *lengths, axis=0)]
    return w.add(
        "Resize",
        source,
        "",
        *target,
        mode=settings["mode"],
        coordinate_transformation_mode=settings["mapping"],
        nearest_mode=settings["rounding"],
    )


def _slice_range(w: Writer, layer: Layer) -> str | None:
    axis, start, stop, step = (layer.settings[n] for n in ("axis", "start", "stop", "step"))
    if isinstance(layer.operands[0].shape[axis], int):
        return None
    return w.slice(layer.inputs[0], axis, start, stop, step)


def _pad(w: Writer, layer: Layer) -> str | None:
    x, pads, mode = layer.operands[0], layer.settings["pads"], layer.settings["mode"]
    pads = pads * x.rank if len(pads) == 1 else pads
    outruns = any(isinstance(n, int) and max(p) >= n for n, p in zip(x.shape, pads, strict=True))
    if not x.rank or mode == "wrap" or (mode == "reflect" and outruns):
        return None
    margins = w.constant([pair[side] for side in range(2) for pair in pads])
    filling = [w.constant(layer.settings["value"], x.dtype)] if mode == "constant" else []
    return w.add("Pad", *layer.inputs, margins, *filling, mode=mode)


RULES: dict[str, Rule] = {
    "Dense": _dense,
    "Conv1D": _convolution,
    "Conv2D": _convolution,
    "ConvTranspose2D": _transposed_convolution,
    "AvgPool2D": _average_pool,
    "GlobalAvgPool": _global_pool("GlobalAveragePool"),
    "GlobalMaxPool": _global_pool("GlobalMaxPool"),
    "BatchNorm": _batch_norm,
    "LayerNorm": _layer_norm,
    "LeakyReLU": _activation("LeakyRelu", "alpha"),
    "ELU": _activation("Elu", "alpha"),
    "SELU": _activation("Selu"),
    "HardSigmoid": _activation("HardSigmoid", "alpha", "beta"),
    "HardSwish": _hard_swish,
    "Softmax": _along_axis("Softmax"),
    "LogSoftmax": _along_axis("LogSoftmax"),
    "Flatten": lambda w, layer: w.add("Flatten", *layer.inputs),
    "Gather": _gather,
    "GatherND": _gather_nd,
    "CumSum": _cumulative_sum,
    "TopK": _top_k(0),
    "ArgTopK": _top_k(1),
    "Resize": _resize,
    "SliceRange": _slice_range,
    "Pad": _pad,
}
