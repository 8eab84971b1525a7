"""`gradloom summary`: the parameters, operations and memory of each node."""

from dataclasses import asdict
from typing import Any

from rich.cells import cell_len

from gradloom.app.cli.check import dataset_of
from gradloom.app.cli.options import AsJson, GraphFile
from gradloom.app.cli.output import plain, print_json, results
from gradloom.app.summary_columns import TEXT_TITLES, TITLES, cells, footnote, total_row
from gradloom.core.analysis.costs import Cost, ModelSummary, example_types, summarize
from gradloom.core.ir.trees import map_tree
from gradloom.core.ir.types import Dim, TensorType


def summary(file: GraphFile, as_json: AsJson = False) -> None:
    """Count parameters, operations and memory, node by node."""
    from gradloom.core.formats.examples import open_document

    document = open_document(file)
    dataset = dataset_of(document, is_required=False)
    data = {} if dataset is None else dataset.summary.types(document.graph)
    found = summarize(document.graph, example_types(document, data))
    if as_json:
        print_json(_as_json(found))
    else:
        _print_table(found)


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


def _print_table(found: ModelSummary) -> None:
    rows = [list(TITLES)]
    for node in (*found.nodes, total_row(found)):
        name, *others = (plain(cell.replace("\n", " ")).plain for cell in cells(node))
        rows.append(["  " * (len(node.path) - 1) + name, *others])
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [
            cell + gap if place < len(TEXT_TITLES) else gap + cell
            for place, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        ]
        results.print(plain("  ".join(padded).rstrip()))
    results.print(plain(footnote(found)))
