"""Gives a text model's document its tokenizer, and a sentence model its pooling."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gradloom.core.base.errors import FileError
from gradloom.core.data.encoders.pretrained import stated_preprocessing
from gradloom.core.data.encoders.prose import ProseEncoder
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.hub_text import MASK, SENTENCE_EMBEDDING
from gradloom.core.data.starter.pooling import add_pooling
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import TEXT
from gradloom.core.edits.grouping import add_wired
from gradloom.core.exchange.hub.families.family import Family
from gradloom.core.exchange.hub.sentences import SentenceModules, read_modules
from gradloom.core.exchange.hub.tokenizer_files import has_tokenizer, read_tokenizer
from gradloom.core.tasks import LANGUAGE

_WRITES = "Give it a prompt in the Write panel."
_CLASSIFIES = "Type a sentence in the Try panel."
_LEARNS = "Import a table of texts to fine-tune it."


def add_text(document: Document, folder: Path, family: Family, labels: Sequence[str]) -> None:
    """`labels` are the classes of a whole text. What cannot be read becomes a note."""
    text = family.text
    assert text is not None
    if modules := _add_sentence_output(document, folder, family, text.longest):
        text = text._replace(longest=modules.longest)
    if not has_tokenizer(folder):
        return
    try:
        tokenizer, longest = read_tokenizer(folder, text, bool(modules and modules.is_lowercase))
    except FileError as error:
        family.notes.append(f"{error} So the model takes the ids of tokens, and no text.")
        return
    use = _WRITES if text.continues_text else _CLASSIFIES if labels else _LEARNS
    for note_id, note in list(document.notes.items()):
        document.notes.put(note_id, replace(note, text=f"{use} {note.text}"))
    if text.continues_text:
        encoder = ProseEncoder(TEXT, tokenizer, longest)
        document.preprocessing = Preprocessing(LANGUAGE.name, (encoder,))
    else:
        document.preprocessing = stated_preprocessing(TextEncoder(TEXT, tokenizer, longest), labels)


def _add_sentence_output(
    document: Document, folder: Path, family: Family, longest: int
) -> SentenceModules | None:
    graph = document.graph
    states, mask = map(graph.nodes.by_name.get, ("last_hidden_state", MASK))
    if states is None or mask is None:
        return None
    try:
        modules = read_modules(folder, longest)
    except FileError as error:
        family.notes.append(f"{error} So it gives a vector for each token, and none for a text.")
        return None
    if modules is not None:
        pooled = add_pooling(graph, modules.pooling, graph.parents(states.id)[0], mask.id)
        add_wired(graph, "Output", SENTENCE_EMBEDDING, [pooled])
    return modules
