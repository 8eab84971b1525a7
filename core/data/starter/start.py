"""What every pretrained start offers, be it for pictures, measurements or text."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from gradloom.core.data.summary import DataSummary
from gradloom.core.document.document import Document
from gradloom.core.document.sources import FileData, PretrainedTokenizer, ReadOptions
from gradloom.core.document.state import TrainingSettings


@dataclass(frozen=True, eq=False)
class PretrainedStart(ABC):
    """A trained model that is ready for the user's data, with what it needs of that data."""

    document: Document
    input_id: int
    tokenizer: PretrainedTokenizer | None
    """What the data's source must read its texts with. None unless it takes text."""

    def reading(self, chosen: ReadOptions) -> ReadOptions:
        """The options with the model's own, where the user chose none."""
        return chosen

    @abstractmethod
    def require_fit(self, summary: DataSummary) -> None:
        """Raise a DataError unless the model can read this data, and learn to answer it."""

    @abstractmethod
    def add_head(self, source: FileData, summary: DataSummary, base: TrainingSettings) -> None:
        """Give the document itself its data, a head, a loss and training settings."""

    def fine_tuner(
        self, source: FileData, summary: DataSummary, base: TrainingSettings
    ) -> Document:
        """A new document that is ready to train. `base` has the summary's seed and share."""
        document = self.document.without_history()
        document.lesson = None  # its goals were for other data
        replace(self, document=document).add_head(source, summary, base)
        return document

    def notes_on(self, summary: DataSummary) -> tuple[str, ...]:
        """What had to be assumed."""
        return ()

    @abstractmethod
    def description(self, summary: DataSummary) -> str:
        """What `add_head` does, as a sentence."""


def lay_out_afresh(document: Document) -> None:
    """Forget where the top level's nodes are, unless a note stands among them."""
    if not any(note.subgraph is None for note in document.notes.values()):
        for node_id in document.graph.nodes:
            document.positions.put(node_id, None)
