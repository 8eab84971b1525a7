"""The starters that make new rows or pictures like those of the data: a GAN and a VAE."""

import math
from typing import Literal

from gradloom.core.base.errors import DataError
from gradloom.core.base.optimizers import Adam
from gradloom.core.base.schedules import CosineDecay
from gradloom.core.data.encoding import FEATURES, as_encoders
from gradloom.core.data.starter.drawing import Drawing
from gradloom.core.data.summary import DataSummary
from gradloom.core.document.document import Document
from gradloom.core.document.sources import DataSource
from gradloom.core.document.state import Group, TrainingSettings

GeneratorKind = Literal["gan", "vae"]

_BATCH_SIZE, _WIDTH, _FEWEST_FILTERS, _MOST_FILTERS = 64, 128, 16, 64
_STEPS = {("gan", False): 12_000, ("gan", True): 2500, ("vae", False): 6000, ("vae", True): 1500}
"""By kind, and by whether it has convolutions."""
_SMALLEST_MAP = 8
_ACROSS = 6
_BLUR = 0.1
"""The share of the data's variance that a VAE may put down to chance."""


def generator_document(
    kind: GeneratorKind, source: DataSource, summary: DataSummary, base: TrainingSettings
) -> Document:
    """An untrained model of the data's features. Any target is left unused."""
    fitted = summary.preprocessing
    if any(
        encoder.dtype != "float32" for encoder in as_encoders(fitted.features if fitted else ())
    ):
        raise DataError("A GAN or a VAE makes numbers and pictures, and this data has text.")
    if summary.feature_dtype != "float32":
        raise DataError("A GAN or a VAE makes numbers and pictures, and this data holds tokens.")
    document = Document(base.seed)
    document.data_source, document.preprocessing = source, fitted
    nets = _Nets(document, summary)
    (_draw_gan if kind == "gan" else _draw_vae)(document, nets, summary)
    rows = summary.split_sizes[0]
    batch_size = min(_BATCH_SIZE // (2 if nets.halvings else 1), rows)
    epochs = math.ceil(_STEPS[kind, nets.halvings > 0] / math.ceil(rows / batch_size))
    document.training = TrainingSettings(
        Adam(1e-3, beta1=0.5) if kind == "gan" else Adam(2e-3),
        batch_size,
        epochs,
        base.seed,
        base.device,
        base.validation,
        CosineDecay(epochs, 0.05),
        groups=(Group("discriminator"), Group("generator")) if kind == "gan" else (),
    )
    return document


class _Block:
    """A subgraph whose nodes follow one another, laid out like lines of text."""

    def __init__(self, document: Document, name: str, argument: str) -> None:
        self._drawing, self._count = Drawing(document, name), 1
        self.last = self._drawing.add((0, 0), "Argument", argument)

    def add(self, type_name: str, name: str, **settings: object) -> None:
        row, column = divmod(self._count, _ACROSS)
        self.last = self._drawing.add((column, row), type_name, name, self.last, **settings)
        self._count += 1


class _Nets:
    """Draws the two networks that both kinds have: from a code to a row, and back."""

    def __init__(self, document: Document, summary: DataSummary) -> None:
        self._document, self._shape = document, summary.feature_shape
        self._range, self.size = summary.array_stats[FEATURES].range, math.prod(self._shape)
        self._is_picture = len(self._shape) == 3 and self._shape[0] in (1, 3)
        side = max(self._shape[1:]) if self._is_picture else 1
        self.halvings = max(math.ceil(math.log2(side / _SMALLEST_MAP)), 0)
        self.code = 32 if self.halvings else min(max(self.size, 4), 16)

    def _filters(self, level: int) -> int:
        return min(_FEWEST_FILTERS << level, _MOST_FILTERS)

    def draw_maker(self, name: str, argument: str) -> None:
        block = _Block(self._document, name, argument)
        if self.halvings:
            self._enlarge(block)
        else:
            self._widen(block, "ReLU")
            block.add("Dense", "values", units=self.size)
            if len(self._shape) != 1:
                block.add("Reshape", "rows", shape=(-1, *self._shape))
        low, high = self._range.low, self._range.high
        if self._is_picture or (low, high) == (0, 1):
            block.add("Sigmoid", "brightness")
            if (low, high) != (0, 1):
                block.add("ScalarMul", "stretched", scalar=float(f"{high - low:.4g}"))
                block.add("ScalarAdd", "standardised", scalar=float(f"{low:.4g}"))
        block.add("Output", "sample")

    def _enlarge(self, block: _Block) -> None:
        channels, *sides = self._shape
        start = self._filters(self.halvings - 1), *(-(-n >> self.halvings) for n in sides)
        block.add("Dense", "spread", units=math.prod(start))
        block.add("Reshape", "maps", shape=(-1, *start))
        for number, level in enumerate(reversed(range(self.halvings)), 1):
            block.add("BatchNorm", f"norm {number}")
            block.add("ReLU", f"activation {number}")
            filters = self._filters(level - 1) if level else channels
            window = {"kernel": 4, "stride": 2, "padding": 1, "bias": not level}
            block.add("ConvTranspose2D", f"doubled {number}", filters=filters, **window)
        for axis, (name, side) in enumerate(zip(("height", "width"), sides, strict=True), 2):
            if side % (1 << self.halvings):
                block.add("SliceRange", f"cut to {name}", axis=axis, stop=side)

    def _widen(self, block: _Block, activation: str, **settings: object) -> None:
        for number in (1, 2):
            block.add("Dense", f"hidden {number}", units=_WIDTH)
            block.add(activation, f"activation {number}", **settings)

    def draw_reader(self, name: str, result: str, units: int) -> None:
        block = _Block(self._document, name, "row")
        for level in range(self.halvings):
            filters = self._filters(level)
            block.add(
                "Conv2D", f"halved {level + 1}", filters=filters, stride=2, padding=1, kernel=3
            )
            block.add("LeakyReLU", f"activation {level + 1}", alpha=0.2)
        if len(self._shape) != 1:
            block.add("Flatten", "flat")
        if not self.halvings:
            self._widen(block, "LeakyReLU", alpha=0.2)
        block.add("Dense", "last", units=units)
        block.add("Output", result)


def _draw_gan(document: Document, nets: _Nets, summary: DataSummary) -> None:
    top = Drawing(document)
    real = top.add((2, 2), "Input", "real", **summary.bound(FEATURES))
    shape = top.add((0, 0), "Iota", "noise shape", shape=("batch", nets.code))
    noise = top.add((1, 0), "RandomNormal", "noise", shape)
    fake = top.add((2, 0), "Call", "fake", noise, subgraph="generator", group="generator")
    top.add((3, 1), "Output", "samples", fake)
    shared = {"subgraph": "discriminator", "share_weights": True, "group": "discriminator"}
    on_fake = top.add((3, 0), "Call", "score of fake", fake, **shared)
    on_real = top.add((3, 2), "Call", "score of real", real, **shared)
    caught = top.add((4, 0), "Call", "caught", on_fake, subgraph="cost if real")
    fooled = top.add((4, 1), "Softplus", "fooled", on_fake)
    doubted = top.add((4, 2), "Call", "doubted", on_real, subgraph="cost if real")
    top.add((5, 1), "Loss", "loss on fake", fooled, group="discriminator")
    top.add((5, 2), "Loss", "loss on real", doubted, group="discriminator")
    top.add((5, 0), "Loss", "generator loss", caught, group="generator")
    nets.draw_maker("generator", "noise")
    nets.draw_reader("discriminator", "score", 1)
    cost = _Block(document, "cost if real", "score")
    cost.add("Neg", "against")
    cost.add("Softplus", "log loss")
    cost.add("Output", "cost")


def _draw_vae(document: Document, nets: _Nets, summary: DataSummary) -> None:
    top, code = Drawing(document), nets.code
    real = top.add((0, 1), "Input", "real", **summary.bound(FEATURES))
    both = top.add((1, 0), "Call", "encode", real, subgraph="encoder")
    mean = top.add((2, 0), "SliceRange", "mean", both, axis=1, stop=code)
    spread = top.add((2, 1), "SliceRange", "log variance", both, axis=1, start=code)
    drawn = top.add((3, 1), "Call", "code", mean, spread, subgraph="draw")
    made = top.add((4, 1), "Call", "decode", drawn, subgraph="decoder")
    top.add((5, 1), "Output", "reconstruction", made)
    top.add((5, 2), "MeanSquaredError", "redrawing loss", made, real)
    divergence = top.add((3, 0), "Call", "divergence", mean, spread, subgraph="divergence")
    variance = 1 if summary.preprocessing else 0.1  # a bundled set is not standardised
    weight = float(f"{2 * _BLUR * variance * code / nets.size * (4 if nets.halvings else 1):.2g}")
    top.add((4, 0), "Loss", "code loss", divergence, weight=weight)
    nets.draw_reader("encoder", "mean and log variance", 2 * code)
    nets.draw_maker("decoder", "code")
    _draw_reparameterization(Drawing(document, "draw"))
    _draw_divergence(Drawing(document, "divergence"))


def _draw_reparameterization(block: Drawing) -> None:
    mean = block.add((0, 0), "Argument", "mean")
    spread = block.add((0, 1), "Argument", "log variance")
    halved = block.add((1, 1), "ScalarMul", "halved", spread, scalar=0.5)
    deviation = block.add((2, 1), "Exp", "deviation", halved)
    noise = block.add((2, 0), "RandomNormal", "noise", mean)
    scaled = block.add((3, 1), "Mul", "scaled noise", noise, deviation)
    block.add((5, 0), "Output", "code", block.add((4, 0), "Add", "drawn", mean, scaled))


def _draw_divergence(block: Drawing) -> None:
    """Kullback and Leibler's, of each place of the code from the standard normal."""
    mean = block.add((0, 0), "Argument", "mean")
    spread = block.add((0, 1), "Argument", "log variance")
    squared = block.add((1, 0), "Square", "squared mean", mean)
    excess = block.add((1, 1), "Expm1", "variance - 1", spread)
    cost = block.add((2, 1), "Sub", "spread cost", excess, spread)
    both = block.add((3, 0), "Add", "both costs", squared, cost)
    halved = block.add((4, 0), "ScalarMul", "halved", both, scalar=0.5)
    block.add((5, 0), "Output", "KL divergence", halved)
