"""Prints a language model's text as it is written."""

from gradloom.app.cli.failures import UsageError
from gradloom.core.base.errors import DataError, GraphError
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
    raise GraphError("This model is not a language model.")
