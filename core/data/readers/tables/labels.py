"""Gathers a column of words batch by batch, and merges the spellings of each label."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from gradloom.core.base.dtypes import Array
from gradloom.core.base.errors import listed
from gradloom.core.data.readers.label_keys import LARGEST_EXACT_INTEGER, label_key
from gradloom.core.data.readers.request import ReadRequest
from gradloom.core.data.readers.tables.spellings import (
    MISSING,
    STORED_NUMBER,
    Numbers,
    parse_formatted,
)
from gradloom.core.data.table import AmbiguityError, Column, number_label
from gradloom.core.data.words import usual_words, word_reuse
from gradloom.core.document.sources import Kind

_FEW_LABELS = 12
_WORDS_OF_A_SENTENCE, _WORDS_OF_PROSE = 5, 12
_WORDS_OF_A_MESSAGE, _FEW_MESSAGES, _TEXTS_A_WORD = 3, 40, 5
_LABELS_EXAMINED = 1000
_FEW_SENTENCES = 5  # so few may be the answers of a questionnaire
# More slips of case than these, in pairs of labels or in the cells of a lone pair, are no slips.
_MOST_RECASED_PAIRS, _MOST_RECASED_CELLS = 4, 9


@dataclass(frozen=True, eq=False)
class Words:
    """A dictionary-encoded column of text."""

    spellings: pl.Series
    """Without padding. Two may be alike."""
    codes: Array
    """Each row's place in `spellings`."""

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.spellings))

    @cached_property
    def numbers(self) -> Numbers:
        return parse_formatted(self.spellings)

    def first_row(self, is_chosen: Array) -> int:
        """The first row that has one of the chosen spellings."""
        return int(np.argmax(is_chosen[self.codes]))

    def among(self, spellings: Sequence[str]) -> Array:
        """For each spelling, whether it is one of these in any case."""
        wanted = [text.strip().lower() for text in spellings]
        if not wanted:
            return np.zeros(len(self.spellings), bool)
        return self.spellings.str.to_lowercase().is_in(wanted).to_numpy(writable=True)


class WordAccumulator:
    """Dictionary-encodes a column of text, batch by batch."""

    def __init__(self) -> None:
        self._spellings: list[pl.Series] = []
        self._codes: list[tuple[int, Array]] = []
        """For each batch, where its spellings start, and its rows' places among them."""
        self._latest: pl.Enum | None = None
        self._start = self._count = 0

    def add(self, cells: pl.Series) -> None:
        cells = cells.fill_null("")
        coded = None if self._latest is None else cells.cast(self._latest, strict=False)
        if coded is None or coded.has_nulls():
            spellings = cells.unique(maintain_order=True)
            self._spellings.append(spellings.str.strip_chars())
            self._start, self._count = self._count, self._count + len(spellings)
            self._latest = pl.Enum(spellings) if len(spellings) < len(cells) else None
            coded = None if self._latest is None else cells.cast(self._latest)
        codes = np.arange(len(cells)) if coded is None else coded.to_physical().to_numpy()
        self._codes.append((self._start, codes.astype(np.min_scalar_type(self._count))))

    def finish(self) -> Words:
        dtype = np.min_scalar_type(self._count)
        codes = np.concatenate([part.astype(dtype) + start for start, part in self._codes])
        return Words(pl.concat(self._spellings, rechunk=True), codes)


def label_column(
    name: str,
    words: Words,
    numbers: Array,
    is_dropped: Array,
    kind: Kind | None,
    request: ReadRequest,
) -> tuple[Column, list[str]]:
    """A category or text column, and its notes.

    `numbers` has the value of each spelling that is a number, else NaN.
    """
    spellings, match_case = words.spellings, request.reading.match_case
    is_missing, notes = _missing(name, words, request.labels_of(name))
    places = np.flatnonzero(~is_missing & ~is_dropped)
    typed = spellings.gather(places)
    if len(stored := np.flatnonzero(typed.str.contains(STORED_NUMBER).to_numpy())):
        typed = typed.scatter(stored, [number_label(float(cell)) for cell in typed.gather(stored)])
    numbers = np.where(np.abs(numbers) < LARGEST_EXACT_INTEGER, numbers, np.nan)[places]
    found = pl.DataFrame({"label": typed, "count": words.counts[places], "number": numbers})
    kind = kind or _kind(found, bool(match_case))
    meanings: list[float] = []
    if kind == "text":
        ordered, codes = _in_order(found["label"])
    else:
        labels = found["label"].str.replace_all(r"\s+", " ").str.normalize("NFC")
        pairs = zip(labels, numbers.tolist(), strict=True)
        keys = [label_key(label, bool(match_case), number) for label, number in pairs]
        found = found.with_columns(labels, key=pl.Series(keys, dtype=pl.String))
        spelled = (
            found.group_by("key", "label")
            .agg(pl.col("count").sum(), pl.col("number").first())
            .sort("count", "label", descending=[True, False])
        )
        merged = spelled.filter(pl.col("number").is_nan()).filter(pl.col("key").is_duplicated())
        if not merged.is_empty():
            if match_case is None:
                _require_case_is_noise(name, merged, spelled["key"].n_unique())
            notes.append(_merging_note(name, merged))
        chosen = spelled.unique("key", keep="first", maintain_order=True).sort(
            pl.col("number").fill_nan(None), _natural(pl.col("key")), "label", nulls_last=True
        )
        ordered, meanings = chosen["label"], chosen["number"].to_list()
        codes = found["key"].cast(pl.Enum(chosen["key"])).to_physical().to_numpy()
    by_spelling = np.full(len(spellings), -1, np.int32)
    by_spelling[places] = codes
    values = by_spelling[words.codes]
    return Column(name, kind, values, ordered.to_list(), meanings, bool(match_case)), notes


def _missing(name: str, words: Words, known_labels: Collection[str]) -> tuple[Array, list[str]]:
    is_missing = words.among(list(MISSING - {label.lower() for label in known_labels}))
    if not is_missing.any():
        return is_missing, []
    labels = words.spellings.filter(~is_missing)
    if (labels == "+").any():
        is_missing &= (words.spellings != "-").to_numpy()
    # North America or Namibia among other codes, and sodium among other elements.
    for code, others in (("NA", "^[A-Z]{2}$"), ("Na", "^[A-Z][a-z]?$")):
        is_code = (words.spellings == code).to_numpy()
        is_among_codes = is_code.any() and labels.str.contains(others).all()
        if is_among_codes and labels.filter(labels.str.len_bytes() == 2).n_unique() > 1:
            note = f"In column {name!r:.60}, {code!r} is a label, since the others are codes too."
            return is_missing & ~is_code, [note]
    return is_missing, []


def _kind(found: pl.DataFrame, match_case: bool) -> Kind:
    folded = found["label"] if match_case else found["label"].str.to_lowercase()
    rows, distinct = int(found["count"].sum()), folded.n_unique()
    if 2 * distinct > rows and (distinct > _FEW_LABELS or distinct == rows > _FEW_LABELS / 2):
        return "text"
    labels = found["label"].unique().sort()
    texts = labels.gather_every(len(labels) // _LABELS_EXAMINED + 1).to_list()
    length = usual_words(texts)
    are_sentences = 2 * labels.str.contains("[.!?。！？؟।]$").sum() > len(labels)  # noqa: RUF001
    is_varied = 2 * distinct > rows or (are_sentences and distinct > _FEW_SENTENCES)
    is_prose = length >= _WORDS_OF_PROSE and distinct > _FEW_LABELS
    # Short messages may repeat as labels do, but are many, and made of the same words.
    are_messages = length >= _WORDS_OF_A_MESSAGE and distinct > _FEW_MESSAGES
    if are_messages and word_reuse(texts) >= _TEXTS_A_WORD:
        return "text"
    return "text" if is_prose or (length >= _WORDS_OF_A_SENTENCE and is_varied) else "category"


def _natural(text: pl.Expr) -> pl.Expr:
    """A sort key that puts 'a9' before 'a10'."""
    padded = text.str.replace_all("[0-9]+", "0" * 20 + "$0")
    return padded.str.replace_all("0*([0-9]{20,})", "$1")


def _in_order(labels: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct labels, sorted, and each row's index among them.

    Shorter first puts id9 before id10.
    """
    order = labels.arg_sort().to_numpy()
    order = order[np.argsort(labels.str.len_bytes().to_numpy()[order], kind="stable")]
    ordered = labels.gather(order)
    is_new = ordered.ne_missing(ordered.shift())
    codes = np.empty(len(labels), np.int32)
    codes[order] = np.cumsum(is_new.to_numpy()) - 1
    return ordered.filter(is_new), codes


def _require_case_is_noise(name: str, merged: pl.DataFrame, label_count: int) -> None:
    """Asks whether case matters, unless the differences look accidental.

    Letters of both cases in like numbers, as in a to z and A to Z, are not slips of typing.
    """
    groups = (
        merged.filter(pl.col("label").str.len_chars() <= 2)
        .group_by(pl.col("label").str.to_lowercase().alias("folded"), maintain_order=True)
        .agg("label", "count")
        .filter(4 * pl.col("count").list.get(1, null_on_oob=True) >= pl.col("count").list.first())
    )
    is_lone_pair = groups.height == label_count == 1 and merged["count"].sum() > _MOST_RECASED_CELLS
    if groups.height > _MOST_RECASED_PAIRS or is_lone_pair:
        first, second = groups["label"][0][:2]
        raise AmbiguityError(
            f"Column {name!r:.60} has both {first!r} and {second!r} throughout, so case seems to "
            "tell its labels apart. Choose whether case matters.",
            "match_case",
            {
                f"{first} and {second} are different labels": True,
                f"{first} and {second} are the same label": False,
            },
        )


def _merging_note(name: str, merged: pl.DataFrame) -> str:
    kept, *others = merged.filter(pl.col("key") == merged["key"][0])["label"]
    more = merged["key"].n_unique() - 1
    likewise = f", and likewise for {more:,} more label{'s' * (more > 1)}" if more else ""
    return f"In column {name!r:.60}, {listed(others, 3)} was read as {kept!r:.60}{likewise}."
