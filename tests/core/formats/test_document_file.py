"""What a graph file keeps, and how it is written."""

import base64
import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from gradloom.core.base.dtypes import DTYPES, numpy_dtype
from gradloom.core.base.errors import FileError
from gradloom.core.base.optimizers import OPTIMIZERS, Momentum
from gradloom.core.base.schedules import SCHEDULES, CosineDecay
from gradloom.core.data.encoders import OneHotEncoder, Standardizer
from gradloom.core.document.document import Document
from gradloom.core.document.preprocessing import Preprocessing
from gradloom.core.document.sources import (
    Augmentation,
    ColumnUse,
    Download,
    FileData,
    Holdout,
    ReadOptions,
)
from gradloom.core.document.state import Progress, TrainingSettings
from gradloom.core.formats.document_file import (
    decode_document,
    encode_document,
    load_document,
    save_document,
)
from gradloom.core.graph.keys import LeafKey
from gradloom.core.nodes import NODE_TYPES

SAMPLE = Path(__file__).with_name("nested.gradloom.json")
TABLES = SAMPLE.resolve().parent / "tables"
BY_HAND = """{"format": "gradloom", "version": 1,
 "nodes": [{"name": "x", "type": "Input", "settings": {"shape": ["batch", 4]}},
           {"name": "größe", "type": "Dense", "settings": {"units": 3}}],
 "edges": [{"source": "x", "target": "größe", "port": 0}]}
"""

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def strict_json(data):
    return json.loads(data, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def holding(array):
    document = Document()
    document.graph.add_node("Input", "x")
    document.values.put(LeafKey(0), array)
    return document


def test_a_file_without_the_optional_keys_opens_whole():
    document = load_document(SAMPLE.with_name("flat.gradloom.json"))
    graph, weight = document.graph, LeafKey(3, "weight")
    assert [(node.id, node.name) for node in graph.by_age()] == [
        (0, "x"),
        (2, "y"),
        (3, "block/é.1"),
        (7, "loss"),
        (8, "later"),
    ]
    edges = [(edge.id, edge.source, edge.target, edge.port) for edge in graph.edges.values()]
    assert edges == [(1, 0, 3, 0), (2, 3, 7, 0), (4, 2, 7, 1), (5, 0, 8, 2)]
    assert graph.nodes[0].settings["shape"] == ("batch", 2)
    assert graph.nodes[8].settings == {"depth": 3, "plan": {"steps": [1, 2.5, None]}}
    assert dict(document.positions) == {0: (0, 0), 3: (280.5, -40)}
    assert document.seed == 11
    assert document.data_source == FileData(TABLES / "rows.csv", (ColumnUse("kind", "target"),))
    assert document.training == TrainingSettings(Momentum(0.05, 0.8, 0.001), 4, 7, 12, "cpu", 0.25)
    assert document.progress == Progress("Momentum", 9, 2, 4)
    assert set(document.values) == {LeafKey(2), weight}
    assert document.values[LeafKey(2)].tolist() == [2**62 + 1]
    assert document.values[weight].tobytes() == struct.pack("4f", 0.1, -0.0, 3, -4.5)
    np.testing.assert_array_equal(document.gradients[weight], [[np.nan, np.inf], [-np.inf, 1]])
    assert document.moments[weight].steps == 6
    assert [array.tolist() for array in document.moments[weight].arrays] == [[[1, 2], [3, 4]]]


def test_the_samples_subgraphs_and_training_settings_open_whole():
    document = load_document(SAMPLE)
    assert dict(document.muted) == {3: ("dead-parameter", "symmetric-init")}
    stage, affine = (document.graph.subgraphs[name] for name in ("stage", "affine"))
    assert [(node.id, node.name) for node in stage.by_age()] == [
        (10, "x"),
        (11, "inner"),
        (12, "out"),
    ]
    assert (stage.parents(12), affine.parents(14)) == ([11], [13])
    assert dict(document.positions) == {0: (0, 0), 3: (280.5, -40), 10: (10, 20), 14: (300, 0)}
    shared, own = LeafKey(14, "bias"), LeafKey(14, "bias", (9, 11))
    assert (document.values[shared].tolist(), document.values[own].tolist()) == ([0.5], [1.5])
    assert (document.moments[own].steps, shared in document.moments) == (3, False)
    assert document.values[LeafKey(16)].tobytes() == struct.pack("2H", 0x3FC0, 0xBDCD)
    assert document.training == TrainingSettings(
        Momentum(0.05, 0.8, 0.001), 4, 7, 12, "cpu", 0.25, CosineDecay(7, 0.1), 5, 2.5, 3
    )
    assert document.progress == Progress("Momentum", 9, 2, 4, draws=8)


def test_the_samples_data_and_preprocessing_open_whole():
    document = load_document(SAMPLE)
    assert document.data_source == FileData(
        TABLES / "rows.csv",
        (
            ColumnUse("size", "feature", "number"),
            ColumnUse("id", "ignore"),
            ColumnUse("kind", "target", "category"),
        ),
        "classification",
        2,
        ReadOptions(separator=";", decimal=",", missing=("-999",), labels=TABLES / "labels.npy"),
        Holdout(True, 0.1, TABLES / "later.csv"),
        Augmentation(True, 1),
    )
    assert document.preprocessing == Preprocessing(
        "classification",
        (Standardizer("size", "number", (1.5,), (0.25,)),),
        (OneHotEncoder("kind", ("é", "b"), (7, 5)),),
        2,
    )


def test_the_samples_runs_open_whole():
    document = load_document(SAMPLE)
    first, second = document.runs.by_age()
    assert (first.name, first.is_pinned, first.outcome) == ("Première", True, "stopped early")
    assert first.setup.data_source == FileData(Download("mnist"))
    assert first.setup.values[LeafKey(1)].tolist() == [0.5, 2]
    assert first.setup.moments[LeafKey(1)].arrays[0].tolist() == [1, 0]
    assert first.curves.validation_score.values.tolist() == [0.75, 0.5]
    assert (first.figures.epoch, first.figures.validation_score) == (1, 0.75)
    assert (second.id, second.first_step, second.is_edited) == (3, 4, True)
    assert second.setup.values[LeafKey(3, "weight")] is document.values[LeafKey(3, "weight")]
    assert document.curves is second.curves


def test_saving_the_sample_gives_its_own_text():
    text = encode_document(load_document(SAMPLE), SAMPLE.parent).decode()
    assert text == SAMPLE.read_text("utf-8")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_hand_written_file_opens(encoding, newline):
    document = decode_document(BY_HAND.replace("\n", newline).encode(encoding))
    layer = document.graph.find("größe")
    assert (layer.id, layer.settings["units"], layer.settings["bias"]) == (1, 3, True)
    assert document.graph.parents(1) == [0]
    assert document.training == TrainingSettings()


def test_a_node_added_by_hand_takes_no_other_nodes_id():
    file = json.loads(SAMPLE.read_bytes())
    file["nodes"].insert(0, {"name": "new", "type": "ReLU"})
    graph = decode_document(json.dumps(file).encode()).graph
    assert (graph.find("x").id, graph.find("new").id) == (0, 1)


def test_every_node_type_and_non_finite_setting_survives():
    document = Document()
    for name in NODE_TYPES:
        document.graph.add_node(name)
    document.graph.add_node("ScalarMul", "huge", {"scalar": -np.inf})
    data = encode_document(document)
    assert strict_json(data)["nodes"][-1]["settings"] == {"scalar": "-inf"}
    assert decode_document(data).graph.by_age() == document.graph.by_age()


@pytest.mark.parametrize(
    ("type_name", "settings"),
    [
        ("Constant", {"value": [[1, -np.inf], [2.5, 0]]}),
        ("Constant", {"value": [2**64 - 1, 2**53 + 1], "dtype": "uint64"}),
        ("Constant", {"value": [True, False], "dtype": "bool"}),
        ("Conv2D", {"kernel": (3, 5), "stride": 2}),
        ("Sum", {"axes": [0, -1]}),
        ("Sum", {"axes": []}),
        ("Pad", {"pads": [[0, 0], [1, 2]]}),
        ("DotGeneral", {"batch_axes": [[0], [0]], "reduce_axes": [[2], [1]]}),
        ("CrossEntropy", {"class_weights": [1, 0.5]}),
        ("While", {"body": "größe", "cond": "absent"}),
        ("Argument", {"shape": ["batch", 3], "dtype": "bfloat16"}),
    ],
)
def test_every_kind_of_setting_survives(type_name, settings):
    document = Document()
    node = document.graph.add_node(type_name, "node", settings)
    data = encode_document(document)
    strict_json(data)
    assert repr(decode_document(data).graph.find("node")) == repr(node)


@pytest.mark.parametrize("name", SCHEDULES)
def test_every_schedule_survives(name):
    document = Document()
    document.training = TrainingSettings(schedule=SCHEDULES[name](2.5, 0.5))
    assert decode_document(encode_document(document)).training == document.training


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_optimizer_survives(name):
    document = Document()
    document.training = TrainingSettings(OPTIMIZERS[name](0.123, weight_decay=0.5))
    assert decode_document(encode_document(document)).training == document.training


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(DTYPES), array_shapes(min_dims=0, min_side=0, max_side=6), st.data())
def test_any_bits_survive(dtype, shape, data):
    size = int(np.prod(shape)) * numpy_dtype(dtype).itemsize
    raw = np.frombuffer(data.draw(st.binary(min_size=size, max_size=size)), np.uint8)
    array = (raw % 2 if dtype == "bool" else raw).view(numpy_dtype(dtype)).reshape(shape)
    text = encode_document(holding(array))
    strict_json(text)
    loaded = decode_document(text).values[LeafKey(0)]
    assert (loaded.dtype.name, loaded.shape, loaded.tobytes()) == (dtype, shape, array.tobytes())


@pytest.mark.parametrize(
    "array",
    [
        np.array([0x7FC00001, 0xFFC00000, 0x7F800001], np.uint32).view(np.float32),
        np.array([np.finfo(np.float32).max, 1e-45, -0.0], np.float32),
        np.array([5e-324, -0.0, np.inf, np.nan]),
        np.array([-(2**63), 2**63 - 1, 2**53 + 1]),
    ],
)
def test_extreme_values_survive(array):
    loaded = decode_document(encode_document(holding(array))).values[LeafKey(0)]
    assert loaded.tobytes() == array.tobytes()


def test_a_large_tensor_is_little_endian_and_row_major():
    array = np.arange(100, dtype=">f4").reshape(10, 10).T
    tensor = strict_json(encode_document(holding(array)))["values"][0]["tensor"]
    expected = [row + 10 * column for row in range(10) for column in range(10)]
    assert base64.b64decode(tensor["base64"]) == struct.pack("<100f", *expected)


def test_the_order_of_edits_leaves_no_trace():
    edited = load_document(SAMPLE)
    with edited.journal.transaction() as changes:
        edited.remove_nodes([0, 2])
    edited.journal.revert(changes)
    edited.positions.put(0, (-0.0, 0))
    edited.positions.put(99, (1, 1))
    edited.values.put(LeafKey(99), np.zeros(1))
    assert list(edited.graph.nodes) != sorted(edited.graph.nodes)
    assert encode_document(edited) == encode_document(load_document(SAMPLE))


def test_the_order_of_subgraphs_leaves_no_trace():
    file = json.loads(SAMPLE.read_bytes())
    file["subgraphs"].reverse()
    file["values"].reverse()
    document = decode_document(json.dumps(file).encode(), SAMPLE.parent)
    assert encode_document(document) == encode_document(load_document(SAMPLE))


def test_the_tensors_of_a_removed_call_are_not_saved():
    document = load_document(SAMPLE)
    document.graph.remove_node(document.graph.find("first").id)
    loaded = decode_document(encode_document(document))
    assert [key for key in loaded.values if key.node_id == 14] == [LeafKey(14, "bias")]


def test_an_argument_added_by_hand_comes_after_the_others():
    nodes = [{"id": 50, "name": "a", "type": "Argument"}, {"name": "b", "type": "Argument"}]
    file = {"format": "gradloom", "version": 1, "subgraphs": [{"name": "f", "nodes": nodes}]}
    subgraph = decode_document(json.dumps(file).encode()).graph.subgraphs["f"]
    assert [node.name for node in subgraph.of_type("Argument")] == ["a", "b"]


def test_a_long_chain_wired_backwards_loads():
    count = 5000
    nodes = [{"name": f"n{i}", "type": "ReLU"} for i in range(count)]
    edges = [{"source": f"n{i - 1}", "target": f"n{i}"} for i in range(count - 1, 0, -1)]
    file = {"format": "gradloom", "version": 1, "nodes": nodes, "edges": edges}
    graph = decode_document(json.dumps(file).encode()).graph
    assert len(graph.ancestors([count - 1])) == count


def test_the_data_path_follows_save_as_and_a_moved_folder(tmp_path):
    project = tmp_path.resolve() / "project"
    (project / "models").mkdir(parents=True)
    document = Document()
    document.data_source = FileData(project / "data" / "rows.csv")
    for name, stored in (("a.json", "data/rows.csv"), ("models/b.json", "../data/rows.csv")):
        save_document(document, project / name)
        assert strict_json((project / name).read_bytes())["data"]["path"] == stored
    moved = project.rename(project.with_name("moved"))
    assert load_document(moved / "models" / "b.json").data_source.origin == moved / "data/rows.csv"


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(FileError, match=r"model\.json.*No space left"):
        save_document(Document(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda document: document.positions.put(0, (np.nan, 0)),
        lambda document: document.values.put(LeafKey(0), np.zeros((1,) * 9)),
        lambda document: document.values.put(LeafKey(0), np.zeros(1, complex)),
        lambda document: document.graph.add_node("Odd", "o", {"a": len}, allow_placeholder=True),
    ],
)
def test_what_would_not_load_is_not_saved(tmp_path, spoil):
    document = holding(np.zeros(1))
    spoil(document)
    with pytest.raises(FileError, match="Cannot save"):
        save_document(document, tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "cause"), [("absent/a.json", "no folder"), (".", "a folder")])
def test_a_place_that_cannot_hold_the_file_is_named(tmp_path, name, cause):
    with pytest.raises(FileError, match=cause):
        save_document(Document(), tmp_path / name)


@posix_only
def test_saving_keeps_permissions_and_links(tmp_path):
    real, link = tmp_path / "real.json", tmp_path / "link.json"
    real.touch()
    real.chmod(0o640)
    link.symlink_to(real)
    save_document(Document(seed=5), link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert load_document(real).seed == 5
