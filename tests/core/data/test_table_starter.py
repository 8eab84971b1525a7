"""The table starter, and the bins and the ensemble that it is made of."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from gradloom.core import SGD, Adam, ComputeGraph, GraphError, analyze, evaluate, fit, predict
from gradloom.core.data import load_dataset, prepare, propose, read_table, starter_document
from gradloom.core.document.sources import ColumnUse, FileData, Holdout
from gradloom.core.document.state import TrainingSettings
from gradloom.core.nodes.binning import fit_bins

TELCO = Path(__file__).parents[4] / "shared" / "data" / "telco-churn.csv"


def starter(path, target, test=0.0):
    source = FileData(path, (ColumnUse(target, "target"),), holdout=Holdout(test=test))
    table = read_table(source.origin, source.reading, {})
    source = propose(table, source).source
    summary = prepare(table, source, TrainingSettings()).summary
    return ComputeGraph._around(starter_document(source, summary), "cpu")


def train(g):
    settings = g._document.training
    names = asdict(settings).keys() - {"groups"}  # `fit` takes those as its optimizer
    return fit(g, None, **{name: getattr(settings, name) for name in names})


def write_bills(path, rows, seed):
    """A fee is due in a narrow band of a very skewed amount, and on one plan."""
    random = np.random.default_rng(seed)
    amount, plan = np.exp(2 * random.normal(size=rows)), random.choice(["a", "b", "c"], rows)
    fee = np.where((amount > 0.3) & (amount < 0.9) | (plan == "c"), "due", "none")
    columns = zip(random.normal(size=rows), plan, amount, fee, strict=True)
    path.write_text("\n".join(["noise,plan,amount,fee", *(",".join(map(str, c)) for c in columns)]))
    return fee


@pytest.fixture(scope="module")
def bills(tmp_path_factory):
    path = tmp_path_factory.mktemp("bills") / "bills.csv"
    write_bills(path, 500, 0)
    g = starter(path, "fee")
    return g, train(g)


def test_it_learns_sharp_thresholds_in_a_skewed_column(bills, tmp_path):
    g, run = bills
    assert (run.verdict, run.findings, analyze(g).findings) == ("learned", [], [])
    fee = write_bills(tmp_path / "new.csv", 300, 1)
    g.save(tmp_path / "model.json")
    saved = ComputeGraph.load(tmp_path / "model.json")
    assert np.mean(predict(saved, tmp_path / "new.csv") == fee) > 0.96


def test_its_bins_are_those_of_the_numbers_in_the_training_rows(bills):
    g, _ = bills
    dataset = load_dataset(g._document)
    assert g["curves.chosen"].value.tolist() == [0, 4]
    seen = dataset.features[dataset.split.training][:, [0, 4]]
    expected = np.quantile(seen, np.linspace(0, 1, 49), axis=0, method="nearest")
    np.testing.assert_array_equal(g["curves.edges"].value, expected.T)


def test_pytorch_gives_what_it_does(bills):
    pytest.importorskip("torch")
    from tests.core.exchange import pytorch_loading

    g, _ = bills
    rows = load_dataset(g._document).features.copy()
    model, _ = pytorch_loading.load(g)
    ours = predict(g, {"features": rows})
    np.testing.assert_allclose(pytorch_loading.run(model, rows), ours, atol=1e-4)


def test_a_tiny_table_gets_a_plain_network(tmp_path):
    write_bills(tmp_path / "few.csv", 100, 0)
    kinds = {node.operation for node in starter(tmp_path / "few.csv", "fee")}
    assert kinds == {"Input", "Dense", "ReLU", "CrossEntropy", "Output"}


@pytest.mark.skipif(not TELCO.exists(), reason="needs the telco table")
def test_telco_churn():
    g = starter(TELCO, "Churn", test=0.2)
    train(g)
    assert evaluate(g)["auc"] >= 0.83


@pytest.mark.parametrize("seed", range(20))
def test_bins_cover_any_column(seed):
    random = np.random.default_rng(seed)
    rows, bins = random.integers(1, 200), random.integers(1, 20)
    column = (random.normal(size=(rows, 1)) * 3 ** random.normal()).round().clip(random.normal())
    fitted = fit_bins(column, 1, bins)
    (edges,), ((shares,),) = fitted["edges"], fitted["shares"]
    assert (len(edges), edges[0], edges[-1]) == (bins + 1, column.min(), column.max())
    assert np.isin(edges, column).all()
    np.testing.assert_array_equal(np.sign(np.diff(edges)), shares > 0)


def curved(before=None):
    g = ComputeGraph(device="cpu")
    x = g.add_input(("batch", 1), name="x")
    curves = g.add_node("PiecewiseLinear", g.add_node(before, x) if before else x, name="c", bins=2)
    y = g.add_input(("batch", 1), name="y")
    g.add_node("MeanSquaredError", g.add_node("Dense", curves, units=1), y)
    return g


@pytest.mark.parametrize(("before", "edges"), [(None, [1, 3, 5]), ("Square", [1, 9, 25])])
def test_bins_fit_what_reaches_them_and_stay_with_the_weights(before, edges):
    g, x = curved(before), np.arange(1.0, 6)[:, None]
    for shift in (0, 10):
        fit(g, {"x": x + shift, "y": x}, optimizer=Adam(), batch_size=5, epochs=1)
        assert g["c.edges"].value.tolist() == [edges]


def ensemble(of):
    g = ComputeGraph(device="cpu")
    members = g.add_node("EnsembleDense", g.add_input(("batch", 3), name="x"), units=2, name="m")
    g.add_node("Disagreement", members, of=of)
    return g, members


@pytest.mark.parametrize("of", ["numbers", "scores"])
def test_members_learn_as_they_would_alone(of):
    random, is_class = np.random.default_rng(0), of == "scores"
    x = random.normal(size=(8, 3))
    y = random.integers(0, 2, 8) if is_class else random.normal(size=(8, 2))

    def add_loss(g, answers):
        dtype = "int64" if is_class else "float32"
        target = g.add_input(("batch", *y.shape[1:]), dtype=dtype, name="y")
        g.add_node("CrossEntropy" if is_class else "MeanSquaredError", answers, target)

    together, members = ensemble(of)
    add_loss(together, together.add_node("Mean", members, axes=(1,)))
    alone = ComputeGraph(device="cpu")
    add_loss(
        alone, alone.add_node("Dense", alone.add_input(("batch", 3), name="x"), units=2, name="m")
    )
    for part in ("m.weight", "m.bias"):
        alone.set_input(part, together[part].value[1])
    for g, rate in ((together, 0.4), (alone, 0.1)):  # each of four members has a quarter share
        fit(g, {"x": x, "y": y}, optimizer=SGD(rate), batch_size=8, epochs=5)
    np.testing.assert_allclose(together["m.weight"].value[1], alone["m.weight"].value, atol=1e-5)


def test_disagreement_alone_is_no_loss_to_train_by():
    with pytest.raises(GraphError, match="no loss"):
        fit(ensemble("numbers")[0], {"x": np.eye(3)}, optimizer=Adam(), batch_size=3, epochs=1)
