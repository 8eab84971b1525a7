"""The banner that says why the document's data is not loaded, and offers what would help."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton

from gradloom.app.data.importing import Importing
from gradloom.app.session.data_source import DataController, is_there, title_of
from gradloom.app.system.text import elided, tooltip
from gradloom.app.widgets.basics import IconLabel, label, named
from gradloom.app.widgets.icons import severity_icon
from gradloom.core.data.readers.downloads import DOWNLOADS, is_downloaded


class DataBanner(QFrame):
    def __init__(self, data: DataController, importing: Importing) -> None:
        super().__init__()
        named(self, "data_banner", "The data is not loaded")
        self._data = data
        self._importing = importing
        sign = IconLabel(18, severity_icon("warning"))
        self._text = named(label(wrap=True), "data_problem", "Why")
        self._text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._locate = named(QPushButton(), "locate_data", "Locate the data")
        self._locate.setProperty("primary", True)
        self._change = named(QPushButton("Import Options…"), "change_import", "Import options")
        retry = named(QPushButton("Try Again"), "read_again", "Read the data again")
        self._locate.clicked.connect(importing.locate)
        self._change.clicked.connect(importing.reopen)
        retry.clicked.connect(data.read_again)
        row = QHBoxLayout(self)
        row.setContentsMargins(10, 6, 8, 6)
        row.addWidget(sign)
        row.addWidget(self._text, 1)
        for button in (self._locate, self._change, retry):
            row.addWidget(button)
        data.updated.connect(self._refresh)
        self.hide()

    def _refresh(self) -> None:
        problem, source = self._data.problem, self._importing.source
        self.setVisible(bool(problem) and not self._data.request.is_waiting)
        if not problem:
            return
        origin = source.origin if source else None
        if isinstance(origin, Path):
            is_absent, state, cure = not is_there(origin), "cannot be found", "Locate…"
        else:
            name = origin.name if origin else ""
            is_absent = name in DOWNLOADS and not is_downloaded(name)
            state, cure = "is not on this computer", "Download…"
        self._text.setToolTip(tooltip(problem))
        if is_absent and origin is not None:
            can_predict = " The model can still predict." * self._importing.can_predict
            problem = f"The data, {title_of(origin)}, {state}.{can_predict}"
        self._text.setText(elided(problem, 300))
        self._locate.setText(cure)
        self._locate.setVisible(is_absent or isinstance(origin, Path))
        self._change.setVisible(source is not None and not is_absent)
