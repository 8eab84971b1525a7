"""What an encoder must provide, and the registry of encoders by kind of column."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, TypeVar, get_args

from gradloom.core.base.dtypes import Array
from gradloom.core.data.encoders.transforms import Transform
from gradloom.core.data.table import Column
from gradloom.core.document.preprocessing import SavedEncoder
from gradloom.core.document.sources import Kind, ReadOptions

HISTOGRAM_BINS = 16


class Preview(NamedTuple):
    """A column in brief, as `gradloom data` and the import dialog show it."""

    span: str
    """The range, the commonest labels, or the size."""
    histogram: tuple[int, ...] = ()
    distinct: int | None = None
    mean: float | None = None


class Encoder(SavedEncoder, ABC):
    """The fitted encoding of one column. A subclass is a frozen dataclass of plain data.

    A column is encoded in two steps. `raw_values` makes numbers of its cells, and `transform`
    does the arithmetic. An exported model takes the raw values, and contains the transform.
    """

    tag: ClassVar[str]
    """Its `type` in a graph file."""

    if TYPE_CHECKING:  # a field serves as well as a property

        @property
        def kind(self) -> Kind:
            """What a further file's column is read as."""

        @property
        def shape(self) -> tuple[int, ...]:
            """Of one encoded row."""

    @classmethod
    @abstractmethod
    def fit(cls, column: Column, rows: Array) -> Self:
        """Learn from these rows, which are the training rows."""

    @classmethod
    @abstractmethod
    def preview(cls, column: Column) -> Preview: ...

    @classmethod
    def pictures(cls, column: Column, rows: Array) -> Array | None:
        """These rows as uint8 (rows, channels, height, width), if they can be looked at."""
        return None

    @abstractmethod
    def raw_values(self, column: Column) -> Array:
        """What the transform takes, for every row. A column that does not suit is a DataError."""

    @property
    @abstractmethod
    def transform(self) -> Transform: ...

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def place_names(self) -> tuple[str, ...]:
        """What each encoded number is, if they are parts of one value, as a date's are."""
        return ()

    @property
    def padding(self) -> int | None:
        """The id that fills a row after its last token, if it has tokens."""
        return None

    @cached_property
    def dtype(self) -> str:
        return self.transform.dtype

    @property
    def is_image(self) -> bool:
        return self.kind == "image"

    def encode(self, column: Column) -> Array:
        return self.transform.apply(self.raw_values(column))

    def decode(self, encoded: Array) -> Array:
        """Encoded rows, such as a model's predictions, as the user's file would hold them."""
        return self.transform.invert(encoded.reshape(len(encoded), *self.shape))

    # Reading a further file

    def read_options(self, reading: ReadOptions) -> ReadOptions:
        """The options with which a further file gives this column as training had it."""
        return reading

    def stand_in(self, column: Column) -> Column | None:
        """A file's only image or array, if it can serve as this column under any name."""
        return None

    @property
    def usual_range(self) -> tuple[float, float] | None:
        """Of a lone number in training. It settles a doubtful decimal mark."""
        return None

    def warnings(self, column: Column, is_series: bool) -> list[str]:
        """Sentences on how new rows are unlike the training rows."""
        return []

    # Comparing and describing

    def is_same_fit(self, other: SavedEncoder | None) -> bool:
        """Whether both seem to have been fitted to the same rows."""
        return self == other

    @property
    def digest_text(self) -> str:
        """All that shapes the encoded rows. Saved sweeps hold its digest, so it never changes."""
        return self._spelled(self.tag, *(member.name for member in fields(self)))

    @property
    def metadata(self) -> dict[str, object]:
        """What the user of an exported model needs in order to make the raw values, as JSON."""
        return {"shape": self.shape}

    def _spelled(self, title: str, *names: str) -> str:
        return f"{title}({', '.join(f'{name}={getattr(self, name)!a}' for name in names)})"


ENCODERS: dict[Kind, type[Encoder]] = {}

Declared = TypeVar("Declared", bound=type[Encoder])


def encoder_type(tag: str, *kinds: Kind) -> Callable[[Declared], Declared]:
    """Declare the encoder of these kinds of column. `tag` names it in graph files."""

    def declare(cls: Declared) -> Declared:
        members = {*dir(cls), *(member.name for member in fields(cls))}
        lacking = sorted(cls.__abstractmethods__ | ({"kind", "shape"} - members))
        if lacking:
            raise TypeError(f"{cls.__name__} lacks {', '.join(lacking)}.")
        if "__dataclass_fields__" not in vars(cls):
            raise TypeError(f"{cls.__name__} must be a frozen dataclass, so that it can be saved.")
        free = set(get_args(Kind)) - ENCODERS.keys()
        if not kinds or not free.issuperset(kinds) or tag in (e.tag for e in ENCODERS.values()):
            raise TypeError(f"{cls.__name__} needs a tag and kinds that no other encoder has.")
        cls.tag = tag
        ENCODERS.update(dict.fromkeys(kinds, cls))
        return cls

    return declare
