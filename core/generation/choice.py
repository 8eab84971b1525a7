"""Tells whether a model generates text or samples, and refuses a request for the other."""

from gradloom.core.base.errors import GraphError
from gradloom.core.document.document import Document
from gradloom.core.graph.generators import find_generator


def gives_samples(document: Document, has_text_options: bool, has_sample_options: bool) -> bool:
    found = find_generator(document.graph)
    if found is not None and has_text_options:
        raise GraphError(
            f"This {found.kind} draws samples, and writes no text. Give a count, and no prompt, "
            "length, temperature or top-k."
        )
    return found is not None or has_sample_options
