"""A node's setting in the inspector, with its mark."""

from PySide6.QtWidgets import QGridLayout, QWidget

from gradloom.app.sweeps.marking import VariationField, VaryButton, mark, unmark
from gradloom.app.workspace import Workspace
from gradloom.core.graph.variations import Knob


class SettingRow(QWidget):
    """While the setting is marked, its range or list stands beneath the editor."""

    def __init__(self, workspace: Workspace, knob: Knob, editor: QWidget) -> None:
        super().__init__()
        self._workspace, self._knob = workspace, knob
        self._variation: VariationField | None = None
        self.button = VaryButton(workspace, knob)
        self.button.clicked.connect(self._toggle)
        self.button.toggled.connect(self._show_variation)
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(3)
        self._grid.setColumnStretch(0, 1)
        self._grid.addWidget(editor, 0, 0)
        self._grid.addWidget(self.button, 0, 1)
        self._show_variation(self.button.isChecked())

    def _toggle(self) -> None:
        self.button.setFocus()  # commits a value that is still being typed
        if self.button.isChecked():
            unmark(self._workspace, self._knob)
        else:
            mark(self._workspace, [self._knob])
            if self._variation is not None:
                self._variation.start_typing()

    def _show_variation(self, is_marked: bool) -> None:
        if is_marked:
            self._variation = VariationField(self._workspace, self._knob)
            self._grid.addWidget(self._variation, 1, 0)
            self.setTabOrder(self.button, self._variation.field)
            self._variation.show()
        elif self._variation is not None:
            self._variation.field.blockSignals(True)  # or losing the focus would mark it again
            self._variation.hide()
            self._variation.deleteLater()
            self._variation = None
