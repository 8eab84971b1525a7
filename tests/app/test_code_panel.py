"""The Code panel, with a real analyst."""

import pytest
from PySide6.QtWidgets import QApplication, QPushButton

from gradloom.app.files.code_panel import CodePanel
from gradloom.app.session.workspace import Workspace
from gradloom.app.widgets.theme import theme
from gradloom.app.workers.analyst import Analyst
from gradloom.core.exchange.pytorch import write_pytorch
from gradloom.core.formats.examples import open_document


@pytest.fixture
def shown(qtbot, workers):
    workspace = Workspace()
    panel = CodePanel(workspace, next(w for w in workers if w._service is Analyst))
    qtbot.addWidget(panel)
    workspace.open(open_document("example:transformer"), "transformer")
    panel.resize(500, 200)
    panel.show()
    qtbot.waitUntil(lambda: panel.is_current, timeout=30_000)
    return workspace, panel


def test_it_follows_edits_while_in_view_and_keeps_its_place(shown, qtbot):
    workspace, panel = shown
    graph = workspace.graph
    panel.view.verticalScrollBar().setValue(40)
    workspace.edit("Rename", lambda: graph.rename(graph.find("scores").id, "votes"))
    qtbot.waitUntil(lambda: "self.votes" in panel.view.toPlainText())
    assert panel.view.verticalScrollBar().value() == 40
    panel.hide()
    workspace.undo_stack.undo()
    assert not panel._job.is_waiting
    panel.show()
    qtbot.waitUntil(lambda: "self.scores" in panel.view.toPlainText())
    panel.findChild(QPushButton, "code_copy").click()
    exported = write_pytorch(workspace.document, "model.py").files["model.py"]
    assert QApplication.clipboard().text() == exported.decode()


def test_it_scrolls_to_the_selected_node_and_colours_what_is_in_view(shown):
    workspace, panel = shown
    workspace.select([workspace.graph.find("probabilities").id])
    looks = {
        (span.cursor.block().text().strip(), span.format.background().color().name())
        for span in panel.view.extraSelections()
    }
    assert ("probabilities = F.softmax(scores, dim=-1)", theme().selected) in looks
    inks = {
        span.cursor.selectedText(): span.format.foreground().color().name()
        for span in panel.view.extraSelections()
    }
    assert inks["return"] == theme().accent
