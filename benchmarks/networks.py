"""The benchmark networks. Each is defined once, as a list of layers that every library builds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

EDITED = "edited"
"""The name of the layer that an edit widens."""
OUTPUT = "output"


class Layer(NamedTuple):
    """A node, with Gradloom's names for its type and settings."""

    name: str
    type: str
    inputs: tuple[str, ...]
    settings: dict[str, Any]


class Network:
    """Collects layers. They can read the features, "x", and the targets, "y"."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []

    def __call__(self, type: str, *inputs: str, name: str = "", **settings: Any) -> str:
        """Adds a layer, and gives its name."""
        self.layers.append(Layer(name or f"layer{len(self.layers)}", type, inputs, settings))
        return self.layers[-1].name


def _classify(net: Network, x: str, classes: int) -> None:
    """The last layer and its loss. One class means yes or no."""
    loss = "BinaryCrossEntropyWithLogits" if classes == 1 else "CrossEntropy"
    net(loss, net("Dense", x, units=classes, name=OUTPUT), "y")


def _edited_if(condition: bool) -> str:
    return EDITED if condition else ""


def perceptron(net: Network, widths: Sequence[int], activation: str, classes: int) -> None:
    x = "x"
    for units in widths:
        x = net(activation, net("Dense", x, units=units, name=_edited_if(x == "x")))
    _classify(net, x, classes)


def tabular(net: Network, widths: Sequence[int]) -> None:
    x = "x"
    for units in widths:
        x = net("BatchNorm", net("Dense", x, units=units, name=_edited_if(x == "x")))
        x = net("Dropout", net("ReLU", x), rate=0.2)
    _classify(net, x, 10)


def plain_cnn(net: Network, widths: Sequence[int], depth: int = 1) -> None:
    x = "x"
    for filters in widths:
        for _ in range(depth):
            x = net("Conv2D", x, filters=filters, padding=1, name=_edited_if(x == "x"))
            x = net("ReLU", x)
        x = net("MaxPool2D", x, kernel=2)
    _classify(net, net("Flatten", x), 10)


def _normed_conv(net: Network, x: str, filters: int, kernel: int, **settings: Any) -> str:
    settings |= {"kernel": kernel, "padding": kernel // 2, "bias": False}
    return net("BatchNorm", net("Conv2D", x, filters=filters, **settings))


def resnet(net: Network, widths: Sequence[int], is_for_photos: bool = False) -> None:
    """Two basic blocks for each width. Photos get the stem that shrinks them to a quarter."""
    if is_for_photos:
        x = net("ReLU", _normed_conv(net, "x", widths[0], 7, stride=2))
        x = net("MaxPool2D", x, kernel=3, stride=2, padding=1)
    else:
        x = net("ReLU", _normed_conv(net, "x", widths[0], 3))
    for block in range(2 * len(widths)):
        filters, stride = widths[block // 2], 2 if block and block % 2 == 0 else 1
        y = net("ReLU", _normed_conv(net, x, filters, 3, stride=stride, name=_edited_if(not block)))
        y = _normed_conv(net, y, filters, 3)
        shortcut = x if stride == 1 else _normed_conv(net, x, filters, 1, stride=stride)
        x = net("ReLU", net("Add", y, shortcut))
    _classify(net, net("GlobalAvgPool", x), 10)


def mobilenet(net: Network, widths: Sequence[int]) -> None:
    """MobileNetV2's inverted residual blocks: two for each width after the stem's."""

    def relu6(x: str) -> str:
        return net("Clip", x, min=0, max=6)

    x = relu6(_normed_conv(net, "x", widths[0], 3, stride=2, name=EDITED))
    for stage, filters in enumerate(widths[1:]):
        for is_first in True, False:
            wide = 6 * (widths[stage] if is_first else filters)
            stride = 2 if is_first and stage else 1
            y = relu6(_normed_conv(net, x, wide, 1))
            y = relu6(_normed_conv(net, y, wide, 3, stride=stride, groups=wide))
            y = _normed_conv(net, y, filters, 1)
            x = y if is_first else net("Add", x, y)
    _classify(net, net("GlobalAvgPool", x), 10)


def unet(net: Network, widths: Sequence[int]) -> None:
    def convolved_twice(x: str, filters: int) -> str:
        for _ in range(2):
            x = net("Conv2D", x, filters=filters, padding=1, name=_edited_if(x == "x"))
            x = net("ReLU", x)
        return x

    x, skips = "x", []
    for filters in widths[:-1]:
        skips.append(convolved_twice(x, filters))
        x = net("MaxPool2D", skips[-1], kernel=2)
    x = convolved_twice(x, widths[-1])
    for filters in reversed(widths[:-1]):
        x = net("ConvTranspose2D", x, filters=filters, kernel=2, stride=2)
        x = convolved_twice(net("Concat", skips.pop(), x, axis=1), filters)
    net("BinaryCrossEntropyWithLogits", net("Conv2D", x, filters=1, kernel=1, name=OUTPUT), "y")


def audio(net: Network, widths: Sequence[int]) -> None:
    x = "x"
    for filters in widths:
        stride, name = (1, EDITED) if x == "x" else (2, "")
        x = net("Conv1D", x, filters=filters, kernel=5, stride=stride, padding=2, name=name)
        x = net("ReLU", net("BatchNorm", x))
    _classify(net, net("Mean", x, axes=[2]), 10)


def recurrent(net: Network, cell: str, units: int) -> None:
    last = net("SliceRange", net(cell, "x", units=units, name=EDITED), axis=1, start=-1)
    _classify(net, net("Flatten", last), 10)


def _transformer_layers(
    net: Network, x: str, layers: int, width: int, hidden: int, activation: str, causal: bool
) -> str:
    for layer in range(layers):
        x = net("Add", x, net("MultiHeadAttention", net("LayerNorm", x), heads=4, causal=causal))
        y = net("Dense", net("LayerNorm", x), units=hidden, name=_edited_if(not layer))
        x = net("Add", x, net("Dense", net(activation, y), units=width))
    return x


def encoder(net: Network, width: int, hidden: int, layers: int = 2) -> None:
    x = _transformer_layers(net, "x", layers, width, hidden, "ReLU", causal=False)
    _classify(net, net("Mean", x, axes=[1]), 10)


def gpt(net: Network, tokens: int, width: int, vocabulary: int) -> None:
    x = net("Embedding", "x", count=vocabulary, size=width)
    x = net("Add", x, net("Parameter", shape=[tokens, width]))
    x = _transformer_layers(net, x, 4, width, 4 * width, "GELU", causal=True)
    logits = net("Dense", net("LayerNorm", x), units=vocabulary, name=OUTPUT)
    net("CrossEntropy", logits, "y", axis=-1)


def bag_of_words(net: Network, vocabulary: int, width: int) -> None:
    x = net("Mean", net("Embedding", "x", count=vocabulary, size=width), axes=[1])
    _classify(net, net("ReLU", net("Dense", x, units=width, name=EDITED)), 10)


def vae(net: Network, features: int, hidden: int, latent: int) -> None:
    x = net("ReLU", net("Dense", "x", units=hidden, name=EDITED))
    mean, log_variance = (net("Dense", x, units=latent) for _ in range(2))
    spread = net("Exp", net("ScalarMul", log_variance, scalar=0.5))
    code = net("Add", mean, net("Mul", spread, net("RandomNormal", mean)))
    x = net("ReLU", net("Dense", code, units=hidden))
    net("BinaryCrossEntropyWithLogits", net("Dense", x, units=features, name=OUTPUT), "y")
    divergence = net("Add", net("Square", mean), net("Exp", log_variance))
    net("Loss", net("Sub", divergence, log_variance), weight=0.5 * latent / features)


def chain(net: Network, width: int, blocks: int) -> None:
    """Blocks drawn from arithmetic: a learned scale and shift, Mish, and an RMS norm."""
    x = net("Dense", "x", units=width)
    for _ in range(blocks):
        gain, shift = (net("Parameter", shape=[width], init="normal") for _ in range(2))
        y = net("Add", net("Mul", x, gain), shift)
        y = net("Add", x, net("Mul", y, net("Tanh", net("Softplus", y))))
        power = net("Mean", net("Square", y), axes=[1], keepdims=True)
        x = net("Mul", y, net("Rsqrt", net("ScalarAdd", power, scalar=1e-5)))
    _classify(net, net("ReLU", net("Dense", x, units=16, name=EDITED)), 10)
