"""The ranges of the arrays that Inputs got in training, and warnings on arrays unlike them."""

from collections.abc import Callable

from gradloom.core.base.dtypes import Array
from gradloom.core.base.lazy_arrays import as_lazy
from gradloom.core.data.encoders import Standardizer
from gradloom.core.data.ranges import (
    range_limits,
    range_warnings,
    standard_limits,
    widened,
)
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.document import Document
from gradloom.core.document.value_ranges import Ranges
from gradloom.core.training.data_facts import DataFacts

# Below this many elements, checking one array takes less than loading the screen's kernel.
_MIN_SIZE_SCREENED = 1 << 18


def trained_ranges(document: Document, facts: DataFacts, rows: Array) -> dict[int, Ranges]:
    """Each Input's ranges, widened by these rows. Rows on a new scale start a range afresh."""
    graph, ranges = document.graph, dict(document.input_ranges)
    output = graph.output_node()
    for node_id in facts.arrays.keys() & graph.ancestors([output.id] if output else []):
        if facts.arrays[node_id].dtype.kind == "f":  # integers are indices, which have no scale
            old, new = ranges.get(node_id, ()), facts.ranges(node_id, rows)
            ranges[node_id] = widened(old, new) if old != new and _overlap(old, new) else new
    return ranges


def _overlap(old: Ranges, new: Ranges) -> bool:
    earlier = {known.of: known for known in old}
    pairs = [(earlier[b.of], b) for b in new if b.of in earlier and b.of in ("value", "maximum")]
    return any(
        a.magnitudes[1] <= 3 * b.magnitudes[2] and b.magnitudes[1] <= 3 * a.magnitudes[2]
        for a, b in pairs
    )


class RangeCheck:
    """Warns of one Input's arrays, all of one shape and dtype, if they are unlike training's."""

    def __init__(self, name: str, ranges: Ranges, is_standardized: bool) -> None:
        """Without ranges, the values are expected to be standardised."""
        self._name, self._ranges = name, ranges
        advice = " Arrays skip the saved preprocessing; a file goes through it."
        self._advice = advice if is_standardized else ""
        self._passes: Callable[[Array], bool] | None = None
        self._is_first = True

    def warnings(self, array: Array) -> list[str]:
        if as_lazy(array) is not None:
            return self._checked(array)
        if self._passes is None and (not self._is_first or array.size >= _MIN_SIZE_SCREENED):
            self._passes = self._screen(array)
        self._is_first = False
        return [] if self._passes is not None and self._passes(array) else self._checked(array)

    def _screen(self, array: Array) -> Callable[[Array], bool]:
        from gradloom.core.training.inference.screening import Screen  # which imports numba

        if not array.size or array.dtype.name not in ("float32", "float64"):
            return lambda _: False
        return Screen(
            range_limits(self._ranges) if self._ranges else standard_limits(), array
        ).passes

    def _checked(self, array: Array) -> list[str]:
        subject = f"Input '{self._name}'"
        if self._ranges:
            warnings = range_warnings(subject, self._ranges, array)
        else:
            standard = Standardizer(self._name, "array", (0.0,), (1.0,), (1,))
            warnings = standard.range_warnings(subject, array, is_series=True)
        return [warning + self._advice for warning in warnings]


def range_check(document: Document, node_id: int, array: Array) -> RangeCheck | None:
    """The check for arrays like this one, if anything is known to hold them against."""
    is_standardized = document.kept_preprocessing is not None
    ranges = document.input_ranges.get(node_id, ())
    is_known = ranges or (
        is_standardized and input_feeds(document.graph).get(node_id) == "features"
    )
    if array.dtype.kind != "f" or not array.ndim or not is_known:
        return None
    return RangeCheck(document.graph.nodes[node_id].name, ranges, is_standardized)
