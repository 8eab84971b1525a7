"""Running text: telling it from a table, reading it, and cutting it into windows."""

import gzip
from dataclasses import replace

import numpy as np
import pytest

from gradloom.core.base.errors import DataError
from gradloom.core.data import load_source, read_table
from gradloom.core.data.encoders.prose import prose_encoder
from gradloom.core.data.prose import is_prose, prose_of
from gradloom.core.data.splits.sampling import Split
from gradloom.core.document.sources import FileData, Holdout, ReadOptions
from gradloom.core.document.state import TrainingSettings
from gradloom.core.training.batches import Batches

STORY = "".join(
    f"On day {n}, the café was {'“full”, as ever' if n % 3 else 'shut'}.\n" + "\n" * (n % 4 == 0)
    for n in range(90)
)
TENTH = TrainingSettings(validation=0.1)


def lines(pattern, count=30):
    words = "red", "green", "blue"
    return "".join(pattern.format(n=n, word=words[n % 3]) + "\n" for n in range(count))


def saved(tmp_path, text, name="text.txt"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        "a\tb\n" + lines("{n}\t{word}"),
        lines("{word}\tGo on, it is {word}, and that is that"),
        lines("{n}.5, {word}, {word}"),
        lines("{word},{word},{word}"),
        lines("I feel {n} times better today;{word}"),
        lines("it was a fine film number {n}, {word}"),
        "Readings of 3 May\n\nsize colour\n" + lines("{n}.5 {word}"),
        "New York City    kind    size\n" + lines("a {word} town    {word}    {n}"),
        "level\n" + lines("{n},5"),
        lines("2024-01-1{n}", 9),
        "1,2\n3,4\n",
        "label,text\n" + lines('{word},"Well, it is {word}, I think."'),
        lines("2024-01-05 10:{n:02}, Error: {word}, {n}"),
    ],
)
def test_a_txt_file_that_holds_a_table_is_a_table(tmp_path, text):
    try:
        assert not is_prose(read_table(saved(tmp_path, text)))
    except DataError as doubt:  # a question that only the reader of tables asks
        assert "separator" in str(doubt)  # noqa: PT017


@pytest.mark.parametrize(
    "text",
    [
        STORY,
        lines("The cat was {word}, and the dog ran off."),
        lines("Roses are {word},"),
        lines("\tEach {word} paragraph is indented; so is this."),
        lines("Anna{word}"),
        lines("the {word} cat sat on the mat"),
        lines("05/01/2024, 10:{n:02} - Ann Lee: is it {word}?"),
        lines("[1/5/24, 9:{n:02}:07 PM] Bo: {word}, I think"),
        lines("2024-01-05 10:{n:02} <ann> it is {word}"),
        lines("ROMEO.   The sky is {word} tonight."),
        "# Notes\n\n" + lines("Some {word} words.") + "| a | b |\n|---|---|\n| 1 | 2 |\n",
        lines("天下大势\uff0c分久必合。"),
        "One long line, with commas, of no great length",
    ],
)
def test_prose_is_no_table_whatever_its_punctuation(tmp_path, text):
    assert is_prose(read_table(saved(tmp_path, text)))


@pytest.mark.parametrize(
    "text",
    [
        "sky sea land\n" + lines("{word} {word} dry"),
        "sky     sea     land\n" + lines("{word:<8}a {word} sea    dry"),
        "sky   sea  land\n" + lines("{word:<7}wet  so, so dry", 15) + lines("red   wet  dry", 15),
    ],
)
def test_spaces_part_columns_of_words(tmp_path, text):
    table = read_table(saved(tmp_path, text))
    assert (table.rows, len(table.columns)) == (30, 3)


def test_aligned_words_need_no_header(tmp_path):
    table = read_table(saved(tmp_path, lines("{word:<6}{word:<6}dry")), ReadOptions(header=0))
    assert (table.rows, len(table.columns)) == (30, 3)


def test_an_option_of_tables_makes_it_one(tmp_path):
    assert read_table(saved(tmp_path, "ann\nbob\n"), ReadOptions(header=0)).rows == 2


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_every_usual_encoding_and_line_ending_reads_the_same(tmp_path, encoding, ending):
    data = STORY.replace("\n", ending).encode(encoding)
    for path in (saved(tmp_path, data), saved(tmp_path, gzip.compress(data), "text.md.gz")):
        assert prose_of(read_table(path).columns[0]).data.decode() == STORY


def test_a_letter_and_its_accent_are_one_character(tmp_path):
    path = saved(tmp_path, STORY.replace("é", "e\u0301"))
    assert prose_of(read_table(path).columns[0]).data.decode() == STORY


def test_marked_utf16_needs_no_ascii_to_be_read(tmp_path):
    text = "上善若水。" * 50
    assert prose_of(read_table(saved(tmp_path, text.encode("utf-16"))).columns[0]).data == (
        text.encode()
    )


def test_windows_stay_within_their_part_and_targets_are_one_token_on(tmp_path):
    text = STORY + "Ωmega ends it.\n"
    source = FileData(saved(tmp_path, text), window=16, holdout=Holdout(test=0.1))
    data = load_source(source, TENTH)
    encoder = prose_encoder(data.preprocessing)
    parts = [encoder.tokenizer.decode(tokens) for tokens in data.tokens]
    assert "".join(parts) == text.replace("Ω", "\ufffd").replace("mega ends it", parts[2][-14:-2])
    assert [round(len(part) / len(text), 1) for part in parts] == [0.8, 0.1, 0.1]
    assert set(encoder.characters) == {*parts[0], "\ufffd"}
    assert encoder.tokens_of([text]).tolist() == encoder.tokenizer.encode(text)
    for part, rows in zip(parts, data.split, strict=True):
        features, target = data.features[rows], data.target[rows]
        np.testing.assert_array_equal(features[:, 1:], target[:, :-1])
        assert all(encoder.tokenizer.decode(row) in part for row in np.c_[features, target[:, -1]])


def test_text_that_has_trained_the_weights_is_never_held_out(tmp_path):
    source = FileData(saved(tmp_path, STORY))
    first = load_source(source, TENTH)
    later = load_source(source, replace(TENTH, validation=0.3), None, first.split_history)
    assert later.summary.token_counts == first.summary.token_counts
    assert "Only the last 10.0%" in later.notes[0]


def test_a_tiny_text_and_a_long_window_are_refused_in_words(tmp_path):
    with pytest.raises(DataError, match="only 12 characters of text"):
        load_source(FileData(saved(tmp_path, "Hello there.")))
    with pytest.raises(DataError, match=r"validation part .* too few for a window of 500"):
        load_source(FileData(saved(tmp_path, STORY), window=500), TENTH)


@pytest.mark.parametrize(("steps", "a_pass", "rows"), [(3, None, 12), (None, 7, 8), (99, 7, 30)])
def test_short_epochs_go_through_every_row_before_any_comes_again(steps, a_pass, rows):
    split = Split(np.arange(30), np.arange(0), np.arange(0))
    batches = Batches(split, TrainingSettings(batch_size=4, steps_per_epoch=steps), a_pass)
    assert batches.epoch_rows == rows
    met = []
    for epoch in range(8):
        start = len(met)
        while len(met) - start < rows:
            met += batches.training(epoch, len(met) - start, 2).rows.ravel().tolist()
    assert sorted(met[:30]) == sorted(met[30:60]) == list(range(30))
