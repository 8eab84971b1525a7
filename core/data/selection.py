"""The part of a feed that an Input receives, when it is bound to some of its columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from gradloom.core.analysis import DataStats
from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, listed, suggestion
from gradloom.core.data.encoding import row_shape
from gradloom.core.data.table import name_key
from gradloom.core.document.preprocessing import Encoding, Preprocessing
from gradloom.core.document.sources import Kind
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.types import TensorType


@dataclass(frozen=True)
class Selection:
    encodings: Sequence[Encoding]
    places: Sequence[int] | None = None
    """Along the feed's last axis; None for the whole feed."""
    window: int = 0

    @property
    def kinds(self) -> list[Kind]:
        return [encoding.kind for encoding in self.encodings]

    def shape(self, whole: tuple[int, ...]) -> tuple[int, ...]:
        """Of one row, given that of the whole feed."""
        if self.places is None:
            return whole
        shape = row_shape(self.encodings)
        return (self.window, math.prod(shape)) if self.window else shape

    def of(self, feed: Array) -> Array:
        if self.places is None:
            return feed
        return np.take(feed, self.places, axis=-1).reshape(len(feed), *self.shape(()))

    def profile(self, whole: DataStats) -> DataStats:
        if self.places is None:
            return whole
        shape = self.shape(())
        places = self.places if whole.fingerprints and len(shape) == 1 else ()
        return replace(
            whole,
            type=TensorType((whole.type.shape[0], *shape), whole.type.dtype),
            fingerprints=tuple(whole.fingerprints[place] for place in places),
            means=tuple(whole.means[place] for place in places),
            deviations=tuple(whole.deviations[place] for place in places),
        )


def feed_encodings(fitted: Preprocessing | None, feed: str) -> Sequence[Encoding]:
    if fitted is None:
        return ()
    return fitted.features if feed == "features" or not fitted.targets else fitted.targets


def select(fitted: Preprocessing | None, feed: str, names: Sequence[str]) -> Selection:
    encodings = feed_encodings(fitted, feed)
    known = [encoding.name for encoding in encodings]
    numbers = {name_key(name): n for n, name in enumerate(known)}
    numbers |= {name: n for n, name in enumerate(known)}
    chosen = []
    for name in names:
        if (number := numbers.get(name, numbers.get(name_key(name)))) is None:
            among = f"They are {listed(known)}." if known else "This data has no named columns."
            raise DataError(
                f"{name!r:.80} is not among the {feed} columns.{suggestion(name, known)} {among}"
            )
        chosen.append(number)
    if fitted is None or chosen in ([], list(range(len(known)))):
        return Selection(encodings)
    starts = [0, *accumulate(encoding.width for encoding in encodings)]
    return Selection(
        [encodings[number] for number in chosen],
        [place for number in chosen for place in range(starts[number], starts[number + 1])],
        fitted.window if feed == "features" else 0,
    )


def select_for(fitted: Preprocessing | None, node: NodeRecord, feed: str) -> Selection:
    try:
        return select(fitted, feed, node.settings["columns"])
    except DataError as error:
        raise DataError(f"Input '{node.name}' cannot be fed: {error}", [node.name]) from None
