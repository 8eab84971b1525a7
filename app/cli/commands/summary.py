"""`gradloom summary`: the parameters, operations and memory of each node."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gradloom.app.cli.options import AsJson, GraphFile, open_graph
from gradloom.app.cli.output import plain, print_json, print_table, results
from gradloom.app.cli.progress import progress_view
from gradloom.app.cli.reading import dataset_of
from gradloom.core.analysis.costs import Cost, ModelSummary, example_types, summarize
from gradloom.core.document.document import Document
from gradloom.core.ir.trees import map_tree
from gradloom.core.ir.types import Dim, TensorType

if TYPE_CHECKING:
    from gradloom.app.system.cost_tables import CostSheet
    from gradloom.core.training.inspection.profiling import StepCost, StepProfile


def summary(
    file: GraphFile,
    profile: Annotated[
        bool, typer.Option("--profile", help="Measure a training step's time and memory instead.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Count parameters, operations and memory, node by node."""
    from gradloom.app.system.cost_tables import profile_sheet, summary_sheet

    document = open_graph(file)
    if profile:
        measured = _measure(document)
        if as_json:
            print_json(_profile_as_json(measured))
        else:
            _print_sheet(profile_sheet(measured))
        return
    dataset = dataset_of(document, is_required=False)
    data = {} if dataset is None else dataset.summary.types(document.graph)
    found = summarize(document.graph, example_types(document, data))
    if as_json:
        print_json(_as_json(found))
    else:
        _print_sheet(summary_sheet(found))


def _measure(document: Document) -> "StepProfile":
    from gradloom.core.training.inspection.profiling import profile_step

    dataset = dataset_of(document, is_required=True)
    with progress_view():
        return profile_step(document, dataset or {})


def _step_figures(cost: "StepCost") -> dict[str, float]:
    return {
        "seconds": cost.seconds,
        "forward_seconds": cost.forward,
        "backward_seconds": cost.backward,
        "update_seconds": cost.update,
        "working_bytes": cost.working_bytes,
        "state_bytes": cost.state_bytes,
    }


def _profile_as_json(profile: "StepProfile") -> dict[str, Any]:
    *nodes, no_node = profile.nodes
    return {
        "device": profile.device,
        "batch_size": profile.batch_size,
        "nodes": [
            {"name": node.name, "type": node.type, "depth": len(node.path) - 1}
            | _step_figures(profile.cost_at(node.path))
            for node in nodes
        ],
        "no_node": _step_figures(profile.cost_at(no_node.path)),
        "total": _step_figures(profile.cost_at(())),
        "arena_bytes": profile.arena_bytes,
    }


def _figures(cost: Cost) -> dict[str, int]:
    return {"parameters": cost.parameters} | asdict(cost)


def _shape(tensor: TensorType) -> list[Dim]:
    return list(tensor.shape)


def _as_json(found: ModelSummary) -> dict[str, Any]:
    nodes = [
        {
            "name": node.name,
            "type": node.type,
            "depth": len(node.path) - 1,
            "shape": None if node.output is None else map_tree(_shape, node.output),
            **_figures(node.cost),
        }
        for node in found.nodes
    ]
    return {"nodes": nodes, "total": _figures(found.total), "upper_bound": found.is_upper_bound}


def _print_sheet(sheet: "CostSheet") -> None:
    rows = [sheet.titles]
    for node in (*sheet.nodes, sheet.total):
        name, *others = sheet.cells(node)
        rows.append(["  " * (len(node.path) - 1) + name, *others])
    print_table(rows, numeric=range(len(sheet.text_titles), len(sheet.titles)))
    results.print(plain(sheet.footnote))
