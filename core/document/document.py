"""A document is everything that one file holds: a model, its curves and its runs."""

from typing import Any

from gradloom.core.document.curves import Curves
from gradloom.core.document.model import Model
from gradloom.core.document.runs import RunTable
from gradloom.core.graph.journal import JournalTable

_NO_CURVES = Curves()


class Document(Model):
    """The model that is being edited, with the history of its training."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__(seed)
        self.plotted: JournalTable[str, Curves] = JournalTable(self.journal)
        """Backs `curves`."""
        self.runs = RunTable(self.weights)

    def __getstate__(self) -> dict[str, Any]:
        # Pickling sends it to a worker at every edit, and workers have no use for its history.
        history = {"plotted": JournalTable(self.journal), "runs": RunTable(self.weights)}
        return self.__dict__ | history

    @property
    def curves(self) -> Curves:
        """The training that led to the present weights."""
        return self.plotted.get("curves", _NO_CURVES)

    @curves.setter
    def curves(self, curves: Curves) -> None:
        self.plotted.put("curves", curves)

    def copy(self) -> "Document":
        """An independent document. It shares the arrays, which are never changed in place."""
        copy = self.without_history()
        copy.plotted.put_all(self.plotted)
        copy.runs.put_all(self.runs)
        return copy

    def reset_training(self, keep_starts: bool = True) -> None:
        with self.journal.transaction():
            super().reset_training(keep_starts)
            self.curves = Curves()
