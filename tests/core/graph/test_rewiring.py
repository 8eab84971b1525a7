import numpy as np
import pytest

from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.edits.rewiring import change_type, dissolve, kindred_types
from gradloom.core.graph.keys import LeafKey
from gradloom.core.ir.types import TensorType
from gradloom.core.lowering.node_suggestions import port_for
from gradloom.core.nodes import NODE_TYPES
from gradloom.core.nodes.search import match_type

ROWS = TensorType(("batch", 64), "float32")
IMAGES = TensorType(("batch", 3, 8, 8), "float32")
LABELS = TensorType(("batch",), "int64")


def chain(*types):
    document = Document()
    ids = [document.graph.add_node(name).id for name in ("Input", *types)]
    for node_id in ids[1:]:
        document.graph.connect(node_id - 1, node_id, 0)
    return document


@pytest.mark.parametrize(
    ("query", "best"),
    [
        *[("Linear", "Dense"), ("fc", "Dense"), ("SiLU", "Swish"), ("nll", "CrossEntropy")],
        *[("conv", "Conv2D"), ("BN", "BatchNorm"), ("dot", "MatMul"), ("view", "Reshape")],
        *[("dnese", "Dense"), ("sofmax", "Softmax"), ("atention", "MultiHeadAttention")],
        *[("batch norm", "BatchNorm"), ("leaky_relu", "LeakyReLU"), ("rleu", "ReLU")],
    ],
)
def test_a_type_is_found_by_other_names_and_with_slips(query, best):
    hits = {name: hit for name, kind in NODE_TYPES.items() if (hit := match_type(query, kind))}
    assert min(hits, key=hits.get) == best


@pytest.mark.parametrize(
    ("type_name", "carried", "port"),
    [
        *[("Conv2D", IMAGES, 0), ("Conv2D", ROWS, None), ("LSTM", ROWS, None)],
        *[("Dense", LABELS, None), ("Embedding", LABELS, 0), ("Embedding", ROWS, None)],
        *[("CrossEntropy", ROWS, 0), ("CrossEntropy", LABELS, 1), ("MatMul", ROWS, 0)],
        *[("Element", (ROWS, LABELS), 0), ("ReLU", (ROWS, LABELS), None), ("Input", ROWS, None)],
    ],
)
def test_a_type_fits_at_the_port_that_takes_the_wire(type_name, carried, port):
    assert port_for(NODE_TYPES[type_name], carried) == port


@pytest.mark.parametrize("order", [1, -1])
def test_dissolving_a_run_of_nodes_joins_its_ends(order):
    document = chain("ReLU", "Tanh", "Dense", "Output")
    dissolve(document, [1, 2, 3][::order])
    assert [(edge.source, edge.target) for edge in document.graph.edges.values()] == [(0, 4)]


def test_a_changed_type_keeps_the_settings_and_weights_that_fit():
    document = chain("BatchNorm", "LeakyReLU")
    document.set_settings(1, {"eps": 0.5})
    document.graph.rename(1, "norm")
    for part in ("weight", "running_mean"):
        document.values.put(LeafKey(1, part), np.full(2, 3, "float32"))
    change_type(document, 1, "LayerNorm")
    change_type(document, 2, "ELU")
    assert document.graph.find("norm").settings["eps"] == 0.5
    assert document.graph.find("ELU_1").settings == {"alpha": 1.0}
    assert list(document.values) == [LeafKey(1, "weight")]


def test_a_type_without_room_for_the_wires_is_refused():
    document = chain("Add")
    document.graph.connect(0, 1, 1)
    assert "Mul" in kindred_types(document.graph, 1)
    with pytest.raises(GraphError, match="cannot become"):
        change_type(document, 1, "Neg")
