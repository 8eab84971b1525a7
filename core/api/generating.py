"""The public function `generate`."""

import warnings
from typing import Any

from gradloom.core.api.compute_graph import ComputeGraph
from gradloom.core.api.functions import document_of
from gradloom.core.base.seeds import new_seed
from gradloom.core.generation.choice import gives_samples
from gradloom.core.generation.decoding import Decoding
from gradloom.core.generation.text import TextStream


def generate(
    graph: ComputeGraph,
    prompt: str | None = None,
    *,
    length: int | None = None,
    temperature: float | None = None,
    top_k: int | None = None,
    count: int | None = None,
    seed: int | None = None,
) -> Any:
    """From a language model, the prompt with up to `length` more tokens. From a VAE or a GAN, an
    array of `count` samples in the data's own units.

    A `temperature` of 0, or a `top_k` of 1, always takes the likeliest token. The same `seed`
    gives the same result.
    """
    has_text_options = any(given is not None for given in (prompt, length, temperature, top_k))
    if not gives_samples(document_of(graph), has_text_options, count is not None):
        return _text(graph, prompt, Decoding.given(length, temperature, top_k, seed))
    from gradloom.core.previews.samples.forms import as_numbers
    from gradloom.core.training.sampling.sampler import DEFAULT_COUNT, UNTRAINED, Sampler

    sampler = Sampler(document_of(graph))
    if sampler.is_untrained:
        warnings.warn(UNTRAINED, stacklevel=2)
    count, seed = DEFAULT_COUNT if count is None else count, new_seed() if seed is None else seed
    return as_numbers(sampler.draw(count, seed))


def _text(graph: ComputeGraph, prompt: str | None, decoding: Decoding) -> str:
    with graph._kept_plans.language_model(decoding.length) as model:
        stream = TextStream(model, "" if prompt is None else prompt, decoding)
        text = stream.finish()
    for warning in stream.warnings:
        warnings.warn(warning, stacklevel=3)
    return text
