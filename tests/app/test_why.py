"""The Why panel, over real workers."""

import numpy as np
import pytest
from PySide6.QtCore import QPointF

from gradloom.app.insight.why.bars import ContributionBars
from gradloom.app.insight.why.panel import WhyPanel
from gradloom.app.insight.why.words import STRONGEST_TINT, WordsView
from gradloom.app.widgets.figures import WIDE, Figure, as_svg
from gradloom.app.widgets.plots.painted_view import channels, tinted
from gradloom.app.widgets.theme import load_theme
from gradloom.core.explanations.records import Answer, Contributions, ExplainedText, Word


def test_the_panel_follows_the_example_only_while_in_view(launch, qtbot):
    editor = launch()
    editor.open("example:xor")
    panel = editor.find("why", WhyPanel)
    editor.settle()
    assert panel.query.answer is None

    def shown(name):
        qtbot.waitUntil(
            lambda: panel.query.is_current and getattr(panel.shown, "example_name", "") == name,
            timeout=60_000,
        )
        return panel.shown.explanation

    editor.trigger("why")
    editor.session.example.show_row(0)
    first = shown("row 1")
    assert sorted(bar.name for bar in panel.bars.bars()) == ["x", "y"]
    editor.choose("why_class", first.answer.labels[1 - first.answer.label])
    assert shown("row 1").values == pytest.approx(-first.values, abs=1e-5)
    editor.session.example.show_row(6)
    assert shown("row 7").texts != first.texts
    assert b"Why this answer: row 7" in as_svg(panel.figure())

    editor.open("example:cnn")
    editor.session.example.show_row(2)
    shown("row 3")
    assert panel.heat.isVisible()
    assert panel.classes.currentText() == "Predicted class"
    assert "of the highest" in panel.heat.describe(panel.heat.boxes()[1].center())


def test_columns_that_do_not_fit_share_a_bar(qtbot):
    values, names = np.linspace(1, -0.5, 50)[:, None], tuple(map(str, range(50)))
    view = ContributionBars()
    qtbot.addWidget(view)
    view.resize(300, 200)
    view.show_contributions(Contributions(Answer(1, ("y",)), 0, "occlusion", names, names, values))
    *first, rest = bars = view.bars()
    assert rest.name == f"{50 - len(first)} others"
    assert rest.box.bottom() == pytest.approx(200)
    assert sum(bar.value for bar in bars) == pytest.approx(values.sum())
    assert view.describe(first[0].box.center()) == "0 = 0: +1"


def test_the_steps_of_a_forecast_count_back_and_ahead_from_now(qtbot):
    view = ContributionBars()
    qtbot.addWidget(view)
    view.resize(400, 400)
    found = Contributions(Answer(1, ("y",)), 0, "occlusion", ("a",), ("1",), np.ones((1, 4)), 2)
    view.show_contributions(found)
    height = view._steps_box(view.bars()).center().y()
    names = [view.describe(QPointF(x, height)).partition(":")[0] for x in (50, 150, 250, 350)]
    assert names == ["2 steps back", "1 step back", "1 step ahead", "2 steps ahead"]
    assert b"2 steps ahead" in as_svg(Figure("Why", view, WIDE, ""))


def test_a_typed_sentence_is_answered_and_its_words_are_tinted(launch, qtbot):
    editor = launch()
    editor.open("example:text")
    editor.run("try_your_own")
    editor.find("own_message").setPlainText("😀 My <b>parcel is late")
    editor.settle()
    assert editor.find("example_answer").quote() == "“😀 My <b>parcel is late”"
    quote = editor.find("example_quote")
    assert quote.isVisible()
    assert quote.width() > editor.find("example_answer").width()
    assert "[UNK]" in editor.find("note_message").text()
    editor.trigger("why")
    panel = editor.find("why", WhyPanel)
    qtbot.waitUntil(lambda: panel.query.is_current and panel.shown is not None, timeout=60_000)
    assert words_along(panel.words) == ["😀", "My", "<", "b", ">", "parcel", "is", "late"]
    assert b"parcel" in as_svg(panel.figure())


def words_along(view):
    """Those under the pointer as it crosses the first line, from the left."""
    hints = (view.describe(QPointF(x, view.line / 2)) for x in range(view.width()))
    return list(dict.fromkeys(hint.rpartition(":")[0] for hint in hints if hint))


def test_right_to_left_words_begin_at_the_right(qtbot):
    view = WordsView()
    qtbot.addWidget(view)
    view.resize(300, 300)
    passage = ExplainedText("a", "סרט טוב", (Word(0, 3, 1.0), Word(4, 7, -0.5)), 7)
    parts = ("a",), ("",), np.ones((1, 1))
    view.show_contributions(Contributions(Answer(1, ("y",)), 0, "occlusion", *parts, 0, (passage,)))
    assert words_along(view) == ["טוב", "סרט"]
    assert view.describe(QPointF(295, view.line / 2)) == "סרט: +1"


@pytest.mark.parametrize("name", ["dark", "light"])
def test_text_stays_legible_on_the_strongest_tint(name):
    colors = load_theme(name)
    inks = channels([colors.accent, colors.series[1]])
    shown = np.vstack(
        [channels([colors.text]), tinted(colors.panel, inks, np.full(2, STRONGEST_TINT))]
    )
    text, *grounds = (((shown / 255 + 0.055) / 1.055) ** 2.4) @ (0.2126, 0.7152, 0.0722) + 0.05
    assert min(max(text / ground, ground / text) for ground in grounds) >= 4.5
