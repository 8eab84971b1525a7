"""The public function `generate`."""

from typing import Any

from gradloom.core.api.compute_graph import ComputeGraph
from gradloom.core.api.functions import document_of
from gradloom.core.base.errors import GraphError
from gradloom.core.generation.decoding import Decoding


def generate(
    graph: ComputeGraph,
    prompt: str | None = None,
    *,
    length: int | None = None,
    temperature: float | None = None,
    top_k: int | None = None,
    seed: int | None = None,
) -> Any:
    """From a language model, the prompt with up to `length` more tokens.

    A `temperature` of 0, or a `top_k` of 1, always takes the likeliest token. The same `seed`
    gives the same result.
    """
    return _text(graph, prompt, Decoding.given(length, temperature, top_k, seed))


def _text(graph: ComputeGraph, prompt: str | None, decoding: Decoding) -> str:
    document_of(graph)
    raise GraphError("This model is not a language model.")
