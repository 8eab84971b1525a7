"""Checks for operations that their operands' ranges can drive to NaN or infinity."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradloom.core.analysis.checks.overflow_fixes import overflow_fix
from gradloom.core.analysis.checks.stable_forms import fused_loss, stable_form
from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.findings import Confidence, Finding, format_range
from gradloom.core.analysis.fixes import Configure, Fix, NewNode, insertion
from gradloom.core.analysis.index import function_of, is_alias, is_view
from gradloom.core.analysis.ranges.interval import Interval, are_probabilities, limits
from gradloom.core.base.dtypes import FLOATS, HALVES
from gradloom.core.base.errors import Place
from gradloom.core.ir.primitives.elementwise import Cast
from gradloom.core.ir.primitives.reductions import Extreme
from gradloom.core.ir.primitives.softmax import Softmax
from gradloom.core.ir.program import Op, Value

_DIVISIONS = ("divide", "remainder", "integer_divide", "integer_remainder")
_RESTRICTED = frozenset({"log", "log1p", "sqrt", "power", "binary_cross_entropy", *_DIVISIONS})
"""The functions that `hazard_of` knows. A program without any needs no ranges."""


class Hazard(NamedTuple):
    """How one operand can leave the domain of an elementwise function."""

    operand: int
    reason: str
    is_certain: bool
    floor: float | None = None
    """A guard keeps the operand above this."""
    ceiling: float | None = None


def _below(x: Interval, start: float, is_open: bool, reason: str) -> Hazard | None:
    if x.low > start or (x.low == start and (not is_open or (start == 0 and x.is_positive))):
        return None
    is_all_outside = x.high < start or (is_open and x.high == start)
    return Hazard(0, reason, x.attained or is_all_outside, floor=start)


def _zero(x: Interval, operand: int, reason: str) -> Hazard | None:
    if not x.may_be_zero or x.is_positive:
        return None
    is_certain = x.number == 0 or (x.attained and 0 in (x.low, x.high))
    return Hazard(operand, reason, is_certain, floor=0.0 if x.low == 0 else None)


def hazard_of(op: Op, operands: Sequence[Interval]) -> Hazard | None:
    x = operands[0]
    match function_of(op):
        case "log":
            return _below(x, 0, True, "the log of 0 is infinite, and that of less is NaN")
        case "log1p":
            return _below(x, -1, True, "log1p of -1 is infinite, and of less is NaN")
        case "sqrt":
            return _below(x, 0, False, "the square root of a negative number is NaN")
        case function if function in _DIVISIONS:
            return _zero(operands[1], 1, "dividing by 0 has no finite result")
        case "power":
            exponent = operands[1]
            is_whole = exponent.number is not None and exponent.number % 1 == 0
            reason = "a fractional power of a negative number is NaN"
            found = None if is_whole else _below(x, 0, False, reason)
            if found is None and exponent.low < 0:
                found = _zero(x, 0, "a negative power of 0 is infinite")
            return found and found._replace(
                is_certain=found.is_certain and exponent.number is not None
            )
        case "binary_cross_entropy" if not are_probabilities(x):
            is_certain = x.attained or x.high < 0 or x.low > 1
            return Hazard(0, "it needs probabilities from 0 to 1", is_certain, 0.0, 1.0)
    return None


def has_steep_zero(op: Op, operands: Sequence[Interval]) -> bool:
    """Whether it is finite at 0, which its operand can reach, but its slope there is not."""
    function, x = function_of(op), operands[0]
    is_root = function == "sqrt" or (function == "power" and 0 < operands[1].low < 1)
    return is_root and x.may_be_zero and not x.is_positive


_EPS = 1e-5
_GUARD = 1e-7
# float16 holds nothing much smaller.
_FLOAT16_GUARD = 1e-4
# Near 1, neither 16-bit dtype resolves much less.
_COARSE_GUARD = 1e-2

_CONSEQUENCES = {
    "training-loss-nan": "That would make the loss NaN or infinite.",
    "inference-output": "That would reach the graph's output.",
    "local": "No loss or output depends on it.",
}


def _masking_select(context: AnalysisContext, op: Op) -> Op | None:
    """The Where that discards all of an operation's bad elements, if nothing else sees them."""
    guarded = context.ranges.guarded.get(op, {})
    safe = {select for select, operands in guarded.items() if hazard_of(op, operands) is None}
    pending, seen, found = [op.result], {op.result}, None
    while pending and safe:
        value = pending.pop()
        readers = context.index.readers(value)
        if not readers:
            return None
        for reader in readers:
            if reader in safe and value is not reader.operands[0]:
                found = reader
            elif not is_alias(reader) and safe.isdisjoint(context.ranges.guarded.get(reader, ())):
                return None
            elif reader.result not in seen:
                seen.add(reader.result)
                pending.append(reader.result)
    return found


def _flooring(context: AnalysisContext, op: Op, x: Interval) -> Op | None:
    """What takes in a logarithm's minus infinity, if nothing else sees it.

    That is a Clip or a Maximum, or a softmax to whose scores it is added as a mask.
    """
    if function_of(op) != "log" or x.low < 0 or x.high == 0:
        return None
    readers = [r for r in _readers(context, op.result) if r.result.dtype != "bool"]
    if len(readers) == 1 and function_of(readers[0]) == "add":
        readers = list(_readers(context, readers[0].result))
        is_lifted = all(reader.primitive == Softmax() for reader in readers)
    else:
        is_lifted = all(
            function_of(reader) in ("maximum", "select")
            and context.ranges.of[reader.result].low > -math.inf
            for reader in readers
        )
    return readers[0] if readers and is_lifted else None


def _divides_by_peak(context: AnalysisContext, op: Op) -> bool:
    """Whether it is like `pixels / Max(pixels)`, which only a batch of zeros would break."""
    maker = context.index.maker(op.operands[1]) if function_of(op) == "divide" else None
    if maker is None or not isinstance(maker.primitive, Extreme):
        return False
    (data,) = maker.operands
    x = context.ranges.of[data]
    is_overall = maker.primitive == Extreme("maximum", tuple(range(data.rank)))
    return is_overall and x.attained and x.low == 0 < x.high


def _readers(context: AnalysisContext, value: Value) -> Iterator[Op]:
    """The operations that read a value or its views."""
    pending = [value]
    while pending:
        for reader in context.index.readers(pending.pop()):
            if is_view(reader):
                pending.append(reader.result)
            else:
                yield reader


def _margin(dtype: str | None, floor: float) -> float:
    if dtype is not None and dtype not in FLOATS:
        return 1
    if floor and dtype in HALVES:
        return _COARSE_GUARD
    return _FLOAT16_GUARD if dtype == "float16" else _GUARD


def _guard(context: AnalysisContext, site: Site, op: Op, hazard: Hazard) -> Fix | None:
    operand = op.operands[hazard.operand]
    port, parents = context.port_of(site, operand), site.graph.parents(site.node.id)
    if site.node.type == "Formula":
        uses = [r for r in context.index.readers(operand) if r.origin == op.origin]
        port = port if len(uses) == 1 else None  # a guard would change its other uses too
    elif site.node.type == "Rsqrt":
        port = 0
    elif len(parents) == 2 and parents[0] == parents[1]:
        port = hazard.operand
    if port is None and site.node.settings.get("eps", math.inf) < _EPS:
        return Fix(f"Set eps to {_EPS:g}", (Configure(site.node.id, {"eps": _EPS}),))
    if port is None or hazard.floor is None:
        return None
    if hazard.ceiling is not None:
        return insertion(site.graph, site.node.id, port, "Insert a Sigmoid", NewNode("Sigmoid"))
    if site.node.type == "ScalarDiv" or context.ranges.of[operand].high <= hazard.floor:
        return None
    floor = hazard.floor + _margin(operand.dtype, hazard.floor)
    clip = NewNode("Clip", {"min": floor})
    return insertion(site.graph, site.node.id, port, f"Insert Clip(min={floor:.7g})", clip)


def _place(context: AnalysisContext, op: Op) -> Place | None:
    return context.lowered.builder.places.get(op.result)


def _subject(context: AnalysisContext, op: Op, operand: Value) -> tuple[list[str], str]:
    """The nodes to name, and the start of a sentence on what the operation gets."""
    site, place = context.site(op), _place(context, op)
    title = site.title if place is None else f"In {site.title}, {place.text!r:.80}"
    x, port = context.ranges.of[operand], context.port_of(site, operand)
    source = [] if port is None else [context.feeder(site, port).name]
    whence = f" from '{source[0]}'" if source else ""
    verb = "gets" if x.attained or x.number is not None else "can get"
    return [site.name, *source], f"{title} {verb} {format_range(x.low, x.high)}{whence}"


def domains(context: AnalysisContext) -> Iterator[Finding]:
    spoiled, reported = set[Value](), set[Op]()
    steep: list[tuple[Op, Hazard, Op | None]] = []
    for op in context.index.ops:
        # A certain failure is the one cause of all that follows it.
        if not spoiled.isdisjoint(op.operands):
            spoiled.update(op.results)
            continue
        if function_of(op) not in _RESTRICTED or _divides_by_peak(context, op):
            continue
        operands = [context.ranges.of[operand] for operand in op.operands]
        if (hazard := hazard_of(op, operands)) is None:
            if has_steep_zero(op, operands):
                steep.append((op, Hazard(0, "", False, floor=0.0), None))
        elif mask := _masking_select(context, op) or _flooring(context, op, operands[0]):
            steep.append((op, hazard, mask))
        else:
            finding = _domain_finding(context, op, hazard)
            yield finding
            reported.add(op)
            if finding.severity == "error":
                spoiled.update(op.results)
            yield from _zero_times_infinity(context, op, finding)
    for op, hazard, mask in steep:
        # A root of 0 that is then divided by has been reported there.
        if context.trains_through(op.result) and reported.isdisjoint(_readers(context, op.result)):
            yield _gradient_finding(context, op, hazard, mask)


def _domain_finding(context: AnalysisContext, op: Op, hazard: Hazard) -> Finding:
    site, operand = context.site(op), op.operands[hazard.operand]
    leaf = context.leaf_behind(operand)
    known = leaf and context.stats.get(leaf.key.node_id)
    is_certain = hazard.is_certain or bool(hazard.operand == 1 and known and known.has_zero)
    nodes, subject = _subject(context, op, operand)
    impact = context.impact_of(op.result)
    return Finding(
        "numeric-domain",
        "error" if is_certain else "warning",
        nodes,
        f"{subject}, but {hazard.reason}. {_CONSEQUENCES[impact]}",
        stable_form(context, site) or _guard(context, site, op, hazard),
        "certain" if is_certain else "possible",
        impact,
        place=_place(context, op),
    )


def _gradient_finding(
    context: AnalysisContext, op: Op, hazard: Hazard, select: Op | None
) -> Finding:
    site = context.site(op)
    nodes, subject = _subject(context, op, op.operands[hazard.operand])
    cause = ", and its slope at 0 is infinite."
    if select is not None:
        nodes.append(context.site(select).name)
        cause = (
            f". '{nodes[-1]}' discards the bad results, but their slopes still count, and 0 times "
            "a slope that is not finite is NaN."
        )
    message = f"{subject}{cause} The loss stays finite while the gradients do not."
    fix = stable_form(context, site) or _guard(context, site, op, hazard)
    nodes = list(dict.fromkeys(nodes))
    return Finding(
        "unstable-gradient",
        "warning",
        nodes,
        message,
        fix,
        "possible",
        "gradient-poison",
        place=_place(context, op),
    )


def _zero_times_infinity(context: AnalysisContext, log: Op, cause: Finding) -> Iterator[Finding]:
    ranges = context.ranges.of
    if function_of(log) not in ("log", "log1p"):
        return
    pending = [log.result]
    while pending:
        value = pending.pop()
        for reader in context.index.readers(value):
            others = [ranges[operand] for operand in reader.operands if operand is not value]
            is_product = function_of(reader) == "multiply" and len(others) == 1
            if is_product and others[0].may_be_zero and not others[0].is_positive:
                site = context.site(reader)
                yield Finding(
                    "zero-times-infinity",
                    "warning",
                    [site.name, cause.nodes[0]],
                    f"{site.title} multiplies '{cause.nodes[0]}', which can be infinite, by a "
                    "value that can be 0, such as the target of a wrong class. That gives NaN, "
                    "and not 0. The built-in cross-entropy losses avoid it.",
                    fused_loss(context, context.site(log), site) or cause.fix,
                    "possible",
                    context.impact_of(reader.result),
                )
            elif is_product or is_view(reader) or function_of(reader) == "negate":
                pending.append(reader.result)


def overflows(context: AnalysisContext) -> Iterator[Finding]:
    for op in context.index.ops:
        is_cast = isinstance(op.primitive, Cast)
        is_narrowing = is_cast and op.result.dtype == "float16" != op.operands[0].dtype
        if not is_narrowing and function_of(op) not in ("exp", "expm1"):
            continue
        x, dtype = context.ranges.of[op.operands[0]], op.result.dtype or "float32"
        limit = limits(dtype)[1] if is_narrowing else math.log(limits(dtype)[1])
        if (x.magnitude if is_narrowing else x.high) <= limit or (is_narrowing and x.free):
            continue
        nodes, subject = _subject(context, op, op.operands[0])
        cause = f"{subject}, and {dtype} overflows to infinity beyond {limit:.5g}."
        impact, fix = context.impact_of(op.result), overflow_fix(context, op, limit)
        if x.free:
            message = f"{cause} That takes huge values, so watch for it only if training diverges."
            yield Finding("overflow", "info", nodes, message, fix, "possible", impact)
        else:
            confidence: Confidence = "certain" if x.attained or x.low > limit else "possible"
            message = f"{cause} {_CONSEQUENCES[impact]} Scale the values down first."
            yield Finding("overflow", "warning", nodes, message, fix, confidence, impact)
