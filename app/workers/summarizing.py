"""The model summary, as a call for the analyst's process."""

from collections.abc import Mapping

from gradloom.app.workers.analyst import Analyst
from gradloom.core.analysis.costs import ModelSummary, summarize
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.types import TensorType


def summarize_graph(_: Analyst, graph: GraphModel, types: Mapping[int, TensorType]) -> ModelSummary:
    return summarize(graph, types)
