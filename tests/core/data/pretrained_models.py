"""Tiny picture models in the forms that real ones have, and a folder to fine-tune them on."""

import numpy as np
from onnx import helper, numpy_helper
from PIL import Image

from tests.core.exchange.onnx_models import model_of

SIDE, WIDTH = 12, 8
COLOURS = {"blue": (40, 40, 220), "green": (40, 220, 40), "red": (220, 40, 40)}

_SHAPES = {
    "k": (WIDTH, 3, 3, 3),
    "w": (WIDTH, 7),
    "b": (7,),
    "pointwise": (7, WIDTH, 1, 1),
    **dict.fromkeys(("scale", "shift", "mean", "variance"), (WIDTH,)),
}


def _node(kind, inputs, output, **attributes):
    return helper.make_node(kind, inputs.split(), [output], output, **attributes)


_POOLED = [_node("GlobalAveragePool", "map", "pooled"), _node("Flatten", "pooled", "flat")]
_POINTWISE = _node("Conv", "map pointwise", "classifier")
HEADS = {
    "dense": [*_POOLED, _node("Gemm", "flat w b", "y")],
    "softmax": [
        *_POOLED,
        _node("Dropout", "flat", "dropped"),
        _node("MatMul", "dropped w", "product"),
        _node("Add", "product b", "scores"),
        _node("Softmax", "scores", "y"),
    ],
    "pointwise after pooling": [
        _POOLED[0],
        _node("Conv", "pooled pointwise", "classifier"),
        _node("Flatten", "classifier", "y"),
    ],
    "squeezenet": [
        _POINTWISE,
        _node("Relu", "classifier", "rectified"),
        _node("GlobalAveragePool", "rectified", "scores"),
        _node("Softmax", "scores", "y", axis=1),
    ],
    "pooled encoder": [_POOLED[0], _node("Flatten", "pooled", "y")],
    "feature map": [_node("Identity", "map", "y")],
}
ENTRIES = {
    "plain": (["n", 3, SIDE, SIDE], [_node("Identity", "x", "pixels")]),
    "fixed batch": ([1, 3, SIDE, SIDE], [_node("Identity", "x", "pixels")]),
    "open size": (["n", 3, "h", "w"], [_node("Identity", "x", "pixels")]),
    "channels last": (["n", SIDE, SIDE, 3], [_node("Transpose", "x", "pixels", perm=[0, 3, 1, 2])]),
    "rescaling": (
        ["n", SIDE, SIDE, 3],
        [
            _node("Constant", "", "white", value_float=255.0),
            _node("Div", "x white", "shares"),
            _node("Transpose", "shares", "pixels", perm=[0, 3, 1, 2]),
        ],
    ),
}


def onnx_bytes(head="dense", entry="plain"):
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.5, shape).astype("f4") for name, shape in _SHAPES.items()}
    weights["variance"] = np.abs(weights["variance"]) + 1
    shape, first = ENTRIES[entry]
    nodes = [
        *first,
        _node("Conv", "pixels k", "conv", strides=[2, 2]),
        _node("BatchNormalization", "conv scale shift mean variance", "norm"),
        _node("Relu", "norm", "map"),
        *HEADS[head],
    ]
    used = {name for node in nodes for name in node.input}
    tensors = [numpy_helper.from_array(weights[name], name) for name in weights if name in used]
    return model_of(nodes, shape, tensors).SerializeToString()


def write_photos(folder, count=12):
    rng = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = rng.normal(colour, 30, (20, 24, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder
