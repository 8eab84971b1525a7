"""Text from language models, against whole passes of the graph and float64 NumPy."""

from functools import partial

import numpy as np
import pytest

from gradloom.core import ComputeGraph, DataError, GraphError, RunError, generate
from gradloom.core.generation.decoding import Decoding
from gradloom.core.generation.text import LanguageModel, TextStream
from gradloom.core.generation.vocabulary import Detokenizer, Vocabulary
from tests.core.generation import language_models as models
from tests.core.generation.language_models import END, HEADS, byte_tokenizer, language_model

STEPS = 40


def softmax(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def whole_pass(runner, ids):
    """Each output at the last of the tokens that fit."""
    ids = ids[-STEPS:]
    outputs, _ = runner.run({"tokens": np.pad(ids, (0, STEPS - len(ids)))[None]})
    return [output[0, : len(ids)].astype(float) for output in outputs]


def last_attention(graph, x):
    projected = x @ graph["first.weight"].value + graph["first.bias"].value
    queries, keys, _ = projected.reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3)
    return softmax(np.einsum("hd,htd->ht", queries[:, -1], keys) / np.sqrt(keys.shape[-1]))


@pytest.mark.parametrize(
    ("body", "has_cache", "traced"),
    [
        (models.gpt, True, "first norm"),
        (models.bigram, True, None),
        (models.lstm, False, None),
        (models.attention_after_lstm, False, "first norm"),
        (models.attention_by_hand, False, "weights"),
    ],
)
def test_logits_and_attention_match_a_whole_pass_however_the_text_changes(body, has_cache, traced):
    graph = language_model(body, STEPS)
    runner = graph.compile(["logits", traced or "logits"])
    model = LanguageModel(graph._document)
    network, random, ids = model.network, np.random.default_rng(0), []
    assert (network.has_cache, model.warnings) == (has_cache, [])
    growing = [(length, 1) for length in range(STEPS + 3)]
    for kept, added in [*growing, *random.integers((0, 1), (50, 9), (30, 2)).tolist()]:
        ids = ids[:kept] + random.integers(0, network.size, added).tolist()
        logits, inner = whole_pass(runner, ids)
        assert network.logits(ids) == pytest.approx(logits[-1], abs=2e-4)
        if traced == "weights":
            assert network.attention()[0] == pytest.approx(inner[-1:, : len(inner)], abs=1e-5)
        elif traced:
            assert network.attention()[0] == pytest.approx(last_attention(graph, inner), abs=1e-4)
    assert len(network._windows) <= 2


def test_greedy_text_outgrows_the_context_and_follows_new_weights():
    graph, tokenizer = language_model(), models.characters()
    for _ in range(2):
        runner, ids = graph.compile(["logits"]), tokenizer.encode("a bad")
        for _ in range(50):
            ids.append(1 + int(whole_pass(runner, ids)[0][-1, 1:].argmax()))
        assert generate(graph, "a bad", length=50, temperature=0) == tokenizer.decode(ids)
        assert generate(graph, "a bad", length=50, top_k=1) == tokenizer.decode(ids)
        graph.set_input("scores.weight", -graph["scores.weight"].value)


def test_prompts_and_seeds():
    write = partial(generate, language_model(models.lstm), length=30, temperature=2)
    assert write(seed=1) == write("", seed=1) == write("\n", seed=1)[1:] != write(seed=2)
    assert write() != write()
    assert write("abc", length=0) == "abc"
    with pytest.warns(UserWarning, match="never seen 'é', '😀'"):
        assert write("aé😀b", seed=0) == "aé😀b" + write("ab", seed=0)[2:]
    prompt = "abc defg" * 6
    with pytest.warns(UserWarning, match="48 tokens, and the model reads only the last 40"):
        assert write(prompt, seed=0)[48:] == write(prompt[8:], seed=0)[40:]


@pytest.mark.parametrize(("temperature", "top_k"), [(1, 0), (0.5, 3), (1e-320, 0), (1e300, 99)])
def test_tokens_are_drawn_as_often_as_their_chances(temperature, top_k):
    logits, draws = np.array([1, -np.inf, 3, 0, 2.5, -1], np.float32), 500
    kept = logits >= np.sort(logits)[-min(top_k or 6, 6)]
    expected = softmax(np.where(kept, logits.astype(float) / max(temperature, 1e-9), -np.inf))
    decoding = Decoding(temperature=temperature, top_k=top_k)
    drawn = [decoding.draw(logits, chance / draws) for chance in range(draws)]
    assert np.bincount(drawn, minlength=6) / draws == pytest.approx(expected, abs=1.1 / draws)
    assert 1 not in drawn


def test_characters_of_several_bytes_come_whole():
    tokenizer, random = byte_tokenizer(), np.random.default_rng(0)
    vocabulary = Vocabulary(tokenizer)
    texts = [tokenizer.encode("é😀 日本\ufffda"), *random.integers(0, 256, (50, 12)).tolist()]
    for ids in texts:
        detokenizer = Detokenizer(vocabulary)
        pieces = [*map(detokenizer.add, ids), detokenizer.flush()]
        assert "".join(pieces) == tokenizer.decode(ids)
    pieces = map(Detokenizer(vocabulary).add, tokenizer.encode("é😀"))
    assert list(pieces) == ["", "é", "", "", "", "😀"]


def test_the_end_token_stops_a_text_and_padding_is_never_written():
    tokenizer = byte_tokenizer()
    graph, bias = language_model(models.bigram, tokenizer=tokenizer), np.zeros(tokenizer.size)
    bias[[tokenizer.id_of("<pad>"), tokenizer.id_of("a"), tokenizer.id_of(END)]] = 99, 52, 50
    graph.fill("scores.weight", 0)
    graph.set_input("scores.bias", bias)
    stream = TextStream(LanguageModel(graph._document), "é\ufffd", Decoding(500, 1, seed=0))
    assert stream.finish() == "é\ufffd" + "a" * (stream.count - 1)
    assert stream.has_met_end
    assert 1 < stream.count < 500
    outlook = stream.outlook()
    assert [candidate.text for candidate in outlook.candidates[:2]] == ["a", END]
    assert outlook.candidates[1].probability == pytest.approx(1 / (1 + np.e**2))
    assert outlook.actual == tokenizer.id_of(END)


def test_a_model_without_its_mask_is_warned_of():
    graph = language_model(partial(models.gpt, causal=False))
    with pytest.warns(UserWarning, match="looks at later tokens"):
        assert len(generate(graph, "ab", length=3)) == 5


def test_refusals_name_their_cause():
    graph = language_model(models.bigram)
    for bad in ({"length": -1}, {"length": 2.5}, {"temperature": np.nan}, {"top_k": -2}):
        with pytest.raises(DataError, match="must be a"):
            generate(graph, **bad)
    with pytest.raises(DataError, match="prompt must be text"):
        generate(graph, b"ab")
    graph._document.values.put(graph["scores.bias"]._leaf.key, np.full(11, np.nan, np.float32))
    with pytest.raises(RunError, match="not finite"):
        generate(graph)
    graph.configure("scores", units=5)
    with pytest.raises(GraphError, match="'scores' would predict from untrained weights"):
        generate(graph)
    with pytest.raises(GraphError, match="scores 5 tokens, but its vocabulary has 11"):
        LanguageModel(graph._document)
    graph.configure("scores", units=11)
    graph._document.reset_training()
    with pytest.warns(UserWarning, match="not been trained"):
        assert generate(graph, "ab", length=3).startswith("ab")
    with pytest.raises(GraphError, match="language model"):
        generate(ComputeGraph.load("example:xor"), "ab")
