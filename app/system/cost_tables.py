"""The model summary and the profile as tables, for the window and the terminal alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from gradloom.app.system.text import type_text
from gradloom.core.analysis.costs import ModelSummary, NodeCost
from gradloom.core.base.limits import format_bytes
from gradloom.core.training.inspection.profiling import StepProfile


@dataclass(frozen=True)
class CostColumn:
    """A column of numbers that add up."""

    title: str
    help: str
    of: Callable[[NodeCost], float]
    format: Callable[[Any], str] = "{:,}".format


@dataclass(frozen=True)
class CostSheet:
    """A table of costs: a row for each node, a total and a footnote."""

    nodes: Sequence[NodeCost]
    total: NodeCost
    """A node with an empty path."""
    text_titles: tuple[str, ...]
    figures: Sequence[CostColumn]
    footnote: str

    @property
    def titles(self) -> list[str]:
        return [*self.text_titles, *(figure.title for figure in self.figures)]

    def cells(self, node: NodeCost) -> list[str]:
        output = "cannot run" * bool(node.path) if node.output is None else type_text(node.output)
        figures = [
            f.format(f.of(node)) if f.of(node) or not node.path else "" for f in self.figures
        ]
        return [*(node.name, node.type, output)[: len(self.text_titles)], *figures]


_COUNTS = (
    CostColumn(
        "Parameters", "Weights and biases, trainable or frozen.", lambda n: n.cost.parameters
    ),
    CostColumn("Trainable", "The parameters that training changes.", lambda n: n.cost.trainable),
    CostColumn("Operations", "A multiply-add counts as two.", lambda n: n.cost.operations),
    CostColumn(
        "Weight memory",
        "Of parameters and running statistics.",
        lambda n: n.cost.weight_bytes,
        format_bytes,
    ),
    CostColumn(
        "Output memory", "Of the node's result.", lambda n: n.cost.output_bytes, format_bytes
    ),
)


def summary_sheet(summary: ModelSummary) -> CostSheet:
    sentences = ["For one example, in a forward pass as deployed."]
    if summary.is_upper_bound:
        sentences.append("A While counts at its most iterations.")
    if any(node.output is None for node in summary.nodes):
        sentences.append(f"The total leaves out what cannot run. {summary.obstacle}".strip())
    total = NodeCost((), "Total", "", None, summary.total)
    return CostSheet(summary.nodes, total, ("Node", "Type", "Output"), _COUNTS, " ".join(sentences))


def profile_sheet(profile: StepProfile) -> CostSheet:
    def measured(name: str) -> Callable[[NodeCost], float]:
        return lambda node: attrgetter(name)(profile.cost_at(node.path))

    def share(seconds: float) -> str:
        return cost_share_text(seconds, profile.cost_at(()).seconds)

    working = "The values and gradients that it stores. Later nodes reuse their room."
    state = "Its weights and running statistics, and the optimizer's moments for them."
    figures = (
        CostColumn("Share", "Of the step's time.", measured("seconds"), share),
        CostColumn("Time", "All three phases together.", measured("seconds"), duration_text),
        CostColumn("Forward", "Computing its value.", measured("forward"), duration_text),
        CostColumn("Backward", "Computing its gradients.", measured("backward"), duration_text),
        CostColumn("Update", "Changing its weights.", measured("update"), duration_text),
        CostColumn("Working memory", working, measured("working_bytes"), format_bytes),
        CostColumn("Weights and state", state, measured("state_bytes"), format_bytes),
    )
    device = profile.device.upper()
    batch = "" if profile.batch_size is None else f" with a batch of {profile.batch_size:,}"
    footnote = (
        f"One training step on {device}{batch}. Nodes that run as one kernel or loop share "
        f"its time. With reuse, working memory comes to {format_bytes(profile.arena_bytes)}."
    )
    total = NodeCost((), "Total", "", None)
    return CostSheet(profile.nodes, total, ("Node", "Type"), figures, footnote)


def duration_text(seconds: float) -> str:
    for size, unit in ((1, "s"), (1e-3, "ms")):
        if seconds >= size:
            return f"{seconds / size:,.2f} {unit}"
    return "< 0.1 µs" if 0 < seconds < 1e-7 else f"{seconds * 1e6:.1f} µs"


def cost_share_text(part: float, whole: float) -> str:
    share = part / whole if whole else 0
    return "< 1%" if 0 < share < 0.01 else f"{share:.0%}"
