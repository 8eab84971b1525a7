"""Words' contributions, against Shapley's definition worked out through `predict`."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from gradloom.core import predict
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.encoders.tokenizer import Token
from gradloom.core.data.encoders.vocabulary import fit_tokenizer
from gradloom.core.document.sources import ReadOptions
from gradloom.core.evaluation.example import Example
from gradloom.core.evaluation.own.forms import Forms
from gradloom.core.evaluation.own.records import Draft
from gradloom.core.explanations.explainer import Explainer
from gradloom.core.explanations.records import Focus
from gradloom.core.explanations.words import TokenizedText, word_contributions, word_spans
from gradloom.core.previews.previewer import node_previews
from tests.core.text_model import text_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return text_model(tmp_path_factory.mktemp("reviews"), has_number=True)


def typed(dataset, text):
    draft = Draft(texts={"review": text})
    outcome = Forms(dataset, ReadOptions()).encode(Example(), draft)
    return Example(0, outcome.own, draft.texts), outcome.texts["review"]


def test_a_typed_sentence_gets_the_shapley_values_of_its_words(model):
    graph, dataset = model
    words = ["The", "Goodbad", "مرحبا", "film"]
    example, _ = typed(dataset, " ".join(words))
    explainer = Explainer.of(graph._document, dataset)
    row = explainer.feeds(example.arrays(dataset))
    found = explainer.explain(row, Focus(label=1), example.texts(dataset))

    subsets = [s for size in range(5) for s in itertools.combinations(range(4), size)]
    texts = [" ".join(words[n] for n in subset) for subset in subsets]
    usual = next(e for e in dataset.preprocessing.features if e.name == "stars").mean[0]
    frame = pl.DataFrame({"review": texts, "stars": [usual] * len(texts)})
    with pytest.warns(match="empty"):
        worth = dict(zip(subsets, predict(graph, frame, probabilities=True)["good"], strict=True))
    expected = np.zeros(4)
    for order in itertools.permutations(range(4)):
        for turn, word in enumerate(order):
            before, after = (worth[tuple(sorted(order[:end]))] for end in (turn, turn + 1))
            expected[word] += (after - before) / 24

    (passage,) = found.passages
    assert [passage.text[start:end] for start, end, _ in passage.words] == words
    assert np.abs(expected).max() > 0.01
    assert_allclose([word.value for word in passage.words], expected, atol=1e-5)
    assert found.typical == pytest.approx(worth[()], abs=1e-5)
    assert sorted(found.names) == ["review", "stars"]
    importance = explainer.importance_over(dataset, np.arange(40), 10**6)
    assert sorted(importance.names) == ["review", "stars"]


def test_previews_show_tokens_without_their_padding(model):
    graph, dataset = model
    example, field = typed(dataset, "the BAD film")
    paths = [(graph._document.graph.find(name).id,) for name in ("ids", "attention")]
    tokens, attention = node_previews(graph._document, dataset, example, paths).values()
    assert tokens == field.tokens
    assert tokens.pieces == attention.queries == attention.keys == ("the", "bad", "film")
    assert attention.weights.shape == (1, 3, 3)
    assert "only its first 32 tokens" in typed(dataset, "good " * 33)[1].note
    assert not typed(dataset, "good " * 32)[1].note


@pytest.mark.parametrize(("count", "work"), [(0, 1), (30, 1), (30, 10**12)])
def test_estimates_and_runs_of_words_are_exact_for_a_sum(count, work):
    encoder = TextEncoder("text", fit_tokenizer(["a b c"] * 2, 20), 20)
    worths = np.zeros(20)
    worths[[encoder.tokenizer.id_of(f"▁{letter}") for letter in "abc"]] = 1, -2, 4
    text = TokenizedText.of(encoder, " ".join("abc" * 10)[: 2 * count])
    (passage,) = word_contributions([text], lambda ids: worths[ids["text"]].sum(1), work)
    for start, end, value in passage.words:
        assert value == pytest.approx(worths[encoder.rows([text.text[start:end]])].sum())
    assert len(passage.words) == min(count, 20 if work == 1 else 10)
    assert passage.read == min(2 * count, 39)


@pytest.mark.parametrize(
    ("pieces", "words"),
    [
        ("|un|believ|able|,| |no|", "unbelievable|,|no"),
        ("I| can|'|t| '|go|'", "I|can't|'|go|'"),
        ("你|好|世界|ab|c", "你|好|世界|abc"),
        ("ال|كتاب| नम|स्|ते", "الكتاب|नमस्ते"),
    ],
)
def test_pieces_are_joined_into_words(pieces, words):
    ends = np.cumsum([0, *map(len, pieces.split("|"))]).tolist()
    tokens, text = (
        [Token(0, "", *span) for span in itertools.pairwise(ends)],
        pieces.replace("|", ""),
    )
    assert [text[start:end] for start, end, _ in word_spans(text, tokens)] == words.split("|")


def test_an_estimate_shares_out_what_words_do_together():
    encoder = TextEncoder("text", fit_tokenizer(["a b c d"] * 2, 20), 20)
    needed = encoder.rows(["a b c"])[0, :3]

    def has_all_three(ids):
        return (ids["text"][..., None] == needed).any(1).all(1).astype(float)

    (passage,) = word_contributions(
        [TokenizedText.of(encoder, "a b c" + " d" * 12)], has_all_three, 1
    )
    assert_allclose([word.value for word in passage.words], [1 / 3] * 3 + [0] * 12, atol=0.02)
