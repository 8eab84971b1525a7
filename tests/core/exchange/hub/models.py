"""Small models in the Hub's files, and the comparison of one with its reference."""

import json

import numpy as np
from safetensors.numpy import save_file

from gradloom.core import predict

GPT2 = {
    "model_type": "gpt2",
    "n_layer": 1,
    "n_embd": 4,
    "n_head": 2,
    "n_positions": 8,
    "vocab_size": 10,
}
_LAYER = {
    "ln_1": (4,),
    "ln_2": (4,),
    "attn.c_attn": (4, 12),
    "attn.c_proj": (4, 4),
    "mlp.c_fc": (4, 16),
    "mlp.c_proj": (16, 4),
}


def gpt2_tensors(layers=1, words=10):
    modules = {f"h.{n}.{name}": shape for n in range(layers) for name, shape in _LAYER.items()}
    shapes = {"wte.weight": (words, 4), "wpe.weight": (8, 4)}
    for module, shape in (modules | {"ln_f": (4,)}).items():
        shapes |= {f"{module}.weight": shape, f"{module}.bias": shape[-1:]}
    random = np.random.default_rng(0)
    return {name: random.normal(size=shape).astype("float32") for name, shape in shapes.items()}


def write_model(folder, config=GPT2, tensors=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(gpt2_tensors() if tensors is None else tensors, folder / "model.safetensors")
    return folder


def inputs_for(graph, picture=(224, 224), length=7, words=10):
    """Two rows for each Input, in their order. The second text is padded."""
    random, shape = np.random.default_rng(0), (2, length)
    arrays = {
        "pixel_values": random.normal(size=(2, 3, *picture)).astype("float32"),
        "input_ids": random.integers(0, words, shape),
        "attention_mask": (np.arange(length) < [[length], [3]]).astype("int64"),
        "token_type_ids": random.integers(0, 2, shape),
    }
    return {node.name: arrays[node.name] for node in graph._document.graph.of_type("Input")}


def assert_agrees(graph, reference, inputs):
    """The reference gets the Inputs by their order, so that is checked too."""
    import torch

    with torch.no_grad():
        expected = reference.eval()(*map(torch.tensor, inputs.values()))
    expected = (expected if torch.is_tensor(expected) else expected[0]).numpy()
    assert len(graph._document.graph.nodes) <= 40
    tolerance = 1e-4 * np.abs(expected).max()
    np.testing.assert_allclose(predict(graph, inputs), expected, rtol=0, atol=tolerance)
