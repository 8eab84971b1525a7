"""Help: the manual in a window, and the links that lead into it."""

import re
from pathlib import Path

import pytest
from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QAction, QTextDocument
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QWidget

from gradloom.app.help import manual
from gradloom.app.help.window import HelpWindow
from gradloom.app.system.help_addresses import GUIDE, REFERENCE, finding_address, node_address
from gradloom.app.widgets.theme import choose_theme, load_theme
from gradloom.core.nodes import BUILT_IN_TYPES
from tests.app.driver import LEFT
from tests.release.interface import facts_of

CORE = Path(__file__).parents[2] / "core"
# These are spelled like a finding's code, and are none.
OTHER_WORDS = {"one-hot", "warm-up", "training-loss-nan", "gradient-poison", "inference-output"}


@pytest.fixture
def window(qtbot):
    qtbot.addWidget(window := HelpWindow())
    window.open_at(GUIDE)
    return window


def shown_help():
    (window,) = (
        w for w in QApplication.topLevelWidgets() if isinstance(w, HelpWindow) and w.isVisible()
    )
    return window


def top_line(window):
    return window.view.document().findBlock(window.view.position).text()


def addresses_on(address):
    return {section.address for section in manual.sections_of(address.partition("#")[0])}


def finding_codes():
    """Every string that is given to a Finding as its code, or is spelled like one."""
    codes = {fact.split()[1] for fact in facts_of("finding")}
    for package in ("analysis", "cures", "ir", "lowering", "nodes", "training"):
        for path in (CORE / package).rglob("*.py"):
            source = path.read_text("utf-8")
            codes.update(re.findall(r'"([a-z]+(?:-[a-z]+)+)"', source))
            codes.update(re.findall(r'\bFinding\(\s*"([a-z]+)"', source))
    return codes - OTHER_WORDS


def test_every_finding_and_every_node_type_has_an_entry():
    for addresses in (map(finding_address, finding_codes()), map(node_address, BUILT_IN_TYPES)):
        wanted = set(addresses)
        assert len(wanted) > 50
        assert wanted - addresses_on(min(wanted)) == set()


def test_f1_a_finding_and_a_node_open_help_which_closes_with_the_editor(launch):
    editor = launch()
    editor.click("welcome_guide")
    window = shown_help()
    window.close()
    editor.activate()
    editor.press(Qt.Key.Key_F1)
    assert window.isVisible()
    assert top_line(window) == manual.title_of(GUIDE)
    editor.open("example:unstable")
    row = editor.window.findChild(QWidget, "finding_help").parent()
    row.help.click()
    assert top_line(window) == row.finding.code
    node = next(iter(editor.workspace.graph.nodes.values()))
    editor.activate()
    editor.select(node.name)
    editor.find("node_name").findChild(QAction, "node_help").trigger()
    assert top_line(window) == node.type
    editor.close()
    assert not window.isVisible()


def test_back_returns_to_the_place_where_a_link_was_followed(window):
    section = manual.sections_of(GUIDE)[4]
    window.go_to(section.address)
    link = re.search(r'href="(reference/findings.md#([a-z-]+))"', window.view.toHtml())
    window.view.anchorClicked.emit(QUrl(link[1]))
    assert top_line(window) == link[2]
    QTest.mouseClick(window.findChild(QWidget, "help_back"), LEFT)
    assert top_line(window) == section.title
    QTest.mouseClick(window.findChild(QWidget, "help_forward"), LEFT)
    assert top_line(window) == link[2]
    assert not window.findChild(QWidget, "help_forward").isEnabled()


def test_search_puts_an_entry_or_an_explanation_first_and_says_when_nothing_matches(window):
    search, results = (window.findChild(QWidget, f"help_{name}") for name in ("search", "results"))
    search.setText("Double-Softmax")
    QTest.keyClick(search, Qt.Key.Key_Return)
    assert top_line(window) == "double-softmax"
    assert window.view.extraSelections()
    search.setText("token")
    QTest.keyClick(search, Qt.Key.Key_Return)
    assert top_line(window) == "How a model reads"
    search.setText("softmax (*zzz")
    assert top_line(window) == "How a model reads"
    assert not results.count()
    assert not results.isVisible()


def test_the_pictures_fit_a_narrow_window_and_a_new_theme_keeps_the_place(window, qtbot):
    section = manual.sections_of(GUIDE)[4]
    window.go_to(section.address)
    window.resize(700, 500)
    qtbot.waitUntil(lambda: not window.view.horizontalScrollBar().maximum())
    pictures = re.findall(r'<img src="(.*?)"', window.view.toHtml())
    assert set(pictures) >= {"images/first-model.png"}
    for picture in pictures:
        image = window.view.document().resource(QTextDocument.ImageResource, QUrl(picture))
        assert 100 < image.width() <= window.view.viewport().width()
    try:
        for name in ("light", "dark"):
            choose_theme(name)
            assert load_theme(name).accent in window.view.toHtml()
            assert top_line(window) == section.title
    finally:
        choose_theme("system")


def test_the_contents_have_every_page_of_the_reference():
    held = {f"reference/{path.name}" for path in (manual.FOLDER / "reference").glob("*.md")}
    assert {REFERENCE, *manual.reference_pages()} == held
