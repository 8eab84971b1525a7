"""The list from which the headline metric is chosen, in the training options and for a sweep."""

from dataclasses import replace

from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.basics import Dropdown, named
from gradloom.core.document.document import Document
from gradloom.core.document.sources import FileData
from gradloom.core.tasks import METRICS, TASKS, Metric, metrics_of

METRIC_HELP = "What results lead with, and what sweeps\nand patience go by once it is chosen."
_AUTOMATIC = "Automatic"


class MetricChoice(Dropdown):
    """Shows and sets the document's metric. It offers those that serve the document's task."""

    def __init__(self, workspace: Workspace, object_name: str) -> None:
        super().__init__()
        named(self, object_name, "Metric", METRIC_HELP.replace("\n", " "))
        self._workspace = workspace
        self.activated.connect(self._choose)

    def refresh(self) -> None:
        document = self._workspace.document
        chosen = document.training.metric
        names = list(dict.fromkeys([None, *(m.name for m in _offered(document)), chosen]))
        if names != [self.itemData(index) for index in range(self.count())]:
            self.clear()
            for name in names:
                self.addItem(_AUTOMATIC if name is None else METRICS[name].title, name)
        self.setCurrentIndex(names.index(chosen))

    def _choose(self) -> None:
        document, name = self._workspace.document, self.currentData()

        def change() -> None:
            document.training = replace(document.training, metric=name)

        self._workspace.edit("Set metric", change)
        self.refresh()


def _offered(document: Document) -> list[Metric]:
    """All of them, if neither the data nor a loss tells the task."""
    source, fitted = document.data_source, document.preprocessing
    if task := (isinstance(source, FileData) and source.task) or (fitted and fitted.task):
        return metrics_of(TASKS[task])
    own = (loss.declaration.metric for loss in document.graph.losses() if loss.declaration)
    if (first := next(filter(None, own), None)) is None:
        return list(METRICS.values())
    return metrics_of(METRICS[first.name].tasks[0])
