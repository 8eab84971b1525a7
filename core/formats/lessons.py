"""The lessons that come with Gradloom: graph files among the resources, named NN-name."""

import zlib
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from gradloom.core.base.errors import FileError, suggestion
from gradloom.core.data.encoding import FEATURES
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.document import Document
from gradloom.core.document.leaves import input_values
from gradloom.core.document.lesson import FixedData, Lesson
from gradloom.core.formats.document_file import decode_document
from gradloom.core.formats.graph_file.json_text import parse_text

LESSON_PREFIX = "lesson:"
_SUFFIX = ".gradloom.json"


@dataclass(frozen=True)
class LessonInfo:
    """A lesson's name, title and summary."""

    name: str
    title: str
    summary: str


@cache
def list_lessons() -> list[LessonInfo]:
    """The bundled lessons, in the order in which to take them."""
    entries = ((name, parse_text(file.read_bytes()).lesson) for name, file in _files().items())
    return [LessonInfo(name, entry.title, entry.summary) for name, entry in entries if entry]


def open_lesson(name: str) -> Document:
    """A lesson at its start, with its goals tied to the data and split that it comes with."""
    known = _files()
    if name not in known:
        raise FileError(
            f"There is no lesson {name!r:.80}.{suggestion(name, known)} "
            f"The lessons are {', '.join(known)}."
        )
    document = decode_document(known[name].read_bytes())
    document.lesson = document.lesson and with_fixed_data(document.lesson, document)
    return document


def with_fixed_data(lesson: Lesson, document: Document) -> Lesson:
    """The lesson tied to the document's data and split, unless it has some or allows any."""
    source, settings, graph = document.data_source, document.training, document.graph
    if lesson.data or lesson.inputs or lesson.allows_other_data:
        return lesson
    if source is None:
        return replace(lesson, inputs=input_checksums(document))
    feeds = input_feeds(graph)
    wired = [loss.id for loss in graph.losses() if len(graph.edges.into(loss.id)) > 1]
    seen = {feeds[node_id] for node_id in feeds.keys() & graph.ancestors(wired)}
    reconstructs = seen == {FEATURES} if seen else None
    return replace(lesson, data=FixedData(source, settings.seed, settings.validation, reconstructs))


def input_checksums(document: Document) -> dict[str, int]:
    """Of the stored values, by Input name. Without a data set, those are the data."""
    values = input_values(document).items()
    return {document.graph.nodes[n].name: zlib.crc32(array.tobytes()) for n, array in values}


def _files() -> dict[str, Traversable]:
    folder = files("gradloom.resources") / "lessons"
    found = sorted(folder.iterdir() if folder.is_dir() else (), key=lambda file: file.name)
    return {
        file.name.removesuffix(_SUFFIX).partition("-")[2]: file
        for file in found
        if file.name.endswith(_SUFFIX)
    }
