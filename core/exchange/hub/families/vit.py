"""The vision transformers ViT and DINOv2."""

from abc import abstractmethod
from dataclasses import replace

from gradloom.core.exchange.hub.blocks import ACTIVATIONS, Block
from gradloom.core.exchange.hub.config import MOST_LAYERS, Config
from gradloom.core.exchange.hub.families.family import Family, head_of, heads_of, labels_of
from gradloom.core.exchange.hub.families.transformer import Transformer, first_token
from gradloom.core.exchange.hub.images import (
    IMAGENET_DEVIATION,
    IMAGENET_MEAN,
    ImageProcessing,
    processor_pictures,
)
from gradloom.core.ir.types import Shape

_CLASS_TOKEN, _POSITIONS = "embeddings.cls_token", "embeddings.position_embeddings"
_USUAL_CROP = 0.875


class _VisionTransformer(Family):
    """A class token and a token for each patch, through layers that normalise first."""

    has_processor = True
    ignored = r"embeddings\.mask_token|pooler\..*"

    def __init__(self, config: Config, name: str, hidden: int, eps: float, patch: int) -> None:
        super().__init__(config)
        if head_of(config, {f"{name}Model": False, f"{name}ForImageClassification": True}):
            self.labels = labels_of(config)
        width = config.size("hidden_size", 768)
        self._body = Transformer(
            config.size("num_hidden_layers", 12, most=MOST_LAYERS),
            width,
            heads_of(config, "num_attention_heads", 12, width),
            hidden,
            config.choice("hidden_act", "gelu", ACTIVATIONS),
            config.number("layer_norm_eps", eps),
            config.rate("hidden_dropout_prob", 0),
        )
        self._channels, self._has_bias = (
            config.size("num_channels", 3),
            config.flag("qkv_bias", True),
        )
        self._size, self._patch = config.pair("image_size", 224), config.pair("patch_size", patch)
        self._grid = self._size[0] // self._patch[0], self._size[1] // self._patch[1]
        if 0 in self._grid:
            config.reject("patch_size", "at most the image_size")
        self._sides: Shape = self._size

    def draw(self, top: Block) -> None:
        shape = "batch", self._channels, *self._sides
        x = top.add("Input", "pixel_values", shape=shape, feed="features")
        x = top.call("embeddings", "Patch embeddings", self._embeddings, x=x)
        x = self._body.stack(top, "Encoder layer", self._layer, x)
        x = self._body.norm(top, "norm", x, "layernorm")
        if self.labels:
            top.add("Output", "logits", self._classify(top, x))
        else:
            top.add("Output", "last_hidden_state", x)
            self._pool(top, x)

    @abstractmethod
    def _embeddings(self, block: Block, x: int) -> int: ...

    @abstractmethod
    def _layer(self, number: int, block: Block, x: int) -> int: ...

    @abstractmethod
    def _classify(self, top: Block, x: int) -> int: ...

    @abstractmethod
    def _pool(self, top: Block, x: int) -> None:
        """Add a bare encoder's second Output."""

    def _patches(self, block: Block, x: int) -> int:
        module, width, patch = (
            "embeddings.patch_embeddings.projection",
            self._body.width,
            self._patch,
        )
        tensors = {
            "weight": block.state.take(f"{module}.weight", width, self._channels, *patch),
            "bias": block.state.take(f"{module}.bias", width),
        }
        size = patch[0] if patch[0] == patch[1] else patch
        return block.add(
            "Conv2D", "patches", x, tensors=tensors, filters=width, kernel=size, stride=size
        )

    def _sequence(self, block: Block, first: int, patches: int) -> int:
        """The `first` token, and then the grid of patches, row by row."""
        width = self._body.width
        x = block.add("Reshape", "flatten grid", patches, shape=("batch", width, -1))
        x = block.add("Transpose", "tokens", x, axes=(0, 2, 1))
        shape = "batch", 1, width
        first = block.add("BroadcastInDim", "for each picture", first, shape=shape, axes=(0, 1, 2))
        return block.add("Concat", "join", first, x, axis=1)

    def _class_token(self, block: Block) -> int:
        return block.parameter(
            "class token", block.state.take(_CLASS_TOKEN, 1, 1, self._body.width)
        )

    def _attend(self, block: Block, x: int, layer: str) -> int:
        modules = [f"{layer}.attention.attention.{part}" for part in ("query", "key", "value")]
        output = f"{layer}.attention.output.dense"
        tensors = self._body.projections(block, modules, output, self._has_bias)
        return block.dropout(
            "dropout1", self._body.attention(block, tensors, x), self._body.dropout
        )


class Vit(_VisionTransformer):
    """ViTModel and ViTForImageClassification. They take pictures of one size."""

    prefix = "vit."

    def __init__(self, config: Config) -> None:
        super().__init__(config, "ViT", config.size("intermediate_size", 3072), 1e-12, 16)
        self._pooled = config.size("pooler_output_size", self._body.width)
        self._pooler_activation = config.choice("pooler_act", "tanh", ACTIVATIONS)

    def pictures(self, processor: Config | None) -> ImageProcessing:
        usual = Config({"size": list(self._size)}, "")
        pictures = processor_pictures(processor or usual, self._channels, "ViT")
        if processor is not None and pictures.shape[1:] != self._size:
            processor.reject("size", "the model's image_size")
        return pictures

    def _embeddings(self, block: Block, x: int) -> int:
        x = self._sequence(block, self._class_token(block), self._patches(block, x))
        tokens = 1 + self._grid[0] * self._grid[1]
        places = block.parameter(
            "positions", block.state.take(_POSITIONS, 1, tokens, self._body.width)
        )
        return block.dropout(
            "dropout", block.add("Add", "add positions", x, places), self._body.dropout
        )

    def _layer(self, number: int, block: Block, x: int) -> int:
        body, own = self._body, f"encoder.layer.{number}"
        y = self._attend(block, body.norm(block, "norm1", x, f"{own}.layernorm_before"), own)
        x = block.add("Add", "add1", y, x)
        y = body.norm(block, "norm2", x, f"{own}.layernorm_after")
        y = body.feed_forward(block, y, f"{own}.intermediate.dense", f"{own}.output.dense")
        return block.add("Add", "add2", block.dropout("dropout2", y, body.dropout), x)

    def _classify(self, top: Block, x: int) -> int:
        width = self._body.width
        return top.linear(
            "classifier", first_token(top, x, width), "classifier", width, len(self.labels)
        )

    def _pool(self, top: Block, x: int) -> None:
        if "pooler.dense.weight" in top.state:
            width = self._body.width
            x = top.linear(
                "pooler", first_token(top, x, width), "pooler.dense", width, self._pooled
            )
            top.add("Output", "pooler_output", top.activation(x, self._pooler_activation))


class Dinov2(_VisionTransformer):
    """Dinov2Model and Dinov2ForImageClassification. Their positions stretch to any picture."""

    prefix = "dinov2."

    def __init__(self, config: Config) -> None:
        hidden = int(config.size("hidden_size", 768) * config.number("mlp_ratio", 4))
        super().__init__(config, "Dinov2", hidden, 1e-6, 14)
        if self._grid[0] != self._grid[1]:
            config.reject("image_size", "as many patches high as wide")
        self._is_gated = config.flag("use_swiglu_ffn", False)
        if self._is_gated:  # two thirds, rounded up to a multiple of 8
            self._body = replace(self._body, hidden=-(-(2 * hidden // 3) // 8) * 8)
        self._sides = "height", "width"
        self.note_stochastic_depth(config)

    def pictures(self, processor: Config | None) -> ImageProcessing:
        usual = {
            "size": int(min(self._size) / _USUAL_CROP),
            "crop_size": list(self._size),
            "image_mean": IMAGENET_MEAN,
            "image_std": IMAGENET_DEVIATION,
        }
        pictures = processor_pictures(processor or Config(usual, ""), self._channels, "Bit")
        if processor is not None:
            self._sides = pictures.shape[1:]
        return pictures

    def _embeddings(self, block: Block, x: int) -> int:
        width, (rows, columns) = self._body.width, self._grid
        stored = block.state.take(_POSITIONS, 1, 1 + rows * columns, width)
        patches = self._patches(block, x)
        grid = block.parameter("positions", stored[0, 1:].T.reshape(1, width, rows, columns))
        grid = block.add("Resize", "fit positions", grid, patches, scale=1, mode="cubic")
        patches = block.add("Add", "add positions", patches, grid)
        place = block.parameter("class position", stored[:, :1])
        first = block.add("Add", "add class position", self._class_token(block), place)
        return block.dropout("dropout", self._sequence(block, first, patches), self._body.dropout)

    def _layer(self, number: int, block: Block, x: int) -> int:
        body, own = self._body, f"encoder.layer.{number}"

        def scaled_sum(half: int, y: int, x: int) -> int:
            scale = block.state.take(f"{own}.layer_scale{half}.lambda1", body.width)
            y = block.add("Mul", f"scale{half}", y, block.parameter(f"layer scale{half}", scale))
            return block.add("Add", f"add{half}", y, x)

        x = scaled_sum(1, self._attend(block, body.norm(block, "norm1", x, f"{own}.norm1"), own), x)
        y = body.norm(block, "norm2", x, f"{own}.norm2")
        if self._is_gated:
            return scaled_sum(2, self._swiglu(block, y, f"{own}.mlp"), x)
        return scaled_sum(2, body.feed_forward(block, y, f"{own}.mlp.fc1", f"{own}.mlp.fc2"), x)

    def _swiglu(self, block: Block, x: int, module: str) -> int:
        width, hidden = self._body.width, self._body.hidden
        weight = block.state.take(f"{module}.weights_in.weight", 2 * hidden, width)
        bias = block.state.take(f"{module}.weights_in.bias", 2 * hidden)
        gate = block.add(
            "Swish", "swish", block.affine("gate", x, weight[:hidden].T, bias[:hidden])
        )
        y = block.add(
            "Mul", "gated", gate, block.affine("expand", x, weight[hidden:].T, bias[hidden:])
        )
        return block.linear("project", y, f"{module}.weights_out", hidden, width)

    def _classify(self, top: Block, x: int) -> int:
        width = self._body.width
        first = first_token(top, x, width)
        mean = top.add(
            "Mean", "mean", top.add("SliceRange", "patches", x, axis=1, start=1), axes=(1,)
        )
        x = top.add("Concat", "join", first, mean, axis=1)
        return top.linear("classifier", x, "classifier", 2 * width, len(self.labels))

    def _pool(self, top: Block, x: int) -> None:
        top.add("Output", "pooler_output", first_token(top, x, self._body.width))
