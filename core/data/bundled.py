"""The data sets that come with Gradloom. Saved documents name them, so they must never change."""

import gzip
import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.data.help_desk import help_desk
from gradloom.core.data.summary import DataNames
from gradloom.core.data.table import Table
from gradloom.core.data.tales import tales
from gradloom.core.nodes.initializers import Initializer, unit_uniform
from gradloom.core.tasks import CLASSIFICATION, LANGUAGE, TaskName

_GRAVITY = 9.81


def spirals() -> tuple[Array, Array]:
    arms, points_per_arm, turns = 3, 300, 1.25
    index = np.arange(arms * points_per_arm)
    arm, along = index % arms, index // arms / points_per_arm
    angle = 2 * np.pi * (turns * along + arm / arms)
    points = (0.1 + 0.9 * along)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return points + 0.025 * _noise(points, seed=1), arm


def xor() -> tuple[Array, Array]:
    corners = np.tile([[-1, -1], [-1, 1], [1, -1], [1, 1]], (100, 1))
    return corners + 0.25 * _noise(corners, seed=2), corners[:, 0] != corners[:, 1]


def shapes() -> tuple[Array, Array]:
    """Discs, rings, crosses and triangles, each placed, sized and turned at random."""
    count, side = 1600, 16
    across, down, size, turn = _uniform((4, count, 1, 1), seed=3)
    radius = 3 + 2 * size
    room = side - 1 - 2 * radius
    x = np.arange(side) - radius - room * across
    y = np.arange(side)[:, None] - radius - room * down
    distance, angle = np.hypot(x, y), np.arctan2(y, x) + 2 * np.pi * turn
    along, aside = np.abs(distance * np.cos(angle)), np.abs(distance * np.sin(angle))
    # How far each pixel lies inside each kind of shape.
    depths = (
        0.8 * radius - distance,
        0.7 - np.abs(distance - 0.8 * radius),
        np.minimum(0.8 - np.minimum(along, aside), radius - distance),
        0.55 * radius - distance * np.cos(angle % (2 * np.pi / 3) - np.pi / 3),
    )
    kind = np.arange(count) % len(depths)
    images = np.clip(np.choose(kind[:, None, None], depths) + 0.5, 0, 1)[:, None]
    return images + 0.1 * _noise(images, seed=4), kind


def waves() -> tuple[Array, Array]:
    """Each row is a signal of its own, so held-out rows share no values with the others."""
    count, seen, ahead = 1500, 24, 4
    pace, phase, overtone_phase, height = _uniform((4, count, 1), seed=5)
    angle = 2 * np.pi * np.arange(seen + ahead) / (8 + 12 * pace)
    signal = (0.5 + 0.5 * height) * (
        np.sin(angle + 2 * np.pi * phase) + 0.4 * np.sin(2 * angle + 2 * np.pi * overtone_phase)
    )
    signal += 0.03 * _noise(signal, seed=6)
    return signal[:, :seen, None], signal[:, seen:]


def sorting() -> tuple[Array, Array]:
    """Six digits and then the same in order, with the last left off: each step has a next one."""
    digits = np.ceil(10 * _uniform((3000, 6), seed=7)).astype(np.int64) - 1
    ordered = np.sort(digits)
    return np.hstack([digits, ordered[:, :-1]]), ordered


def pendulum() -> tuple[Array, Array]:
    length = 0.1 + 3.9 * _uniform((400, 1), seed=8)
    period = 2 * np.pi * np.sqrt(length[:, 0] / _GRAVITY)
    return length, period + 0.01 * _noise(period, seed=9)


def _uniform(shape: tuple[int, ...], seed: int) -> Array:
    return unit_uniform([seed], math.prod(shape)).reshape(shape)


def _noise(like: Array, seed: int) -> Array:
    """Unlike NumPy's own normal draws, these are the same in every version."""
    return Initializer("normal").draw(like.shape, [seed])


_DARKEST_PIXEL = 16


@dataclass(frozen=True)
class BundledSet:
    name: str
    title: str
    summary: str
    load: Callable[[], tuple[Array, Array] | Table]
    """Gives the features and the target, or a table that is encoded as a file's would be."""
    names: DataNames
    task: TaskName | None = None
    """Of a table, as is `window`."""
    window: int = 0


def _digits() -> tuple[Array, Array]:
    packed = (files("gradloom.resources") / "data" / "digits.csv.gz").read_bytes()
    table = np.loadtxt(gzip.decompress(packed).decode().splitlines(), delimiter=",")
    return table[:, :-1] / _DARKEST_PIXEL, table[:, -1]


BUNDLED: dict[str, BundledSet] = {
    bundled.name: bundled
    for bundled in (
        BundledSet(
            "digits",
            "Handwritten digits",
            "1,797 images of 8 × 8 pixels.",
            _digits,
            DataNames("digit"),
        ),
        BundledSet(
            "spirals",
            "Spirals",
            "900 points on three interleaved spirals.",
            spirals,
            DataNames("arm", ("arm A", "arm B", "arm C"), ("x", "y")),
        ),
        BundledSet(
            "xor",
            "XOR",
            "400 points in four clusters; opposite ones match.",
            xor,
            DataNames("signs", ("same", "different"), ("x", "y")),
        ),
        BundledSet(
            "shapes",
            "Shapes",
            "1,600 noisy images of four shapes.",
            shapes,
            DataNames("shape", ("disc", "ring", "cross", "triangle")),
        ),
        BundledSet(
            "waves",
            "Waves",
            "1,500 signals, each with its next steps.",
            waves,
            DataNames("next steps", features=("signal",)),
        ),
        BundledSet(
            "sorting",
            "Sorting",
            "3,000 rows of six digits to sort.",
            sorting,
            DataNames("sorted digits"),
        ),
        BundledSet(
            "tales",
            "Little tales",
            "900 made-up tales of four lines, as running text.",
            tales,
            DataNames(),
            LANGUAGE.name,
        ),
        BundledSet(
            "pendulum",
            "Pendulums",
            "400 lengths with their periods.",
            pendulum,
            DataNames("period", features=("length",)),
        ),
        BundledSet(
            "messages",
            "Help desk messages",
            "2,400 generated messages, each for one of five teams.",
            help_desk,
            DataNames("team", features=("message",)),
            CLASSIFICATION.name,
        ),
    )
}
