"""Tiny text models with their tokenizers, each against transformers."""

import json
from dataclasses import replace

import numpy as np
import pytest

from gradloom.core import AdamW, ComputeGraph, DataError, GraphError, evaluate, fit, predict
from gradloom.core.data import load_dataset, load_source, propose, read_table
from gradloom.core.data.starter.pretrained import pretrained_start
from gradloom.core.document.sources import FileData, ReadOptions
from gradloom.core.document.state import TrainingSettings
from gradloom.core.edits.freezing import set_frozen
from gradloom.core.evaluation.predictor import Predictor, output_inference
from gradloom.core.exchange.files import open_model
from gradloom.core.training.frozen_body import cut
from tests.core.exchange.hub.local_hub import hub  # noqa: F401

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from tests.core.exchange.hub.test_families import tiny  # noqa: E402 (it needs both)

# ruff: noqa: F811

WORDS = ["the", "The", "good", "bad", "film", "cafe", "café", "##s", "北", "京", ",", "!"]
WORD_PIECES = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
BYTE_PAIRS = [*"abcdefghilmost,!ĠĊ", "th", "the", "Ġthe", "oo", "<|endoftext|>"]
MERGES = "#version: 0.2\nt h\nth e\nĠ the\no o\n"
LONGEST = 24


def sentences(count, words=("the", "good", "bad", "films", "cafe"), most=30):
    random = np.random.default_rng(0)
    return [" ".join(random.choice(words, random.integers(1, most))) for _ in range(count)]


def saved(folder, family="Bert", head="Model", **options):
    """A model with only the older files of a tokenizer."""
    if family == "GPT2":
        still = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0)
        model = tiny(family, head, vocab_size=40, n_positions=LONGEST, **still)
    else:
        model = tiny(family, head, vocab_size=40, max_position_embeddings=LONGEST, **options)
    model.eval().save_pretrained(folder)
    if family == "GPT2":
        (folder / "vocab.json").write_text(json.dumps({p: n for n, p in enumerate(BYTE_PAIRS)}))
        (folder / "merges.txt").write_text(MERGES, "utf-8")
    else:
        (folder / "vocab.txt").write_text("\n".join(WORD_PIECES), "utf-8")
    return model


def write(folder, files):
    for name, contents in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(contents))


def as_sentence_model(folder, flags=("mean_tokens",), modules=("Pooling", "Normalize")):
    kinds = [{"type": f"sentence_transformers.models.{k}"} for k in ("Transformer", *modules)]
    pooling = {f"pooling_mode_{flag}": True for flag in flags}
    write(folder, {"modules.json": kinds, "1_Pooling/config.json": pooling})


def by_transformers(folder, model, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    given = tokenizer(texts, padding=True, truncation=True, max_length=LONGEST, return_tensors="pt")
    with torch.no_grad():
        found = model(given["input_ids"], attention_mask=given["attention_mask"])[0]
    return found.numpy(), given["attention_mask"].numpy()


def table(path, **columns):
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    path.write_text("\n".join([",".join(columns), *rows]), "utf-8")
    return path


def reviews(folder, **others):
    texts = sentences(120, most=14)
    moods = ["glad" if text.count("good") > text.count("bad") else "sad" for text in texts]
    return table(folder / "reviews.csv", review=texts, **others, label=moods)


def notes(folder):
    (folder / "notes.txt").write_text(" ".join(sentences(12)) + "\n")
    return folder / "notes.txt"


def started(model, data):
    start = pretrained_start(open_model(model).document, "model")
    source = FileData(data, reading=start.reading(ReadOptions()), tokenizer=start.tokenizer)
    source = propose(read_table(data, source.reading), source).source
    return start.fine_tuner(source, load_source(source).summary, TrainingSettings(device="cpu"))


@pytest.mark.parametrize("is_resaved", [False, True])
@pytest.mark.parametrize(
    ("family", "files"),
    [
        ("Bert", {}),
        ("DistilBert", {"tokenizer_config.json": {"do_lower_case": False}}),
        ("Bert", {"tokenizer_config.json": {"strip_accents": False, "model_max_length": 7}}),
        ("Bert", {"added_tokens.json": {"good film": len(WORD_PIECES)}}),
        ("GPT2", {}),
        ("GPT2", {"tokenizer_config.json": {"add_prefix_space": True}}),
    ],
)
def test_the_ids_are_those_of_transformers(tmp_path, family, files, is_resaved):
    saved(tmp_path, family)
    write(tmp_path, files)
    reference = transformers.AutoTokenizer.from_pretrained(tmp_path)
    if is_resaved:
        reference.save_pretrained(tmp_path)
    (encoder,) = open_model(tmp_path).document.preprocessing.features
    longest = min(reference.model_max_length, LONGEST)
    words = (*WORDS, "CAFÉS", "北京", "good film", "[MASK]", "<|endoftext|>", "\n", "😀")
    for text in ["", *sentences(20, words)]:
        expected = reference(text, truncation=True, max_length=longest)["input_ids"]
        assert [token.id for token in encoder.tokenizer.tokens(text, *encoder.shape)] == expected, (
            text
        )


@pytest.mark.parametrize(
    ("name", "contents", "note"),
    [
        ("tokenizer.json", "{", "tokenizer.json cannot be read"),
        ("vocab.txt", "the\ngood", r"lacks the token '[UNK]'"),
        ("vocab.txt", "\n".join([*WORD_PIECES, *map(str, range(40))]), "its weights only 40"),
        ("tokenizer_config.json", '{"tokenizer_class": "BertJapaneseTokenizer"}', "Japanese"),
    ],
    ids=["damaged", "no unknown", "too large", "other class"],
)
def test_a_model_opens_without_a_tokenizer_that_cannot_be_used(tmp_path, name, contents, note):
    saved(tmp_path)
    (tmp_path / name).write_text(contents, "utf-8")
    opened = open_model(tmp_path)
    assert note in opened.notes[0]
    with pytest.raises(GraphError, match="has no tokenizer"):
        pretrained_start(opened.document, "model")


def test_the_tokenizer_is_downloaded_once_and_then_no_file_is_asked_for(hub):
    saved(folder := hub.root / "me/model")
    as_sentence_model(folder)
    first = open_model("hf:me/model").document
    assert {"vocab.txt", "modules.json", "1_Pooling/config.json"} < set(hub.downloads)
    hub.requests.clear()
    assert open_model("hf:me/model").document.preprocessing == first.preprocessing
    assert hub.requests == []


@pytest.mark.parametrize(
    ("flags", "modules"),
    [
        (("mean_tokens",), ("Pooling", "Normalize")),
        (("cls_token", "max_tokens", "mean_sqrt_len_tokens"), ("Pooling",)),
    ],
)
def test_a_sentence_model_pools_as_its_modules_say(tmp_path, flags, modules):
    model, texts = saved(tmp_path), sentences(9, most=7)
    as_sentence_model(tmp_path, flags, modules)
    states, mask = by_transformers(tmp_path, model, texts)
    total, count = (states * mask[..., None]).sum(1), mask.sum(1, keepdims=True)
    greatest = np.where(mask[..., None], states, -np.inf).max(1)
    expected = np.hstack([states[:, 0], greatest, total / np.sqrt(count)])
    if "Normalize" in modules:
        expected = total / np.linalg.norm(total, axis=1, keepdims=True)
    found = predict(ComputeGraph.load(tmp_path), table(tmp_path / "new.csv", text=texts))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*longer than the 24 tokens")
def test_a_ready_classifier_reads_sentences_also_once_it_is_saved(tmp_path):
    labels, texts = {0: "SAD", 1: "GLAD"}, sentences(12)
    model = saved(tmp_path, "DistilBert", "ForSequenceClassification", id2label=labels)
    chances = torch.tensor(by_transformers(tmp_path, model, texts)[0]).softmax(1).numpy()
    ComputeGraph.load(tmp_path).save(tmp_path / "saved.json")
    (tmp_path / "vocab.txt").unlink()
    graph = ComputeGraph.load(tmp_path / "saved.json")
    path = table(tmp_path / "new.csv", n=range(12), remark=texts, mood=["sad", "glad"] * 6)
    (tmp_path / "lines.txt").write_text("\n".join(texts))
    for file in (path, tmp_path / "lines.txt"):
        found = predict(graph, file, probabilities=True)
        np.testing.assert_allclose(found["GLAD"], chances[:, 1], atol=1e-5)
    with pytest.warns(UserWarning, match="no linear baseline"):
        assert evaluate(graph, path).accuracy == np.mean(chances.argmax(1) == [0, 1] * 6)
    numbered = table(tmp_path / "numbered.csv", sentence=texts, label=[1, 1, 0] * 4)
    with pytest.warns(UserWarning, match="0 is SAD, 1 is GLAD|no linear baseline"):
        assert evaluate(graph, numbered).accuracy == np.mean(chances.argmax(1) == [1, 1, 0] * 4)


@pytest.mark.parametrize(("family", "head"), [("Bert", "ForMaskedLM"), ("DistilBert", "Model")])
def test_the_head_reads_the_mean_over_the_tokens(tmp_path, family, head):
    model, texts = saved(tmp_path, family, head), sentences(5)
    document = started(tmp_path, reviews(tmp_path))
    graph = ComputeGraph._around(document, "cpu")
    ids = document.preprocessing.features[0].rows(texts)
    states, mask = by_transformers(tmp_path, model.base_model, texts)
    expected = (states * mask[..., None]).sum(1) / mask.sum(1, keepdims=True)
    found = graph.compile(graph["pooling"]).run({"input_ids": ids})[0][0]
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("is_unfrozen", [False, True])
def test_cutting_the_padding_off_a_cached_body_changes_no_answer(
    tmp_path, monkeypatch, is_unfrozen
):
    monkeypatch.setattr(cut, "_LEAST_WORK", 500)
    saved(tmp_path)
    document = started(tmp_path, reviews(tmp_path))
    set_frozen(document, [document.graph.find("layer 1").id], not is_unfrozen)
    arrays = load_dataset(document).arrays(document.graph)
    predictor = Predictor(document, caches=True)
    entry = document.graph.find("input_ids").id
    (whole,) = output_inference(document, "cpu").run({entry: arrays[entry]})
    np.testing.assert_allclose(predictor.outputs(arrays), whole, atol=1e-5)
    ((body, _),) = predictor._parted.values()
    assert body.work < 0.7 * body.whole_work


def test_a_tuned_file_keeps_the_tokenizer_once_and_can_be_started_from(tmp_path):
    saved(tmp_path)
    data = reviews(tmp_path, stars=np.arange(120) % 5 + 0.5)
    graph = ComputeGraph._around(document := started(tmp_path, data), "cpu")
    assert [encoder.name for encoder in document.preprocessing.features] == ["review", "stars"]
    run = fit(graph, None, optimizer=AdamW(0.01), batch_size=32, epochs=3)
    assert run.epochs[-1].loss < run.epochs[0].loss
    graph.save(path := tmp_path / "tuned.json")
    assert path.read_text().count("##s") == 1
    again = open_model(path).document
    tokenizer = document.preprocessing.features[0].tokenizer
    again.data_source = replace(again.data_source, columns=again.data_source.columns[::2])
    assert again.preprocessing is None
    assert load_dataset(again).preprocessing.features[0].tokenizer == tokenizer
    texts = sentences(60)
    second = started(path, table(tmp_path / "other.csv", note=texts, y=[len(t) / 7 for t in texts]))
    assert second.preprocessing.task == "regression"
    assert second.preprocessing.features[0].tokenizer == tokenizer
    assert [node.name for node in second.graph.of_type("Input")] == ["input_ids", "target"]


def test_the_body_reads_the_longest_of_several_texts(tmp_path):
    saved(tmp_path)
    titles = [
        f"the film is {word} , {text}" for word in ("good", "bad") for text in sentences(60, most=5)
    ]
    bodies = [f"{text} the film the film the film" for text in sentences(120, most=14)]
    data = table(
        tmp_path / "two.csv",
        title=[f'"{t}"' for t in titles],
        body=bodies,
        label=["a"] * 60 + ["b"] * 60,
    )
    document = started(tmp_path, data)
    inputs = {node.name: node.settings["columns"] for node in document.graph.of_type("Input")}
    assert inputs == {"input_ids": ("body",), "tokens": ("title",), "target": ()}
    run = fit(
        ComputeGraph._around(document, "cpu"), None, optimizer=AdamW(0.01), batch_size=32, epochs=12
    )
    assert run.epochs[-1].loss < 0.3


def test_a_language_model_takes_the_steps_of_transformers(tmp_path):
    model = saved(tmp_path, "GPT2", "LMHeadModel")
    document = started(tmp_path, notes(tmp_path))
    arrays = load_dataset(document).named_arrays
    ids, following = (np.array(arrays[name][:4]) for name in ("features", "target"))
    reference = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert ids[0].tolist() == reference(notes(tmp_path).read_text())["input_ids"][: ids.shape[1]]
    optimizer, expected = torch.optim.AdamW(model.parameters(), 0.01, weight_decay=0), []
    for _ in range(4):
        logits = model(torch.tensor(ids)).logits.flatten(0, 1)
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor(following).flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        expected.append(loss.item())
    data = {"input_ids": ids, "next tokens": following}
    settings = {"optimizer": AdamW(0.01, weight_decay=0), "batch_size": 4, "epochs": 4}
    run = fit(ComputeGraph._around(document, "cpu"), data, **settings)
    np.testing.assert_allclose(run.losses, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "head", "data", "message"),
    [
        ("Bert", "Model", notes, "cannot continue one"),
        ("GPT2", "LMHeadModel", reviews, "the data is a table"),
        ("ViT", "Model", notes, "takes pictures, but the data has text"),
        ("ViT", "Model", reviews, "takes pictures, but the data has text"),
        (
            "Bert",
            "Model",
            lambda at: table(at / "n.csv", x=[1, 5, 2] * 9, y=[3, 1, 2] * 9),
            "no feat",
        ),
    ],
)
def test_a_model_for_other_data_is_refused(tmp_path, family, head, data, message):
    if family == "ViT":
        tiny(family, head).save_pretrained(tmp_path)
    else:
        saved(tmp_path, family, head)
    with pytest.raises(DataError, match=message):
        started(tmp_path, data(tmp_path))
