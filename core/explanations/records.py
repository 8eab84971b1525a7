"""Explanations as plain data, which can cross processes."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from gradloom.core.base.dtypes import Array

Method = Literal["integrated gradients", "occlusion", "Shapley values", "reconstruction error"]
HeatMethod = Literal[
    "Grad-CAM", "HiResCAM", "saliency", "integrated gradients", "reconstruction error"
]


@dataclass(frozen=True)
class Focus:
    """Which of a model's answers is to be explained."""

    place: int = 0
    """Among the answers for one row, such as the steps of a forecast."""
    label: int | None = None
    """The class. None stands for the predicted one."""


@dataclass(frozen=True)
class Answer:
    """The number that is explained: a class's probability, or a prediction in its own units."""

    value: float
    places: tuple[str, ...]
    """The name of each of a row's answers."""
    place: int = 0
    labels: tuple[str, ...] = ()
    """Empty unless the model predicts classes."""
    label: int = 0
    predicted: int = 0

    @property
    def name(self) -> str:
        return self.labels[self.label] if self.labels else self.places[self.place]


class Word(NamedTuple):
    """A word's place in its text, and its contribution."""

    start: int
    end: int
    value: float


@dataclass(frozen=True)
class ExplainedText:
    """A row's text in one column. Its words' contributions sum to the column's."""

    column: str
    text: str
    words: tuple[Word, ...]
    read: int
    """How many of its characters the model gets."""


@dataclass(frozen=True, eq=False)
class Contributions:
    """What each column of a row adds to the answer. They sum to its distance from `typical`."""

    answer: Answer
    typical: float
    method: Method
    names: tuple[str, ...]
    """The greatest contribution first."""
    texts: tuple[str, ...]
    """The row's values; of a series, the latest."""
    by_step: Array
    """(columns, steps), the oldest step first. A table has one step."""
    steps_ahead: int = 0
    """How many of the last steps are forecast rows, which hold what is known ahead."""
    passages: tuple[ExplainedText, ...] = ()
    """One for each text column."""

    @property
    def is_only_text(self) -> bool:
        return len(self.passages) == len(self.names)

    @property
    def ranked_words(self) -> list[tuple[str, float]]:
        """Each word with its contribution, the greatest first."""
        words = [(p.text[start:end], value) for p in self.passages for start, end, value in p.words]
        return sorted(words, key=lambda pair: -abs(pair[1]))

    @property
    def values(self) -> Array:
        totals: Array = self.by_step.sum(1)
        return totals


@dataclass(frozen=True, eq=False)
class Heat:
    """How much each pixel of a picture has to do with the answer."""

    answer: Answer
    method: HeatMethod
    picture: Array
    """uint8 (1 or 3, height, width)."""
    heat: Array
    """From 0 to 1. It has the size of the node's feature maps, or else the picture's."""
    node: str = ""
    """The convolution whose feature maps were weighed, if any."""
    extent: str = ""
    """If the picture is a spectrogram, the time and the frequencies that it spans."""


Explanation = Contributions | Heat


@dataclass(frozen=True)
class Importance:
    """How much a model relies on each column, over many rows."""

    names: tuple[str, ...]
    """The most important first."""
    values: tuple[float, ...]
    """Never below 0."""
    measure: str
    """What the values are, as the title of an axis."""
    rows: int
    notes: tuple[str, ...] = ()
