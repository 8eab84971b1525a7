"""From a dropped folder of photos to a fine-tuned model, and on to unfreezing it."""

import json

import pytest

from gradloom.core.edits.grouping import group
from gradloom.core.exchange.files import open_model
from tests.core.data.pretrained_models import SIDE, onnx_bytes, write_photos
from tests.core.exchange.hub.models import write_model


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "model.onnx").write_bytes(onnx_bytes("softmax", "channels last"))
    return write_photos(tmp_path / "photos")


def wait_for_start(driver):
    driver.settle()
    driver.wait(lambda: "is frozen" in driver.find("start_hint").text())
    driver.settle()


def test_a_model_that_is_chosen_in_the_dialog_is_fine_tuned(launch, photos):
    driver = launch()
    driver.drop_files(photos)
    driver.choose("start_model", "A model's file…")
    driver.accept_file(photos / "red" / "0.png")
    driver.settle()
    assert "Cannot open" in driver.find("start_problem").text()
    assert driver.find("start_scratch").isChecked()
    driver.choose("start_model", "A model's file…")
    driver.accept_file(photos.with_name("model.onnx"))
    wait_for_start(driver)
    assert "Pixels run from -1 to 1" in driver.find("start_hint").text()
    assert driver.find("option_width").value() == SIDE
    driver.click("build_and_train")
    assert driver.training.is_training
    assert [driver.item(name).face.is_frozen for name in ("conv", "head")] == [True, False]


def test_an_open_model_keeps_its_size_and_gets_a_head_in_one_undo_step(launch, photos):
    driver, document = launch(), open_model(photos.with_name("model.onnx")).document
    layers = [document.graph.find(name).id for name in ("conv", "norm", "map")]
    group(document, document.graph, layers)
    before = document.graph.by_age()
    driver.files.show(document, "model")
    driver.drop_files(photos)
    driver.answer("Import…")
    wait_for_start(driver)
    driver.click("start_scratch")
    driver.settle()
    driver.click("use_data")
    driver.settle()
    assert document.graph.find("x").settings["shape"][1:] == (3, SIDE, SIDE)
    assert document.preprocessing.features[0].mean == (127.5,) * 3
    assert document.graph.find("head").settings["units"] == 3
    assert not driver.workspace.analysis.errors

    driver.trigger("import_options")
    driver.settle()
    assert driver.find("use_data").isDefault()
    driver.click("cancel_import")

    driver.workspace.select([document.graph.find("block").id])
    driver.window.findChild(object, "inspector").focus_name()
    assert driver.item("block").face.is_frozen
    driver.find("block_trainable").click()
    assert driver.item("block").face.subtitle == "Call · rate ×0.01"
    driver.click("undo")
    driver.click("undo")
    assert document.graph.by_age() == before


def test_an_open_language_model_is_fine_tuned_on_a_text_with_its_own_tokenizer(launch, tmp_path):
    folder = write_model(tmp_path / "model")
    (folder / "vocab.json").write_text(json.dumps({c: n for n, c in enumerate("abcdefgĠ.")}))
    (folder / "merges.txt").write_text("#version: 0.2\n")
    (tmp_path / "notes.txt").write_text("a bad cafe faded. " * 40)
    driver, document = launch(), open_model(folder).document
    tokenizer = document.preprocessing.features[0].tokenizer
    driver.files.show(document, "model")
    driver.drop_files(tmp_path / "notes.txt")
    driver.settle()
    driver.wait(lambda: "keeps its tokenizer" in driver.find("start_hint").text())
    driver.settle()
    driver.click("build_and_train")
    driver.wait(lambda: document.graph.losses())
    assert document.preprocessing.features[0].tokenizer == tokenizer
    assert document.data_source.tokenizer.longest == 8
