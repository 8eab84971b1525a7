"""Runs exported source as its user would."""

import numpy as np
import pytest

from gradloom.core.exchange.pytorch import write_pytorch

torch = pytest.importorskip("torch")


def load(graph):
    """The model with its weights, and the names that its file defines."""
    from safetensors.torch import load as load_tensors

    source, weights = write_pytorch(graph._document, "model.py").files.values()
    names = {"__name__": "model"}
    exec(compile(source, "model.py", "exec"), names)
    model = names["Model"]()
    model.load_state_dict(load_tensors(weights), strict=True)
    return model.eval(), names


def run(function, *arrays):
    return function(*map(torch.tensor, arrays)).detach().numpy()


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
