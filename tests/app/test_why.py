"""The Why panel, over real workers."""

import numpy as np
import pytest
from PySide6.QtCore import QPointF

from gradloom.app.insight.why.bars import ContributionBars
from gradloom.app.insight.why.panel import WhyPanel
from gradloom.app.widgets.figures import WIDE, Figure, as_svg
from gradloom.core.explanations.records import Answer, Contributions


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
