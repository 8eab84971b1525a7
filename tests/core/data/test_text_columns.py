"""Columns of text: which are proposed, how they are encoded, and the starter that learns them."""

import csv
import random
from unicodedata import normalize

import numpy as np
import pytest

from gradloom.core import ComputeGraph, analyze, evaluate, fit, predict
from gradloom.core.base.errors import DataError
from gradloom.core.data import load_dataset, load_source, overview, propose, read_table
from gradloom.core.data.encoders import TextEncoder
from gradloom.core.data.starter import starter_document
from gradloom.core.data.table import Column
from gradloom.core.data.token_bags import TokenBag
from gradloom.core.document.document import Document
from gradloom.core.document.sources import ColumnUse, FileData
from gradloom.core.formats.graph_file.migration import upgrade_version1

# The words for no, for yes and for neither, and what stands between words.
SCRIPTS = {
    "French": ("nul décevant", "génial élégant", "le café était très hôtel déjà ce thé", " "),
    "Chinese": ("很差 失望", "很好 喜欢", "这个 手机 我 觉得 今天 服务 快递 质量", ""),
    "Thai": ("แย่ ผิดหวัง", "ดีมาก ชอบ", "ฉัน อาหาร ร้าน นี้ วันนี้ บริการ ราคา คิดว่า", ""),
    "Arabic": ("سيء فظيع", "ممتاز رائع", "هذا الهاتف الخدمة اليوم كان جدا الطعام أنا", " "),
    "emoji": ("😡 👎", "😍 👍", "🚗 🍕 📱 🏠 🌧 🎂 ⚽ 🐱", ""),
}


def messages(moods, script="French", seed=0):
    *telling, plain, gap = SCRIPTS[script]
    draw = random.Random(seed)

    def message(mood):
        words = draw.choices(plain.split(), k=draw.randint(3, 6))
        words.insert(draw.randrange(4), draw.choice(telling[mood].split()))
        return gap.join(words)

    return [message(int(mood)) for mood in moods]


def written(path, **columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def roles(path):
    return {use.name: use.role for use in propose(read_table(path), FileData(path)).source.columns}


def starter(path):
    source = propose(read_table(path), FileData(path)).source
    return ComputeGraph._around(starter_document(source, load_source(source).summary), "cpu")


def train(graph):
    own = graph._document.training
    fit(graph, None, optimizer=own.optimizer, batch_size=own.batch_size, epochs=10, device="cpu")


def column(texts):
    return Column("message", "text", np.arange(len(texts), dtype=np.int32), texts)


MOODS = np.random.default_rng(0).integers(2, size=200)
NUMBERS = np.random.default_rng(1).normal(size=200).round(2)
LABELS = np.array(["no", "yes"])[MOODS]


@pytest.mark.parametrize("script", SCRIPTS)
def test_messages_in_any_script_are_the_feature_and_survive_their_tokens(tmp_path, script):
    texts = messages(MOODS, script)
    path = written(tmp_path / "a.csv", mood=LABELS, message=texts)
    assert roles(path) == {"mood": "target", "message": "feature"}
    encoder = TextEncoder.fit(column(texts), np.arange(150))
    assert encoder.decode(encoder.rows(texts)).tolist() == [normalize("NFKC", t) for t in texts]


def test_short_messages_that_repeat_are_no_labels(tmp_path):
    texts = [text.rsplit(maxsplit=text.count(" ") - 2)[0] for text in messages(MOODS)] * 4
    table = read_table(written(tmp_path / "a.csv", message=texts, mood=np.tile(LABELS, 4)))
    assert [c.kind for c in table.columns] == ["text", "category"]
    assert (overview(table).columns[0].span, table.notes) == ("3 words", [])


def test_beside_other_columns_a_text_is_used_only_if_it_tells_more(tmp_path):
    names = [f"Ann {word.title()}{'x' * (n % 9)}{'y' * (n // 9)}" for n, word in enumerate(LABELS)]
    idle = messages(np.random.default_rng(2).integers(2, size=200), seed=1)
    columns = {"code": [f"T-{n * 7}" for n in range(200)], "who": names, "idle": idle}
    columns |= {"told": messages(MOODS), "size": NUMBERS}
    for target in (NUMBERS + 2 * MOODS, np.where(MOODS ^ (NUMBERS > 0), "a", "b")):
        found = roles(written(tmp_path / "a.csv", **columns, y=target))
        assert [name for name, role in found.items() if role == "feature"] == ["told", "size"]


def test_a_series_with_remarks_is_still_a_series(tmp_path):
    days = np.datetime64("2024-01-01") + np.arange(200)
    path = written(tmp_path / "a.csv", day=days, remark=messages(MOODS), sales=NUMBERS.cumsum())
    source = propose(read_table(path), FileData(path)).source
    assert source.window
    assert "remark" in source.named("ignore")


def test_a_model_of_format_1_keeps_its_labels_and_does_without_texts(tmp_path):
    phrases = messages(MOODS[:50]) * 4
    path = written(tmp_path / "a.csv", kind=phrases, note=messages(MOODS), size=NUMBERS, y=LABELS)
    assert read_table(path).columns[0].kind == "text"
    old = ColumnUse("kind", "feature", "category"), ColumnUse("size", "feature")
    document = Document()
    document.data_source = FileData(path)
    fitted = load_source(FileData(path, (*old, ColumnUse("y", "target")))).preprocessing
    document.preprocessing = fitted
    upgrade_version1(document)
    features = load_dataset(document).preprocessing.features
    assert [(e.name, e.shape) for e in features] == [(e.name, e.shape) for e in fitted.features]


def test_the_vocabulary_follows_from_the_training_rows_alone():
    texts, training = messages(MOODS), np.arange(150)
    fitted = TextEncoder.fit(column(texts), training)
    other = TextEncoder.fit(column([*texts[:150], *["zebra жук"] * 50]), training)
    assert fitted.tokenizer == other.tokenizer
    later = TextEncoder.fit(column(texts), np.arange(190, 200))
    assert (later.shape, later.count) == (fitted.shape, fitted.count)
    assert fitted.tokenizer.size <= fitted.count


def test_a_text_reads_the_same_in_any_spelling_and_its_tokens_know_their_places():
    encoder, text = TextEncoder.fit(column(messages(MOODS)), np.arange(200)), "le café était nul"
    same = encoder.rows([text, normalize("NFD", text), " Le\u200b  CAFÉ\nétait nul"])
    assert (same == same[0]).all()
    assert [text[t.start : t.end].strip() for t in encoder.tokens(text)] == text.split()
    empty, long, broken = encoder.rows(["", "nul " * 100_000, "\ud800"])
    assert (empty.any(), long.all(), broken.any()) == (False, True, True)


def test_a_bag_of_tokens_is_their_tf_idf_without_the_padding():
    rows = np.random.default_rng(0).integers(9, size=(30, 6))
    holds = (rows[..., None] == np.arange(1, 9)).any(axis=1)
    weighted = holds * (1 + np.log(31 / (1 + holds.sum(axis=0))))
    expected = weighted / np.linalg.norm(weighted, axis=1, keepdims=True)
    np.testing.assert_allclose(TokenBag.fit(rows, 0, 100).matrix(rows), expected)


def test_the_starter_learns_texts_and_predicts_any_cell(tmp_path):
    graph = starter(written(tmp_path / "a.csv", message=messages(MOODS), mood=LABELS))
    assert not analyze(graph).findings
    train(graph)
    graph.save(tmp_path / "a.json")
    graph = ComputeGraph.load(tmp_path / "a.json", "cpu")
    new = written(tmp_path / "b.csv", message=["très\nNUL", "", "génial " * 999, "génial, Zoé"])
    with pytest.warns(UserWarning, match="is empty in 1 row|longer than the 32 tokens"):
        answers = predict(graph, new)
    assert answers[[0, 2, 3]].tolist() == ["no", "yes", "yes"]
    further = written(tmp_path / "c.csv", message=messages(MOODS, seed=1), mood=LABELS)
    assert evaluate(graph, further)["accuracy"] > 0.95


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("texts") / "a.csv"
    train(graph := starter(written(path, message=messages(MOODS), mood=LABELS)))
    return graph


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ('génial, le café\r\n\r\n"ce thé nul\r\n', "utf-16"),
        ("le café génial\nce thé nul", "cp1252"),
        ("génial\nnul\n", "utf-8-sig"),
        ("Message\ngénial\nnul\n", "utf-8"),
        ("id\tmessage\n1\tgénial\n2\tnul\n", "utf-8"),
        ("Génial, le café.\nNul, ce thé.\n", "utf-8"),
    ],
)
@pytest.mark.filterwarnings("ignore:It is not UTF-8")
def test_a_txt_file_has_a_text_in_each_line_unless_it_is_a_table(
    trained, tmp_path, content, encoding
):
    (path := tmp_path / "new.txt").write_bytes(content.encode(encoding))
    assert predict(trained, path).tolist() == ["yes", "no"]


def test_a_table_of_nothing_but_texts_is_told_what_it_lacks(tmp_path):
    path = written(tmp_path / "a.csv", asked=messages(MOODS), said=messages(MOODS, seed=1))
    with pytest.raises(DataError, match="only texts, and no class or number"):
        starter(path)


@pytest.mark.parametrize("kind", ["BatchNorm", "Flatten", "TopK", "LayerNorm"])
def test_a_node_that_reads_the_padding_is_named(tmp_path, kind):
    graph = starter(written(tmp_path / "a.csv", message=messages(MOODS), mood=LABELS))
    inner = graph._document.graph
    node = inner.add_node(kind, "reader", {"axis": 1} if kind == "TopK" else {})
    inner.connect(inner.of_type("Embedding")[0].id, node.id, 0)
    found = [f.nodes for f in analyze(graph).findings if f.code == "counted-padding"]
    assert found == [["reader"]] * (kind != "LayerNorm")


def test_the_starter_joins_several_texts_and_numbers(tmp_path):
    others = np.roll(MOODS, 1)
    texts = {"title": messages(MOODS), "body": messages(others, "Chinese")}
    price = NUMBERS + 2 * MOODS - 2 * others
    graph = starter(path := written(tmp_path / "a.csv", **texts, size=NUMBERS, price=price))
    assert not analyze(graph).findings
    train(graph)
    assert np.abs(predict(graph, path) - price).mean() < 0.3


def test_a_small_table_does_not_learn_its_texts_by_heart(tmp_path):
    draw = np.random.default_rng(0)
    moods, size = draw.integers(2, size=1000), draw.normal(size=1000).round(2)
    filler = [f"{a}{b}{c}" for a in "bdfgk" for b in "aeiou" for c in "lmnprstvxz"]
    texts = [f"{text} {' '.join(draw.choice(filler, 6))}" for text in messages(moods)]
    answers = np.where(size + 2 * moods + 0.3 * draw.normal(size=1000) > 1, "yes", "no")
    columns = {"message": np.array(texts), "size": size, "answer": answers}
    known, new = (
        written(
            tmp_path / f"{start}.csv", **{n: c[start : start + 400] for n, c in columns.items()}
        )
        for start in (0, 400)
    )
    train(graph := starter(known))
    assert evaluate(graph, new)["accuracy"] > 0.87


def test_a_drawn_model_is_told_of_its_padding_and_its_vocabulary(tmp_path):
    graph = starter(written(tmp_path / "a.csv", message=messages(MOODS), mood=LABELS))
    whole = graph["embedding"].settings["count"]
    graph.configure("tokens", padding=None)
    graph.configure("embedding", count=10)
    found = analyze(graph).findings
    assert [finding.code for finding in found] == ["label-out-of-range", "unmasked-padding"]
    for finding in found:
        graph.apply_fix(finding)
    assert (graph["tokens"].settings["padding"], graph["embedding"].settings["count"]) == (0, whole)
