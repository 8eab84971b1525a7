"""Here `editor` and `digits` are sessions with no window."""

import pytest


@pytest.fixture
def editor(qtbot, workers, tmp_path, monkeypatch):
    from PySide6.QtCore import QCoreApplication, QEvent

    from tests.app.session_driver import SessionDriver

    monkeypatch.chdir(tmp_path)
    driver = SessionDriver(qtbot, *workers)
    yield driver
    driver.close()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def digits(editor):
    editor.open("example:digits")
    return editor
