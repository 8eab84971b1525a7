"""At least one case for every node type: its operands and settings."""

from dataclasses import dataclass, field

import numpy as np

from gradloom.core import ComputeGraph, analyze
from gradloom.core.nodes import NODE_TYPES


@dataclass(frozen=True)
class Operand:
    shape: tuple
    low: float = -3
    high: float = 3
    dtype: str | None = None
    """None follows the float dtype under test."""


def unit(*shape):
    return Operand(shape, 0.05, 0.95)


def whole(below, *shape, dtype="int64", low=0):
    return Operand(shape, low, below, dtype)


@dataclass(frozen=True)
class Case:
    type: str
    operands: list
    settings: dict = field(default_factory=dict)

    def __str__(self):
        shapes = ["x".join(map(str, getattr(o, "shape", o))) or "scalar" for o in self.operands]
        return "-".join([self.type, *shapes, *(f"{k}={v}" for k, v in self.settings.items())])

    def build(self, dtype, device="cpu"):
        """The node "it" on random Parameters. A float result is weighted into the Output "out"."""
        generator = np.random.default_rng(0)
        g = ComputeGraph(device=device)
        leaves = []
        for index, operand in enumerate(self.operands):
            operand = operand if isinstance(operand, Operand) else Operand(operand)
            drawn = np.asarray(generator.uniform(operand.low, operand.high, operand.shape))
            value = np.asarray(np.floor(drawn) if operand.dtype else drawn)
            value = value.astype(operand.dtype or dtype)
            leaves.append(g.add_input(value, operand.dtype is None, f"operand{index}"))
        node = g.add_node(self.type, *leaves, name="it", **self.settings)
        for leaf in analyze(g).param_nodes[sum(leaf.requires_grad for leaf in leaves) :]:
            g.set_input(leaf, generator.uniform(-1, 1, g[leaf].shape))
        if self.type == "Output" or NODE_TYPES[self.type].is_loss:
            return g, "it"
        if "float" in node.dtype.name:
            weights = np.asarray(generator.uniform(-1, 1, node.shape)).astype(node.dtype)
            node = g.add_node("Mul", node, g.add_input(weights))
        return g, g.add_output(node, name="out").name


def each(types, *operand_lists, **settings):
    return [Case(t, operands, settings) for t in types.split() for operands in operand_lists]


ONE = ([(3, 5)], [(1,)], [()], [(2, 1, 7)])
INTEGERS = ("int32", "int64", "uint32", "uint64")
SIGNED = [[whole(9, 2, 7, low=-9, dtype=d), whole(-1, 7, low=-5, dtype=d)] for d in INTEGERS[:2]]
POSITIVE = [[whole(9, 2, 7, dtype=d), whole(5, 7, low=1, dtype=d)] for d in INTEGERS]
FLAGS = [whole(2, 3, 5, dtype="bool"), whole(2, 5, dtype="bool")]
IMAGE = (2, 3, 5, 7)
BROADCAST = ([(3, 5), (3, 5)], [(3, 5), (5,)], [(3, 1), (1, 5)], [(), (2, 3)], [(2, 1, 3), (5, 1)])

CASES = [
    *each("Output Detach ReLU Sigmoid Tanh Swish LeakyReLU ELU HardSigmoid HardSwish", *ONE),
    *each("LeakyReLU ELU", [(3, 5)], alpha=0.3),
    *each("HardSigmoid HardSwish", [(3, 5)], alpha=1.0, beta=0.25),
    *each("Add Sub Mul", *BROADCAST, [whole(9, 2, 3, low=-9), whole(9, 3, low=-9)]),
    *each("ScalarAdd ScalarSub ScalarMul ScalarDiv", *ONE, scalar=-1.7),
    *each("Softmax", [(3, 5)], [(7,)], [(2, 3, 1)]),
    *each("Softmax", [(2, 3, 5)], axis=1),
    *each("Softmax", [(2, 3)], axis=0),
    *each(
        "MatMul",
        [(3, 5), (5, 7)],
        [(1, 1), (1, 1)],
        [(5, 1), (1, 3)],
        [(5,), (5,)],
        [(5,), (2, 5, 3)],
        [(2, 3, 5), (5,)],
        [(2, 3, 5), (5, 2)],
        [(3, 5), (2, 5, 2)],
        [(2, 1, 3, 2), (3, 2, 2)],
        [whole(9, 3, 5), whole(9, 5, 2)],
    ),
    *each("Dense", [(3, 5)], [(5,)], [(2, 3, 2)], [(1, 1)], units=3),
    *each("Dense", [(3, 5)], units=1, bias=False),
    *[Case("Cast", [(3, 5)], {"dtype": d}) for d in ("float32", "float64", "int32", "bool")],
    *each("Cast", [whole(9, 5, low=-9)], dtype="float32"),
    *each("MeanSquaredError", [(3, 5), (3, 5)], [(1,), (1,)]),
    *each("MeanSquaredError", [(7,), (7,)], weight=0.3),
    *each("BinaryCrossEntropy", [unit(3, 5), unit(3, 5)], weight=2.0),
    *each("BinaryCrossEntropyWithLogits", [(7, 1), unit(7, 1)]),
    *each("BinaryCrossEntropy", [unit(3, 5), unit(3, 5)], class_weights=[0.5, 4]),
    *each("BinaryCrossEntropyWithLogits", [(7, 1), unit(7, 1)], class_weights=[1, 3]),
    *each(
        "CrossEntropy",
        [(7, 5), whole(5, 7)],
        [(1, 3), whole(3, 1, dtype="int32")],
        [(5,), whole(5)],
        [(2, 3, 5), whole(5, 2, 3)],
        [(2, 5, 3, 2), whole(5, 2, 3, 2)],
    ),
    *[Case("CrossEntropy", [(3, 3, 3), whole(3, 3, 3)], {"axis": axis}) for axis in (0, 1, -1)],
]
CASES += [
    Case("Constant", [], {"value": [[1.5, 2], [3, -4]]}),
    Case("Constant", [], {"value": 2**63 + 1, "dtype": "uint64"}),
    Case("Constant", [], {"value": [True, False], "dtype": "bool"}),
    *[Case("Iota", [], {"shape": (2, 3, 5), "axis": a, "dtype": "int32"}) for a in (0, 1, -1)],
    *each("Neg Abs Sign Floor Ceil Round Square Exp Expm1 Sin Cos Erf GELU Softplus", *ONE),
    *each("Neg Abs Sign Floor Ceil Round Square ReLU Not", [whole(9, 7, low=-9)]),
    *each("Abs Sign Square Not", [whole(9, 7, dtype="uint64")], [whole(9, 7, dtype="uint32")]),
    *each("Sqrt Rsqrt Log Log1p", [unit(3, 5)], [unit()]),
    *each("Div Mod", [(3, 5), unit(5)], [(3, 1), Operand((1, 5), -2, -0.5)], *SIGNED, *POSITIVE),
    *each("ScalarDiv ScalarMul", [whole(9, 7, low=-9)], scalar=-2),
    *each("Pow", [unit(3, 5), (5,)], [unit(), (2,)], *POSITIVE),
    *each("Maximum Minimum", *BROADCAST, *SIGNED, *POSITIVE),
    *each("Clip", [(3, 5)], [whole(9, 7, low=-9)], min=-1, max=2),
    *each("Clip", [(3, 5)], min=0.5),
    *each("Equal NotEqual Less LessEqual Greater GreaterEqual", [(3, 5), (5,)], *POSITIVE, FLAGS),
    *each("And Or Xor", FLAGS, *SIGNED, *POSITIVE),
    *each("Not", FLAGS[:1]),
    *each("ShiftLeft ShiftRight", *SIGNED, *POSITIVE),
    *[
        Case(shift, [whole(999, 71, low=-999 * (d[0] == "i"), dtype=d), whole(70, 71, dtype=d)])
        for shift in ("ShiftLeft", "ShiftRight")
        for d in INTEGERS
    ],
    *each("Where", [FLAGS[0], (5,), (3, 1)], [FLAGS[1], whole(9, 3, 5), whole(9)]),
    *each("LogSoftmax", [(3, 5)], [(1,)]),
    *each("LogSoftmax", [(2, 3, 5)], axis=1),
    *each("DotGeneral", [(3, 5), (5, 2)], [(5,), (5,)]),
    *each("DotGeneral", [(3, 2), (5,)], reduce_axes=([], [])),
    *each("DotGeneral", [(3, 2, 5), (5, 7, 2)], batch_axes=([1], [2]), reduce_axes=([2], [0])),
    *each(
        "DotGeneral",
        [(2, 3, 5, 1, 2), (5, 2, 3, 2)],
        batch_axes=([1, 0], [2, 1]),
        reduce_axes=([4, 2], [3, 0]),
    ),
    *each("Sum Mean Max Min", *ONE),
    *[
        case
        for axes in [0, 1, -1, (0, 2), (2, 1), ()]
        for case in each("Sum Mean Max Min", [(2, 3, 5)], axes=axes, keepdims=axes == 1)
    ],
    *each("Sum Max Min", *[[whole(99, 3, 5, dtype=d)] for d in INTEGERS], axes=0),
    *each("ArgMax ArgMin", [(3, 5)], [(1,)], [whole(3, 5, 7)]),
    *each("ArgMax ArgMin", [(2, 3, 5)], axis=1, keepdims=True),
    *each("Reshape", [(2, 3, 5)], [(5,)], shape=(5, -1)),
    *each("Reshape", [(1, 1)], shape=()),
    *each("Flatten Transpose", [(2, 3, 5)], [(3,)]),
    *each("Transpose", [(2, 3, 5)], axes=(1, -1, 0)),
    *each("Concat", [(2, 3), (1, 3), (5, 3)], [(3,)], [whole(9, 2), whole(9, 0), whole(9, 3)]),
    *each("Concat", [(2, 3, 1), (2, 3, 2)], axis=-1),
    *each("BroadcastInDim", [(3, 2)], [(1, 2)], shape=(2, 5, 3), axes=(2, 0)),
    *each("BroadcastInDim", [()], shape=(2, 3), axes=()),
    *each("Slice", [(3, 5)], [(2,)], index=1),
    *each("Slice", [(3, 2, 2)], index=-1),
    *[
        Case("SliceRange", [(2, 7)], {"axis": -1, "start": start, "stop": stop, "step": step})
        for start, stop, step in [(1, 5, 1), (None, None, -1), (-2, 0, -2), (1, 99, 3), (4, 2, 1)]
    ],
    *each("Set", [(3, 5), (5,), whole(3, 1)], [(3, 5), (5,), whole(3)], [(3, 5), (), whole(3, 2)]),
    *each(
        "Set", [(3, 2), (3, 2), whole(1, 0)], [whole(9, 3), whole(9), whole(3, 1, dtype="uint32")]
    ),
    *each("Gather", [(5, 3), whole(5, 11, low=-5)], [(5,), whole(5, dtype="uint64")]),
    *each("Gather", [(2, 5, 3), whole(5, 2, 3, dtype="int32")], axis=1),
    *[
        Case("Pad", [shape], {"pads": pads, "mode": mode, "value": 0.5})
        for mode in ("constant", "reflect", "edge", "wrap")
        for shape, pads in [((3, 5), ((0, 1), (2, 3))), ((3,), (7, 5)), ((1, 2), 2)]
    ],
    *each("OneHot", [whole(5, 7)], [whole(5, 2, 3, dtype="int32")], classes=5),
    *each("MeanAbsoluteError", [(3, 5), (3, 5)], weight=0.5),
    *each("Loss", *ONE, weight=3.0),
    *each("CrossEntropy", [(7, 3), whole(3, 7)], class_weights=[1, 5, 0.5]),
    *each("Conv2D ConvTranspose2D", [IMAGE], [(1, 1, 3, 3)], filters=2),
    *each("Conv2D ConvTranspose2D", [IMAGE], filters=5, kernel=1, bias=False),
    *each("Conv2D ConvTranspose2D", [IMAGE], filters=3, groups=3, stride=2, padding=1),
    *each(
        "Conv2D ConvTranspose2D",
        [(1, 4, 5, 7)],
        filters=6,
        groups=2,
        kernel=(2, 3),
        stride=(3, 2),
        padding=(0, 2),
        dilation=(1, 2),
    ),
    *each("ConvTranspose2D", [(1, 2, 2, 3)], filters=1, stride=2, padding=1, output_padding=1),
    *each("Conv1D", [(2, 3, 7)], filters=2),
    *each("Conv1D", [(3, 2, 11)], filters=4, groups=2, stride=2, padding=3, dilation=2),
    *each("MaxPool2D AvgPool2D GlobalAvgPool GlobalMaxPool", [IMAGE], [(1, 1, 2, 2)]),
    *each("MaxPool2D AvgPool2D", [IMAGE], kernel=(3, 2), stride=(2, 1), padding=1),
    *each("GlobalAvgPool GlobalMaxPool", [(2, 3, 5)], keepdims=True),
    *each("BatchNorm", [(7, 3)], [(2, 3, 5)], [(3, 2, 2, 3)]),
    *each("LayerNorm", [(3, 5)], [(2, 3, 7)], [(1, 1)]),
    *each("Embedding", [whole(5, 2, 7)], [whole(5, dtype="int32")], count=5, size=3),
    *each("MultiHeadAttention", [(2, 5, 6)], [(1, 1, 3)], heads=3, causal=True),
    *each("MultiHeadAttention", [(2, 3, 4)], [(2, 3, 4), (2, 5, 4)], heads=2),
    *each("MultiHeadAttention", [*[(2, 3, 4)] * 3, whole(2, 2, 3)], heads=2, causal=True),
    *each("MultiHeadAttention", [(2, 3, 4), (2, 2, 4), (2, 2, 4), (1, 2, 3, 2)], heads=2),
    *each("GELU", [(2, 3)], approximate=True),
    *each("MultiHeadAttention", [(1, 3, 2), (1, 2, 2), (1, 2, 2)], heads=1),
    *each("LSTM GRU", [(2, 5, 3)], [(1, 1, 1)], units=3),
    *each("LSTM", [(2, 3, 2), (2, 2), (2,)], units=2),
    *each("LSTM GRU RNN", [(2, 3, 2), (1, 2)], units=2),
    *each("RNN", [(2, 3, 2)], units=2, activation="relu"),
    *each("CumSum", [(2, 5)], [whole(9, 3, dtype="int32")]),
    *each("CumSum", [(3, 2)], axis=0, exclusive=True),
    *each("TopK ArgTopK", [(2, 5)], [whole(3, 2, 5)], k=3),
    *each("TopK ArgTopK", [(3, 2)], k=None, axis=0, largest=False),
    *each("GatherND", [(3, 3, 2), whole(3, 5, 2, low=-3)]),
    *each("GatherND", [(2, 3, 3), whole(3, 2, 3, 1, 1, dtype="int32")], batch_axes=2),
    *each("Resize", [(1, 1, 2, 3)], mode="linear"),
    *each("Resize", [(1, 1, 3, 2)], scale=1.5, mapping="asymmetric", rounding="floor"),
    *each("Resize", [(2, 3), (1, 5)], scale=1, axes=-1, rounding="round_prefer_floor"),
    *each("Resize", [(3, 2)], size=5, axes=0, mode="cubic", mapping="align_corners"),
    *each("Formula", [(3, 5), (5,)], expression="a * x^2 - (x > y)", learnable="a"),
    *each("WeightOf", [(3, 5)], transposed=True),
    *each("SELU Mish", [(3, 5)]),
    *each("SoftClip", [(3, 5)], limit=1.5),
    *each("EnsembleDense", [(3, 5)], [(3, 2, 5)], units=3, members=2),
    *each("PiecewiseLinear", [(5, 3)], bins=4, size=2, features=2),
    *each("Disagreement", [(3, 4, 2)], weight=0.5),
    *each("Disagreement", [(3, 4, 2)], of="scores"),
    *each("CrossEntropy", [(7, 3), whole(3, 7)], label_smoothing=0.2),
    *each("CrossEntropy", [(7, 3), whole(3, 7)], label_smoothing=0.2, class_weights=[1, 5, 0]),
]
