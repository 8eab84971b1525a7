"""Exports a document as PyTorch source, and its weights as safetensors."""

import sys
from contextlib import suppress

import numpy as np

from gradloom.core.base.errors import GradloomError, GraphError
from gradloom.core.base.limits import require_memory
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import required_value
from gradloom.core.document.sources import FileData
from gradloom.core.evaluation.decision import decision_of
from gradloom.core.exchange.outcomes import Exported
from gradloom.core.exchange.pytorch.listing import EMPTY, Subject, assemble
from gradloom.core.exchange.pytorch.model import Classes, write_classes
from gradloom.core.exchange.sounds import sound_loader
from gradloom.core.exchange.texts import hub_tokenizer_metadata, tokenizer_metadata
from gradloom.core.exchange.threshold_notes import UNREADABLE, left_out
from gradloom.core.ir.types import tensor_bytes
from gradloom.core.lowering.budget import require_room
from gradloom.core.lowering.lowered import Leaf

_IMPORTED = {
    "torch",
    "numpy",
    "safetensors",
    "tokenizers",
    "soundfile",
    "soxr",
    *sys.stdlib_module_names,
}
_COPIES = 3  # the arrays, the bytes of each, and the file's


def write_pytorch(document: Document, name: str) -> Exported:
    subject, notes = _subject(document)
    classes = _complete_classes(subject)
    stem = name[:-3] if name.lower().endswith(".py") else name
    if stem in _IMPORTED:
        notes.append(f"This file hides Python's module '{stem}'. Export it under another name.")
    if decision_of(document) is None:
        notes += left_out(document.threshold, UNREADABLE)
    else:
        notes.append(
            f"The script's classify(model(...)) applies the threshold: {document.threshold}."
        )
    if subject.hub_text or tokenizer_metadata(subject.preprocessing):
        notes.append(
            "The script needs the tokenizers library. The tokenizer is kept with the weights."
        )
    if subject.preprocessing and sound_loader(subject.preprocessing.features):
        notes.append("The script reads recordings with the soundfile and soxr libraries.")
    files = {
        name if stem != name else f"{stem}.py": assemble(subject, classes).source.encode(),
        f"{stem}.safetensors": _state_dict(document, subject, classes),
    }
    return Exported(files, notes)


def write_safetensors(document: Document, name: str) -> Exported:
    """The state dict of the module that `write_pytorch` writes."""
    subject, _ = _subject(document)
    weights = _state_dict(document, subject, _complete_classes(subject))
    notes = left_out(document.threshold, "The file holds only weights, and no threshold.")
    return Exported({name: weights}, notes)


def _subject(document: Document) -> tuple[Subject, list[str]]:
    """What the source depends on. The data is read only for what the document does not say."""
    inputs = [node.settings for node in document.graph.of_type("Input")]
    is_open = any(
        not given["dtype"] or any(isinstance(length, str) for length in given["shape"][1:])
        for given in inputs
    )
    is_unfitted = isinstance(document.data_source, FileData) and not document.kept_preprocessing
    if document.data_source is not None and (is_open or is_unfitted):
        from gradloom.core.data import load_dataset

        with suppress(GradloomError):
            data = load_dataset(document).summary
            return Subject.of(document, data.types(document.graph), data.preprocessing), []
    subject = Subject.of(document)
    lacks = is_unfitted and subject.preprocessing is None
    return subject, ["The data could not be read, so its preprocessing is left out."] * lacks


def _complete_classes(subject: Subject) -> Classes:
    if not subject.graph.nodes:
        raise GraphError(EMPTY)
    classes = write_classes(subject.graph, subject.types)
    if classes.obstacles:
        raise classes.obstacles[0]
    return classes


def _state_dict(document: Document, subject: Subject, classes: Classes) -> bytes:
    from safetensors.numpy import save

    leaves = [w.source for w in classes.weights.values() if isinstance(w.source, Leaf)]
    require_room(leaves)
    require_memory(_COPIES * sum(tensor_bytes(leaf.type) for leaf in leaves), "Writing the weights")
    tensors = {}
    for key, weight in classes.weights.items():
        source = weight.source
        stored = required_value(document, source) if isinstance(source, Leaf) else source
        tensors[key] = np.asarray(weight.arrange(stored), order="C")
    carried = tokenizer_metadata(subject.preprocessing) | hub_tokenizer_metadata(document)
    return save(tensors, {"format": "pt"} | carried)
