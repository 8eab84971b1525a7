"""Tiny models with random weights, each against transformers or plain PyTorch."""

import json

import numpy as np
import pytest
from PIL import Image

from gradloom.core import ComputeGraph, DataError, evaluate, predict
from gradloom.core.exchange.files import open_model
from gradloom.core.exchange.files import write_model as export
from tests.core.exchange.hub.models import assert_agrees, inputs_for, write_model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.filterwarnings(
    "ignore:It has no preprocessor_config", "error:.*has no use for"
)

BODY = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
BERT = BODY | {"intermediate_size": 12, "vocab_size": 10, "max_position_embeddings": 9}
SIZES = {
    "Bert": BERT,
    "DistilBert": {"dim": 8, "n_layers": 2, "n_heads": 2, "hidden_dim": 12, "vocab_size": 10},
    "GPT2": {"n_embd": 8, "n_layer": 2, "n_head": 2, "vocab_size": 10, "n_positions": 9},
    "ViT": BODY | {"intermediate_size": 12, "image_size": 12, "patch_size": 4},
    "Dinov2": BODY | {"image_size": 20, "patch_size": 4},
    "ResNet": {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [2, 1]},
}


def randomised(model):
    """Fresh biases are 0 and fresh scales 1, which would hide a mix-up."""
    torch.manual_seed(0)
    for name, tensor in model.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point():
            tensor.normal_(0, tensor[0].numel() ** -0.5 if tensor.ndim == 4 else 0.5)
    return model


def tiny(family, head, **options):
    config = getattr(transformers, f"{family}Config")(**SIZES[family] | options)
    return randomised(getattr(transformers, family + head)(config))


@pytest.mark.parametrize(
    ("family", "head", "options"),
    [
        ("Bert", "Model", {}),
        ("Bert", "ForMaskedLM", {}),
        ("Bert", "ForMaskedLM", {"tie_word_embeddings": False, "hidden_act": "gelu_new"}),
        ("Bert", "ForSequenceClassification", {"num_labels": 3}),
        ("Bert", "ForTokenClassification", {"layer_norm_eps": 0.1, "hidden_act": "relu6"}),
        ("DistilBert", "ForMaskedLM", {"sinusoidal_pos_embds": True}),
        ("DistilBert", "ForSequenceClassification", {"activation": "relu"}),
        ("DistilBert", "ForQuestionAnswering", {}),
        ("GPT2", "LMHeadModel", {}),
        ("GPT2", "LMHeadModel", {"tie_word_embeddings": False, "scale_attn_weights": False}),
        ("GPT2", "Model", {"scale_attn_by_inverse_layer_idx": True, "n_inner": 5}),
        ("ViT", "ForImageClassification", {"patch_size": [4, 3]}),
        ("ViT", "Model", {"qkv_bias": False}),
        ("Dinov2", "Model", {"use_swiglu_ffn": True}),
        ("Dinov2", "ForImageClassification", {"image_size": 12}),
        ("ResNet", "ForImageClassification", {"downsample_in_bottleneck": True}),
        ("ResNet", "Model", {"hidden_act": "silu"}),
        ("ResNet", "Model", {"layer_type": "basic", "downsample_in_first_stage": True}),
    ],
)
def test_a_model_agrees_with_transformers(family, head, options, tmp_path):
    (reference := tiny(family, head, **options)).save_pretrained(tmp_path)
    graph = ComputeGraph.load(tmp_path)
    assert_agrees(graph, reference, inputs_for(graph, (12, 12)))


def test_half_precision_shards_open_and_take_any_length(tmp_path):
    reference = tiny("Bert", "ForSequenceClassification", id2label={0: "bad", 1: "good"})
    reference.to(torch.bfloat16).save_pretrained(tmp_path, max_shard_size="1KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    graph = ComputeGraph.load(tmp_path)
    for length in (3, 9):
        assert_agrees(graph, reference.float(), inputs := inputs_for(graph, length=length))
    assert list(predict(graph, inputs, probabilities=True)) == ["bad", "good"]


@pytest.mark.parametrize(
    ("architecture", "layers", "options"),
    [
        ("resnet18", (2, 1, 1, 1), {}),
        ("resnet50d", (1, 2, 1, 1), {"groups": 1, "is_d": True}),
        ("resnext50_2x32d", (1, 1, 1, 1), {"groups": 2, "base_width": 32}),
    ],
)
def test_a_resnet_of_timm_agrees_with_pytorch(architecture, layers, options, tmp_path):
    from tests.core.exchange.hub.resnets import ResNet

    reference = randomised(ResNet(layers, (4, 4, 8, 8), 3, **options))
    config = {
        "architecture": architecture,
        "num_classes": 3,
        "label_names": ["a", "b", "c"],
        "model_args": {"layers": layers, "channels": [4, 4, 8, 8]},
        "pretrained_cfg": {"input_size": [3, 32, 20], "crop_pct": 1},
    }
    tensors = {name: tensor.numpy() for name, tensor in reference.state_dict().items()}
    graph = ComputeGraph.load(write_model(tmp_path, config, tensors))
    assert_agrees(graph, reference, inputs_for(graph, (32, 20)))


@pytest.mark.parametrize(
    ("family", "kind", "options"),
    [
        ("ViT", "ViT", {"size": 12, "image_mean": [0.1, 0.5, 0.7]}),
        ("Dinov2", "Bit", {"size": {"shortest_edge": 15}, "crop_size": 12}),
        ("ResNet", "ConvNext", {"size": {"shortest_edge": 12}, "crop_pct": 0.8}),
    ],
)
def test_pictures_are_prepared_and_labelled_as_the_model_says(family, kind, options, tmp_path):
    reference = tiny(family, "ForImageClassification", id2label={0: "cat", 1: "dog"}).eval()
    reference.save_pretrained(tmp_path / "model")
    stated = options | {"image_processor_type": f"{kind}ImageProcessor"}
    (tmp_path / "model/preprocessor_config.json").write_text(json.dumps(stated))
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (23, 37, 3), "uint8"))
    picture.save(tmp_path / "photo.png")
    processor = getattr(transformers, f"{kind}ImageProcessorPil")(**options)
    expected = reference(**processor(picture, return_tensors="pt")).logits.softmax(-1)[0].tolist()
    ComputeGraph.load(tmp_path / "model").save(tmp_path / "saved.json")
    graph = ComputeGraph.load(tmp_path / "saved.json")
    found = predict(graph, tmp_path / "photo.png", probabilities=True)
    assert [found["cat"][0], found["dog"][0]] == pytest.approx(expected, abs=1e-5)


def test_a_text_model_predicts_from_an_npz_file_by_the_names_of_its_inputs(tmp_path):
    tiny("Bert", "ForSequenceClassification", id2label={0: "a", 1: "b"}).save_pretrained(tmp_path)
    graph, file = ComputeGraph.load(tmp_path), tmp_path / "tokens.npz"
    np.savez(file, **(inputs := inputs_for(graph)), labels=[1, 0])
    expected = predict(graph, inputs, probabilities=True)["b"]
    np.testing.assert_allclose(predict(graph, file, probabilities=True)["b"], expected, 1e-5)
    assert evaluate(graph, file).accuracy == np.mean((expected > 0.5) == [1, 0])
    np.savez(file, input_ids=inputs["input_ids"])
    with pytest.raises(DataError, match="lacks 'attention_mask', 'token_type_ids'"):
        predict(graph, file)


def test_the_export_of_a_picture_model_of_open_size_is_checked(tmp_path):
    tiny("Dinov2", "ForImageClassification").save_pretrained(tmp_path)
    written = export(open_model(tmp_path).document, tmp_path / "model.onnx", "onnx")
    assert written.difference < 1e-4


def test_a_head_of_numbers_is_not_read_as_classes(tmp_path):
    tiny("Bert", "ForSequenceClassification", num_labels=1).save_pretrained(tmp_path)
    graph, file = ComputeGraph.load(tmp_path), tmp_path / "tokens.npz"
    np.savez(file, **(inputs := inputs_for(graph)))
    np.testing.assert_allclose(predict(graph, file), predict(graph, inputs)[:, 0], 1e-5)
    several = tiny("Bert", "ForSequenceClassification", problem_type="multi_label_classification")
    several.save_pretrained(tmp_path / "several")
    opened = open_model(tmp_path / "several")
    assert not opened.document.labels
    assert "a score for each of 'LABEL_0', 'LABEL_1'" in opened.notes[0]
