"""Opens the model that the import dialog starts from, as a worker does it."""

from pathlib import Path

from gradloom.core.data.starter.pretrained import pretrained_start
from gradloom.core.data.starter.start import PretrainedStart
from gradloom.core.document.document import Document
from gradloom.core.exchange.files import open_model
from gradloom.core.exchange.hub.names import repository_name, title_of
from gradloom.core.formats import disk


def bytes_to_download(spec: str) -> int:
    from gradloom.core.exchange.hub.download import needed_for

    with disk.naming("open", spec):
        return needed_for(repository_name(spec)).size


def open_pretrained(spec: str | Path) -> PretrainedStart:
    return pretrained_start(open_model(spec).document, title_of(spec))


def pretrained_copy(document: Document, name: str) -> PretrainedStart:
    return pretrained_start(document.without_history(), name)
