import threading

from gradloom.app.workers.job import Job
from tests.app.endless import TooLargeToReceive, read_for_ever, take_all_memory
from tests.app.session_driver import PATIENCE


def test_a_newer_job_stops_those_before_it(editor):
    job, heard = Job(editor.window), []
    for _ in range(2):  # the second is cancelled while it is still in line
        job.follow(editor.reader.run(read_for_ever), heard.append, heard.append)
    job.follow(editor.reader.run(bool, 1), heard.append, heard.append)
    editor.settle()
    assert heard == [True]


def test_the_engines_reading_shows_in_the_toolbar_and_can_be_cancelled(editor):
    heard, status = [], editor.find("run_status")
    editor.engine.run(read_for_ever).then(None, heard.append)
    editor.wait(lambda: status.text() == "Reading for ever")
    editor.run("cancel_engine_read")
    assert "cancelled" in heard[0].message
    assert status.text() == ""


def test_a_cancelled_opening_can_be_tried_again(launch):
    driver = launch()
    driver.reader.run(read_for_ever)
    driver.files.load("example:digits")
    driver.click("cancel_data_progress")
    driver.reader.cancel()
    driver.settle()
    assert driver.workspace.data is None
    driver.run("read_again")
    assert driver.workspace.data.rows == 1797


def test_a_lack_of_memory_at_either_end_of_the_pipe_ends_the_wait(qtbot, workers, monkeypatch):
    reader, heard, raised = workers[1], [], []
    monkeypatch.setattr(threading, "excepthook", lambda caught: raised.append(caught.exc_type))
    for call in (take_all_memory, TooLargeToReceive):
        reader.run(call).then(None, heard.append)
    qtbot.waitUntil(lambda: len(heard) == 2 and bool(raised), timeout=PATIENCE)
    assert "not enough free memory" in heard[0].message
    assert raised == [MemoryError]
