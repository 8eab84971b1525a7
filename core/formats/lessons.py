"""The lessons that come with Gradloom: graph files among the resources, named NN-name."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable

from gradloom.core.base.errors import FileError, suggestion
from gradloom.core.document.document import Document
from gradloom.core.document.lesson import FixedData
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
    """In the order in which to take them."""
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
    lesson, source, settings = document.lesson, document.data_source, document.training
    if lesson and source and not (lesson.data or lesson.allows_other_data):
        data = FixedData(source, settings.seed, settings.validation)
        document.lesson = replace(lesson, data=data)
    return document


def _files() -> dict[str, Traversable]:
    folder = files("gradloom.resources") / "lessons"
    found = sorted(folder.iterdir() if folder.is_dir() else (), key=lambda file: file.name)
    return {
        file.name.removesuffix(_SUFFIX).partition("-")[2]: file
        for file in found
        if file.name.endswith(_SUFFIX)
    }
