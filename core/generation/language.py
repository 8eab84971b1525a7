"""What makes a document a language model."""

from gradloom.core.base.errors import GraphError, listed
from gradloom.core.data import Dataset, DataSummary
from gradloom.core.data.encoders.prose import ProseEncoder, prose_encoder
from gradloom.core.document.document import Document
from gradloom.core.document.sources import FileData
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.lowering.lower import lower


def language_encoder(
    document: Document, data: Dataset | DataSummary | None = None
) -> ProseEncoder | None:
    """The encoder of a model's running text. Until it has trained, only its data may have one."""
    return prose_encoder(document.preprocessing if data is None else data.preprocessing)


def is_language_model(document: Document, data: DataSummary | None = None) -> bool:
    """Whether it reads running text. Its graph may still be unfinished."""
    source = document.data_source
    has_text = isinstance(source, FileData) and source.is_language
    return has_text or language_encoder(document, data) is not None


def language_ends(graph: GraphModel) -> tuple[NodeRecord, NodeRecord]:
    """The Input that takes the tokens, and the node that gives the logits."""
    if (output := graph.output_node()) is None:
        raise GraphError("To write text, the graph needs an Output for the next token's logits.")
    needed = graph.ancestors([output.id])
    inputs = [node for node in graph.of_type("Input") if node.id in needed]
    names = [node.name for node in inputs]
    if len(inputs) != 1:
        lower(graph, training=False, only=needed).require(needed)  # a missing wire says more
        raise GraphError(
            f"To write text, '{output.name}' must depend on one Input, the tokens. "
            f"It depends on {listed(names) or 'none'}.",
            [output.name, *names],
        )
    if len(inputs[0].settings["shape"]) != 2:
        raise GraphError(
            f"To write text, the Input '{names[0]}' must take tokens as (batch, steps).", names
        )
    return inputs[0], output
