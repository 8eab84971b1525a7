"""Whole documents: predictions, losses, preprocessing and the training script."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from gradloom.core import ComputeGraph, fit, predict
from gradloom.core.base.optimizers import OPTIMIZERS, SGD
from gradloom.core.base.schedules import CosineDecay, StepDecay
from gradloom.core.data import load_dataset
from gradloom.core.document.images import ImageTransform
from gradloom.core.document.sources import ColumnUse, FileData, ReadOptions
from gradloom.core.document.state import TrainingSettings
from gradloom.core.exchange.files import write_model
from gradloom.core.exchange.pytorch import write_pytorch, write_safetensors
from gradloom.core.formats.examples import EXAMPLES
from tests.core.exchange.pytorch_loading import assert_close, load, run, torch


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in ("broken", "gan")])
def test_an_example_predicts_and_loses_as_on_the_canvas(name):
    g = ComputeGraph.load(f"example:{name}")
    graph = g._document.graph
    arrays = load_dataset(g._document).arrays(graph)
    data = {graph.nodes[n].name: array[:16] for n, array in sorted(arrays.items())}
    fit(g, data, optimizer=SGD(0.01), batch_size=16, epochs=2)
    model, _ = load(g)
    needed = graph.ancestors([graph.output_node().id])
    features = {key: array for key, array in data.items() if graph.find(key).id in needed}
    assert_close(run(model, *features.values()), predict(g, features))
    for key, array in data.items():
        row = [-1 if isinstance(n, str) else n for n in graph.find(key).settings["shape"][1:]]
        data[key] = array.astype(g[key].dtype).reshape(16, *row)
        g.set_input(key, data[key])
    g.forward(training=False)
    assert_close(run(model.loss, *data.values()), sum(g[n.name].value for n in graph.losses()))


@pytest.mark.parametrize(("index", "kind"), list(enumerate(OPTIMIZERS.values())))
def test_the_script_trains_as_the_canvas_does(index, kind):
    x, y = np.random.default_rng(0).normal(size=(2, 8, 3)).astype(np.float32)
    g = ComputeGraph()
    dense = g.add_node("Dense", g.add_input(("batch", 3), name="x"), units=3)
    g.add_node("MeanSquaredError", dense, g.add_input(("batch", 3), name="y"))
    options = {
        "optimizer": kind(0.1, weight_decay=0.01),
        "schedule": [None, CosineDecay(4, 0.1), StepDecay(2, 0.5)][index % 3],
        "warmup_steps": index % 2 * 3,
        "clip_norm": 0.5 if index % 4 else None,
        "batch_size": 8,
        "epochs": 6,
    }
    g._document.training = TrainingSettings(**options)
    model, names = load(g)
    names["train"](model, [(torch.tensor(x), torch.tensor(y))])
    fit(g, {"x": x, "y": y}, **options)
    assert_close(run(model, x), predict(g, {"x": x}))


@pytest.mark.parametrize("labels", [[0, 0], [0, 1]])
def test_classes_of_weight_0_count_for_nothing(labels):
    g, logits = ComputeGraph(), np.float32([[1, 2], [3, 5]])
    inputs = g.add_input(logits), g.add_input(np.array(labels))
    g.add_node("CrossEntropy", *inputs, class_weights=[0, 3], weight=9)
    given = torch.tensor(logits, requires_grad=True)
    loss = load(g)[0].loss(given, torch.tensor(labels))
    loss.backward()
    assert_close(loss.item(), 9 * np.log1p(np.exp(-2)) * labels[1])
    assert given.grad.isfinite().all()


@pytest.mark.parametrize("is_all_cut", [True, False])
def test_the_script_runs_where_detach_cuts_weights_off(is_all_cut, tmp_path, capsys):
    g = ComputeGraph()
    y = g.add_node("Detach", g.add_node("Dense", g.add_input(("batch", 3)), units=2))
    y = y if is_all_cut else g.add_node("Dense", y, units=2)
    g.add_node("MeanSquaredError", y, g.add_input(("batch", 2)))
    write_model(g._document, tmp_path / "cut.py", "pytorch")
    runpy.run_path(str(tmp_path / "cut.py"), run_name="__main__")
    assert ("Epoch" in capsys.readouterr().out) != is_all_cut


@pytest.mark.parametrize("name", ["xor", "newton"])
def test_the_file_runs_as_a_script_and_does_nothing_when_imported(name, tmp_path, capsys):
    document = ComputeGraph.load(f"example:{name}")._document
    document.training = replace(document.training, epochs=2)
    files = write_pytorch(document, "my model.py").files
    assert files["my model.safetensors"] == write_safetensors(document, "w").files["w"]
    for file_name, content in files.items():
        (tmp_path / file_name).write_bytes(content)
    runpy.run_path(str(tmp_path / "my model.py"))
    assert not capsys.readouterr().out
    runpy.run_path(str(tmp_path / "my model.py"), run_name="__main__")
    assert "Epoch 2: loss" in capsys.readouterr().out
    assert torch.load(tmp_path / "my model.trained.pt")


def test_a_name_without_py_gets_it(tmp_path):
    written = write_model(ComputeGraph.load("example:xor")._document, tmp_path / "net", "pytorch")
    assert sorted(tmp_path.iterdir()) == written.paths
    assert [path.name for path in written.paths] == ["net.py", "net.safetensors"]


@pytest.mark.parametrize("window", [0, 3])
def test_the_helpers_prepare_rows_as_the_canvas_does(window, tmp_path):
    sizes = [None if n == 4 else n * 1.5 for n in range(30)]
    towns = [None if n == 7 else ["Oslo", "Rome", "Rome"][n % 3] for n in range(30)]
    floors = [float(n % 2) for n in range(30)]  # as pandas holds whole numbers with gaps
    columns = {
        "size": sizes,
        "town": towns,
        "floor": floors,
        "price": [100.5 + n * n for n in range(30)],
    }
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    path = tmp_path / "homes.csv"
    path.write_text("\n".join(",".join("" if c is None else str(c) for c in row) for row in rows))
    g = ComputeGraph()
    uses = ColumnUse("size", "feature"), ColumnUse("town", "feature"), ColumnUse("price", "target")
    uses += (ColumnUse("floor", "feature", "category"),)
    g._document.data_source = FileData(path, uses, "regression", window)
    data = load_dataset(g._document)
    x = g.add_input(("batch", *data.features.shape[1:]))
    g.add_output(g.add_node("Dense", x, units=1))
    _, names = load(g)
    assert_close(names["prepare"](columns)[: 30 - window], data.features)
    assert_close(names["restore"](torch.tensor(data.target))["price"], columns["price"][window:])


def test_the_helpers_prepare_pictures_as_the_canvas_does(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (12, 4, 5, 3), np.uint8)
    for number, image in enumerate(images):
        (folder := tmp_path / ["cat", "dog"][number // 6]).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{number:02}.png")
    g = ComputeGraph()
    g._document.data_source = FileData(tmp_path, reading=ReadOptions(image_shape=(3, 4, 5)))
    g.add_output(g.add_input(("batch", 3, 4, 5)))
    _, names = load(g)
    columns = dict.fromkeys(names["FEATURES"], images.transpose(0, 3, 1, 2))
    assert_close(names["prepare"](columns), load_dataset(g._document).features)
    assert names["LABELS"] == ["cat", "dog"]
    for transform in (
        ImageTransform("crop", 7, "bicubic", rounds_offset=True),
        *map(ImageTransform, ("crop", "pad", "stretch")),
    ):
        reading = ReadOptions(image_shape=(3, 6, 5), image_transform=transform)
        g = ComputeGraph()
        g._document.data_source = FileData(tmp_path, reading=reading)
        g.add_output(g.add_input(("batch", 3, 6, 5)))
        _, names = load(g)
        loaded = [names["load_picture"](path) for path in sorted(tmp_path.glob("*/*.png"))]
        assert_close(names["prepare"]({"image": loaded}), load_dataset(g._document).features)
