"""Makes running text ready to train on: holds out its end, and cuts it into windows of tokens."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError
from gradloom.core.base.formatting import counted
from gradloom.core.base.lazy_arrays import LazyArray
from gradloom.core.data.dataset import Dataset
from gradloom.core.data.encoders.prose import (
    USUAL_STEPS,
    ProseEncoder,
    character_tokenizer,
    prose_encoder,
)
from gradloom.core.data.encoders.tokenizer import Tokenizer
from gradloom.core.data.encoding import FEATURES, TARGET
from gradloom.core.data.prose import Prose, prose_of
from gradloom.core.data.readers.files import naming, read_table
from gradloom.core.data.readers.frames import Readable
from gradloom.core.data.saved_reading import reading_to_save
from gradloom.core.data.splits.history import Fingerprints, Key, earlier_parts, extended
from gradloom.core.data.splits.partition import Partition
from gradloom.core.data.splits.sampling import TRAINING, Split
from gradloom.core.data.table import Table
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import TEXT, ColumnUse, FileData, ReadOptions
from gradloom.core.document.split_history import SplitHistory
from gradloom.core.document.state import TrainingSettings
from gradloom.core.tasks import LANGUAGE

FEWEST_CHARACTERS = 200
MOST_COUNTED = 1 << 22
"""The tokens that a baseline learns from."""

_PASSAGES = 200
"""The text is split, and its split is recorded, in so many equal parts."""
_KEY: Key = (TEXT,)
_SHORTEST_WINDOW, _WINDOWS_A_TEXT = 8, 40
_PRETRAINED_STEPS = 128
_TRAINING_WINDOWS = 1 << 15
"""They overlap until there are this many, so that a token is met at different steps."""
_MOST_SCORED, _MOST_SCORES, _FEWEST_SCORED = 1 << 17, 1 << 28, 32
"""A held-out part's tokens, those times the vocabulary, and windows. They bound its cost."""


def language_source(table: Table, source: FileData) -> FileData:
    """The source of a language model, with a window that suits the text unless one is chosen."""
    if source.task not in (None, LANGUAGE.name):
        raise DataError(f"It is running text, so its task is language, and not {source.task}.")
    if source.horizon or source.series_id or source.known_ahead or source.augmentation:
        raise DataError("It is running text, which takes no options of a series or of pictures.")
    if source.holdout.ordered is False or source.holdout.group:
        raise DataError("It is running text, whose end is held out. It is not shuffled or grouped.")
    column = table.columns[0]
    table.require([use.name for use in source.columns])
    start = next(prose_of(column).blocks(), "")
    window, characters, given = USUAL_STEPS, len(start), source.tokenizer
    if given is not None:  # whose tokens are several characters long
        window, characters = min(_PRETRAINED_STEPS, given.longest), characters // 2
    while window > _SHORTEST_WINDOW and window * _WINDOWS_A_TEXT > characters:
        window //= 2
    if given is not None:
        window = given.longest if given.is_fixed else window
        if source.window > given.longest or (given.is_fixed and source.window not in (0, window)):
            most = "" if given.is_fixed else "at most "
            raise DataError(
                f"The model sees {most}{given.longest:,} tokens at once, so the window cannot be "
                f"{source.window:,}."
            )
    return replace(
        source,
        columns=(ColumnUse(column.name, "feature", column.kind),),
        task=LANGUAGE.name,
        window=source.window or window,
        holdout=replace(source.holdout, ordered=True),
    )


def prepare_language(
    table: Table,
    source: FileData,
    settings: TrainingSettings,
    kept: Preprocessing | None,
    history: SplitHistory,
) -> Dataset:
    """The data set of a text. `kept` or the source gives the tokenizer, or else it is fitted."""
    source, text = language_source(table, source), prose_of(table.columns[0])
    if (length := len(next(text.blocks(), "").strip())) < FEWEST_CHARACTERS:
        raise DataError(
            f"It has only {counted(length, 'character')} of text. A language model needs at least "
            f"{FEWEST_CHARACTERS}, and some 100,000 to write well."
        )
    path = source.holdout.validation_path
    cuts, history, shortfalls = _cuts(
        text, 0 if path else settings.validation, source.holdout.test, history
    )
    if (given := prose_encoder(kept)) is not None:
        tokenizer = given.tokenizer
    elif source.tokenizer is not None:
        tokenizer = Tokenizer(source.tokenizer.definition, source.tokenizer.padding)
    else:
        tokenizer = character_tokenizer(text.character_counts(cuts[1]))
    encoder = ProseEncoder(table.columns[0].name, tokenizer, source.window)
    parts = [encoder.tokens_of(text.blocks(start, end)) for start, end in pairwise(cuts)]
    method = "The end of the text is held out." if cuts[1] < cuts[3] else "No text is held out."
    if path is not None:
        other = read_text(path, ReadOptions(encoding=source.reading.encoding))
        parts[1] = encoder.tokens_of(prose_of(other.columns[0]).blocks())
        method = f"The validation text is '{path.name}'."
    for name, tokens in zip(Split._fields, parts, strict=True):
        _require_window(f"The {name} part of the text", tokens, encoder, name == "training")
    reading = reading_to_save(table.reading, source.reading)
    dataset = windowed(
        source.origin.name, Preprocessing(LANGUAGE.name, (encoder,), reading=reading), parts
    )
    partition = Partition(dataset.split, history, method, shortfalls, is_ordered=True)
    return replace(dataset, notes=[*table.notes, *shortfalls, *dataset.notes], partition=partition)


def further_text(fitted: Preprocessing, origin: Readable, reading: ReadOptions) -> Dataset:
    """Another text, in a trained model's tokens. All of its windows are test rows."""
    table, encoder = read_text(origin, reading), prose_encoder(fitted)
    assert encoder is not None
    tokens = encoder.tokens_of(prose_of(table.columns[0]).blocks())
    if len(tokens) < 2:
        with naming(origin):
            raise DataError("It has too little text to score: the first token is only read.")
    short = replace(encoder, steps=min(encoder.steps, len(tokens) - 1))
    parts = tokens[:0], tokens[:0], tokens
    dataset = windowed(origin.name, replace(fitted, features=(short,)), parts)
    return replace(dataset, notes=[*table.notes, *dataset.notes])


def read_text(origin: Readable, reading: ReadOptions) -> Table:
    """A file as running text, whatever it looks like."""
    return read_table(origin, reading, {TEXT: "prose"})


def windowed(title: str, fitted: Preprocessing, parts: Sequence[Array]) -> Dataset:
    """The windows of the training, validation and test tokens. None reaches into another part."""
    encoder = prose_encoder(fitted)
    assert encoder is not None
    steps, starts, notes, offset = encoder.steps, [], [], 0
    most = max(
        min(_MOST_SCORED, _MOST_SCORES // len(encoder.token_labels)) // steps, _FEWEST_SCORED
    )
    for name, tokens in zip(Split._fields, parts, strict=True):
        room = max(len(tokens) - steps, 0)
        stride = min(max(room // _TRAINING_WINDOWS, 1), steps) if name == "training" else steps
        own = np.arange(0, room, stride)
        if name != "training" and len(own) > most:
            notes.append(f"{most:,} windows, spread over the {name} text, stand for all of it.")
            own = own[np.arange(most) * len(own) // most]
        if encoder.characters and (unknown := len(tokens) - int(np.count_nonzero(tokens))):
            notes.append(
                f"The vocabulary lacks {counted(unknown, 'character')} of the {name} text, "
                "and reads such ones as \ufffd."
            )
        starts.append(own + offset)
        offset += len(tokens)
    whole, firsts = np.concatenate(parts), np.concatenate(starts)
    shape, dtype = (len(firsts), steps), np.dtype(np.int64)
    arrays = {
        name: LazyArray(partial(_windows, whole[shift:], firsts, steps), shape, dtype).as_array()
        for shift, name in enumerate((FEATURES, TARGET))
    }
    rows = np.split(np.arange(len(firsts)), np.cumsum([len(own) for own in starts])[:-1])
    return Dataset(title, arrays, Split(*rows), fitted, notes=notes, tokens=tuple(parts))


def token_shares(tokens: Array, vocabulary: int) -> Array:
    """How common each token is. One more of each is counted, so that none is impossible."""
    counts = np.bincount(tokens[:MOST_COUNTED], minlength=vocabulary) + 1
    return np.asarray(counts / counts.sum())


def _windows(tokens: Array, firsts: Array, steps: int, rows: Array) -> Array:
    return tokens[firsts[rows, None] + np.arange(steps)].astype(np.int64)


def _require_window(subject: str, tokens: Array, encoder: ProseEncoder, is_needed: bool) -> None:
    if len(tokens) <= encoder.steps and (is_needed or len(tokens)):
        cure = "a longer text" if is_needed else "a longer text, a larger share of it"
        raise DataError(
            f"{subject} has {counted(len(tokens), 'token')}, too few for a window of "
            f"{encoder.steps:,} and the token after it. Use {cure} or a shorter window."
        )


def _cuts(
    text: Prose, validation: float, test: float, history: SplitHistory
) -> tuple[list[int], SplitHistory, list[str]]:
    """Where the three parts start and end. Text that has trained the weights is not held out."""
    places = [text.cut_near(len(text.data) * n // _PASSAGES) for n in range(_PASSAGES + 1)]
    digests = (
        hashlib.blake2b(memoryview(text.data)[start:end], digest_size=8).digest()
        for start, end in pairwise(places)
    )
    hashes = np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)
    fingerprints = {_KEY: Fingerprints(hashes, np.zeros(_PASSAGES, np.uint64))}
    tested, validated = (max(round(s * _PASSAGES), s > 0) for s in (test, validation))
    if (wanted := _PASSAGES - tested - validated) < 1:
        raise DataError("No text is left to train on. Hold out less of it.")
    earlier, first = earlier_parts(history, fingerprints), wanted
    while earlier is not None and first < _PASSAGES and earlier[first] == TRAINING:
        first += 1
    second = max(first, _PASSAGES - tested)
    shortfalls = [
        f"Only the last {1 - first / _PASSAGES:.1%} of the text is held out, since the weights "
        "have trained on the rest. Reset the training to hold out more."
    ] * (first > wanted)
    split = Split(*np.split(np.arange(_PASSAGES), [first, second]))
    recorded = SplitHistory(extended(history, fingerprints, split))
    return [places[n] for n in (0, first, second, _PASSAGES)], recorded, shortfalls
