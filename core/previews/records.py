"""A preview is a small picture of one node's value, as plain data that can cross processes.

Its arrays of numbers are float32, and may hold some NaN or infinity.
"""

from dataclasses import dataclass

from gradloom.core.base.dtypes import Array
from gradloom.core.evaluation.results import Surface
from gradloom.core.evaluation.tokens import Tokens as Tokens


@dataclass(frozen=True, eq=False)
class Pictures:
    """Pictures in their own colours: an input, or a reconstruction beside its target."""

    images: tuple[Array, ...]
    """Each is uint8 (1 or 3, height, width)."""
    captions: tuple[str, ...] = ()
    extent: str = ""
    """If they are spectrograms, the time and the frequencies that they span."""


@dataclass(frozen=True, eq=False)
class FeatureMaps:
    """The first few channels of a (channels, height, width) tensor."""

    maps: Array
    channels: int
    filters: Array | None = None
    """A convolution's, as (filters, 1 or 3, height, width). Only an enlarged preview has them."""


@dataclass(frozen=True, eq=False)
class NamedValues:
    """A row as its owner knows it, a target, or a single number."""

    names: tuple[str, ...]
    """A lone value's name may be empty."""
    texts: tuple[str, ...]
    count: int
    """More than are listed, if some are left out."""


@dataclass(frozen=True, eq=False)
class Lines:
    """Series over time: an input window, a forecast or a reconstruction beside its target."""

    values: Array
    """(lines, steps), with NaN where a line has no value."""
    names: tuple[str, ...]
    caption: str = ""
    """A forecast of one step, in words."""


@dataclass(frozen=True, eq=False)
class UnitPlanes:
    """The first few units' responses over the plane of the data's two features."""

    planes: Array
    """(units, y, x), both rising."""
    units: int
    point: tuple[float, float]
    """Where the example lies, as shares of the width and the height."""
    is_dead: Array
    """For each plane."""


@dataclass(frozen=True, eq=False)
class DecisionMap:
    """The prediction over the plane of the data's two features."""

    surface: Surface
    point: tuple[float, float]
    """As in `UnitPlanes`."""
    answer: str


@dataclass(frozen=True, eq=False)
class Bars:
    """The first values of a vector."""

    values: Array
    units: int
    is_dead: Array
    """For each value, whether that unit is 0 for all of a sample of rows."""


@dataclass(frozen=True, eq=False)
class ClassScores:
    """The predicted class, the next likeliest, and then the true one if it is not among them."""

    labels: tuple[str, ...]
    probabilities: Array
    actual: int | None
    """The place of the true class in `labels`, if that is known."""
    scores: Array | None = None
    """The node's own values for these classes, where it holds scores and not probabilities."""
    caption: str = ""
    """Which step this is, if each has a class: the first wrong one, or else the last."""


@dataclass(frozen=True, eq=False)
class AttentionMaps:
    """How much each step attends to each other."""

    weights: Array
    """(heads, queries, keys)."""
    queries: tuple[str, ...]
    keys: tuple[str, ...]
    heads: int = 0
    """More than `weights` holds, if some are left out."""


@dataclass(frozen=True, eq=False)
class HeatMap:
    """Any other tensor, such as (time, features), as a matrix."""

    values: Array


Preview = (
    Pictures
    | FeatureMaps
    | NamedValues
    | Tokens
    | Lines
    | UnitPlanes
    | DecisionMap
    | Bars
    | ClassScores
    | AttentionMaps
    | HeatMap
)
