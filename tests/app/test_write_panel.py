"""The Write panel, over real workers."""

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QTextCursor

from gradloom.app.generation.text.panel import WritePanel
from gradloom.app.generation.text.text_view import TextView
from gradloom.core import Adam, ComputeGraph, generate
from gradloom.core.document.sources import FileData
from gradloom.core.document.state import TrainingSettings
from gradloom.core.generation.records import Written
from tests.core.generation.language_models import language_model


def middle_of(view, position):
    """Of the character at this position of the document."""
    cursor = QTextCursor(view.document())
    cursor.setPosition(position)
    return view.cursorRect(cursor).center() + QPoint(2, 0)


def test_the_panel_writes_what_python_does_and_follows_training(launch, qtbot, tmp_path):
    graph = language_model(steps=8)
    target = graph.add_input(("batch", "time"), dtype="int64", name="next")
    graph.add_node("CrossEntropy", "scores", target, axis=-1)
    graph.configure("tokens", feed="features")
    graph.configure("next", feed="target")
    (tmp_path / "story.txt").write_text("a bad cafe\nfed a deaf egg\n" * 40)
    graph._document.data_source = FileData(tmp_path / "story.txt", task="language", window=8)
    graph._document.training = TrainingSettings(optimizer=Adam(0.3), epochs=1, steps_per_epoch=3)
    graph.save("model.json")
    editor = launch()
    editor.open(tmp_path / "model.json")
    panel, docks = editor.find("write_panel", WritePanel), editor.window.docks
    assert docks["Write"].is_in_front
    assert docks["Try"].isHidden()

    def text():
        editor.wait(lambda: panel.writer.query.is_current and not panel.writer.is_writing)
        return "".join(token.text for token in panel.writer.tokens)

    editor.trigger("try_your_own")
    editor.find("write_length").setValue(20)
    editor.find("write_seed").setValue(3)
    editor.find("write_temperature").setValue(3)
    qtbot.keyClicks(editor.window.focusWidget(), "a bad")
    qtbot.keyClick(panel.prompt, Qt.Key.Key_Return)
    first = generate(graph, "a bad", length=20, temperature=3, seed=3)
    assert text() == first

    qtbot.mouseClick(panel.text.viewport(), Qt.MouseButton.LeftButton, pos=middle_of(panel.text, 3))
    editor.choose("write_layer", "second")
    editor.choose("write_head", "Head 2")
    text()
    outlook = panel.bars.outlook
    assert [c.text for c, _ in panel.bars.rows() if c.id == outlook.actual] == ["a"]
    share = outlook.attention[1][1, 2]
    assert f"gets {share:.1%} of" in panel.text.describe(middle_of(panel.text, 2))
    assert outlook.attention[1].sum(1) == pytest.approx(1)

    qtbot.keyClick(panel.text, Qt.Key.Key_Escape)
    editor.do(editor.training.train)
    editor.wait(lambda: editor.training.is_settled)
    trained = ComputeGraph._around(editor.workspace.document.copy(), "cpu")
    assert text() == generate(trained, "a bad", length=20, temperature=3, seed=3) != first

    editor.set_node("scores", units=12)
    editor.wait(lambda: "'scores' would predict from untrained weights" in panel.note.text())

    editor.workspace.open(ComputeGraph()._document, "other")
    assert docks["Write"].isHidden()
    assert not docks["Try"].isHidden()


def test_a_models_text_is_shown_as_text_and_copied_without_signs(qtbot):
    view = TextView()
    qtbot.addWidget(view)
    pieces = "<b>", "", "😀", "\n", "\x1b\r", "x"
    view.show_tokens([Written(n, piece) for n, piece in enumerate(pieces)], 1)
    assert view.toPlainText() == "<b>😀↵\n\\x1b\\rx"
    view.show_attention(5, 1, np.array([0.6, 0, 0.4, 0]))
    assert [mark.cursor.selectedText()[0] for mark in view.extraSelections()] == ["😀", "↵", "x"]
    view.selectAll()
    assert view.createMimeDataFromSelection().text() == "<b>😀\n\\x1b\\rx"
