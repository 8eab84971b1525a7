"""How a picture model wants its pictures, as timm and transformers each state it."""

import math
from dataclasses import replace
from typing import NamedTuple, get_args

from gradloom.core.document.images import ImageShape, ImageTransform, Interpolation
from gradloom.core.exchange.hub.config import Config

IMAGENET_MEAN = 0.485, 0.456, 0.406
IMAGENET_DEVIATION = 0.229, 0.224, 0.225

_CLIP_MEAN = 0.48145466, 0.4578275, 0.40821073
_CLIP_DEVIATION = 0.26862954, 0.26130258, 0.27577711
_BY_NAME: dict[str, Interpolation] = {name: name for name in get_args(Interpolation)}
_BY_PILLOW_NUMBER: dict[int, Interpolation] = {
    0: "nearest",
    1: "lanczos",
    2: "bilinear",
    3: "bicubic",
    4: "box",
    5: "hamming",
}
_CONVNEXT_STRETCHES_FROM = 384


class ImageProcessing(NamedTuple):
    """The shape that pictures are brought to, and how."""

    shape: ImageShape
    transform: ImageTransform


def timm_pictures(config: Config, shape: ImageShape) -> ImageProcessing:
    """From the `pretrained_cfg`. timm evaluates at `input_size` unless it is told otherwise."""
    _, height, width = shape
    share = config.number("crop_pct", 0.875) or 0.875
    is_cropped = config.choice("crop_mode", "center", {"center": True, "squash": False})
    if share != 1 and (height != width or not is_cropped):
        config.refuse("crop_pct" if is_cropped else "crop_mode")
    transform = ImageTransform(
        "crop" if is_cropped else "stretch",
        math.floor(height / share) if is_cropped and height == width else None,
        config.choice("interpolation", "bicubic", _BY_NAME),
        rounds_offset=True,
        is_exact=True,
    )
    mean = config.numbers("mean", IMAGENET_MEAN)
    return _normalised(shape, transform, mean, config.numbers("std", IMAGENET_DEVIATION))


def processor_pictures(config: Config, channels: int, usual: str) -> ImageProcessing:
    """From preprocessor_config.json. `usual` is the kind of processor that the family has."""
    option = (
        "image_processor_type" if "image_processor_type" in config else "feature_extractor_type"
    )
    suffixes = "ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"
    kinds = {kind + suffix: kind for kind in ("ViT", "Bit", "ConvNext") for suffix in suffixes}
    kind = config.choice(option, usual + suffixes[0], kinds)
    config.require(do_resize=True, do_pad=False)
    size, transform = _resize(config, kind)
    interpolation = config.choice("resample", 2 if kind == "ViT" else 3, _BY_PILLOW_NUMBER)
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)
    if config.flag("do_normalize", True):
        mean = config.numbers("image_mean", _CLIP_MEAN if kind == "Bit" else (0.5,))
        deviation = config.numbers("image_std", _CLIP_DEVIATION if kind == "Bit" else (0.5,))
    factor = config.number("rescale_factor", 1 / 255) if config.flag("do_rescale", True) else 1
    if not factor:
        config.reject("rescale_factor", "above 0")
    white = round(255 * factor, 12)
    return _normalised(
        (channels, *size),
        replace(transform, interpolation=interpolation, is_exact=True),
        tuple(value / white for value in mean),
        tuple(value / white for value in deviation),
    )


def _resize(config: Config, kind: str) -> tuple[tuple[int, int], ImageTransform]:
    is_table = isinstance(config.options.get("size"), dict)
    table = config.section("size") if is_table else None
    is_cropped = config.flag("do_center_crop", kind == "Bit")
    if (kind == "ViT") if table is None else ("height" in table):
        size = _height_and_width(config, "size")
        if is_cropped and _height_and_width(config, "crop_size") != size:
            config.refuse("crop_size")
        return size, ImageTransform("stretch")
    if table is not None and set(table.options) != {"shortest_edge"}:
        config.refuse("size")
    usual = _CONVNEXT_STRETCHES_FROM if kind == "ConvNext" else 224
    side = config.size("size", usual) if table is None else table.size("shortest_edge", usual)
    if kind != "ConvNext":
        if not is_cropped:
            config.refuse("do_center_crop")
        return _height_and_width(config, "crop_size"), ImageTransform("crop", side)
    if side >= _CONVNEXT_STRETCHES_FROM:
        return (side, side), ImageTransform("stretch")
    share = config.number("crop_pct", 0.875) or 0.875
    return (side, side), ImageTransform("crop", int(side / share))


def _height_and_width(config: Config, name: str) -> tuple[int, int]:
    if not isinstance(config.options.get(name), dict):
        return config.pair(name, 224)
    return config.section(name).size("height", 224), config.section(name).size("width", 224)


def _normalised(
    shape: ImageShape,
    transform: ImageTransform,
    mean: tuple[float, ...],
    deviation: tuple[float, ...],
) -> ImageProcessing:
    """A grey model that states figures for three channels gets their average, as in timm."""

    def by_channel(values: tuple[float, ...]) -> tuple[float, ...]:
        if shape[0] == 1 and values:
            return (sum(values) / len(values),)
        return values * 3 if len(values) == 1 else values

    return ImageProcessing(
        shape, replace(transform, mean=by_channel(mean), deviation=by_channel(deviation))
    )
