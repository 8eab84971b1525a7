"""What every family of models has, and the options that transformers gives them all."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, TypeVar

from gradloom.core.base.errors import FileError, listed
from gradloom.core.exchange.hub.blocks import Block
from gradloom.core.exchange.hub.config import Config
from gradloom.core.exchange.hub.images import ImageProcessing

Head = TypeVar("Head")

MOST_CLASSES = 1_000_000


class TextInput(NamedTuple):
    """What a model's config says of the tokens that it takes."""

    tokenizer_class: str
    """As transformers names it."""
    words: int
    longest: int
    continues_text: bool = False
    """Whether it scores the next token."""


class Family(ABC):
    """A model as its config describes it. Making one checks the options, and needs no weights."""

    prefix: ClassVar[str] = ""
    """What the names of the body's tensors begin with, in a model with a head."""
    ignored: ClassVar[str] = ""
    """A pattern for the tensors that play no part in the outputs."""
    has_processor: ClassVar[bool] = False
    """Whether a preprocessor_config.json says how its pictures are prepared."""

    def __init__(self, config: Config) -> None:
        self.labels: tuple[str, ...] = ()
        """The classes that the first Output scores."""
        self.lacks_imagenet_labels = False
        """Whether those are ImageNet's, and only numbered."""
        self.text: TextInput | None = None
        """None unless it takes tokens."""
        self.labels_each_token = False
        self.notes: list[str] = []

    def pictures(self, processor: Config | None) -> ImageProcessing | None:
        """How pictures are prepared, if it takes them. It is asked before `draw`."""
        return None

    @abstractmethod
    def draw(self, top: Block) -> None:
        """Add the Inputs, the blocks and the Outputs."""

    def note_stochastic_depth(self, config: Config) -> None:
        if config.rate("drop_path_rate", 0):
            self.notes.append(
                f"Its {config.file} sets drop_path_rate, which Gradloom does not implement. "
                "Predictions are the same, but training skips no blocks at random."
            )


def head_of(config: Config, heads: Mapping[str, Head]) -> Head:
    """What stands for the class that the config names. The first is for a config without one."""
    names = config.options.get("architectures") or [next(iter(heads))]
    if not isinstance(names, list) or not isinstance(names[0], str):
        config.reject("architectures", "a list of names")
    if names[0] not in heads:
        raise FileError(
            f"It is a {names[0]:.80}, which Gradloom does not implement. "
            f"Of this family, it opens {listed(list(heads))}."
        )
    return heads[names[0]]


def labels_of(config: Config) -> tuple[str, ...]:
    """The classes of a transformers model, which has two unless it says otherwise."""
    if "id2label" not in config:
        count = config.size("num_labels", 2, most=MOST_CLASSES)
        return tuple(f"LABEL_{index}" for index in range(count))
    names = config.section("id2label").options
    if not names or names.keys() != set(map(str, range(len(names)))):
        config.reject("id2label", "a name for each class, numbered from 0")
    return tuple(str(names[str(index)]) for index in range(len(names)))


def heads_of(config: Config, name: str, default: int, width: int) -> int:
    """The number of attention heads."""
    if width % (heads := config.size(name, default)):
        config.reject(name, f"a divisor of the width, {width}")
    return heads
