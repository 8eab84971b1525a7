"""A start from a pretrained text model, for a column of texts or for running text."""

import math
from dataclasses import dataclass, replace
from typing import Any

from gradloom.core.base.dtypes import FLOATS
from gradloom.core.base.errors import DataError, GraphError, listed
from gradloom.core.base.optimizers import AdamW
from gradloom.core.base.schedules import CosineDecay
from gradloom.core.data.encoders.prose import ProseEncoder
from gradloom.core.data.encoders.text import TextEncoder
from gradloom.core.data.encoding import FEATURES, TARGET
from gradloom.core.data.hub_text import SENTENCE_EMBEDDING, derive_from_ids, hub_encoder
from gradloom.core.data.selection import select, select_for
from gradloom.core.data.starter.body import (
    answer_node,
    cut_off_head,
    freeze,
    keep_only,
    start_from_weights,
)
from gradloom.core.data.starter.pooling import Pooling, add_pooling
from gradloom.core.data.starter.start import PretrainedStart, lay_out_afresh
from gradloom.core.data.summary import DataSummary, input_feeds
from gradloom.core.document.document import Document
from gradloom.core.document.sources import FileData, PretrainedTokenizer
from gradloom.core.document.state import TrainingSettings
from gradloom.core.edits.grouping import add_wired
from gradloom.core.graph.model import GraphModel
from gradloom.core.ir.program import Value
from gradloom.core.lowering.lower import lower
from gradloom.core.tasks import TASKS

_DROPOUT, _SMOOTHING = 0.2, 0.1
_MANY_CLASSES, _WIDE, _NARROW, _COLUMN_UNITS = 16, 512, 128, 64
_HEAD_RATE, _HEAD_EPOCHS, _FEWEST_HEAD_STEPS, _MOST_HEAD_STEPS = 2e-3, 20, 300, 8000
_FEWEST_TELLING_ROWS = 10
_WORD_SIZE, _WORD_RATE = 32, 10

_LANGUAGE_RATE, _TOKENS_A_STEP, _LANGUAGE_EPOCHS = 2e-4, 256, 4
_PASSES, _FEWEST_STEPS, _MOST_STEPS = 2, 12, 120
_LARGE_TABLE = 10_000_000
"""A table of word vectors with more numbers stays frozen. It would double Adam's memory."""


def tokenizer_of(document: Document) -> PretrainedTokenizer | None:
    """What a text model reads texts with. None for any other model."""
    source = document.data_source
    if isinstance(source, FileData) and source.tokenizer is not None:
        return source.tokenizer
    if (found := _text_input(document)) is None:
        return None
    node_id, encoder = found
    (longest,), tokenizer = encoder.shape, encoder.tokenizer
    is_fixed = isinstance(document.graph.nodes[node_id].settings["shape"][1], int)
    return PretrainedTokenizer(tokenizer.definition, tokenizer.padding, longest, is_fixed)


def given_tokenizer(document: Document) -> PretrainedTokenizer | None:
    """The tokenizer that came with a model, or None if it was fitted to the document's own data."""
    source = document.data_source
    if isinstance(source, FileData):
        return source.tokenizer
    return tokenizer_of(document) if hub_encoder(document) else None


def has_text_head_for(document: Document, summary: DataSummary) -> bool:
    """Whether a pretrained text model can go on training on this data as it is."""
    fitted, wanted = document.preprocessing, summary.preprocessing
    if fitted is None or wanted is None or not document.graph.losses():
        return False
    if TASKS[wanted.task].predicts_next:  # its classes are its tokens, whatever the text
        return fitted.task == wanted.task
    ours, theirs = ((own.task, own.labels, len(own.features)) for own in (fitted, wanted))
    return ours == theirs


def text_start(document: Document) -> "PretrainedTexts | PretrainedLanguage | None":
    """Turn the document itself into a start, if it is a text model with a tokenizer."""
    if (tokenizer := tokenizer_of(document)) is None or (found := _text_input(document)) is None:
        return None
    entry, encoder = found
    if isinstance(encoder, ProseEncoder):
        scores = _scores(document.graph)
        keep_only(document, scores)
        start_from_weights(document)
        return PretrainedLanguage(document, entry, tokenizer, scores)
    end = _hub_features(document, encoder) if hub_encoder(document) else _features(document, entry)
    keep_only(document, end)
    freeze(document)
    return PretrainedTexts(document, entry, tokenizer, end)


@dataclass(frozen=True, eq=False)
class PretrainedTexts(PretrainedStart):
    """A frozen model that makes one vector of a text."""

    end: int
    """The node with that vector."""

    def require_fit(self, summary: DataSummary) -> None:
        if TASKS[summary.task].predicts_next:
            raise DataError(
                "The model reads whole texts and cannot continue one, but the data is running "
                "text. Start from a language model, such as hf:distilbert/distilgpt2."
            )
        if not summary.texts:
            raise DataError(
                "The model reads texts, but no feature is a column of texts. Make one a feature "
                "of the kind text, or start from a model for this kind of data."
            )
        if not TASKS[summary.task].has_target:
            raise DataError("Fine-tuning needs a target, and the data has none. Choose one.")

    def add_head(self, source: FileData, summary: DataSummary, base: TrainingSettings) -> None:
        self.require_fit(summary)
        document, graph, task = self.document, self.document.graph, TASKS[summary.task]
        text, *other_texts = _longest_first(summary)
        is_alone = len(summary.feature_columns) == 1
        tokens = summary.bound(FEATURES, [] if is_alone else [text.name])
        with document.journal.transaction():
            # Its length stays open, so that short texts need not be computed with their padding.
            document.set_settings(self.input_id, tokens | _shape_of(graph, self.input_id))
            last = _add_text_layers(graph, self.end, summary)
            beside = [_add_words(graph, summary, other) for other in other_texts]
            if len(summary.texts) < len(summary.feature_columns):
                beside.append(_add_columns(graph, summary))
            if beside:
                last = add_wired(graph, "Concat", "joined", [last, *beside], axis=1)
            units = summary.classes or math.prod(summary.target_shape)
            last = add_wired(graph, "Dense", "head", [last], units=units)
            if len(summary.target_shape) > 1:
                shape = (-1, *summary.target_shape)
                last = add_wired(graph, "Reshape", "reshape", [last], shape=shape)
            add_wired(graph, "Output", "prediction", [last])
            answers = add_wired(graph, "Input", "target", **summary.bound(TARGET))
            loss = add_wired(graph, task.loss, "loss", [last, answers])
            if (summary.classes or 0) >= _MANY_CLASSES:
                document.set_settings(loss, {"label_smoothing": _SMOOTHING})
            _finish(document, source, summary, _head_settings(summary, base))

    def notes_on(self, summary: DataSummary) -> tuple[str, ...]:
        first, *others = (text.name for text in _longest_first(summary))
        rest = f"The words of {listed(others)} are learned from scratch."
        return (f"The pretrained model reads {first!r:.80}. {rest}",) if others else ()

    def description(self, summary: DataSummary) -> str:
        what = f"{summary.classes:,} classes" if summary.classes else "the target"
        return f"The body is frozen and keeps its tokenizer, and a new head for {what} is added."


@dataclass(frozen=True, eq=False)
class PretrainedLanguage(PretrainedStart):
    """A language model, which goes on learning from the user's text."""

    scores: int

    def require_fit(self, summary: DataSummary) -> None:
        if summary.texts:
            raise DataError(
                "The model continues running text, but the data is a table. For a column of "
                "texts, start from a model such as hf:sentence-transformers/all-MiniLM-L6-v2. "
                "To read the file as running text, choose the task language."
            )
        if not TASKS[summary.task].predicts_next:
            raise DataError("The model continues running text, so it needs a file of text.")

    def add_head(self, source: FileData, summary: DataSummary, base: TrainingSettings) -> None:
        self.require_fit(summary)
        document, graph = self.document, self.document.graph
        shape = _shape_of(graph, self.input_id)
        # A model that was trained here knows a rate that suits its size.
        own = None if document.data_source is None else document.training.optimizer.lr / 4
        with document.journal.transaction():
            document.set_settings(self.input_id, summary.bound(FEATURES) | shape)
            add_wired(graph, "Output", "logits", [self.scores])
            answers = add_wired(graph, "Input", "next tokens", **summary.bound(TARGET) | shape)
            add_wired(graph, "CrossEntropy", "loss", [self.scores, answers], axis=-1)
            for table in self._large_tables():
                document.set_settings(table, {"trainable": False})
            rate = _LANGUAGE_RATE if own is None else max(own, _LANGUAGE_RATE)
            _finish(document, source, summary, _language_settings(summary, base, rate))

    def description(self, summary: DataSummary) -> str:
        but = ", except its word embeddings" * bool(self._large_tables())
        return f"The model keeps its tokenizer, and all its layers learn from the text{but}."

    def _large_tables(self) -> list[int]:
        tables = self.document.graph.of_type("Parameter")
        return [node.id for node in tables if math.prod(node.settings["shape"]) > _LARGE_TABLE]


def _text_input(document: Document) -> tuple[int, TextEncoder | ProseEncoder] | None:
    """The first Input that takes tokens, with the encoder of its text."""
    for node_id, feed in input_feeds(document.graph).items():
        if feed == FEATURES and document.preprocessing is not None:
            node = document.graph.nodes[node_id]
            encoder = select_for(document.preprocessing, node, feed).encoders[0]
            if isinstance(encoder, TextEncoder | ProseEncoder):
                return node_id, encoder
    return None


def _scores(graph: GraphModel) -> int:
    answer = answer_node(graph)
    if answer.type == "Output" and not graph.parents(answer.id):
        raise GraphError(f"Nothing is wired to its Output, '{answer.name}'.")
    return graph.parents(answer.id)[0] if answer.type == "Output" else answer.id


def _hub_features(document: Document, encoder: TextEncoder) -> int:
    """A sentence model's own vector, and for any other the mean of its last hidden state."""
    graph = document.graph
    if (own := graph.nodes.by_name.get(SENTENCE_EMBEDDING)) and graph.parents(own.id):
        derive_from_ids(document, encoder.padding)
        return graph.parents(own.id)[0]
    states = {n: v.shape for n, v in _results(graph).items() if v.shape[:-1] == ("batch", "time")}
    if not states:
        raise GraphError("None of its nodes gives a vector for each token.")
    first = next(iter(states.values()))
    last = [n for n, shape in states.items() if shape == first and graph.nodes[n].type == "Call"]
    mask = derive_from_ids(document, encoder.padding)
    return add_pooling(graph, Pooling(), (last or list(states))[-1], mask)


def _features(document: Document, entry: int) -> int:
    """The widest vector that a trained classifier makes of this text and of nothing else."""
    graph = document.graph
    if (earlier := graph.nodes.by_name.get("text norm")) and graph.parents(earlier.id):
        return graph.parents(earlier.id)[0]  # all that follows was the head for other data
    others = graph.descendants(n.id for n in graph.of_type("Input") if n.id != entry)
    if answer_node(graph).id not in others:
        return cut_off_head(document).node_id
    own = graph.descendants([entry]) - others
    vectors = {n: v for n, v in _results(graph).items() if n in own and v.dtype in FLOATS}
    widths = {n: v.shape[1] for n, v in vectors.items() if v.rank == 2}
    if not (sizes := {n: width for n, width in widths.items() if isinstance(width, int)}):
        raise GraphError("None of its nodes gives one vector for a text.")
    return max(reversed(sizes), key=sizes.__getitem__)


def _results(graph: GraphModel) -> dict[int, Value]:
    """What each node on the way to the Output gives, in the order in which they are computed."""
    lowered = lower(graph, training=False, only=[answer_node(graph).id])
    lowered.require(set(graph.nodes))
    results = lowered.results.items()
    return {path[0]: v for path, v in results if len(path) == 1 and isinstance(v, Value)}


def _shape_of(graph: GraphModel, node_id: int) -> dict[str, Any]:
    return {"shape": graph.nodes[node_id].settings["shape"]}


def _add_text_layers(graph: GraphModel, last: int, summary: DataSummary) -> int:
    # Models differ a hundredfold in the size of their features, and one rate must suit them all.
    last = add_wired(graph, "LayerNorm", "text norm", [last], eps=1e-12)
    last = add_wired(graph, "Dropout", "text dropout", [last], rate=_DROPOUT)
    units = _WIDE if (summary.classes or 0) >= _MANY_CLASSES else _NARROW
    last = add_wired(graph, "Dense", "hidden", [last], units=units)
    last = add_wired(graph, "GELU", "hidden gelu", [last])
    return add_wired(graph, "Dropout", "hidden dropout", [last], rate=_DROPOUT)


def _longest_first(summary: DataSummary) -> list[TextEncoder]:
    def tokens(text: TextEncoder) -> float:
        rows = (
            select(summary.preprocessing, FEATURES, [text.name]).stats(summary.array_stats).sample
        )
        return text.length if rows is None else float((rows != text.padding).sum(1).mean())

    return sorted(summary.texts, key=tokens, reverse=True)


def _add_words(graph: GraphModel, summary: DataSummary, text: TextEncoder) -> int:
    """The mean of a further text's own word vectors. The body reads one text."""
    last = add_wired(graph, "Input", "tokens", **summary.bound(FEATURES, [text.name]))
    table: dict[str, Any] = {"count": text.count, "size": _WORD_SIZE, "init": "glorot"}
    last = add_wired(graph, "Embedding", "words", [last], rate_multiplier=_WORD_RATE, **table)
    return add_wired(graph, "Mean", "average", [last], axes=(1,))


def _add_columns(graph: GraphModel, summary: DataSummary) -> int:
    """Layers of their own for the other columns, which a text's many features would drown."""
    last = add_wired(graph, "Input", "columns", **summary.bound(FEATURES))
    if len(summary.feature_shape) > 1:
        last = add_wired(graph, "Flatten", "flatten", [last])
    for number in (1, 2):
        last = add_wired(graph, "Dense", f"columns {number}", [last], units=_COLUMN_UNITS)
        last = add_wired(graph, "ReLU", f"columns relu {number}", [last])
    return last


def _finish(
    document: Document, source: FileData, summary: DataSummary, settings: TrainingSettings
) -> None:
    document.data_source, document.preprocessing = source, summary.preprocessing
    document.seed, document.training = settings.seed, settings
    for note_id, note in list(document.notes.items()):
        if note.subgraph is None:  # it tells of Inputs and a head that are gone
            document.notes.put(note_id, None)
    lay_out_afresh(document)


def _plain(base: TrainingSettings) -> TrainingSettings:
    return TrainingSettings(seed=base.seed, device=base.device, validation=base.validation)


def _head_settings(summary: DataSummary, base: TrainingSettings) -> TrainingSettings:
    rows, validation_rows, _ = summary.split_sizes
    batch_size = 32 if rows < 4000 else 64
    steps_per_epoch = math.ceil(rows / batch_size)
    steps = min(max(_HEAD_EPOCHS * steps_per_epoch, _FEWEST_HEAD_STEPS), _MOST_HEAD_STEPS)
    epochs = min(max(steps // steps_per_epoch, 3), 100)
    return replace(
        _plain(base),
        optimizer=AdamW(_HEAD_RATE, weight_decay=0.01),
        batch_size=batch_size,
        epochs=epochs,
        schedule=CosineDecay(epochs),
        patience=max(epochs // 2, 3) if validation_rows >= _FEWEST_TELLING_ROWS else None,
    )


def _language_settings(
    summary: DataSummary, base: TrainingSettings, rate: float
) -> TrainingSettings:
    """A short run: on two cores, a step of distilgpt2 takes seconds."""
    batch_size = max(_TOKENS_A_STEP // summary.feature_shape[0], 1)
    a_pass = summary.token_counts[0] / (batch_size * summary.feature_shape[0])
    steps = min(max(_PASSES * a_pass, _FEWEST_STEPS), _MOST_STEPS)
    return replace(
        _plain(base),
        optimizer=AdamW(float(f"{rate:.1g}"), weight_decay=0.01),
        batch_size=batch_size,
        epochs=_LANGUAGE_EPOCHS,
        steps_per_epoch=math.ceil(steps / _LANGUAGE_EPOCHS),
        schedule=CosineDecay(_LANGUAGE_EPOCHS, 0.1),
        warmup_steps=math.ceil(steps / 20),
        clip_norm=1.0,
        patience=2 if summary.split_sizes[1] else None,
    )
