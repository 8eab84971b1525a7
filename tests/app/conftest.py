"""Qt is imported only by the tests that ask for a window."""

import pytest


@pytest.fixture(scope="session")
def workers(qapp):
    from gradloom.app.widgets.theme import apply_theme
    from gradloom.app.window.launch import running_workers

    apply_theme(qapp)
    with running_workers() as running:
        yield running


@pytest.fixture
def launch(qtbot, workers, tmp_path, monkeypatch):
    """Opens windows at the welcome view. They share the workers, and work in `tmp_path`."""
    from PySide6.QtCore import QCoreApplication, QEvent

    from tests.app.driver import Driver

    monkeypatch.chdir(tmp_path)
    drivers = []

    def open_window():
        drivers.append(Driver(qtbot, *workers))
        return drivers[-1]

    yield open_window
    for driver in drivers:
        driver.close()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def editor(launch):
    """A window with an empty canvas."""
    driver = launch()
    driver.click("welcome_new")
    return driver


@pytest.fixture
def digits(launch):
    driver = launch()
    driver.open("example:digits")
    return driver
