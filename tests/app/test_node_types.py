import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from gradloom.app.widgets.theme import theme
from gradloom.core.nodes import NODE_TYPES, Family
from tests.app.driver import LEFT


def cell(editor, row=0, column=0):
    return editor.find("tensor_table").model().index(row, column).data()


def test_each_family_has_a_colour_of_its_own():
    assert len({theme().of_family(family) for family in (*Family, None)}) == len(Family) + 1


def test_a_family_unfolds_on_a_click_and_a_search_looks_into_all(editor):
    palette = editor.node_palette
    tree, logic = palette.tree, palette.items["Xor"].parent()

    def in_sight():
        return {name for name in ("Xor", "Gather") if tree.visualItemRect(palette.items[name])}

    assert in_sight() == set()
    tree.scrollToItem(logic)
    QTest.mouseClick(tree.viewport(), LEFT, pos=tree.visualItemRect(logic).center())
    assert in_sight() == {"Xor"}
    editor.type_into("palette_search", "gather", enter=False)
    assert in_sight() == {"Gather"}
    palette.search.clear()
    assert in_sight() == {"Xor"}


def test_a_spare_port_follows_the_wires_and_a_tuple_shows_each_element(editor):
    for type_name, x, y, value in (("Constant", 100, 60, "[1, 2]"), ("Constant", 100, 250, "7")):
        editor.drop(type_name, x, y)
        editor.type_into("setting_value", value)
    editor.drop("Tuple", 400, 100)
    for source in ("Constant_1", "Constant_2"):
        editor.drag(editor.port(source), editor.header("Tuple_1") + QPoint(0, 60))
    assert editor.edges() == {("Constant_1", "Tuple_1", 0), ("Constant_2", "Tuple_1", 1)}
    face = editor.item("Tuple_1").face
    assert (len(face.ports), face.needed_ports, face.shape) == (3, 2, "(2, scalar)")
    editor.run("forward")
    assert editor.item("Tuple_1").face.readout == ("1 … 7", "")
    editor.choose("tensor_part", "output[1]")
    assert cell(editor) == "7"


@pytest.mark.parametrize(
    ("type_name", "setting", "text", "stored", "reason"),
    [
        ("SliceRange", "stop", "-2", -2, "a whole number, or empty"),
        ("Clip", "max", "0.5", 0.5, "a number, or empty"),
        ("Sum", "axes", "0, 2", (0, 2), "a list of axes"),
        ("Conv2D", "kernel", "3, 5", (3, 5), "one for each axis"),
        ("DotGeneral", "batch_axes", "[0], [1]", ((0,), (1,)), "a pair of axis lists"),
        ("Pad", "pads", "(1, 2)", ((1, 2),), "(before, after)"),
        ("Constant", "value", "[[1], [2]]", ((1,), (2,)), "rectangular"),
    ],
)
def test_a_typed_setting_is_stored_or_refused(editor, type_name, setting, text, stored, reason):
    editor.drop(type_name, 300, 100)
    editor.type_into(f"setting_{setting}", text)
    editor.type_into(f"setting_{setting}", "soon")
    assert reason in editor.notice
    assert editor.node(f"{type_name}_1").settings[setting] == stored
    if NODE_TYPES[type_name].settings[setting].optional:
        editor.type_into(f"setting_{setting}", " ")
        assert editor.node(f"{type_name}_1").settings[setting] is None


@pytest.mark.parametrize(
    ("dtype", "text", "shown"),
    [
        ("bfloat16", "nan", "nan"),
        ("bfloat16", "1.5", "1.5"),
        ("float16", "0.1", "0.1"),
        ("bool", "true", "True"),
    ],
)
def test_a_tensor_of_eight_axes_is_shown_in_any_dtype(editor, dtype, text, shown):
    editor.drop("Input", 300, 100)
    editor.type_into("setting_shape", "2, 1, 1, 1, 1, 1, 2, 3")
    editor.choose("setting_dtype", dtype)
    editor.type_into("fill_value", text)
    assert cell(editor, 3, 2) == shown
    assert dtype in editor.find("tensor_summary").text()
    headers = editor.find("tensor_table").model()
    assert headers.headerData(3, Qt.Orientation.Vertical) == "1,0,0,0,0,0,1"
