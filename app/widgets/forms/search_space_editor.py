"""The editors of the search space: a setting's row, its Vary button and its distribution."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import QSize, Qt, QTimer
from PySide6.QtWidgets import QGridLayout, QLineEdit, QScrollArea, QToolButton, QWidget

from gradloom.app.session.sweeps.suggestions import suggested_distribution
from gradloom.app.session.workspace import Workspace
from gradloom.app.system.text import elided, tooltip
from gradloom.app.widgets.basics import LARGEST_INT, label, named, shrink_font
from gradloom.app.widgets.icons import icon
from gradloom.app.widgets.theme import theme
from gradloom.core.base.errors import GradloomError
from gradloom.core.document.hyperparameters import (
    hyperparameter_name,
    hyperparameter_setting,
    parse_distribution,
)
from gradloom.core.document.search_space import Hyperparameter, distribution_text

SYNTAX = "Type a list, 16,32,64, or a range, 0:0.5 or 1e-4:0.1:log."
_ICON = "arrow-expand-horizontal"
_LAYOUT_MILLISECONDS = 30


def start_varying(workspace: Workspace, hyperparameters: Iterable[Hyperparameter]) -> None:
    """Add hyperparameters to the search space, as one undo step."""
    document = workspace.document
    if new := [
        hyperparameter
        for hyperparameter in hyperparameters
        if hyperparameter not in document.search_space
    ]:
        suggested = {
            hyperparameter: suggested_distribution(document, hyperparameter)
            for hyperparameter in new
        }
        workspace.edit(f"Vary {new[-1].setting}", lambda: document.search_space.put_all(suggested))


def stop_varying(workspace: Workspace, hyperparameter: Hyperparameter) -> None:
    search_space = workspace.document.search_space
    if hyperparameter in search_space:
        workspace.edit(
            f"Stop Varying {hyperparameter.setting}", lambda: search_space.put(hyperparameter, None)
        )


class VaryButton(QToolButton):
    """A button that is lit while its setting is in the search space. Its owner handles clicks."""

    def __init__(self, workspace: Workspace, hyperparameter: Hyperparameter) -> None:
        super().__init__()
        named(self, f"vary_{hyperparameter.setting}", f"Vary {hyperparameter.setting} in a sweep")
        self._workspace, self._hyperparameter = workspace, hyperparameter
        self.setProperty("role", "vary")
        self.setCheckable(True)
        self.setIconSize(QSize(12, 12))
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        workspace.changed.connect(self._refresh)
        workspace.opened.connect(self._refresh)
        self.toggled.connect(self._show_icon)
        self._show_icon(False)
        self._refresh()

    def nextCheckState(self) -> None:
        """Do nothing, since only the document checks the button."""

    def _show_icon(self, is_marked: bool) -> None:
        self.setIcon(icon(_ICON, theme().on_accent if is_marked else theme().faint))

    def _refresh(self) -> None:
        distribution = self._workspace.document.search_space.get(self._hyperparameter)
        self.setChecked(distribution is not None)
        text = f"Vary {self._hyperparameter.setting} in a sweep"
        if distribution is not None:
            text = f"A sweep varies this: {elided(distribution_text(distribution), 80)}"
        self.setToolTip(tooltip(text))


class DistributionField(QWidget):
    """The field for a range or list. Refused text stays in it, with the reason beneath."""

    def __init__(self, workspace: Workspace, hyperparameter: Hyperparameter) -> None:
        super().__init__()
        self._workspace, self._document, self.hyperparameter = (
            workspace,
            workspace.document,
            hyperparameter,
        )
        self._shown = ""
        name = hyperparameter_name(self._document, hyperparameter)
        self.field = named(
            QLineEdit(maxLength=LARGEST_INT), f"variation_{name}", f"Values of {name}", SYNTAX
        )
        self.field.setProperty("role", "variation")
        self.reason = named(label(role="reason", wrap=True), f"reason_{name}", "Refusal")
        self.reason.hide()
        self.grid = QGridLayout(self)
        self.grid.setContentsMargins(0, 0, 0, 0)
        self.grid.setSpacing(2)
        self.grid.addWidget(self.field, 0, 0)
        self.grid.addWidget(shrink_font(self.reason), 1, 0, 1, -1)
        self.field.editingFinished.connect(self.commit)
        workspace.changed.connect(self._refresh)
        self._refresh()

    def start_typing(self) -> None:
        self.field.setFocus()
        self.field.selectAll()
        self._reveal_soon()

    def commit(self) -> bool:
        """Store the text, and return whether the document now holds what the field shows."""
        document, hyperparameter = self._document, self.hyperparameter
        if not self._is_alive() or self.field.text() == self._shown:
            self.reason.hide()
            return True
        try:
            distribution = parse_distribution(document, hyperparameter, self.field.text())
        except GradloomError as error:
            self.reason.setText(str(error))
            self.reason.show()
            self._reveal_soon()
            return False
        if distribution != document.search_space.get(hyperparameter):
            self._workspace.edit(
                f"Vary {hyperparameter.setting}",
                lambda: document.search_space.put(hyperparameter, distribution),
            )
        self._show(distribution_text(distribution))
        return True

    def _reveal_soon(self) -> None:
        """Scroll into view, once the form around it has made room."""
        area = self.parentWidget()
        while area is not None and not isinstance(area, QScrollArea):
            area = area.parentWidget()
        if area is not None:
            last = self.field if self.reason.isHidden() else self.reason
            QTimer.singleShot(
                _LAYOUT_MILLISECONDS, self, partial(area.ensureWidgetVisible, last, 0, 4)
            )

    def _is_alive(self) -> bool:
        """Whether the setting is still there.

        A field that loses focus may report after its node, or its document, has gone.
        """
        document = self._workspace.document
        return (
            document is self._document
            and hyperparameter_setting(document, self.hyperparameter) is not None
        )

    def _refresh(self) -> None:
        if self._is_alive():
            document, hyperparameter = self._document, self.hyperparameter
            distribution = document.search_space.get(hyperparameter) or suggested_distribution(
                document, hyperparameter
            )
            if (text := distribution_text(distribution)) != self._shown:
                self._show(text)

    def _show(self, text: str) -> None:
        self._shown = text
        self.field.setText(text)
        self.field.setCursorPosition(0)
        self.reason.hide()


class SettingRow(QWidget):
    """A setting's editor, with its range or list beneath while it is in the search space."""

    def __init__(
        self, workspace: Workspace, hyperparameter: Hyperparameter, editor: QWidget
    ) -> None:
        super().__init__()
        self._workspace, self._hyperparameter = workspace, hyperparameter
        self._distribution: DistributionField | None = None
        self.button = VaryButton(workspace, hyperparameter)
        self.button.clicked.connect(self._toggle)
        self.button.toggled.connect(self._show_distribution)
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(3)
        self._grid.setColumnStretch(0, 1)
        self._grid.addWidget(editor, 0, 0)
        self._grid.addWidget(self.button, 0, 1)
        self._show_distribution(self.button.isChecked())

    def _toggle(self) -> None:
        self.button.setFocus()  # commits a value that is still being typed
        if self.button.isChecked():
            stop_varying(self._workspace, self._hyperparameter)
        else:
            start_varying(self._workspace, [self._hyperparameter])
            if self._distribution is not None:
                self._distribution.start_typing()

    def _show_distribution(self, is_marked: bool) -> None:
        if is_marked:
            self._distribution = DistributionField(self._workspace, self._hyperparameter)
            self._grid.addWidget(self._distribution, 1, 0)
            self.setTabOrder(self.button, self._distribution.field)
            self._distribution.show()
        elif self._distribution is not None:
            self._distribution.field.blockSignals(True)  # or losing the focus would vary it again
            self._distribution.hide()
            self._distribution.deleteLater()
            self._distribution = None
