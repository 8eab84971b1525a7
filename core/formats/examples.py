"""The example documents, which are ordinary graph files among the resources."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from gradloom.core.base.errors import FileError, suggestion
from gradloom.core.document.document import Document
from gradloom.core.formats.document_file import decode_document, load_document
from gradloom.core.formats.lessons import LESSON_PREFIX, open_lesson

EXAMPLE_PREFIX = "example:"


@dataclass(frozen=True)
class Example:
    """An example's name, title and summary."""

    name: str
    title: str
    summary: str


EXAMPLES: dict[str, Example] = {
    example.name: example
    for example in (
        Example("digits", "Handwritten digits", "Two layers learn to read 8 × 8 pixel digits."),
        Example("spirals", "Spirals", "Three layers untangle three interleaved spirals."),
        Example("xor", "XOR", "The smallest problem that needs a hidden layer."),
        Example("cnn", "Convolutional network", "Two convolutions tell four shapes apart."),
        Example("resnet", "Residual network", "One residual block, drawn once and called thrice."),
        Example("autoencoder", "Autoencoder", "Squeezes a digit into 8 numbers, and back."),
        Example("vae", "Variational autoencoder", "Two losses shape a code to draw digits from."),
        Example("gan", "GAN", "A generator learns to draw digits that fool a discriminator."),
        Example("lstm", "LSTM forecaster", "Reads a wave and predicts its next four steps."),
        Example("transformer", "Transformer", "Causal attention sorts digits, one at a time."),
        Example("text", "Text classifier", "Reads a message, and picks the team to answer it."),
        Example("gpt", "A small GPT", "Learns to tell little tales, one letter at a time."),
        Example("newton", "Newton's method", "A While loop finds square roots, and trains too."),
        Example("vanishing", "A vanishing gradient", "Eight sigmoid layers that fail to learn."),
        Example(
            "unstable", "An unstable loss", "A hand-built loss turns to NaN. One fix mends it."
        ),
        Example("broken", "A broken graph", "Two faults to find and mend with the Problems panel."),
    )
}


def bundled_name(spec: object) -> str | None:
    """The NAME in 'example:NAME' or 'lesson:NAME'; None for anything else."""
    is_bundled = isinstance(spec, str) and spec.startswith((EXAMPLE_PREFIX, LESSON_PREFIX))
    return str(spec).partition(":")[2] if is_bundled else None


def open_document(spec: str | Path) -> Document:
    """The document in a file, or the one that 'example:NAME' or 'lesson:NAME' names."""
    if (name := bundled_name(spec)) is None:
        return load_document(spec)
    if str(spec).startswith(LESSON_PREFIX):
        return open_lesson(name)
    if name not in EXAMPLES:
        raise FileError(
            f"There is no example '{name}'.{suggestion(name, EXAMPLES)} "
            f"The examples are {', '.join(EXAMPLES)}."
        )
    resource = files("gradloom.resources") / "examples" / f"{name}.gradloom.json"
    return decode_document(resource.read_bytes())
