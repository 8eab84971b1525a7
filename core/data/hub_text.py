"""A text model as it comes from the Hub, whose Inputs are ids, a mask and token types.

Data feeds a text model nothing but ids. So before such a model reads texts, a copy of it is made
to work out the other two for itself.
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gradloom.core.base.errors import DataError, GraphError
from gradloom.core.data.encoders.one_hot import OneHotEncoder
from gradloom.core.data.encoders.prose import ProseEncoder
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.readers.files import naming, read_table
from gradloom.core.data.readers.frames import Readable
from gradloom.core.data.table import AmbiguityError, Column, Table, fold
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import SavedEncoder
from gradloom.core.document.sources import ReadOptions
from gradloom.core.edits.grouping import add_wired
from gradloom.core.graph.model import GraphModel
from gradloom.core.graph.records import NodeRecord
from gradloom.core.ir.program import Value
from gradloom.core.lowering.lower import lower

IDS, MASK, TYPES = "input_ids", "attention_mask", "token_type_ids"
SENTENCE_EMBEDDING = "sentence_embedding"
"""The Output of a sentence model that has one vector for each text."""

_ARRAY_FILES, _TEXT_FILES = (".npy", ".npz"), (".txt", ".md")
_A_TEXT_A_LINE = ReadOptions(separator="\t", header=0)


def hub_encoder(document: Document) -> TextEncoder | ProseEncoder | None:
    """The encoder of a Hub model that has been given no data. None for any other document."""
    fitted = document.preprocessing
    if fitted is None or document.data_source is not None or not _input(document.graph, IDS):
        return None
    first = fitted.features[0]
    return first if isinstance(first, TextEncoder | ProseEncoder) else None


def taking_text(document: Document) -> Document:
    """For a Hub model, a copy with one Input, whose Output is for whole texts if any is.

    Its nodes keep their ids. Any other document comes back as it is.
    """
    if not isinstance(encoder := hub_encoder(document), TextEncoder):
        return document
    copy = document.without_history()
    graph = copy.graph
    derive_from_ids(copy, encoder.padding)
    copy.set_settings(graph.nodes.by_name[IDS].id, {"feed": "features", "padding": encoder.padding})
    if SENTENCE_EMBEDDING in graph.nodes.by_name:
        copy.remove_nodes([n.id for n in graph.of_type("Output") if n.name != SENTENCE_EMBEDDING])
    return copy


class FileReading(NamedTuple):
    """The document that answers for a file, how that is read, and notes on the choices."""

    document: Document
    reading: ReadOptions
    notes: list[str]


def for_file(
    document: Document, origin: Readable, reading: ReadOptions | None, target: str | None = None
) -> FileReading:
    """The document and options with which a file is read. Only a Hub model changes them.

    The file holds its ids, or else texts in a column of any name. `target` names the answers.
    """
    encoder, reading = hub_encoder(document), reading or ReadOptions()
    suffix = origin.suffix.lower() if isinstance(origin, Path) else ""
    if encoder is None or (isinstance(encoder, ProseEncoder) and suffix in _TEXT_FILES):
        return FileReading(document, reading, [])
    if isinstance(encoder, ProseEncoder) or suffix in _ARRAY_FILES:
        return FileReading(_taking_ids(document), reading, [])
    copy, fitted = taking_text(document), document.preprocessing
    assert fitted is not None
    _require_answer_a_text(copy)
    reading = _settled(origin, reading, is_list=suffix in _TEXT_FILES)
    table = read_table(origin, reading, is_table=True)
    with naming(origin):
        column, notes = _text_column(table, encoder.name, target)
        targets = tuple(_as_in_file(classes, table, column, target) for classes in fitted.targets)
    features = (replace(encoder, name=column.name),)
    copy.preprocessing = replace(fitted, features=features, targets=targets)
    return FileReading(copy, reading, notes)


def _settled(origin: Readable, reading: ReadOptions, is_list: bool) -> ReadOptions:
    """The options for a file of nothing but texts, in which no cell shows where a header is.

    One that `is_list` has a text in each line, commas and all, unless it is plainly a table.
    """
    is_list = is_list and reading == ReadOptions()
    try:
        has_header = bool(read_table(origin, reading).reading.header)
    except DataError as error:
        has_header = False
        if isinstance(error, AmbiguityError) and error.option == "header" and not is_list:
            names = read_table(origin, named := replace(reading, header=1), is_table=True).names
            return named if all(name.isidentifier() for name in names) else reading
    return _A_TEXT_A_LINE if is_list and not has_header else reading


def as_exported(document: Document) -> Document:
    """A Hub model of whole texts keeps the Inputs of transformers, which no one column feeds."""
    return _taking_ids(document) if isinstance(hub_encoder(document), TextEncoder) else document


def _taking_ids(document: Document) -> Document:
    copy = document.without_history()
    copy.preprocessing = None
    return copy


def _require_answer_a_text(document: Document) -> None:
    graph = document.graph
    if (output := graph.output_node()) is None:
        return
    result = lower(graph, training=False, only=[output.id]).results.get((output.id,))
    if isinstance(result, Value) and "time" in result.shape:
        raise GraphError(
            "The model answers for each token, and not for a whole text. To teach it your own "
            "classes, start from it with 'gradloom new DATA --from MODEL'. For its answers as "
            "they are, give the tokens' ids as an npz file."
        )


def _text_column(table: Table, usual: str, target: str | None) -> tuple[Column, list[str]]:
    """The column of the usual name, or else the one with the longest texts."""
    if (named := table.find(usual)) is not None:
        return named, []
    answers = table.find(target) if target else None
    worded = [c for c in table.columns if c.has_labels and c.labels and c is not answers]
    if not worded:
        raise DataError("The model reads texts, but no column holds any.")
    longest = max(worded, key=lambda column: sum(map(len, column.labels)) / len(column.labels))
    note = f"The model reads column {longest.name!r:.80}. To choose another, name it '{usual}'."
    return longest, [note] * any(c.kind == "text" and c is not longest for c in worded)


def _as_in_file(
    classes: SavedEncoder, table: Table, texts: Column, target: str | None
) -> SavedEncoder:
    """The classes under the name of the file's column of right answers, if it has one."""
    others = [column for column in table.columns if column is not texts]
    known = set(map(fold, classes.classes))
    found = table.require([target]) if target else []
    found += [c for c in others if c.has_labels and known.intersection(map(fold, c.labels))]
    return replace(classes, name=found[0].name) if found else classes


def with_numbered_classes(found: FileReading, origin: Readable) -> FileReading:
    """A Hub classifier with its classes by number, if the file's right answers are so given."""
    document, fitted = found.document, found.document.preprocessing
    if fitted is None or not fitted.targets or hub_encoder(document) is None:
        return found
    (classes,) = fitted.targets
    assert isinstance(classes, OneHotEncoder)
    answers = read_table(origin, found.reading, is_table=True).find(classes.name)
    if answers is None or not answers.is_number or all(map(str.isdecimal, classes.labels)):
        return found
    numbers, copy = tuple(map(str, range(len(classes.labels)))), document.without_history()
    copy.preprocessing = replace(fitted, targets=(replace(classes, labels=numbers),))
    meanings = [f"{number} is {label}" for number, label in enumerate(classes.labels[:5])]
    note = f"The file numbers the classes. To the model, {', '.join(meanings)}."
    return FileReading(copy, found.reading, [*found.notes, note])


def derive_from_ids(document: Document, padding: int) -> int:
    """Replace the Inputs of the mask and the token types by nodes. Gives the node of the mask."""
    graph = document.graph
    ids = graph.nodes.by_name[IDS].id
    if types := _input(graph, TYPES):
        _replace(document, types, add_wired(graph, "Constant", "one text", dtype="int64"))
    mask = add_padding_mask(graph, ids, padding)
    if given := _input(graph, MASK):
        _replace(document, given, mask)
    return mask


def add_padding_mask(graph: GraphModel, ids: int, padding: int) -> int:
    filler = add_wired(graph, "Constant", "padding", value=padding, dtype="int64")
    return add_wired(graph, "NotEqual", "mask", [ids, filler])


def _input(graph: GraphModel, name: str) -> NodeRecord | None:
    node = graph.nodes.by_name.get(name)
    return node if node is not None and node.type == "Input" else None


def _replace(document: Document, old: NodeRecord, new: int) -> None:
    for edge in document.graph.edges.out_of(old.id):
        document.graph.connect(new, edge.target, edge.port)
    document.remove_nodes([old.id])
