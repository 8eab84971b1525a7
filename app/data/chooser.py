"""The list of data sources: none, the bundled sets, the public ones, or the user's own."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt

from gradloom.app.data.importing import Importing
from gradloom.app.data.toy_panel import ToyPanel
from gradloom.app.session.data_source import DataController, title_of
from gradloom.app.session.workspace import Workspace
from gradloom.app.system.text import tooltip
from gradloom.app.widgets.basics import Dropdown
from gradloom.core.base.errors import listed
from gradloom.core.data import BUNDLED
from gradloom.core.data.readers.downloads import DOWNLOADS
from gradloom.core.document.sources import BundledData, DataSource, FileData


class DataChooser(Dropdown):
    def __init__(
        self, workspace: Workspace, data: DataController, importing: Importing, toys: ToyPanel
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self._data = data
        self._importing = importing
        self._toys = toys
        self._sources: list[DataSource | None] = []
        self._on_pick: list[Callable[[], object]] = []
        self.setMaxVisibleItems(24)
        self.activated.connect(self._on_activated)
        data.updated.connect(self._refresh)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def pick(self, source: DataSource | None) -> None:
        """Choose a source. Choosing a set again keeps its rows, and opens the Data panel."""
        current = self._workspace.document.data_source
        if not isinstance(source, BundledData):
            self._data.choose(source)
            return
        is_again = isinstance(current, BundledData) and current.name == source.name
        self._data.choose(current if is_again else source)
        if is_again and self._toys.applies():
            self._toys.bring_up()

    def _refresh(self) -> None:
        current = self._data.chosen or self._workspace.document.data_source
        # A set keeps its one entry, whatever its noise, size or points.
        entry = BundledData(current.name) if isinstance(current, BundledData) else current
        sources = list(dict.fromkeys([None, *map(BundledData, BUNDLED), entry]))
        if sources != self._sources:
            self._sources = sources
            self._fill()
        self.setCurrentIndex(sources.index(entry))
        self.setToolTip(tooltip(_describe(current)[1]))

    def _fill(self) -> None:
        importing = self._importing
        self.clear()
        self._on_pick.clear()
        for source in self._sources:
            self._add(*_describe(source), partial(self.pick, source))
        for name, public in DOWNLOADS.items():
            self._add(f"{public.title}…", public.summary, partial(importing.import_public, name))
        self._add("Import a file…", "CSV, Excel, Parquet, NumPy or IDX.", importing.import_file)
        self._add(
            "Import a folder…",
            "Pictures or recordings, in a subfolder a class.",
            importing.import_folder,
        )
        if isinstance(self._sources[-1], FileData):
            self._add("Import options…", "Change the target, columns or split.", importing.reopen)

    def _add(self, title: str, summary: str, on_pick: Callable[[], object]) -> None:
        self.addItem(title)
        self.setItemData(self.count() - 1, tooltip(summary), Qt.ItemDataRole.ToolTipRole)
        self._on_pick.append(on_pick)

    def _on_activated(self, index: int) -> None:
        self._on_pick[index]()
        self._refresh()


def _describe(source: DataSource | None) -> tuple[str, str]:
    """A title and a sentence."""
    if source is None:
        return "None (stored values)", "Training repeats the values that the Inputs hold."
    if isinstance(source, FileData):
        origin, targets = source.origin, source.named("target")
        place = origin if isinstance(origin, Path) else title_of(origin)
        aim = f", to predict {listed(targets, 5)}" if targets else ""
        return title_of(origin), f"{place}{aim}."
    known = BUNDLED.get(source.name)
    return (known.title, known.describe(source)) if known else (source.name, "An unknown data set.")
