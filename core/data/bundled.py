"""The data sets that come with Gradloom. Saved documents name them, so they must never change."""

import gzip
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.resources import files
from string import ascii_uppercase

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.data.help_desk import help_desk
from gradloom.core.data.summary import DataNames
from gradloom.core.data.table import Table
from gradloom.core.data.tales import tales
from gradloom.core.document.sources import MOST_PAINTED_CLASSES, PAINTED, BundledData, DataSource
from gradloom.core.nodes.initializers import Initializer, unit_uniform
from gradloom.core.tasks import CLASSIFICATION, LANGUAGE, TaskName

_GRAVITY = 9.81


def spirals(rows: int, noise: float) -> tuple[Array, Array]:
    arms, turns = 3, 1.25
    arm, along = _dealt(rows, arms)
    angle = 2 * np.pi * (turns * along + arm / arms)
    points = (0.1 + 0.9 * along)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return points + noise * _noise(points, seed=1), arm


def moons(rows: int, noise: float) -> tuple[Array, Array]:
    """Two half circles that hook into each other, one the other's image through the origin."""
    moon, along = _dealt(rows, 2)
    upper = np.column_stack([np.cos(np.pi * along) - 0.5, np.sin(np.pi * along) - 0.25])
    points = upper * (1 - 2 * moon)[:, None]
    return points + noise * _noise(points, seed=12), moon


def circles(rows: int, noise: float) -> tuple[Array, Array]:
    ring, along = _dealt(rows, 2)
    angle = 2 * np.pi * along
    points = (1 - 0.5 * ring)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return points + noise * _noise(points, seed=13), ring


def xor(rows: int, noise: float) -> tuple[Array, Array]:
    corners = np.resize([[-1, -1], [-1, 1], [1, -1], [1, 1]], (rows, 2))
    return corners + noise * _noise(corners, seed=2), corners[:, 0] != corners[:, 1]


def shapes(rows: int, noise: float) -> tuple[Array, Array]:
    """Discs, rings, crosses and triangles, each placed, sized and turned at random."""
    side = 16
    across, down, size, turn = _uniform((4, rows, 1, 1), seed=3)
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
    kind = np.arange(rows) % len(depths)
    images = np.clip(np.choose(kind[:, None, None], depths) + 0.5, 0, 1)[:, None]
    return images + noise * _noise(images, seed=4), kind


def waves(rows: int, noise: float) -> tuple[Array, Array]:
    """Each row is a signal of its own, so held-out rows share no values with the others."""
    seen, ahead = 24, 4
    pace, phase, overtone_phase, height = _uniform((4, rows, 1), seed=5)
    angle = 2 * np.pi * np.arange(seen + ahead) / (8 + 12 * pace)
    signal = (0.5 + 0.5 * height) * (
        np.sin(angle + 2 * np.pi * phase) + 0.4 * np.sin(2 * angle + 2 * np.pi * overtone_phase)
    )
    signal += noise * _noise(signal, seed=6)
    return signal[:, :seen, None], signal[:, seen:]


def sorting(rows: int) -> tuple[Array, Array]:
    """Six digits and then the same in order, with the last left off: each step has a next one."""
    digits = np.ceil(10 * _uniform((rows, 6), seed=7)).astype(np.int64) - 1
    ordered = np.sort(digits)
    return np.hstack([digits, ordered[:, :-1]]), ordered


def pendulum(rows: int, noise: float) -> tuple[Array, Array]:
    length = 0.1 + 3.9 * _uniform((rows, 1), seed=8)
    period = 2 * np.pi * np.sqrt(length[:, 0] / _GRAVITY)
    return length, period + noise * _noise(period, seed=9)


def _dealt(rows: int, classes: int) -> tuple[Array, Array]:
    """Each row's class, taken in turn, and how far along its class it is, from 0 to 1."""
    index = np.arange(rows)
    return index % classes, index // classes / (rows / classes)


def _uniform(shape: tuple[int, ...], seed: int) -> Array:
    return unit_uniform([seed], math.prod(shape)).reshape(shape)


def _noise(like: Array, seed: int) -> Array:
    """Unlike NumPy's own normal draws, these are the same in every version."""
    return Initializer("normal").draw(like.shape, [seed])


_DARKEST_PIXEL = 16
_PLANE = ("x", "y")


@dataclass(frozen=True)
class BundledSet:
    name: str
    title: str
    contents: str
    """A sentence, with `{rows}` for their number."""
    make: Callable[..., tuple[Array, Array] | Table]
    """Takes the rows and the noise, if the set has these. Gives the features and the target, or a
    table that is encoded as a file's would be."""
    names: DataNames
    task: TaskName | None = None
    """Of a table, as is `window`."""
    window: int = 0
    rows: int | None = None
    """The default, or None if it cannot be chosen. So is `noise`."""
    noise: float | None = None

    @property
    def summary(self) -> str:
        return self.describe(BundledData(self.name))

    @property
    def is_plane(self) -> bool:
        """Whether its rows are points on a plane, each of a class."""
        return self.names.features == _PLANE

    def describe(self, source: BundledData) -> str:
        return self.contents.format(rows=f"{source.rows or self.rows or 0:,}")

    def load(self, source: BundledData | None = None) -> tuple[Array, Array] | Table:
        source = source or BundledData(self.name)
        chosen = {}
        for option in ("rows", "noise"):
            given, usual = getattr(source, option), getattr(self, option)
            if usual is not None:
                chosen[option] = usual if given is None else given
            elif given is not None:
                able = [name for name, known in BUNDLED.items() if getattr(known, option)]
                raise DataError(
                    f"The {option} of {self.name} cannot be chosen, only of {', '.join(able)}."
                )
        return self.make(source) if self.name == PAINTED else self.make(**chosen)


def bundled_set(name: str) -> BundledSet:
    if name not in BUNDLED:
        raise DataError(
            f"There is no bundled data set {name!r:.80}. The sets are {', '.join(BUNDLED)}."
        )
    return BUNDLED[name]


def bundled_names(source: DataSource | None) -> DataNames:
    """What a bundled set calls its parts. Empty for any other source."""
    if not isinstance(source, BundledData) or source.name not in BUNDLED:
        return DataNames()
    names = BUNDLED[source.name].names
    if source.name == PAINTED:
        count = max([2, *(point.label + 1 for point in source.points)])
        return replace(names, classes=names.classes[:count])
    return names


def _painted(source: BundledData) -> tuple[Array, Array]:
    table = np.array(source.points).reshape(-1, 4)
    return table[:, :2], table[:, 2].astype(np.int64)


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
            "{rows} points on three interleaved spirals.",
            spirals,
            DataNames("arm", ("arm A", "arm B", "arm C"), _PLANE),
            rows=900,
            noise=0.025,
        ),
        BundledSet(
            "xor",
            "XOR",
            "{rows} points in four clusters; opposite ones match.",
            xor,
            DataNames("signs", ("same", "different"), _PLANE),
            rows=400,
            noise=0.25,
        ),
        BundledSet(
            "moons",
            "Moons",
            "{rows} points on two half circles that hook into each other.",
            moons,
            DataNames("moon", ("upper", "lower"), _PLANE),
            rows=400,
            noise=0.1,
        ),
        BundledSet(
            "circles",
            "Circles",
            "{rows} points on two rings, one inside the other.",
            circles,
            DataNames("ring", ("outer", "inner"), _PLANE),
            rows=400,
            noise=0.08,
        ),
        BundledSet(
            PAINTED,
            "Painted points",
            "Points that you paint yourself.",
            _painted,
            DataNames(
                "class", tuple(f"class {c}" for c in ascii_uppercase[:MOST_PAINTED_CLASSES]), _PLANE
            ),
        ),
        BundledSet(
            "shapes",
            "Shapes",
            "{rows} noisy images of four shapes.",
            shapes,
            DataNames("shape", ("disc", "ring", "cross", "triangle")),
            rows=1600,
            noise=0.1,
        ),
        BundledSet(
            "waves",
            "Waves",
            "{rows} signals, each with its next steps.",
            waves,
            DataNames("next steps", features=("signal",)),
            rows=1500,
            noise=0.03,
        ),
        BundledSet(
            "sorting",
            "Sorting",
            "{rows} rows of six digits to sort.",
            sorting,
            DataNames("sorted digits"),
            rows=3000,
        ),
        BundledSet(
            "tales",
            "Little tales",
            "{rows} made-up tales of four lines, as running text.",
            tales,
            DataNames(),
            LANGUAGE.name,
            rows=900,
        ),
        BundledSet(
            "pendulum",
            "Pendulums",
            "{rows} lengths with their periods.",
            pendulum,
            DataNames("period", features=("length",)),
            rows=400,
            noise=0.01,
        ),
        BundledSet(
            "messages",
            "Help desk messages",
            "{rows} generated messages, each for one of five teams.",
            help_desk,
            DataNames("team", features=("message",)),
            CLASSIFICATION.name,
            rows=2400,
        ),
    )
}
