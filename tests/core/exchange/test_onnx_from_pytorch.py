"""ONNX import of what PyTorch exports, against PyTorch."""

import io
import warnings

import numpy as np
import pytest

from gradloom.core import ComputeGraph, predict
from tests.core.exchange.onnx_models import (
    error_messages,
    noise,
    opened,
    types_in,
)

torch = pytest.importorskip("torch")
nn = torch.nn


def exported(module, x, **options):
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), (x,), file, dynamo=False, input_names=["x"], **options)
    return file.getvalue()


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.conv = nn.BatchNorm2d(3), nn.Conv2d(3, 3, 3, padding=1)
        self.pool, self.head = nn.MaxPool2d(3, 2, ceil_mode=True), nn.Linear(48, 4)
        self.norm.running_mean.normal_()

    def forward(self, x):
        x = self.pool(x + self.conv(self.norm(x)).relu())
        return self.head(x.view(x.size(0), -1))


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)


@pytest.mark.parametrize("axes", [None, {"x": {0: "rows"}}])
@pytest.mark.parametrize(("make", "row"), [(Residual, (3, 8, 8)), (encoder, (5, 8))])
def test_a_pytorch_export_takes_any_batch(make, row, axes):
    torch.manual_seed(0)
    module, x = make(), noise(3, *row)
    graph, notes = opened(exported(module, torch.from_numpy(x[:1]), dynamic_axes=axes))
    assert notes + error_messages(graph) == []
    expected = module(torch.from_numpy(x)).detach()
    np.testing.assert_allclose(predict(graph, {"x": x}), expected, atol=1e-4)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_upsampling_agrees_with_pytorch(mode):
    module, x = nn.Upsample(scale_factor=2, mode=mode), torch.from_numpy(noise(2, 1, 3, 4))
    graph, _ = opened(exported(module, x[:1]))
    np.testing.assert_allclose(predict(graph, {"x": x.numpy()}), module(x), atol=1e-6)


class Reader(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.layer = kind(3, 2, 2, batch_first=True, bidirectional=True)

    def forward(self, x):
        steps, last = self.layer(x)
        last = last[0] if isinstance(last, tuple) else last
        return steps + torch.cat([last[0], last[-1]], 1)[:, None]


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_pytorchs_recurrent_layers_become_layers(kind):
    module, x = Reader(kind), torch.from_numpy(noise(3, 4, 3))
    graph, notes = opened(exported(module, x[:1]))
    assert notes + error_messages(graph) == []
    assert types_in(graph).count(kind.__name__) == 4
    np.testing.assert_allclose(predict(graph, {"x": x.numpy()}), module(x).detach(), atol=1e-5)


def test_a_placeholder_keeps_its_reason_in_a_saved_file(tmp_path):
    graph, _ = opened(exported(nn.Conv3d(1, 1, 1), torch.zeros(1, 1, 2, 2, 2)))
    graph.save(tmp_path / "saved.json")
    (reason,) = (n.settings["reason"] for n in graph._document.graph.of_type("onnx.Conv"))
    (saved,) = ComputeGraph.load(tmp_path / "saved.json")._document.graph.of_type("onnx.Conv")
    assert saved.settings["reason"] == reason != ""
