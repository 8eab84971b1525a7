"""Prints a language model's text as it is written."""

from gradloom.app.cli.failures import UsageError
from gradloom.app.cli.output import print_json, warn
from gradloom.app.system.model_text import harmless
from gradloom.core.base.errors import DataError
from gradloom.core.document.document import Document
from gradloom.core.generation.decoding import Decoding


def checked_decoding(
    length: int | None, temperature: float | None, top_k: int | None, seed: int | None
) -> Decoding:
    try:
        return Decoding.given(length, temperature, top_k, seed)
    except DataError as error:
        raise UsageError(str(error)) from None


def print_text(
    document: Document, prompt: str, decoding: Decoding, device: str | None, as_json: bool
) -> None:
    from gradloom.core.generation.text import TextStream, language_model

    model = language_model(document, device or document.training.device, decoding.length)
    stream = TextStream(model, prompt, decoding)
    for warning in stream.warnings:
        warn(warning)
    if as_json:
        print_json(
            {
                "text": stream.finish(),
                "tokens": stream.count,
                "ended": stream.has_met_end,
                "seed": stream.seed,
                "warnings": stream.warnings,
            }
        )
        return
    try:
        print(harmless(prompt), end="", flush=True)
        for token in stream:
            print(harmless(token.text), end="", flush=True)
    finally:
        print()
