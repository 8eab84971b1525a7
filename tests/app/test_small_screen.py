"""What matters is in view without scrolling, at 1366 by 768."""

import math


def is_whole_in_view(widget):
    return widget.visibleRegion().boundingRect() == widget.rect()


def test_long_settings_leave_the_tensor_in_view(editor):
    editor.open("example:cnn")
    editor.select(editor.workspace.graph.of_type("Conv2D")[0].name)
    editor.settle()
    editor.click("as_table")
    table = editor.find("tensor_table")
    editor.qtbot.waitUntil(lambda: is_whole_in_view(table.viewport()))
    assert table.viewport().height() >= 3 * table.rowHeight(0)
    assert is_whole_in_view(editor.find("node_name"))
    editor.find("setting_groups").setFocus()
    assert editor.find("setting_help").text().startswith("groups")
    assert is_whole_in_view(editor.find("setting_help"))


def test_a_scroll_bar_beside_the_settings_leaves_their_width(editor):
    """Or their text would wrap anew, and move a setting from under the pointer."""
    editor.open("example:cnn")
    widths = set()
    for name in ("halved", "edges"):  # few settings, and too many to fit
        editor.select(name)
        editor.settle()
        widths.add(editor.find("node_name").width())
    assert len(widths) == 1


def test_the_predictions_for_a_series_open_on_the_forecast(launch, tmp_path):
    path = tmp_path / "wave.csv"
    rows = [f"{2000 + n // 12}-{n % 12 + 1:02}-01,{math.sin(n / 3):.3f}" for n in range(120)]
    path.write_text("\n".join(["month,level", *rows]))
    driver = launch()
    driver.drop_files(path)
    driver.find("option_window").setValue(30)
    driver.settle()
    driver.choose("import_target", "level")
    driver.settle()
    driver.run("build_and_train")
    assert driver.document.preprocessing.window == 30
    driver.predictions.predict(path)
    driver.wait(driver.find("save_predictions").isEnabled)
    table = driver.find("predictions_table")
    last = table.model().index(119, table.model().columnCount() - 1)
    assert last.data()
    assert table.viewport().rect().contains(table.visualRect(last))
