"""The model summary as a table, for the window and the terminal alike."""

from collections.abc import Callable
from dataclasses import dataclass

from gradloom.app.wording import type_text
from gradloom.core.analysis.costs import ModelSummary, NodeCost
from gradloom.core.limits import format_bytes

TEXT_TITLES = ("Node", "Type", "Output")


@dataclass(frozen=True)
class Figure:
    """A column of numbers that add up. The total is asked for as a node with an empty path."""

    title: str
    help: str
    of: Callable[[NodeCost], int]
    format: Callable[[int], str] = "{:,}".format


FIGURES = (
    Figure("Parameters", "Weights and biases, trainable or frozen.", lambda n: n.cost.parameters),
    Figure("Trainable", "The parameters that training changes.", lambda n: n.cost.trainable),
    Figure("Operations", "A multiply-add counts as two.", lambda n: n.cost.operations),
    Figure(
        "Weight memory",
        "Of parameters and running statistics.",
        lambda n: n.cost.weight_bytes,
        format_bytes,
    ),
    Figure("Output memory", "Of the node's result.", lambda n: n.cost.output_bytes, format_bytes),
)
TITLES = (*TEXT_TITLES, *(figure.title for figure in FIGURES))


def cells(node: NodeCost) -> list[str]:
    output = "cannot run" * bool(node.path) if node.output is None else type_text(node.output)
    figures = [f.format(f.of(node)) if f.of(node) or not node.path else "" for f in FIGURES]
    return [node.name, node.type, output, *figures]


def total_row(summary: ModelSummary) -> NodeCost:
    return NodeCost((), "Total", "", None, summary.total)


def footnote(summary: ModelSummary) -> str:
    sentences = ["For one example, in a forward pass as deployed."]
    if summary.is_upper_bound:
        sentences.append("A While counts at its most iterations.")
    if any(node.output is None for node in summary.nodes):
        sentences.append("The total leaves out what cannot run.")
    return " ".join(sentences)
