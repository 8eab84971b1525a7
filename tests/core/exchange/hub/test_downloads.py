"""Opening hf:OWNER/NAME, from a server that stands in for the Hub."""

import json
import logging

import pytest
from safetensors.numpy import save_file

from gradloom.core import FileError
from gradloom.core.exchange.files import open_model
from gradloom.core.exchange.hub import download, repository
from tests.core.exchange.hub.local_hub import hub  # noqa: F401 (a fixture)
from tests.core.exchange.hub.models import gpt2_tensors, write_model

# ruff: noqa: F811


def test_only_json_and_safetensors_are_fetched_and_then_it_opens_offline(hub, caplog):
    folder = write_model(hub.root / "me/model")
    (folder / "pytorch_model.bin").write_text("a pickle")
    size = (folder / "model.safetensors").stat().st_size
    assert download.needed_for("me/model").size == size
    assert hub.downloads == ["config.json"]
    with caplog.at_level(logging.INFO, "gradloom"):
        open_model("hf:me/model")
    assert hub.downloads == ["config.json", "model.safetensors"]
    assert next(r.progress for r in caplog.records if hasattr(r, "progress")) == (0, size)
    hub.stop()
    assert download.needed_for("me/model").size == 0
    assert open_model("hf:me/model").document.is_trained
    with pytest.raises(FileError, match=r"not been downloaded.* offline"):
        open_model("hf:me/another")


def test_shards_are_fetched_by_their_index(hub):
    folder, tensors = write_model(hub.root / "me/model"), gpt2_tensors()
    (folder / "model.safetensors").unlink()
    places = {name: f"part-{n % 2}.safetensors" for n, name in enumerate(tensors)}
    for file in set(places.values()):
        save_file({name: tensors[name] for name in tensors if places[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert len(open_model("hf:me/model").document.values) == len(tensors)
    hub.stop()
    assert len(open_model("hf:me/model").document.values) == len(tensors)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("me/misspelt", "no such model"),
        ("gated/model", "It is gated.*hf auth login"),
        ("me/llama", "family 'llama'"),
        ("me/pickled", "only in a pickle"),
    ],
)
def test_a_model_that_cannot_open_is_explained_before_any_weights_come(hub, name, message):
    write_model(hub.root / "me/llama", {"model_type": "llama"})
    pickled = write_model(hub.root / "me/pickled")
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    with pytest.raises(FileError, match=f"Cannot open 'hf:{name}'.*{message}"):
        open_model(f"hf:{name}")
    assert set(hub.downloads) <= {"config.json"}


def test_an_interrupted_download_leaves_no_part_and_can_be_repeated(hub, monkeypatch):
    def interrupt(done):
        raise KeyboardInterrupt

    write_model(hub.root / "me/model")
    with monkeypatch.context() as patch:
        patch.setattr(repository, "reporter", lambda *_: interrupt)
        with pytest.raises(KeyboardInterrupt):
            open_model("hf:me/model")
    assert len(list(hub.cache.glob("*/blobs/*"))) == 1
    assert open_model("hf:me/model").document.is_trained


def test_imagenet_labels_come_from_another_repository(hub):
    folder = write_model(hub.root / "me/resnet", {"architecture": "resnet18"})
    download.needed_for("me/resnet")
    assert download.imagenet_labels() == ()
    write_model(hub.root / download.IMAGENET_LABELS, {"id2label": {1: "goldfish", 0: "tench"}})
    download.needed_for(f"me/{folder.name}")
    assert download.imagenet_labels() == ("tench", "goldfish")
    assert "model.safetensors" not in hub.downloads
