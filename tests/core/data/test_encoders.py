"""A new encoder is one record, which files, predictions and exports then follow."""

import importlib.util
import json
from dataclasses import dataclass

import numpy as np
import pytest


def test_an_incomplete_or_clashing_encoder_is_refused():
    from gradloom.core.data.encoders import ENCODERS, Encoder, OneHotEncoder, encoder_type

    @dataclass(frozen=True)
    class Empty(Encoder):
        kind = "text"

    @dataclass(frozen=True)
    class Twin(OneHotEncoder):
        pass

    with pytest.raises(TypeError, match="Empty lacks fit, preview, raw_values, shape, transform"):
        encoder_type("empty", "text")(Empty)
    for tag, kind in (("twin", "number"), ("twin", "text"), ("twin", "smell")):
        with pytest.raises(TypeError, match="a tag and kinds that no other encoder has"):
            encoder_type(tag, kind)(Twin)
    with pytest.raises(TypeError, match="must be a frozen dataclass"):
        encoder_type("plain", "text")(type("Plain", (OneHotEncoder,), {}))
    assert Twin not in ENCODERS.values()


def test_a_token_column_beside_numbers_needs_only_its_encoder(tmp_path):
    onnxruntime, folder = pytest.importorskip("onnxruntime"), tmp_path
    from gradloom import core
    from gradloom.core.data import load_dataset, overview, read_table
    from gradloom.core.document.sources import ColumnUse, FileData
    from gradloom.core.evaluation.evaluation import evaluate
    from gradloom.core.exchange.onnx_export import write_onnx
    from gradloom.core.exchange.pytorch import write_pytorch
    from tests.core.exchange.onnx_models import read_onnx

    generator = np.random.default_rng(0)
    moods, sizes = generator.choice(["good", "bad"], 120), generator.uniform(1, 9, 120).round(2)
    rows = (f"a {m} one,{s},{s + 20 * (m == 'good')}" for m, s in zip(moods, sizes, strict=True))
    (old := folder / "old.csv").write_text("\n".join(["review,size,price", *rows]))
    (new := folder / "new.csv").write_text("size,review\n2,a good one\n7,A  bad one\n")
    assert overview(read_table(old, kinds={"review": "text"})).columns[0].span == "3 words"

    graph = core.ComputeGraph(device="cpu")
    uses = ColumnUse("review", "feature", "text"), ColumnUse("size", "feature")
    graph._document.data_source = FileData(old, (*uses, ColumnUse("price", "target")))
    dataset = load_dataset(graph._document)
    assert [(a.dtype.name, a.shape) for a in dataset.named_arrays.values()] == [
        ("float32", (120, 1)),
        ("int64", (120, 32)),
        ("float32", (120,)),
    ]
    bound = dataset.summary.bound
    with pytest.raises(core.DataError, match="need separate Inputs"):
        bound("features", ["size", "review"])
    tokens = graph.add_node("Input", name="tokens", **bound("features", ["review"]))
    numbers = graph.add_node("Input", name="numbers", **bound("features"))
    words = graph.add_node("Flatten", graph.add_node("Embedding", tokens, count=768, size=2))
    price = graph.add_node("Dense", graph.add_node("Concat", words, numbers, axis=1), units=1)
    graph.add_node("MeanSquaredError", price, graph.add_node("Input", **bound("target")))
    graph.add_output(price)
    core.fit(graph, None, optimizer=core.Adam(0.03), batch_size=40, epochs=100, device="cpu")

    graph.save(saved := folder / "model.json")
    entry = json.loads(saved.read_text())["preprocessing"]["features"][0]
    assert "▁good" in json.loads(entry["tokenizer"]["definition"])["model"]["vocab"]
    graph = core.ComputeGraph.load(saved, "cpu")
    document, ours = graph._document, core.predict(graph, new)
    np.testing.assert_allclose(ours, [22, 7], atol=0.2)
    assert evaluate(document, load_dataset(document), "training").score < 0.2

    ids = document.preprocessing.features[0].rows(["a good one", "a bad one"])
    raw = {"review": ids, "size": np.float32([[2], [7]])}
    exported = write_onnx(document, "model.onnx")
    (model,) = exported.files.values()
    session = onnxruntime.InferenceSession(model)
    (theirs,) = session.run(None, {"tokens": raw["review"], "numbers": raw["size"]})
    np.testing.assert_allclose(theirs.ravel(), ours, rtol=1e-5)
    assert exported.difference < 1e-4
    reopened = core.ComputeGraph._around(read_onnx(model, folder).document, "cpu")
    np.testing.assert_allclose(core.predict(reopened, new), ours, rtol=1e-5)

    if importlib.util.find_spec("torch"):
        from safetensors.torch import load

        source, weights = write_pytorch(document, "model.py").files.values()
        (folder / "model.safetensors").write_bytes(weights)
        exec(source, names := {"__name__": "model", "__file__": str(folder / "model.py")})
        raw["review"] = ["a good one", "a bad one"]
        (module := names["Model"]()).load_state_dict(load(weights))
        scaled = module(names["prepare"](raw, names["COLUMNS"]["tokens"]), names["prepare"](raw))
        np.testing.assert_allclose(names["restore"](scaled)["price"].ravel(), ours, rtol=1e-5)
