"""From a dropped file to saved predictions."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMessageBox, QPushButton

from gradloom.app.data.import_columns import KIND, ROLE
from gradloom.app.data.import_dialog import ImportDialog
from gradloom.core.document.sources import BundledData
from gradloom.core.formats.document_file import save_document
from tests.app.driver import LEFT, NO_KEY
from tests.core.thresholded import GIVES_THE_CLASS, HEADS, ROWS, classifier, rows_file

NEW_ROWS = "soil,width,height\nsand,1,9\npeat,1,-9\n"


@pytest.fixture
def plants(tmp_path):
    """Tall ones are trees. One height is a stray word."""
    heights = np.random.default_rng(0).uniform(2, 9, 80) * np.resize([1, -1], 80)
    lines = [
        f"{n + 1},{height:.2f},{n % 7 / 2},{('sand', 'clay')[n % 3 == 0]},"
        f"{'tree' if height > 0 else 'root'}"
        for n, height in enumerate(heights)
    ]
    lines.append("81,tall,1,sand,tree")
    path = tmp_path / "plants.csv"
    path.write_text("\n".join(["id,height,width,soil,kind", *lines]))
    return path


@pytest.fixture
def importing(launch, plants):
    driver = launch()
    driver.drop_files(plants)
    return driver


@pytest.fixture
def trained(importing):
    importing.run("build_and_train")
    return importing


def roles(driver):
    return {row.name: row.role for row in driver.find("import_columns").rows}


def click_cell(driver, row, part, modifier=NO_KEY):
    columns = driver.find("import_columns")
    location = columns.visualRect(columns.model().index(row, part)).center()
    QTest.mouseClick(columns.viewport(), LEFT, modifier, location)


def pick_in_cell(driver, row, part, text):
    click_cell(driver, row, part)
    menu = QApplication.activePopupWidget()
    (entry,) = [action for action in menu.actions() if action.text() == text]
    QTest.mouseClick(menu, LEFT, pos=menu.actionGeometry(entry).center())
    driver.settle()


def choose(driver, object_name, text):
    driver.choose(object_name, text)
    driver.settle()


def predict_on(driver, path, text):
    path.write_text(text)
    driver.drop_files(path)
    driver.answer("Predict")
    driver.settle()


def test_a_dropped_table_leads_to_saved_predictions(trained, tmp_path):
    assert trained.document.preprocessing.labels == ("root", "tree")
    assert not trained.results.visibleRegion().isEmpty()
    assert not trained.window.docks["Loss"].visibleRegion().isEmpty()
    trained.click("data_notes")
    assert "tall" in trained.find("data_notes_text").toPlainText()
    trained.find("data_notes_text").close()
    predict_on(trained, tmp_path / "new.csv", NEW_ROWS)
    assert "peat" in trained.find("prediction_warnings").toPlainText()
    trained.click("save_predictions")
    trained.accept_file()
    trained.settle()
    with (tmp_path / "new-predictions.csv").open() as saved:
        assert [row["prediction"] for row in csv.DictReader(saved)] == ["tree", "root"]
    predict_on(trained, tmp_path / "short.csv", "soil,width\nsand,1\n")
    assert "'height'" in trained.find("predict_message").text()
    assert not trained.find("save_predictions").isEnabled()


@pytest.mark.parametrize("come_unasked", [True, False])
def test_predictions_show_their_inputs_and_probabilities(launch, tmp_path, come_unasked):
    graph, chances = classifier(HEADS["sigmoid"] if come_unasked else GIVES_THE_CLASS)
    graph.save(tmp_path / "model.gradloom.json")
    driver = launch()
    driver.drop_files(tmp_path / "model.gradloom.json")
    driver.predictions.predict(rows_file(tmp_path))
    driver.wait(driver.find("save_predictions").isEnabled)
    driver.find("show_probabilities").click()
    driver.wait(driver.find("save_predictions").isEnabled)
    table = driver.find("predictions_table")
    model, answers = (
        table.model(),
        ["prediction", "confidence", "probability no", "probability yes"],
    )
    names = [model.headerData(n, Qt.Orientation.Horizontal) for n in range(model.columnCount())]
    assert names == ["row", *answers, *"abcd"]
    table.sortByColumn(names.index("b"), Qt.SortOrder.DescendingOrder)
    first = {name: model.index(0, n).data() for n, name in enumerate(names)}
    top = ROWS[:, 1].argmax()
    assert (int(first["row"]), float(first["a"])) == (top + 1, pytest.approx(ROWS[top, 0]))
    driver.click("save_predictions")
    driver.accept_file()
    driver.settle()
    with (tmp_path / "rows-predictions.csv").open() as saved:
        listed = [float(row["probability yes"]) for row in csv.DictReader(saved)]
    expected = chances[:, 1] if come_unasked else chances.argmax(1)
    assert listed == pytest.approx(expected, abs=1e-6)
    assert come_unasked or "0 or 1" in driver.find("prediction_warnings").toPlainText()


def test_the_proposal_can_be_overruled(importing):
    proposed = dict.fromkeys(("height", "width", "soil"), "feature")
    assert roles(importing) == {"id": "ignore", **proposed, "kind": "target"}
    assert "identifier" in importing.find("import_columns").rows[0].reason
    choose(importing, "import_target", "height")
    assert importing.find("import_task").currentText() == "Regression"
    assert roles(importing)["kind"] == "feature"
    pick_in_cell(importing, 2, KIND, "Category")
    assert "11 features" in importing.find("import_summary").text()  # 7 widths, 2 soils, 2 kinds
    click_cell(importing, 2, 0)
    click_cell(importing, 3, 0, Qt.KeyboardModifier.ShiftModifier)
    pick_in_cell(importing, 3, ROLE, "Ignore")
    assert [name for name, role in roles(importing).items() if role == "feature"] == ["kind"]


def test_choices_that_cannot_work_are_explained(importing):
    choose(importing, "import_task", "Regression")
    assert "'kind'" in importing.find("import_summary").text()
    assert not importing.find("build_and_train").isEnabled()
    choose(importing, "import_task", "Reconstruction")
    assert "target" not in roles(importing).values()
    assert importing.find("build_and_train").isEnabled()


def test_data_joins_the_open_graph_in_one_undo_step_and_can_be_revised(digits, plants):
    digits.drop_files(plants, onto=digits.canvas.viewport())
    field = digits.find("option_validation")
    field.setFocus()
    field.selectAll()
    QTest.keyClicks(field, "50")  # and no Return
    digits.run("use_data")
    assert digits.document.training.validation == 0.5
    assert digits.item("pixels").face.shape == "batch × 4"
    source = digits.document.data_source
    choose(digits, "data", "Import options…")
    digits.run("use_data")
    assert digits.document.data_source == source
    digits.run("undo")
    assert digits.document.data_source == BundledData("digits")
    assert not digits.workspace.is_modified


def test_backing_out_of_the_question_about_unsaved_work_keeps_the_dialog(editor, plants):
    editor.drop("ReLU", 200, 100)
    editor.drop_files(plants)
    editor.click("build_and_train")
    editor.answer("Cancel")
    assert editor.find("import_dialog")
    assert editor.node("ReLU_1")


def test_an_ambiguous_file_offers_its_meanings(launch, tmp_path):
    path = tmp_path / "prices.tsv"
    path.write_text("price\ty\n" + "".join(f"1,{100 + 7 * n}\t{n % 2}\n" for n in range(30)))
    spans = set()
    for choice in ("choice_0", "choice_1"):
        driver = launch()
        driver.drop_files(path)
        assert not driver.find("build_and_train").isEnabled()
        driver.run(choice)
        spans.add(driver.find("import_columns").rows[0].span)
        driver.click("cancel_import")
    assert spans == {"1.1 to 1.303", "1100 to 1303"}


def test_an_unreadable_file_changes_nothing(digits, tmp_path):
    (tmp_path / "model.pkl").write_bytes(b"\x80\x04.")
    digits.drop_files(tmp_path / "model.pkl")
    assert "pickle" in digits.find("import_message").text()
    assert not digits.find("use_data").isEnabled()
    digits.click("cancel_import")
    assert not digits.workspace.is_modified


def test_a_dropped_graph_opens_whatever_its_name(digits, tmp_path):
    save_document(digits.document, tmp_path / "net.model")
    digits.drop_files(tmp_path / "net.model")
    assert digits.workspace.name == "net.model"


def test_pictures_get_their_own_options(launch, tmp_path):
    from PIL import Image

    for shade in range(12):
        folder = tmp_path / "shades" / ("dark", "light")[shade >= 6]
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("L", (12, 12), 20 * shade).save(folder / f"{shade}.png")
    driver = launch()
    driver.drop_files(tmp_path / "shades")
    assert driver.find("import_samples").count() == 12
    assert driver.find("option_flip")
    assert not driver.window.findChild(
        type(driver.find("option_color")), "option_separator"
    ).isVisible()
    choose(driver, "option_color", "Colour")
    assert "3 × 12 × 12" in driver.find("import_summary").text()
    assert driver.find("option_fit").currentText() == "Crop to fit"
    choose(driver, "option_fit", "Pad with black")
    (labels := tmp_path / "l.csv").write_text(
        "file,tone\n" + "".join(f"{shade}.png,{'abc'[shade % 3]}\n" for shade in range(12))
    )
    choose(driver, "option_labels", "Choose…")
    driver.accept_file(labels)
    driver.settle()
    assert "3 classes" in driver.find("import_summary").text()
    assert driver.find("import_samples").item(1).text() == "b"
    assert driver.find("option_fit").currentText() == "Pad with black"


def test_nothing_is_downloaded_unasked(editor, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADLOOM_CACHE_DIR", str(tmp_path))
    editor.choose("data", "MNIST…")
    assert "amazonaws.com" in editor.dialog(QMessageBox).informativeText()
    editor.answer("Cancel")
    assert not editor.reader.is_busy
    assert not editor.window.findChildren(ImportDialog)


def test_a_document_without_its_data_predicts_and_is_told_where_it_went(trained, plants, tmp_path):
    trained.click("save")
    trained.accept_file()
    trained.settle()
    moved = plants.rename(tmp_path / "moved.csv")
    trained.open(tmp_path / "plants.gradloom.json")
    assert "plants.csv" in trained.find("data_problem").text()
    predict_on(trained, tmp_path / "new.csv", NEW_ROWS)
    assert trained.find("predictions_note").text() == "2 predictions"
    trained.click("close_predictions")
    fitted, weights = trained.document.preprocessing, dict(trained.document.values)
    for path, is_right in ((tmp_path / "new.csv", False), (moved, True)):
        trained.click("locate_data")
        trained.accept_file(path)
        trained.settle()
        assert (trained.document.data_source.origin == path) == is_right
    assert trained.document.preprocessing == trained.workspace.data.preprocessing == fitted
    assert all(trained.document.values[key] is value for key, value in weights.items())
    assert not trained.session.data.problem


def test_the_inspector_binds_an_input_to_columns(editor, plants):
    editor.drop("Input", 100, 60)
    editor.drop_files(plants)
    editor.run("use_data")
    editor.find("input_columns").item(1).setCheckState(Qt.CheckState.Unchecked)
    assert editor.node("Input_1").settings["columns"] == ("height", "soil")
    assert editor.item("Input_1").face.shape == "batch × 3"
    editor.find("all_columns").click()
    assert editor.item("Input_1").face.shape == "batch × 4"


def test_the_summary_follows_the_validation_share(digits):
    digits.type_into("validation", "0")
    digits.settle()
    assert digits.workspace.data.split_sizes == (1797, 0, 0)


def test_a_tab_that_is_left_alone_gets_its_heading_back(digits):
    docks = digits.window.docks
    assert docks["Loss"].titleBarWidget().height() <= 0
    for title in ("Accuracy", "Gradients", "Problems"):
        docks[title].toggleViewAction().trigger()
    QApplication.processEvents()
    assert docks["Loss"].titleBarWidget().text() == "Loss"
    docks["Accuracy"].toggleViewAction().trigger()
    digits.wait(lambda: not docks["Accuracy"].visibleRegion().isEmpty())


def test_a_column_can_be_dropped_while_training(importing):
    importing.run("build_and_train")
    document, training = importing.document, importing.training
    document.training = replace(document.training, epochs=100_000, patience=None)
    step, source = training.progress.step, document.data_source
    training.train()
    importing.wait(lambda: training.progress.step > step)
    uses = [replace(use, role="ignore") if use.name == "soil" else use for use in source.columns]
    importing.session.data.choose(replace(source, columns=tuple(uses)))
    importing.wait(lambda: document.data_source != source)
    step = training.progress.step
    importing.wait(lambda: training.progress.step > step + 5000)
    training.pause()
    importing.settle()
    assert [feature.name for feature in document.preprocessing.features] == ["height", "width"]


def test_a_path_that_the_system_refuses_to_look_at_is_explained(launch, tmp_path):
    driver = launch()
    driver.importing.import_path(tmp_path / ("long" * 100 + ".csv"))
    driver.settle()
    dialog = driver.dialog(ImportDialog)
    QApplication.processEvents()
    assert "Try Again" in [b.text() for b in dialog.findChildren(QPushButton) if b.isVisible()]


def test_one_click_reads_a_likely_mark_as_missing(launch, tmp_path):
    ages = [-1 if n % 10 == 0 else 20 + n * 7 % 53 for n in range(60)]
    lines = [f"{age},{n % 7 - 3},{n * 13 % 31 / 4}" for n, age in enumerate(ages)]
    (path := tmp_path / "people.csv").write_text("\n".join(["age in years,heat,y", *lines]))
    driver = launch()
    driver.drop_files(path)
    button = driver.find("read_as_missing")
    assert button.text() == "Read -1 as Missing"
    driver.run("read_as_missing")
    assert [row.missing for row in driver.find("import_columns").rows] == [6, 0, 0]
    assert button.isHidden()


def test_running_text_is_shown_as_such_and_can_be_read_as_a_table(launch, tmp_path):
    path = tmp_path / "moods.md"
    path.write_text("mood,sun\n" + "".join(f"glad,{n}\nsad,-{n}\n" for n in range(30)))
    driver = launch()
    driver.drop_files(path)
    assert driver.find("import_text").toPlainText().startswith("mood,sun\nglad")
    assert driver.find("option_validation").value() == 10
    driver.choose("option_form", "Table")
    driver.settle()
    assert list(roles(driver)) == ["mood", "sun"]
    assert driver.find("option_validation").value() == 20
    driver.choose("import_task", "Language")
    driver.settle()
    assert "from a vocabulary of" in driver.find("import_summary").text()
