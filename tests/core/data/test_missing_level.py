"""A missing category is a level of its own, in training, in predicting and in the exports."""

import numpy as np
import pytest

from gradloom.core import Adam, ComputeGraph, fit, predict
from gradloom.core.data import load_source, propose, read_table, starter_document
from gradloom.core.document.sources import FileData
from gradloom.core.exchange.onnx_export import write_onnx
from gradloom.core.exchange.pytorch import write_pytorch

PRICES = {"fair": 250, "good": 300, "NA": 100}


def trained(folder, shares):
    kinds = np.random.default_rng(0).choice(list(PRICES), 200, p=shares)
    rows = (f"{kind},{PRICES[kind] + n / 1000}" for n, kind in enumerate(kinds))
    (path := folder / "old.csv").write_text("\n".join(["fireplace,price", *rows]))
    source = propose(read_table(path), FileData(path)).source
    graph = ComputeGraph._around(starter_document(source, load_source(source).summary), "cpu")
    fit(graph, None, optimizer=Adam(3e-3), batch_size=32, epochs=40)
    return graph


def predicted(graph, path, kinds):
    path.write_text("\n".join(["fireplace,other", *(f"{kind},1" for kind in kinds)]))
    return predict(graph, path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shares", [(0.2, 0.45, 0.35), (0.1, 0.2, 0.7), (0, 0.6, 0.4)])
def test_the_level_is_learned(tmp_path, shares):
    trained(tmp_path, shares).save(tmp_path / "model.json")
    graph = ComputeGraph.load(tmp_path / "model.json", "cpu")
    found = predicted(graph, tmp_path / "new.csv", ["good", "NA", ""])
    np.testing.assert_allclose(found, [300, 100, 100], atol=2)


def test_a_gap_that_training_never_had_takes_the_commonest_label(tmp_path):
    graph = trained(tmp_path, (0.3, 0.7, 0))
    with pytest.warns(UserWarning, match="commonest label"):
        np.testing.assert_allclose(predicted(graph, tmp_path / "new.csv", ["NA"]), [300], atol=2)


def test_the_exports_agree(tmp_path):
    torch, runtime = pytest.importorskip("torch"), pytest.importorskip("onnxruntime")
    from safetensors.torch import load

    graph = trained(tmp_path, (0.2, 0.45, 0.35))
    with pytest.warns(UserWarning, match="unseen"):
        ours = predicted(graph, tmp_path / "new.csv", ["fair", "NA", "NA", "NA", "grand"])
    (model,) = write_onnx(graph._document, "model.onnx").files.values()
    codes = np.float32([[0], [np.nan], [np.nan], [np.nan], [-1]])
    (theirs,) = runtime.InferenceSession(model).run(None, {"features": codes})
    np.testing.assert_allclose(theirs.ravel(), ours, rtol=1e-5)
    source, weights = write_pytorch(graph._document, "model.py").files.values()
    exec(source, names := {"__name__": "model"})
    (module := names["Model"]()).load_state_dict(load(weights))
    with torch.no_grad():
        scaled = module(names["prepare"]({"fireplace": ["fair", None, np.nan, "NA", "grand"]}))
    np.testing.assert_allclose(names["restore"](scaled)["price"].ravel(), ours, rtol=1e-5)
