"""A real model of each family against its reference. `make hub` runs this, since it downloads."""

import numpy as np
import polars as pl
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file
from sklearn.datasets import load_sample_image

from gradloom.core import ComputeGraph, FileError, generate, predict
from gradloom.core.exchange.files import open_model
from gradloom.core.exchange.hub.download import downloaded
from tests.core.exchange.hub.models import assert_agrees, inputs_for
from tests.core.exchange.hub.resnets import ResNet


def folder_of(name):
    try:
        return downloaded(name)
    except FileError as error:
        if "Hugging Face Hub" in str(error) or "HF_HUB_OFFLINE" in str(error):
            pytest.skip(str(error))
        raise


@pytest.mark.parametrize(
    "name",
    [
        "facebook/dinov2-small",
        "sentence-transformers/all-MiniLM-L6-v2",
        "distilbert/distilgpt2",
    ],
)
def test_a_transformer(name):
    folder = folder_of(name)
    (architecture,) = transformers.AutoConfig.from_pretrained(folder).architectures
    reference = getattr(transformers, architecture).from_pretrained(folder)
    graph = ComputeGraph.load(f"hf:{name}")
    assert_agrees(graph, reference, inputs_for(graph, length=19, words=20_000))


def test_distilgpt2_writes_the_greedy_text_of_transformers():
    folder = folder_of("distilbert/distilgpt2")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    reference = transformers.AutoModelForCausalLM.from_pretrained(folder)
    graph = ComputeGraph.load("hf:distilbert/distilgpt2")
    prompts = [
        "",
        "Hello",
        "The capital of France is",
        "def fibonacci(n):\n    ",
        "こんにちは、世界。今日は",
        "I love it 😍😍",
        "Thanks for reading!<|endoftext|>The",
        "Follow @jane on Twitter.",  # it ends this text itself
        "It was the best of times, it was the worst of times. " * 20,
    ]
    ended = 0
    for prompt in prompts:
        ids = torch.tensor([tokenizer.encode(prompt) or [tokenizer.bos_token_id]])
        mask = torch.ones_like(ids)
        written = reference.generate(ids, attention_mask=mask, max_new_tokens=40, do_sample=False)
        ended += written[0, -1] == tokenizer.eos_token_id
        expected = prompt + tokenizer.decode(written[0, ids.shape[1] :], skip_special_tokens=True)
        assert generate(graph, prompt, length=40, temperature=0) == expected
    assert ended


SENTENCES = ["What a lovely, warm film!", "Naïve CAFÉ talk, in 北京 😀", "dull " * 600]


@pytest.mark.parametrize(
    "name",
    [
        "dslim/bert-base-NER",
        "distilbert/distilgpt2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ],
)
def test_a_tokenizer(name):
    reference = transformers.AutoTokenizer.from_pretrained(folder_of(name))
    (encoder,) = open_model(f"hf:{name}").document.preprocessing.features
    for text in SENTENCES:
        expected = reference(text, truncation=True, max_length=encoder.shape[0])["input_ids"]
        assert [token.id for token in encoder.tokenizer.tokens(text, *encoder.shape)] == expected


@pytest.mark.filterwarnings("ignore:.*are longer than")
@pytest.mark.parametrize(
    ("name", "kind", "longest"),
    [
        (
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
            "ForSequenceClassification",
            512,
        ),
        ("sentence-transformers/all-MiniLM-L6-v2", "", 256),
    ],
)
def test_the_answers_for_sentences(name, kind, longest):
    folder, graph = folder_of(name), ComputeGraph.load(f"hf:{name}")
    given = transformers.AutoTokenizer.from_pretrained(folder)(
        SENTENCES, padding=True, truncation=True, max_length=longest, return_tensors="pt"
    )
    result = getattr(transformers, f"AutoModel{kind}").from_pretrained(folder)(**given)[0].detach()
    found = predict(graph, pl.DataFrame({"sentence": SENTENCES}), probabilities=bool(kind))
    if kind:
        found, expected = found["POSITIVE"], result.softmax(1)[:, 1]
    else:
        total = (result * given["attention_mask"][..., None]).sum(1)
        expected = torch.nn.functional.normalize(total)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_resnet18(tmp_path):
    reference = ResNet((2, 2, 2, 2), (64, 128, 256, 512), 1000)
    reference.load_state_dict(load_file(folder_of("timm/resnet18.a1_in1k") / "model.safetensors"))
    graph = ComputeGraph.load("hf:timm/resnet18.a1_in1k")
    assert_agrees(graph, reference, inputs_for(graph))
    photo = Image.fromarray(load_sample_image("flower.jpg"))
    photo.save(tmp_path / "flower.png")
    # timm's steps for 640 × 427: the short side to 224 / 0.95, and then the middle.
    middle = photo.resize((352, 235), Image.Resampling.BICUBIC).crop((64, 6, 288, 230))
    pixels = (np.asarray(middle) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    scores = reference(torch.tensor(pixels).float().permute(2, 0, 1)[None])
    found = predict(graph, tmp_path / "flower.png", probabilities=True)
    assert np.concatenate(list(found.values())) == pytest.approx(
        scores.softmax(1)[0].tolist(), abs=1e-5
    )
    assert list(found)[985] == "daisy"
