"""The Results panel, and the larger window that it opens."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QVBoxLayout, QWidget

from gradloom.app.results.board import ResultBoard
from gradloom.app.results.evaluator import Evaluator
from gradloom.app.results.page import Page, tool_button
from gradloom.app.results.tuner import ThresholdTuner
from gradloom.app.session.live import LiveQuery, Question
from gradloom.app.session.session import Session
from gradloom.app.system.text import tooltip
from gradloom.app.widgets.activity import link
from gradloom.app.widgets.basics import named, shrink_font
from gradloom.app.widgets.contributions import Action
from gradloom.app.widgets.icons import ENTER_ICON
from gradloom.app.widgets.tool_window import ToolWindow
from gradloom.app.workers.explaining import column_importance
from gradloom.app.workers.job import Job
from gradloom.app.workers.live_model import Timed
from gradloom.app.workers.scoring import example_at_point, point_of_example
from gradloom.core.data.painting import can_be_painted
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.results import Evaluation, Part
from gradloom.core.explanations.records import Importance

_LARGE = QSize(1080, 640)
_MEASURING = "Measuring the columns…"
# Training does not move the example, so it is seldom looked for again.
_LOCATING_SECONDS = 60


class ResultsPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        named(self, "results", "Results")
        self._session, workspace = session, session.workspace
        self.evaluator = Evaluator(session, self._is_watched, self)
        self.tuner = ThresholdTuner(session, self.evaluator)
        self.board = ResultBoard(workspace, self.evaluator, "results", self.tuner)
        enlarge = tool_button("results_enlarge", "Open large, with more views at once", ENTER_ICON)
        self.board.pages.tools.addWidget(enlarge)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.board)

        self.large_window = ToolWindow(self, "results_window", "Results", _LARGE)
        self.large_window.setMinimumSize(_LARGE / 3)
        self.large_board = ResultBoard(workspace, self.evaluator, "large_results", self.tuner)
        QVBoxLayout(self.large_window).addWidget(self.large_board)
        enlarge.clicked.connect(self._enlarge)

        self._pages = self.board.pages, self.large_board.pages
        self._measured_part: Part | None = None
        self._trial = Job(self, interrupts=False)
        self.importance = LiveQuery(session.mirror, self._ask_importance, self, interval=1)
        self.location = LiveQuery(
            session.mirror, self._ask_location, self, interval=_LOCATING_SECONDS
        )
        self.importance.updated.connect(self._show_importance)
        self.location.updated.connect(self._show_location)
        for pages in self._pages:
            pages.picked.connect(session.example.show_row)
            pages.surface.tried.connect(self._try_point)
            pages.arranged.connect(self._refresh)
            self._offer_painting(pages.all[pages.surface])
        for board in (self.board, self.large_board):
            board.exposed.connect(self._refresh)
        session.example.changed.connect(self._mark_example)
        workspace.opened.connect(self._trial.cancel)
        self._mark_example()

    def add_links(self, actions: Sequence[Action]) -> None:
        """Offer these actions in the heading of the metrics."""
        for pages in self._pages:
            page = pages.all[pages.metrics]
            for action in actions:
                button = shrink_font(link(action.caption, f"{page.objectName()}_{action.id}"))
                button.setToolTip(tooltip(action.help))
                button.clicked.connect(partial(_run, self._session, action))
                pages.arranged.connect(partial(_enable, button, action))
                page.head.addWidget(button)

    def _offer_painting(self, page: Page) -> None:
        workspace = self._session.workspace
        button = shrink_font(link("Paint points", f"{page.objectName()}_paint"))
        button.clicked.connect(self._session.painting_requested)
        workspace.analyzed.connect(
            lambda: button.setVisible(can_be_painted(workspace.document.data_source))
        )
        page.head.addWidget(button)

    def _enlarge(self) -> None:
        self.large_board.pages.open_section(self.board.pages.section)
        self.large_window.bring_up()

    def _is_watched(self) -> bool:
        return self._is_in_view(self) or self._is_in_view(self.large_window)

    def _is_in_view(self, widget: QWidget) -> bool:
        # A dock behind another's tab counts as visible, but lies outside the window.
        return not widget.visibleRegion().isEmpty() and not self.window().isMinimized()

    def _refresh(self) -> None:
        outcome = self.evaluator.outcome
        if isinstance(outcome, Evaluation) and outcome.part != self._measured_part:
            self._measured_part = outcome.part
            self._tell_importance(_MEASURING)
            self.importance.outdate()
        for query in (self.evaluator, self.importance, self.location):
            query.refresh()

    def _ask_importance(self) -> Question[Importance] | None:
        part, is_in_view = (
            self._measured_part,
            any(self._is_in_view(p.importance) for p in self._pages),
        )
        if part is None or not is_in_view or (part == "test") != (self.evaluator.part == "test"):
            self._tell_importance(_MEASURING)  # what it holds is out of date
            return None
        return partial(column_importance, part=part)

    def _show_importance(self) -> None:
        self._tell_importance(self.importance.answer or self.importance.problem or _MEASURING)

    def _tell_importance(self, importance: Importance | str) -> None:
        for view in (pages.importance for pages in self._pages):
            if view.importance is not importance:
                view.show_importance(importance)

    def _mark_example(self) -> None:
        example = self._session.example.example
        for pages in self._pages:
            pages.mark(None if example.own else example.index)
        self.location.outdate()

    def _ask_location(self) -> Question[tuple[float, float] | None] | None:
        if not any(self._is_in_view(pages.surface) for pages in self._pages):
            return None
        return partial(point_of_example, example=self._session.example.example)

    def _show_location(self) -> None:
        for pages in self._pages:
            pages.surface.show_example(self.location.answer)

    def _try_point(self, x: float, y: float) -> None:
        current = self._session.example

        def show(reply: Timed[Example | None]) -> None:
            if isinstance(reply.outcome, Example):
                current.show(reply.outcome)

        question = partial(example_at_point, example=current.example, point=(x, y))
        self._trial.follow(self._session.mirror.ask(question), show, lambda _: None)


def _run(session: Session, action: Action) -> None:
    session.action_started.emit()
    action.run()


def _enable(button: QWidget, action: Action) -> None:
    button.setEnabled(action.is_enabled())
