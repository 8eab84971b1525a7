"""The Formula node and wired weights, in the window."""

from PySide6.QtCore import QPoint


def test_a_formula_marks_its_mistake_and_keeps_its_wire(editor):
    editor.drop("Constant", 100, 60)
    editor.drop("Formula", 400, 60)
    editor.wire("Constant_1", "Formula_1")
    editor.select("Formula_1")
    editor.type_into("setting_expression", "a * tnah(x)", enter=False)
    assert editor.find("setting_expression").mark.text == "tnah"
    assert "Did you mean 'tanh'?" in editor.find("formula_mistake").text()
    editor.type_into("setting_expression", "a * tanh(x)")
    face = editor.item("Formula_1").face
    assert (face.subtitle, face.ports) == ("a * tanh(x)", ("a", "x"))
    assert editor.edges() == {("Constant_1", "Formula_1", 1)}
    editor.trigger("undo")
    assert editor.edges() == {("Constant_1", "Formula_1", 0)}


def test_a_weight_that_is_dropped_on_a_layer_gets_a_port(editor):
    for type_name, x, y in (("Input", 90, 40), ("Dense", 290, 40), ("Dense", 490, 40)):
        editor.drop(type_name, x, y)
    editor.drop("WeightOf", 290, 280)
    for ends in (("Input_1", "Dense_1"), ("Dense_1", "Dense_2"), ("Dense_1", "WeightOf_1")):
        editor.wire(*ends)
    editor.drag(editor.port("WeightOf_1"), editor.header("Dense_2") + QPoint(0, 20))
    assert editor.item("Dense_2").face.ports == ("x", "weight")
    editor.trigger("undo")
    assert editor.item("Dense_2").face.ports == ("x",)
