"""BERT, of which MiniLM is one size, and DistilBERT."""

from abc import abstractmethod
from enum import Enum, auto
from functools import partial
from typing import ClassVar, NamedTuple

from gradloom.core.exchange.hub.blocks import ACTIVATIONS, Block
from gradloom.core.exchange.hub.config import MOST_LAYERS, Config
from gradloom.core.exchange.hub.families.family import (
    Family,
    TextInput,
    head_of,
    heads_of,
    labels_of,
)
from gradloom.core.exchange.hub.families.transformer import (
    TOKENS,
    Transformer,
    explain,
    first_token,
    positions,
    word_scores,
)

_WORDS = "embeddings.word_embeddings"


class _Head(Enum):
    NONE = auto()
    MASKED_WORDS = auto()
    SEQUENCE = auto()
    TOKENS = auto()
    ANSWER = auto()


_HEADS = {
    "Model": _Head.NONE,
    "ForMaskedLM": _Head.MASKED_WORDS,
    "ForSequenceClassification": _Head.SEQUENCE,
    "ForTokenClassification": _Head.TOKENS,
    "ForQuestionAnswering": _Head.ANSWER,
}


class _Modules(NamedTuple):
    """The names of a layer's modules after the layer's own, and of the masked-word head's."""

    layers: str
    projections: tuple[str, str, str]
    attention_output: str
    attention_norm: str
    expand: str
    project: str
    output_norm: str
    transform: str
    transform_norm: str
    decoder: str
    decoder_bias: str


class _Encoder(Family):
    """What BERT and DistilBERT have in common: layers that normalise after each sum."""

    modules: ClassVar[_Modules]
    ignored = (
        r"embeddings\.(position|token_type)_ids|pooler\..*|cls\..*|vocab_(transform|layer_norm"
        r"|projector)\..*"
    )

    def __init__(
        self, config: Config, body: Transformer, head: _Head, types: int, head_dropout: float
    ) -> None:
        super().__init__(config)
        self._body, self._head, self._types, self._head_dropout = body, head, types, head_dropout
        self._words = config.size("vocab_size", 30522)
        self._longest = config.size("max_position_embeddings", 512)
        self._is_tied = config.flag("tie_word_embeddings", True)
        tokenizer = config.text("tokenizer_class", "BertTokenizer")
        self.text = TextInput(tokenizer, self._words, self._longest)
        self.labels_each_token = head is _Head.TOKENS
        if head in (_Head.SEQUENCE, _Head.TOKENS):
            self.labels = labels_of(config)

    def draw(self, top: Block) -> None:
        body = self._body
        ids, mask = (_input(top, name) for name in ("input_ids", "attention_mask"))
        arguments = {"ids": ids} | ({"types": _input(top, "token_type_ids")} if self._types else {})
        table = None
        if self._head is _Head.MASKED_WORDS and self._is_tied:
            words = top.state.take(f"{_WORDS}.weight", self._words, body.width)
            table = arguments["table"] = top.parameter("word embeddings", words)
        embed = partial(self._embeddings, list(arguments))
        x = top.call("embeddings", "Embeddings", embed, **arguments)
        x = body.stack(top, "Encoder layer", self._layer, x, mask=mask)
        self._draw_head(top, x, table)
        explain(
            top,
            f"input_ids takes up to {self._longest:,} numbers from the model's tokenizer. "
            "attention_mask is 1 for a token and 0 for padding."
            + " token_type_ids is 0 for one text."
            * bool(self._types),
        )

    def _embeddings(self, names: list[str], block: Block, *arguments: int) -> int:
        given, width = dict(zip(names, arguments, strict=True)), self._body.width
        if "table" in given:
            x = block.add("Gather", "words", given["table"], given["ids"])
        else:
            x = block.embedding("words", given["ids"], _WORDS, self._words, width)
        if self._types:
            module = "embeddings.token_type_embeddings"
            kinds = block.embedding("token types", given["types"], module, self._types, width)
            x = block.add("Add", "add types", x, kinds)
        places = positions(block, "embeddings.position_embeddings", self._longest, width)
        x = block.add("Add", "add positions", x, places)
        x = self._body.norm(block, "norm", x, "embeddings.LayerNorm")
        return block.dropout("dropout", x, self._body.dropout)

    def _layer(self, number: int, block: Block, x: int, mask: int) -> int:
        body, modules = self._body, self.modules
        own = f"{modules.layers}.{number}."
        projections = [own + name for name in modules.projections]
        tensors = body.projections(block, projections, own + modules.attention_output)
        y = block.dropout(
            "dropout1", body.attention(block, tensors, x, x, x, mask), self._attention_dropout
        )
        x = body.norm(block, "norm1", block.add("Add", "add1", y, x), own + modules.attention_norm)
        y = body.feed_forward(block, x, own + modules.expand, own + modules.project)
        y = block.dropout("dropout2", y, body.dropout)
        return body.norm(block, "norm2", block.add("Add", "add2", y, x), own + modules.output_norm)

    @property
    def _attention_dropout(self) -> float:
        """The rate on what the attention gives."""
        return self._body.dropout

    def _draw_head(self, top: Block, x: int, table: int | None) -> None:
        width = self._body.width
        if self._head is _Head.NONE:
            top.add("Output", "last_hidden_state", x)
            if "pooler.dense.weight" in top.state:
                top.add("Output", "pooler_output", self._pool(top, x))
        elif self._head is _Head.MASKED_WORDS:
            arguments = {"x": x} | ({} if table is None else {"table": table})
            x = top.call("word head", "Masked-word head", self._masked_words, **arguments)
            top.add("Output", "logits", x)
        elif self._head is _Head.ANSWER:
            x = top.dropout("dropout", x, self._head_dropout)
            x = top.linear("answer", x, "qa_outputs", width, 2)
            x = top.add("Transpose", "ends first", x, axes=(2, 0, 1))
            for index, end in enumerate(("start", "end")):
                top.add("Output", f"{end}_logits", top.add("Slice", end, x, index=index))
        else:
            x = self._pool(top, x) if self._head is _Head.SEQUENCE else x
            x = top.dropout("dropout", x, self._head_dropout)
            x = top.linear("classifier", x, "classifier", width, len(self.labels))
            top.add("Output", "logits", x)

    @abstractmethod
    def _pool(self, top: Block, x: int) -> int:
        """One vector for the whole sequence."""

    def _masked_words(self, block: Block, x: int, table: int | None = None) -> int:
        body, modules, take = self._body, self.modules, block.state.take
        x = block.linear("transform", x, modules.transform, body.width, body.width)
        x = body.norm(block, "norm", block.activation(x, body.activation), modules.transform_norm)
        own_bias = f"{modules.decoder}.bias"
        uses_own = own_bias in block.state and (
            table is None or modules.decoder_bias not in block.state
        )
        bias = take(own_bias if uses_own else modules.decoder_bias, self._words)
        if table is None:
            weight = take(f"{modules.decoder}.weight", self._words, body.width)
            return block.affine("word scores", x, weight.T, bias)
        scores = word_scores(block, x, table)
        return block.add("Add", "add bias", scores, block.parameter("bias", bias))


def _input(top: Block, name: str) -> int:
    return top.add("Input", name, shape=TOKENS, dtype="int64")


class Bert(_Encoder):
    """BertModel, alone or with a head."""

    prefix = "bert."
    modules = _Modules(
        "encoder.layer",
        ("attention.self.query", "attention.self.key", "attention.self.value"),
        "attention.output.dense",
        "attention.output.LayerNorm",
        "intermediate.dense",
        "output.dense",
        "output.LayerNorm",
        "cls.predictions.transform.dense",
        "cls.predictions.transform.LayerNorm",
        "cls.predictions.decoder",
        "cls.predictions.bias",
    )

    def __init__(self, config: Config) -> None:
        config.require(
            position_embedding_type="absolute", is_decoder=False, add_cross_attention=False
        )
        heads = {f"Bert{name}": head for name, head in _HEADS.items()}
        head = head_of(config, heads | {"BertForPreTraining": _Head.MASKED_WORDS})
        width = config.size("hidden_size", 768)
        body = Transformer(
            config.size("num_hidden_layers", 12, most=MOST_LAYERS),
            width,
            heads_of(config, "num_attention_heads", 12, width),
            config.size("intermediate_size", 3072),
            config.choice("hidden_act", "gelu", ACTIVATIONS),
            config.number("layer_norm_eps", 1e-12),
            config.rate("hidden_dropout_prob", 0.1),
        )
        dropout = 0 if head is _Head.ANSWER else config.rate("classifier_dropout", body.dropout)
        super().__init__(config, body, head, config.size("type_vocab_size", 2), dropout)

    def _pool(self, top: Block, x: int) -> int:
        width = self._body.width
        x = top.linear("pooler", first_token(top, x, width), "pooler.dense", width, width)
        return top.add("Tanh", "tanh", x)


class DistilBert(_Encoder):
    """DistilBertModel, alone or with a head. Sinusoidal positions are among its tensors too."""

    prefix = "distilbert."
    modules = _Modules(
        "transformer.layer",
        ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
        "attention.out_lin",
        "sa_layer_norm",
        "ffn.lin1",
        "ffn.lin2",
        "output_layer_norm",
        "vocab_transform",
        "vocab_layer_norm",
        "vocab_projector",
        "vocab_projector.bias",
    )

    def __init__(self, config: Config) -> None:
        head = head_of(config, {f"DistilBert{name}": head for name, head in _HEADS.items()})
        width = config.size("dim", 768)
        body = Transformer(
            config.size("n_layers", 6, most=MOST_LAYERS),
            width,
            heads_of(config, "n_heads", 12, width),
            config.size("hidden_dim", 3072),
            config.choice("activation", "gelu", ACTIVATIONS),
            1e-12,
            config.rate("dropout", 0.1),
        )
        dropouts = {
            _Head.SEQUENCE: config.rate("seq_classif_dropout", 0.2),
            _Head.ANSWER: config.rate("qa_dropout", 0.1),
        }
        super().__init__(config, body, head, 0, dropouts.get(head, body.dropout))

    @property
    def _attention_dropout(self) -> float:
        return 0

    def _pool(self, top: Block, x: int) -> int:
        width = self._body.width
        x = top.linear("pooler", first_token(top, x, width), "pre_classifier", width, width)
        return top.add("ReLU", "relu", x)
