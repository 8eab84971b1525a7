"""Settles which model an export writes, so that a generator's is never a constant."""

from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.evaluation.hand_built import prediction_node
from gradloom.core.graph.flat import NOISE_TYPES
from gradloom.core.graph.generators import find_generator
from gradloom.core.training.sampling.extraction import extract_generator, with_samples_output
from gradloom.core.training.sampling.sampler import needed_data

_WHOLE_VAE = (
    "This is the whole VAE, which redraws its input without noise. To make samples, export its "
    "decoder: add --generator, or choose Export Generator in the window."
)


def model_to_export(
    document: Document, generator_only: bool, holds_training: bool
) -> tuple[Document, list[str]]:
    """The document, or what stands for it, with notes.

    A format that `holds_training` keeps a GAN's discriminator and losses.
    """
    found = find_generator(document.graph)
    if not generator_only and (found is None or not found.is_the_answer):
        _refuse_looped_noise(document)
        return document, [_WHOLE_VAE] * (found is not None and found.kind == "VAE")
    data = needed_data(document)
    alone = extract_generator(document, data)
    is_whole = found is not None and found.starts_from_noise and not generator_only
    if holds_training and is_whole and document.graph.losses():
        if not alone.has_untied:
            return with_samples_output(document, data).document, [alone.description]
        left_out = "Training is left out, as the noise is drawn in a block that shares its weights."
        return alone.document, [alone.description, left_out]
    return alone.document, [alone.description]


def _refuse_looped_noise(document: Document) -> None:
    """Noise inside a While has no Input that could stand for it."""
    graph = document.graph
    if (output := prediction_node(graph)) is None or not graph.of_type("While"):
        return
    needed = [graph.nodes[node_id] for node_id in graph.ancestors([output.id])]
    bodies = (graph.subgraphs.get(n.settings["body"]) for n in needed if n.type == "While")
    is_noisy = any(body and body.of_type(kind) for body in bodies for kind in NOISE_TYPES)
    if is_noisy and all(node.type != "Input" for node in needed):
        raise GraphError(
            f"'{output.name}' depends only on noise that is drawn inside a While, so its export "
            "would be a constant. Draw the noise outside, and pass it in.",
            [output.name],
        )
