"""GPT-2, of which distilgpt2 is one size."""

import math

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.exchange.hub.blocks import ACTIVATIONS, Block
from gradloom.core.exchange.hub.config import MOST_LAYERS, Config
from gradloom.core.exchange.hub.families.family import Family, TextInput, head_of, heads_of
from gradloom.core.exchange.hub.families.transformer import (
    TOKENS,
    Transformer,
    explain,
    positions,
    word_scores,
)


class Gpt2(Family):
    """GPT2LMHeadModel and GPT2Model."""

    prefix = "transformer."
    ignored = r"h\.\d+\.attn\.(masked_)?bias|lm_head\.weight"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        config.require(add_cross_attention=False)
        self._has_head = head_of(config, {"GPT2LMHeadModel": True, "GPT2Model": False})
        width = config.size("n_embd", 768)
        self._body = Transformer(
            config.size("n_layer", 12, most=MOST_LAYERS),
            width,
            heads_of(config, "n_head", 12, width),
            config.size("n_inner", 4 * width),
            config.choice("activation_function", "gelu_new", ACTIVATIONS),
            config.number("layer_norm_epsilon", 1e-5),
            config.rate("resid_pdrop", 0.1),
        )
        self._words, self._longest = (
            config.size("vocab_size", 50257),
            config.size("n_positions", 1024),
        )
        tokenizer = config.text("tokenizer_class", "GPT2Tokenizer")
        self.text = TextInput(tokenizer, self._words, self._longest, self._has_head)
        self._first_dropout = config.rate("embd_pdrop", 0.1)
        self._is_tied = config.flag("tie_word_embeddings", True)
        self._scales_by_size = config.flag("scale_attn_weights", True)
        self._scales_by_depth = config.flag("scale_attn_by_inverse_layer_idx", False)

    def draw(self, top: Block) -> None:
        body = self._body
        ids = top.add("Input", "input_ids", shape=TOKENS, dtype="int64")
        table = top.parameter(
            "word embeddings", top.state.take("wte.weight", self._words, body.width)
        )
        x = top.call("embeddings", "Embeddings", self._embeddings, ids=ids, table=table)
        x = body.norm(top, "norm", body.stack(top, "Decoder layer", self._layer, x), "ln_f")
        if self._has_head and self._is_tied:
            x = top.call("word head", "Next-word head", word_scores, x=x, table=table)
        elif self._has_head:
            weight = top.state.take("lm_head.weight", self._words, body.width)
            x = top.affine("word head", x, weight.T, None)
        top.add("Output", "logits" if self._has_head else "last_hidden_state", x)
        explain(
            top,
            f"input_ids takes up to {self._longest:,} numbers from the model's tokenizer. "
            "A token sees only those before it, so pad at the end.",
        )

    def _embeddings(self, block: Block, ids: int, table: int) -> int:
        words = block.add("Gather", "words", table, ids)
        places = positions(block, "wpe", self._longest, self._body.width)
        x = block.add("Add", "add positions", words, places)
        return block.dropout("dropout", x, self._first_dropout)

    def _layer(self, number: int, block: Block, x: int) -> int:
        body, own = self._body, f"h.{number}"

        def affine(module: str, inputs: int, outputs: int) -> tuple[Array, Array]:
            """GPT-2 stores its weights as (inputs, outputs), as Dense does."""
            take = block.state.take
            return take(f"{own}.{module}.weight", inputs, outputs), take(
                f"{own}.{module}.bias", outputs
            )

        tensors = (
            *(
                self._scaled(part, number)
                for part in affine("attn.c_attn", body.width, 3 * body.width)
            ),
            *affine("attn.c_proj", body.width, body.width),
        )
        parts = dict(zip(("weight", "bias", "output_weight", "output_bias"), tensors, strict=True))
        y = body.attention(block, parts, body.norm(block, "norm1", x, f"{own}.ln_1"), causal=True)
        x = block.add("Add", "add1", block.dropout("dropout1", y, body.dropout), x)
        y = body.norm(block, "norm2", x, f"{own}.ln_2")
        y = block.affine("expand", y, *affine("mlp.c_fc", body.width, body.hidden))
        y = block.activation(y, body.activation)
        y = block.affine("project", y, *affine("mlp.c_proj", body.hidden, body.width))
        return block.add("Add", "add2", block.dropout("dropout2", y, body.dropout), x)

    def _scaled(self, projections: Array, layer: int) -> Array:
        """With any factor on the scores that MultiHeadAttention lacks put into the queries."""
        body = self._body
        factor = 1 if self._scales_by_size else math.sqrt(body.width // body.heads)
        factor /= layer + 1 if self._scales_by_depth else 1
        if factor == 1:
            return projections
        return projections * np.repeat(np.array([factor, 1, 1], np.float32), body.width)
