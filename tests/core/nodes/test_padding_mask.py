"""A padding mask runs in the fused kernels. Results and training are those of PyTorch."""

import numpy as np
import pytest

from gradloom.core import SGD, ComputeGraph, fit, predict

torch = pytest.importorskip("torch")


def test_padded_keys_are_hidden_from_results_and_gradients():
    random = np.random.default_rng(0)
    x = random.normal(size=(3, 70, 8)).astype("float32")
    mask = (np.arange(70) >= [[0], [67], [70]]).astype("int64")  # whole, mostly padding, and empty
    graph = ComputeGraph()
    steps = graph.add_input(("batch", 70, 8), name="x")
    kept = graph.add_input(("batch", 70), name="mask", dtype="int64")
    layer = graph.add_node("MultiHeadAttention", steps, steps, steps, kept, heads=2, name="attend")
    graph.add_output(layer)
    graph.add_node("MeanSquaredError", layer, steps)
    parts = "weight", "bias", "output_weight", "output_bias"
    own = [torch.tensor(graph[f"attend.{part}"].value, requires_grad=True) for part in parts]
    heads = (torch.tensor(x) @ own[0] + own[1]).reshape(3, 70, 3, 2, 4).permute(2, 0, 3, 1, 4)
    attend = torch.nn.functional.scaled_dot_product_attention
    gathered = attend(*heads, attn_mask=torch.tensor(mask).bool()[:, None, None])
    expected = gathered.transpose(1, 2).reshape(3, 70, 8) @ own[2] + own[3]
    (expected - torch.tensor(x)).square().mean().backward()
    data = {"x": x, "mask": mask}
    np.testing.assert_allclose(predict(graph, data), expected.detach(), atol=1e-5)
    fit(graph, data, optimizer=SGD(1), batch_size=3, epochs=1)
    for part, start in zip(parts, own, strict=True):
        stepped = (start - start.grad).detach()
        np.testing.assert_allclose(graph[f"attend.{part}"].value, stepped, atol=1e-5)
