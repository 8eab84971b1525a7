"""A setting that is marked for a sweep stays marked through edits, for as long as it can vary."""

from gradloom.core.document.document import Document
from gradloom.core.document.hyperparameters import (
    find_hyperparameter,
    hyperparameter_name,
    parse_distribution,
)
from gradloom.core.document.search_space import distribution_text
from gradloom.core.edits import fragments, grouping, interfaces
from gradloom.core.edits.rewiring import change_type
from gradloom.core.formats.document_file import decode_document, encode_document
from gradloom.core.formats.examples import open_document


def mark(document, name, text):
    hyperparameter = find_hyperparameter(document, name)
    document.search_space.put(hyperparameter, parse_distribution(document, hyperparameter, text))


def marks(document):
    """Which a saved file must give back."""
    ours, reopened = (
        {
            hyperparameter_name(d, hyperparameter): distribution_text(distribution)
            for hyperparameter, distribution in d.search_space.items()
        }
        for d in (document, decode_document(encode_document(document)))
    )
    assert ours == reopened
    return ours


def grouped():
    """One Call, 'block', whose 'layer' has its units marked."""
    document = Document()
    graph = document.graph
    source = graph.add_node("Input", settings={"shape": (2, 3)})
    layer = graph.add_node("Dense", "layer")
    graph.connect(source.id, layer.id, 0)
    mark(document, "layer.units", "4,8")
    return document, grouping.group(document, graph, [layer.id])


def test_a_copy_takes_the_marks_of_its_nodes_and_no_others():
    document, other = open_document("example:digits"), Document()
    first, second = document.graph.of_type("Dense")
    for name in (f"{first.name}.units", f"{second.name}.units", "batch_size"):
        mark(document, name, "4,8")
    copied = decode_document(encode_document(fragments.extract(document, [first.id])))
    fragments.insert(other, other.graph, copied, (0, 0))
    assert marks(other) == {f"{first.name}.units": "4,8"}


def test_marks_follow_a_subgraph_that_is_pasted_under_another_name():
    (document, call), other = grouped(), Document()
    mark(document, "block.subgraph", "block,wide")
    other.graph.add_subgraph("block")
    fragments.insert(other, other.graph, fragments.extract(document, [call]), (0, 0))
    assert marks(other) == {"block_2/layer.units": "4,8", "block.subgraph": "block_2,wide"}


def test_ungrouping_one_of_two_calls_leaves_both_layers_marked():
    document, call = grouped()
    interfaces.reuse(document, call, share=False)
    grouping.ungroup(document, call)
    assert marks(document) == {"block/layer.units": "4,8", "layer.units": "4,8"}


def test_a_renamed_subgraph_is_renamed_among_the_choices():
    document, _ = grouped()
    mark(document, "block.subgraph", "block,wide")
    interfaces.rename(document, "block", "narrow")
    assert marks(document) == {"narrow/layer.units": "4,8", "narrow.subgraph": "narrow,wide"}


def test_a_mark_stays_with_an_argument_that_changes_places():
    document = Document()
    subgraph = document.graph.add_subgraph("block")
    first, second = (subgraph.add_node("Argument", name).id for name in "ab")
    mark(document, "block/a.dtype", "float32,float64")
    interfaces.swap_ports(document, first, second)
    assert marks(document) == {"block/a.dtype": "float32,float64"}


def test_another_type_keeps_only_the_marks_that_suit_it():
    document = Document()
    layer = document.graph.add_node("MaxPool2D", "layer")
    mark(document, "layer.stride", "none,2")
    mark(document, "layer.padding", "0:2")
    change_type(document, layer.id, "Conv2D")
    assert marks(document) == {"layer.padding": "0:2"}
