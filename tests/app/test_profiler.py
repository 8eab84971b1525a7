"""The profile in the window and in the terminal. No test depends on what the times are."""

import json

import pytest

from gradloom.app.canvas.items.heat import SHADES
from gradloom.app.cli import main


def profile(editor):
    editor.trigger("profile")
    editor.wait(lambda: editor.session.profiler.outcome is not None)
    return editor.profile_window.table


def heats(editor):
    return {item.face.name: item.heat for item in editor.canvas.graph_scene.nodes.values()}


def test_the_profile_fills_the_table_and_tints_the_nodes_until_an_edit(digits):
    legend = digits.annotations.legend
    assert not legend.measure.isVisible()
    table = profile(digits)
    names = [table.topLevelItem(row).text(0) for row in range(table.topLevelItemCount())]
    assert sorted(names) == sorted(["Total", "(no node)", *heats(digits)])
    assert table.topLevelItem(0).text(2) == "100%"
    assert max(heat.shade for heat in heats(digits).values()) == SHADES
    assert not digits.workspace.is_modified

    layer = digits.document.graph.of_type("Dense")[0]
    digits.choose("profile_measure", "Memory")
    assert heats(digits)[layer.name].shade == SHADES
    assert heats(digits)[layer.name].tag.endswith("kB")
    digits.choose("profile_measure", "No tint")
    assert not any(heats(digits).values())
    digits.choose("profile_measure", "Time")

    digits.run("step")
    digits.settle()
    assert digits.document.progress.step == 1
    assert all(heats(digits).values())

    digits.workspace.edit("Set", lambda: digits.document.set_settings(layer.id, {"units": 7}))
    digits.settle()
    assert not any(heats(digits).values())
    assert not legend.measure.isVisible()
    assert "has changed" in digits.find("profile_note").text()
    digits.click("profile_again")
    digits.wait(lambda: all(heats(digits).values()))


def test_a_graph_that_cannot_train_says_why(editor):
    editor.drop("Input", 100, 100)
    editor.trigger("profile")
    assert "no loss" in editor.notice
    assert not editor.profile_window.isVisible()


def test_the_command_line_gives_figures_that_add_up(capsys):
    with pytest.raises(SystemExit) as ending:
        main(["summary", "example:digits", "--profile", "--json"])
    assert not ending.value.code
    found = json.loads(capsys.readouterr().out)
    for figure, total in found["total"].items():
        parts = [found["no_node"], *found["nodes"]]
        assert sum(part[figure] for part in parts) == pytest.approx(total)
    assert found["total"]["state_bytes"] > 0
