"""Models in other formats: ONNX, PyTorch and NeuZephyr."""
