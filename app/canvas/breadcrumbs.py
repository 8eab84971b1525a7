"""Breadcrumbs from the top graph to the subgraph that the canvas shows. Hidden at the top."""

from functools import partial

from PySide6.QtWidgets import QFrame, QHBoxLayout, QSizePolicy, QToolButton, QWidget

from gradloom.app.session.workspace import Workspace
from gradloom.app.system.text import elided, literal
from gradloom.app.widgets.basics import clear, label, named
from gradloom.app.widgets.icons import icon
from gradloom.core.graph.records import NodeRecord
from gradloom.core.graph.scopes import call_sites_of

_LONGEST_NAME = 24
_MOST_CRUMBS = 3


class Breadcrumbs(QFrame):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        named(self, "breadcrumbs", "Breadcrumbs")
        self._workspace = workspace
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(6, 3, 10, 3)
        self._row.setSpacing(3)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        workspace.analyzed.connect(self.refresh)
        self.hide()

    def refresh(self) -> None:
        workspace, callers = self._workspace, self._workspace.scope.callers
        clear(self._row)
        if callers:
            up = named(QToolButton(), "go_up", "Go up", "Leave this subgraph (Esc or Alt+Up)")
            up.setIcon(icon("arrow-up"))
            up.clicked.connect(lambda: workspace.go_up())
            self._add(up)
            self._add_trail(["Main graph", *(caller.name for caller in callers)])
            self._add_call_sites(callers[-1])
            self._row.addStretch()
            self._add(named(label(self._remark(callers[-1]), "muted"), "level_remark", "Remark"))
        self.setVisible(bool(callers))

    def _add(self, widget: QWidget) -> None:
        self._row.addWidget(widget)
        widget.show()  # at once, since the canvas is about to be fitted below this bar

    def _add_trail(self, names: list[str]) -> None:
        first_shown = len(names) - _MOST_CRUMBS
        for depth, name in enumerate(names[:-1]):
            if depth == 0 or depth >= first_shown - 1:
                crumb = _button("…" if 0 < depth < first_shown else name, f"crumb_{depth}")
                crumb.clicked.connect(partial(self._go_up, depth))
                self._add(crumb)
                self._add(label("/", "muted"))
        here = label(elided(names[-1], _LONGEST_NAME), "strong")
        here.setContentsMargins(5, 0, 8, 0)
        self._add(here)

    def _add_call_sites(self, caller: NodeRecord) -> None:
        """Add the subgraph's name, or for a While a switch between its body and its cond."""
        call_sites = call_sites_of(caller)
        if len(call_sites) == 1:
            if caller.callees[0] != caller.name:
                self._add(label(f"runs {elided(caller.callees[0], _LONGEST_NAME)}", "muted"))
            return
        for call_site, name in zip(call_sites, caller.callees, strict=True):
            text = (
                f"{call_site.setting}: {name}"
                if name not in ("", call_site.setting)
                else call_site.setting
            )
            switch = _button(text, f"switch_{call_site.setting}")
            switch.setProperty("role", "switch")
            switch.setCheckable(True)
            switch.setAutoExclusive(True)
            switch.setChecked(call_site == self._workspace.scope.route[-1])
            switch.setEnabled(name in self._workspace.graph.subgraphs)
            switch.clicked.connect(partial(self._switch, call_site.setting))
            self._add(switch)

    def _remark(self, caller: NodeRecord) -> str:
        scope, analysis = self._workspace.scope, self._workspace.analysis
        if all(analysis.type_at(scope.path_to(n)) is None for n in scope.graph.nodes):
            return f"Shapes appear once '{elided(caller.name, _LONGEST_NAME)}' is fully wired."
        return "Esc goes back up"

    def _go_up(self, depth: int, _is_checked: bool = False) -> None:
        self._workspace.go_up(depth)

    def _switch(self, setting: str, _is_checked: bool = False) -> None:
        *outer, call_site = self._workspace.scope.route
        self._workspace.go_to((*outer, call_site._replace(setting=setting)))


def _button(text: str, object_name: str) -> QToolButton:
    button = named(QToolButton(), object_name, text)
    button.setText(literal(elided(text, _LONGEST_NAME)))
    return button
