"""What is made of a model's folder, and what is said of a faulty one."""

import json
import os
import shutil

import numpy as np
import pytest

from gradloom.core import ComputeGraph, FileError, predict
from gradloom.core.exchange import files
from gradloom.core.exchange.files import HUB, detect_format, open_model
from gradloom.core.exchange.hub.names import repository_name
from tests.core.exchange.hub.models import GPT2, gpt2_tensors, write_model

RESNET = {"architecture": "resnet18"}


def test_a_tied_embedding_is_stored_once_and_many_layers_are_grouped(tmp_path):
    tensors = gpt2_tensors(layers=48)
    stored = tensors | {"lm_head.weight": tensors["wte.weight"].copy()}
    opened = open_model(write_model(tmp_path, GPT2 | {"n_layer": 48}, stored))
    document = opened.document
    assert sum(a.size for a in document.values.values()) == sum(a.size for a in tensors.values())
    assert len(document.graph.nodes) <= 40
    assert document.graph.path_of("layers 40 to 47/layer 47/attention")
    assert (opened.notes, document.is_trained) == ([], True)


@pytest.mark.parametrize("part", ["", "config.json", "model.safetensors"])
def test_the_folder_opens_by_any_of_its_files(part, tmp_path):
    path = write_model(tmp_path) / part
    assert detect_format(path) == open_model(path).format == HUB


def test_a_folder_of_data_with_a_config_is_no_model(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert detect_format(tmp_path) is None


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "llama"}, "family 'llama'. Gradloom opens ResNet"),
        ({}, "does not say what kind"),
        ([], "does not hold the options"),
        (GPT2 | {"architectures": ["GPT2DoubleHeadsModel"]}, "It is a GPT2DoubleHeadsModel"),
        (GPT2 | {"add_cross_attention": True}, "add_cross_attention to true, which"),
        (GPT2 | {"activation_function": "relu2"}, 'activation_function to "relu2"'),
        (GPT2 | {"auto_map": {"AutoModel": "own.Model"}}, "sets auto_map"),
        (GPT2 | {"n_head": 3}, "n_head to 3, but it must be a divisor"),
        (GPT2 | {"n_layer": "1"}, "n_layer to .* a whole number"),
        (GPT2 | {"n_layer": 2}, "lack the tensor 'h.1."),
        (GPT2 | {"vocab_size": 11}, r"'wte.weight' has the shape \(10, 4\), .* \(11, 4\)"),
        ({"model_type": "bert", "position_embedding_type": "relative_key"}, "relative_key"),
        ({"model_type": "bert", "is_decoder": True}, "sets is_decoder"),
        ({"architecture": "seresnet50"}, "timm's 'seresnet50'"),
        ({"architecture": "resnet50_gn"}, "timm's 'resnet50_gn'"),
        (RESNET | {"model_args": {"output_stride": 8}}, "sets output_stride"),
        (RESNET | {"model_args": {"aa_layer": "blur"}}, "sets aa_layer"),
        (RESNET | {"global_pool": "avgmax"}, "sets global_pool"),
    ],
)
def test_a_config_that_cannot_be_drawn_is_refused_by_name(config, message, tmp_path):
    with pytest.raises(FileError, match=message):
        ComputeGraph.load(write_model(tmp_path, config))


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("pytorch_model.bin", "", "only in a pickle, 'pytorch_model.bin'"),
        ("README.md", "", "It has no model.safetensors"),
        ("model.safetensors", "version https://git-lfs", "git lfs pull"),
        ("config.json", "{", "config.json is not valid JSON"),
        ("model.safetensors.index.json", {"a": "a.safetensors"}, "'a.safetensors' is missing"),
        ("model.safetensors.index.json", {"a": "../a.safetensors"}, "files beside it"),
    ],
)
def test_faulty_files_are_named(name, contents, message, tmp_path):
    (write_model(tmp_path) / "model.safetensors").unlink()
    text = contents if isinstance(contents, str) else json.dumps({"weight_map": contents})
    (tmp_path / name).write_text(text)
    with pytest.raises(FileError, match=message):
        open_model(tmp_path)


def test_tensors_without_a_use_are_noted(tmp_path):
    opened = open_model(write_model(tmp_path, GPT2, gpt2_tensors() | {"adapter": np.ones(2)}))
    assert opened.notes == ["Its config.json has no use for the tensors 'adapter'."]


@pytest.mark.parametrize("text", ["hf:a/b.1", " a/b.1/ ", "https://huggingface.co/a/b.1/tree/main"])
def test_a_name_may_be_pasted(text):
    assert repository_name(text) == "a/b.1"


@pytest.mark.parametrize("spec", ["hf:", "hf:a/b/c", "hf:../b", "hf:a b"])
def test_a_malformed_name_is_refused(spec):
    with pytest.raises(FileError, match="OWNER/NAME"):
        open_model(spec)


@pytest.mark.parametrize(
    ("spec", "ending"),
    [
        ("timm/resnet18.a1_in1k", "write hf:timm/resnet18.a1_in1k."),
        ("https://huggingface.co/a/b", "write hf:a/b."),
        ("resnet18", "write hf:OWNER/NAME."),
        ("models/gone.onnx", "No such file or directory."),
    ],
)
def test_a_name_without_its_prefix_gets_a_hint(spec, ending):
    with pytest.raises(FileError) as refusal:
        open_model(spec)
    assert str(refusal.value).endswith(ending)


def test_weights_without_a_config_are_named(tmp_path):
    (write_model(tmp_path) / "config.json").unlink()
    with pytest.raises(FileError, match=r"no config\.json"):
        open_model(tmp_path)


def test_an_export_does_not_replace_a_pretrained_model_s_weights(tmp_path):
    document = open_model(write_model(tmp_path)).document
    with pytest.raises(FileError, match="weights of a pretrained model"):
        files.write_model(document, tmp_path / "model.safetensors", "safetensors")
    for _ in range(2):
        files.write_model(document, tmp_path / "own.safetensors", "safetensors")
    assert open_model(tmp_path).notes == []


@pytest.mark.parametrize("name", ["ids.npy", "ids.csv", "ids.npz"])
def test_a_language_model_predicts_the_likeliest_tokens_for_a_file(name, tmp_path):
    graph, ids = ComputeGraph.load(write_model(tmp_path)), np.array([[1, 5, 9], [7, 0, 2]])
    np.save(tmp_path / "ids.npy", ids)
    np.savetxt(tmp_path / "ids.csv", ids, "%d", ",")
    np.savez(tmp_path / "ids.npz", attention_mask=ids * 0 + 1, input_ids=ids)
    with pytest.warns(UserWarning, match="likeliest token"):
        found = predict(graph, tmp_path / name)
    np.testing.assert_array_equal(found, predict(graph, {"input_ids": ids}).argmax(-1))


@pytest.mark.skipif(os.name != "posix", reason="a mapped file cannot be copied over")
def test_weights_that_are_copied_over_while_open_are_noticed(tmp_path):
    graph = ComputeGraph.load(write_model(tmp_path))
    (tmp_path / "model.safetensors").touch()
    graph.save(tmp_path / "before.json")
    other = write_model(tmp_path / "other", GPT2, {k: -v for k, v in gpt2_tensors().items()})
    shutil.copy(other / "model.safetensors", tmp_path)
    with pytest.raises(FileError, match="has rewritten the file"):
        predict(graph, {"input_ids": [[1, 2]]})
