"""Lessons and exercises in the window, as a learner and a teacher meet them."""

import numpy as np
import pytest
from PySide6.QtGui import QTextDocument

from gradloom.app.teaching.catalog import Catalog
from gradloom.app.teaching.grading_window import GradingWindow
from gradloom.app.teaching.panel import LessonPanel
from gradloom.app.teaching.prose import rich_text
from gradloom.app.window.menu_entries import menu_entries
from gradloom.core.base import mapped
from gradloom.core.document.goals import DidGoal, NodesGoal, ParametersGoal
from gradloom.core.document.lesson import Lesson, Step
from gradloom.core.formats.document_file import save_document
from gradloom.core.formats.examples import open_document
from gradloom.core.formats.lessons import list_lessons
from gradloom.core.graph.keys import LeafKey


def ticks(driver):
    return [state.met for state in driver.window.findChild(LessonPanel).goals.states]


def offers_fix(driver):
    return any(row.fix.isVisibleTo(row) for row in driver.problems.rows)


def set_units(driver, units):
    node = driver.node("hidden")
    driver.workspace.edit("Units", lambda: driver.document.set_settings(node.id, {"units": units}))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<b>x</b> & <img src='a.png'>", "<b>x</b> & <img src='a.png'>"),
        ("![a](a.png) [b](b.html)", "![a](a.png) [b](b.html)"),
        ("**Bold**, *so* and `<i>`", "Bold, so and <i>"),
        ("2 * 3 * 4 and x*y*z", "2 * 3 * 4 and x*y*z"),
    ],
)
def test_a_teachers_text_stays_text(qapp, text, shown):
    page = QTextDocument()
    page.setHtml(rich_text(text))
    assert page.toPlainText() == shown


def test_an_exercise_with_large_weights_stays_one_file(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "LARGE_BYTES", 100)
    document = open_document("example:xor")
    key = LeafKey(document.graph.of_type("Input")[0].id)
    document.values.put(key, np.ones((4000, 2), np.float32))
    document.lesson = Lesson(title="Large", kind="exercise", steps=(Step(),))
    save_document(document, tmp_path / "large.json")
    assert [path.name for path in tmp_path.glob("large*")] == ["large.json"]
    document.lesson = None
    save_document(document, tmp_path / "plain.json")
    assert len(list(tmp_path.glob("plain*"))) == 2


def test_a_learner_goes_through_a_lesson(launch, tmp_path):
    driver, (first, second, *_) = launch(), list_lessons()
    assert driver.find(f"lesson_{first.name}").visibleRegion().boundingRect().height() > 0
    document = open_document("example:xor")
    steps = (
        Step(hints=("One.", "Two."), goals=(DidGoal(action="forward"),)),
        Step(goals=(ParametersGoal(at_least=200), NodesGoal(types=("activation",)))),
    )
    document.lesson = Lesson(title=first.title, steps=steps)
    save_document(document, path := tmp_path / "lesson.json")
    driver.open(path)
    assert all(driver.window.docks[title].is_in_front for title in ("Lesson", "Nodes", "Inspector"))
    assert driver.canvas.width() >= 600
    assert ticks(driver) == [False]
    driver.click("hint")
    assert "One." in driver.find("hints").text()
    assert "Two." not in driver.find("hints").text()
    driver.run("forward")
    assert ticks(driver) == [True]

    driver.run("step_next")
    assert ticks(driver) == [False, True]
    set_units(driver, 100)
    driver.settle()
    assert second.title in driver.find("lesson_ending").text()
    assert driver.window.findChild(Catalog).is_finished(first)
    titles = [entry.title for entry in menu_entries(driver.window.menuBar())]
    assert f"Lessons: 1. {first.title}  ✓" in titles
    driver.trigger("undo")
    assert True not in ticks(driver)  # even before the worker has answered
    driver.settle()
    assert ticks(driver) == [False, True]

    driver.click("step_next")
    driver.answer("Cancel")
    driver.trigger("save")
    driver.open(path)
    assert ticks(driver) == [False, True]
    driver.run("step_back")
    assert ticks(driver) == [True]


def test_an_exercise_goes_from_the_teacher_to_a_student_and_back(launch, tmp_path):
    driver = launch()
    driver.open("example:unstable")
    driver.trigger("make_exercise")
    driver.click("remove_goal")
    driver.click("apply_exercise")
    assert "Add a goal" in driver.find("exercise_message").text()
    driver.find("add_goal").menu().actions()[1].trigger()
    driver.find("goal_parameters").setValue(10**7)
    driver.find("add_goal").menu().actions()[-1].trigger()
    driver.find("allow_fixes").setChecked(False)
    driver.find("allow_doctor").setChecked(False)
    driver.click("save_exercise")
    driver.accept_file(path := tmp_path / "exercise.json")
    driver.wait(path.exists)
    driver.settle()
    assert not offers_fix(driver)
    driver.trigger("undo")
    driver.settle()
    assert offers_fix(driver)

    driver.open(path)
    assert ticks(driver) == [True, False]
    assert not offers_fix(driver)
    assert "Fixes are off" in driver.find("help_withheld").text()
    driver.trigger("doctor")
    assert "doctor is off" in driver.notice
    assert not driver.workspace.is_modified
    assert not driver.session.doctor.is_examining
    driver.trigger("edit_exercise")
    assert driver.find("goal_parameters").value() == 10**7
    assert not driver.find("allow_fixes").isEnabled()
    driver.click("close_exercise")
    driver.workspace.edit("Seed", lambda: driver.document.reseed(7))
    driver.trigger("start_again")
    driver.answer("Discard")
    assert (driver.document.seed, driver.workspace.path) == (0, None)

    (junk := tmp_path / "=junk.json").write_text("{")
    grading = driver.window.findChild(GradingWindow)
    grading._worker = driver.analyst  # a process of its own would take seconds to start
    grading.add([path, junk])
    driver.wait(lambda: all(grading.grades.values()))
    rows = [line.split("\t")[:5] for line in grading.table().splitlines()[1:]]
    assert rows == [["exercise.json", "1", "2", "1", "0"], ["'=junk.json", "0", "0", "", ""]]
