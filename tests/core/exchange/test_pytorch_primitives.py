"""The PyTorch export of a type without a translation, tried on built-in ones that lose theirs."""

import numpy as np
import pytest

from gradloom.core import ComputeGraph, GraphError
from gradloom.core.exchange.pytorch import write_pytorch
from gradloom.core.exchange.pytorch.modules import TRANSLATIONS
from tests.core.exchange.pytorch_loading import load, run
from tests.core.nodes.cases import CASES

_TYPES = {
    *("Dense", "Embedding", "Conv2D", "MaxPool2D", "AvgPool2D", "BatchNorm", "MultiHeadAttention"),
    *("GELU", "SELU", "HardSwish", "Rsqrt", "Ceil", "Pow", "Div", "Maximum", "NotEqual", "Max"),
    *("ArgMin", "CumSum", "SliceRange", "BroadcastInDim", "Pad", "OneHot", "CrossEntropy"),
    "BinaryCrossEntropy",
}
_LAST_CASES = {
    case.type: case
    for case in CASES
    if case.type in _TYPES
    and not any(str(getattr(x, "dtype", "")).startswith("uint") for x in case.operands)
}


@pytest.mark.parametrize("case", _LAST_CASES.values(), ids=_LAST_CASES)
def test_primitives_give_the_same_numbers(case, monkeypatch):
    monkeypatch.delitem(TRANSLATIONS, case.type)
    g, _ = case.build("float64")
    graph = g._document.graph
    g._document.remove_nodes(node.id for node in graph.of_type("Output"))
    g.add_output("it")
    g.forward(training=False)
    needed = graph.ancestors([graph.find("it").id])
    inputs = [g[node.name].value for node in graph.of_type("Input") if node.id in needed]
    np.testing.assert_allclose(run(load(g)[0], *inputs), g["it"].value, 1e-7, 1e-9, strict=True)


def test_a_primitive_that_cannot_be_written_is_refused_by_name(monkeypatch):
    monkeypatch.delitem(TRANSLATIONS, "GRU")
    g = ComputeGraph()
    g.add_output(g.add_node("GRU", g.add_input(("batch", 3, 2)), name="reader"))
    with pytest.raises(GraphError, match="'reader' uses Loop"):
        write_pytorch(g._document, "model.py")
