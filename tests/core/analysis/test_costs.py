import numpy as np
import pytest

from gradloom.core.analysis.costs import Cost, example_types, summarize
from gradloom.core.formats.examples import open_document
from tests.core.analysis.sketching import Sketch


def costs(code, tmp_path, **extras):
    Sketch(code, **extras).graph.save(tmp_path / "model.json")
    document = open_document(tmp_path / "model.json")
    summary = summarize(document.graph, example_types(document, {}))
    return summary, {node.name: node.cost for node in summary.nodes}


def test_a_small_network_by_hand(tmp_path):
    code = (
        "a = Dense(x, units=5); r = ReLU(a); b = Dense(r, units=3, trainable=False); f = Flatten(b)"
    )
    summary, by_name = costs(code, tmp_path)
    assert by_name == {
        "x": Cost(output_bytes=16),
        "a": Cost(trainable=25, operations=2 * 4 * 5 + 5, weight_bytes=100, output_bytes=20),
        "r": Cost(operations=5, output_bytes=20),
        "b": Cost(frozen=18, operations=2 * 5 * 3 + 3, weight_bytes=72, output_bytes=12),
        "f": Cost(),
    }
    assert summary.total == Cost(25, 18, 83, 172, 68)
    assert not summary.is_upper_bound


def test_running_statistics_take_memory_but_are_no_parameters(tmp_path):
    norm = costs("n = BatchNorm(x)", tmp_path, dtype="float64")[1]["n"]
    assert (norm.parameters, norm.weight_bytes) == (8, 16 * 8)


@pytest.mark.parametrize(("is_shared", "copies"), [(False, 2), (True, 1)])
def test_calls_hold_their_nodes_and_shared_weights_count_once(tmp_path, is_shared, copies):
    call = f"subgraph='block', share_weights={is_shared}"
    block = "d = Dense(Argument(), units=4); Output(d)"
    summary, by_name = costs(f"a = Call(x, {call}); b = Call(a, {call})", tmp_path, block=block)
    assert by_name["a"] == by_name["a/d"] == Cost(20, 0, 36, 80, 16)
    assert (summary.total.parameters, summary.total.operations) == (20 * copies, 72)
    assert [len(node.path) for node in summary.nodes] == [1, 1, 2, 2, 2, 1, 2, 2, 2]


def test_a_while_counts_at_its_most_iterations(tmp_path):
    summary, by_name = costs(
        "w = While(x, body='step', cond='test', max_iterations=7)",
        tmp_path,
        step="s = Sin(Argument()); Output(s)",
        test="m = Max(Argument()); Output(m > 0.5)",
    )
    assert (by_name["w/s"].operations, by_name["w/m"].operations) == (7 * 4, 8 * 4)
    assert summary.is_upper_bound


def test_a_node_that_cannot_run_is_listed_without_figures(tmp_path):
    summary, by_name = costs("bad = Conv2D(x); after = Dense(bad); good = Sin(x)", tmp_path)
    assert {node.name for node in summary.nodes if node.output is None} == {"bad", "after"}
    assert (by_name["after"], summary.total.operations) == (Cost(), 4)


@pytest.mark.parametrize(
    ("code", "peer", "data"),
    [
        ("Dense(v, units=7, bias=False)", lambda nn: nn.Linear(4, 7, bias=False), (5, 4)),
        (
            "Conv2D(v, filters=6, kernel=3, stride=2, padding=1, groups=2, bias=False)",
            lambda nn: nn.Conv2d(4, 6, 3, 2, 1, groups=2, bias=False),
            (4, 9, 7),
        ),
        (
            "ConvTranspose2D(v, filters=6, kernel=3, stride=2, padding=1, groups=2, bias=False)",
            lambda nn: nn.ConvTranspose2d(4, 6, 3, 2, 1, groups=2, bias=False),
            (4, 5, 3),
        ),
        ("LSTM(v, units=6)", lambda nn: nn.LSTM(4, 6, batch_first=True), (5, 4)),
        ("GRU(v, units=6)", lambda nn: nn.GRU(4, 6, batch_first=True), (5, 4)),
    ],
)
def test_against_pytorch(tmp_path, code, peer, data):
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    total = costs(code, tmp_path, v=np.zeros((1, *data)))[0].total
    module = peer(torch.nn)
    # PyTorch's LSTM has two biases that are only ever added together.
    spare = module.bias_hh_l0.numel() if isinstance(module, torch.nn.LSTM) else 0
    assert total.trainable == sum(p.numel() for p in module.parameters()) - spare
    if isinstance(module, torch.nn.RNNBase):  # PyTorch counts products only, and none of an LSTM's
        products = 2 * data[0] * (module.weight_ih_l0.numel() + module.weight_hh_l0.numel())
        assert products < total.operations < 1.3 * products
    else:
        with FlopCounterMode(display=False) as counter:
            module(torch.zeros(1, *data))
        assert total.operations == counter.get_total_flops()
