"""A pretrained start keeps the body exactly, and trains only a new head."""

import numpy as np
import pytest
from PIL import Image

from gradloom.core import ComputeGraph, analyze, fit
from gradloom.core.analysis.remedies.layers import swap_activations
from gradloom.core.base.errors import DataError, GraphError
from gradloom.core.data import load_source, propose, read_table, starter_document
from gradloom.core.data.starter.pretrained import pretrained_start
from gradloom.core.document.leaves import leaf_value
from gradloom.core.document.sources import FileData, ReadOptions
from gradloom.core.document.state import TrainingSettings
from gradloom.core.edits.freezing import is_frozen, set_frozen
from gradloom.core.edits.grouping import group
from gradloom.core.exchange.files import open_model
from gradloom.core.lowering.lower import lower
from tests.core.data.pretrained_models import ENTRIES, HEADS, SIDE, WIDTH, onnx_bytes, write_photos
from tests.core.exchange.onnx_models import by_onnxruntime

IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
SCALES = {"channels last": (0.5, 0.5), "rescaling": (0, 1 / 255)}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"))


def model(folder, head="dense", entry="plain"):
    (folder / "model.onnx").write_bytes(onnx_bytes(head, entry))
    return open_model(folder / "model.onnx").document


def started(document, data, **reading):
    pretrained = pretrained_start(document, "model")
    source = FileData(data, reading=pretrained.reading(ReadOptions(**reading)))
    source = propose(read_table(data, source.reading, {}), source).source
    dataset = load_source(source)
    return pretrained.fine_tuner(source, dataset.summary, TrainingSettings()), dataset


def features_of(document, pictures):
    graph = ComputeGraph._around(document, "cpu")
    (feeder,) = document.graph.parents(document.graph.find("head").id)
    return graph.compile(graph[document.graph.nodes[feeder].name]).run({"x": pictures})[0][0]


def weights(document):
    leaves = lower(document.graph).leaves.values()
    return {leaf.name: leaf_value(document, leaf) for leaf in leaves if leaf.role != "input"}


@pytest.mark.parametrize(
    ("head", "entry"),
    [(head, "plain") for head in HEADS] + [("softmax", e) for e in ENTRIES if e != "plain"],
)
def test_the_head_reads_the_features_that_onnxruntime_computes(tmp_path, photos, head, entry):
    size = {"image_shape": (3, SIDE, SIDE)} if entry == "open size" else {}
    document, dataset = started(model(tmp_path, head, entry), photos, **size)
    picture = Image.open(photos / "blue" / "0.png").resize((14, SIDE), Image.Resampling.BILINEAR)
    mean, deviation = SCALES.get(entry, IMAGENET)
    pixels = ((np.asarray(picture)[None, :, 1:-1] / 255 - mean) / deviation).astype("f4")
    fed = pixels if entry in SCALES else pixels.transpose(0, 3, 1, 2)
    expected = by_onnxruntime(onnx_bytes("pooled encoder", entry), {"x": fed})
    found = features_of(document, dataset.features[np.arange(2)])
    np.testing.assert_allclose(found[:1], expected, atol=1e-4)
    trained = {
        leaf.name: leaf.type.shape
        for leaf in lower(document.graph).leaves.values()
        if leaf.trainable
    }
    assert trained == {"head.weight": (WIDTH, 3), "head.bias": (3,)}


def test_training_changes_only_the_head_and_raises_no_finding(tmp_path, photos):
    document, dataset = started(model(tmp_path, "softmax"), photos)
    graph, before = ComputeGraph._around(document, "cpu"), weights(document)
    assert document.graph.find("dropped").is_bypassed
    assert [finding.message for finding in analyze(graph).findings] == []
    data = {"x": np.asarray(dataset.features), "target": dataset.target}
    fit(graph, data, optimizer=document.training.optimizer, batch_size=12, epochs=3)
    after = weights(document)
    assert {name for name in before if (before[name] != after[name]).any()} == {
        "head.weight",
        "head.bias",
    }

    again, _ = started(document, photos)
    assert again.progress.step == 0
    assert again.data_source.reading == document.data_source.reading


def test_a_head_inside_a_block_is_found(tmp_path, photos):
    document = model(tmp_path, "softmax")
    plain, dataset = started(document.copy(), photos)
    layers = [node.id for node in document.graph.by_age() if node.type not in ("Input", "Output")]
    group(document, document.graph, layers[:3])
    group(document, document.graph, [group(document, document.graph, layers[3:])])
    tuned, _ = started(document, photos)
    pictures = dataset.features[np.arange(2)]
    np.testing.assert_array_equal(features_of(tuned, pictures), features_of(plain, pictures))
    assert list(tuned.graph.subgraphs) == ["block"]


def test_models_and_data_that_do_not_fit_are_refused(tmp_path, photos):
    (tmp_path / "rows.csv").write_text("a,b\n" + "".join(f"{n % 7},{n % 2}\n" for n in range(40)))
    with pytest.raises(
        DataError, match="takes colour pictures of 12×12 pixels, but the data has 1"
    ):
        started(model(tmp_path), tmp_path / "rows.csv")
    with pytest.raises(DataError, match="takes colour pictures"):
        started(model(tmp_path), photos, image_shape=(1, SIDE, SIDE))
    with pytest.raises(DataError, match="needs a target"):
        started(model(tmp_path), photos / "red")
    with pytest.raises(GraphError, match="no trained weights"):
        started(open_model("example:digits").document, photos)


def test_the_doctor_leaves_a_frozen_bodys_activations_alone(tmp_path, photos):
    tuned, _ = started(model(tmp_path), photos)
    assert swap_activations(tuned, ["ReLU"], "LeakyReLU") is None
    set_frozen(tuned, tuned.graph.nodes, False)
    assert swap_activations(tuned, ["ReLU"], "LeakyReLU") is not None


def test_one_call_of_a_shared_subgraph_unfreezes_alone():
    graph = ComputeGraph()
    x = graph.add_input(("batch", 4), name="x")
    document = graph._document
    inner = group(document, document.graph, [graph.add_node("Dense", x, units=4).id])
    first = group(document, document.graph, [inner])
    second = document.graph.add_node("Call", "second", document.graph.nodes[first].settings).id
    document.graph.connect(first, second, 0)
    set_frozen(document, [first, second], True)
    before, subgraphs = weights(document), set(document.graph.subgraphs)
    with document.journal.transaction() as changes:
        set_frozen(document, [second], False)
    assert [is_frozen(document.graph, [call]) for call in (first, second)] == [True, False]
    assert document.graph.nodes[second].callees[0].endswith(" of second")
    np.testing.assert_equal(weights(document), before)
    document.journal.revert(changes)
    assert set(document.graph.subgraphs) == subgraphs
    np.testing.assert_equal(weights(document), before)


def test_a_table_model_gets_new_rows_on_its_own_scale(tmp_path):
    rows = np.random.default_rng(0).normal(size=(2, 40, 3)) * [[[1]], [[5]]] + [[[0]], [[20]]]
    for name, table in zip(("old.csv", "new.csv"), rows, strict=True):
        np.savetxt(tmp_path / name, table, "%.4f", ",", header="a,b,target", comments="")
    source = propose(read_table(tmp_path / "old.csv"), FileData(tmp_path / "old.csv")).source
    old = starter_document(source, load_source(source).summary)
    old.graph.rename(old.graph.find("features").id, "x")
    for leaf in lower(old.graph).leaves.values():
        old.values.put(leaf.key, leaf_value(old, leaf))
    scale = np.array([(e.mean[0], e.deviation[0]) for e in old.preprocessing.features]).T
    tuned, dataset = started(old, tmp_path / "new.csv")
    graph = ComputeGraph._around(tuned, "cpu")
    (found,), _ = graph.compile([graph["model_shift"]]).run({"x": dataset.features})
    np.testing.assert_allclose(found, (rows[1, :, :2] - scale[0]) / scale[1], atol=1e-3)
