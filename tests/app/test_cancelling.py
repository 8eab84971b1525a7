from gradloom.app.requests import Request
from tests.app.endless import read_for_ever


def test_a_newer_request_stops_those_before_it(editor):
    request, heard = Request(editor.reader, editor.window), []
    for _ in range(2):  # the second is cancelled while it is still in line
        request.follow("", editor.reader.call(read_for_ever), heard.append, heard.append)
    request.follow("", editor.reader.call(bool), heard.append, heard.append)
    editor.settle()
    assert heard == [True]


def test_the_engines_reading_shows_in_the_toolbar_and_can_be_cancelled(editor):
    heard, status = [], editor.find("run_status")
    editor.engine.call(read_for_ever).then(None, heard.append)
    editor.wait(lambda: status.text() == "Reading for ever")
    editor.run("cancel_engine_read")
    assert "cancelled" in heard[0].message
    assert status.text() == ""


def test_a_cancelled_opening_can_be_tried_again(launch):
    driver = launch()
    driver.reader.call(read_for_ever)
    driver.window.files.load("example:digits")
    driver.click("cancel_data_progress")
    driver.reader.cancel()
    driver.settle()
    assert driver.workspace.data is None
    driver.run("read_again")
    assert driver.workspace.data.rows == 1797
