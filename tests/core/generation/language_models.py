"""Tiny language models with random weights, which count as trained."""

import numpy as np
import tokenizers

from gradloom.core import ComputeGraph
from gradloom.core.data.encoders.prose import ProseEncoder, character_tokenizer
from gradloom.core.data.encoders.tokenizer import Tokenizer
from gradloom.core.document.leaves import set_leaf
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.state import Progress
from gradloom.core.lowering.lower import lower

WIDTH, HEADS = 8, 2
END = "<|endoftext|>"


def characters(text="\n\x1b abcdefg"):
    return character_tokenizer(np.bincount([ord(character) for character in text]))


def byte_tokenizer():
    """GPT-2's kind, with no merges, so that 'é' is two tokens."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    built = tokenizers.Tokenizer(tokenizers.models.BPE({c: n for n, c in enumerate(alphabet)}, []))
    built.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    built.decoder = tokenizers.decoders.ByteLevel()
    built.add_special_tokens([END, "<pad>"])
    return Tokenizer.of(built, built.token_to_id("<pad>"))


def gpt(g, x, steps, causal=True):
    places = g.add_node("Iota", shape=("time",), dtype="int64")
    x = g.add_node("Add", x, g.add_node("Embedding", places, count=steps, size=WIDTH))
    for layer in ("first", "second"):
        y = g.add_node("LayerNorm", x, name=f"{layer} norm")
        y = g.add_node("MultiHeadAttention", y, heads=HEADS, causal=causal, name=layer)
        x = g.add_node("Add", x, g.add_node("Dropout", g.add_node("GELU", y), rate=0.5))
    return x


def lstm(g, x, steps):
    return g.add_node("LSTM", x, units=WIDTH)


def attention_after_lstm(g, x, steps):
    x = g.add_node("LayerNorm", lstm(g, x, steps), name="first norm")
    return g.add_node("MultiHeadAttention", x, heads=HEADS, causal=True, name="first")


def attention_by_hand(g, x, steps):
    """Its mask is a Parameter, so it takes no shorter text."""
    mask = g.add_input((steps, steps), requires_grad=True, name="mask")
    g.set_input("mask", np.triu(np.full((steps, steps), -1e9), 1))
    scores = g.add_node("MatMul", x, g.add_node("Transpose", x, axes=(0, 2, 1)))
    weights = g.add_node("Softmax", g.add_node("Add", scores, mask), name="weights")
    return g.add_node("MatMul", weights, x)


def bigram(g, x, steps):
    return x


def language_model(body=gpt, steps=40, tokenizer=None):
    tokenizer, g = tokenizer or characters(), ComputeGraph("cpu")
    ids = g.add_input(("batch", "time"), dtype="int64", name="tokens")
    x = body(g, g.add_node("Embedding", ids, count=tokenizer.size, size=WIDTH), steps)
    g.add_output(g.add_node("Dense", x, units=tokenizer.size, name="scores"), name="logits")
    document, random = g._document, np.random.default_rng(0)
    for leaf in lower(document.graph).leaves.values():
        if leaf.trainable and leaf.name != "mask":
            set_leaf(document, leaf, random.normal(0, 0.7, leaf.type.shape))
    document.preprocessing = Preprocessing("language", (ProseEncoder("text", tokenizer, steps),))
    document.progress = Progress(step=1)
    return g
