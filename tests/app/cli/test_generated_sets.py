"""Generated sets on the command line."""

from gradloom.core.document.sources import BundledData
from gradloom.core.formats.document_file import load_document


def test_new_and_train_take_a_set_with_its_noise_and_size(gradloom):
    assert gradloom("new", "moons", "--noise", 0.3, "--rows", 20, "--out", "a.json").status == 0
    assert load_document("a.json").data_source == BundledData("moons", 0.3, 20)
    options = "--data", "circles", "--rows", 30, "--epochs", 1, "--out", "b.json"
    assert gradloom("train", "a.json", *options).status == 0
    assert load_document("b.json").data_source == BundledData("circles", None, 30)
    assert "takes only" in gradloom("new", "moons", "--target", "x", "--out", "c.json").err
