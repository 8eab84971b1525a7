"""Checks for nodes that cannot be lowered, unintended shapes and dtypes, and huge tensors."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradloom.core.analysis.checks.loss_operands import explained
from gradloom.core.analysis.context import AnalysisContext, Site
from gradloom.core.analysis.findings import Finding
from gradloom.core.analysis.fixes import (
    Configure,
    Fix,
    NewNode,
    Reroute,
    UseInstalledType,
    insertion,
)
from gradloom.core.analysis.index import function_of
from gradloom.core.base.dtypes import FLOATS, INTEGERS
from gradloom.core.base.errors import RunError, listed
from gradloom.core.base.limits import reachable_memory, require_memory
from gradloom.core.ir.program import Value
from gradloom.core.ir.types import can_match, format_shape, quotient, tensor_bytes
from gradloom.core.lowering.lowered import Problem
from gradloom.core.nodes import Family
from gradloom.core.nodes.losses import AMBIGUOUS_AXIS
from gradloom.core.nodes.plugins import SCRIPT


def oversized_tensors(context: AnalysisContext) -> Iterator[Finding]:
    """Warns of the largest tensor if this machine has no room for it.

    Another machine may have. Of equals it names the first, since the rest mostly follow from it.
    """
    made = ((op, value) for op in context.index.ops if op.origin for value in op.results)
    largest = max(made, key=lambda pair: tensor_bytes(pair[1].type), default=None)
    if largest is None:
        return
    site, tensor = context.site(largest[0]), largest[1].type
    subject = f"{site.title} has a tensor of shape {format_shape(tensor.shape)}, which"
    try:
        require_memory(tensor_bytes(tensor), subject, free=reachable_memory)
    except RunError as error:
        yield Finding("too-large", "warning", [site.name], str(error))


# The ports that take positions or class numbers, and those that take conditions.
_INTEGER_PORTS = ("labels", "indices", "index")
_BOOL_PORTS = ("condition",)
_OUTPUT_AXES = {
    **dict.fromkeys(("Dense", "EnsembleDense", "Embedding", "LSTM", "GRU", "RNN", "MatMul"), -1),
    **dict.fromkeys(("Conv1D", "Conv2D", "ConvTranspose2D"), 1),
}


def problems(context: AnalysisContext) -> Iterator[Finding]:
    graph, lowered = context.graph, context.lowered
    if (missing := context.document.missing_tensors) is not None and not missing.is_reset:
        owners = [
            graph.name_of(path[:1])
            for path, held in lowered.leaves_at.items()
            if any(leaf.initializer for leaf in held.values())
        ]
        if owners:
            yield Finding("missing-weights", "error", owners[:1], missing.message)
    needed = graph.ancestors(node.id for node in graph.losses() + graph.of_type("Output"))
    found = [(problem, node_id in needed) for node_id, problem in lowered.problems.items()]
    found += [(problem, False) for problem in lowered.loose_problems]
    for problem, is_needed in sorted(found, key=lambda entry: not entry[1]):
        nodes = list(problem.nodes)
        if is_needed or problem.code not in ("unconnected-input", "unknown-node-type"):
            yield _error(context, problem)
        else:
            message = f"{problem.message} No loss or Output needs it, so it is left out."
            yield Finding(problem.code, "info", nodes, message, place=problem.place)
    yield from _other_packages(context)


def _other_packages(context: AnalysisContext) -> Iterator[Finding]:
    graph = context.graph
    scopes = (graph, *graph.subgraphs.values())
    if not any(node.package for scope in scopes for node in scope.nodes.values()):
        return
    sites = {path[-1]: context.site_at(path) for path in context.lowered.results}
    for site in sites.values():
        if (node := site.node).declaration and node.has_other_package:
            now = node.declaration.package
            source = "your own code" if now == SCRIPT else f"the package '{now}'"
            message = (
                f"{site.title} was saved with the type from the package '{node.package}'. Here "
                f"that name belongs to {source}, which may compute something else."
            )
            fix = Fix(f"Use the type from {source}", (UseInstalledType(node.id),))
            yield Finding("other-package", "warning", [site.name], message, fix)


def _error(context: AnalysisContext, problem: Problem) -> Finding:
    site, nodes = context.site_at(problem.path), list(problem.nodes)
    error = Finding(
        problem.code, "error", nodes, problem.message, _fix(context, problem), place=problem.place
    )
    if problem.code == "dtype-conflict" and (fractions := _fractional_indices(context, site)):
        message = (
            f"{site.title} needs whole numbers, but '{fractions.name}' holds fractions, which a "
            "Cast would cut off. Give it the numbers from before any scaling."
        )
        error = replace(error, message=message, fix=None)
    return explained(context, site, error) if site.node.is_loss and len(site.path) == 1 else error


def _fractional_indices(context: AnalysisContext, site: Site) -> Site | None:
    """The node that brings fractions to a port for positions or class numbers."""
    ports = site.graph.ports(site.node.id)
    for port, (value, name) in enumerate(zip(_operands(context, site), ports, strict=False)):
        sample = context.sample_of(value) if name in _INTEGER_PORTS else None
        if sample is not None and sample.dtype.kind == "f" and (np.floor(sample) < sample).any():
            return context.feeder(site, port)
    return None


def _operands(context: AnalysisContext, site: Site) -> list[Value]:
    """A node's operands; empty unless each is one tensor."""
    paths = [(*site.path[:-1], parent) for parent in site.graph.parents(site.node.id)]
    results = [context.lowered.results.get(path) for path in paths]
    tensors = [result for result in results if isinstance(result, Value)]
    return tensors if len(tensors) == len(results) else []


def _fix(context: AnalysisContext, problem: Problem) -> Fix | None:
    site = context.site_at(problem.path)
    operands = _operands(context, site)
    if site.node.outdated:
        label = f"Forget {listed(list(site.node.outdated), most=4)}"
        return Fix(label, (UseInstalledType(site.node.id),))
    if operands and problem.code == "dtype-conflict":
        return _casts(context, site, operands)
    if problem.code == "shape-mismatch" and site.graph.ports(site.node.id)[1:] == ("weight",):
        return _fit_weight(context, site, *operands) if operands else None
    if problem.code == "shape-mismatch" and len(operands) == 2 and site.node.type != "Formula":
        return _resize(context, site, *operands)
    if problem.code == "unconnected-input" and site.node.type == "Formula":
        return _learn_instead(site)
    if problem.code == AMBIGUOUS_AXIS:
        return _class_axis(context, site)
    return None


def _learn_instead(site: Site) -> Fix | None:
    """A fix that makes a Formula's unwired inputs learnable, once another input is wired."""
    names = site.graph.empty_ports(site.node.id)
    if not names or not site.graph.parents(site.node.id):
        return None
    learnable = dict(site.node.settings["learnable"]) | dict.fromkeys(names, 1)
    label = f"Learn {listed(names, most=4)}, starting at 1"
    return Fix(label, (Configure(site.node.id, {"learnable": learnable}),))


def _fit_weight(context: AnalysisContext, site: Site, x: Value, weight: Value) -> Fix | None:
    """A fix that makes a Dense and the weight that is wired into it agree."""
    if site.node.type != "Dense" or not x.rank or weight.rank != 2:
        return None
    source, (rows, columns), units = (
        context.feeder(site, 1),
        weight.shape,
        site.node.settings["units"],
    )
    steps, labels = [], []
    if rows != x.shape[-1] == columns and source.node.type == "WeightOf":
        steps.append(
            Configure(source.node.id, {"transposed": not source.node.settings["transposed"]})
        )
        labels.append(f"transpose '{source.name}'")
        rows, columns = columns, rows
    if columns != units:
        steps.append(Configure(site.node.id, {"units": columns}))
        labels.append(f"give '{site.name}' {columns} unit{'s' * (columns != 1)}")
    if rows != x.shape[-1] or not isinstance(columns, int) or not steps:
        return None
    label = " and ".join(labels)
    return Fix(label[0].upper() + label[1:], tuple(steps))


def _class_axis(context: AnalysisContext, loss: Site) -> Fix | None:
    """A fix that sets the class axis to where the layer that makes the logits puts them."""
    maker = context.feeder(loss, 0)
    while maker.node.type not in _OUTPUT_AXES or maker.node.is_bypassed:
        declaration = maker.node.declaration
        may_move_axes = declaration is None or declaration.family is Family.SHAPE
        if may_move_axes or not _keeps_shape(context, maker):
            return None
        maker = context.feeder(maker, 0)
    axis = _OUTPUT_AXES[maker.node.type]
    label = f"Set axis to {axis}, where '{maker.name}' puts its outputs"
    return Fix(label, (Configure(loss.node.id, {"axis": axis}),))


def _wanted_dtypes(context: AnalysisContext, site: Site, operands: list[Value]) -> dict[int, str]:
    """The dtype to cast each port to.

    Indices and conditions come first, as they may be all that is wrong.
    """
    wanted, plain = dict[int, str](), dict[int, Value]()
    ports = site.graph.ports(site.node.id)
    for port, (value, name) in enumerate(zip(operands, ports, strict=False)):
        if name not in _INTEGER_PORTS + _BOOL_PORTS:
            plain[port] = value
        elif value.dtype not in (INTEGERS if name in _INTEGER_PORTS else ("bool",)):
            wanted[port] = "int64" if name in _INTEGER_PORTS else "bool"
    # The weights keep their dtype, and floats win over integers.
    ranked = sorted(
        plain.values(), key=lambda v: (v not in context.differentiable, v.dtype not in FLOATS)
    )
    dtypes = list(dict.fromkeys(value.dtype for value in ranked if value.dtype))
    if len(dtypes) > 1:
        return wanted | dict.fromkeys(plain, dtypes[0])
    is_logic = site.node.declaration is not None and site.node.declaration.family is Family.LOGIC
    return wanted or dict.fromkeys(plain, "bool" if is_logic else "float32")


def _casts(context: AnalysisContext, site: Site, operands: list[Value]) -> Fix | None:
    if site.node.callees:
        arguments = site.graph.subgraphs[site.node.callees[0]].of_type("Argument")
        wanted = {p: a.settings["dtype"] for p, a in enumerate(arguments) if a.settings["dtype"]}
    else:
        wanted = _wanted_dtypes(context, site, operands)
    parents = site.graph.parents(site.node.id)
    steps = tuple(
        Reroute(parents[port], ((site.node.id, port),), (NewNode("Cast", {"dtype": dtype}),))
        for port, dtype in wanted.items()
        if port < len(operands) and operands[port].dtype not in (dtype, None)
    )
    return (
        Fix(f"Insert a Cast to {steps[0].through[0].settings['dtype']}", steps) if steps else None
    )


def _resize(context: AnalysisContext, site: Site, first: Value, second: Value) -> Fix | None:
    left, right = context.feeder(site, 0), context.feeder(site, 1)
    if site.node.type == "CrossEntropy":
        if second.shape[-1:] == (1,) and second.rank == first.rank:
            flat = NewNode("Reshape", {"shape": (-1, *second.shape[1:-1])})
            return insertion(site.graph, site.node.id, 1, "Flatten the labels", flat)
        return None
    if site.node.type == "MatMul":
        if (
            right.node.type == "Parameter"
            and first.rank
            and second.rank == 2
            and isinstance(first.shape[-1], int)
        ):
            shape = (first.shape[-1], second.shape[1])
            label = f"Resize '{right.name}' to {format_shape(shape)}"
            return Fix(label, (Configure(right.node.id, {"shape": shape}),))
        return None
    if first.rank and quotient(second.shape, first.shape) == 1 and first.rank != second.rank:
        reshape = NewNode("Reshape", {"shape": (-1, *first.shape[1:])})
        label = f"Reshape '{right.name}' to {format_shape(first.shape)}"
        return insertion(site.graph, site.node.id, 1, label, reshape)
    if first.rank == second.rank > 0 and all(map(can_match, first.shape[:-1], second.shape[:-1])):
        units = second.shape[-1]
        while "units" not in left.node.settings and _keeps_shape(context, left):
            left = context.feeder(left, 0)
        if "units" in left.node.settings and isinstance(units, int):
            label = f"Give '{left.name}' {units} unit{'s' * (units != 1)}"
            return Fix(label, (Configure(left.node.id, {"units": units}),))
    return None


def _keeps_shape(context: AnalysisContext, site: Site) -> bool:
    """Whether it gives the shape of its one input, as an activation does."""
    operands, result = _operands(context, site), context.lowered.results.get(site.path)
    is_plain = len(operands) == 1 and not site.node.callees
    return is_plain and isinstance(result, Value) and result.shape == operands[0].shape


def dtype_risks(context: AnalysisContext) -> Iterator[Finding]:
    inputs = [value for value, leaf in context.leaf_of.items() if leaf.role == "input"]
    open_ended = context.index.downstream(value for value in inputs if value.dtype is None)
    for path in context.lowered.results if open_ended else ():
        site = context.site_at(path)
        ports = site.graph.ports(site.node.id)
        operands = {
            port: value
            for port, value in enumerate(_operands(context, site))
            if ports[port] not in _INTEGER_PORTS + _BOOL_PORTS
        }
        unknown = [port for port, v in operands.items() if v.dtype is None and v in open_ended]
        known = [port for port, value in operands.items() if value.dtype is not None]
        if unknown and known and site.node.declaration and not site.node.declaration.takes_tuples:
            vague, firm = context.feeder(site, unknown[0]).name, context.feeder(site, known[0]).name
            message = (
                f"{site.title} needs operands of one dtype. '{firm}' is "
                f"{operands[known[0]].dtype}, and the dtype of '{vague}' is not known yet, so "
                "other data would conflict."
            )
            yield Finding("dtype-risk", "info", [site.name, vague, firm], message)


def suspicious_broadcasts(context: AnalysisContext) -> Iterator[Finding]:
    """Warns where (n,) meets (n, 1), which pairs every row with every other."""
    for op in context.index.ops:
        if function_of(op) is None or len(op.operands) != 2 or not op.result.type.may_be_float:
            continue
        flat, upright = sorted(op.operands, key=lambda value: value.rank)
        rows = flat.shape[0] if flat.rank == 1 else 1
        if rows == 1 or upright.shape != (rows, 1) or op.result not in context.feeds_loss:
            continue
        site = context.site(op)
        port, other = context.port_of(site, flat), context.port_of(site, upright)
        if port is not None and other is not None:
            names = [context.feeder(site, port).name, context.feeder(site, other).name]
            yield Finding(
                "suspicious-broadcast",
                "warning",
                [site.name, *names],
                f"{site.title} combines '{names[0]}' {format_shape(flat.shape)} with '{names[1]}' "
                f"{format_shape(upright.shape)} into {format_shape(op.result.shape)}, so the loss "
                "pairs every row with every other row, not with its own.",
                insertion(
                    site.graph,
                    site.node.id,
                    port,
                    f"Reshape '{names[0]}' to {format_shape(upright.shape)}",
                    NewNode("Reshape", {"shape": (-1, 1)}),
                ),
            )
