"""Scores a language model on windows of text, beside a unigram and a bigram model.

The logits of a few windows are held at a time. Only each token's loss and the best guess stay.
"""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import DataError, FileError, GraphError, RunError
from gradloom.core.base.formatting import counted
from gradloom.core.data import Dataset, load_dataset
from gradloom.core.data.encoders.prose import ProseEncoder, prose_encoder
from gradloom.core.data.encoding import FEATURES, TARGET
from gradloom.core.data.language import MOST_COUNTED, further_text, token_shares
from gradloom.core.data.readers.frames import Readable
from gradloom.core.data.readers.progress import reporter
from gradloom.core.data.summary import input_feeds
from gradloom.core.document.document import Document
from gradloom.core.document.sources import ReadOptions
from gradloom.core.evaluation.cases import fixed_sample
from gradloom.core.evaluation.predictor import Predictor
from gradloom.core.evaluation.reports import Report
from gradloom.core.evaluation.results import Evaluation, Part, ScoredToken
from gradloom.core.evaluation.scores import AnswerSet
from gradloom.core.tasks import LANGUAGE, Answers
from gradloom.core.tasks.headline import headline_metric
from gradloom.core.tasks.uncertainty import row_clusters

_LOGITS_AT_ONCE, _MOST_WINDOWS_AT_ONCE = 1 << 22, 32
_TOKENS_A_ROW = 16
"""A sample of so many rows of a table costs as much as this many times the tokens."""
_MOST_TRAINING_WINDOWS = 2048
_TOKENS_SHOWN = 768
_TINY = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True, eq=False)
class _Counts:
    """How often tokens, and pairs of them, occur in a text."""

    shares: Array
    singles: Array
    pairs: Array
    """Ascending, each as first × vocabulary + second."""
    pair_counts: Array

    @classmethod
    def of(cls, tokens: Array, vocabulary: int) -> "_Counts":
        tokens = tokens[:MOST_COUNTED].astype(np.int64)
        pairs, counts = np.unique(tokens[:-1] * vocabulary + tokens[1:], return_counts=True)
        singles = np.bincount(tokens[:-1], minlength=vocabulary)
        return cls(token_shares(tokens, vocabulary), singles, pairs, counts)

    def unigram(self, actual: Array) -> Answers:
        guess = np.broadcast_to(self.singles.argmax(), actual.shape)
        return Answers(actual, guess, losses=-np.log(self.shares[actual]))

    def bigram(self, before: Array, actual: Array) -> Answers:
        """Each token's followers count one more, which is shared out as the unigram model does."""
        size, wanted = len(self.singles), before * len(self.singles) + actual
        places = np.minimum(np.searchsorted(self.pairs, wanted), len(self.pairs) - 1)
        seen = np.where(self.pairs[places] == wanted, self.pair_counts[places], 0)
        chances = (seen + self.shares[actual]) / (self.singles[before] + 1)
        firsts, seconds = np.divmod(self.pairs[np.argsort(-self.pair_counts, kind="stable")], size)
        met, commonest = np.unique(firsts, return_index=True)
        follower = np.full(size, self.singles.argmax())
        follower[met] = seconds[commonest]
        return Answers(actual, follower[before], losses=-np.log(chances))


_COUNTS: WeakKeyDictionary[Dataset, _Counts] = WeakKeyDictionary()


def _counts(dataset: Dataset) -> _Counts:
    """Those of the training text, or of the only text that there is."""
    if dataset not in _COUNTS:
        tokens = next(part for part in dataset.tokens if len(part))
        _COUNTS[dataset] = _Counts.of(tokens, len(dataset.names.classes))
    return _COUNTS[dataset]


def unigram_answers(dataset: Dataset, rows: Array) -> dict[str, Answers]:
    return {LANGUAGE.baseline_name: _counts(dataset).unigram(dataset.named_arrays[TARGET][rows])}


def evaluate_text(
    document: Document,
    dataset: Dataset,
    part: Part,
    most_rows: int | None = None,
    reference: Dataset | None = None,
) -> Evaluation:
    """A part's scores. The baselines count the training text of `reference`, or else its own."""
    encoder, whole = prose_encoder(dataset.preprocessing), getattr(dataset.split, part)
    assert encoder is not None
    rows = fixed_sample(whole, _MOST_TRAINING_WINDOWS if part == "training" else None)
    if most_rows is not None:
        rows = fixed_sample(rows, max(most_rows * _TOKENS_A_ROW // encoder.steps, 2))
    predictor, counts = Predictor(document), _counts(reference or dataset)
    before, actual = (dataset.named_arrays[name][rows] for name in (FEATURES, TARGET))
    # The first windows of a part, or of its sample, need not follow one another.
    shown = dataset.tokens[dataset.split._fields.index(part)][: _TOKENS_SHOWN + encoder.steps]
    length = (len(shown) - 1) // encoder.steps * encoder.steps
    first, second = (shown[n : length + n].reshape(-1, encoder.steps) for n in (0, 1))
    both = _answers(document, predictor, np.vstack([before, first]), np.vstack([actual, second]))
    guesses, losses = (np.split(array, [len(rows)]) for array in both)
    answer_set = AnswerSet(
        LANGUAGE,
        headline_metric(LANGUAGE, document.training.metric, None),
        Answers(actual, guesses[0], losses=losses[0]),
        {LANGUAGE.baseline_name: counts.unigram(actual)},
        ("a bigram model", counts.bigram(before, actual)),
        row_clusters(rows, None, is_ordered=True),
        (),
        None,
    )
    return Evaluation(
        part=part,
        rows=len(rows),
        part_rows=len(whole),
        independent_cases=len(rows),
        progress=document.progress,
        tokens=actual.size,
        passage=_passage(encoder, second.ravel(), guesses[1].ravel(), losses[1].ravel()),
        **answer_set.figures(),
    )


def evaluate_text_file(document: Document, origin: Readable, reading: ReadOptions) -> Report:
    """Score a further text, through the saved tokenizer."""
    assert document.preprocessing is not None
    dataset, own = further_text(document.preprocessing, origin, reading), None
    warnings = list(dataset.notes)
    try:
        own = load_dataset(document)
    except (DataError, FileError):
        warnings.append("The training text is not at hand, so the baselines count this one.")
    if own is not None and _overlaps(own.tokens[0], dataset.tokens[2]):
        warnings.append("The model was trained on some of this text, so the scores flatter it.")
    evaluation = evaluate_text(document, dataset, "test", reference=own)
    subject = f"Scored on {counted(evaluation.tokens, 'token')} of '{origin.name}'."
    return Report(replace(evaluation, part_rows=evaluation.rows), "file", subject, tuple(warnings))


def _overlaps(trained: Array, tokens: Array, length: int = 200) -> bool:
    """Whether any of a few long stretches of a text stands in the training text."""
    whole, starts = trained.tobytes(), np.linspace(0, max(len(tokens) - length, 0), 8, dtype=int)
    return any(tokens[start : start + length].tobytes() in whole for start in starts)


def _answers(
    document: Document, predictor: Predictor, before: Array, actual: Array
) -> tuple[Array, Array]:
    """The likeliest token at each step, and the loss of the one that came."""
    feeds = input_feeds(document.graph)
    vocabulary = len(document.preprocessing.labels) if document.preprocessing else 1
    size = int(np.clip(_LOGITS_AT_ONCE // (before[0].size * vocabulary), 1, _MOST_WINDOWS_AT_ONCE))
    guesses, losses = np.empty(actual.shape, np.int64), np.empty(actual.shape)
    report = reporter("Scoring the text", len(before))
    for start in range(0, len(before), size):
        # The last batch repeats its last window, so that one plan serves all.
        rows = np.minimum(np.arange(start, start + size), len(before) - 1)
        arrays = {FEATURES: before[rows].astype(np.int64), TARGET: actual[rows].astype(np.int64)}
        outputs = predictor.outputs({n: arrays[feed] for n, feed in feeds.items()}, is_silent=True)
        chances = predictor.probabilities(outputs) if outputs.ndim == 3 else outputs
        _require_scores(chances, arrays[TARGET])
        given = np.take_along_axis(chances, arrays[TARGET][..., None], -1)[..., 0]
        guesses[rows], losses[rows] = chances.argmax(-1), -np.log(np.maximum(given, _TINY))
        report(start + size)
    if not np.isfinite(losses).all():
        raise RunError(
            "The model gives NaN or infinity, so it has no score. Mend what Problems lists, "
            "or reset the weights."
        )
    return guesses, losses


def _require_scores(chances: Array, actual: Array) -> None:
    if chances.shape[:-1] != actual.shape or chances.shape[-1] <= actual.max():
        given = " × ".join(map(str, chances.shape[1:]))
        raise GraphError(
            f"A language model's Output must have a score for every token at each of the "
            f"{actual.shape[1]:,} steps, but this one's is {given} for a window."
            " Wire the logits to the Output."
        )


def _passage(
    encoder: ProseEncoder, tokens: Array, guesses: Array, losses: Array
) -> tuple[ScoredToken, ...]:
    labels = encoder.token_labels
    return tuple(
        ScoredToken(
            encoder.tokenizer.decode([token], special=True),
            float(np.exp(-loss)),
            labels[guess] if guess < len(labels) else f"token {guess}",
        )
        for token, guess, loss in zip(tokens.tolist(), guesses.tolist(), losses, strict=True)
    )
