"""Checks for features and rows that give the answer away."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.data_fixes import IgnoreColumns, LeaveOutRepeats
from gradloom.core.analysis.data_stats import Repeats
from gradloom.core.analysis.data_uses import Comparison, comparisons, layer_ops
from gradloom.core.analysis.feature_tables import (
    FeatureColumn,
    FeatureTable,
    column_name,
    feature_table,
    in_file_units,
    inputs_of,
    last_samples,
    traced,
)
from gradloom.core.analysis.findings import Finding
from gradloom.core.analysis.fixes import Configure, Fix, NewNode, Reroute, Step
from gradloom.core.analysis.leak_search import (
    FEWEST_ROWS,
    Leak,
    are_alike,
    find_leaks,
    is_reconstruction,
    is_series,
)
from gradloom.core.base.dtypes import Array
from gradloom.core.base.formatting import amount_text
from gradloom.core.document.sources import FileData
from gradloom.core.ir.program import Value
from gradloom.core.lowering.lowered import Leaf

_MOST_COMPARISONS = _MOST_TARGET_COLUMNS = 8
_MOST_LEAKS_TOLD = _FEW = 3
# A truth table is no larger, however often its rows repeat.
_TRUTH_TABLE_ROWS = 8
# These take rows of any width, and pass that width on.
_ANY_WIDTH = ("Dropout", "Flatten", "BatchNorm", "LayerNorm", "PiecewiseLinear", "SoftClip")
_DENSE = ("Dense", "EnsembleDense")


class _Target(NamedTuple):
    """One sampled column of what is predicted, in its file's units."""

    source: Leaf
    title: str
    cells: Array
    are_classes: bool
    classes: Sequence[str] = ()


def target_leaks(context: AnalysisContext) -> Iterator[Finding]:
    source = context.document.data_source
    if isinstance(source, FileData) and source.window:  # a series reads its own target's past
        return
    for comparison in islice(comparisons(context), _MOST_COMPARISONS):
        if not (targets := _targets(context, comparison)):
            continue
        values = last_samples(context, comparison.prediction)
        table = feature_table(context, values)
        if table is None or len(table.features.numbers) != len(targets[0].cells):
            continue
        is_own = [column.source for column in table.columns] == [targets[0].source]
        answers = np.column_stack([target.cells for target in targets])
        if is_own or is_reconstruction(table.features.numbers, answers):
            continue
        if found := [(target, leaks) for target in targets if (leaks := _leaks(table, target))]:
            yield _finding(context, table, found)


def split_leaks(context: AnalysisContext) -> Iterator[Finding]:
    for node_id, known in context.stats.items():
        if known.repeats:
            message = " ".join(map(_about_repeats, known.repeats)) + (
                " The model has trained on them, so its score there says little about new rows."
            )
            fix = Fix("Leave out the repeated rows", (LeaveOutRepeats(),))
            yield Finding(
                "split-leak", "warning", [context.graph.nodes[node_id].name], message, fix
            )
            return


def _about_repeats(repeats: Repeats) -> str:
    part, count, rows, relabelled, (copy, original) = repeats
    share = f"All {rows:,}" if 1 < count == rows else f"{count:,} of the {rows:,}"
    return (
        f"{share} {part} rows {'repeats a training row' if count == 1 else 'repeat training rows'}"
        + (f", {relabelled:,} of them with another target" if relabelled else "")
        + f": {copy} is the same as {original}."
    )


def _targets(context: AnalysisContext, comparison: Comparison) -> list[_Target]:
    sample = context.sample_of(comparison.target)
    if sample is None or not sample.ndim or len(sample) < FEWEST_ROWS or sample.ndim > 2:
        return []
    sources = list(inputs_of(context, comparison.target))
    if not sources or not np.isfinite(sample).all():
        return []
    has_one_peak = sample.size > len(sample) and ((sample > 0.5).sum(axis=1) == 1).all()
    if has_one_peak and len(np.unique(sample)) == 2:  # one-hot, perhaps smoothed
        return [_class_target(context, sources[0], sample.argmax(axis=1))]
    is_sequence = sample.size > len(sample) and sample.dtype.kind != "f"
    if is_sequence or sample.size > _MOST_TARGET_COLUMNS * len(sample):
        return []
    if (table := traced(context, comparison.target, sources)) is None:
        return []
    targets = []
    for cells, (source, place) in zip(table.cells.T, table.origins, strict=True):
        known, name = context.stats[source.key.node_id], column_name(context, source, place)
        title = name.title if name else f"'{source.name}'"
        if not name and place is not None and known.moments and len(known.moments.lows) > 1:
            title = f"in column {place} of {title}"
        are_classes = comparison.power == 0 or bool(known.classes)
        classes = known.classes if place is not None else ()
        targets.append(_Target(source, title, in_file_units(cells, name), are_classes, classes))
    return [target for target in targets if np.ptp(target.cells)]


def _class_target(context: AnalysisContext, source: Leaf, cells: Array) -> _Target:
    known = context.stats[source.key.node_id]
    title = known.columns[0].title if known.classes else f"'{source.name}'"
    return _Target(source, title, cells.astype(np.float64), True, known.classes)


def _leaks(table: FeatureTable, target: _Target) -> list[Leak]:
    numbers, categories = table.features
    leaks = find_leaks(table.features, target.cells, target.are_classes)
    # The sum of all of several features is merely a linear model.
    if not leaks or len(leaks[0].columns) == len(table.columns) > _FEW:
        return []
    is_from_file = any(column.name for column in table.columns)
    if not is_from_file and len(np.unique(numbers, axis=0)) <= _TRUTH_TABLE_ROWS:
        return []
    is_plain = not target.are_classes and not categories.size
    return [] if is_plain and is_series(numbers, target.cells) else leaks


def _finding(
    context: AnalysisContext, table: FeatureTable, found: list[tuple[_Target, list[Leak]]]
) -> Finding:
    pairs = [(target, leak) for target, leaks in found for leak in leaks]
    guilty = [table.columns[n] for n in sorted({n for _, leak in pairs for n in leak.columns})]
    told = [_sentence(table, *pair) for pair in pairs[:_MOST_LEAKS_TOLD]]
    if more := len(pairs) - len(told):
        told.append(f"{more:,} more {'gives' if more == 1 else 'give'} it away too.")
    nodes = list(dict.fromkeys([guilty[0].source.name, found[0][0].source.name]))
    if len(guilty) == len(table.columns) or _is_made_up(table, [leak for _, leak in pairs]):
        told.append("That is fine in an exercise, but real data is never so easy.")
        return Finding("target-leak", "info", nodes, " ".join(told))
    told.append("The model will read the answer there and learn nothing of use.")
    fix = _ignoring(context, guilty) or _masking(context, guilty)
    return Finding("target-leak", "warning", nodes, " ".join(told), fix)


def _is_made_up(table: FeatureTable, leaks: list[Leak]) -> bool:
    """Whether the target looks like a formula of random arrays, such as 3 * x[:, 0] + 1."""
    is_formula = all(
        leak.kind == "units" or (leak.kind == "sum" and 2 * len(leak.columns) > len(table.columns))
        for leak in leaks
    )
    is_from_file = any(column.name for column in table.columns)
    return is_formula and not is_from_file and are_alike(table.features.numbers)


def _sentence(table: FeatureTable, target: _Target, leak: Leak) -> str:
    columns = [table.columns[n] for n in leak.columns]
    titles, answer = [column.title for column in columns], f"the target {target.title}"
    where = "" if columns[0].name else f" (from 0) of Input '{columns[0].source.name}'"
    subject = f"Column {titles[0]}{where}"
    match leak.kind:
        case "copy":
            return f"{subject} is a copy of {answer}."
        case "units":
            factor = amount_text(leak.factors[0], 3)
            return f"{subject} is {answer} in other units: 1 in it makes {factor} of the target."
        case "sum":
            terms = sorted(zip(leak.factors, titles, strict=True), key=lambda term: -term[0])
            formula = " ".join(f"{'+' if sign > 0 else '-'} column {t}" for sign, t in terms)
            return f"The target {target.title} follows from {formula.removeprefix('+ ')}{where}."
        case "labels":
            return f"{subject} gives {answer} away: each of its values goes with just one answer."
        case "flags":
            return f"Columns {', '.join(titles)}{where} each mark one class of {answer}."
    label = amount_text(leak.target_value)
    if leak.target_value in range(len(target.classes)):
        label = f"{target.classes[int(leak.target_value)]!r:.60}"
    name = columns[0].name
    # Undoing the scaling leaves a 0 slightly off.
    mark = 0.0 if name and abs(leak.mark) < 1e-5 * abs(name.mean) else leak.mark
    held = "blank" if math.isnan(mark) else amount_text(mark)
    when = "just where" if leak.kind == "blank" else "except where"
    return f"{subject} is {held} {when} {answer} is {label}."


def _ignoring(context: AnalysisContext, guilty: list[FeatureColumn]) -> Fix | None:
    """A fix that drops the file's columns, if the graph can do with narrower Inputs."""
    document, graph = context.document, context.graph
    named = [c.name for c in guilty if c.name and c.name.place is None]
    names = tuple(dict.fromkeys(name.name for name in named))
    is_imported = any(key.is_start for key in document.values)
    if len(named) < len(guilty) or not isinstance(document.data_source, FileData) or is_imported:
        return None
    steps: list[Step] = [IgnoreColumns(names)]
    for node_id, known in context.stats.items():
        kept = [column for column in known.columns if column.name not in names]
        if len(kept) == len(known.columns):
            continue
        if not kept or not _takes_any_width(context, node_id):
            return None
        shape, chosen = (graph.nodes[node_id].settings[key] for key in ("shape", "columns"))
        columns = tuple(dict.fromkeys(column.name for column in kept)) if chosen else ()
        steps.append(Configure(node_id, {"shape": (*shape[:-1], len(kept)), "columns": columns}))
    return Fix(f"Ignore {_the_columns(guilty)}", tuple(steps))


def _takes_any_width(context: AnalysisContext, node_id: int) -> bool:
    pending = list(context.graph.children(node_id))
    while pending:
        node = context.graph.nodes[pending.pop()]
        if node.settings.get("trainable") is False or node.type not in (*_DENSE, *_ANY_WIDTH):
            return False
        if node.type not in _DENSE:
            pending += context.graph.children(node.id)
    return True


def _masking(context: AnalysisContext, guilty: list[FeatureColumn]) -> Fix | None:
    """A fix that multiplies the columns by 0 on their way to the layers."""
    graph, hidden = context.graph, dict[Value, list[int]]()
    for column in guilty:
        for value, place in column.places:
            hidden.setdefault(value, []).append(place)
    layers = graph.ancestors(context.site(op).path[0] for op in layer_ops(context))
    steps = []
    for value, places in hidden.items():
        node_id, sample = (
            context.site(context.index.producer[value]).path[0],
            context.sample_of(value),
        )
        results = context.values_of([node_id])
        if [context.index.original(result) for result in results] != [value] or sample is None:
            return None
        if not np.isfinite(sample).all() or value.dtype in (None, "bool"):
            return None
        mask = [int(place not in places) for place in range(sample.size // len(sample))]
        ports = tuple((e.target, e.port) for e in graph.edges.out_of(node_id) if e.target in layers)
        if not ports:
            return None
        product = NewNode("Mul", {}, {"value": mask, "dtype": value.dtype})
        steps.append(Reroute(node_id, ports, (product,)))
    return Fix(f"Multiply {_the_columns(guilty)} by 0", tuple(steps))


def _the_columns(columns: list[FeatureColumn]) -> str:
    if len(columns) > _MOST_LEAKS_TOLD:
        return f"these {len(columns)} columns"
    *first, last = (column.title for column in columns)
    return f"the columns {', '.join(first)} and {last}" if first else f"the column {last}"
