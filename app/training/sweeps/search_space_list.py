"""All that a sweep varies, to change, remove or add to."""

from functools import partial

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import (
    QGridLayout,
    QMenu,
    QPushButton,
    QScrollArea,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from gradloom.app.session.sweeps.suggestions import LEARNING_RATE
from gradloom.app.session.workspace import Workspace
from gradloom.app.system.text import elided, literal, tooltip
from gradloom.app.widgets.basics import clear, label, named, shrink_font
from gradloom.app.widgets.forms.search_space_editor import (
    SYNTAX,
    DistributionField,
    start_varying,
    stop_varying,
)
from gradloom.app.widgets.icons import icon
from gradloom.app.widgets.theme import theme
from gradloom.core.document.hyperparameters import (
    hyperparameter_name,
    search_space_of,
    training_hyperparameters,
)
from gradloom.core.document.search_space import Hyperparameter

_OFFER = "Nothing is marked yet, so the learning rate will vary."
_MOST_NODES_OFFERED = 40
_NAME_CHARACTERS = 20


class SearchSpaceList(QScrollArea):
    """The search space as a list. While empty it offers the learning rate, without an edit."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(widgetResizable=True)
        self._workspace = workspace
        self._listed: object = None
        self._fields: dict[Hyperparameter, DistributionField] = {}
        self._form = QGridLayout()
        self._form.setColumnStretch(1, 1)
        self._form.setVerticalSpacing(5)
        self._hint = named(shrink_font(label(role="muted", wrap=True)), "sweep_syntax", "Help")
        add = named(QPushButton("Add Setting   ", autoDefault=False), "sweep_add", "Add a setting")
        self._menu = named(QMenu(add), "sweep_settings", "Settings")
        self._menu.aboutToShow.connect(self._fill_menu)
        add.setMenu(self._menu)
        page = QWidget()
        column = QVBoxLayout(page)
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(self._form)
        column.addWidget(self._hint)
        column.addWidget(add, alignment=Qt.AlignmentFlag.AlignLeft)
        column.addStretch()
        self.setWidget(page)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        workspace.changed.connect(self._refresh)
        workspace.opened.connect(self._refresh)
        self._refresh()

    def commit(self) -> bool:
        """Store the search space as it is shown. False if some text is refused."""
        for field in list(self._fields.values()):
            if not field.commit():
                self.start_typing(field.hyperparameter)
                return False
        start_varying(self._workspace, self._fields)
        return True

    def start_typing(self, hyperparameter: Hyperparameter) -> None:
        self._fields[hyperparameter].start_typing()

    def _refresh(self) -> None:
        document = self._workspace.document
        names = {
            hyperparameter: hyperparameter_name(document, hyperparameter)
            for hyperparameter in search_space_of(document)
        }
        if (document, names) == self._listed:
            return
        self._listed = document, names
        for field in self._fields.values():
            field.field.blockSignals(True)  # or losing the focus would vary it again
        clear(self._form)
        rows = names or {LEARNING_RATE: LEARNING_RATE.setting}
        self._fields = {
            hyperparameter: self._add_row(hyperparameter, name, bool(names))
            for hyperparameter, name in rows.items()
        }
        self._hint.setText(SYNTAX if names else f"{_OFFER} {SYNTAX}")

    def _add_row(
        self, hyperparameter: Hyperparameter, name: str, is_marked: bool
    ) -> DistributionField:
        field = DistributionField(self._workspace, hyperparameter)
        if is_marked:
            remove = named(QToolButton(), f"remove_{name}", f"Remove {name}", "Stop varying this.")
            remove.setProperty("role", "quiet")
            remove.setIcon(icon("close", theme().muted))
            remove.setIconSize(QSize(14, 14))
            remove.clicked.connect(lambda: stop_varying(self._workspace, hyperparameter))
            field.grid.addWidget(remove, 0, 1)
        caption = label(name if len(name) <= _NAME_CHARACTERS else f"…{name[-_NAME_CHARACTERS:]}")
        caption.setToolTip(tooltip(name))
        caption.setFixedHeight(field.field.sizeHint().height())
        row = self._form.count() // 2
        self._form.addWidget(caption, row, 0, Qt.AlignmentFlag.AlignTop)
        self._form.addWidget(field, row, 1)
        field.show()
        return field

    def _fill_menu(self) -> None:
        document, menu = self._workspace.document, self._menu
        menu.clear()
        for name in training_hyperparameters(document):
            self._offer(menu, Hyperparameter(None, name))
        menu.addSeparator()
        graphs = document.graph, *document.graph.subgraphs.values()
        nodes = [(n, n.declaration) for g in graphs for n in g.nodes.values() if n.declaration]
        tunable = [(node, kind) for node, kind in nodes if kind.settings]
        tunable.sort(key=lambda pair: "trainable" not in pair[1].settings)
        for node, kind in tunable[:_MOST_NODES_OFFERED]:
            title = hyperparameter_name(document, Hyperparameter(node.id, "")).removesuffix(".")
            submenu = menu.addMenu(literal(elided(title, 40)))
            menu.aboutToShow.connect(submenu.deleteLater)  # clearing leaves submenus behind
            for name in kind.settings:
                self._offer(submenu, Hyperparameter(node.id, name))
        if len(tunable) > _MOST_NODES_OFFERED:
            menu.addAction("Mark other nodes in the inspector").setEnabled(False)

    def _offer(self, menu: QMenu, hyperparameter: Hyperparameter) -> None:
        menu.addAction(hyperparameter.setting, partial(self._add, hyperparameter)).setEnabled(
            hyperparameter not in self._fields
        )

    def _add(self, hyperparameter: Hyperparameter) -> None:
        start_varying(self._workspace, [*self._fields, hyperparameter])
        self.start_typing(hyperparameter)
