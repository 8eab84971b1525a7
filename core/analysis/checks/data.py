"""A check for features that never vary."""

from collections.abc import Iterator

import numpy as np

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.data_stats import DataStats
from gradloom.core.analysis.data_uses import layer_inputs
from gradloom.core.analysis.findings import Finding

_MOST_COLUMNS_LISTED = 8
# In fewer rows, a column can be constant by chance.
_FEWEST_ROWS = 16


def suspicious_columns(context: AnalysisContext) -> Iterator[Finding]:
    graph = context.graph
    losses = [loss.id for loss in graph.losses()]
    # A hand-built loss has no port for its target, so there the layers tell what the features are.
    read = context.index.upstream(entry.value for entry in layer_inputs(context))
    features = graph.ancestors(graph.parents(n)[0] for n in losses if len(graph.parents(n)) > 1)
    features |= {key.node_id for key, value in context.lowered.leaf_values.items() if value in read}
    for node_id, known in context.stats.items():
        has_text = graph.nodes[node_id].settings["padding"] is not None  # steps are no columns
        if node_id in features and not has_text and (constant := _constant_columns(known)):
            name, counting = (
                graph.nodes[node_id].name,
                "" if known.columns else " (counting from 0)",
            )
            message = (
                f"In Input '{name}', {_never_varying(constant)}{counting}, so the model can learn "
                "nothing there."
            )
            yield Finding("constant-column", "info", [name], message)


def _constant_columns(known: DataStats) -> list[str]:
    rows, *row_shape = known.type.shape or (0,)
    if known.moments is None or len(row_shape) > 1 or int(rows) < _FEWEST_ROWS:
        return []
    is_constant = known.moments.lows == known.moments.highs
    places = np.flatnonzero(is_constant).tolist()
    if not known.columns:
        return list(map(str, places))
    # The place of a label or an hour that no training row has stays 0, although its column varies.
    varying = {known.columns[place].name for place in np.flatnonzero(~is_constant)}
    named = (known.columns[place] for place in places)
    whole = (c for c in named if (c.label, c.part) == (None, None) or c.name not in varying)
    return list(dict.fromkeys(c._replace(part=None).title for c in whole))


def _never_varying(columns: list[str]) -> str:
    if len(columns) == 1:
        return f"column {columns[0]} never varies"
    listed = ", ".join(columns[:_MOST_COLUMNS_LISTED])
    more = len(columns) - _MOST_COLUMNS_LISTED
    return f"columns {listed}{f' and {more} more' if more > 0 else ''} never vary"
