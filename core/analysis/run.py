"""Lowers a graph, runs the checks on it, and gathers what they find."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from gradloom.core.analysis.checks import (
    adversarial,
    axes,
    data,
    gradients,
    groups,
    hazards,
    leaks,
    linearity,
    losses,
    normalization,
    output_range,
    output_width,
    padding,
    scales,
    structure,
    symmetry,
)
from gradloom.core.analysis.context import AnalysisContext
from gradloom.core.analysis.data_stats import DataStats, stats_of
from gradloom.core.analysis.edges import EdgeKey, severing_edges
from gradloom.core.analysis.findings import SEVERITIES, Finding
from gradloom.core.analysis.ranges.interval import limits
from gradloom.core.analysis.report import Analysis, GradientState, Outline, ValueRange
from gradloom.core.base.errors import DataError
from gradloom.core.base.garbage import collection_paused
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values
from gradloom.core.graph.keys import LeafKey
from gradloom.core.graph.records import Edge
from gradloom.core.ir.program import Value
from gradloom.core.ir.trees import flatten, map_tree
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.input_binding import row_type
from gradloom.core.lowering.lower import lower
from gradloom.core.lowering.lowered import Feeder

_ERRORS = (structure.problems, hazards.domains, losses.labels_out_of_range)
_CAN_BLOCK = (*_ERRORS, losses.single_classes, groups.group_faults)
_ALWAYS = (*_ERRORS, structure.dtype_risks, structure.oversized_tensors, hazards.overflows)
_FOR_TRAINING = (
    structure.suspicious_broadcasts,
    groups.group_faults,
    gradients.severed_loss_terms,
    symmetry.symmetric_layers,
    losses.double_softmaxes,
    losses.binary_targets_out_of_range,
    losses.single_classes,
    output_range.output_ranges,
    output_width.output_widths,
    adversarial.gan_faults,
    linearity.missing_nonlinearities,
    normalization.degenerate_norms,
    padding.unmasked_padding,
    padding.counted_padding,
    scales.unscaled_inputs,
    data.suspicious_columns,
    scales.unscaled_targets,
    leaks.target_leaks,
    leaks.split_leaks,
    axes.mixed_rows,
    axes.future_leaks,
)
_LEAKS = (leaks.target_leaks, leaks.split_leaks, axes.future_leaks)
# What a finding explains at the nodes that it names. Deeper causes come first.
_SYMPTOMS = {
    "single-class": ("output-width", "output-range", "dead-parameter"),
    "mixes-rows": ("output-range", "dead-parameter"),
    "group-unreached": ("dead-parameter",),
    "degenerate-norm": ("dead-parameter",),
    "output-width": ("label-out-of-range", "numeric-domain", "output-range", "dead-parameter"),
    "label-out-of-range": ("numeric-domain", "dead-parameter"),
    "dead-parameter": ("double-softmax",),
    "double-softmax": ("output-range",),
}


def outline(
    document: Document, types: Mapping[int, TensorType], inference: bool = False
) -> Outline:
    """Shapes, dtypes and structural problems. `types` gives that of each Input's whole data."""
    context, findings = _context(document, types, {}, inference)
    findings += structure.problems(context)
    return Outline(_tidy(context, findings)[0], _types(context), context.lowered.leaves_at)


@collection_paused()
def training_errors(context: AnalysisContext) -> list[Finding]:
    """The errors that keep a graph from training on data that fits its Inputs."""
    findings = [finding for check in _CAN_BLOCK for finding in check(context)]
    return [finding for finding in _tidy(context, findings)[0] if finding.severity == "error"]


def dead_parameter_names(context: AnalysisContext) -> set[str]:
    """The trainable parameters that are known to get no gradient."""
    return {context.lowered.leaves[key].name for key in gradients.dead_parameters(context)[0]}


@collection_paused()
def training_warnings(
    context: AnalysisContext, of_leaks: bool = True, of_faults: bool = True
) -> list[Finding]:
    """The warnings that are not muted. Leaks explain a good score, and faults a bad one."""
    checks = [c for c in _ALWAYS + _FOR_TRAINING if (of_leaks if c in _LEAKS else of_faults)]
    findings = [finding for check in checks for finding in check(context)]
    findings += gradients.dead_parameters(context)[1] if of_faults else []
    shown, _ = _tidy(context, findings)
    return [finding for finding in shown if finding.severity == "warning"]


@collection_paused()
def analyze_document(
    document: Document, stats: Mapping[int, DataStats], inference: bool = False
) -> Analysis:
    """Runs every check.

    `stats` describes the data by Input id, and other Inputs go by their stored values.
    """
    context, findings = _context_with_stats(document, stats, inference)
    graph, lowered = context.graph, context.lowered
    checks = _ALWAYS if inference else _ALWAYS + _FOR_TRAINING
    findings += [finding for check in checks for finding in check(context)]
    dead: list[LeafKey] = []
    if not inference:
        dead, about_them = gradients.dead_parameters(context)
        findings += about_them
    shown, muted = _tidy(context, findings)
    named: dict[str, Any] = {
        graph.name_of(path): result for path, result in lowered.results.items()
    }
    for path, leaves in lowered.leaves_at.items():
        owner = graph.name_of(path)
        named |= {
            f"{owner}.{part}": lowered.leaf_values[leaf.key]
            for part, leaf in leaves.items()
            if part
        }
    states: dict[str, GradientState] = dict.fromkeys(graph.nodes.by_name, "unknown")
    severing, entry = severing_edges(context), graph.output_node()
    return Analysis(
        shown,
        _types(context),
        lowered.leaves_at,
        muted=muted,
        loss_nodes=[node.name for node in graph.losses()],
        param_nodes=[leaf.name for leaf in lowered.leaves.values() if leaf.is_parameter],
        tensor_nodes=[graph.name_of(p) for p, r in lowered.results.items() if isinstance(r, Value)],
        entry_return=entry.name if entry else None,
        _dead=[lowered.leaves[key].name for key in dead],
        _severing={edge: _edge(context, edge) for edge in sorted(severing)},
        _onward=_onward(context, severing),
        _states=states | {name: _state(context, result) for name, result in named.items()},
        _ranges={name: map_tree(lambda v: _range(context, v), r) for name, r in named.items()},
    )


def context_of(document: Document, stats: Mapping[int, DataStats]) -> AnalysisContext:
    """The graph as it trains on this data, for checks and remedies that run on their own."""
    return _context_with_stats(document, stats, inference=False)[0]


def _context_with_stats(
    document: Document, stats: Mapping[int, DataStats], inference: bool
) -> tuple[AnalysisContext, list[Finding]]:
    stored = {n: array for n, array in input_values(document).items() if n not in stats}
    known = {n: stats_of(array, columns=False) for n, array in stored.items()} | dict(stats)
    return _context(document, {n: fed.type for n, fed in stats.items()}, known, inference)


def _context(
    document: Document,
    types: Mapping[int, TensorType],
    stats: Mapping[int, DataStats],
    inference: bool,
) -> tuple[AnalysisContext, list[Finding]]:
    findings, fed = [], {}
    for node_id, array_type in types.items():
        try:
            fed[node_id] = row_type(document.graph.nodes[node_id], array_type)
        except DataError as error:
            findings.append(Finding("shape-mismatch", "error", list(error.nodes), str(error)))
    lowered = lower(document.graph, Feeder(fed), training=not inference)
    return AnalysisContext(document, lowered, stats, inference), findings


def _tidy(
    context: AnalysisContext, findings: Iterable[Finding]
) -> tuple[list[Finding], list[Finding]]:
    """The findings to show and those that are muted, the gravest first.

    A node of a subgraph is one cause, however many Calls meet it.
    """
    unique: dict[tuple[int, str], Finding] = {}
    for finding in sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)):
        path = context.graph.path_of(finding.nodes[0]) or (-1,)
        unique.setdefault((path[-1], finding.code), finding)
    return split_muted(context.document, _grouped(list(unique.values())))


def _grouped(findings: list[Finding]) -> list[Finding]:
    """The causes, each with the findings that it explains and that are no graver than itself."""
    places: dict[tuple[str, str], list[int]] = {}
    for number, finding in enumerate(findings):
        # A dead parameter's second node is the one that cuts it off.
        node = finding.nodes[:2][-1] if finding.code == "dead-parameter" else finding.nodes[0]
        places.setdefault((finding.code, node), []).append(number)
    standing = dict(enumerate(findings))
    for code, symptom_codes in _SYMPTOMS.items():
        for number in [n for n, finding in standing.items() if finding.code == code]:
            cause = standing[number]
            milder = SEVERITIES[SEVERITIES.index(cause.severity) :]
            near = (n for key in product(symptom_codes, cause.nodes) for n in places.get(key, ()))
            symptoms = [
                standing.pop(n) for n in near if n in standing and findings[n].severity in milder
            ]
            if symptoms:
                standing[number] = replace(cause, symptoms=(*cause.symptoms, *symptoms))
    return list(standing.values())


def split_muted(
    document: Document, findings: Iterable[Finding]
) -> tuple[list[Finding], list[Finding]]:
    """The findings that stand, and those muted on their culprit. An error cannot be muted."""
    shown, muted = list[Finding](), list[Finding]()
    for finding in findings if document.allows_fixes else map(Finding.without_fix, findings):
        path = document.graph.path_of(finding.nodes[0]) if finding.nodes else None
        is_muted = path is not None and finding.code in document.muted.get(path[-1], ())
        (muted if is_muted and finding.severity != "error" else shown).append(finding)
    return shown, muted


def _types(context: AnalysisContext) -> dict[Any, Any]:
    return {
        path: map_tree(lambda v: v.type, result) for path, result in context.lowered.results.items()
    }


def _edge(context: AnalysisContext, wire: EdgeKey) -> Edge:
    path, port = wire
    edge = context.graph.owner_of(path[-1]).edges.into(path[-1])[port]
    return Edge(
        edge.id, context.graph.name_of((*path[:-1], edge.source)), context.graph.name_of(path), port
    )


def _onward(context: AnalysisContext, severing: set[EdgeKey]) -> dict[str, list[str]]:
    graph, results = context.graph, context.lowered.results
    onward: dict[str, list[str]] = {}
    for path in [*((node_id,) for node_id in graph.nodes), *(p for p in results if len(p) > 1)]:
        scope, name, calls = graph.owner_of(path[-1]), graph.name_of(path), path[:-1]
        carries = path not in results or any(v.type.may_be_float for v in flatten(results[path]))
        edges = scope.edges.out_of(path[-1]) if carries else []
        targets = [
            (*calls, e.target) for e in edges if ((*calls, e.target), e.port) not in severing
        ]
        if calls and scope.nodes[path[-1]].type == "Output":
            targets.append(calls)
        onward[name] = list(dict.fromkeys(map(graph.name_of, targets)))
        onward |= {
            f"{name}.{part}": [name] for part in context.lowered.leaves_at.get(path, ()) if part
        }
    return onward


def _state(context: AnalysisContext, result: Any) -> GradientState:
    values = flatten(result)
    if context.weighted.isdisjoint(values) and context.differentiable.isdisjoint(values):
        return "frozen"
    if context.inference or context.differentiable.isdisjoint(values):
        return "severed"
    return "trainable" if _is_stored(context, values[0]) else "differentiable"


def _is_stored(context: AnalysisContext, value: Value) -> bool:
    """Whether a value is a stored tensor as its own node gives it."""
    original, makers = context.index.original(value), context.index.producer
    return original in context.leaf_of and makers[original].origin == makers[value].origin


def _range(context: AnalysisContext, value: Value) -> ValueRange:
    x, (lowest, highest) = context.ranges.of[value], limits(value.dtype)
    low, high = (min(max(bound, lowest), highest) + 0.0 for bound in (x.low, x.high))
    return ValueRange(low, high, x.nan, x.may_be_infinite)
