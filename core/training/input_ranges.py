"""The ranges of the arrays that Inputs got in training, and warnings on arrays unlike them."""

from collections.abc import Mapping

from gradloom.core.base.dtypes import Array
from gradloom.core.data.encoders import Standardizer
from gradloom.core.data.ranges import fit_ranges, range_warnings, widened
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.document import Document
from gradloom.core.document.value_ranges import Ranges


def trained_ranges(
    document: Document, arrays: Mapping[int, Array], rows: Array
) -> dict[int, Ranges]:
    """Each Input's ranges, widened by these rows. Rows on a new scale start a range afresh."""
    graph, ranges = document.graph, dict(document.input_ranges)
    output = graph.output_node()
    for node_id in arrays.keys() & graph.ancestors([output.id] if output else []):
        array = arrays[node_id]
        if array.dtype.kind == "f":  # integers are indices, which have no scale
            old, new = ranges.get(node_id, ()), fit_ranges(array, rows)
            ranges[node_id] = widened(old, new) if _overlap(old, new) else new
    return ranges


def _overlap(old: Ranges, new: Ranges) -> bool:
    earlier = {known.of: known for known in old}
    pairs = [(earlier[b.of], b) for b in new if b.of in earlier and b.of in ("value", "maximum")]
    return any(
        a.magnitudes[1] <= 3 * b.magnitudes[2] and b.magnitudes[1] <= 3 * a.magnitudes[2]
        for a, b in pairs
    )


def input_warnings(document: Document, feeds: Mapping[int, Array]) -> list[str]:
    warnings = []
    is_standardized = document.kept_preprocessing is not None
    for node_id, array in feeds.items():
        if array.dtype.kind != "f" or not array.ndim:
            continue
        name = document.graph.nodes[node_id].name
        if ranges := document.input_ranges.get(node_id):
            warnings += range_warnings(f"Input '{name}'", ranges, array)
        elif is_standardized and input_feeds(document.graph).get(node_id) == "features":
            standard = Standardizer(name, "array", (0.0,), (1.0,), (1,))
            warnings += standard.range_warnings(f"Input '{name}'", array, is_series=True)
    if warnings and is_standardized:
        advice = " Arrays skip the saved preprocessing; a file goes through it."
        return [warning + advice for warning in warnings]
    return warnings
