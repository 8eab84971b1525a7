"""Finds the parts of a picture behind an answer, and lays that heat over the picture."""

import math

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.explanations.records import Heat, HeatMethod

LEAST_MAP_SIDE = 3
"""Feature maps that are smaller say too little about where."""

_LEAST_AGREEMENT = 0.5
"""The share of the gradient that must outlast each map's mean, for that mean to stand for it."""
_OVERLAY_SIDE = 384
# Its lightness rises throughout, so it reads without its hues.
_RAMP = np.array([(12, 8, 38), (96, 20, 110), (196, 60, 78), (248, 142, 22), (252, 244, 150)])
_HEAT_OPACITY = 0.62


def class_activation(maps: Array, gradient: Array) -> tuple[HeatMethod, Array]:
    """Feature maps weighed by their gradient, and the name of the method.

    Grad-CAM takes each map's mean gradient. Before a Flatten, a feature counts for a class in one
    place and against it in another, so that mean is noise. HiResCAM weighs each place by its own.
    """
    means = gradient.mean((1, 2), keepdims=True)
    is_even = np.abs(means).mean() >= _LEAST_AGREEMENT * np.abs(gradient).mean()
    heat = np.maximum(((means if is_even else gradient) * maps).sum(0), 0)
    return "Grad-CAM" if is_even else "HiResCAM", scaled_to_one(heat)


def saliency(gradient: Array) -> Array:
    """The size of the gradient in each pixel's steepest channel."""
    return scaled_to_one(np.abs(gradient).max(0))


def scaled_to_one(heat: Array) -> Array:
    heat = np.nan_to_num(heat, posinf=0)
    return np.asarray(heat / (heat.max() or 1))


def as_bytes(picture: Array) -> Array:
    """(channels, height, width) from black to white over its own range, with 1 or 3 channels."""
    shown = np.nan_to_num(picture if len(picture) == 3 else picture[:1])
    low, high = shown.min(), shown.max()
    return np.asarray(np.rint(255 * (shown - low) / (high - low or 1)), np.uint8)


def heat_colors(heat: Array) -> Array:
    """The red, green and blue, along a new last axis, of heat from 0 to 1."""
    stops = np.linspace(0, 1, len(_RAMP))
    return np.stack([np.interp(heat, stops, channel) for channel in _RAMP.T], -1)


def enlarged(picture: Array) -> Array:
    """A picture as (height, width, 3), with each pixel a square block if it is a small one."""
    return _blocks(np.moveaxis(np.broadcast_to(picture, (3, *picture.shape[1:])), 0, -1))


def overlay(explained: Heat) -> Array:
    """The picture in grey under its heat, as uint8 in the shape that `enlarged` gives."""
    grey = _blocks(explained.picture.mean(0))
    if explained.node or explained.extent:
        down, across = map(_interpolation, grey.shape, explained.heat.shape)
        heat = down @ explained.heat @ across.T
    else:
        heat = _blocks(explained.heat)
    mixed = _HEAT_OPACITY * heat_colors(heat) + (1 - _HEAT_OPACITY) * grey[..., None]
    return np.asarray(np.rint(mixed), np.uint8)


def _blocks(pixels: Array) -> Array:
    zoom = math.ceil(_OVERLAY_SIDE / max(pixels.shape[:2]))
    return pixels.repeat(zoom, 0).repeat(zoom, 1)


def _interpolation(length: int, known: int) -> Array:
    """The matrix that stretches `known` cells linearly over `length` pixels."""
    centres = np.clip((np.arange(length) + 0.5) * known / length - 0.5, 0, known - 1)
    return np.asarray(np.maximum(1 - np.abs(centres[:, None] - np.arange(known)), 0))
