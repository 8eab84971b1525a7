from PySide6.QtWidgets import QMessageBox

from tests.core.exchange.hub.local_hub import hub  # noqa: F401 (a fixture)
from tests.core.exchange.hub.models import write_model


def test_a_model_of_the_hub_is_downloaded_only_once_its_size_is_agreed_to(launch, hub):  # noqa: F811
    write_model(hub.root / "me/tiny.v1")
    driver = launch()
    driver.trigger("open_pretrained")
    driver.find("pretrained_name").setText("two words")
    driver.click("pretrained_open")
    assert "OWNER/NAME" in driver.find("pretrained_hint").text()
    driver.find("pretrained_name").setText("me/tiny.v1")
    driver.click("pretrained_open")
    assert " kB" in driver.dialog(QMessageBox).informativeText()
    assert hub.downloads == ["config.json"]
    driver.dialog(QMessageBox).defaultButton().click()
    driver.wait(lambda: driver.session.has_document)
    assert (driver.workspace.name, driver.workspace.path) == ("tiny.v1", None)
    assert driver.item("input_ids").x() < driver.item("layer 0").x()


def test_a_dropped_model_folder_opens_and_is_not_imported_as_data(launch, tmp_path):
    driver = launch()
    driver.drop_files(write_model(tmp_path / "tiny.v1"))
    driver.wait(lambda: driver.session.has_document)
    assert (driver.workspace.name, driver.workspace.is_modified) == ("tiny.v1", True)
