"""ResNets, as timm and as transformers store them."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from gradloom.core.base.errors import FileError
from gradloom.core.exchange.hub.blocks import ACTIVATIONS, LONGEST_CHAIN, Block, Link, group
from gradloom.core.exchange.hub.config import MOST_LAYERS, Config
from gradloom.core.exchange.hub.families.family import MOST_CLASSES, Family, head_of, labels_of
from gradloom.core.exchange.hub.images import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    ImageProcessing,
    processor_pictures,
    timm_pictures,
)
from gradloom.core.ir.types import Shape

IMAGENET_CLASSES = 1000

_EXPANSION = 4
_NORM_PARTS = "weight", "bias", "running_mean", "running_var"


class _Conv(NamedTuple):
    """A convolution and its BatchNorm, by the names of their modules."""

    module: str
    norm: str
    inputs: int
    filters: int
    kernel: int
    stride: int = 1
    groups: int = 1


@dataclass(frozen=True)
class _Residual:
    """A residual block. Without a `shortcut` its input is added as it is."""

    name: str
    convs: list[_Conv]
    shortcut: _Conv | None
    pools_shortcut: bool = False

    @property
    def subgraph(self) -> str:
        """A name that is the same only for blocks that are."""
        first, last = self.convs[0], self.convs[-1]
        kind = "Basic block" if len(self.convs) == 2 else "Bottleneck"
        widths = f"{first.inputs} to " * (first.inputs != last.filters) + str(last.filters)
        return f"{kind} {widths}" + ", stride 2" * any(conv.stride > 1 for conv in self.convs)


class _ResNet(Family):
    ignored = r".*\.num_batches_tracked"

    shape: Shape
    stem: list[_Conv]
    stages: dict[str, list[_Residual]]
    activation = ACTIVATIONS["relu"]
    has_odd_sides = False
    """Whether some stage may halve a picture of odd height or width."""

    def draw(self, top: Block) -> None:
        x = top.add("Input", "pixel_values", shape=("batch", *self.shape), feed="features")
        x = top.call("stem", "Stem", self._stem, x=x)
        stages = {
            name: [Link(r.name, r.subgraph, partial(self._residual, r)) for r in blocks]
            for name, blocks in self.stages.items()
        }
        links = [link for blocks in stages.values() for link in blocks]
        if len(links) > LONGEST_CHAIN:
            links = [group(name, blocks) for name, blocks in stages.items()]
        last = next(reversed(self.stages.values()))[-1]
        self._head(top, top.chain(links, x), last.convs[-1].filters)

    @abstractmethod
    def _head(self, top: Block, x: int, width: int) -> None: ...

    def _stem(self, block: Block, x: int) -> int:
        for number, conv in enumerate(self.stem, 1):
            x = block.activation(_convolve(block, str(number), x, conv), self.activation, number)
        return block.add("MaxPool2D", "pool", x, kernel=3, stride=2, padding=1)

    def _residual(self, residual: _Residual, block: Block, x: int) -> int:
        y = x
        for number, conv in enumerate(residual.convs, 1):
            y = _convolve(block, str(number), y, conv)
            if number < len(residual.convs):
                y = block.add("ReLU", f"relu{number}", y)
        if residual.pools_shortcut:
            if self.has_odd_sides:  # timm's pool keeps an odd last row, which AvgPool2D would drop
                margins = (0, 0), (0, 0), (0, 1), (0, 1)
                x = block.add("Pad", "pad shortcut", x, pads=margins, mode="edge")
            x = block.add("AvgPool2D", "pool shortcut", x, kernel=2)
        if residual.shortcut is not None:
            x = _convolve(block, " shortcut", x, residual.shortcut)
        return block.activation(block.add("Add", "add", y, x), self.activation)


def _convolve(block: Block, suffix: str, x: int, conv: _Conv) -> int:
    seen, kernel = conv.inputs // conv.groups, conv.kernel
    x = block.add(
        "Conv2D",
        f"conv{suffix}",
        x,
        tensors={
            "weight": block.state.take(f"{conv.module}.weight", conv.filters, seen, kernel, kernel)
        },
        filters=conv.filters,
        kernel=kernel,
        stride=conv.stride,
        padding=kernel // 2,
        groups=conv.groups,
        bias=False,
    )
    tensors = {part: block.state.take(f"{conv.norm}.{part}", conv.filters) for part in _NORM_PARTS}
    return block.add("BatchNorm", f"norm{suffix}", x, tensors=tensors)


# timm

_TIMM_NAME = re.compile(
    r"(?P<wide>wide_)?resne(?:t|(?P<next>xt))(?P<depth>\d+)(?P<stem>[cdst])?"
    r"(?(wide)_2)(?(next)_(?P<groups>\d+)x(?P<width>\d+)d)"
)
_DEPTHS = {
    "10": ("basic", (1, 1, 1, 1)),
    "14": ("bottleneck", (1, 1, 1, 1)),
    "18": ("basic", (2, 2, 2, 2)),
    "26": ("bottleneck", (2, 2, 2, 2)),
    "34": ("basic", (3, 4, 6, 3)),
    "50": ("bottleneck", (3, 4, 6, 3)),
    "101": ("bottleneck", (3, 4, 23, 3)),
    "152": ("bottleneck", (3, 8, 36, 3)),
    "200": ("bottleneck", (3, 24, 36, 3)),
}
_STEMS: dict[str | None, dict[str, Any]] = {
    None: {},
    "c": {"stem_type": "deep", "stem_width": 32},
    "d": {"stem_type": "deep", "stem_width": 32, "avg_down": True},
    "s": {"stem_type": "deep", "stem_width": 64},
    "t": {"stem_type": "deep_tiered", "stem_width": 32, "avg_down": True},
}
_FIXED_ARGUMENTS: dict[str, object] = {
    "output_stride": 32,
    "replace_stem_pool": False,
    "block_reduce_first": 1,
    "down_kernel_size": 1,
    "drop_block_rate": 0,
    "act_layer": "relu",
    "block_args": {},
}
_ARGUMENTS = {
    *_FIXED_ARGUMENTS,
    *("block", "layers", "channels", "cardinality", "base_width", "stem_type", "stem_width"),
    *("avg_down", "in_chans", "num_classes", "global_pool", "drop_rate", "drop_path_rate"),
    "zero_init_last",  # it only concerns weights that are drawn afresh
}


def _timm_arguments(config: Config) -> Config:
    """The arguments of timm's ResNet class: those that its name implies, and any in the config."""
    name = config.text("architecture", "")
    parts = _TIMM_NAME.fullmatch(name.partition(".")[0])
    if parts is None or parts["depth"] not in _DEPTHS:
        raise FileError(
            f"It is timm's {name!r:.80}, which Gradloom does not implement. Of timm's models, it "
            "opens resnet10 to resnet200 with their c, d, s and t forms, wide_resnet and resnext."
        )
    block, layers = _DEPTHS[parts["depth"]]
    implied = {"block": block, "layers": layers, **_STEMS[parts["stem"]]}
    if parts["wide"]:
        implied["base_width"] = 128
    if parts["next"]:
        implied |= {"cardinality": int(parts["groups"]), "base_width": int(parts["width"])}
    implied |= {k: config.options[k] for k in ("num_classes", "global_pool") if k in config}
    arguments = Config(implied | dict(config.section("model_args").options), config.file)
    for unknown in sorted(arguments.options.keys() - _ARGUMENTS):
        arguments.refuse(unknown)
    arguments.require(**_FIXED_ARGUMENTS)
    return arguments


class TimmResNet(_ResNet):
    """timm's ResNets with basic or bottleneck blocks, among them ResNeXt and the wide ones."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        arguments = _timm_arguments(config)
        # Early configs have these options at the top level.
        self._data = data = (
            config.section("pretrained_cfg") if "pretrained_cfg" in config else config
        )
        data.require(label_offset=0)
        if len(size := data.sizes("input_size", (3, 224, 224))) != 3:
            data.reject("input_size", "the channels, the height and the width")
        self.shape = self._size = arguments.size("in_chans", size[0]), size[1], size[2]
        self.stem = _timm_stem(arguments, self._size[0])
        self.stages = dict(_timm_stages(arguments, self.stem[-1].filters))
        self.has_odd_sides = any(side % 2 ** (len(self.stages) + 1) for side in size[1:])
        pools = {"avg": "GlobalAvgPool", "fast": "GlobalAvgPool", "max": "GlobalMaxPool"}
        self._pool = arguments.choice("global_pool", "avg", pools)
        self._dropout = arguments.rate("drop_rate", 0)
        self.note_stochastic_depth(arguments)
        stated = data.size("num_classes", IMAGENET_CLASSES, least=0)
        classes = arguments.size("num_classes", stated, least=0, most=MOST_CLASSES)
        names = _timm_labels(Config({**data.options, **config.options}, config.file), classes)
        self.labels = names or tuple(map(str, range(classes)))
        # timm makes the same guess, and keeps the names in its own package.
        self.lacks_imagenet_labels = not names and classes == IMAGENET_CLASSES
        if not names and classes and not self.lacks_imagenet_labels:
            self.notes.append(f"Its {config.file} does not name its classes, so they are numbered.")

    def pictures(self, processor: Config | None) -> ImageProcessing:
        return timm_pictures(self._data, self._size)

    def _head(self, top: Block, x: int, width: int) -> None:
        x = top.dropout("dropout", top.add(self._pool, "pool", x), self._dropout)
        if self.labels:
            top.add("Output", "logits", top.linear("fc", x, "fc", width, len(self.labels)))
        else:
            top.add("Output", "features", x)


def _timm_stem(arguments: Config, channels: int) -> list[_Conv]:
    width = arguments.size("stem_width", 64)
    firsts = {"": None, "deep": width, "deep_tiered": 3 * (width // 4)}
    if (first := arguments.choice("stem_type", "", firsts)) is None:
        return [_Conv("conv1", "bn1", channels, 64, 7, 2)]
    return [
        _Conv("conv1.0", "conv1.1", channels, first, 3, 2),
        _Conv("conv1.3", "conv1.4", first, width, 3),
        _Conv("conv1.6", "bn1", width, 2 * width, 3),
    ]


def _timm_stages(arguments: Config, inputs: int) -> Iterator[tuple[str, list[_Residual]]]:
    kinds = {"basic": True, "BasicBlock": True, "bottleneck": False, "Bottleneck": False}
    is_basic, pools = arguments.choice("block", "", kinds), arguments.flag("avg_down", False)
    groups, base_width = arguments.size("cardinality", 1), arguments.size("base_width", 64)
    if is_basic:
        arguments.require(cardinality=1, base_width=64)
    depths = arguments.sizes("layers", (), most=MOST_LAYERS)
    widths = arguments.sizes("channels", (64, 128, 256, 512))
    if len(depths) != len(widths):
        arguments.reject("layers", f"a list of {len(widths)} numbers")
    for stage, (depth, width) in enumerate(zip(depths, widths, strict=True), 1):
        blocks = []
        for index in range(depth):
            name, stride = f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1
            inner, outputs = width * base_width // 64 * groups, width * _EXPANSION
            sizes = [
                (inputs, inner, 1, 1, 1),
                (inner, inner, 3, stride, groups),
                (inner, outputs, 1, 1, 1),
            ]
            if is_basic:
                sizes, outputs = [(inputs, width, 3, stride, 1), (width, width, 3, 1, 1)], width
            convs = [_Conv(f"{name}.conv{n}", f"{name}.bn{n}", *s) for n, s in enumerate(sizes, 1)]
            modules = (f"{name}.downsample.{n + pools}" for n in range(2))
            shortcut = _Conv(
                next(modules), next(modules), inputs, outputs, 1, 1 if pools else stride
            )
            is_needed = stride > 1 or inputs != outputs
            blocks.append(
                _Residual(name, convs, shortcut if is_needed else None, pools and stride > 1)
            )
            inputs = outputs
        yield f"layer{stage}", blocks


def _timm_labels(config: Config, classes: int) -> tuple[str, ...]:
    option = "label_names" if "label_names" in config else "labels"
    names = config.options.get(option)
    if not names or not classes:
        return ()
    if isinstance(names, dict):
        names = [names.get(str(index), index) for index in range(classes)]
    if not isinstance(names, list) or len(names) != classes:
        config.reject(option, f"a list of {classes:,} names")
    descriptions = config.section("label_descriptions").options
    return tuple(str(descriptions.get(str(name), name)) for name in names)


# transformers


class TransformersResNet(_ResNet):
    """ResNetModel and ResNetForImageClassification."""

    prefix = "resnet."
    has_processor = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if head_of(config, {"ResNetModel": False, "ResNetForImageClassification": True}):
            self.labels = labels_of(config)
        self.activation = config.choice("hidden_act", "relu", ACTIVATIONS)
        self._channels, width = config.size("num_channels", 3), config.size("embedding_size", 64)
        self.shape = self._channels, "height", "width"
        self.stem = [_conv_layer("embedder.embedder", self._channels, width, 7, 2)]
        self.stages = dict(_transformers_stages(config, width))

    def pictures(self, processor: Config | None) -> ImageProcessing:
        usual = {"size": 224, "image_mean": IMAGENET_MEAN, "image_std": IMAGENET_DEVIATION}
        pictures = processor_pictures(processor or Config(usual, ""), self._channels, "ConvNext")
        if processor is not None:
            self.shape = pictures.shape
        return pictures

    def _head(self, top: Block, x: int, width: int) -> None:
        if not self.labels:
            top.add("Output", "last_hidden_state", x)
            top.add("Output", "pooler_output", top.add("GlobalAvgPool", "pool", x, keepdims=True))
            return
        x = top.add("GlobalAvgPool", "pool", x)
        x = top.linear("classifier", x, "classifier.1", width, len(self.labels))
        top.add("Output", "logits", x)


def _conv_layer(module: str, inputs: int, filters: int, kernel: int, stride: int) -> _Conv:
    return _Conv(
        f"{module}.convolution", f"{module}.normalization", inputs, filters, kernel, stride
    )


def _transformers_stages(config: Config, inputs: int) -> Iterator[tuple[str, list[_Residual]]]:
    is_basic = config.choice("layer_type", "bottleneck", {"basic": True, "bottleneck": False})
    halves_first = config.flag("downsample_in_first_stage", False)
    halves_early = config.flag("downsample_in_bottleneck", False)
    widths = config.sizes("hidden_sizes", (256, 512, 1024, 2048))
    depths = config.sizes("depths", (3, 4, 6, 3), most=MOST_LAYERS)
    if len(depths) != len(widths):
        config.reject("depths", f"a list of {len(widths)} numbers")
    for stage, (depth, width) in enumerate(zip(depths, widths, strict=True)):
        blocks = []
        for index in range(depth):
            module = f"encoder.stages.{stage}.layers.{index}"
            stride = 2 if index == 0 and (stage or halves_first) else 1
            inner, (early, late) = width // _EXPANSION, (stride, 1) if halves_early else (1, stride)
            sizes = [(inputs, inner, 1, early), (inner, inner, 3, late), (inner, width, 1, 1)]
            if is_basic:
                sizes = [(inputs, width, 3, stride), (width, width, 3, 1)]
            convs = [_conv_layer(f"{module}.layer.{n}", *size) for n, size in enumerate(sizes)]
            shortcut = _conv_layer(f"{module}.shortcut", inputs, width, 1, stride)
            is_needed = stride > 1 or inputs != width
            blocks.append(
                _Residual(f"layer{stage + 1}.{index}", convs, shortcut if is_needed else None)
            )
            inputs = width
        yield f"layer{stage + 1}", blocks
